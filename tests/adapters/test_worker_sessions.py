"""Sessions under Microsoft's worker runtime, against a host that finds sessions by their id alone."""

import asyncio

import grpc
import pytest

from bustriage.messages.message import Message
from bustriage.ports import SystemClock
from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import EntitySettings
from tests.support.bus import open_listener
from tests.support.servers import azurite
from tests.support.worker import Settlement, running_worker, settlement_service

APP = """
from datetime import timedelta
import azure.functions as func
from bustriage import Context, Policy, Triage

app = func.FunctionApp()
triage = Triage(app, policy=Policy.hot(base_delay=timedelta(milliseconds=1)))

async def handler(succeeds_on: int, ctx: Context):
    if ctx.attempt < succeeds_on:
        raise ConnectionRefusedError

triage.queue("a", sessions=True, after_dead_letter="continue", name="a")(handler)
triage.queue("b", sessions=True, after_dead_letter="continue", name="b")(handler)
"""


@pytest.mark.anyio
async def test_a_renewal_that_reports_a_lost_lock(tmp_path, monkeypatch):
    renewals, b_may_end = [], asyncio.Event()

    async def lost(self, request, context):
        renewals.append(request.sessionId)
        await context.abort(grpc.StatusCode.UNKNOWN, "The session lock has expired. (SessionLockLost)")

    def arrive(queue, succeeds_on):
        broker.send(queue, Message(body=b"%d" % succeeds_on, session_id="same"))
        return broker.receive(broker.entity(queue), "same")

    monkeypatch.setattr(Settlement, "RenewSessionLock", lost)
    (tmp_path / "function_app.py").write_text(APP)
    broker = Broker(SystemClock().now)
    for queue in "ab":
        broker.add_queue(queue, EntitySettings(sessions=True))
    async with settlement_service(broker) as service, running_worker(tmp_path, service) as worker:
        # Alone, the lock may really be lost: no attempt follows, and the state goes onto the message.
        await worker.deliver("a", arrive("a", 2))
        (held,) = broker.entity("a")
        assert (held.message.properties["bustriage.attempts"], held.failed_deliveries) == (1, 1)
        await worker.deliver("a", broker.receive(broker.entity("a"), "same"))
        assert (len(broker.entity("a")), renewals) == (0, ["same"])

        # Beside another handler's session of the same id, the answer may be about that one.
        other, b_is_settling = arrive("b", 1), asyncio.Event()

        async def hold_b(request, context):
            if request.locktoken == other.lock_token:
                b_is_settling.set()
                await b_may_end.wait()

        service.before_settling = hold_b
        b = asyncio.create_task(worker.deliver("b", other))
        await b_is_settling.wait()
        await worker.deliver("a", arrive("a", 3))
        b_may_end.set()
        await b
    assert (len(broker.entity("a")), len(broker.entity("b")), broker.operations["abandon"]) == (0, 0, 1)


@pytest.mark.anyio
async def test_holds_in_azurite_and_from_the_dead_letter_queue(tmp_path):
    (tmp_path / "function_app.py").write_text(APP + 'triage.queue("c", sessions=True, name="c")(handler)')
    broker = Broker(SystemClock().now)
    queue = broker.add_queue("c", EntitySettings(sessions=True, max_delivery_count=1))
    for session, body in ("crashed", b"1"), ("crashed", b"1"), ("bad", b"{"), ("bad", b"1"), ("fine", b"1"):
        broker.send("c", Message(body=body, session_id=session))
    broker.lose_lock(broker.receive(queue, "crashed").lock_token)
    with azurite("table") as storage:
        async with open_listener(broker) as listener, settlement_service(broker) as service:
            settings = {"ServiceBus": listener.connection_string, "AzureWebJobsStorage": storage}
            async with running_worker(tmp_path, service, **settings) as worker:
                for session in ("crashed", "bad", "bad", "fine"):
                    assert await worker.deliver("c", broker.receive(queue, session)) is None
    reasons = [stored.message.properties["DeadLetterReason"] for stored in queue.dead_letters]
    assert reasons == ["MaxDeliveryCountExceeded", "SESSION_HELD", "PERMANENT_MALFORMED", "SESSION_HELD"]
    assert len(queue) == 0
