"""The host's own message and context, for handlers that were written as plain triggers."""

import inspect
from datetime import datetime
from typing import Any, NamedTuple

import azure.functions as func
from azure.functions.servicebus import ServiceBusMessage

from bustriage.handlers.functions.signature import HostTypes
from bustriage.messages.message import SYSTEM_PROPERTIES, Delivery
from bustriage.messages.properties import producer_properties
from bustriage.messages.state import RetryState, timestamp

_FIELDS = tuple(set(inspect.signature(ServiceBusMessage).parameters) - {"body", "trigger_metadata"})


class Invocation(NamedTuple):
    message: func.ServiceBusMessage
    context: func.Context
    is_in_batch: bool


class _ProducersMessage(ServiceBusMessage):
    """A retry copy has its own id, times and properties. This shows the producer's."""

    def __init__(self, delivery: Delivery, state: RetryState) -> None:
        self._received = received = delivery.invocation.message
        self._enqueued_at = state.enqueued_at or delivery.enqueued_at
        properties = producer_properties(delivery.message.properties)
        fields: dict[str, Any] = {name: getattr(received, name, None) for name in _FIELDS}
        self._is_in_batch = delivery.invocation.is_in_batch
        if self._is_in_batch:
            # The host's texts may be those of other messages.
            fields = {name: None if isinstance(value, str) else value for name, value in fields.items()}
            fields |= {name: getattr(delivery.message, name) for name in SYSTEM_PROPERTIES}
            fields |= {"label": delivery.message.subject, "lock_token": delivery.lock_token}
        fields |= {
            "message_id": state.message_id,
            "application_properties": properties,
            "user_properties": properties,
            "sequence_number": state.sequence_number,
            "enqueued_time_utc": _like(received.enqueued_time_utc, self._enqueued_at),
        }
        super().__init__(body=delivery.message.body, **fields)

    @property
    def metadata(self) -> dict[str, Any] | None:
        given = None if self._is_in_batch else self._received.metadata
        ours = {
            "MessageId": self.message_id,
            "ApplicationProperties": self.application_properties,
            "UserProperties": self.application_properties,
            "SequenceNumber": self.sequence_number,
            "EnqueuedTimeUtc": timestamp(self._enqueued_at),
            "EnqueuedTime": timestamp(self._enqueued_at),
        }
        return given and {name: ours.get(name, value) for name, value in given.items()}


def _like(model: datetime | None, time: datetime) -> datetime:
    """Code that was written for the host's times may not expect a zone."""
    return time.replace(tzinfo=None) if model and model.tzinfo is None else time


HOST_TYPES = HostTypes(func.ServiceBusMessage, func.Context, _ProducersMessage)
