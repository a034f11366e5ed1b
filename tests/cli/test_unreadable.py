"""A body that the Functions host cannot read costs its message alone, and a resubmit can mend it."""

from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from bustriage.messages.message import Message
from bustriage.operations.changes.rounds import Rounds
from bustriage.operations.progress import StoppedError
from tests.support import app_for
from tests.support.listening import listening
from tests.support.operating import Desk, numbered


class BatchDesk(Desk):
    def __init__(self, stack, monkeypatch):
        self.handled = []

        async def store(bodies: list[dict]):
            self.handled += [body["n"] for body in bodies]

        host, listener = stack.enter_context(listening(app_for(store, batch=True), monkeypatch))
        self.broker, self.call = host.broker, listener.call
        self.jobs, self.retry = map(self.broker.entity, ("jobs", "jobs.retry"))


def as_value(content, **options):
    return Message(body=b"", amqp_body=("value", content), **options)


def test_the_rest_of_its_batch_is_handled_and_a_resubmit_names_the_body_that_cannot_be_sent(monkeypatch):
    with ExitStack() as stack:
        desk = BatchDesk(stack, monkeypatch)
        batch = [numbered(0), as_value('{"n": 1}'), as_value({"n": 2}, message_id="map"), numbered(3)]
        desk.call(desk.broker.send_all, "jobs", batch)
        desk.settle()
        assert (desk.handled, len(desk.dead)) == ([0, 3], 2)
        result = desk.run("dlq resubmit jobs --yes", code=1)
        desk.settle()
        assert sorted(desk.handled) == [0, 1, 3]
        assert [each.message.message_id for each in desk.dead] == ["map"]
        assert "Message map stays" in result.stderr and "the Functions host cannot read" in result.stderr
        assert "1 have an AMQP value" in result.stdout


def test_a_resume_replays_such_a_message_in_its_place(open_bank):
    bank = open_bank()
    bank.call(bank.broker.send, "jobs", as_value('{"n": 0, "session": "a"}', session_id="a"))
    bank.feed(2)
    assert bank.applied == {}
    bank.resume()
    assert bank.applied == {"a": [0, 1, 2]}


def test_one_that_cannot_be_sent_stops_only_its_session_and_can_be_skipped(open_bank):
    bank = open_bank()
    bank.call(bank.broker.send, "jobs", as_value({"n": 0}, session_id="a", message_id="map"))
    bank.feed(2)
    bank.broken = {3}
    bank.feed(1, "b")
    bank.broken = set()
    assert "Session a cannot go on past message map" in bank.resume(code=1).stderr
    assert (bank.applied, len(bank.letters)) == ({"b": [3]}, 3)
    bank.resume("--skip")
    assert bank.applied["a"] == [1, 2]


def test_the_next_skip_drops_the_one_that_the_last_resume_stopped_at(open_bank):
    bank = open_bank()
    for name in ("first", "second"):
        bank.call(bank.broker.send, "jobs", as_value({"n": 0}, session_id="a", message_id=name))
        bank.feed(1)
    assert "cannot go on past message second" in bank.resume("--skip", code=1).stderr
    bank.settle()
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [1, 2]}, set())


def with_a_full_message_second(bank, half=32_570):
    """Of three, of which the first has failed."""
    bank.broken, full = {1}, dict.fromkeys("ab", "-" * half)
    bank.feed(1)
    bank.sent += 1
    bank.call(bank.broker.send, bank.inlet, numbered(2, {"session": "a"}, session_id="a", properties=full))
    bank.feed(1)
    return bank


@pytest.mark.parametrize("first", ["", "--skip"], ids=["first is mended", "first is skipped"])
@pytest.mark.parametrize(("then", "applied"), [("--skip", [3]), ("--set properties.a=short", [2, 3])])
def test_a_parked_message_that_is_too_large_to_send_can_be_skipped_or_made_smaller(
    open_bank, first, then, applied
):
    bank = with_a_full_message_second(open_bank())
    bank.broken = set()
    for options in first, "":
        assert "cannot go on past message m2" in bank.resume(options, code=1).stderr
        bank.settle()
        assert "Message m2 could not be sent again" in bank.run("sessions list jobs").stdout
    bank.resume(then)
    bank.feed(1)
    assert (bank.applied["a"], bank.letters) == ([1] * (not first) + applied + [4], set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_message_that_fails_again_ahead_of_one_that_is_too_large_is_the_next_to_be_skipped(open_bank, kind):
    bank = with_a_full_message_second(open_bank(kind))
    result = bank.resume(code=1)
    assert ("1 failed again" in result.stdout, "held again, by message m1" in result.stderr) == (True, True)
    bank.settle()
    assert not any(letter.lock_token for letter in bank.letters)
    assert "cannot go on past message m2" in bank.resume("--skip", code=1).stderr
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [3]}, set())


def test_a_resume_that_stopped_at_a_large_message_does_not_excuse_a_letter_that_is_gone(
    open_bank, monkeypatch
):
    bank = with_a_full_message_second(open_bank())
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume(code=1)
    bank.settle()
    for letter in bank.call(lambda: list(iter(lambda: bank.broker.receive(bank.jobs.dead_letters), None))):
        has_failed = letter.message.properties.get("bustriage.stopReason")
        bank.call(bank.broker.complete if has_failed else bank.broker.release, letter.lock_token)
    assert "that failed is not among its letters" in bank.run("sessions list jobs").stdout
    assert "waits for message m1" in bank.resume("--set properties.a=short", code=1).stderr
    assert bank.applied == {}


@pytest.mark.parametrize("first", ["is skipped", "is taken by another tool"])
def test_a_message_too_full_to_be_marked_as_parked_can_be_skipped_too(open_bank, first):
    bank = with_a_full_message_second(open_bank(), 32_750)
    if first != "is skipped":
        bank.call(lambda: bank.broker.complete(bank.broker.receive(bank.jobs.dead_letters).lock_token))
        assert "Message m2: (no reason)" in bank.run("sessions list jobs").stdout
    assert "cannot go on past message m2" in bank.resume("--skip", code=1).stderr
    bank.settle()
    assert "Message m2 could not be sent again" in bank.run("sessions list jobs").stdout
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [3]}, set())


@pytest.mark.parametrize("first", ["", "--skip"], ids=["first is mended", "first is skipped"])
@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_resume_does_not_go_on_unasked_without_the_message_that_it_stopped_at(open_bank, kind, first):
    bank = with_a_full_message_second(open_bank(kind))
    bank.broken = set()
    assert "cannot go on past message m2" in bank.resume(first, code=1).stderr
    bank.settle()
    bank.call(lambda: bank.broker.complete(bank.broker.receive(bank.jobs.dead_letters).lock_token))
    assert "waits for message m2" in bank.resume(code=1).stderr
    assert "Message m2 that failed is not among" in bank.resume("--skip").stdout
    assert (bank.applied["a"], bank.letters) == ([1] * (not first) + [3], set())
