"""How a `RetryState` is written as application properties. Format version 1."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from bustriage.messages.message import DESCRIPTION, MAX_ID_LENGTH, REASON, Message, Source
from bustriage.messages.state import (
    MAX_HISTORY_TEXT,
    MAX_TRAIL,
    MAX_TRAIL_TEXT,
    Booking,
    Intervention,
    PastAttempt,
    Place,
    Replay,
    RetryState,
    Unsent,
    first_and_latest,
    timestamp,
)
from bustriage.redaction.redact import Scalar, printable, shorten

PREFIX = "bustriage."
VERSION = 1

DEAD_LETTER_MARKS = {REASON.lower(), DESCRIPTION.lower()}
_TEXTS = PastAttempt._fields[1:]
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)
_LONGEST_BOOKING = timedelta(days=3650)
_DAMAGE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, OSError, RecursionError)
# The values in the property `packed`, in order. New ones go at the end.
_PACKED = (
    "attempts",
    "idempotencyKey",
    "originalMessageId",
    "firstFailureAt",
    "expiresAt",
    "enqueuedAt",
    "sequenceNumber",
    "postponedSince",
    "polls",
    "pollingSince",
    "pollState",
    "restarts",
    "failingSince",
    "resubmits",
    "resubmittedAt",
    "queuedSeconds",
    "booking",
    "batchLimit",
    "resubmitId",
    "notBefore",
    "failedTogether",
    "sharedPauseSeconds",
    "searchUntil",
)
_TIME_ENDINGS = ("At", "Since", "Before", "Until")


def essentials(state: RetryState, source: Source, body: bytes) -> dict[str, Scalar]:
    """The properties without which the next attempt would go wrong."""
    values = _essential_values(state)
    return prefixed(version=VERSION, source=str(source), bodyHash=body_hash(body), **values)


def body_hash(body: bytes) -> str:
    """Ties the properties to their message, since a producer may copy them to another."""
    return sha256(body).hexdigest()[:16]


def details(state: RetryState) -> dict[str, Scalar]:
    """The properties that explain the failure and tie it to an incident, most useful first."""
    history = compact_json([attempt._asdict() for attempt in state.history]) if state.history else None
    waits_for = prefixed(dependency=state.dependency, declared=state.declared)
    if (failure := state.last_failure) is None:
        return waits_for | prefixed(history=history, trail=trail_json(state.trail))
    return (
        waits_for
        | failure_in_brief(state)
        | prefixed(
            cause=failure.cause,
            ambiguousSince=state.ambiguous_since,
            suspectedBug=state.suspected_bug or None,
            rule=failure.rule,
            errorType=failure.error_type,
            history=history,
            trail=trail_json(state.trail),
            error=failure.error,
        )
    )


def failure_in_brief(state: RetryState) -> dict[str, Scalar]:
    """Enough of the latest failure to give a dead letter its reason."""
    if (failure := state.last_failure) is None:
        return {}
    return prefixed(category=failure.category, fingerprint=failure.fingerprint, lastFailureAt=failure.at)


def trail_json(trail: Sequence[Intervention]) -> str | None:
    rows = [
        entry._asdict() | {"history": [attempt._asdict() for attempt in entry.history]}
        for entry in first_and_latest(trail, MAX_TRAIL)
    ]
    return compact_json(rows) if rows else None


def packed(state: RetryState) -> dict[str, Scalar]:
    """The essentials as one property, for a message that has almost no room left."""
    values = _essential_values(state)
    row = [
        math.ceil(value.timestamp()) if isinstance(value, datetime) else value
        for value in map(values.get, _PACKED)
    ]
    while row[-1] is None:
        row.pop()
    return prefixed(packed=compact_json(row))


def unpacked(properties: Mapping[str, Any]) -> Mapping[str, Any]:
    """The properties, with the values of `packed` under their own names."""
    try:
        values = {
            name: datetime.fromtimestamp(value, UTC) if value and name.endswith(_TIME_ENDINGS) else value
            for name, value in zip(_PACKED, json.loads(properties[PREFIX + "packed"]), strict=False)
        }
    except _DAMAGE:
        return properties
    return {**prefixed(version=VERSION, **values), **properties}


def _essential_values(state: RetryState) -> dict[str, Scalar | datetime | None]:
    return {
        "originalMessageId": state.message_id,
        "idempotencyKey": state.idempotency_key,
        "enqueuedAt": state.enqueued_at,
        "sequenceNumber": state.sequence_number,
        "attempts": state.attempts,
        "firstFailureAt": state.first_failure_at,
        "failingSince": state.failing_since if state.failing_since != state.first_failure_at else None,
        "expiresAt": state.expires_at,
        "polls": state.polls or None,
        "pollingSince": state.polling_since,
        "pollState": state.poll_state,
        "restarts": state.restarts or None,
        "postponedSince": state.postponed_since,
        "resubmits": state.resubmits or None,
        "resubmittedAt": state.resubmitted_at,
        "resubmitId": state.resubmit_id,
        "queuedSeconds": math.ceil(state.queued.total_seconds()) or None,
        "booking": _booking_json(state.booking) if state.booking else None,
        "batchLimit": state.batch_limit,
        "failedTogether": state.failed_together or None,
        "sharedPauseSeconds": math.ceil(state.shared_pause.total_seconds()) or None,
        "searchUntil": state.search_until,
        "notBefore": state.not_before,
        "replay": compact_json(state.replay) if state.replay else None,
        "probe": state.probe,
    }


def _booking_json(booking: Booking) -> str:
    return compact_json(
        [booking.dependency, timestamp(booking.due), booking.refusals, *(booking.place or ())]
    )


def read_booking(properties: Mapping[str, Any], delivered_at: datetime) -> Booking | None:
    try:
        # Release 0.2.0 listed the dependencies alone, and scheduled the copy for its turn.
        if booked := properties.get(PREFIX + "booked"):
            return Booking(printable(json.loads(booked)[-1])[:MAX_ID_LENGTH], delivered_at)
        dependency, due, refusals, *in_line = json.loads(properties[PREFIX + "booking"])
        place = None
        if in_line:
            line, number, is_session = in_line
            place = Place(int(line), float(number), bool(is_session))
        due = min(datetime.fromisoformat(due).astimezone(UTC), delivered_at + _LONGEST_BOOKING)
        if place and not math.isfinite(place.number):
            return None
        return Booking(printable(dependency)[:MAX_ID_LENGTH], due, max(int(refusals), 0), place)
    except _DAMAGE:
        return None


def read_replay(properties: Mapping[str, Any]) -> Replay | None:
    try:
        saw, saw_own, is_closing = json.loads(properties[PREFIX + "replay"])
        return Replay(int(saw), int(saw_own), is_closing is True)
    except _DAMAGE:
        return None


def read_unsent(properties: Mapping[str, Any]) -> Unsent | None:
    try:
        message_id, first_number, saw = json.loads(properties[PREFIX + "unsent"])
        return Unsent(str(message_id)[:MAX_ID_LENGTH], int(first_number), int(saw))
    except _DAMAGE:
        return None


def is_written_for(source: str, properties: Mapping[str, Any]) -> bool:
    """False for properties that were forwarded from another service's message."""
    return str(properties.get(PREFIX + "source", "")).lower() == source.lower()


def is_written_for_body(body: bytes, properties: Mapping[str, Any]) -> bool:
    """Properties without a hash, as a copy that is almost too large has them, are taken at their word."""
    recorded = properties.get(PREFIX + "bodyHash")
    return not recorded or recorded == body_hash(body)


def is_written_for_letter(message: Message, source: str, *, is_on_source: bool) -> bool:
    """Whether its properties are this handler's. Another service's can turn up only on the source."""
    is_for_handler = not is_on_source or is_written_for(source, message.properties)
    return is_for_handler and is_written_for_body(message.body, message.properties)


def producer_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in properties.items()
        if not name.startswith(PREFIX) and name.lower() not in DEAD_LETTER_MARKS
    }


def read_count(properties: Mapping[str, Any], name: str, *, digits: int = 6) -> int | None:
    # Tools that edit messages may turn a number into text.
    text = str(properties.get(PREFIX + name))
    return int(text) if text.isdecimal() and len(text) <= digits else None


def read_time(properties: Mapping[str, Any], name: str) -> datetime | None:
    try:
        return datetime.fromisoformat(properties[PREFIX + name]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def read_history(properties: Mapping[str, Any]) -> tuple[PastAttempt, ...]:
    """The history only informs, so a damaged one is dropped and the message goes on."""
    try:
        return _attempts(json.loads(properties[PREFIX + "history"]))
    except _DAMAGE:
        return ()


def read_trail(properties: Mapping[str, Any]) -> tuple[Intervention, ...]:
    """Oldest first. Like the history, it is dropped if it is damaged."""

    def entry(row: Mapping[str, Any]) -> Intervention:
        texts = (row["action"], row["at"], row["by"], row["reason"], row.get("edited", ""))
        action, at, by, reason, edited = (shorten(printable(text), MAX_TRAIL_TEXT) for text in texts)
        return Intervention(action, at, by, reason, _attempts(row["history"]), edited)

    try:
        return tuple(map(entry, first_and_latest(json.loads(properties[PREFIX + "trail"]), MAX_TRAIL)))
    except _DAMAGE:
        return ()


def _attempts(rows: Sequence[Mapping[str, Any]]) -> tuple[PastAttempt, ...]:
    return tuple(
        PastAttempt(int(row["attempt"]), *(shorten(printable(row[key]), MAX_HISTORY_TEXT) for key in _TEXTS))
        for row in first_and_latest(rows)
    )


def prefixed(**values: Scalar | datetime | None) -> dict[str, Scalar]:
    return {
        PREFIX + name: timestamp(value) if isinstance(value, datetime) else value
        for name, value in values.items()
        if value is not None
    }


def compact_json(value: object) -> str:
    return _COMPACT.encode(value)
