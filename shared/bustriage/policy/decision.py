"""Retry or stop: the decision after a failed attempt or an unfinished poll."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from random import Random

from bustriage.classification.categories import Category
from bustriage.classification.classifier import Classification
from bustriage.policy.policy import Policy

# The SDK sends a time to live in whole seconds, and reads zero as "never expires".
SHORTEST_LIFE = timedelta(seconds=1)
SHORTEST_POLL = timedelta(seconds=1)
FIRST_POSTPONEMENT = timedelta(seconds=20)
# Leaves a postponed message time to be delivered once more before it expires.
EXPIRY_MARGIN = timedelta(minutes=1)


class Stop(StrEnum):
    """Why retrying stopped."""

    PERMANENT = "permanent"
    UNKNOWN_NOT_RETRIED = "unknown-not-retried"
    ATTEMPTS_EXHAUSTED = "attempts-exhausted"
    MESSAGE_EXPIRES = "message-expires"
    LOCK_WINDOW_ENDED = "lock-window-ended"
    POLL_DEADLINE = "poll-deadline"
    POSTPONED_TOO_LONG = "postponed-too-long"
    CONFIRMED_BUG = "confirmed-bug"
    SCHEDULING_FAILED = "scheduling-failed"


@dataclass(frozen=True, slots=True)
class Deadlines:
    expires_at: datetime | None = None
    # The latest start of an attempt, for a message that waits under its lock.
    hold_until: datetime | None = None

    def fit(self, at: datetime, earliest: datetime) -> datetime | Stop:
        if self.hold_until and at > self.hold_until:
            return self.hold_until if earliest < self.hold_until else Stop.LOCK_WINDOW_ENDED
        if self.expires_at and at + SHORTEST_LIFE > self.expires_at:
            return Stop.MESSAGE_EXPIRES
        return at


def decide(
    failure: Classification,
    policy: Policy,
    *,
    attempt: int,
    first_failure_at: datetime,
    now: datetime,
    random: Random,
    deadlines: Deadlines,
) -> datetime | Stop:
    """When to make the next attempt, or why not to."""
    if not failure.retryable:
        return Stop.UNKNOWN_NOT_RETRIED if failure.category is Category.UNCLASSIFIED else Stop.PERMANENT
    if attempt >= policy.max_attempts:
        return Stop.ATTEMPTS_EXHAUSTED
    earliest = now + requested_wait(failure, policy)
    at = earliest + backoff(policy, attempt) * random.random()
    window_ends = first_failure_at + policy.min_retry_window
    if attempt == policy.max_attempts - 1 and at < window_ends:
        # Messages that failed together must not all return at the window's edge.
        at = window_ends + (at - now) % policy.max_delay
    return deadlines.fit(at, earliest)


def decide_poll(
    after: timedelta, policy: Policy, *, polling_since: datetime, now: datetime, deadlines: Deadlines
) -> datetime | Stop:
    """When to look again. The last look is at the deadline."""
    time_left = polling_since + policy.poll_deadline - now
    if time_left <= timedelta(0):
        return Stop.POLL_DEADLINE
    return deadlines.fit(now + max(min(after, time_left), SHORTEST_POLL), now)


def decide_postponement(
    policy: Policy,
    *,
    since: datetime,
    now: datetime,
    earliest: datetime,
    expires_at: datetime | None,
    random: Random,
) -> datetime | Stop:
    """The wait grows with the time already waited, and is random so that a backlog returns spread out."""
    last, stop = since + policy.max_postponement, Stop.POSTPONED_TOO_LONG
    if expires_at and expires_at - EXPIRY_MARGIN < last:
        last, stop = expires_at - EXPIRY_MARGIN, Stop.MESSAGE_EXPIRES
    if earliest + SHORTEST_LIFE >= last:
        return stop
    ceiling = max(min((now - since) * 2, policy.max_delay), FIRST_POSTPONEMENT)
    return min(earliest + ceiling * random.uniform(0.5, 1), last)


def retry_window(policy: Policy) -> timedelta:
    """The longest that backoff can spread a message's attempts over."""
    waits = [backoff(policy, attempt) for attempt in range(1, policy.max_attempts)]
    return max(sum(waits, timedelta(0)), policy.min_retry_window + waits[-1]) if waits else timedelta(0)


def requested_wait(failure: Classification, policy: Policy) -> timedelta:
    return max(timedelta(0), min(failure.retry_after or timedelta(0), policy.max_retry_after))


def backoff(policy: Policy, attempt: int) -> timedelta:
    """The longest wait after this attempt."""
    doubled = policy.base_delay.total_seconds() * 2.0 ** min(attempt - 1, 64)
    return timedelta(seconds=min(doubled, policy.max_delay.total_seconds()))
