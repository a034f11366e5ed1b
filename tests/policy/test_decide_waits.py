"""When a message that failed, or was not called, comes back. Each time is the latest possible."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bustriage.policy.deadlines import Deadlines
from bustriage.policy.decision import Failed, Postpone, Retry, Skipped
from bustriage.policy.incidents import Health, Successes
from bustriage.policy.policy import Policy
from bustriage.policy.waits import retry_window
from tests.policy.situations import (
    HOUR,
    HTTP_500,
    MINUTE,
    NEW,
    OUTAGE,
    SECOND,
    START,
    at,
    confirmed_bug,
    decision_after,
    failed,
    others_succeed,
    outage,
    postponed,
    situation,
    suspected_bug,
    table,
)

NOW = at(minutes=10)
BUG = failed(9, HTTP_500, suspected_bug=True)
HELD_BUG = postponed(2, HTTP_500, suspected_bug=True)
NO_NEWS = Health(is_current=False)
# A last attempt comes a second after its window, spread over a tenth of the window or `max_delay`.
AFTER_WINDOW, AFTER_BUG_WINDOW = at(6, 15, 1), at(0, 49, 31)


def retry_after(wait):
    return replace(OUTAGE, retry_after=wait)


RETRIES = {
    "the first wait is up to base_delay": (OUTAGE, situation(NEW, START), at(seconds=10), 1),
    "the fifth wait has doubled four times": (OUTAGE, situation(failed(4), NOW), NOW + 160 * SECOND, 5),
    "the last attempt comes after six hours": (OUTAGE, situation(failed(8), at(2)), AFTER_WINDOW, 9),
    "a last attempt inside the window is given back": (OUTAGE, situation(failed(9), at(5)), AFTER_WINDOW, 9),
    "attempts that are left after the window are used": (
        OUTAGE,
        situation(failed(5), at(7)),
        at(7, 0, 320),
        6,
    ),
    "a hot policy only backs off": (
        OUTAGE,
        situation(failed(8), NOW, policy=Policy.hot()),
        NOW + 25.6 * SECOND,
        9,
    ),
    "jitter goes on top of Retry-After": (retry_after(HOUR), situation(NEW, START), at(1, 0, 10), 1),
    "Retry-After is capped at a day": (retry_after(99 * HOUR), situation(NEW, START), at(24, 0, 10), 1),
    "the last attempt comes a minute before expiry": (
        OUTAGE,
        situation(failed(8, expires_at=at(1)), NOW),
        at(0, 59),
        9,
    ),
    "attempts spread over the time until expiry": (
        OUTAGE,
        situation(failed(5, expires_at=at(2, 41)), NOW),
        at(0, 20),
        6,
    ),
    "under a lock, an incident postpones nothing": (
        OUTAGE,
        situation(failed(1), NOW, outage(NOW), deadlines=Deadlines(lock_window_end=at(1))),
        NOW + 20 * SECOND,
        2,
    ),
    "under a lock, the lock counts and expiry does not": (
        OUTAGE,
        situation(failed(8, expires_at=NOW), NOW, deadlines=Deadlines(lock_window_end=at(1))),
        at(1),
        9,
    ),
    "max_postponement leaves a lone message's window alone": (
        OUTAGE,
        situation(failed(8), at(2), policy=Policy(max_postponement=HOUR)),
        AFTER_WINDOW,
        9,
    ),
    "a 500 while others succeed has the bug window": (
        HTTP_500,
        situation(failed(8, HTTP_500), NOW, others_succeed(NOW)),
        AFTER_BUG_WINDOW,
        9,
    ),
    "a 500 while nothing succeeds has the whole window": (
        HTTP_500,
        situation(failed(9, HTTP_500), at(1)),
        AFTER_WINDOW,
        9,
    ),
    "a success before the first 500 proves nothing": (
        HTTP_500,
        situation(failed(8, HTTP_500), NOW, others_succeed(at(0, -1))),
        AFTER_WINDOW,
        9,
    ),
    "successes that stopped early prove nothing": (
        HTTP_500,
        situation(failed(9, HTTP_500), at(1), others_succeed(NOW)),
        AFTER_WINDOW,
        9,
    ),
    "time in which nothing succeeded is not bug time": (
        HTTP_500,
        situation(BUG, at(2, 5), Health(successes=Successes(at(2), at(2, 5)))),
        at(3, 0, 1),
        9,
    ),
    "a 503 while others succeed is no bug": (
        OUTAGE,
        situation(failed(9), at(1), others_succeed(at(1))),
        AFTER_WINDOW,
        9,
    ),
}

POSTPONEMENTS = {
    "an open incident postpones a first failure": (
        OUTAGE,
        situation(NEW, START, outage(START)),
        at(seconds=20),
        1,
    ),
    "the wait is twice the time waited": (
        OUTAGE,
        situation(failed(2), at(0, 2), outage(at(0, 2))),
        at(0, 6),
        3,
    ),
    "the wait is at most max_delay": (OUTAGE, situation(postponed(3), at(2), outage(at(2))), at(2, 15), 4),
    "a trial spends an attempt, and the last is kept for the end": (
        OUTAGE,
        situation(postponed(8), at(2)),
        at(6, 0, 1),
        9,
    ),
    "the last wait ends with the window": (OUTAGE, situation(postponed(3), at(5, 55)), at(6, 0, 1), 4),
    "Retry-After outlasts the window": (retry_after(HOUR), situation(postponed(3), at(5, 55)), at(6, 55), 4),
    "max_postponement lengthens the window": (
        OUTAGE,
        situation(postponed(3), at(7), policy=Policy(max_postponement=9 * HOUR)),
        at(7, 15),
        4,
    ),
    "setting max_postponement to zero does not cut a wait short": (
        OUTAGE,
        situation(postponed(3), at(2), policy=Policy(max_postponement=timedelta(0))),
        at(2, 15),
        4,
    ),
    "a confirmation does not end the bug window early": (
        HTTP_500,
        situation(HELD_BUG, at(0, 44), confirmed_bug(at(0, 44))),
        at(0, 45, 1),
        3,
    ),
}


SKIPS = {
    "an open incident holds it back": (situation(failed(2), at(0, 2), outage(at(0, 2))), at(0, 6)),
    "a suspected bug returns when its window ends": (
        situation(postponed(2, HTTP_500), at(0, 40), suspected_bug(at(0, 40))),
        at(0, 45, 1),
    ),
    "an instance without news keeps the suspicion": (situation(HELD_BUG, at(0, 40), NO_NEWS), at(0, 45, 1)),
    "an overdue bug without proof looks again soon": (situation(BUG, at(0, 46), NO_NEWS), at(0, 48)),
    "news that nothing succeeds ends the suspicion": (situation(BUG, at(0, 46)), AFTER_WINDOW),
    "a session waits out its Retry-After": (situation(failed(1, not_before=at(1)), NOW), at(1)),
    "past its last chance it returns at once": (situation(postponed(2, expires_at=at(2, 1)), at(2)), at(2)),
}


@table("given, latest", SKIPS)
def test_a_skipped_call_spends_no_attempt(given, latest):
    decision = decision_after(Skipped(None), given)
    assert (type(decision), decision.at, decision.state.attempts) == (Postpone, latest, given.state.attempts)


@table("failure, given, latest, attempts", RETRIES)
def test_a_failure_is_retried(failure, given, latest, attempts):
    decision = decision_after(Failed(failure, given.now), given)
    assert (type(decision), decision.at, decision.state.attempts) == (Retry, latest, attempts)
    assert decision.state.postponed_since is None


@table("failure, given, latest, attempts", POSTPONEMENTS)
def test_a_failure_is_postponed(failure, given, latest, attempts):
    decision = decision_after(Failed(failure, given.now), given)
    assert (type(decision), decision.at, decision.state.attempts) == (Postpone, latest, attempts)
    assert decision.state.postponed_since == (given.state.postponed_since or given.now)


@pytest.mark.parametrize("attempts", range(1, 10))
@pytest.mark.parametrize("message", [failed, postponed])
@pytest.mark.parametrize("wait", [SECOND, HOUR, 23 * HOUR], ids=str)
def test_the_shortest_wait_honours_retry_after(attempts, message, wait):
    decision = decision_after(Failed(retry_after(wait), NOW), situation(message(attempts), NOW), draw=0)
    assert decision.at >= NOW + wait


def test_a_call_that_began_inside_the_window_is_not_the_last():
    decision = decision_after(Failed(OUTAGE, at(5, 59)), situation(postponed(9), at(6, 1)))
    assert (type(decision), decision.at) == (Postpone, at(6, 1))


RETRY_WINDOWS = {
    "six hours and the spread of the last attempt": (Policy(), 6 * HOUR + 15 * MINUTE),
    "a longer max_postponement": (Policy(max_postponement=9 * HOUR), 9 * HOUR + 15 * MINUTE),
    "the sum of the waits, without a window": (Policy.hot(max_attempts=4), 0.7 * SECOND),
    "nothing for a single attempt": (Policy(max_attempts=1), timedelta(0)),
}


@table("policy, expected", RETRY_WINDOWS)
def test_the_longest_that_retries_take(policy, expected):
    assert retry_window(policy) == expected
