"""A body that the Functions host cannot read costs its message alone, and a resubmit can mend it."""

from contextlib import ExitStack

from bustriage.messages.message import Message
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
