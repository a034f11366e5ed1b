"""A resume that comes to a message which is too large to send, and what the commands say afterwards."""

import logging
from functools import partial
from unittest.mock import Mock

import pytest

from bustriage.messages.message import REASON
from bustriage.operations.changes.asking import Asking
from bustriage.operations.changes.rounds import Rounds
from bustriage.operations.progress import StoppedError
from tests.support.bank import table_down
from tests.support.operating import numbered

MAY_BE_SPARED = (
    "skip or repair of another message in this session, message {} is not saved, dropped or changed"
)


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
    remove_by_another_tool(bank, lambda message: message.properties.get("bustriage.stopReason"))
    assert "that failed is not among its letters" in bank.run("sessions list jobs").stdout
    refusal = bank.resume("--set properties.a=short", code=1)
    assert "waits for message m1" in refusal.stderr and "is gone is left as it is" in refusal.stdout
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


def remove_by_another_tool(bank, is_chosen):
    def remove():
        for queue in {bank.jobs.dead_letters, bank.retry.dead_letters}:
            for letter in list(iter(partial(bank.broker.receive, queue), None)):
                settle = bank.broker.complete if is_chosen(letter.message) else bank.broker.release
                settle(letter.lock_token)

    bank.call(remove)


def listed(bank):
    (session,) = bank.run(f"sessions list {bank.name} --json").json
    return session["messageId"], session["behind"], session["cause"]


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_stop_is_reported_on_four_instances_after_a_restart_and_with_the_table_down(
    open_bank, monkeypatch, kind
):
    bank = with_a_full_message_second(open_bank(kind, instances=4))
    bank.broken = set()
    assert "cannot go on past message m2" in bank.resume(code=1).stderr
    bank.call(bank.host.instances.restart)
    bank.feed(1)
    stuck = "Message m2 could not be sent again, so it has to be repaired or skipped"
    assert listed(bank) == ("m2", 2, stuck)
    with table_down(monkeypatch):
        bank.feed(1)
        assert listed(bank) == ("m2", 3, stuck)
        plan = bank.resume("--skip --dry-run").stdout
        assert (stuck in plan, "was not finished" in plan) == (True, False)
        assert "could not store the hold" in bank.resume("--skip", code=1).stderr
        assert listed(bank) == ("m2", 3, f"A resume is not finished, so this may be old. {stuck}")
    bank.call(bank.host.instances.restart)
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [1, 3, 4, 5]}, set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_without_the_receipt_of_a_stop_the_cause_is_not_known_until_the_next_resume(open_bank, kind):
    bank = with_a_full_message_second(open_bank(kind))
    bank.broken = set()
    bank.resume(code=1)
    bank.settle()
    remove_by_another_tool(bank, lambda message: message.subject == "stopped")
    name, behind, cause = listed(bank)
    assert (name, behind, cause.startswith("What it waits for is not known")) == (None, 2, True)
    result = bank.resume("--skip", code=1)
    assert "none is skipped" in result.stdout and "cannot go on past message m2" in result.stderr
    assert listed(bank)[:2] == ("m2", 1)
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [1, 3]}, set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
@pytest.mark.parametrize("receipt", ["of a stop", "of an interrupted resume"])
def test_a_resume_does_not_go_on_unasked_when_only_a_receipt_is_left(open_bank, monkeypatch, kind, receipt):
    bank = with_a_full_message_second(open_bank(kind))
    bank.broken, awaited = set(), "m2" if receipt == "of a stop" else "m1"
    with monkeypatch.context() as interrupted:
        if receipt != "of a stop":
            interrupted.setattr(Rounds, "_replay", Mock(side_effect=StoppedError))
        bank.resume(code=1)
    bank.settle()
    remove_by_another_tool(bank, lambda message: message.properties[REASON] != "SESSION_RECEIPT")
    for _ in range(2):
        assert f"Message {awaited} that failed is not among its letters" in listed(bank)[2]
        assert f"waits for message {awaited}, which is not among" in bank.resume(code=1).stderr
    bank.resume("--skip")
    bank.feed(1)
    assert (bank.applied["a"][-1], bank.letters) == (4, set())


@pytest.mark.parametrize("is_last", [False, True])
def test_a_letter_too_full_to_say_that_it_was_parked_is_not_taken_for_the_cause(open_bank, is_last):
    bank = with_a_full_message_second(open_bank(), 32_750)
    gone = ("m1", "m3") if is_last else ("m1",)
    remove_by_another_tool(bank, lambda message: message.message_id in gone)
    assert listed(bank)[2].startswith("What it waits for is not known")


@pytest.mark.parametrize("left", ["the receipt of the stop", "that of a refusal"])
def test_a_letter_that_is_brought_back_after_a_stop_can_be_skipped(open_bank, monkeypatch, left):
    bank = with_a_full_message_second(open_bank())
    bank.broken = set()
    bank.resume(code=1)
    bank.settle()
    bank.run("dlq export jobs --where body.n=2 -o saved")
    if left == "that of a refusal":
        with monkeypatch.context() as interrupted:
            interrupted.setattr(Rounds, "_next_round", Mock(side_effect=StoppedError))
            bank.resume(code=1)
    remove_by_another_tool(bank, lambda message: message.properties[REASON] != "SESSION_RECEIPT")
    if left == "that of a refusal":
        remove_by_another_tool(bank, lambda message: message.subject == "stopped")
        assert "waits for message m2" in bank.resume(code=1).stderr
    bank.run("dlq resubmit jobs --yes --from saved --set properties.a=short")
    bank.settle()
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [1]}, set())


@pytest.mark.parametrize(
    ("kind", "option"), [("queue", "--skip"), ("subscription", "--skip"), ("queue", "--set body.fixed=true")]
)
def test_a_rerun_acts_on_no_second_message_though_the_receipts_are_gone(open_bank, monkeypatch, kind, option):
    bank = open_bank(kind, instances=4)
    bank.broken = {1, 2}
    bank.feed(3)
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume(option, code=1)
    remove_by_another_tool(bank, lambda message: message.properties[REASON] == "SESSION_RECEIPT")
    bank.call(bank.host.instances.restart)
    assert MAY_BE_SPARED.format("m2") in " ".join(bank.resume(f"{option} --dry-run --json").json["notes"])
    again = bank.resume(f"{option} -o second --json", code=1).json
    assert (again["changed"], again["file"]) == (0, None)
    assert "held again, by message m2" in again["problems"][-1]
    assert "skipped or changed nothing" in " ".join(again["notes"])
    assert f"This run {'dropped' if option == '--skip' else 'changed'} no letter." in again["notes"]
    assert len(bank.letters) == 2
    bank.resume(f"{option} -o second")
    assert (bank.applied, bank.letters) == ({"a": [3] if option == "--skip" else [1, 2, 3]}, set())


def test_a_rerun_of_a_skip_does_not_go_on_without_a_second_message_that_is_gone(open_bank, monkeypatch):
    bank = open_bank()
    bank.broken = {1, 2}
    bank.feed(3)
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume("--skip", code=1)
    remove_by_another_tool(bank, lambda message: message.properties[REASON] != "SESSION_HELD")
    refusal = bank.resume("--skip", code=1)
    assert "waits for message m2" in refusal.stderr and "began with another message" in refusal.stdout
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [3]}, set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
@pytest.mark.parametrize("second", ["was parked", "came later"])
def test_nor_does_it_when_every_letter_is_gone(open_bank, monkeypatch, kind, second):
    bank = open_bank(kind)
    bank.broken = {1, 2}
    bank.feed(2 if second == "was parked" else 1)
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume("--skip --session a", code=1)
    bank.feed(second == "came later")
    remove_by_another_tool(bank, lambda _: True)
    plan = bank.resume("--skip --session a --dry-run").stdout
    assert "unfinished skip or repair of another message in this session, the session goes on waiting" in plan
    assert "waits for message m2" in bank.resume("--skip --session a", code=1).stderr
    bank.feed(1)
    assert bank.applied == {}
    bank.resume("--skip --session a")
    assert (bank.applied, bank.letters) == ({"a": [3]}, set())


def leave_the_app_at_work(bank, monkeypatch, option="--skip"):
    """A resume is interrupted and loses its receipts. The app holds up its copies until another asks."""
    bank.broken, asks = {1}, []
    bank.feed(3)
    ask = Asking.ask

    async def ask_and_stop(asking, message):
        await ask(asking, message)
        asks.append(message)
        if len(asks) == 2:
            asking.answered = Mock(side_effect=StoppedError)
        elif len(asks) == 3:
            bank.call(bank.may_go_on.set)

    monkeypatch.setattr(Asking, "ask", ask_and_stop)
    bank.slow = {2}
    bank.resume(option, code=1)
    remove_by_another_tool(bank, lambda _: True)


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_rerun_spares_another_session_while_the_app_is_at_work(open_bank, monkeypatch, kind):
    bank = open_bank(kind, instances=4)
    leave_the_app_at_work(bank, monkeypatch)
    bank.broken = {4}
    bank.call(bank.arrive, "b")
    bank.wait_until(lambda: list(bank.jobs.dead_letters))
    assert "A resume of session a was not finished, and b is held too" in bank.resume("--skip", code=2).stderr
    bank.broken = set()
    assert "Sessions to resume: 2" in bank.resume().stdout
    assert (bank.applied, bank.letters) == ({"a": [2, 3], "b": [4]}, set())


def test_a_rerun_that_began_with_no_letters_ends_the_first_run(open_bank, monkeypatch):
    bank = open_bank()
    leave_the_app_at_work(bank, monkeypatch)
    bank.broken = {2}
    assert "is held again, by message m2" in bank.resume("--skip --session a", code=1).stderr
    bank.resume("--skip -o second")
    assert (bank.applied, bank.letters) == ({"a": [3]}, set())


def interrupt_a_change_and_hold_another_session(bank, monkeypatch, option):
    """The app finishes session a, whose receipts are then removed."""
    bank.broken = {1, 3}
    bank.feed(2)
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume(option, code=1)
    remove_by_another_tool(bank, lambda _: True)
    bank.call(bank.host.instances.restart)
    bank.feed(2, "b")


@pytest.mark.parametrize(("kind", "option"), [("queue", "--set body.fixed=true"), ("subscription", "--skip")])
def test_a_rerun_spares_another_session_though_nothing_shows_the_first(open_bank, monkeypatch, kind, option):
    bank = open_bank(kind, instances=4)
    interrupt_a_change_and_hold_another_session(bank, monkeypatch, option)
    assert "unfinished in another, nothing is moved" in bank.resume(f"{option} --dry-run").stdout
    assert "nothing is moved" not in bank.resume(f"{option} --dry-run --session b").stdout
    before = bank.letters
    with table_down(monkeypatch):
        assert "could not store the hold" in bank.resume(f"{option} -o second", code=1).stderr
    remove_by_another_tool(bank, lambda message: message.properties[REASON] == "SESSION_RECEIPT")
    refusal = bank.resume(f"{option} -o second", code=1).stderr
    assert "in session a. Resuming a ends it. Name one with --session" in refusal
    assert (bank.letters, "b" in bank.applied) == (before, False)
    bank.resume(f"{option} -o second --session b")
    assert (bank.applied["b"], bank.letters) == ([4] if option == "--skip" else [3, 4], set())


def test_a_skip_needs_no_session_named_once_the_interrupted_one_is_finished(open_bank, monkeypatch):
    bank = open_bank()
    interrupt_a_change_and_hold_another_session(bank, monkeypatch, "--skip")
    assert "Resumed 1 of 1 session" in bank.resume("--session a").stdout
    bank.settle()
    bank.resume("--skip -o second")
    assert (bank.applied, bank.letters) == ({"a": [2], "b": [4]}, set())


@pytest.mark.parametrize("options", ["", "--session a"])
def test_a_rerun_that_only_waits_for_the_app_says_that_the_session_is_resumed(
    open_bank, monkeypatch, options
):
    bank = open_bank()
    leave_the_app_at_work(bank, monkeypatch, "--set body.fixed=true")
    assert "Resumed 1 of 1 session" in bank.resume(options).stdout
    assert (bank.applied, bank.letters) == ({"a": [1, 2, 3]}, set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
@pytest.mark.parametrize("is_interrupted", [True, False])
def test_a_skip_is_over_when_its_command_ends_and_not_when_the_hold_is_lifted(
    open_bank, monkeypatch, kind, is_interrupted
):
    bank = open_bank(kind, instances=4)
    bank.broken = {1, 3}
    bank.feed(2)
    with monkeypatch.context() as interrupted:
        if is_interrupted:
            interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume("--skip", code=int(is_interrupted))
    remove_by_another_tool(bank, lambda _: True)
    bank.call(bank.host.instances.restart)
    bank.feed(2)
    if is_interrupted:
        assert "skipped or changed nothing" in bank.resume("--skip -o second", code=1).stdout
    bank.resume("--skip -o second")
    assert (bank.applied, bank.letters) == ({"a": [2, 4]}, set())


def test_the_log_does_not_take_the_end_of_a_skip_for_a_message_that_was_handled(open_bank, caplog):
    bank = open_bank()
    bank.broken = {1}
    bank.feed(1)
    with caplog.at_level(logging.DEBUG, "bustriage"):
        bank.resume("--skip")
        bank.settle()
    [completed] = [each for each in caplog.messages if "Completed" in each]
    assert "It was the end of a resume, and reached no handler" in completed
