"""What bustriage assumes of a broker, checked on the in-process model and through the SDK.

With BUSTRIAGE_TEST_SERVICE_BUS set to a connection string, the SDK half runs against that namespace or
emulator instead. docs/explanation/architecture.md lists the entities that it needs.
"""

import asyncio
import os
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from azure.servicebus import ServiceBusReceiveMode
from azure.servicebus.aio import ServiceBusClient
from azure.servicebus.exceptions import ServiceBusError

from bustriage.adapters.servicebus.sender import SdkSender
from bustriage.messages.message import DESCRIPTION, REASON, SYSTEM_PROPERTIES, Message
from bustriage.ports import SendError, SendProblem
from bustriage.sandbox.entity import BrokerError, EntitySettings
from bustriage.sandbox.ports import BrokerSender
from tests.support.bus import MovableBroker, open_listener

pytestmark = pytest.mark.anyio

LIVE = os.environ.get("BUSTRIAGE_TEST_SERVICE_BUS")
SECOND = timedelta(seconds=1)
QUEUE, DEAD = "contract", "contract/$DeadLetterQueue"
SUBSCRIPTIONS = ["contract-topic/a", "contract-topic/b"]


class Model:
    """The contract's operations on the in-process broker. A received message is (message, count, handle)."""

    def __init__(self, broker):
        self.broker, self.sender = broker, BrokerSender(broker)

    def now(self):
        return self.broker.now()

    async def wait(self, duration):
        self.broker.skip(duration)

    async def receive(self, path):
        stored = self.broker.receive(self.broker.entity(path))
        return stored and (stored.message, stored.failed_deliveries, stored.lock_token)

    async def peek(self, path):
        return [stored.message.body for stored in self.broker.entity(path)]

    async def settle(self, how, token, **why):
        extra = [{REASON: why["reason"], DESCRIPTION: why["error_description"]}] if why else []
        getattr(self.broker, how)(token, *extra)


class Sdk(Model):
    def __init__(self, broker, client):
        self.broker, self.client, self.sender, self.receivers = broker, client, SdkSender(lambda: client), {}

    def now(self):
        return datetime.now(UTC) if LIVE else super().now()

    async def wait(self, duration):
        await (asyncio.sleep(duration.total_seconds()) if LIVE else super().wait(duration))

    def receiver(self, path, **options):
        queue = path.replace("contract-topic/", "contract-topic/Subscriptions/")
        return self.client.get_queue_receiver(queue, **options)

    async def receive(self, path):
        receiver = self.receivers[path] = self.receivers.get(path) or await self.receiver(path).__aenter__()
        for got in await receiver.receive_messages(max_wait_time=1 if LIVE else 0.5):
            properties = {text(k): text(v) for k, v in (got.application_properties or {}).items()}
            system = {name: getattr(got, name) for name in SYSTEM_PROPERTIES}
            return (
                Message(body=b"".join(got.body), properties=properties, **system),
                got.delivery_count,
                (receiver, got),
            )
        return None

    async def peek(self, path):
        async with self.receiver(path) as receiver:
            return [b"".join(got.body) for got in await receiver.peek_messages(100)]

    async def settle(self, how, handle, **why):
        receiver, got = handle
        await getattr(receiver, "renew_message_lock" if how == "renew" else f"{how}_message")(got, **why)

    async def empty(self):
        for path in (QUEUE, DEAD, *SUBSCRIPTIONS):
            async with self.receiver(path, receive_mode=ServiceBusReceiveMode.RECEIVE_AND_DELETE) as receiver:
                while await receiver.receive_messages(100, max_wait_time=1):
                    pass


def text(value):
    return value.decode() if isinstance(value, bytes) else value


@pytest.fixture(params=["model", "sdk"])
async def bus(request):
    broker = MovableBroker()
    broker.add_queue(
        QUEUE, EntitySettings(max_delivery_count=3, lock_duration=5 * SECOND, duplicate_window=300 * SECOND)
    )
    for path in SUBSCRIPTIONS:
        broker.add_subscription(*path.split("/"))
    if request.param == "model":
        yield Model(broker)
        return
    async with AsyncExitStack() as stack:
        connection = LIVE or (await stack.enter_async_context(open_listener(broker))).connection_string
        client = await stack.enter_async_context(
            ServiceBusClient.from_connection_string(connection, retry_total=0)
        )
        sdk = Sdk(broker, client)
        if LIVE:
            await sdk.wait(6 * SECOND)  # lets an earlier test's locks expire
            await sdk.empty()
        yield sdk
        await sdk.sender.close()


def message(body=b"x", **options):
    return Message(body=body, **{"message_id": uuid4().hex, **options})


async def test_a_message_arrives_whole_and_completes(bus):
    # The body is itself valid AMQP, as a batch's would be.
    sent = message(
        b"\x00\x53\x75\xa0\x01x",
        properties={"text": "é", "number": 2**40, "flag": True, "ratio": 0.5},
        **dict.fromkeys(set(SYSTEM_PROPERTIES) - {"message_id", "session_id"}, "value"),
    )
    await bus.sender.send(QUEUE, sent)
    received, count, handle = await bus.receive(QUEUE)
    assert (received, count) == (sent, 0)
    assert await bus.receive(QUEUE) is None
    await bus.settle("complete", handle)
    assert await bus.peek(QUEUE) == []


async def test_abandoning_redelivers_at_once_until_the_broker_dead_letters(bus):
    await bus.sender.send(QUEUE, message())
    for expected in range(3):
        _, count, handle = await bus.receive(QUEUE)
        assert count == expected
        await bus.settle("abandon", handle)
    letter, _, _ = await bus.receive(DEAD)
    assert letter.properties[REASON] == "MaxDeliveryCountExceeded"


async def test_a_dead_letter_keeps_its_reason_and_can_be_completed(bus):
    await bus.sender.send(QUEUE, message(b"bad"))
    await bus.settle("dead_letter", (await bus.receive(QUEUE))[2], reason="why", error_description="because")
    assert await bus.peek(DEAD) == [b"bad"]
    letter, _, handle = await bus.receive(DEAD)
    assert (letter.properties[REASON], letter.properties[DESCRIPTION]) == ("why", "because")
    await bus.settle("complete", handle)
    assert await bus.peek(DEAD) == []


async def test_a_lock_expires_unless_renewed(bus):
    await bus.sender.send(QUEUE, message())
    _, _, handle = await bus.receive(QUEUE)
    await bus.wait(3 * SECOND)
    await bus.settle("renew", handle)
    await bus.wait(3 * SECOND)
    assert await bus.receive(QUEUE) is None
    await bus.wait(4 * SECOND)
    with pytest.raises((BrokerError, ServiceBusError), match="lock"):
        await bus.settle("complete", handle)
    assert (await bus.receive(QUEUE))[1] == 1


async def test_a_scheduled_message_waits_and_its_life_starts_when_due(bus):
    await bus.sender.send(
        QUEUE, message(b"later", scheduled_at=bus.now() + 8 * SECOND, time_to_live=6 * SECOND)
    )
    assert await bus.receive(QUEUE) is None
    await bus.wait(9 * SECOND)
    assert (await bus.receive(QUEUE))[0].body == b"later"


async def test_an_expired_message_is_dead_lettered(bus):
    await bus.sender.send(QUEUE, message(time_to_live=SECOND))
    await bus.wait(2 * SECOND)
    assert await bus.receive(QUEUE) is None
    assert (await bus.receive(DEAD))[0].properties[REASON] == "TTLExpiredException"


async def test_a_repeated_id_is_dropped_silently_also_when_scheduled(bus):
    first = message(b"first", scheduled_at=bus.now() + SECOND)
    await bus.sender.send(QUEUE, first)
    await bus.sender.send(QUEUE, message(b"second", message_id=first.message_id))
    await bus.wait(2 * SECOND)
    assert await bus.peek(QUEUE) == [b"first"]


async def test_a_topic_reaches_every_subscription(bus):
    await bus.sender.send("contract-topic", message(b"news"))
    assert [await bus.peek(path) for path in SUBSCRIPTIONS] == [[b"news"], [b"news"]]


@pytest.mark.parametrize(
    ("queue", "size", "problem"),
    [("absent", 1, SendProblem.MISSING), (QUEUE, 300_000, SendProblem.TOO_LARGE)],
)
async def test_a_refused_send_says_why_and_the_next_one_works(bus, queue, size, problem):
    with pytest.raises(SendError) as refused:
        await bus.sender.send(queue, message(b"x" * size))
    assert refused.value.problem is problem
    await bus.sender.send(QUEUE, message(b"x" * 200_000))
    assert len((await bus.receive(QUEUE))[0].body) == 200_000
