"""How long a message waits: for its next attempt, for an incident to end, or for its turn."""

from datetime import datetime, timedelta
from random import Random

from bustriage.classification.classifier import Classification
from bustriage.messages.state import Booking
from bustriage.policy.deadlines import MOMENT
from bustriage.policy.decision import Failed, Undone
from bustriage.policy.policy import Policy
from bustriage.policy.situation import Situation, clamp

_FIRST_POSTPONEMENT = timedelta(seconds=20)
# However short `max_delay` is, a long backlog is not delivered more often than this.
_BACKLOG_WAIT = timedelta(minutes=5)


def next_delivery(situation: Situation, earliest: datetime, random: Random) -> datetime:
    """For a message that has failed, or that an incident holds back."""
    state, end, now = situation.state, situation.planned_end, situation.now
    if end <= now < situation.certain_end and (state.postponed_since or situation.has_only_last_attempt_left):
        # It was expected to be a bug by now, but this instance cannot tell. Another soon may.
        at = min(earliest + postponement(now - end, situation.policy, random), situation.certain_end + MOMENT)
    elif not state.postponed_since:
        at = _retry_time(situation, earliest, random)
    elif situation.has_only_last_attempt_left:
        at = end + MOMENT
    else:
        at = min(_next_look(situation, earliest, random), end + MOMENT)
    return max(at, earliest)


def is_attempt_due(situation: Situation) -> bool:
    """A postponed message comes back more often than it has attempts, so it saves its last two."""
    state, policy = situation.state, situation.policy
    if situation.has_only_last_attempt_left:
        return False
    is_last_spare = state.attempts + 2 >= policy.max_attempts and state.attempts > policy.max_attempts // 2
    if not (is_last_spare and state.postponed_since and state.last_failure):
        return True
    failed_at = state.last_failure.at
    half_way = failed_at + (situation.planned_end - failed_at) / 2
    return situation.health.has_recovered_since(failed_at) or situation.now >= half_way


def queueing_time(booking: Booking, policy: Policy, now: datetime, random: Random) -> timedelta:
    """Until its turn, or the end of a pause. One that keeps being sent away stays away longer."""
    wait, refusals = booking.due - now, min(booking.refusals, 10)
    if booking.place is None:
        # Spread, so that they do not all come back at once and get the next 429.
        spread: timedelta = clamp(wait, _FIRST_POSTPONEMENT, policy.max_delay) * 3**refusals
        return wait + min(spread, policy.max_delay) * random.random()
    look_every = max(policy.max_delay, _BACKLOG_WAIT)
    # It looks in on the way to a distant turn, since the rate may be raised meanwhile.
    if wait > look_every * 2:
        return look_every * random.uniform(2 / 3, 1)
    least: timedelta = min(MOMENT * (2**refusals - 1), _BACKLOG_WAIT)
    return max(wait, least * random.uniform(2 / 3, 1))


def requested_wait(failure: Classification, policy: Policy) -> timedelta:
    return clamp(failure.retry_after or timedelta(0), timedelta(0), policy.max_retry_after)


def least_wait(result: Undone, situation: Situation) -> timedelta:
    """What a service has asked of this message, in this call or in one that it shared with its batch."""
    asked = requested_wait(result.failure, situation.policy) if isinstance(result, Failed) else timedelta(0)
    return max(asked, (situation.state.not_before or situation.now) - situation.now)


def retry_window(policy: Policy) -> timedelta:
    """About the longest that a message's attempts can take, without `Retry-After`."""
    if policy.max_attempts == 1:
        return timedelta(0)
    waits = sum((_backoff(policy, attempt) for attempt in range(1, policy.max_attempts)), timedelta(0))
    window = max(policy.min_retry_window, policy.max_postponement or timedelta(0))
    return max(waits, window + min(policy.max_delay, window / 10))


def _retry_time(situation: Situation, earliest: datetime, random: Random) -> datetime:
    """The first half of the waits is full jitter. The rest spread the attempts over the window."""
    attempts, policy = situation.state.attempts, situation.policy
    start, end = situation.window_start, situation.planned_end
    jittered = earliest + _backoff(policy, attempts) * random.random()
    attempts_left, window = policy.max_attempts - attempts, end - start
    if earliest >= end:
        return jittered
    if attempts and attempts_left <= 1:
        # Messages that failed together must not all return at the window's edge.
        return max(jittered, end + MOMENT + min(policy.max_delay, window / 10) * random.random())
    if attempts <= policy.max_attempts // 2 or window <= timedelta(0):
        return jittered
    age = max(earliest - start, policy.base_delay)
    growth: float = (window / age) ** (1 / attempts_left)
    return max(jittered, start + age * growth * random.uniform(0.8, 1))


def _next_look(situation: Situation, earliest: datetime, random: Random) -> datetime:
    state, policy, now = situation.state, situation.policy, situation.now
    at = earliest + postponement(now - situation.window_start, policy, random)
    dependency = situation.health.dependency
    if dependency and dependency.is_open(now):
        # That failure may have been the dependency's last.
        latest = dependency.evidence_against(state) + policy.max_delay * random.uniform(2 / 3, 1)
        return min(at, latest) if latest > now else at
    return at


def postponement(waited: timedelta, policy: Policy, random: Random) -> timedelta:
    """It grows with the time already waited, and is random so that a backlog returns spread out."""
    return clamp(waited * 2, _FIRST_POSTPONEMENT, policy.max_delay) * random.uniform(2 / 3, 1)


def _backoff(policy: Policy, attempt: int) -> timedelta:
    """The longest wait by full jitter after this attempt."""
    doubled = policy.base_delay.total_seconds() * 2.0 ** min(attempt - 1, 64)
    return timedelta(seconds=min(doubled, policy.max_delay.total_seconds()))
