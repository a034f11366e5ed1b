"""The SDK sender over AMQP, under load and faults."""

import asyncio
from datetime import timedelta

import pytest
from azure.servicebus.aio import ServiceBusClient

from bustriage.adapters.servicebus import sender as sender_module
from bustriage.adapters.servicebus.sender import SdkSender
from bustriage.messages.message import Message
from bustriage.ports import SendError, SendProblem
from bustriage.sandbox.entity import BrokerError, EntitySettings, Refusal
from tests.support.bus import MovableBroker, open_listener

pytestmark = pytest.mark.anyio


class WatchedBroker(MovableBroker):
    def __init__(self):
        super().__init__()
        self.transfers = []
        self.on_transfer = lambda messages: None

    def send_all(self, path, messages):
        self.transfers.append(messages)
        self.on_transfer(messages)
        return super().send_all(path, messages)


def numbered(count, **fields):
    return [Message(body=b"%d" % number, **fields) for number in range(count)]


async def send_together(sender, messages):
    return await asyncio.gather(*(sender.send("q", each) for each in messages), return_exceptions=True)


@pytest.fixture
def broker():
    return WatchedBroker()


@pytest.fixture
async def wired(broker):
    queue = broker.add_queue("q")
    async with open_listener(broker) as listener:
        sender = SdkSender(
            lambda: ServiceBusClient.from_connection_string(listener.connection_string, retry_total=0)
        )
        yield sender, queue, listener
        await sender.close()


async def test_bytes_in_a_property_arrive_as_binary(wired):
    sender, queue, _ = wired
    sent = {"word": b"acme", "raw": b"\xff\x00", "text": "acme"}
    await sender.send("q", Message(body=b"", properties=sent))
    assert [stored.message.properties for stored in queue] == [sent]


@pytest.mark.parametrize(
    ("refusal", "sizes", "problem"),
    [
        (Refusal.FULL, [32_000, 32_000], SendProblem.TOO_LARGE),
        (Refusal.NOT_ALLOWED, [33_000], SendProblem.TOO_LARGE),
        (Refusal.FULL, [30_000, 30_000], SendProblem.FULL),
        (Refusal.THROTTLED, [32_000, 32_000], SendProblem.THROTTLED),
    ],
)
async def test_a_vague_refusal_of_properties_at_their_limit_is_about_size(
    wired, broker, refusal, sizes, problem
):
    def refuse(messages):
        raise BrokerError(refusal, "No")

    broker.on_transfer, properties = refuse, {f"p{n}": "-" * size for n, size in enumerate(sizes)}
    (error,) = await send_together(wired[0], [Message(body=b"", properties=properties)])
    assert error.problem is problem


async def test_a_full_queue_is_reported_as_full_whatever_the_size_of_the_properties(wired, broker):
    def refuse(messages):
        raise BrokerError(
            Refusal.FULL, "The maximum entity size has been reached or exceeded for Queue: 'q'."
        )

    broker.on_transfer, properties = refuse, dict.fromkeys("ab", "-" * 32_000)
    (error,) = await send_together(wired[0], [Message(body=b"", properties=properties)])
    assert error.problem is SendProblem.FULL


async def test_concurrent_sends_share_round_trips_and_each_gets_its_own_answer(wired, broker):
    sender, queue, _ = wired
    bodies = [b"x" * 300_000 if number == 50 else b"%d" % number for number in range(200)]
    answers = await asyncio.gather(
        *(sender.send("q", Message(body=b)) for b in bodies), return_exceptions=True
    )
    assert [number for number, answer in enumerate(answers) if answer] == [50]
    assert sorted(stored.message.body for stored in queue) == sorted(bodies[:50] + bodies[51:])
    assert answers[50].problem is SendProblem.TOO_LARGE
    assert len(broker.transfers) <= 5


async def test_it_recovers_after_the_connection_drops(wired):
    sender, queue, listener = wired
    await sender.send("q", Message(body=b"before"))
    listener.drop_connections()
    with pytest.raises(SendError):
        await sender.send("q", Message(body=b"during"))
    await sender.send("q", Message(body=b"after"))
    assert [stored.message.body for stored in queue] == [b"before", b"after"]


async def test_a_send_that_hangs_is_cancellable_and_does_not_hold_up_the_next(wired):
    sender, queue, listener = wired
    await sender.send("q", Message(body=b"before"))
    for peer in listener.peers:
        peer.socket.pause_reading()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(sender.send("q", Message(body=b"hung")), 0.2)
    await sender.send("q", Message(body=b"after"))
    assert [stored.message.body for stored in queue] == [b"before", b"after"]
    listener.drop_connections()


@pytest.mark.parametrize("refusal", [Refusal.FORBIDDEN, Refusal.FULL, Refusal.THROTTLED])
async def test_a_refusal_is_told_apart(wired, refusal):
    sender, queue, _ = wired
    queue.refusal = refusal
    with pytest.raises(SendError) as refused:
        await sender.send("q", Message(body=b"x"))
    assert refused.value.problem is SendProblem[refusal.name]


async def test_values_that_amqp_or_the_sdk_would_refuse_do_not_stop_a_copy(wired):
    sender, queue, _ = wired
    properties = {"unsigned": 2**63 + 1, "half": "\ud83d"}
    await sender.send(
        "q",
        Message(
            body=b"x",
            properties=properties,
            time_to_live=timedelta(days=400),
            session_id="s",
            partition_key="p",
        ),
    )
    assert [stored.message.properties for stored in queue] == [{"unsigned": 2**63 + 1, "half": "?"}]


async def test_a_message_that_the_broker_refuses_does_not_fail_its_batch(wired, broker):
    sender, queue, _ = wired

    def refuse_three(messages):
        if any(each.body == b"3" for each in messages):
            raise BrokerError(Refusal.NOT_ALLOWED, "Not this one.")

    broker.on_transfer = refuse_three
    answers = await send_together(sender, numbered(8))
    assert len(broker.transfers[0]) == 8
    assert [number for number, answer in enumerate(answers) if answer] == [3]
    assert sorted(int(stored.message.body) for stored in queue) == [0, 1, 2, 4, 5, 6, 7]


async def test_a_queue_that_takes_no_batches_is_offered_only_one(wired, broker):
    sender, queue, _ = wired

    def refuse_batches(messages):
        if len(messages) > 1:
            text = "Batching brokered messages with distinct SessionId, PartitionKey, or MessageId"
            raise BrokerError(Refusal.NOT_ALLOWED, f"{text} is not supported")

    broker.on_transfer = refuse_batches
    for _ in range(2):
        assert not any(await send_together(sender, numbered(8)))
    assert len(queue) == 16
    assert sum(len(each) > 1 for each in broker.transfers) == 1


async def test_batches_keep_within_the_size_limit(wired, broker):
    sender, queue, _ = wired
    sizes = [100_000] * 4 + [261_000, 10, 262_145, 10]
    answers = await send_together(sender, [Message(body=b"x" * size) for size in sizes])
    assert [answer and answer.problem for answer in answers] == [None] * 6 + [SendProblem.TOO_LARGE, None]
    assert len(queue) == 7
    assert [len(transfer) for transfer in broker.transfers if len(transfer[0].body) == 100_000] == [2, 2]


async def test_a_batch_keeps_each_schedule_and_time_to_live_and_drops_duplicates(wired, broker):
    sender, queue, _ = wired
    queue.settings = EntitySettings(duplicate_window=timedelta(minutes=5))
    now = broker.now().replace(microsecond=0)
    wanted = [(now + timedelta(hours=number), timedelta(minutes=number)) for number in (1, 2, 3)]
    copies = [
        Message(body=b"x", message_id=str(at), scheduled_at=at, time_to_live=life) for at, life in wanted
    ]
    assert not any(await send_together(sender, copies * 2))
    assert len(broker.transfers) == 1
    assert [(s.message.scheduled_at, s.message.time_to_live) for s in queue if s.is_scheduled] == wanted


async def test_batches_mix_no_sessions_or_partition_keys_and_sessions_keep_their_order(wired, broker):
    sender, queue, _ = wired
    kinds = [{"session_id": "a"}, {"session_id": "b"}, {"partition_key": "p"}, {}]
    messages = [each for row in zip(*(numbered(120, **kind) for kind in kinds), strict=True) for each in row]
    assert not any(await send_together(sender, messages))
    assert all(len({(m.session_id, m.partition_key) for m in each}) == 1 for each in broker.transfers)
    assert [int(s.message.body) for s in queue if s.message.session_id == "a"] == list(range(120))


async def test_a_cancelled_send_leaves_the_others_alone(wired, broker):
    sender, queue, _ = wired
    sends = [asyncio.create_task(sender.send("q", each)) for each in numbered(5)]
    await asyncio.sleep(0)
    sends[1].cancel()  # before it leaves
    broker.on_transfer = lambda _: sends[0].cancel()  # on its way
    assert await asyncio.gather(*sends[2:]) == [None] * 3
    assert [int(stored.message.body) for stored in queue] == [0, 2, 3, 4]


async def test_many_busy_queues_share_six_connections(wired, broker):
    sender, _, listener = wired
    queues, connections = [broker.add_queue(f"q{number}") for number in range(9)], []
    broker.on_transfer = lambda _: connections.append(len(listener.peers))

    async def keep_sending(queue):
        for message in numbered(3):
            await sender.send(queue.path, message)

    await asyncio.gather(*(keep_sending(queue) for queue in queues * 3))
    assert [len(queue) for queue in queues] == [9] * 9
    assert max(connections) == 6


async def test_an_idle_connection_is_closed(wired, monkeypatch):
    sender, queue, listener = wired
    monkeypatch.setattr(sender_module, "_IDLE_SECONDS", 0)
    for message in numbered(2):
        await sender.send("q", message)
        async with asyncio.timeout(5):
            while listener.peers:
                await asyncio.sleep(0.01)
    assert len(queue) == 2


async def test_closing_fails_the_sends_that_wait(wired):
    sender, _, _ = wired
    waiting = asyncio.create_task(sender.send("q", Message(body=b"x")))
    await asyncio.sleep(0)
    await sender.close()
    with pytest.raises(SendError):
        await waiting
