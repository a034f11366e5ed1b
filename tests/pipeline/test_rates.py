"""`rate=`: one limit for the whole app, with a booked time for each message that is over it."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import azure.functions as func
import pytest

from benchmarks.dependencies import STEADY, over_the_rate
from benchmarks.workloads import RECYCLED
from bustriage import Category, Context, MessageProcessingError, Triage
from bustriage.messages.sizes import MAX_MESSAGE_BYTES
from bustriage.testing import Sandbox
from tests.support import sandbox_for
from tests.support.rig import rig_for


class Api:
    """Two handlers call it. `behave(ctx, call)` may be sync or async."""

    def __init__(self, behave, **options):
        self.calls, app = [], func.FunctionApp()
        triage = Triage(app)

        def handler(number: int, ctx: Context):
            return behave(ctx, lambda: self.calls.append((self.sandbox.now - self.start).total_seconds()))

        triage.queue("jobs")(handler)
        triage.queue("other")(handler)
        self.sandbox = Sandbox(app, **options)
        self.start = self.sandbox.now

    def run(self, count, queues=("jobs",), **options):
        for number in range(count):
            self.sandbox.send(queues[number % len(queues)], number, **options)
        return self.sandbox.run()

    @property
    def busiest_second(self):
        return max(sum(start <= call < start + 1 for call in self.calls) for start in self.calls)


def once(ctx, call):
    with ctx.dependency("api", rate=5):
        call()


@pytest.mark.parametrize("deployment", [STEADY, RECYCLED])
def test_a_burst_takes_about_the_ideal_time(deployment):
    assert [f for f in over_the_rate(deployment, messages=400, rate=1) if f.is_missed] == []


def test_handlers_and_instances_share_the_rate_and_spend_no_attempt():
    api = Api(once, instances=4)
    results = api.run(100, queues=("jobs", "other"))
    assert {(result.outcome, result.attempts) for result in results} == {("completed", 1)}
    assert (api.busiest_second, max(len(result.records) for result in results)) == (5, 2)


def test_with_the_table_down_each_instance_keeps_it():
    api = Api(once, shared_state=False)
    api.run(100)
    assert (len(api.calls), api.busiest_second) == (100, 5)


def test_each_key_has_its_own_rate():
    def by_key(ctx, call):
        with ctx.dependency("api", key=ctx.idempotency_key, rate=0.1):
            call()

    assert {len(result.records) for result in Api(by_key).run(50)} == {1}


async def three_in_turn(ctx, call):
    for _ in range(3):
        async with ctx.dependency("api", rate=5):
            call()


async def three_at_once(ctx, call):
    async def one():
        async with ctx.dependency("api", rate=5):
            call()

    await asyncio.gather(one(), one(), one())


@pytest.mark.parametrize("behave", [three_in_turn, three_at_once])
def test_a_handler_that_calls_several_times_is_not_sent_away_in_the_middle(behave):
    api = Api(behave)
    results = api.run(60)
    assert (len(api.calls), api.busiest_second, all(r.completed for r in results)) == (180, 5, True)
    assert api.calls[-1] < 1.5 * 180 / 5


def test_two_rates_do_not_send_a_message_back_and_forth():
    def both(ctx, call):
        with ctx.dependency("first", rate=10):
            pass
        once(ctx, call)

    results = Api(both).run(100)
    assert all(result.completed and len(result.records) <= 3 for result in results)


@pytest.mark.parametrize("rate", [5, None])
def test_a_429_holds_back_the_others(rate):
    async def throttled_once(ctx, call):
        async with ctx.dependency("api", rate=rate):
            call()
            if len(api.calls) == 1:
                wait = timedelta(minutes=1)
                raise MessageProcessingError(Category.TRANSIENT_THROTTLING, "429", retry_after=wait)

    api = Api(throttled_once, instances=2 if rate else 1)
    for second in range(30):
        api.sandbox.send("jobs", second, after=timedelta(seconds=second))
    assert sorted(result.attempts for result in api.sandbox.run()) == [1] * 29 + [2]
    assert api.calls[1] >= 60


def test_a_message_whose_turn_would_come_after_its_expiry_says_so():
    api = Api(once)
    results = api.run(200, time_to_live=timedelta(seconds=22))
    letters = [result.dead_letter for result in results if not result.completed]
    assert (len(api.calls), api.busiest_second) == (200 - len(letters), 5)
    assert 95 <= len(api.calls) <= 100
    assert {(one.reason, one.properties["bustriage.stopReason"]) for one in letters} == {
        ("TRANSIENT_THROTTLING", "message-expires")
    }


@pytest.mark.parametrize("instances", [1, 4])
def test_a_backlog_is_set_free_when_its_rate_is_removed(instances):
    async def behave(ctx, call):
        async with ctx.dependency("api", rate=rate):
            call()

    api, rate = Api(behave, instances=instances), 1 / 600
    for number in range(60):
        api.sandbox.send("jobs", number)
    api.sandbox.run(timedelta(minutes=5))
    assert len(api.calls) == 1
    rate = None
    api.sandbox.restart()
    assert {(result.outcome, result.attempts) for result in api.sandbox.run()} == {("completed", 1)}
    # The line was ten hours long. A message waits at most twice `max_delay` without looking in.
    assert api.calls[-1] <= 31 * 60


def test_a_block_without_a_rate_does_not_lift_that_of_another_block():
    calls = []

    async def handler(number: int, ctx: Context):
        async with ctx.dependency("api"):
            await rig.host.clock.sleep(timedelta(milliseconds=50))
        async with ctx.dependency("api", rate=1):
            calls.append(rig.now)

    rig = rig_for(handler)
    for number in range(100):
        rig.send("jobs", number, after=timedelta(seconds=number / 5))
    assert all(result.completed for result in rig.run())
    assert calls[-1] - calls[0] >= timedelta(seconds=99)


DUE = "2030-01-01T01:00:00Z"
DAMAGED_BOOKINGS = {
    "no text": 7,
    "no JSON": "[api",
    "nested too deeply": "[" * 5000,
    "no list": "null",
    "too short": '["api"]',
    "a dependency that is no text": json.dumps([7, DUE, 0]),
    "a time that is none": json.dumps(["api", "noon", 0]),
    "a time out of range": json.dumps(["api", "0001-01-01T00:00:00+14:00", 0]),
    "endless refusals": json.dumps(["api", DUE, float("inf")]),
    "half a place": json.dumps(["api", DUE, 0, 1]),
    "a line that is text": json.dumps(["api", DUE, 0, "a", 1, False]),
    "a place that is no number": json.dumps(["api", DUE, 0, 1, float("nan"), False]),
}


@pytest.mark.parametrize("booking", DAMAGED_BOOKINGS.values(), ids=DAMAGED_BOOKINGS.keys())
def test_a_damaged_booking_counts_as_none(booking):
    api = Api(once, start=datetime(2030, 1, 1, tzinfo=UTC))
    properties = {"bustriage.version": 1, "bustriage.attempts": 4, "bustriage.booking": booking}
    result = api.sandbox.deliver("jobs.retry", 1, properties=properties)
    assert ([(record.step, record.attempt) for record in result.records], api.calls) == (
        [("COMPLETE", 5)],
        [0],
    )


def test_a_body_near_the_size_limit_queues_for_its_turn():
    calls = []

    async def handler(body: bytes, ctx: Context):
        async with ctx.dependency("api", rate=1 / 600):
            calls.append(sandbox.now)

    sandbox = sandbox_for(handler)
    for _ in range(6):
        sandbox.send("jobs", b"x" * (MAX_MESSAGE_BYTES - 350))
    sandbox.run(timedelta(minutes=1))
    assert [list(copy.properties) for copy in sandbox.waiting("jobs.retry")] == [["bustriage.packed"]] * 5
    results = sandbox.run(timedelta(hours=1))
    assert {(result.outcome, result.attempts) for result in results} == {("completed", 1)}
    assert all(later - earlier >= timedelta(minutes=10) for earlier, later in pairwise(calls))
