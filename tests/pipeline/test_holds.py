"""After a dead letter, the rest of its session is parked. tests/cli/test_sessions.py resumes them."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest

from bustriage import Category, ConfigurationError, MessageProcessingError
from bustriage.messages.message import Message
from bustriage.ports import active_clock
from bustriage.sandbox.ports import BrokerPeeker
from tests.support import app_for, sandbox_for
from tests.support.rig import Rig, rig_for

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)


class Account:
    def __init__(self, instances=4, **options):
        self.calls, self.hooks = [], []
        app = app_for(
            self.apply, sessions=True, on_dead_letter=lambda b, c, f: self.hooks.append(b), **options
        )
        self.rig = Rig(app, instances=instances)

    async def apply(self, body: str):
        self.calls.append(body)
        if "slow" in body:
            await active_clock.get().sleep(8 * MINUTE)
        if "bad" in body:
            raise MessageProcessingError(Category.PERMANENT_VALIDATION, "No such account")

    def send(self, *bodies, **options):
        return [self.rig.send("jobs", b, session_id=b[0], message_id=b, **options)[0] for b in bodies]


def reasons(results):
    return [result.dead_letter and result.dead_letter.reason for result in results]


def test_later_messages_are_parked_for_ever_and_other_sessions_go_on():
    account = Account()
    results = account.send("a1", "a2 bad", "a3", "b1")
    account.rig.run()
    account.rig.host.instances.restart()
    results += account.send("a4", "b2", after=timedelta(days=3000))
    account.rig.run()
    assert reasons(results) == [None, "PERMANENT_VALIDATION", "SESSION_HELD", None, "SESSION_HELD", None]
    assert (sorted(account.calls), account.hooks) == (["a1", "a2 bad", "b1", "b2"], ["a2 bad"])
    assert "It was parked behind message a2 bad of its session" in results[4].dead_letter.description
    assert [(record.step, record.level) for record in results[2].records] == [("PARK", 20)]


def test_they_go_on_if_that_is_asked_for():
    account = Account(after_dead_letter="continue")
    results = account.send("a1 bad", "a2")
    account.rig.run()
    assert reasons(results) == ["PERMANENT_VALIDATION", None]
    with pytest.raises(ConfigurationError, match="for sessions=True"):
        sandbox_for(lambda body: None, after_dead_letter="hold")


def test_a_letter_that_the_broker_makes_after_crashes_holds_its_session():
    account = Account()
    account.send("a1")
    account.rig.host.crashes = 10
    account.rig.run()
    # So that only the table can tell.
    account.rig.host.broker.entity("jobs").dead_letters.peek = lambda *_: []
    account.send("a2")
    account.rig.run()
    assert account.calls == ["a1"] * 10


def test_a_short_outage_of_the_table_only_delays_a_message():
    account = Account()
    account.rig.host.table.is_up = False
    (result,) = account.send("a1")
    account.rig.run(20 * MINUTE)
    assert account.calls == []
    account.rig.host.table.is_up = True
    account.rig.run(MINUTE)
    assert (result.completed, account.calls) == (True, ["a1"])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_letter_that_died_while_the_table_was_down_is_found_in_the_dead_letter_queue(restarts):
    account = Account()
    account.send("a1")
    account.rig.run()
    account.rig.host.table.is_up = False
    results = account.send("a2")
    account.rig.run()
    account.rig.host.table.is_up = True
    if restarts:
        account.rig.host.instances.restart()
    results += account.send("a3", "b1")
    account.rig.run()
    assert reasons(results) == ["TRANSIENT_RESOURCE", "SESSION_HELD", None]
    assert (account.calls, account.hooks) == (["a1", "b1"], [])


def send_unreadable(account, session):
    account.rig.host.send("jobs", Message(body=b"", amqp_body=("value", "text"), session_id=session))


def send_expired(account, session):
    account.send(f"{session} expires", time_to_live=SECOND)
    account.rig.host.clock.skip_to(account.rig.now + 2 * SECOND)


@pytest.mark.parametrize("send_unseen", [send_unreadable, send_expired])
@pytest.mark.parametrize("earlier", [["a1"], ["b1"], ["c1 bad", "a1", "c2"]], ids=str)
def test_a_message_that_never_reached_the_app_holds_its_session_at_once(send_unseen, earlier):
    account = Account(instances=1)
    account.send(*earlier)
    account.rig.run()
    send_unseen(account, "a")
    results = account.send("a3", "b2")
    account.rig.run()
    assert reasons(results) == ["SESSION_HELD", None]


def test_one_that_was_still_active_when_other_letters_were_searched_holds_its_session_too():
    account = Account(instances=1)
    account.send("a1 slow")
    send_unreadable(account, "a")
    results = account.send("a3")
    for n in range(3):
        account.send(f"c{n} bad", f"{n} goes on", after=(n + 1) * 2 * MINUTE)
    account.rig.run()
    assert reasons(results) == ["SESSION_HELD"]


@pytest.mark.parametrize("is_backlog", [False, True])
def test_other_sessions_letters_are_not_read_again_for_each_message(is_backlog):
    def peeked(count):
        account, read = Account(instances=1), []
        for entity in (jobs := account.rig.host.broker.entity("jobs"), jobs.dead_letters):
            entity.peek = lambda *a, peek=entity.peek: read.extend(page := peek(*a)) or page
        account.send("a1 slow", "a2", "c bad")
        for n in range(count):
            session = chr(0x100 + (n % (count // 5) if is_backlog else n))
            account.send(f"c{n}", f"{session}{n}", after=None if is_backlog else n * SECOND / 2)
        assert sum(result.completed for result in account.rig.run()) == count + 2
        return len(read)

    assert peeked(600) < 5 * peeked(150)


def test_a_message_waits_while_the_dead_letters_cannot_be_read(monkeypatch):
    account = Account()
    account.send("a1", "b1")
    account.rig.run()
    with monkeypatch.context() as patch:
        patch.setattr(BrokerPeeker, "peek", AsyncMock(side_effect=RuntimeError("Internal error")))
        (result,) = account.send("a2")
        account.rig.run(10 * MINUTE)
    assert "a2" not in account.calls and "dead-letter queue cannot be read" in result.records[0].summary
    account.rig.run()
    assert result.completed


HIDING = {"partitioned": {"partitioned": True}, "forwards": {"forward_dead_letters_to": "central"}}


def hide_letters(account, **settings):
    broker = account.rig.host.broker
    if "central" not in broker:
        broker.add_queue("central")
    for entity in (jobs := broker.entity("jobs"), jobs.dead_letters):
        entity.settings = replace(entity.settings, **settings)


@pytest.mark.parametrize("how", HIDING)
def test_no_session_runs_where_an_unseen_letter_could_be_overtaken(how, caplog):
    account = Account()
    hide_letters(account, **HIDING[how])
    (result,) = account.send("a1")
    account.rig.run(SECOND)
    assert how in caplog.text and 'after_dead_letter="continue"' in caplog.text
    account.rig.run()
    assert (account.calls, account.hooks) == ([], [])
    assert result.records[-1].failure.category is Category.PERMANENT_CONFIGURATION


@pytest.mark.parametrize("how", HIDING)
def test_sessions_that_may_go_on_run_on_such_an_entity(how):
    account = Account(after_dead_letter="continue")
    hide_letters(account, **HIDING[how])
    account.send("a1 bad", "a2")
    account.rig.run()
    assert account.calls == ["a1 bad", "a2"]


@pytest.mark.parametrize(("forwarded", "calls"), [(0, ["a1", "a2"]), (1, [])])
def test_once_forwarding_stops_a_session_goes_on_unless_a_letter_of_it_was_forwarded(forwarded, calls):
    account = Account()
    hide_letters(account, forward_dead_letters_to="central")
    account.send("a1", "a2")
    account.rig.run(10 * MINUTE)
    while len(account.rig.waiting("central")) < forwarded:
        account.rig.run(10 * MINUTE)
    hide_letters(account, forward_dead_letters_to=None)
    account.rig.run()
    assert account.calls == calls


def test_an_entity_of_the_same_name_in_another_namespace_has_its_own_holds():
    account, other = Account(), Account()
    vars(other.rig.host.triggers[0].endpoint)["connection"] = "OtherNamespace"
    other.rig.host.table.rows = account.rig.host.table.rows
    other.send("b1", "b2")
    other.rig.run()
    account.send("a1 bad")
    account.rig.run()
    results = other.send("a1")
    other.rig.run()
    assert reasons(results) == [None]


def test_a_hold_does_not_outlive_an_entity_that_is_made_anew():
    account, anew = Account(), Account()
    account.send("a1 bad", "a2")
    account.rig.run()
    anew.rig.host.table.rows = account.rig.host.table.rows
    results = anew.send("a1", "a2", "a3", after=MINUTE)
    anew.rig.run()
    assert reasons(results) == [None] * 3


@pytest.mark.parametrize("sessions", ["a", "abc"])
def test_a_healthy_message_costs_one_round_trip(sessions, monkeypatch):
    account, peek = Account(instances=1), BrokerPeeker.peek
    host = account.rig.host

    async def slow_peek(*arguments, **options):
        await host.clock.sleep(SECOND)
        return await peek(*arguments, **options)

    account.send("z1")
    account.rig.run()
    monkeypatch.setattr(BrokerPeeker, "peek", slow_peek)
    host.table.latency, host.table.requests, host.broker.operations["peek"] = SECOND, 0, 0
    began = account.rig.now
    results = account.send(*(f"{session}{n}" for n in range(20) for session in sessions))
    account.rig.run()
    assert max(result.records[0].started_at for result in results) - began == 20 * SECOND
    assert host.table.requests == len(results)
    # None is needed where a message follows its session's last without a gap.
    assert host.broker.operations["peek"] <= (1 if sessions == "a" else len(results))


@pytest.mark.parametrize("seconds", [5, 400])
def test_a_session_that_is_busy_for_two_hours_loses_no_lock(seconds):
    async def handler(body: int):
        await active_clock.get().sleep(timedelta(seconds=seconds))

    rig = rig_for(handler, sessions=True)
    for n in range(7200 // seconds):
        rig.send("jobs", n, session_id="s")
    assert {(r.completed, len(r.records), r.records[0].lock_lost) for r in rig.run()} == {(True, 1, False)}
