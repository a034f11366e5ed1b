"""`retries release` and the trail, against a running app."""

import json
import logging
import threading
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import azure.functions as func
import pytest

from bustriage import Category, Context, MessageProcessingError, Triage
from bustriage.messages.message import Message
from bustriage.messages.properties import read_trail
from tests.support import cli
from tests.support.listening import listening


@pytest.fixture
def live(monkeypatch, tmp_path):
    """An app whose one message has failed, and waits for ten minutes."""
    app, state = func.FunctionApp(), SimpleNamespace(category=Category.TRANSIENT_THROTTLING, calls=[])

    @Triage(app).queue("orders")
    async def charge(body: dict, ctx: Context):
        state.calls.append((ctx.attempt, ctx.idempotency_key))
        if state.category:
            raise MessageProcessingError(state.category, "No", retry_after=timedelta(minutes=10))

    monkeypatch.chdir(tmp_path)
    with listening(app, monkeypatch) as (host, listener):

        def is_busy():
            return any(not s.is_scheduled for entity in host.broker if "$" not in entity.path for s in entity)

        def settle():
            while listener.call(is_busy):
                threading.Event().wait(0.05)

        def command(*arguments):
            run = cli(*arguments, "--yes", "--json")
            assert run.returncode == 0, run.stdout + run.stderr
            settle()
            return json.loads(run.stdout)

        def deliver(queue, message):
            listener.call(host.broker.send, queue, message)
            settle()

        deliver("orders", Message(body=b'{"n": 1}'))
        state.deliver = deliver
        vars(state).update(broker=host.broker, retry=host.broker.entity("orders.retry"), command=command)
        yield state


def test_a_release_that_races_with_activation_leaves_one_chain_that_can_be_released_again(live, monkeypatch):
    (before,) = live.retry
    with monkeypatch.context() as patch:
        patch.setattr(
            live.broker, "cancel_scheduled", lambda entity, _: live.broker._become_due(entity, before)
        )
        assert live.command("retries", "release", "orders")["moved"] == 1
    (after,) = live.retry
    for name in ("bustriage.expiresAt", "bustriage.firstFailureAt"):
        assert after.message.properties[name] == before.message.properties[name]
    live.category = None
    assert live.command("retries", "release", "orders", "--canary", 1)["canaries"]["cleared"] == 1
    assert [attempt for attempt, _ in live.calls] == [1, 2, 2, 3]
    assert (len({key for _, key in live.calls}), len(live.retry)) == (1, 0)


def test_a_twin_that_died_earlier_is_not_taken_for_the_released_message(live):
    (waiting,) = live.retry
    twin = replace(waiting.message, message_id="twin", scheduled_at=None)
    live.category = Category.PERMANENT_VALIDATION
    live.deliver("orders.retry", twin)
    assert (len(live.retry), len(live.retry.dead_letters)) == (1, 1)
    live.category = None
    assert live.command("retries", "release", "orders", "--wait")["outcome"]["cleared"] == 1


def test_the_trail_reaches_the_message_and_the_log(live, caplog):
    caplog.set_level(logging.INFO, "bustriage")
    live.category = Category.PERMANENT_VALIDATION
    live.command("retries", "release", "orders", "--by", "first")
    who = ("--by", "on.call@example.com", "--reason", "INC-7 password=hunter2")
    live.command("dlq", "resubmit", "orders", "--set", "body.n=2", *who)
    (letter,) = live.retry.dead_letters
    release, resubmit = read_trail(letter.message.properties)
    assert (release.action, release.by, resubmit.by) == ("release", "first", "on.call@example.com")
    assert [past.category for past in resubmit.history] == ["TRANSIENT_THROTTLING", "PERMANENT_VALIDATION"]
    file, _, place = letter.message.properties["bustriage.frame"].partition(":")
    assert (file, place.split()[1:], letter.message.body) == (
        "test_release.py",
        ["in", "charge"],
        b'{"n": 2}',
    )
    fields = vars([record for record in caplog.records if record.name == "bustriage"][-1])
    assert (fields["operator.name"], fields["operator.reason"][:5]) == ("on.call@example.com", "INC-7")
    assert "hunter2" not in f"{fields}{letter.message.properties}"
