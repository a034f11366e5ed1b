from datetime import timedelta

import pytest

from benchmarks.dependencies import sessions_down
from bustriage import Context, PollAgain
from tests.support import outage, raising, sandbox_for
from tests.support.rig import rig_for
from tests.support.scene import set_host_limits


def test_order_within_a_session_survives_retries_and_dead_letters():
    calls = []

    def handler(body: str, ctx: Context):
        calls.append(body)
        if body == "a2" or (body == "a1" and ctx.attempt < 3):
            raise outage()

    rig = rig_for(handler, sessions=True, after_dead_letter="continue")
    for body in ("a1", "a2", "a3", "b1"):
        rig.send("jobs", body, session_id=body[0])
    results = rig.run()
    assert [result.outcome for result in results] == ["completed", "dead-lettered", "completed", "completed"]
    in_a = [body for body in calls if body[0] == "a"]
    assert in_a == ["a1"] * 3 + ["a2"] * results[1].attempts + ["a3"]
    assert "b1" in calls[:2]
    assert "jobs.retry" not in rig.host.broker


@pytest.mark.parametrize(("timeout", "renewal", "minutes"), [(30, 5, 4), (10, 10, 8), (5, 59, 4)])
def test_the_window_is_ten_deliveries_of_the_time_that_the_host_allows(
    monkeypatch, timeout, renewal, minutes
):
    monkeypatch.setenv("AzureFunctionsJobHost__functionTimeout", f"00:{timeout:02}:00")
    monkeypatch.setenv(
        "AzureFunctionsJobHost__extensions__serviceBus__maxAutoLockRenewalDuration", f"00:{renewal:02}:00"
    )
    result = sandbox_for(raising(outage()), sessions=True).deliver("jobs", "x", session_id="s")
    assert sum(result.delays, timedelta()) == 10 * timedelta(minutes=minutes)
    assert (result.attempts, result.records[-1].delivery_count) == (10, 10)
    assert result.dead_letter.reason == "TRANSIENT_SERVICE"
    assert result.dead_letter.properties["bustriage.stopReason"] == "lock-window-ended"


def test_a_retry_after_beyond_the_whole_window_is_never_cut_short():
    result = sandbox_for(raising(outage(retry_after=timedelta(hours=2))), sessions=True).deliver(
        "jobs", "x", session_id="s"
    )
    assert (result.attempts, result.outcome) == (1, "dead-lettered")


def test_no_attempt_runs_after_the_session_lock_is_lost():
    calls = []

    async def handler(body: str, ctx: Context):
        calls.append(ctx.attempt)
        if len(calls) == 1:
            (stored,) = rig.host.broker.entity("jobs")
            rig.host.broker.lose_lock(stored.lock_token)
            raise outage()

    rig = rig_for(handler, sessions=True)
    assert rig.deliver("jobs", "x", session_id="s").completed
    assert calls == [1, 2]


@pytest.mark.parametrize("sessions", [10, 200])
def test_half_an_hour_of_outage_loses_nothing_and_keeps_the_order(monkeypatch, sessions):
    monkeypatch.setenv(
        "AzureFunctionsJobHost__extensions__serviceBus__maxAutoLockRenewalDuration", "00:05:00"
    )
    assert [figure.value for figure in sessions_down(sessions, each=2)] == [0, 0]


def test_retry_after_and_poll_state_outlast_a_delivery():
    seen = []

    def handler(body: str, ctx: Context):
        seen.append((ctx.attempt, ctx.poll_state, dict(ctx.properties)))
        if len(seen) == 1:
            raise outage(retry_after=timedelta(minutes=20))
        return None if ctx.polls else PollAgain(timedelta(minutes=20), state={"job": 7})

    result = sandbox_for(handler, sessions=True).deliver("jobs", "x", session_id="s", properties={"a": 1})
    assert seen == [(1, None, {"a": 1}), (2, None, {"a": 1}), (1, {"job": 7}, {"a": 1})]
    assert timedelta(minutes=40) <= sum(result.delays, timedelta()) < timedelta(minutes=41)


def test_a_message_is_never_abandoned_past_its_expiry():
    sandbox = sandbox_for(raising(outage()), sessions=True)
    result = sandbox.deliver("jobs", "x", session_id="s", time_to_live=timedelta(minutes=20))
    assert result.dead_letter.reason == "TRANSIENT_SERVICE"
    assert [r.started_at - result.records[0].started_at for r in result.records if r.step == "ABANDON"] == [
        timedelta(minutes=8),
        timedelta(minutes=16),
    ]


def test_state_that_a_producer_copied_from_another_message_is_not_trusted():
    sandbox = sandbox_for(raising(outage()), sessions=True)
    sandbox.send("jobs", "x", session_id="s")
    sandbox.run(timedelta(minutes=20))
    (held,) = sandbox.waiting("jobs")
    assert held.properties["bustriage.attempts"] > 3
    (copied,) = sandbox.send("jobs", "y", session_id="t", properties=held.properties)
    sandbox.run(timedelta(0))
    assert copied.records[0].attempt == 1
    sandbox.run()


def test_sessions_leave_a_declared_dependency_alone_while_it_is_down():
    calls = []

    async def handler(number: int, ctx: Context):
        async with ctx.dependency("api", rate=10):
            calls.append(number)
            if sandbox.now < back_at:
                raise outage()

    sandbox = sandbox_for(handler, sessions=True)
    back_at = sandbox.now + timedelta(minutes=30)
    for number in range(15):
        sandbox.send("jobs", number, session_id=str(number), after=timedelta(seconds=number * 10))
    assert {result.outcome for result in sandbox.run()} == {"completed"}
    assert len(calls) < 15 * 5


def test_a_retry_after_beyond_the_window_holds_the_session_and_ends_with_the_real_error():
    set_host_limits(timeout_minutes=30, lock_renewal_minutes=5)
    events, window = [], 10 * timedelta(minutes=4)

    def handler(body: str):
        events.append((body, sandbox.now - start))
        if body == "first":
            raise outage("come back later", retry_after=timedelta(hours=2))

    def hook(body, ctx, failure):
        events.append((f"hook of {body}: {failure.category}: {failure.message}", sandbox.now - start))

    sandbox = sandbox_for(handler, sessions=True, after_dead_letter="continue", on_dead_letter=hook)
    start = sandbox.now
    for body in ("first", "second"):
        sandbox.send("jobs", body, session_id="s")
    letter = sandbox.run()[0].dead_letter
    assert events == [
        ("first", timedelta(0)),
        ("hook of first: TRANSIENT_SERVICE: come back later", window),
        ("second", window),
    ]
    assert (letter.reason, letter.description) == ("TRANSIENT_SERVICE", "[Attempt 1] come back later")
    assert letter.properties["bustriage.stopReason"] == "lock-window-ended"
