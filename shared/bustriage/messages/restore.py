"""Restores a delivery's `RetryState` from its properties, as far as they can be trusted."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.copy_ids import is_released_id
from bustriage.messages.message import MAX_ID_LENGTH, Delivery, Message, Source, first_key
from bustriage.messages.properties import (
    DEAD_LETTER_MARKS,
    PREFIX,
    VERSION,
    is_written_for,
    is_written_for_body,
    read_booking,
    read_count,
    read_history,
    read_replay,
    read_time,
    read_trail,
    unpacked,
)
from bustriage.messages.state import LastFailure, RetryState
from bustriage.redaction.redact import printable, shorten


def state_of(delivery: Delivery, source: Source, retry_queue: str | None) -> RetryState:
    """For a message that is in no session."""
    return (carried_state if delivery.entity == retry_queue else fresh_state)(delivery, source)


def fresh_state(delivery: Delivery, source: Source) -> RetryState:
    """The state of a message that has spent no attempts here."""
    state = _new_state(delivery)
    is_same_work = is_returned(delivery.message, str(source), delivery.enqueued_at)
    return _with_identity(state, delivery.message.properties) if is_same_work else state


def carried_state(delivery: Delivery, source: Source) -> RetryState:
    """The state on a message from the handler's own retry queue, the only place where it is trusted."""
    properties, state = unpacked(delivery.message.properties), _new_state(delivery)
    if not is_written_for_body(delivery.message.body, properties):
        return state
    state = _with_identity(state, properties)._replace(probe=_identifier(properties, "probe") or None)
    if not is_own_copy(delivery):
        return state
    state = state._replace(is_released=is_released_id(delivery.message.message_id or ""))
    return _resumed(state, properties, written_by=delivery.enqueued_at)


def is_returned(message: Message, source: str, enqueued_at: datetime) -> bool:
    """Whether a message on a handler's own entity is one of its dead letters, sent back or resubmitted.

    Anything else with these properties is new work, whose producer copied them from another message.
    """
    properties = message.properties
    if not (is_written_for(source, properties) and is_written_for_body(message.body, properties)):
        return False
    is_resubmit = bool(read_count(properties, "resubmits")) and not any(
        properties.get(PREFIX + name) for name in ("attempts", "polls", "postponedSince", "booking")
    )
    return is_resubmit or _was_sent_back(properties, enqueued_at)


def _new_state(delivery: Delivery) -> RetryState:
    return RetryState(
        enqueued_at=delivery.enqueued_at,
        sequence_number=delivery.sequence_number,
        message_id=delivery.message.message_id or "",
        idempotency_key=first_key(delivery.entity, delivery.sequence_number, delivery.enqueued_at),
        expires_at=delivery.expires_at,
    )


def _with_identity(state: RetryState, properties: Mapping[str, Any]) -> RetryState:
    original_id = _identifier(properties, "originalMessageId")
    # Of a copy that does not say when it was enqueued, the first failure is the nearest that is known.
    enqueued_at = read_time(properties, "enqueuedAt") or read_time(properties, "firstFailureAt")
    return state._replace(
        enqueued_at=enqueued_at or state.enqueued_at,
        sequence_number=read_count(properties, "sequenceNumber", digits=19) or state.sequence_number,
        message_id=state.message_id if original_id is None else original_id,
        idempotency_key=_identifier(properties, "idempotencyKey") or state.idempotency_key,
        resubmits=read_count(properties, "resubmits") or 0,
        resubmitted_at=read_time(properties, "resubmittedAt"),
        resubmit_id=_identifier(properties, "resubmitId") or None,
        trail=read_trail(properties),
        replay=read_replay(properties),
    )


def is_own_copy(delivery: Delivery) -> bool:
    """Whether bustriage put this message on the retry queue, rather than a person or a producer."""
    properties = unpacked(delivery.message.properties)
    return (
        any(name.startswith(PREFIX) for name in properties)
        and is_written_for_body(delivery.message.body, properties)
        and not _was_sent_back(properties, delivery.enqueued_at)
    )


def abandoned_state(delivery: Delivery, source: Source, now: datetime) -> tuple[RetryState, datetime | None]:
    """The state that an earlier delivery of a session's message left on it, and when to go on."""
    properties, state = delivery.message.properties, fresh_state(delivery, source)
    due, saved_on = None, 0
    # Tied to the stored message, since a producer may have copied these properties from another.
    if properties.get(PREFIX + "heldFor") == delivery.derive_id("held"):
        state = _resumed(_with_identity(state, properties), properties, written_by=now)
        due, saved_on = read_time(properties, "dueAt"), read_count(properties, "heldOnDelivery") or 0
    # A delivery that lost its lock saved nothing.
    return state.with_unsaved_deliveries(max(delivery.delivery_count - 1 - saved_on, 0)), due


def _resumed(fresh: RetryState, properties: Mapping[str, Any], written_by: datetime) -> RetryState:
    def past(name: str) -> datetime | None:
        time = read_time(properties, name)
        return time and min(time, written_by)

    attempts, restarts = (read_count(properties, name) or 0 for name in ("attempts", "restarts"))
    is_failing = attempts > restarts or not read_count(properties, "polls")
    first_failure_at, postponed_since = past("firstFailureAt"), past("postponedSince")
    return fresh._replace(
        expires_at=read_time(properties, "expiresAt") or fresh.expires_at,
        attempts=attempts,
        first_failure_at=first_failure_at,
        failing_since=past("failingSince") or (first_failure_at if is_failing else None) or postponed_since,
        last_failure=_last_failure(properties, past("lastFailureAt")),
        ambiguous_since=past("ambiguousSince"),
        suspected_bug=properties.get(PREFIX + "suspectedBug") is True,
        postponed_since=postponed_since,
        declared=printable(_identifier(properties, "declared") or "") or None,
        booking=read_booking(properties, written_by),
        queued=timedelta(seconds=read_count(properties, "queuedSeconds", digits=9) or 0),
        not_before=read_time(properties, "notBefore"),
        failed_together=properties.get(PREFIX + "failedTogether") is True,
        shared_pause=timedelta(seconds=read_count(properties, "sharedPauseSeconds", digits=9) or 0),
        search_until=read_time(properties, "searchUntil"),
        batch_limit=read_count(properties, "batchLimit") or None,
        history=read_history(properties),
        polls=read_count(properties, "polls") or 0,
        poll_state=_json_object(properties.get(PREFIX + "pollState")),
        polling_since=past("pollingSince"),
        restarts=restarts,
        warning=_damage(properties),
    )


def _was_sent_back(properties: Mapping[str, Any], enqueued_at: datetime) -> bool:
    """A dead letter that someone moved back by hand starts again, as a resubmitted one does."""
    if PREFIX + "stopReason" in properties or any(name.lower() in DEAD_LETTER_MARKS for name in properties):
        return True
    # Some tools drop the reason. A copy of ours is never enqueued after its own expiry.
    expires_at = read_time(properties, "expiresAt")
    return expires_at is not None and expires_at < enqueued_at


def _damage(properties: Mapping[str, Any]) -> str | None:
    # What cannot be read is left out, never refused: after a rollback the message must still be handled.
    if read_count(properties, "version") != VERSION:
        return f"The retry properties are not of format version {VERSION}; the known ones were used"
    if read_count(properties, "attempts") is None:
        return "The attempt count on the retry copy is damaged, so counting starts again"
    return None


def _last_failure(properties: Mapping[str, Any], at: datetime | None) -> LastFailure | None:
    def text(name: str) -> str:
        return printable(_identifier(properties, name) or "")

    if at is None:
        return None
    return LastFailure(
        at=at,
        category=text("category"),
        fingerprint=text("fingerprint"),
        rule=text("rule"),
        error_type=text("errorType"),
        cause=text("cause") or None,
        dependency=text("dependency") or None,
        error=shorten(printable(str(properties.get(PREFIX + "error", ""))), MAX_MESSAGE) or None,
    )


def _identifier(properties: Mapping[str, Any], name: str) -> str | None:
    value = properties.get(PREFIX + name)
    return value if isinstance(value, str) and len(value) <= MAX_ID_LENGTH else None


def _json_object(text: Any) -> str | None:
    try:
        return str(text) if isinstance(json.loads(text), dict) else None
    except (TypeError, ValueError, RecursionError):
        return None
