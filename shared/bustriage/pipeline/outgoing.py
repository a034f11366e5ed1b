"""Builds retry copies and dead letters, within the platform's limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bustriage.classification.classifier import Classification
from bustriage.classification.redaction import Scalar
from bustriage.pipeline.message import (
    MAX_MESSAGE_BYTES,
    MAX_PROPERTIES_BYTES,
    MAX_PROPERTY_BYTES,
    MAX_REASON_UNITS,
    TRACE,
    Delivery,
    Message,
    Source,
    properties_size,
)
from bustriage.pipeline.outcome import Outcome
from bustriage.pipeline.state import (
    PREFIX,
    RetryState,
    compact_json,
    prefixed,
    producer_properties,
)

# Left free for system properties and the broker's annotations.
_HEADROOM = 2048
_SHORTEST_DESCRIPTION = 200


@dataclass(frozen=True, slots=True)
class DeadLetter:
    reason: str
    description: str
    properties: Mapping[str, Scalar]

    def bare(self) -> "DeadLetter":
        return DeadLetter(self.reason, _cut(self.description, _SHORTEST_DESCRIPTION), {})


def retry_copy(
    delivery: Delivery, source: Source, state: RetryState, failure: Classification | None, at: datetime
) -> Message:
    message = delivery.message
    properties = producer_properties(message.properties) | state.essentials(source)
    details = state.details(failure)
    if not {TRACE, "traceparent"} & properties.keys():
        details = delivery.trace_properties() | details
    properties |= _fitting(details, _room(message) - properties_size(properties))
    # A scheduled message's time to live starts when it becomes due.
    life = timedelta(seconds=math.ceil((state.expires_at - at).total_seconds())) if state.expires_at else None
    return replace(
        message,
        # One id whatever the next step is, so that a delivery repeated after a crash cannot fork the chain.
        message_id=delivery.derive_id("next"),
        properties=properties,
        scheduled_at=at,
        time_to_live=life,
    )


def dead_letter(delivery: Delivery, state: RetryState, outcome: Outcome, now: datetime) -> DeadLetter:
    failure, stop, note = outcome.failure, outcome.stop, outcome.scheduling_error or outcome.evidence
    assert failure and stop
    metadata = {**failure.metadata, **outcome.annotations}
    room = (
        MAX_PROPERTIES_BYTES - _HEADROOM - properties_size(producer_properties(delivery.message.properties))
    )
    description = f"[Attempt {state.attempts}] {failure.message}" + (f" | {note}" if note else "")
    description = _cut(description, max(_SHORTEST_DESCRIPTION, min(MAX_REASON_UNITS, room // 2)))
    properties = {
        **prefixed(stopReason=stop.value),
        **state.essentials(outcome.source),
        **prefixed(deadLetteredAt=now),
        **state.details(failure),
        **prefixed(metadata=compact_json(metadata) if metadata else None),
    }
    properties = _fitting(properties, room - len(description.encode()))
    # Dead-lettering cannot remove a property, so blank those that an earlier failure left.
    stale = {name: "" for name in delivery.message.properties if name.startswith(PREFIX)}
    return DeadLetter(failure.category.value, description, stale | properties)


def _room(message: Message) -> int:
    """Bytes available for application properties."""
    # A larger body means the Premium tier, where only the limit on properties binds.
    premium = len(message.body) > MAX_MESSAGE_BYTES
    beside_body = MAX_PROPERTIES_BYTES if premium else MAX_MESSAGE_BYTES - len(message.body)
    return min(MAX_PROPERTIES_BYTES, beside_body) - _HEADROOM


def _fitting(properties: Mapping[str, Scalar], room: int) -> dict[str, Scalar]:
    kept = {}
    for name, value in properties.items():
        size = properties_size({name: value})
        if size <= min(room, MAX_PROPERTY_BYTES):
            kept[name] = value
            room -= size
    return kept


def _cut(text: str, size: int) -> str:
    """At most `size` UTF-8 bytes, and so at most that many UTF-16 units."""
    return text.encode(errors="replace")[:size].decode(errors="ignore")
