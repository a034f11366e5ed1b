"""The retry state that travels on a message, as application properties. Format version 1."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from bustriage.classification.classifier import Classification
from bustriage.classification.redaction import Scalar, printable, shorten
from bustriage.pipeline.message import DESCRIPTION, MAX_ID_LENGTH, REASON, Delivery, Source
from bustriage.policy.verdicts import is_ambiguous

PREFIX = "bustriage."
VERSION = 1
MAX_HISTORY = 10
MAX_HISTORY_TEXT = 120


class PastAttempt(NamedTuple):
    attempt: int
    at: str
    category: str
    error: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RetryState:
    message_id: str
    idempotency_key: str
    expires_at: datetime | None = None
    attempts: int = 0
    first_failure_at: datetime | None = None
    history: tuple[PastAttempt, ...] = ()
    polls: int = 0
    poll_state: str | None = None
    polling_since: datetime | None = None
    # Jobs that failed and were begun again. A successful poll does not forgive these attempts.
    restarts: int = 0
    postponed_since: datetime | None = None
    # The latest failure came while nearly all others failed too.
    in_outage: bool = False
    # The fingerprint of the latest ambiguous failure, and how many attempts it has cost.
    suspect: str | None = None
    suspect_attempts: int = 0
    resubmits: int = 0
    resubmitted_at: datetime | None = None
    probe: str | None = None
    warning: str | None = None

    def polled(self, poll_state: str, now: datetime) -> Self:
        return replace(
            self,
            attempts=self.restarts,
            first_failure_at=self.first_failure_at if self.restarts else None,
            history=self.history if self.restarts else (),
            suspect=self.suspect if self.restarts else None,
            suspect_attempts=self.suspect_attempts if self.restarts else 0,
            postponed_since=None,
            polls=self.polls + 1,
            poll_state=poll_state,
            polling_since=self.polling_since or now,
        )

    def restarted(self) -> Self:
        return replace(self, polls=0, poll_state=None, restarts=self.restarts + 1)

    def after(self, failure: Classification, now: datetime, *, in_outage: bool) -> Self:
        suspect, suspect_attempts = self.suspect, self.suspect_attempts
        if is_ambiguous(failure):
            suspect_attempts = suspect_attempts + 1 if suspect == failure.fingerprint else 1
            suspect = failure.fingerprint
        error = shorten(failure.message, MAX_HISTORY_TEXT)
        history = (
            *self.history,
            PastAttempt(self.attempts + 1, timestamp(now), failure.category.value, error),
        )
        return replace(
            self,
            attempts=self.attempts + 1,
            first_failure_at=self.first_failure_at or now,
            history=_bounded(history),
            in_outage=in_outage,
            suspect=suspect,
            suspect_attempts=suspect_attempts,
        )

    def essentials(self, source: Source) -> dict[str, Scalar]:
        """The properties without which the next attempt would go wrong."""
        return prefixed(
            version=VERSION,
            source=str(source),
            originalMessageId=self.message_id,
            idempotencyKey=self.idempotency_key,
            attempts=self.attempts,
            firstFailureAt=self.first_failure_at,
            expiresAt=self.expires_at,
            polls=self.polls or None,
            pollingSince=self.polling_since,
            pollState=self.poll_state,
            restarts=self.restarts or None,
            postponedSince=self.postponed_since,
            inOutage=self.in_outage or None,
            suspect=self.suspect,
            suspectAttempts=self.suspect_attempts or None,
            resubmits=self.resubmits or None,
            resubmittedAt=self.resubmitted_at,
            probe=self.probe,
        )

    def details(self, failure: Classification | None) -> dict[str, Scalar]:
        """The properties that explain the failure, most useful first."""
        history = compact_json([attempt._asdict() for attempt in self.history]) if self.history else None
        if failure is None:
            return prefixed(history=history)
        return prefixed(
            category=failure.category.value,
            fingerprint=failure.fingerprint,
            rule=failure.rule,
            errorType=failure.error_type,
            history=history,
        )


def fresh_state(delivery: Delivery, source: Source) -> RetryState:
    """The state of a message that has spent no attempts here."""
    properties = delivery.message.properties
    # A dead letter sent back to its own entity is the same piece of work. Another service's is not.
    returned = is_written_for(str(source), properties)
    key, message_id = (_identifier(properties, n) if returned else None for n in _IDENTITY)
    return RetryState(
        message_id=message_id or delivery.message.message_id or "",
        idempotency_key=key or delivery.derive_id("idempotency"),
        expires_at=delivery.expires_at,
        resubmits=(read_count(properties, "resubmits") or 0) if returned else 0,
        resubmitted_at=read_time(properties, "resubmittedAt") if returned else None,
    )


def carried_state(delivery: Delivery, source: Source) -> RetryState:
    """The state on a message from the handler's own retry queue, the only place where it is trusted."""
    properties = delivery.message.properties
    probe = _identifier(properties, "probe") or None
    fresh = replace(fresh_state(delivery, source), probe=probe)
    # A dead letter that someone moved back by hand starts again, as a resubmitted one does.
    if not any(name.startswith(PREFIX) for name in properties) or PREFIX + "stopReason" in properties:
        return fresh
    # What cannot be read is left out, never refused: after a rollback the message must still be handled.
    attempts = read_count(properties, "attempts")
    warning = None
    if read_count(properties, "version") != VERSION:
        warning = f"The retry properties are not of format version {VERSION}; the known ones were used"
    elif attempts is None:
        warning = "The attempt count on the retry copy is damaged, so counting starts again"

    def past(name: str) -> datetime | None:
        time = read_time(properties, name)
        return time and min(time, delivery.enqueued_at)

    original_id = _identifier(properties, "originalMessageId")
    return RetryState(
        message_id=fresh.message_id if original_id is None else original_id,
        idempotency_key=_identifier(properties, "idempotencyKey") or fresh.idempotency_key,
        expires_at=read_time(properties, "expiresAt") or delivery.expires_at,
        attempts=attempts or 0,
        first_failure_at=past("firstFailureAt"),
        history=read_history(properties),
        polls=read_count(properties, "polls") or 0,
        poll_state=_json_object(properties.get(PREFIX + "pollState")),
        polling_since=past("pollingSince"),
        restarts=read_count(properties, "restarts") or 0,
        postponed_since=past("postponedSince"),
        in_outage=properties.get(PREFIX + "inOutage") is True,
        suspect=_identifier(properties, "suspect") or None,
        suspect_attempts=read_count(properties, "suspectAttempts") or 0,
        resubmits=fresh.resubmits,
        resubmitted_at=fresh.resubmitted_at,
        probe=probe,
        warning=warning,
    )


def is_written_for(source: str, properties: Mapping[str, Any]) -> bool:
    """False for properties that were forwarded from another service's message."""
    return str(properties.get(PREFIX + "source", "")).lower() == source.lower()


def producer_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in properties.items()
        if not name.startswith(PREFIX) and name not in (REASON, DESCRIPTION)
    }


def read_count(properties: Mapping[str, Any], name: str) -> int | None:
    # Tools that edit messages may turn a number into text.
    text = str(properties.get(PREFIX + name))
    return int(text) if text.isdecimal() and len(text) < 7 else None


def read_time(properties: Mapping[str, Any], name: str) -> datetime | None:
    try:
        return datetime.fromisoformat(properties[PREFIX + name]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def read_history(properties: Mapping[str, Any]) -> tuple[PastAttempt, ...]:
    """The history only informs, so a damaged one is dropped and the message goes on."""
    try:
        return tuple(
            PastAttempt(
                int(row["attempt"]), *(shorten(printable(row[key]), MAX_HISTORY_TEXT) for key in _TEXTS)
            )
            for row in _bounded(json.loads(properties[PREFIX + "history"]))
        )
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return ()


def prefixed(**values: Scalar | datetime | None) -> dict[str, Scalar]:
    return {
        PREFIX + name: timestamp(value) if isinstance(value, datetime) else value
        for name, value in values.items()
        if value is not None
    }


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


_IDENTITY = ("idempotencyKey", "originalMessageId")
_TEXTS = PastAttempt._fields[1:]


def _identifier(properties: Mapping[str, Any], name: str) -> str | None:
    value = properties.get(PREFIX + name)
    return value if isinstance(value, str) and len(value) <= MAX_ID_LENGTH else None


def _json_object(text: Any) -> str | None:
    try:
        return str(text) if isinstance(json.loads(text), dict) else None
    except (TypeError, ValueError, RecursionError):
        return None


def _bounded(history: Any) -> tuple[Any, ...]:
    """The first attempt and the latest ones."""
    return (*history[:1], *history[1:][1 - MAX_HISTORY :])
