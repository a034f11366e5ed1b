"""Messages and deliveries, independent of any broker."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple

MAX_ID_LENGTH = 128
# A partitioned entity keeps the partition in the top 16 bits of a sequence number.
PARTITION_SHIFT = 48
# After an entity's path, it names that entity's dead-letter queue.
DEAD_LETTERS = "/$DeadLetterQueue"

# The broker keeps a dead letter's reason and description among its application properties.
REASON = "DeadLetterReason"
DESCRIPTION = "DeadLetterErrorDescription"

# Where the Azure SDKs and the Functions host keep a message's W3C trace parent.
TRACE = "Diagnostic-Id"

SYSTEM_PROPERTIES = (
    "message_id",
    "content_type",
    "correlation_id",
    "subject",
    "to",
    "reply_to",
    "reply_to_session_id",
    "session_id",
    "partition_key",
)
# Their places in AMQP's properties section. The partition key is an annotation.
AMQP_PLACES = {
    "message_id": 0,
    "to": 2,
    "subject": 3,
    "reply_to": 4,
    "correlation_id": 5,
    "content_type": 6,
    "session_id": 10,
    "reply_to_session_id": 12,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    body: bytes = field(repr=False)
    # In place of the body, ("value", …) or ("sequence", …). A batch has only the form, with None.
    amqp_body: tuple[str, Any] | None = field(default=None, repr=False)
    properties: Mapping[str, Any] = field(default_factory=dict, repr=False)
    message_id: str | None = None
    content_type: str | None = None
    correlation_id: str | None = None
    subject: str | None = None
    to: str | None = None
    reply_to: str | None = None
    reply_to_session_id: str | None = None
    session_id: str | None = None
    partition_key: str | None = None
    time_to_live: timedelta | None = None
    scheduled_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """The queue, or topic and subscription, that a handler reads."""

    name: str
    subscription: str | None = None

    def __str__(self) -> str:
        return f"{self.name}/{self.subscription}" if self.subscription else self.name

    @classmethod
    def at_path(cls, path: str) -> "Source":
        """As Service Bus addresses it: `queue`, or `topic/subscriptions/name`."""
        parts = re.fullmatch(r"(.+)/subscriptions/(.+)", path, re.IGNORECASE)
        return cls(*parts.groups()) if parts else cls(path)

    @property
    def retry_queue(self) -> str:
        return f"{self.name}.{self.subscription}.retry" if self.subscription else f"{self.name}.retry"


class Delivery(NamedTuple):
    message: Message
    entity: str
    lock_token: str
    delivery_count: int
    sequence_number: int
    enqueued_at: datetime
    expires_at: datetime | None = None
    locked_until: datetime | None = None
    trace_parent: str | None = None
    invocation_id: str = ""
    # The host's own objects, which only its adapter looks into.
    invocation: Any = None

    def trace_properties(self) -> dict[str, Any]:
        """What puts a message that this delivery sends into the same trace."""
        return {TRACE: self.trace_parent} if self.trace_parent else {}

    def derive_id(self, purpose: str) -> str:
        return derive_id(self.entity, self.sequence_number, self.enqueued_at, purpose)


def derive_id(entity: str, sequence_number: int, enqueued_at: datetime, purpose: str) -> str:
    """An id that every delivery of one stored message derives alike, and no other message does."""
    # Milliseconds, because AMQP carries no finer time and the trigger and the SDK must agree.
    seed = f"{entity.lower()}|{sequence_number}|{round(enqueued_at.timestamp() * 1000)}|{purpose}"
    return sha256(seed.encode()).hexdigest()[:32]


def first_key(entity: str, sequence_number: int, enqueued_at: datetime) -> str:
    """The idempotency key of a producer's message, which its copies then carry."""
    return derive_id(entity, sequence_number, enqueued_at, "idempotency")
