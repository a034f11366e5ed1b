"""After a dead letter, the rest of its session is parked. tests/cli/test_sessions.py resumes them."""

from datetime import timedelta

import pytest

from bustriage import Category, ConfigurationError, MessageProcessingError
from bustriage.ports import active_clock
from tests.support import app_for, sandbox_for
from tests.support.rig import Rig, rig_for

MINUTE = timedelta(minutes=1)


class Account:
    def __init__(self, **options):
        self.calls, self.hooks = [], []
        app = app_for(
            self.apply, sessions=True, on_dead_letter=lambda b, c, f: self.hooks.append(b), **options
        )
        self.rig = Rig(app, instances=4)

    def apply(self, body: str):
        self.calls.append(body)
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
    assert "It waits for message a2 bad of its session" in results[4].dead_letter.description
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


def test_a_message_that_expired_unseen_holds_its_session():
    account = Account()
    account.send("a1", time_to_live=MINUTE)
    account.rig.host.clock.skip_to(account.rig.now + 60 * MINUTE)
    results = account.send("a2")
    account.rig.run()
    assert reasons(results) == ["SESSION_HELD"]


def test_a_hold_does_not_outlive_an_entity_that_is_made_anew():
    account, anew = Account(), Account()
    account.send("a1 bad", "a2")
    account.rig.run()
    anew.rig.host.table.rows = account.rig.host.table.rows
    results = anew.send("a1", "a2", "a3", after=MINUTE)
    anew.rig.run()
    assert reasons(results) == [None] * 3


def test_a_healthy_message_costs_one_request():
    costs = []
    for after in ("hold", "continue"):
        account = Account(after_dead_letter=after)
        account.send(*(f"{session}{n}" for session in "abc" for n in range(100)))
        account.rig.run()
        costs.append(account.rig.host.table.requests + account.rig.host.broker.operations.total())
    # And each of the four instances looks once whether the dead letters have been compared.
    assert 300 <= costs[0] - costs[1] <= 300 + 4 * 4


@pytest.mark.parametrize("seconds", [5, 400])
def test_a_session_that_is_busy_for_two_hours_loses_no_lock(seconds):
    async def handler(body: int):
        await active_clock.get().sleep(timedelta(seconds=seconds))

    rig = rig_for(handler, sessions=True)
    for n in range(7200 // seconds):
        rig.send("jobs", n, session_id="s")
    assert {(r.completed, len(r.records), r.records[0].lock_lost) for r in rig.run()} == {(True, 1, False)}
