from datetime import timedelta

import pytest

from bustriage import Context
from tests.support import outage, raising, sandbox_for


def test_order_within_a_session_survives_retries_and_dead_letters():
    calls = []

    def handler(body: str, ctx: Context):
        calls.append(body)
        if body == "a2" or (body == "a1" and ctx.attempt < 3):
            raise outage()

    sandbox = sandbox_for(handler, sessions=True)
    for body in ("a1", "a2", "a3", "b1"):
        sandbox.send("jobs", body, session_id=body[0])
    results = sandbox.run()
    assert [result.outcome for result in results] == ["completed", "dead-lettered", "completed", "completed"]
    in_a = [body for body in calls if body[0] == "a"]
    assert in_a == ["a1"] * 3 + ["a2"] * results[1].attempts + ["a3"]
    assert "b1" in calls[:2]
    assert "jobs.retry" not in sandbox.host.broker


@pytest.mark.parametrize(("timeout", "renewal", "minutes"), [(30, 5, 4), (10, 10, 8), (5, 60, 4)])
def test_waiting_ends_within_lock_renewal_and_the_function_timeout(monkeypatch, timeout, renewal, minutes):
    monkeypatch.setenv("AzureFunctionsJobHost__functionTimeout", f"00:{timeout:02}:00")
    monkeypatch.setenv(
        "AzureFunctionsJobHost__extensions__serviceBus__maxAutoLockRenewalDuration", f"00:{renewal:02}:00"
    )
    result = sandbox_for(raising(outage()), sessions=True).deliver("jobs", "x", session_id="s")
    assert sum(result.delays, timedelta()) == timedelta(minutes=minutes)
    assert result.dead_letter.reason == "TRANSIENT_SERVICE"
    assert result.dead_letter.properties["bustriage.stopReason"] == "lock-window-ended"


def test_a_retry_after_beyond_the_lock_is_never_cut_short():
    result = sandbox_for(raising(outage(retry_after=timedelta(hours=1))), sessions=True).deliver(
        "jobs", "x", session_id="s"
    )
    assert (result.attempts, result.outcome) == (1, "dead-lettered")


def test_no_attempt_runs_after_the_session_lock_is_lost():
    calls = []

    async def handler(body: str, ctx: Context):
        calls.append(ctx.attempt)
        if len(calls) == 1:
            (stored,) = sandbox.host.broker.entity("jobs")
            sandbox.host.broker.lose_lock(stored.lock_token)
            raise outage()

    sandbox = sandbox_for(handler, sessions=True)
    assert sandbox.deliver("jobs", "x", session_id="s").completed
    assert calls == [1, 1]
