"""`RetryState`: all that a message remembers, since no instance can be trusted to."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self, TypeVar

from bustriage.classification.classifier import Classification
from bustriage.redaction.redact import shorten

MAX_HISTORY = 10
MAX_HISTORY_TEXT = 120
MAX_TRAIL = 8
MAX_TRAIL_TEXT = 200
# In the id of a declared dependency, between its name and the hash of its key.
KEY_SEPARATOR = "#"

T = TypeVar("T")


class PastAttempt(NamedTuple):
    attempt: int
    at: str
    category: str
    error: str


class Intervention(NamedTuple):
    """An operator's resubmit or release."""

    action: str
    at: str
    by: str
    reason: str
    # The attempts that a resubmit left behind. A release keeps the message's own history running.
    history: tuple[PastAttempt, ...] = ()
    # The fields that the operator changed.
    edited: str = ""


class Place(NamedTuple):
    """A place in the line for a dependency's rate."""

    line: int
    number: float
    is_session: bool


class Booking(NamedTuple):
    """A message's turn at a declared dependency: under its rate, or with no place after a pause."""

    dependency: str
    due: datetime
    # How often its turn has come, and it has been sent away again.
    refusals: int = 0
    place: Place | None = None


class Replay(NamedTuple):
    """The latest letters that a resume saw: where its copies go, and on the handler's own entity."""

    saw: int
    saw_own: int
    # It reaches no handler, and but for `ENDING` is answered with a receipt.
    is_closing: bool = False


# A resume's first message, which has seen no letter. It makes sure that the hold is stored.
OPENING = Replay(-1, -1, is_closing=True)
# Its last, after a skip or a repair. Until then the hold lets no second message be skipped or repaired.
ENDING = Replay(-2, -2, is_closing=True)


class Unsent(NamedTuple):
    """A message that a resume cannot send, and that its session is to wait for."""

    message_id: str
    first_number: int
    # The latest letter that the resume saw where copies go.
    saw: int


class LastFailure(NamedTuple):
    at: datetime
    category: str
    fingerprint: str
    rule: str
    error_type: str
    # Which incident it belongs to, if any.
    cause: str | None
    dependency: str | None
    # Its whole message, if the history has only the start of it.
    error: str | None = None


class RetryState(NamedTuple):
    message_id: str
    idempotency_key: str
    enqueued_at: datetime | None = None
    sequence_number: int | None = None
    expires_at: datetime | None = None

    attempts: int = 0
    first_failure_at: datetime | None = None
    history: tuple[PastAttempt, ...] = ()
    last_failure: LastFailure | None = None
    # Where the retry window starts: the first failure since the last successful poll.
    failing_since: datetime | None = None
    # Where the bug window can start: the first of an unbroken run of ambiguous failures.
    ambiguous_since: datetime | None = None
    # Other messages were seen to succeed meanwhile. It brings the message back sooner, and proves nothing.
    suspected_bug: bool = False
    postponed_since: datetime | None = None
    # The id of the declared dependency that it last failed on, or was held back by.
    declared: str | None = None
    booking: Booking | None = None
    # How long it has queued for a turn since its window started. That time is not part of the window.
    queued: timedelta = timedelta(0)
    # The end of a Retry-After that outlasts a session's lock, or of the pause in a batch's search.
    not_before: datetime | None = None
    # The most messages to share a call with, once one for more has run out of time.
    batch_limit: int | None = None
    # Its last failure was a transient one of a call for several, and so may have been another's.
    failed_together: bool = False
    # If its last call with others was throttled: the pause that was asked for.
    shared_pause: timedelta = timedelta(0)
    # Until then, a refusal only pauses the search of its batch for bad messages.
    search_until: datetime | None = None

    polls: int = 0
    poll_state: str | None = None
    polling_since: datetime | None = None
    # Jobs that failed and were begun again. A successful poll does not forgive these attempts.
    restarts: int = 0

    resubmits: int = 0
    resubmitted_at: datetime | None = None
    # Tells the latest resubmit from any other of the same message, so that it can be watched.
    resubmit_id: str | None = None
    trail: tuple[Intervention, ...] = ()
    # An operator asked for this very call. The next copy does not inherit it.
    is_released: bool = False
    replay: Replay | None = None
    probe: str | None = None
    warning: str | None = None

    @property
    def cause(self) -> str | None:
        """What the message is waiting for."""
        return self.last_failure.cause if self.last_failure else None

    @property
    def dependency(self) -> str | None:
        """The same, by a name that people know."""
        if self.declared:
            return dependency_name(self.declared)
        return self.last_failure.dependency if self.last_failure else None

    @property
    def is_waiting(self) -> bool:
        """For a failure or a pause to pass, or for a turn. Not so a new message, or one that only polls."""
        return any((self.failing_since, self.booking, self.not_before))

    @property
    def refused_since(self) -> datetime | None:
        """While refusals pause the search of its batch."""
        is_paused = self.history and not self.history[-1].attempt
        return self.last_failure.at if self.last_failure and is_paused else None

    @property
    def troubled_since(self) -> datetime | None:
        """For reports. Refusals of its batch's search may have come before its first attempt."""
        if self.history and not self.history[0].attempt:
            with suppress(ValueError, OverflowError):
                return datetime.fromisoformat(self.history[0].at).astimezone(UTC)
        return self.failing_since

    def failed(
        self, failure: Classification, cause: str | None, now: datetime, declared: str | None = None
    ) -> Self:
        return self._noted(self.attempts + 1, failure, cause, now)._replace(
            attempts=self.attempts + 1,
            first_failure_at=self.first_failure_at or now,
            failing_since=self.failing_since or now,
            ambiguous_since=(self.ambiguous_since or now) if failure.ambiguous else None,
            suspected_bug=self.suspected_bug and failure.ambiguous,
            declared=declared,
            booking=None,
            not_before=None,
            search_until=None,
        )

    def with_unsaved_deliveries(self, count: int) -> Self:
        """The broker's count is all that they have left, so each is taken to have made one attempt."""
        return self._replace(attempts=self.attempts + count)

    def refused(self, failure: Classification, now: datetime) -> Self:
        """Says why it waits, but spends no attempt and starts no window. Its history calls that attempt 0."""
        since = self.refused_since
        earlier = self.history[:-1] if since else self.history
        return self._replace(history=earlier)._noted(0, failure, self.cause, since or now)

    def _noted(self, attempt: int, failure: Classification, cause: str | None, now: datetime) -> Self:
        error = shorten(failure.message, MAX_HISTORY_TEXT)
        return self._replace(
            history=first_and_latest(
                (*self.history, PastAttempt(attempt, timestamp(now), failure.category.value, error))
            ),
            last_failure=LastFailure(
                at=now,
                category=failure.category.value,
                fingerprint=failure.fingerprint,
                rule=failure.rule,
                error_type=failure.error_type,
                cause=cause,
                dependency=failure.dependency,
                error=failure.message if failure.message != error else None,
            ),
        )

    def postponed(self, now: datetime) -> Self:
        if self.postponed_since:
            return self
        return self._replace(postponed_since=now, failing_since=self.failing_since or now)

    def queued_for(self, time: timedelta) -> Self:
        return self._replace(queued=self.queued + time) if time and self.failing_since else self

    def booking_after_pause(self, dependency: str, until: datetime) -> Booking:
        return Booking(dependency, until, self.booking.refusals + 1 if self.booking else 0)

    def polled(self, poll_state: str, now: datetime) -> Self:
        return self._replace(
            attempts=self.restarts,
            first_failure_at=self.first_failure_at if self.restarts else None,
            history=self.history if self.restarts else (),
            last_failure=None,
            failing_since=None,
            ambiguous_since=None,
            suspected_bug=False,
            postponed_since=None,
            declared=None,
            booking=None,
            queued=timedelta(0),
            not_before=None,
            failed_together=False,
            shared_pause=timedelta(0),
            search_until=None,
            polls=self.polls + 1,
            poll_state=poll_state,
            polling_since=self.polling_since or now,
        )

    def restarted(self) -> Self:
        """The job itself failed. The polls in between do not give it a new window."""
        return self._replace(
            polls=0,
            poll_state=None,
            polling_since=None,
            restarts=self.restarts + 1,
            failing_since=self.first_failure_at,
            postponed_since=None,
        )


def dependency_name(declared: str) -> str:
    return declared.partition(KEY_SEPARATOR)[0]


def first_and_latest(items: Sequence[T], limit: int = MAX_HISTORY) -> tuple[T, ...]:
    return (*items[:1], *items[1:][1 - limit :])


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
