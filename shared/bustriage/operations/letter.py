"""A dead letter, as read from a dead-letter queue."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from azure.servicebus import ServiceBusReceivedMessage

from bustriage.pipeline.message import SYSTEM_PROPERTIES, Message
from bustriage.pipeline.state import PREFIX


@dataclass(frozen=True, slots=True)
class Letter:
    entity: str
    sequence_number: int
    enqueued_at: datetime
    message: Message

    @classmethod
    def read(cls, entity: str, received: ServiceBusReceivedMessage) -> "Letter":
        properties = {
            _text(name): _text(value) for name, value in (received.application_properties or {}).items()
        }
        system = {name: _text(getattr(received, name)) for name in SYSTEM_PROPERTIES}
        message = Message(body=b"".join(received.body), properties=properties, **system)
        return cls(
            entity, received.sequence_number or 0, received.enqueued_time_utc or datetime.now(UTC), message
        )

    def own(self, name: str) -> Any:
        """One of bustriage's properties. A blank one is left over from an earlier failure."""
        value = self.message.properties.get(PREFIX + name)
        return None if value == "" else value


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
