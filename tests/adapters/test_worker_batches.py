"""A batch under Microsoft's worker runtime, in both shapes that the host can send."""

import json
from datetime import timedelta

import pytest

from bustriage.messages.message import DESCRIPTION, Message
from bustriage.sandbox.entity import EntitySettings
from tests.support.bus import MovableBroker, open_listener
from tests.support.worker import running_worker, settlement_service

APP = """
import azure.functions as func
from bustriage import Batch, Triage

app = func.FunctionApp()

@Triage(app).subscription("meters", "store", batch=True)
def store(numbers: list[int], batch: Batch):
    for index, ctx in enumerate(batch):
        if numbers[index] % 2 and ctx.attempt == 1:
            batch.fail(index, ConnectionResetError())
        else:
            ctx.send("seen", [numbers[index], ctx.subject, ctx.content_type])
"""


@pytest.mark.anyio
@pytest.mark.parametrize("is_whole", [True, False])
async def test_each_message_is_settled_alone_with_its_own_fields(tmp_path, is_whole):
    (tmp_path / "function_app.py").write_text(APP)
    broker = MovableBroker()
    meters = broker.add_subscription("meters", "store", EntitySettings())
    retry, seen = broker.add_queue("meters.store.retry"), broker.add_queue("seen")
    fields = [[0, None, "a/b"], [1, None, None], [2, "two", None], [3, "three", None]]
    broker.send("meters", Message(body=b"", amqp_body=("value", "7") if is_whole else None))
    for number, subject, content_type in fields:
        broker.send("meters", Message(body=b"%d" % number, subject=subject, content_type=content_type))
    async with (
        open_listener(broker) as listener,
        settlement_service(broker) as service,
        running_worker(tmp_path, service, ServiceBus=listener.connection_string) as worker,
    ):
        worker.honours_deferred_binding = is_whole
        for function, entity in ("store", meters), ("store_retry", retry):
            assert (
                await worker.deliver(function, list(iter(lambda e=entity: broker.receive(e), None))) is None
            )
            assert worker.functions[function]["cardinality"].lower() == "many"
            broker.skip(timedelta(minutes=1))
    assert sorted(json.loads(stored.message.body) for stored in seen) == fields
    assert (len(meters), len(retry), len(meters.dead_letters)) == (0, 0, 1)
    (letter,) = meters.dead_letters
    is_refused = "The body is an AMQP value" in letter.message.properties[DESCRIPTION]
    assert (is_refused, bool(broker.operations["peek"])) == (is_whole, not is_whole)
