"""Messages whose own properties leave little of the 64 KB, at every distance from that limit."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from bustriage import Category, Context, MessageProcessingError, Policy, PollAgain
from tests.support import outage
from tests.support.rig import rig_for
from tests.support.scene import set_host_limits

PAUSE = timedelta(minutes=10)


def crowded(free):
    """Two names, and five bytes more for each name and value on the wire, make 22."""
    half, rest = divmod(64 * 1024 - free - 22, 2)
    return {"a": "-" * half, "b": "-" * (half + rest)}


def failing(calls, *categories, pause=PAUSE):
    async def handler(body: bytes, ctx: Context):
        calls.append(ctx.delivered_at)
        raise MessageProcessingError(
            categories[min(len(calls), len(categories)) - 1], "No", retry_after=pause
        )

    return handler


@pytest.mark.parametrize("sessions", [False, True])
def test_no_call_comes_early_and_the_letter_has_the_real_reason(sessions):
    for free in range(130 if sessions else 400, 3600, 70):
        calls = []
        rig = rig_for(failing(calls, Category.TRANSIENT_SERVICE), sessions=sessions)
        letter = rig.deliver("jobs", "x", properties=crowded(free), session_id="s").dead_letter
        assert letter.reason == "TRANSIENT_SERVICE", free
        assert all(later - earlier >= PAUSE for earlier, later in pairwise(calls)), free
        assert len(calls) >= (10 if not sessions else 4 if free >= 1200 else 1), free


def test_a_session_with_no_room_for_its_state_says_so():
    rig = rig_for(failing([], Category.TRANSIENT_SERVICE), sessions=True)
    letter = rig.deliver("jobs", "x", properties=crowded(500), session_id="s").dead_letter
    assert letter.description == "[Attempt 1] No | Its properties leave no room for its retry state"


def test_a_copy_always_leaves_room_for_a_reason():
    for free in range(130, 1500, 15):
        calls = []
        rig = rig_for(
            failing(calls, Category.TRANSIENT_SERVICE, Category.PERMANENT_BUSINESS_RULE, pause=None)
        )
        letter = rig.deliver("jobs", "x", properties=crowded(free), message_id="m1").dead_letter
        assert (letter.reason, len(calls)) == ("PERMANENT_BUSINESS_RULE", 2), free


def test_a_long_error_is_cut_to_the_room_that_is_left():
    def handler(body: bytes):
        raise MessageProcessingError(Category.PERMANENT_BUSINESS_RULE, "It will not do. " * 30)

    result = rig_for(handler).deliver("jobs", "x", properties=crowded(150))
    assert (len(result.records), result.dead_letter.reason) == (1, "PERMANENT_BUSINESS_RULE")
    assert result.dead_letter.description.startswith("[Attempt 1] It will not do.")


FULL = {"body": {"body": b"x" * 256 * 1024}, "properties": {"body": "x", "properties": crowded(200)}}


@pytest.fixture(params=FULL)
def full(request):
    """No retry copy of it fits."""
    return FULL[request.param]


def timed(calls, **options):
    async def handler(body: bytes, ctx: Context):
        calls.append(ctx.delivered_at)
        raise MessageProcessingError(Category.TRANSIENT_SERVICE, "No", **options)

    return handler


def test_without_a_copy_the_waits_still_grow_and_the_attempts_are_counted(full):
    letter = rig_for(timed(calls := [])).deliver("jobs", **full).dead_letter
    waits = [later - earlier for earlier, later in pairwise(calls)]
    assert (letter.reason, len(calls)) == ("TRANSIENT_SERVICE", 10)
    assert letter.description.startswith("[Attempt 10] No")
    assert timedelta(seconds=30) <= min(waits) < timedelta(minutes=3) <= waits[-1]


def test_without_a_copy_it_gets_no_more_than_its_attempts(full):
    letter = rig_for(timed(calls := []), policy=Policy(max_attempts=3)).deliver("jobs", **full).dead_letter
    assert (letter.reason, len(calls)) == ("TRANSIENT_SERVICE", 3)


@pytest.mark.parametrize(("minutes", "wanted"), [(2, 10), (60, 1)])
def test_without_a_copy_no_call_comes_before_its_retry_after(full, minutes, wanted):
    pause = timedelta(minutes=minutes)
    letter = rig_for(timed(calls := [], retry_after=pause)).deliver("jobs", **full).dead_letter
    assert (letter.reason, len(calls)) == ("TRANSIENT_SERVICE", wanted)
    assert all(later - earlier >= pause for earlier, later in pairwise(calls))


def test_without_a_copy_it_does_not_expire_unexplained(full):
    letter = rig_for(timed([])).deliver("jobs", **full, time_to_live=timedelta(seconds=100)).dead_letter
    assert letter.reason == "TRANSIENT_SERVICE"


def test_without_a_copy_a_job_is_not_begun_again_at_each_delivery(full):
    begun = []

    async def handler(body: bytes, ctx: Context):
        begun.append(ctx.polls)
        return PollAgain(timedelta(seconds=5))

    letter = rig_for(handler).deliver("jobs", **full).dead_letter
    assert (begun, letter.reason) == ([0], "TRANSIENT_RESOURCE")


def test_without_a_copy_it_does_not_keep_its_batchs_trigger_for_the_longer_waits(full):
    async def handler(bodies: list[bytes]):
        raise outage()

    rig = rig_for(handler, batch=True)
    began, result = rig.now, rig.deliver("jobs", **full)
    assert (result.dead_letter.reason, len(result.records)) == ("TRANSIENT_SERVICE", 10)
    assert rig.now - began <= 10 * timedelta(seconds=30)


@pytest.mark.parametrize("sessions", [False, True])
@pytest.mark.parametrize(("free", "reason"), [(0, ""), (40, ""), (60, "PERMANENT_BUSINESS_RULE")])
def test_with_no_room_for_a_description_or_a_reason_it_still_ends_at_once(free, reason, sessions):
    calls, hooked = [], []
    handler = failing(calls, Category.PERMANENT_BUSINESS_RULE)
    rig = rig_for(
        handler, sessions=sessions, on_dead_letter=lambda body, ctx, failure: hooked.append(failure)
    )
    result = rig.deliver("jobs", "x", properties=crowded(free), session_id="s")
    assert (len(calls), len(hooked), result.dead_letter.reason) == (1, 1, reason)
    assert result.records[0].failure.category is Category.PERMANENT_BUSINESS_RULE


def test_without_a_copy_it_waits_for_its_turn_under_a_rate_in_place(full):
    async def handler(body: bytes, ctx: Context):
        async with ctx.dependency("api", rate=0.5):
            pass

    rig = rig_for(handler)
    for _ in range(14):
        rig.send("jobs", **full)
    assert [(result.outcome, len(result.records)) for result in rig.run()] == [("completed", 1)] * 14


def test_without_a_copy_it_books_no_turns_that_others_would_wait_behind(full):
    async def handler(body: bytes, ctx: Context):
        async with ctx.dependency("api", rate=1 / 3600):
            called.append(rig.now - began)

    rig, called = rig_for(handler), []
    began = rig.now
    rig.send("jobs", "first")
    rig.send("jobs", **full, after=timedelta(seconds=1))
    rig.send("jobs", "last", after=timedelta(minutes=30))
    rig.run()
    assert called[1] < timedelta(minutes=70)


def rated(calls, rate, pause):
    async def handler(body: bytes, ctx: Context):
        async with ctx.dependency("api", rate=rate):
            calls[ctx.message_id] += 1
            raise MessageProcessingError(Category.TRANSIENT_THROTTLING, "No", retry_after=pause)

    return handler


@pytest.mark.parametrize("lock_minutes", [5, 30])
def test_a_copy_that_only_sometimes_fits_forgets_no_attempt_and_loses_no_lock(lock_minutes):
    set_host_limits(timeout_minutes=30, lock_renewal_minutes=lock_minutes)
    for free in range(200, 1000, 50):
        rig = rig_for(rated(calls := Counter(), 0.1, PAUSE), policy=Policy(max_attempts=3))
        for number in range(3):
            rig.send("jobs", "x", properties=crowded(free), message_id=str(number))
        assert not any(record.lock_lost for result in rig.run() for record in result.records), free
        assert max(calls.values()) <= 3, free


def test_without_a_copy_a_refused_batch_is_not_called_on_every_delivery(full):
    async def handler(bodies: list[bytes]):
        calls.append(len(bodies))
        raise MessageProcessingError(Category.TRANSIENT_THROTTLING, "No", retry_after=timedelta(seconds=20))

    rig, calls = rig_for(handler, batch=True, policy=Policy(max_attempts=1)), []
    for _ in range(2):
        rig.send("jobs", **full)
    letters = [(result.dead_letter.reason, result.dead_letter.description[:14]) for result in rig.run()]
    assert (letters, calls) == ([("TRANSIENT_THROTTLING", "[Attempt 1] No")] * 2, [2])
