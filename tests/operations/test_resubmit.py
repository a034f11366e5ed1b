"""Resubmitting through the service and the real SDK."""

import asyncio
import json
from datetime import timedelta
from functools import partial

import pytest

from bustriage.operations.changes.discard import Discard
from bustriage.operations.changes.plan import Sending
from bustriage.operations.changes.repairs.repair import Repair
from bustriage.operations.changes.resubmit import Resubmit
from bustriage.operations.changes.resubmit_export import ResubmitExport
from bustriage.operations.letters import export
from bustriage.policy.policy import ConfigurationError
from bustriage.sandbox.entity import EntitySettings
from tests.support.bus import MovableBroker
from tests.support.letters import selection
from tests.support.operating import add_handler, bodies, bury, export_to, operating


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    async def opened(broker, work):
        async with operating(broker, monkeypatch) as operations:
            return await work(operations)

    return lambda broker, work: asyncio.run(opened(broker, work))


async def resubmit(operations, name, **options):
    plan = Resubmit(location=await operations.locate(name), **options)
    return await operations.carry_out(await operations.plan(plan))


def consume(broker, queue):
    """Stands in for an app that completes everything. Returns the bodies that it gets."""
    handled = []

    def drain():
        while stored := broker.receive(queue):
            handled.append(stored.message.body)
            broker.complete(stored.lock_token)

    broker.on_change.append(lambda: asyncio.get_running_loop().call_soon(drain))
    return handled


def test_each_resubmit_of_an_export_is_delivered_and_the_originals_go_only_if_asked(run, tmp_path):
    broker, path = MovableBroker(), tmp_path / "export.jsonl"
    jobs, retry = add_handler(broker, "jobs")
    bury(broker, jobs, b"a", b"b")

    async def work(operations):
        location = await operations.locate("jobs.retry")
        await export_to(path, operations, location)
        plan = await operations.plan(ResubmitExport(location=location, export_file=path))
        assert (await operations.carry_out(plan)).moved == len(plan.originals) == len(jobs.dead_letters) == 2
        plan = await operations.plan(
            ResubmitExport(location=location, export_file=path, remove_originals=True)
        )
        assert (await operations.carry_out(plan)).originals_removed == 2
        return plan.file

    saved = run(broker, work)
    assert (bodies(retry), len(jobs.dead_letters)) == ([b"a", b"b"] * 2, 0)
    assert [row.message for row in export.read(saved, pytest.fail)] == [
        row.message for row in export.read(path, pytest.fail)
    ]
    assert not list(tmp_path.glob("*.unfinished"))


def test_every_group_gets_a_canary(run):
    broker = MovableBroker()
    jobs, retry = add_handler(broker, "jobs")
    bury(broker, jobs, b"a1", b"a2")
    bury(broker, jobs, b"b1", b"b2", reason="Worse")
    handled = consume(broker, retry)
    tally = run(broker, lambda operations: resubmit(operations, "jobs", sending=Sending(canaries=1)))
    assert (handled, tally.canaries.cleared, tally.problems) == ([b"a1", b"b1", b"a2", b"b2"], 2, [])


def test_canaries_are_refused_on_a_session_queue_before_anything_is_sent(run):
    broker = MovableBroker()
    jobs = broker.add_queue("jobs")
    bury(broker, jobs, b"x")
    jobs.settings = EntitySettings(sessions=True)
    with pytest.raises(ConfigurationError, match="has sessions"):
        run(broker, lambda operations: resubmit(operations, "jobs", sending=Sending(canaries=1)))
    assert (len(jobs), len(jobs.dead_letters)) == (0, 1)


def test_forwarded_letters_go_back_to_their_sources_repaired(run):
    broker = MovableBroker()
    central, retries = broker.add_queue("errors"), {}
    for name in ("one", "two"):
        queue, retries[name] = add_handler(broker, name, forward_dead_letters_to="errors")
        bury(broker, queue, b'{"from": "%s", "n": 1, "price": 1.10}' % name.encode())
    bury(broker, queue, b"not JSON")
    repair = Repair.parse(["body.n=2"])
    tally = run(broker, lambda operations: resubmit(operations, "errors", change=repair))
    for name, retry in retries.items():
        assert bodies(retry) == [b'{"from": "%s", "n": 2, "price": 1.10}' % name.encode()]
        assert [stored.message.properties["bustriage.source"] for stored in retry] == [name]
    assert (tally.matched, tally.moved, len(tally.problems), bodies(central)) == (3, 2, 1, [b"not JSON"])


def test_a_second_operator_gives_way_while_the_first_goes_on(run):
    broker = MovableBroker()
    jobs, retry = add_handler(broker, "jobs")
    bury(broker, jobs, *[json.dumps({"n": n}).encode() for n in range(200)])

    async def work(operations):
        location, stop = await operations.locate("jobs"), asyncio.Event()
        one = await operations.plan(Discard(location=location), selection(where="body.n=199"))
        bulk = await operations.plan(Resubmit(location=location, sending=Sending(rate=10)))
        started = asyncio.Event()
        first = asyncio.create_task(operations.carry_out(bulk, lambda t: t.moved and started.set(), stop))
        await started.wait()
        second = await asyncio.wait_for(operations.carry_out(one), 18)
        stop.set()
        return await first, second

    first, second = run(broker, work)
    assert (second.moved, "gave way" in str(second.problems[0])) == (0, True)
    assert (first.is_stopped, first.moved) == (True, len(retry))
    assert len(retry) + len(jobs.dead_letters) == 200
    assert not any(stored.lock_token for stored in jobs.dead_letters)


def test_a_canary_that_may_have_expired_stops_the_rest(run):
    broker = MovableBroker()
    jobs = broker.add_queue("jobs")
    short = EntitySettings(time_to_live=timedelta(seconds=1), dead_letter_on_expiry=False)
    retry = broker.add_queue("jobs.retry", short)
    bury(broker, jobs, b"a", b"b")
    receive_nothing = partial(broker.receive, retry)
    broker.on_change.append(lambda: asyncio.get_running_loop().call_later(1.1, receive_nothing))
    tally = run(broker, lambda operations: resubmit(operations, "jobs", sending=Sending(canaries=1)))
    assert (tally.canaries.cleared, bodies(jobs.dead_letters)) == (0, [b"b"])
    assert "may have expired" in str(tally.problems[0])


def test_a_plan_hides_a_secret_in_a_reason(run):
    broker = MovableBroker()
    bury(broker, add_handler(broker, "jobs")[0], b"a", reason="Refused: password=hunter2")

    async def work(operations):
        return await operations.plan(Resubmit(location=await operations.locate("jobs")))

    assert run(broker, work).categories == {"Refused: password=[redacted]": 1}
