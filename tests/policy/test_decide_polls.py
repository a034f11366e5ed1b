"""Work that asks to be looked at again."""

from datetime import timedelta

import pytest

from bustriage.classification.categories import Category
from bustriage.policy.deadlines import Deadlines
from bustriage.policy.decision import Failed, Poll, Retry, Stop, Unfinished
from tests.policy.situations import (
    HOUR,
    MINUTE,
    NEW,
    OUTAGE,
    START,
    at,
    decision_after,
    outage,
    postponed,
    situation,
    table,
)

POLLING = NEW.polled("{}", START)

POLLS = {
    "after the time that it asked for": (MINUTE, situation(NEW, START), at(0, 1)),
    "never sooner than a second": (timedelta(0), situation(NEW, START), at(seconds=1)),
    "the last look is at the deadline": (HOUR, situation(POLLING, at(23, 30)), at(24)),
    "or a minute before expiry, however late in its life": (
        HOUR,
        situation(POLLING._replace(expires_at=at(1)), at(0, 58)),
        at(0, 59),
    ),
    "or at the end of the lock": (
        HOUR,
        situation(POLLING, START, deadlines=Deadlines(lock_window_end=at(0, 4))),
        at(0, 4),
    ),
    "an incident does not hold it back": (MINUTE, situation(postponed(5), at(1), outage(at(1))), at(1, 1)),
}

LAST_POLLS = {
    "at the deadline": (situation(POLLING, at(24)), Stop.POLL_DEADLINE),
    "just before expiry": (situation(POLLING._replace(expires_at=at(1)), at(0, 59)), Stop.MESSAGE_EXPIRES),
    "at the end of the lock": (
        situation(POLLING, at(0, 4), deadlines=Deadlines(lock_window_end=at(0, 4))),
        Stop.LOCK_WINDOW_ENDED,
    ),
}


@table("after, given, expected", POLLS)
def test_unfinished_work_is_polled(after, given, expected):
    decision = decision_after(Unfinished(after, "7"), given)
    assert (type(decision), decision.at) == (Poll, expected)
    assert (decision.state.poll_state, decision.state.attempts, decision.state.postponed_since) == (
        "7",
        0,
        None,
    )


@table("given, stop", LAST_POLLS)
def test_unfinished_work_is_given_up(given, stop):
    letter = decision_after(Unfinished(MINUTE, "7"), given)
    assert (letter.stop, letter.failure.category) == (stop, Category.TRANSIENT_TIMEOUT)


@pytest.mark.parametrize("restarts_polling, poll_state", [(False, "{}"), (True, None)])
def test_only_a_failed_job_is_begun_again(restarts_polling, poll_state):
    decision = decision_after(
        Failed(OUTAGE, at(1), restarts_polling=restarts_polling), situation(POLLING, at(1))
    )
    assert (type(decision), decision.state.poll_state) == (Retry, poll_state)
