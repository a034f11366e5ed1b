"""Builds retry copies and dead letters, within the platform's limits."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from bustriage.classification.classifier import Classification
from bustriage.messages.copy_ids import id_after
from bustriage.messages.message import DESCRIPTION, REASON, TRACE, Delivery, Message, Source
from bustriage.messages.properties import (
    PREFIX,
    compact_json,
    details,
    essentials,
    failure_in_brief,
    packed,
    prefixed,
    producer_properties,
    trail_json,
)
from bustriage.messages.restore import is_own_copy
from bustriage.messages.sizes import (
    HEADROOM,
    MAX_MESSAGE_BYTES,
    MAX_PROPERTIES_BYTES,
    MAX_PROPERTY_BYTES,
    MAX_REASON_UNITS,
    REASON_BYTES,
    leave_less_than,
    properties_size,
)
from bustriage.messages.state import RetryState
from bustriage.redaction.redact import Scalar

_SHORTEST_DESCRIPTION = 200
# Enough for the system properties, a reason and that description.
_ROOM_WORTH_PACKING_FOR = 1024
# Enough for a packed state and a reason.
_ROOM_FOR_A_COPY = 512


class DeadLetterFields(NamedTuple):
    """What dead-lettering adds to a message."""

    reason: str
    description: str
    properties: Mapping[str, Scalar]
    # The properties that the message has already.
    beside: Mapping[str, object]

    def bare(self) -> Self:
        """As much of the reason and the description as surely fits, which may be none of either."""
        if leave_less_than(properties_size({REASON: self.reason}), self.beside):
            return self._replace(reason="", description="", properties={})
        left = _room_for_description(self.reason, self.beside)
        is_known = properties_size(self.beside) <= MAX_PROPERTIES_BYTES
        size = min(max(left, 0), _SHORTEST_DESCRIPTION) if is_known else _SHORTEST_DESCRIPTION
        return self._replace(description=_cut(self.description, size), properties={})


def retry_copies(delivery: Delivery, source: Source, state: RetryState, at: datetime) -> Iterator[Message]:
    """The copy to schedule, then ever smaller ones: only the queue knows its own size limit."""
    message = delivery.message
    # A scheduled message's time to live starts when it becomes due.
    life = timedelta(seconds=math.ceil((state.expires_at - at).total_seconds())) if state.expires_at else None
    copy = replace(message, message_id=_next_id(delivery, source, state), scheduled_at=at, time_to_live=life)
    theirs, extras = producer_properties(message.properties), details(state)
    if not {TRACE, "traceparent"} & theirs.keys():
        extras = delivery.trace_properties() | extras
    needed = theirs | essentials(state, source, message.body)
    if fitting := _fitting(extras, _room(message) - properties_size(needed)):
        yield replace(copy, properties=needed | fitting)
    # A copy with no room for a reason could only be dead-lettered by the broker.
    if not leave_less_than(_ROOM_WORTH_PACKING_FOR, needed):
        yield replace(copy, properties=needed)
    if not leave_less_than(REASON_BYTES, smallest := theirs | packed(state)):
        yield replace(copy, properties=smallest)


def may_have_no_copy(message: Message) -> bool:
    """Whether it is so near a limit on size that no retry copy may fit."""
    size = properties_size(producer_properties(message.properties))
    limits = MAX_PROPERTIES_BYTES, MAX_MESSAGE_BYTES - len(message.body)
    return any(0 <= limit - size < _ROOM_FOR_A_COPY for limit in limits)


def _next_id(delivery: Delivery, source: Source, state: RetryState) -> str:
    """One id whatever the next step is, so that neither a crash nor a release can fork the chain."""
    message_id = delivery.message.message_id
    if message_id and delivery.entity != str(source) and is_own_copy(delivery):
        return id_after(message_id, state.idempotency_key)
    return delivery.derive_id("next")


def abandon_properties(
    delivery: Delivery, source: Source, state: RetryState, due: datetime
) -> dict[str, Scalar] | None:
    """What a session's message is abandoned with, so that its next delivery goes on where this one ends.

    None if that would not fit.
    """
    mark = prefixed(heldFor=delivery.derive_id("held"), heldOnDelivery=delivery.delivery_count, dueAt=due)
    essential = essentials(state, source, delivery.message.body)
    needed = _overwritten(delivery, state, essential) | mark | essential | failure_in_brief(state)
    theirs = producer_properties(delivery.message.properties)
    if leave_less_than(properties_size(needed) + REASON_BYTES, theirs):
        return None
    return needed | _fitting(details(state), _room(delivery.message) - properties_size(theirs | needed))


def dead_letter_fields(
    delivery: Delivery,
    source: Source,
    state: RetryState,
    failure: Classification,
    *,
    stop_reason: str,
    note: str | None,
    retry_queue: str | None,
    has_hook: bool,
    holds: bool,
    hook_error: str | None,
    frame: str | None = None,
    annotations: Mapping[str, Scalar],
    now: datetime,
) -> DeadLetterFields:
    metadata = {**failure.metadata, **annotations}
    theirs = producer_properties(delivery.message.properties)
    room = MAX_PROPERTIES_BYTES - HEADROOM - properties_size(theirs)
    hook_note = hook_error and f"on_dead_letter failed: {hook_error}"
    description = " | ".join(filter(None, (f"[Attempt {state.attempts}] {failure.message}", note, hook_note)))
    description = _cut(description, max(_SHORTEST_DESCRIPTION, min(MAX_REASON_UNITS, room // 2)))
    essential = essentials(state, source, delivery.message.body)
    properties = {
        **prefixed(holds=holds or None, stopReason=stop_reason, hookError=hook_error),
        **essential,
        **prefixed(deadLetteredAt=now, retryQueue=retry_queue, hookRan=has_hook or None, frame=frame),
        **details(state),
        **prefixed(metadata=compact_json(metadata) if metadata else None),
    }
    properties = _fitting(properties, room - len(description.encode()))
    return _letter(
        failure.category.value, description, _overwritten(delivery, state, essential) | properties, delivery
    )


def uncalled_letter_fields(
    delivery: Delivery,
    source: Source,
    state: RetryState,
    reason: str,
    description: str,
    marks: Mapping[str, Scalar],
    now: datetime,
) -> DeadLetterFields:
    """For a session's message that is turned away without a call."""
    essential = essentials(state, source, delivery.message.body)
    properties = {
        **prefixed(**marks),
        **essential,
        **prefixed(deadLetteredAt=now, trail=trail_json(state.trail)),
    }
    theirs = producer_properties(delivery.message.properties)
    room = MAX_PROPERTIES_BYTES - HEADROOM - properties_size(theirs) - len(description.encode())
    return _letter(
        reason, description, _overwritten(delivery, state, essential) | _fitting(properties, room), delivery
    )


def _letter(reason: str, description: str, ours: dict[str, Scalar], delivery: Delivery) -> DeadLetterFields:
    """The description takes no more than the room that is left."""
    there = {name: v for name, v in delivery.message.properties.items() if name not in (REASON, DESCRIPTION)}
    left = _room_for_description(reason, there | ours)
    return DeadLetterFields(reason, _cut(description, left) if left >= 0 else description, ours, there)


def _room_for_description(reason: str, beside: Mapping[str, object]) -> int:
    return MAX_PROPERTIES_BYTES - properties_size({**beside, REASON: reason, DESCRIPTION: ""})


def _overwritten(delivery: Delivery, state: RetryState, essential: dict[str, Scalar]) -> dict[str, Scalar]:
    """Settling cannot remove a property, so those that an earlier failure left are blanked.

    The essential ones are written anew, in the room that they have, so a full message keeps its id and key.
    """
    if not (earlier := [name for name in delivery.message.properties if name.startswith(PREFIX)]):
        return {}
    kept = essential | packed(state)
    return {name: kept.get(name, "") for name in earlier}


def _room(message: Message) -> int:
    """Bytes available for application properties."""
    # A larger body means the Premium tier, where only the limit on properties binds.
    premium = len(message.body) > MAX_MESSAGE_BYTES
    beside_body = MAX_PROPERTIES_BYTES if premium else MAX_MESSAGE_BYTES - len(message.body)
    return min(MAX_PROPERTIES_BYTES, beside_body) - HEADROOM


def _fitting(properties: Mapping[str, Scalar], room: int) -> dict[str, Scalar]:
    if properties_size(properties) <= min(room, MAX_PROPERTY_BYTES):
        return dict(properties)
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
