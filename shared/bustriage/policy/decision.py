"""Retry or stop: the decision after one failed attempt."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from random import Random

from bustriage.classification.categories import Category
from bustriage.classification.classifier import Classification
from bustriage.policy.policy import Policy

# The SDK sends a time to live in whole seconds, and reads zero as "never expires".
SHORTEST_LIFE = timedelta(seconds=1)


class Stop(StrEnum):
    """Why retrying stopped."""

    PERMANENT = "permanent"
    UNKNOWN_NOT_RETRIED = "unknown-not-retried"
    ATTEMPTS_EXHAUSTED = "attempts-exhausted"
    MESSAGE_EXPIRES = "message-expires"
    LOCK_WINDOW_ENDED = "lock-window-ended"
    SCHEDULING_FAILED = "scheduling-failed"


@dataclass(frozen=True, slots=True)
class Retry:
    at: datetime


def decide(
    failure: Classification,
    policy: Policy,
    *,
    attempt: int,
    first_failure_at: datetime,
    now: datetime,
    random: Random,
    expires_at: datetime | None = None,
    hold_until: datetime | None = None,
) -> Retry | Stop:
    """`hold_until` is the latest start of an attempt, for a message that waits under its lock."""
    if not failure.retryable:
        return Stop.UNKNOWN_NOT_RETRIED if failure.category is Category.UNCLASSIFIED else Stop.PERMANENT
    if attempt >= policy.max_attempts:
        return Stop.ATTEMPTS_EXHAUSTED
    at = now + requested_wait(failure, policy) + backoff(policy, attempt) * random.random()
    window_ends = first_failure_at + policy.min_retry_window
    if attempt == policy.max_attempts - 1 and at < window_ends:
        # Messages that failed together must not all return at the window's edge.
        at = window_ends + (at - now) % policy.max_delay
    if hold_until and at > hold_until:
        if now + requested_wait(failure, policy) >= hold_until:
            return Stop.LOCK_WINDOW_ENDED
        at = hold_until
    if expires_at and at + SHORTEST_LIFE > expires_at:
        return Stop.MESSAGE_EXPIRES
    return Retry(at)


def requested_wait(failure: Classification, policy: Policy) -> timedelta:
    return max(timedelta(0), min(failure.retry_after or timedelta(0), policy.max_retry_after))


def backoff(policy: Policy, attempt: int) -> timedelta:
    """The longest wait after this attempt."""
    doubled = policy.base_delay.total_seconds() * 2.0 ** min(attempt - 1, 64)
    return timedelta(seconds=min(doubled, policy.max_delay.total_seconds()))
