"""What `admit` and `decide` answer, and what can come of an attempt between the two."""

from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from bustriage.classification.classifier import Classification
from bustriage.messages.state import Booking, RetryState


class Ending(Enum):
    """What has run out, so that a failed call may be the message's last."""

    WINDOW = auto()
    BUG_WINDOW = auto()
    LAST_CHANCE = auto()


class Admitted(NamedTuple):
    ending: Ending | None = None
    # The incident whose end this call looks for, on behalf of all its messages.
    trial_of: str | None = None


class Skipped(NamedTuple):
    """It waits on, for an incident to end or for its own next attempt."""

    declared: str | None


class Queued(NamedTuple):
    """It waits for its turn under a declared dependency's rate, or for the end of its pause."""

    booking: Booking


class OutOfTime:
    """It can be neither called nor kept."""


class Succeeded:
    pass


class Unfinished(NamedTuple):
    after: timedelta
    poll_state: str


class Failed(NamedTuple):
    failure: Classification
    started_at: datetime
    ending: Ending | None = None
    restarts_polling: bool = False
    # The id of the declared dependency in whose block it failed.
    declared: str | None = None
    # It says nothing of other messages, as when its job failed or its rate was too low for it.
    is_its_own: bool = False

    @property
    def cause(self) -> str | None:
        """The incident that the failure belongs to."""
        failure = self.failure
        if self.is_its_own or not failure.retryable:
            return None
        if self.declared:
            return f"{self.declared}/{failure.fingerprint if failure.ambiguous else 'transient'}"
        # A fingerprint covers the host too.
        return failure.fingerprint if failure.ambiguous else failure.dependency or failure.error_type


ADMITTED = Admitted()
SUCCEEDED = Succeeded()
Admission = Admitted | Skipped | Queued | OutOfTime
Undone = Unfinished | Failed | Skipped | Queued | OutOfTime
AttemptResult = Succeeded | Undone


class Stop(StrEnum):
    """Why retrying stopped."""

    PERMANENT = "permanent"
    UNKNOWN_NOT_RETRIED = "unknown-not-retried"
    ATTEMPTS_EXHAUSTED = "attempts-exhausted"
    MESSAGE_EXPIRES = "message-expires"
    LOCK_WINDOW_ENDED = "lock-window-ended"
    POLL_DEADLINE = "poll-deadline"
    POSTPONED_TOO_LONG = "postponed-too-long"
    BUG_WINDOW_ENDED = "bug-window-ended"
    CONFIRMED_BUG = "confirmed-bug"
    SCHEDULING_FAILED = "scheduling-failed"


class Complete(NamedTuple):
    state: RetryState


class Retry(NamedTuple):
    state: RetryState
    at: datetime


class Poll(NamedTuple):
    state: RetryState
    at: datetime


class Postpone(NamedTuple):
    state: RetryState
    at: datetime


class DeadLetter(NamedTuple):
    state: RetryState
    failure: Classification
    stop: Stop
    # It failed for its whole bug window while other messages succeeded.
    is_bug: bool = False


Wait = Retry | Poll | Postpone
Decision = Complete | Wait | DeadLetter
