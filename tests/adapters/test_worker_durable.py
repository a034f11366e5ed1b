"""A Durable Functions app, under Microsoft's worker runtime and in the commands."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from bustriage.messages.message import Message
from demo.server import Reply
from tests.support import cli
from tests.support.bus import MovableBroker, open_listener
from tests.support.worker import running_worker, settlement_service

APP = Path(__file__).parent / "durable_app"


@pytest.mark.anyio
async def test_the_client_is_bound_on_both_triggers_and_a_disabled_handler_has_no_retries(servers):
    started, broker = [], MovableBroker()
    url = servers.answer(lambda request: started.append(request.path) or Reply(202, b'{"id": "x"}'))
    binding = json.dumps(
        {"taskHubName": "shop", "creationUrls": {}, "managementUrls": {}, "rpcBaseUrl": f"{url}/"}
    )
    for queue in ("orders", "orders.retry", "returns"):
        broker.add_queue(queue)
    async with open_listener(broker) as listener, settlement_service(broker) as service:
        settings = {"ServiceBus": listener.connection_string, "AzureWebJobs.count.Disabled": "true"}
        async with running_worker(APP, service, **settings) as worker:
            for queue in ("orders", "returns"):
                broker.send(queue, Message(body=b"7"))
            for function, queue in (
                ("ship", "orders"),
                ("ship_retry", "orders.retry"),
                ("take_back", "returns"),
            ):
                stored = broker.receive(broker.entity(queue))
                assert await worker.deliver(function, stored, durable_client=binding) is None
                broker.skip(timedelta(minutes=1))
    assert started == ["/orchestrators/fulfil/order-7", "/orchestrators/refund/return-7"]
    assert set(worker.functions) == {"ship", "ship_retry", "take_back", "take_back_retry", "count", "mourn"}


def test_the_commands_accept_it(tmp_path):
    (tmp_path / "views").write_text("1")
    found = cli("check", APP, "--offline").stdout
    assert "misses the messages that die on a retry, which go to orders.retry/$DeadLetterQueue" in found
    assert "Completed" in cli("run", APP, "--send", f"views={tmp_path / 'views'}").stdout
    assert cli("infra", APP, "--out", tmp_path / "infra").returncode == 0
