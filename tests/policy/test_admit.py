"""Which deliveries get a call of the handler, and which calls enter a declared dependency."""

from datetime import timedelta

from bustriage.messages.state import Booking, Place
from bustriage.policy.admit import admit, admit_to_dependency
from bustriage.policy.deadlines import Deadlines
from bustriage.policy.decision import Admitted, Ending, OutOfTime, Queued, Skipped
from bustriage.policy.policy import Policy
from tests.policy.situations import (
    HTTP_500,
    NEW,
    SECOND,
    START,
    at,
    confirmed_bug,
    dependency_down,
    failed,
    five_messages,
    others_succeed,
    outage,
    partial_outage,
    postponed,
    situation,
    table,
)

CALL, TRIAL, SKIP = Admitted(), Admitted(trial_of="cause"), Skipped(None)
NOW = at(minutes=10)
WAITING = postponed(3, last=at(minutes=1))
IN_SESSION, LAST_DELIVERY = Deadlines(lock_window_end=at(1)), Deadlines(is_last_delivery=True)
BOOKING = Booking("api", NOW + 2 * SECOND, place=Place(1, 1, False))


def last_failed(seconds):
    return outage(NOW - seconds * SECOND)


ADMISSIONS = {
    "a new message is called even in an outage": (situation(NEW, NOW, outage(NOW)), CALL),
    "a retry is called when no incident is open": (situation(failed(3), NOW), CALL),
    "a postponed message is called once the incident has closed": (situation(WAITING, NOW), CALL),
    "an open incident saves the call": (situation(WAITING, NOW, outage(NOW)), SKIP),
    "a released message is called": (situation(WAITING._replace(is_released=True), NOW, outage(NOW)), CALL),
    "no trial within a pause and a half": (situation(WAITING, NOW, last_failed(67)), SKIP),
    "a trial after that": (situation(WAITING, NOW, last_failed(68)), TRIAL),
    "a failure half of max_delay ago holds nothing back": (situation(WAITING, NOW, last_failed(450)), CALL),
    "nor does a max_postponement of zero": (
        situation(failed(3), NOW, outage(NOW), Policy(max_postponement=timedelta(0))),
        CALL,
    ),
    "a session's message is called": (situation(failed(3), NOW, outage(NOW), deadlines=IN_SESSION), CALL),
    "the last delivery is called": (situation(WAITING, NOW, outage(NOW), deadlines=LAST_DELIVERY), CALL),
    "a message about to expire is called": (
        situation(WAITING._replace(expires_at=NOW + 20 * SECOND), NOW, outage(NOW)),
        Admitted(Ending.LAST_CHANCE),
    ),
    "the last attempt is kept": (situation(failed(9), at(5, 59, 59)), SKIP),
    "until the window ends": (situation(failed(9), at(6), outage(at(6))), Admitted(Ending.WINDOW)),
    "time in a queue is not part of the window": (situation(failed(9, queued=SECOND), at(6)), SKIP),
    "the bug window ends sooner": (
        situation(failed(9, HTTP_500), at(0, 45), others_succeed(at(0, 45))),
        Admitted(Ending.BUG_WINDOW),
    ),
    "but not while nothing succeeds": (situation(failed(9, HTTP_500, suspected_bug=True), at(0, 46)), SKIP),
    "a confirmed bug needs no trial": (situation(postponed(1, HTTP_500), NOW, confirmed_bug(NOW)), SKIP),
    "detect_bugs=False ignores a confirmed bug": (
        situation(postponed(1, HTTP_500), NOW, confirmed_bug(NOW), Policy(detect_bugs=False)),
        CALL,
    ),
    "while others succeed, each gets its first retry": (
        situation(postponed(1), NOW, partial_outage(NOW)),
        CALL,
    ),
    "while nothing succeeds, that is saved too": (situation(postponed(1), NOW, outage(NOW)), SKIP),
    "while others succeed, a fivefold age earns a call": (
        situation(postponed(3, last=NOW), at(0, 51), partial_outage(at(0, 51))),
        CALL,
    ),
    "a lesser age earns none": (
        situation(postponed(3, last=NOW), at(0, 49), partial_outage(at(0, 49))),
        SKIP,
    ),
    "nor one under 15 minutes": (situation(WAITING, NOW, partial_outage(NOW)), SKIP),
    "a turn that is ahead is waited for": (situation(NEW._replace(booking=BOOKING), NOW), Queued(BOOKING)),
    "one within a second has come": (situation(NEW._replace(booking=BOOKING), NOW + SECOND), CALL),
    "a Retry-After is waited out": (situation(failed(1, not_before=at(2)), NOW, deadlines=IN_SESSION), SKIP),
}
OUT_OF_TIME = {
    "a Retry-After outlasts the session's window": situation(
        failed(1, not_before=at(2)), at(1), deadlines=IN_SESSION
    ),
    "it comes late for its last chance": situation(postponed(3, expires_at=at(1)), at(0, 59, 31)),
}

DOWN, HELD, KEPT_OUT = dependency_down(NOW), NEW.postponed(START), Skipped("api")
ENTRIES = {
    "nothing is known": (situation(NEW, NOW), CALL),
    "too few have failed": (situation(NEW, NOW, dependency_down(NOW, failing={})), CALL),
    "it is down": (situation(NEW, NOW + 44 * SECOND, DOWN), KEPT_OUT),
    "a new message is a trial after 45 s": (
        situation(NEW, NOW + 45 * SECOND, DOWN),
        Admitted(trial_of="api"),
    ),
    "one that failed there yields it": (situation(failed(1), NOW + 45 * SECOND, DOWN), KEPT_OUT),
    "fewer trials after hours": (situation(NEW, at(3, 2, 29), dependency_down(at(3))), KEPT_OUT),
    "but one in a sixth of max_delay": (
        situation(NEW, at(3, 2, 30), dependency_down(at(3))),
        Admitted(trial_of="api"),
    ),
    "the same few messages' 500s keep out no other": (
        situation(NEW, NOW, dependency_down(NOW, ambiguous=True, failing=five_messages(START))),
        CALL,
    ),
    "a hot policy never waits": (situation(NEW, NOW, DOWN, Policy.hot()), CALL),
    "the window has ended": (situation(HELD, at(6), dependency_down(at(6))), CALL),
    "the last delivery": (situation(NEW, NOW, DOWN, deadlines=LAST_DELIVERY), CALL),
    "a session waits too": (situation(NEW, NOW, DOWN, deadlines=IN_SESSION), KEPT_OUT),
    "it asked for a pause": (
        situation(NEW, NOW, dependency_down(NOW, paused_until=at(1))),
        Queued(Booking("api", at(1))),
    ),
}


@table("given, expected", ADMISSIONS)
def test_admit(given, expected):
    admission = admit(given)
    assert (type(admission), admission) == (type(expected), expected)


@table("given", OUT_OF_TIME)
def test_neither_called_nor_kept(given):
    assert type(admit(given)) is OutOfTime


@table("given, expected", ENTRIES)
def test_entering_a_dependency(given, expected):
    admission = admit_to_dependency(given)
    assert (type(admission), admission) == (type(expected), expected)
