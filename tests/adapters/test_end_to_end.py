"""Microsoft's worker runtime, gRPC settlement and the real SDK over AMQP, together."""

import asyncio
from collections import Counter
from datetime import timedelta

import grpc
import pytest

from bustriage.messages.message import Message
from bustriage.sandbox.entity import EntitySettings
from tests.support.bus import MovableBroker, open_listener
from tests.support.worker import TRACE_PARENT, running_worker, settlement_service

pytestmark = pytest.mark.anyio

APP = """
import asyncio, os
import azure.functions as func
from bustriage import Context, Policy, Triage

app = func.FunctionApp()
triage = Triage(app)
everyone = asyncio.Barrier(int(os.environ.get("AT_ONCE", 1)))

@triage.queue("jobs")
async def job(body: str, ctx: Context):
    if ctx.attempt == 1:
        await everyone.wait()
        raise ConnectionResetError
    with open(os.environ["DONE"], "a") as done:
        print(body, file=done)

@triage.queue("ordered", sessions=True, after_dead_letter="continue", policy=Policy.hot())
async def ordered(body: str, ctx: Context):
    if ctx.attempt == 1:
        raise ConnectionResetError
"""


@pytest.fixture
async def stack(tmp_path):
    (tmp_path / "function_app.py").write_text(APP)
    broker = MovableBroker()
    broker.add_queue("jobs")
    broker.add_queue("jobs.retry", EntitySettings(duplicate_window=timedelta(days=1)))
    async with open_listener(broker) as listener, settlement_service(broker) as service:
        settings = {"ServiceBus": listener.connection_string, "DONE": str(tmp_path / "done")}
        yield broker, service, lambda **more: running_worker(tmp_path, service, **settings, **more)


def deliver_all(worker, function, broker, path):
    locked = iter(lambda: broker.receive(broker.entity(path)), None)
    return asyncio.gather(*(worker.deliver(function, stored) for stored in list(locked)))


async def test_nothing_is_lost_when_a_worker_is_killed_among_200_failing_deliveries(stack, tmp_path):
    broker, service, start_worker = stack
    jobs, retries = broker.entity("jobs"), broker.entity("jobs.retry")
    for number in range(200):
        broker.send("jobs", Message(body=b"%d" % number, message_id="reused"))

    async with start_worker(AT_ONCE="200") as worker:

        async def kill_before_the_80th_completes(request, context):
            if len(service.requests) == 80:
                worker.process.kill()
            if len(service.requests) >= 80:
                await context.abort(grpc.StatusCode.CANCELLED, "")

        service.before_settling = kill_before_the_80th_completes
        await deliver_all(worker, "job", broker, "jobs")
        assert await worker.process.wait() == -9
    # Some originals have a copy but were not completed.
    assert (len(jobs), len(retries) >= 80) == (121, True)

    service.before_settling = None
    async with start_worker() as worker:
        broker.skip(timedelta(minutes=6))
        assert set(await deliver_all(worker, "job", broker, "jobs")) == {None}
        assert {stored.message.properties["Diagnostic-Id"] for stored in retries} == {TRACE_PARENT}
        assert set(await deliver_all(worker, "job_retry", broker, "jobs.retry")) == {None}
    assert Counter((tmp_path / "done").read_text().split()) == Counter(map(str, range(200)))
    assert [len(entity) for entity in broker] == [0, 0, 0, 0]


async def test_a_copy_of_a_crowded_message_has_the_types_that_a_peek_shows(stack):
    broker, _, start_worker = stack
    sent = {"text": "QUJD" * 6000, "left": bytes(16_000), "right": b"\xff" * 16_000}
    broker.send("jobs", Message(body=b"x", properties=sent))
    async with start_worker() as worker:
        assert await deliver_all(worker, "job", broker, "jobs") == [None]
    (copy,) = broker.entity("jobs.retry")
    assert copy.message.properties.items() >= sent.items()


@pytest.mark.parametrize(
    ("code", "details", "lock_lost"),
    [
        (grpc.StatusCode.FAILED_PRECONDITION, "LockToken not found.", True),
        (grpc.StatusCode.UNKNOWN, "ServiceBusException: expired (MessageLockLost)", True),
        (grpc.StatusCode.UNKNOWN, "ServiceBusException: expired (SessionLockLost)", True),
        (grpc.StatusCode.UNKNOWN, "ServiceBusException: SharedAccessKey=hunter2 (ServiceTimeout)", False),
    ],
)
async def test_the_hosts_errors(stack, code, details, lock_lost):
    broker, service, start_worker = stack
    service.before_settling = lambda request, context: context.abort(code, details)
    broker.send("jobs", Message(body=b""))
    async with start_worker() as worker:
        (error,) = await deliver_all(worker, "job", broker, "jobs")
    assert any(log.get("lockLost") for log in worker.logs) == lock_lost
    assert error is None if lock_lost else "ServiceTimeout" in error
    assert "hunter2" not in repr([error, worker.logs])


async def test_a_session_is_renewed_while_it_waits(stack):
    broker, service, start_worker = stack
    queue = broker.add_queue("ordered", EntitySettings(sessions=True))
    broker.send("ordered", Message(body=b"x", session_id="s1"))
    async with start_worker() as worker:
        await worker.deliver("ordered", broker.receive(queue, "s1"))
    assert worker.functions["ordered"]["isSessionsEnabled"]
    assert (service.requests[0].sessionId, len(queue)) == ("s1", 0)


IMPORTS_LATE = """
import sys, threading

class NotesImports:
    def find_spec(self, name, *_):
        with open(os.environ["DONE"], "a") as done:
            print(name, threading.get_ident(), file=done)

sys.meta_path.insert(0, NotesImports())

@triage.queue("uploads")
def upload(body: str):
    import azure.storage.blob
    raise ConnectionResetError
"""


async def test_one_thread_imports_the_sdks_since_two_at_once_can_both_fail(stack, tmp_path):
    broker, _, start_worker = stack
    (tmp_path / "function_app.py").write_text(APP + IMPORTS_LATE)
    broker.add_queue("uploads")
    retries = broker.add_queue("uploads.retry")
    broker.send("uploads", Message(body=b"x"))
    async with start_worker() as worker:
        assert await deliver_all(worker, "upload", broker, "uploads") == [None]
    thread_of = dict(line.split() for line in (tmp_path / "done").read_text().splitlines())
    assert len(retries) == 1
    assert thread_of["azure.core"] == thread_of["azure.servicebus"] == thread_of["azure.data.tables"]
