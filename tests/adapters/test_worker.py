"""This repository's app under Microsoft's worker runtime, settling over real gRPC."""

import asyncio
import json
from contextlib import asynccontextmanager

from bustriage.pipeline.message import Message
from bustriage.pipeline.ports import SystemClock
from bustriage.sandbox.broker import Broker
from demo.registration import RegistrationApi
from demo.server import serve
from tests.support import ROOT, free_port
from tests.support.worker import running_worker, settlement_service


@asynccontextmanager
async def extractor_app():
    broker = Broker(SystemClock().now)
    broker.add_subscription("files", "extractor-accepted-file")
    closed = f"Endpoint=sb://127.0.0.1:{free_port()};SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=true"
    with serve(RegistrationApi()) as url:
        settings = {"REGISTRATION_API_URL": url, "ServiceBus": closed, "BUSTRIAGE_SCHEDULE_TIMEOUT": "1"}
        async with settlement_service(broker) as service, running_worker(ROOT, service, **settings) as worker:
            yield broker, worker


def test_the_worker_indexes_the_app_and_settles_over_grpc():
    async def scenario():
        async with extractor_app() as (broker, worker):
            subscription = broker.entity("files/extractor-accepted-file")
            for application in ("invoices", "empty", "down"):
                body = json.dumps({"applicationId": application, "fileId": "fïle-😀"}).encode()
                broker.send("files", Message(body=body, message_id=application))
                assert await worker.deliver("accept_file", broker.receive(subscription)) is None
            return worker, subscription

    worker, subscription = asyncio.run(scenario())
    main, retry = worker.functions["accept_file"], worker.functions["accept_file_retry"]
    assert (main["topicName"], main["subscriptionName"]) == ("files", "extractor-accepted-file")
    assert retry["queueName"] == "files.extractor-accepted-file.retry"
    assert main["autoCompleteMessages"] is retry["autoCompleteMessages"] is False

    sent = [type(request).__name__ for request in worker.settlement.requests]
    assert sent == ["CompleteRequest", "DeadletterRequest", "AbandonRequest"]
    assert [(stored.message.message_id, stored.failed_deliveries) for stored in subscription] == [("down", 1)]
    (letter,) = subscription.dead_letters
    assert (
        letter.message.properties.items()
        >= {
            "DeadLetterReason": "PERMANENT_CONFIGURATION",
            "DeadLetterErrorDescription": "[Attempt 1] No extractors configured",
            "bustriage.attempts": 1,
            "bustriage.metadata": '{"applicationId":"empty","fileId":"fïle-😀"}',
        }.items()
    )
    assert [record["action"] for record in worker.logs] == ["DEAD_LETTER", "ABANDON"]
