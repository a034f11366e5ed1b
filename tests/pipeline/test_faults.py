"""Every way a delivery can go wrong."""

import asyncio
import logging
import sys
import traceback
from datetime import timedelta

import pytest

from bustriage import Category, Context, MessageProcessingError, Policy
from bustriage.messages.sizes import MAX_MESSAGE_BYTES
from bustriage.sandbox import binding
from bustriage.sandbox.entity import Refusal
from tests.support import outage, raising, sandbox_for
from tests.support.rig import rig_for

PERMANENT = MessageProcessingError(Category.PERMANENT_NOT_FOUND, "gone")


async def recovers(body: bytes, ctx: Context):
    if ctx.attempt == 1:
        raise outage()


def inject(rig, method, fault, times=10**6):
    """Runs `fault(call, stored)` in place of a port's method, for its first `times` calls."""
    calls = iter(range(times))

    def intercept(runtime, stored):
        port = runtime.sender if method == "send" else runtime.settler
        real = getattr(port, method)

        def faulty(*arguments):
            return real(*arguments) if next(calls, None) is None else fault(lambda: real(*arguments), stored)

        setattr(port, method, faulty)
        return runtime

    rig.host.intercept = intercept


def steps(result):
    return [record.step for record in result.records]


def hang(rig):
    return lambda call, stored: rig.host.clock.sleep(timedelta(days=1))


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (Refusal.NOT_FOUND, "create it"),
        (Refusal.FORBIDDEN, "Azure Service Bus Data Sender"),
        (Refusal.FULL, "is full"),
        (Refusal.THROTTLED, "is throttled"),
        (None, "no answer in time"),
    ],
)
def test_an_unusable_retry_queue_spaces_deliveries_then_dead_letters_with_both_reasons(
    refusal, advice, caplog
):
    rig = rig_for(raising(outage()))
    rig.host.broker.entity("jobs.retry").refusal = refusal
    if refusal is None:
        inject(rig, "send", hang(rig))
    result = rig.deliver("jobs", "x")
    assert steps(result) == ["ABANDON"] * 9 + ["DEAD_LETTER"]
    assert result.delays == [timedelta(seconds=30)] * 9
    assert rig.host.broker.operations["complete"] == 0
    letter = result.dead_letter
    assert (letter.reason, letter.properties["bustriage.stopReason"]) == (
        "TRANSIENT_SERVICE",
        "scheduling-failed",
    )
    assert letter.description.startswith("[Attempt 1] the service is down")
    for text in (letter.description, *caplog.messages):
        assert "'jobs.retry'" in text
        assert advice in text
    assert {record.levelname for record in caplog.records} == {"ERROR"}


def test_retry_after_is_honoured_while_the_retry_queue_is_down():
    rig = rig_for(raising(outage(retry_after=timedelta(seconds=100))))
    rig.host.broker.entity("jobs.retry").refusal = Refusal.FULL
    assert min(rig.deliver("jobs", "x").delays) >= timedelta(seconds=100)


def test_a_send_that_succeeded_but_reported_failure_leaves_one_copy():
    async def lose_reply(call, stored):
        await call()
        raise ConnectionResetError

    rig = rig_for(recovers)
    inject(rig, "send", lose_reply, times=2)
    assert steps(rig.deliver("jobs", "x")) == ["RETRY", "COMPLETE"]


@pytest.mark.parametrize("message_id", ["reused", None])
def test_a_crash_between_scheduling_and_completing_leaves_one_chain(message_id):
    async def crash(call, stored):
        raise asyncio.CancelledError

    rig = rig_for(recovers)
    inject(rig, "complete", crash, times=2)
    for body in "ab":
        rig.send("jobs", body, message_id=message_id)
    assert [sorted(steps(result)) for result in rig.run()] == [["COMPLETE", "RETRY"]] * 2


SETTLEMENTS = [
    ("complete", lambda body: None),
    ("dead_letter", raising(PERMANENT)),
    ("abandon", raising(outage())),
]


def rig_that_will(method, handler):
    rig = rig_for(handler)
    rig.host.broker.entity("jobs.retry").refusal = Refusal.FULL
    return rig


@pytest.mark.parametrize(("method", "handler"), SETTLEMENTS)
def test_a_lost_lock_is_logged_and_left_to_the_broker(method, handler, caplog):
    async def lose_lock(call, stored):
        rig.host.broker.lose_lock(stored.lock_token)
        await call()

    rig = rig_that_will(method, handler)
    inject(rig, method, lose_lock, times=1)
    result = rig.deliver("jobs", {})
    assert [(record.lock_lost, record.delivery_count) for record in result.records[:2]] == [
        (True, 1),
        (False, 2),
    ]
    assert caplog.records[0].lockLost
    assert result.outcome != "pending"


@pytest.mark.parametrize(("method", "handler"), SETTLEMENTS)
@pytest.mark.parametrize("hangs", [False, True])
def test_a_failed_settlement_reaches_the_host_redacted(method, handler, hangs, monkeypatch):
    raised, real_call, secret = [], binding.call, "hunter" + "2"

    async def watch(*arguments):
        try:
            await real_call(*arguments)
        except Exception as error:
            raised.append(error)
            raise

    async def fail(call, stored):
        raise RuntimeError(f"password={secret}")

    monkeypatch.setattr(binding, "call", watch)
    rig = rig_that_will(method, handler)
    inject(rig, method, hang(rig) if hangs else fail, times=3)
    result = rig.deliver("jobs", {})
    assert result.outcome != "pending"
    assert result.records[0].settlement_error
    assert raised[0].__context__ is raised[0].__cause__ is None
    assert secret not in "".join(traceback.format_exception(raised[0]))


def test_refused_dead_letter_properties_do_not_cost_the_reason():
    async def refuse(call, stored):
        raise ValueError("header too large")

    rig = rig_for(raising(PERMANENT))
    inject(rig, "dead_letter", refuse, times=2)
    letter = rig.deliver("jobs", "x").dead_letter
    assert (letter.reason, letter.description, letter.properties) == (
        "PERMANENT_NOT_FOUND",
        "[Attempt 1] gone",
        {},
    )


def test_a_nearly_full_message_is_retried_without_its_history():
    result = sandbox_for(raising(outage("long " * 200))).deliver("jobs", b"x" * (MAX_MESSAGE_BYTES - 1000))
    assert (result.attempts, result.dead_letter.properties["bustriage.category"]) == (10, "TRANSIENT_SERVICE")


def test_a_copy_too_large_to_send_ends_with_the_real_reason():
    letter = sandbox_for(raising(outage())).deliver("jobs", b"x" * MAX_MESSAGE_BYTES).dead_letter
    assert letter.reason == "TRANSIENT_SERVICE"
    assert "this large" in letter.description


def test_no_retry_falls_after_expiry():
    sandbox = sandbox_for(raising(outage()))
    expiry = sandbox.now + timedelta(minutes=5)
    letter = sandbox.deliver("jobs", "x", time_to_live=timedelta(minutes=5)).dead_letter
    assert (letter.reason, letter.properties["bustriage.stopReason"]) == (
        "TRANSIENT_SERVICE",
        "message-expires",
    )
    assert sandbox.now < expiry


@pytest.mark.parametrize(
    ("damage", "first_attempt", "warned"),
    [
        ({"attempts": "many"}, 1, True),
        ({"attempts": -3}, 1, True),
        ({"attempts": 2**62}, 1, True),
        ({"attempts": "4"}, 5, False),
        ({"version": 2, "unheardOf": 1}, 5, True),
        ({"version": None}, 5, True),
        ({"history": "[" * 5000, "firstFailureAt": 7, "expiresAt": "soon", "idempotencyKey": 1.5}, 5, False),
        ({"history": '[{"attempt": 1}]', "firstFailureAt": "9999-12-31T23:59:59Z"}, 5, False),
        ({"history": '[{"attempt": 1, "at": 1, "category": "a", "error": "b"}]'}, 5, False),
        ({"history": '{"a": 1}', "firstFailureAt": "0001-01-01T00:00:00+14:00"}, 5, False),
    ],
)
def test_damaged_or_newer_retry_properties_still_end_at_the_attempt_limit(damage, first_attempt, warned):
    properties = {
        f"bustriage.{name}": value for name, value in {"version": 1, "attempts": 4, **damage}.items()
    }
    result = sandbox_for(raising(outage())).deliver("jobs.retry", "x", properties=properties)
    assert [record.attempt for record in result.records] == list(range(first_attempt, 11))
    assert bool(result.records[0].warning) == warned


@pytest.mark.parametrize("on_cancel", ["raise", "return", "fail", "hang"])
def test_a_hanging_handler_is_cut_off_before_the_function_timeout(on_cancel, monkeypatch):
    async def handler(body: bytes):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if on_cancel == "hang":
                await asyncio.Event().wait()
            if on_cancel != "return":
                raise PERMANENT if on_cancel == "fail" else asyncio.CancelledError from None

    monkeypatch.setenv("AzureFunctionsJobHost__functionTimeout", "00:00:01")
    letter = sandbox_for(handler, policy=Policy(max_attempts=1)).deliver("jobs", "x").dead_letter
    assert (letter.reason, letter.description) == (
        "TRANSIENT_TIMEOUT",
        "[Attempt 1] The handler was cut off after 0.8 s",
    )


@pytest.mark.parametrize("translated", [asyncio.CancelledError, PERMANENT])
def test_cancellation_at_shutdown_is_no_failure(translated):
    invocations = []

    async def handler(body: bytes):
        if len(invocations) == 1:
            invocations[0].cancel()
            try:
                await asyncio.Event().wait()
            finally:
                raise translated

    rig = rig_for(handler)
    rig.host.intercept = lambda runtime, stored: invocations.append(asyncio.current_task()) or runtime
    (record,) = rig.deliver("jobs", "x").records
    assert (record.step, record.attempt, record.delivery_count) == ("COMPLETE", 1, 2)


class Hostile(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


async def task_group_fails(body: bytes):
    async def fail():
        raise KeyError

    async with asyncio.TaskGroup() as group:
        group.create_task(fail())


async def awaits_a_cancelled_task(body: bytes):
    future = asyncio.Future()
    future.cancel()
    await future


async def exits(body: bytes):
    sys.exit(1)


def annotates_badly(body: bytes, ctx):
    ctx.annotate(value=Hostile(), nested={Hostile(): 1})
    raise Hostile


@pytest.mark.parametrize(
    "handler",
    [
        raising(StopIteration()),
        raising(SystemExit()),
        exits,
        awaits_a_cancelled_task,
        task_group_fails,
        annotates_badly,
    ],
)
def test_odd_failures_a_faulty_rule_and_a_failing_log_handler_cannot_stop_settlement(handler, monkeypatch):
    class Broken(logging.Handler):
        def handle(self, record):
            raise OSError

    monkeypatch.setattr(logging.getLogger("bustriage"), "handlers", [Broken()])
    sandbox = sandbox_for(
        handler, policy=Policy(max_attempts=2, rules={lambda error: 1 / 0: Category.PERMANENT_MALFORMED})
    )
    result = sandbox.deliver("jobs", "x")
    assert (steps(result), result.dead_letter.reason) == (["RETRY", "DEAD_LETTER"], "UNCLASSIFIED")
