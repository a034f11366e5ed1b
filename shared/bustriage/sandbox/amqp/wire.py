"""Messages and errors, to and from their AMQP encoding."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from proton import Condition, Data, DataException, Described, int32, symbol, timestamp, uint, ulong

from bustriage.messages.message import AMQP_PLACES, Message
from bustriage.sandbox.entity import BrokerError, Refusal, Stored

HEADER, DELIVERY_ANNOTATIONS, ANNOTATIONS, PROPERTIES, APPLICATION, DATA, SEQUENCE, VALUE = range(0x70, 0x78)

_PROPERTY_COUNT = 13
_SCHEDULED_AT, _PARTITION_KEY = "x-opt-scheduled-enqueue-time", "x-opt-partition-key"
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)

ERRORS = {
    Refusal.NOT_FOUND: (404, "amqp:not-found"),
    Refusal.NOT_ALLOWED: (400, "amqp:not-allowed"),
    Refusal.FORBIDDEN: (401, "amqp:unauthorized-access"),
    Refusal.FULL: (403, "amqp:resource-limit-exceeded"),
    Refusal.THROTTLED: (503, "com.microsoft:server-busy"),
    Refusal.TOO_LARGE: (403, "amqp:link:message-size-exceeded"),
    Refusal.NO_SUCH_MESSAGE: (404, "com.microsoft:message-not-found"),
    Refusal.LOCK_LOST: (410, "com.microsoft:message-lock-lost"),
}

# Proton hands out views of C memory that is freed with its Data object.
Data.get_mappings[Data.BINARY] = lambda data: bytes(data.get_binary())


def condition(error: BrokerError) -> Condition:
    # The SDK's send hangs on an error that has no info field.
    return Condition(ERRORS[error.refusal][1], str(error), {symbol("source"): "bustriage sandbox"})


def unsupported(what: str) -> BrokerError:
    return BrokerError(Refusal.NOT_ALLOWED, f"The bustriage sandbox does not support {what}.")


def sections(payload: bytes) -> Iterator[tuple[int, Any]]:
    """Proton's own Message keeps only one body section, and a batch has many."""
    rest = memoryview(payload)
    while rest:
        data = Data()
        try:
            rest = rest[data.decode(rest) :]
            data.rewind()
            data.next()
            described = data.get_object()
            code = int(described.descriptor)
        except (DataException, AttributeError, TypeError, ValueError):
            raise BrokerError(Refusal.NOT_ALLOWED, "The message is not valid AMQP.") from None
        yield code, described.value


def section(code: int, value: Any) -> bytes:
    data = Data()
    data.put_object(Described(ulong(code), value))
    return bytes(data.encode())


def decode(payload: bytes) -> Message:
    found = list(sections(payload))
    parts = dict(found)
    amqp_body = None if parts.get(VALUE) is None else ("value", parts[VALUE])
    if SEQUENCE in parts:
        amqp_body = "sequence", [value for code, value in found if code == SEQUENCE]
    system = dict(enumerate(parts.get(PROPERTIES) or ()))
    texts: dict[str, Any] = {
        name: str(system[at]) for name, at in AMQP_PLACES.items() if system.get(at) is not None
    }
    life = dict(enumerate(parts.get(HEADER) or ())).get(2)
    annotations = parts.get(ANNOTATIONS) or {}
    return Message(
        body=b"".join(value for code, value in found if code == DATA),
        amqp_body=amqp_body,
        properties={str(name): _from_amqp(value) for name, value in (parts.get(APPLICATION) or {}).items()},
        partition_key=annotations.get(_PARTITION_KEY),
        scheduled_at=_from_amqp(annotations.get(_SCHEDULED_AT)),
        time_to_live=life * _MILLISECOND if life else None,
        **texts,
    )


def encode(stored: Stored, *, locked: bool = False) -> bytes:
    message = stored.message
    life = min((stored.expires_at - stored.enqueued_at) // _MILLISECOND, 2**32 - 1)
    system: list[Any] = [None] * _PROPERTY_COUNT
    for name, position in AMQP_PLACES.items():
        system[position] = getattr(message, name)
    system[AMQP_PLACES["content_type"]] = message.content_type and symbol(message.content_type)
    annotations = {
        "x-opt-sequence-number": stored.sequence_number,
        "x-opt-enqueued-time": stored.enqueued_at,
        "x-opt-message-state": int32(2 if stored.is_scheduled else 0),
        "x-opt-locked-until": stored.timer.due if locked and stored.timer else None,
        "x-opt-deadletter-source": stored.dead_letter_source,
        _SCHEDULED_AT: message.scheduled_at,
        _PARTITION_KEY: message.partition_key,
    }
    parts = [section(HEADER, [None, None, uint(life), None, uint(stored.failed_deliveries)])]
    if locked:
        parts.append(section(DELIVERY_ANNOTATIONS, {symbol("x-opt-lock-token"): UUID(stored.lock_token)}))
    parts += [
        section(ANNOTATIONS, {symbol(k): to_amqp(v) for k, v in annotations.items() if v is not None}),
        section(PROPERTIES, system),
    ]
    if message.properties:
        parts.append(
            section(APPLICATION, {name: to_amqp(value) for name, value in message.properties.items()})
        )
    form, content = message.amqp_body or ("data", message.body)
    code = {"data": DATA, "value": VALUE, "sequence": SEQUENCE}[form]
    return b"".join([*parts, *(section(code, item) for item in (content if code == SEQUENCE else [content]))])


def reply(request_id: object, status: dict[str, object], body: object) -> bytes:
    system = [request_id if at == AMQP_PLACES["correlation_id"] else None for at in range(_PROPERTY_COUNT)]
    return section(PROPERTIES, system) + section(APPLICATION, status) + section(VALUE, body)


def to_amqp(value: Any) -> Any:
    return timestamp((value - _EPOCH) // _MILLISECOND) if isinstance(value, datetime) else value


def _from_amqp(value: Any) -> Any:
    return _EPOCH + int(value) * _MILLISECOND if isinstance(value, timestamp) else value
