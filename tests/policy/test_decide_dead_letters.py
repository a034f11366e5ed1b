"""When a failure is the last, and the reason that is given."""

from dataclasses import replace

from bustriage.classification.categories import Action, Category
from bustriage.policy.admit import admit
from bustriage.policy.deadlines import Deadlines
from bustriage.policy.decide import give_up_unscheduled
from bustriage.policy.decision import (
    Admitted,
    DeadLetter,
    Failed,
    OutOfTime,
    Poll,
    Postpone,
    Retry,
    Stop,
    Unfinished,
)
from bustriage.policy.policy import Policy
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

NOW, BUG_DUE = at(minutes=10), at(minutes=45)
INVALID = replace(OUTAGE, category=Category.PERMANENT_VALIDATION, action=Action.FAIL)
UNKNOWN_REFUSED = replace(INVALID, category=Category.UNCLASSIFIED)
COME_BACK_TOMORROW = replace(OUTAGE, retry_after=24 * HOUR)

DEAD_LETTERS = {
    "a permanent failure, at once": (INVALID, situation(NEW, START), Stop.PERMANENT),
    "a permanent failure, even in an incident": (
        INVALID,
        situation(postponed(2), NOW, outage(NOW)),
        Stop.PERMANENT,
    ),
    "an unknown error that the policy does not retry": (
        UNKNOWN_REFUSED,
        situation(NEW, START),
        Stop.UNKNOWN_NOT_RETRIED,
    ),
    "a policy of one attempt": (
        OUTAGE,
        situation(NEW, START, policy=Policy(max_attempts=1)),
        Stop.ATTEMPTS_EXHAUSTED,
    ),
    "the tenth attempt, at the end of the window": (
        OUTAGE,
        situation(failed(9), at(6)),
        Stop.ATTEMPTS_EXHAUSTED,
    ),
    "an outage that outlasts the window": (
        OUTAGE,
        situation(postponed(3), at(6), outage(at(6))),
        Stop.POSTPONED_TOO_LONG,
    ),
    "no time left before expiry": (
        OUTAGE,
        situation(failed(3, expires_at=NOW + 20 * SECOND), NOW),
        Stop.MESSAGE_EXPIRES,
    ),
    "the tenth attempt, just before expiry": (
        OUTAGE,
        situation(failed(9, expires_at=at(1)), at(0, 59)),
        Stop.MESSAGE_EXPIRES,
    ),
    "Retry-After ends after expiry": (
        COME_BACK_TOMORROW,
        situation(NEW._replace(expires_at=at(1)), START),
        Stop.MESSAGE_EXPIRES,
    ),
    "no time left under the lock": (
        OUTAGE,
        situation(failed(3), NOW, deadlines=Deadlines(lock_window_end=NOW)),
        Stop.LOCK_WINDOW_ENDED,
    ),
}

BUGS = {
    "a lone bug, on its tenth attempt": (
        situation(failed(9, HTTP_500), BUG_DUE, others_succeed(BUG_DUE)),
        Stop.ATTEMPTS_EXHAUSTED,
    ),
    "a suspected bug": (
        situation(postponed(3, HTTP_500), BUG_DUE, suspected_bug(BUG_DUE)),
        Stop.BUG_WINDOW_ENDED,
    ),
    "a confirmed bug, on its second call": (
        situation(postponed(1, HTTP_500), BUG_DUE, confirmed_bug(BUG_DUE)),
        Stop.CONFIRMED_BUG,
    ),
}


def ending(given):
    admission = admit(given)
    return admission.ending if isinstance(admission, Admitted) else None


@table("failure, given, stop", DEAD_LETTERS)
def test_a_failure_is_the_last(failure, given, stop):
    state = given.state.failed(failure, Failed(failure, given.now).cause, given.now)
    letter = decision_after(Failed(failure, given.now, ending(given)), given)
    assert (type(letter), letter) == (DeadLetter, DeadLetter(state, failure, stop))


@table("given, stop", BUGS)
def test_a_bug_is_given_up_at_the_end_of_its_window_and_no_sooner(given, stop):
    letter = decision_after(Failed(HTTP_500, given.now, ending(given)), given)
    assert (letter.stop, letter.is_bug) == (stop, True)
    early = given._replace(now=given.now - SECOND)
    assert ending(early) is None
    assert isinstance(decision_after(Failed(HTTP_500, early.now), given), Retry | Postpone)


def test_a_failure_that_cannot_be_scheduled_keeps_its_reason_and_counts_its_attempt():
    result, given = Failed(OUTAGE, NOW), situation(postponed(8), NOW)
    letter = give_up_unscheduled(result, decision_after(result, given), given.state, NOW)
    assert (letter.stop, letter.failure, letter.state.attempts) == (Stop.SCHEDULING_FAILED, OUTAGE, 9)


def test_a_poll_that_cannot_be_scheduled_says_so():
    letter = give_up_unscheduled(Unfinished(MINUTE, "{}"), Poll(NEW, NOW), NEW, NOW)
    assert (letter.stop, letter.failure.category) == (Stop.SCHEDULING_FAILED, Category.TRANSIENT_RESOURCE)


def test_a_message_that_is_out_of_time_ends_with_the_failure_that_it_remembers():
    letter = decision_after(OutOfTime(), situation(postponed(3), NOW))
    assert (type(letter), letter.stop, letter.state.attempts) == (DeadLetter, Stop.MESSAGE_EXPIRES, 3)
    assert (letter.failure.category, letter.failure.message) == (OUTAGE.category, OUTAGE.message)
