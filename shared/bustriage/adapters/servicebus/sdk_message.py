"""A message as azure-servicebus sends and receives it."""

from datetime import timedelta

from azure.servicebus import ServiceBusMessage, ServiceBusReceivedMessage
from azure.servicebus.amqp import AmqpAnnotatedMessage, AmqpMessageBodyType

from bustriage.adapters.servicebus.amqp_values import from_sdk, to_sdk
from bustriage.messages.message import SYSTEM_PROPERTIES, Message

SdkMessage = ServiceBusMessage | AmqpAnnotatedMessage

# AMQP holds a time to live in 32 bits of milliseconds.
_LONGEST_LIFE = timedelta(milliseconds=2**32 - 1)
_AMQP_FIELDS = {
    **{name: name for name in ("message_id", "content_type", "correlation_id", "subject", "to", "reply_to")},
    "session_id": "group_id",
    "reply_to_session_id": "reply_to_group_id",
}


def sdk_message(message: Message) -> SdkMessage:
    system = {name: getattr(message, name) for name in SYSTEM_PROPERTIES}
    if message.session_id:
        system["partition_key"] = None  # the session id is the partition key, and the SDK refuses another
    life = message.time_to_live
    plain = ServiceBusMessage(
        message.body,
        application_properties={to_sdk(name): to_sdk(value) for name, value in message.properties.items()},
        scheduled_enqueue_time_utc=message.scheduled_at,
        time_to_live=life if life and life < _LONGEST_LIFE else None,
        **system,
    )
    if message.amqp_body is None:
        return plain
    form, content = message.amqp_body
    parts = ("header", "properties", "application_properties", "annotations")
    sections = {name: getattr(plain.raw_amqp_message, name) for name in parts}
    # The SDK takes typed values only inside a body, not as the whole of it.
    if isinstance(content, dict):
        content = {key: to_sdk(item) for key, item in content.items()}
    return AmqpAnnotatedMessage(
        **sections, **{f"{form}_body": to_sdk(content) if isinstance(content, list) else content}
    )


def from_received(received: ServiceBusReceivedMessage) -> Message:
    # From the AMQP section, because the SDK's own getters cost more than decoding the message.
    section = received.raw_amqp_message.properties
    found = {name: getattr(section, field, None) for name, field in _AMQP_FIELDS.items()}
    found["partition_key"] = received.partition_key
    system = {name: str(from_sdk(value)) for name, value in found.items() if value is not None}
    body, amqp_body = b"", None
    if received.body_type is AmqpMessageBodyType.DATA:
        body = b"".join(received.body)
    elif received.body_type is AmqpMessageBodyType.SEQUENCE:
        amqp_body = "sequence", from_sdk(list(received.body))
    elif received.body is not None:
        amqp_body = "value", from_sdk(received.body)
    properties = from_sdk(received.application_properties or {})
    return Message(body=body, amqp_body=amqp_body, properties=properties, **system)  # type: ignore[arg-type]
