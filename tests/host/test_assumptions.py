"""What bustriage assumes of the Functions host and of Service Bus, seen only from outside.

`make test-host` runs these on Microsoft's host and emulator. Otherwise they run on stand-ins, which shows
that the tests work, and not that the assumptions hold.
"""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from azure.servicebus import ServiceBusClient, ServiceBusMessage, ServiceBusMessageState
from azure.servicebus.amqp import AmqpAnnotatedMessage

from tests.host import hosts
from tests.support import cli
from tests.support.servers import when_ready

pytestmark = [pytest.mark.xdist_group("host"), pytest.mark.timeout(1200)]

MARKS = {"text": "é", "whole": 2**40, "fraction": 0.5, "flag": True}


class Bus:
    def __init__(self, client, connection, notes):
        self.client, self._connection, self._notes = client, connection, notes

    def send(self, queue, *messages):
        """As one batch."""
        with self.client.get_queue_sender(queue) as sender:
            sender.send_messages(
                [each if not isinstance(each, str) else ServiceBusMessage(each) for each in messages]
            )

    def peek(self, queue, sub_queue=None):
        with self.client.get_queue_receiver(queue, sub_queue=sub_queue) as receiver:
            return receiver.peek_messages(100, sequence_number=1)

    def letters(self, queue, count):
        return at_least(count, lambda: self.peek(queue, "deadletter"))

    def notes(self, name, count=1):
        def read():
            file = self._notes / name
            return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

        return at_least(count, read)

    def command(self, line):
        run = cli(*line.split(), "--yes", cwd=self._notes, env=os.environ | {"ServiceBus": self._connection})
        assert run.returncode == 0, run.stdout + run.stderr


def at_least(count, read):
    def enough():
        found = read()
        assert len(found) >= count, f"Waited for {count}, and saw {found}"
        return found

    return when_ready(enough, (AssertionError, json.JSONDecodeError))


@contextmanager
def assuming(assumption):
    try:
        yield
    except Exception as error:
        raise AssertionError(f"bustriage assumes that {assumption}. That did not hold: {error}") from error


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    start = hosts.microsofts_host if os.environ.get("ON_MICROSOFTS_HOST") else hosts.stand_in
    notes = tmp_path_factory.mktemp("notes")
    with (
        start(tmp_path_factory.mktemp("host"), notes) as connection,
        ServiceBusClient.from_connection_string(connection) as client,
    ):
        bus = Bus(client, connection, notes)
        # These take longer than a lock, so they begin now and run beside the other tests.
        bus.send("session-lock", ServiceBusMessage("slow", session_id="a"))
        for queue in ("batch-lock", "batch-left-alone"):
            bus.send(queue, "slow")
        yield bus


def test_completing(bus):
    with assuming("the host's gRPC service completes a message by its lock token"):
        bus.send("settled", "complete")
        assert bus.notes("settled-complete")[0]["count"] == 1
        assert bus.peek("settled") == []


def test_abandoning(bus):
    with assuming("an abandon stores its properties with their types, and counts as a delivery"):
        bus.send("settled", "abandon")
        (seen,) = bus.notes("settled-abandon")
        assert (seen["count"], {name: seen["properties"].get(name) for name in MARKS}) == (2, MARKS)


def test_an_error(bus):
    with assuming("the host abandons a message when its function raises, though it completes none by itself"):
        bus.send("settled", "raise")
        assert bus.notes("settled-raise")[0]["count"] == 2


def test_dead_lettering(bus):
    with assuming("a dead letter keeps its reason, its description and its properties with their types"):
        bus.send("settled", "dead-letter")
        (letter,) = bus.letters("settled", 1)
        assert (letter.dead_letter_reason, letter.dead_letter_error_description) == (
            "A_REASON",
            "A description",
        )
        stored = {name: letter.application_properties[name.encode()] for name in MARKS}
        assert stored == MARKS | {"text": "é".encode()}


def test_duplicates_and_scheduling_inside_a_batch(bus):
    later = datetime.now(UTC) + timedelta(minutes=20)
    batch = [ServiceBusMessage("", message_id=name, scheduled_enqueue_time_utc=later) for name in "aab"]
    bus.send("unread", *batch)
    bus.send("unread", *batch[1:], ServiceBusMessage("", message_id="c"))
    with assuming("duplicate detection drops a repeated id inside one batch and across batches"):
        stored = at_least(3, lambda: bus.peek("unread"))
        assert sorted(each.message_id for each in stored) == ["a", "b", "c"]
    with assuming("each message of a batch is scheduled by itself, and a peek shows that"):
        assert {each.message_id for each in stored if each.state == ServiceBusMessageState.SCHEDULED} == {
            "a",
            "b",
        }


def test_cancelling(bus):
    later = datetime.now(UTC) + timedelta(minutes=20)
    with assuming("a scheduled message is cancelled by the sequence number that a peek shows"):
        bus.send("cancelled", *(ServiceBusMessage(body, scheduled_enqueue_time_utc=later) for body in "ab"))
        first, _ = at_least(2, lambda: bus.peek("cancelled"))
        with bus.client.get_queue_sender("cancelled") as sender:
            sender.cancel_scheduled_messages(first.sequence_number)
        at_least(1, lambda: [True] * (list(map(str, bus.peek("cancelled"))) == ["b"]))


def test_a_batch(bus):
    subjects = {"a": None, "b": "for b", "bad": None, "c": "for c"}
    with assuming("each message of a batch is settled alone, and has its own subject"):
        bus.send("batches", *(ServiceBusMessage(body, subject=each) for body, each in subjects.items()))
        assert [str(each) for each in bus.letters("batches", 1)] == ["bad"]
        assert {each["body"]: each["subject"] for each in bus.notes("batches", 3)} | {"bad": None} == subjects
    with assuming("the host sends a batch handler whole AMQP messages, without reading their bodies"):
        bus.send("batches", AmqpAnnotatedMessage(value_body="as a value"), "beside it")
        assert bus.letters("batches", 2)[1].dead_letter_reason == "PERMANENT_MALFORMED"
        assert bus.notes("batches", 4)[3]["body"] == "beside it"


def test_a_retry(bus):
    with assuming("a scheduled copy comes due on the retry queue, with its properties"):
        bus.send("retried", ServiceBusMessage("x", message_id="first"))
        assert bus.notes("retried") == [{"attempt": 2, "id": "first"}]


def test_a_resubmit(bus):
    with assuming("a dead letter can be locked, sent again and removed"):
        bus.send("resubmitted", '{"n": "one"}')
        assert bus.letters("resubmitted", 1)[0].dead_letter_reason == "PERMANENT_VALIDATION"
        bus.command("dlq resubmit resubmitted --set body.n=1")
        assert (bus.notes("resubmitted"), bus.peek("resubmitted", "deadletter")) == ([{"n": 1}], [])


def test_a_hold(bus):
    with assuming("a session's letters keep their numbers, and the copies of a resume come in their order"):
        bus.send("held", *(ServiceBusMessage(json.dumps({"n": n}), session_id="a") for n in (1, "two", 3, 4)))
        reasons = [each.dead_letter_reason for each in bus.letters("held", 3)]
        assert reasons == ["PERMANENT_VALIDATION", "SESSION_HELD", "SESSION_HELD"]
        bus.command("sessions resume held --set body.n=2")
        assert [each["n"] for each in bus.notes("held", 4)] == [1, 2, 3, 4]


def test_a_hold_behind_a_message_that_the_app_never_saw(bus):
    with assuming("the host fails on an AMQP value, and the app can peek that letter by its number"):
        bus.send("unseen", ServiceBusMessage("first", session_id="a"))
        bus.notes("unseen")
        unreadable = AmqpAnnotatedMessage(value_body="second", properties={"group_id": "a"})
        bus.send("unseen", unreadable, ServiceBusMessage("third", session_id="a"))
        reasons = [each.dead_letter_reason for each in bus.letters("unseen", 2)]
        assert reasons == ["MaxDeliveryCountExceeded", "SESSION_HELD"]
        bus.command("sessions resume unseen")
        assert [each["body"] for each in bus.notes("unseen", 3)] == ["first", "second", "third"]


def test_a_sessions_lock(bus):
    with assuming(
        "the gRPC service renews a session's lock by its id, also once the host has stopped doing so"
    ):
        assert bus.notes("session-lock") == [{"count": 1}]


def test_the_locks_of_a_batch(bus):
    with assuming("the host renews no lock of a batch, and reports a lost one in words that are recognised"):
        assert bus.notes("batch-left-alone")[0] == {"lost": True}
    with assuming("the gRPC service renews the locks of a batch"):
        assert bus.notes("batch-lock") == [{"attempts": [1]}]
        at_least(1, lambda: [True] * (bus.peek("batch-lock") == []))
        assert len(bus.notes("batch-lock")) == 1
