"""The messages that a resubmit and a release send. Each comes in ever smaller forms, for a full one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from uuid import uuid4

from bustriage.messages.copy_ids import released_id
from bustriage.messages.message import Message, Source
from bustriage.messages.properties import (
    PREFIX,
    compact_json,
    essentials,
    prefixed,
    producer_properties,
    read_history,
    read_time,
    read_trail,
    trail_json,
    unpacked,
)
from bustriage.messages.sessions import STOPPED
from bustriage.messages.sizes import MAX_PROPERTY_BYTES, REASON_BYTES, leave_less_than, properties_size
from bustriage.messages.state import (
    MAX_HISTORY_TEXT,
    OPENING,
    Intervention,
    PastAttempt,
    Replay,
    RetryState,
    Unsent,
    first_and_latest,
    timestamp,
)
from bustriage.messages.trail import redacted
from bustriage.operations.changes.plan import Sending
from bustriage.operations.letters.display import differences
from bustriage.operations.letters.letter import Letter
from bustriage.redaction.redact import redact

_ID_LENGTH = 16
_EDITS_NAMED = 5
_FEW_ATTEMPTS = 3


def resubmitted(
    letter: Letter,
    message: Message,
    sending: Sending,
    now: datetime,
    replay: Replay | None = None,
    *,
    number: int | None = None,
) -> Iterator[Message]:
    """`message` has the body and the id to send. Attempts start again, under the same idempotency key."""
    state = RetryState(
        message_id=letter.message_id,
        idempotency_key=letter.idempotency_key,
        enqueued_at=letter.first_enqueued_at,
        sequence_number=number or letter.first_sequence_number,
        resubmits=letter.count("resubmits") + 1,
        resubmitted_at=now,
        resubmit_id=(message.message_id or "")[:_ID_LENGTH],
        replay=replay,
    )
    ours = essentials(state, Source(letter.source), message.body)
    properties = producer_properties(message.properties) | ours
    changes = differences(letter.message, replace(message, message_id=letter.message.message_id))
    edited = ", ".join(place for place, _, _ in islice(changes, _EDITS_NAMED))
    entry = Intervention("resubmit", timestamp(now), sending.by, sending.reason, _attempts(letter), edited)
    return _with_trail(message, properties, letter, entry)


def signal_to_the_app(source: Source, session: str, replay: Replay, about: str | None = None) -> Message:
    """It opens, closes or ends a resume, and reaches no handler."""
    name, body = uuid4().hex, b"resume"
    state = RetryState(message_id=name, idempotency_key=name, resubmits=1, replay=replay)
    return Message(
        body=body,
        message_id=name,
        session_id=session,
        correlation_id=about,
        properties=essentials(state, source, body),
    )


def opening(
    source: Source, session: str, first: Letter | None, *, is_changing: bool, is_named: bool
) -> Message:
    """`first` is the letter that failed, which a resume that `is_changing` is to skip or repair.

    `is_named` is whether its user named the session.
    """
    message = signal_to_the_app(source, session, OPENING, first.identity if first else None)
    if not is_changing:
        return message
    changing = prefixed(changing=first.first_sequence_number if first else 0, anySession=not is_named or None)
    return replace(message, properties={**message.properties, **changing})


def stopping_at(letter: Letter, source: Source, saw: Replay) -> Message:
    """It asks for a receipt, and has the session wait for a letter that cannot be sent."""
    message = signal_to_the_app(source, letter.message.session_id or "", OPENING, letter.identity)
    unsent = compact_json(Unsent(letter.message_id, letter.first_sequence_number, saw.saw))
    return replace(message, subject=STOPPED, properties={**message.properties, **prefixed(unsent=unsent)})


def released(letter: Letter, sending: Sending, now: datetime) -> Iterator[Message]:
    """The waiting copy as it is, with its attempts, window and expiry, but due now."""
    message = letter.message
    expires_at = read_time(unpacked(message.properties), "expiresAt")
    life = timedelta(seconds=max(math.ceil((expires_at - now).total_seconds()), 1)) if expires_at else None
    message_id = released_id(message.message_id or "", letter.sequence_number)
    message = replace(message, message_id=message_id, time_to_live=life)
    properties = {name: value for name, value in message.properties.items() if name != PREFIX + "trail"}
    entry = Intervention("release", timestamp(now), sending.by, sending.reason)
    return _with_trail(message, properties, letter, entry)


def _attempts(letter: Letter) -> tuple[PastAttempt, ...]:
    history = read_history(letter.message.properties) if letter.own("history") else ()
    if not (letter.is_classified and history):
        error = redact(letter.description, limit=MAX_HISTORY_TEXT)
        reason = redact(letter.category, limit=MAX_HISTORY_TEXT)
        history += (PastAttempt(letter.count("attempts"), timestamp(letter.time), reason, error),)
    return first_and_latest(history)


def _with_trail(
    message: Message, properties: Mapping[str, Any], letter: Letter, entry: Intervention
) -> Iterator[Message]:
    earlier, entry = read_trail(letter.message.properties) if letter.own("trail") else (), redacted(entry)
    whole = [*earlier, entry]
    brief = [each._replace(history=first_and_latest(each.history, _FEW_ATTEMPTS)) for each in whole]
    trails: list[Sequence[Intervention]] = [whole, brief, [entry._replace(history=())], []]
    for trail in trails:
        added = prefixed(trail=trail_json(trail))
        together = {**properties, **added}
        # If it fails again, its dead letter needs a reason.
        if properties_size(added) <= MAX_PROPERTY_BYTES and not leave_less_than(REASON_BYTES, together):
            yield replace(message, properties=together)
