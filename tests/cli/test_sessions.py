"""`sessions list` and `sessions resume`, through the real SDK, against a running app."""

import asyncio
import json
import re
import signal
import threading
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from random import Random
from unittest.mock import Mock

import pytest

from bustriage.cli import connecting
from bustriage.messages.message import REASON
from bustriage.operations.changes.rounds import Rounds
from bustriage.operations.progress import StoppedError
from bustriage.pipeline.attempt import Received
from bustriage.sandbox.entity import BrokerError, Entity, Refusal
from bustriage.sandbox.indexing import endpoints_of
from tests.support.bank import table_down
from tests.support.operating import numbered, throttled


@pytest.fixture
def bank(open_bank):
    """Session a has applied 1, and holds 3 to 5 behind 2."""
    bank = open_bank()
    bank.broken = {2}
    bank.feed(5)
    return bank


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_resume_keeps_the_order_ahead_of_what_arrives_meanwhile(open_bank, kind):
    bank, copies = open_bank(kind), []
    bank.broken = {2, 31}
    bank.feed(30)
    bank.feed(2, "b")
    bank.broken = {31}

    def arrive_between_copies(path, message, *_):
        if "bustriage.replay" in message.properties and (copies.append(1) or len(copies) in (3, 25, 31)):
            bank.arrive()

    bank.before(bank.broker, "send", arrive_between_copies)
    result = bank.resume("--session a --json").json
    bank.feed(1)
    assert bank.applied == {"a": [*range(1, 31), 33, 34, 35, 36]}
    assert (result["moved"], result["outcome"]["cleared"], result["sessionsResumed"]) == (32, 32, 1)
    assert len(bank.letters) == 2


def forward_letters(bank, to):
    for entity in (bank.jobs, bank.jobs.dead_letters):
        entity.settings = replace(entity.settings, forward_dead_letters_to=to)


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_letters_that_were_forwarded_come_back_in_their_order(open_bank, monkeypatch, kind):
    monkeypatch.setattr(Received, "is_last_wait", True)
    monkeypatch.setattr(Received, "waits_until", property(Received.now))
    bank = open_bank(kind)
    central = bank.add_queue("central")
    forward_letters(bank, "central")
    bank.feed(2)
    assert (bank.applied, len(central)) == ({}, 2)
    assert f"'{bank.name}' forwards its dead letters" in bank.resume(code=2).stderr
    with monkeypatch.context() as stopped:
        stopped.setattr(Entity, "ready_sessions", lambda _: iter(()))
        bank.call(bank.arrive)
        bank.run(f"dlq resubmit {bank.name} --yes")
        forward_letters(bank, None)
    bank.feed(1)
    assert bank.applied == {}
    assert "Message m1 was sent back" in bank.run(f"sessions list {bank.name}").stdout
    bank.resume()
    assert (bank.applied, len(central), bank.letters) == ({"a": [1, 2, 3, 4]}, 0, set())


def die_unseen(bank):
    def arrive_and_expire():
        bank.arrive()
        token = bank.broker.receive(bank.jobs, "a").lock_token
        bank.broker.dead_letter(token, {REASON: "TTLExpiredException"})

    bank.call(arrive_and_expire)


@pytest.mark.parametrize("earlier_letters", [2, 9])
def test_a_letter_that_the_broker_forwarded_keeps_its_place_under_its_new_number(
    open_bank, monkeypatch, earlier_letters
):
    monkeypatch.setattr(Received, "is_last_wait", True)
    monkeypatch.setattr(Received, "waits_until", property(Received.now))
    bank = open_bank()
    bank.add_queue("central")
    bank.call(lambda: [bank.broker.send("central", numbered(100)) for _ in range(earlier_letters)])
    forward_letters(bank, "central")
    die_unseen(bank)
    bank.feed(1)
    bank.feed(1)
    with monkeypatch.context() as stopped:
        stopped.setattr(Entity, "ready_sessions", lambda _: iter(()))
        assert "1 died with no hold on their sessions" in bank.run("dlq resubmit jobs --yes").stdout
        forward_letters(bank, None)
    bank.feed(1)
    bank.resume()
    assert (bank.applied, bank.letters) == ({"a": [1, 2, 3, 4]}, set())


def take_the_first_letter(bank):
    bank.call(lambda: bank.broker.complete(bank.broker.receive(bank.jobs.dead_letters).lock_token))


@pytest.mark.parametrize("before", ["nothing", "an unanswered resume", "ids that are reused"])
def test_a_resume_does_not_go_on_unasked_without_a_letter_that_another_tool_took(bank, monkeypatch, before):
    if before == "an unanswered resume":
        with monkeypatch.context() as stopped:
            stopped.setattr(bank.jobs, "ready_sessions", lambda: iter(()))
            bank.resume("--wait-timeout 1", code=1)
        bank.feed(1, "b")
    for stored in bank.jobs.dead_letters if before == "ids that are reused" else ():
        properties = {**stored.message.properties, "bustriage.originalMessageId": "m2"}
        stored.message = replace(stored.message, properties=properties)
    take_the_first_letter(bank)
    assert "Message m2 that failed is not among its letters" in bank.run("sessions list jobs").stdout
    assert "waits for message m2, which is not among its letters" in bank.resume(code=1).stderr
    assert (bank.applied["a"], len(bank.letters)) == ([1], 3)
    assert "will be saved" not in bank.resume("--session a --skip -o saved").stdout
    assert (bank.applied["a"], bank.letters) == ([1, 3, 4, 5], set())


@pytest.mark.parametrize(
    ("option", "applied"), [("--skip", [1, 3, 4, 5]), ("--set body.fixed:=true", [1, 2, 3, 4, 5])]
)
def test_a_failed_letter_that_is_brought_back_can_be_skipped_or_repaired(bank, option, applied):
    bank.run("dlq export jobs --limit 1 -o saved")
    take_the_first_letter(bank)
    bank.run("dlq resubmit jobs --yes --from saved")
    bank.settle()
    bank.resume(option)
    assert (bank.applied["a"], bank.letters) == (applied, set())


@pytest.mark.parametrize("impostor", ["one of the same id", "one that expired", "that alone"])
def test_no_other_letter_is_taken_for_the_failed_one_that_is_gone(bank, impostor):
    if impostor == "one of the same id":
        for stored in bank.jobs.dead_letters:
            properties = {**stored.message.properties, "bustriage.originalMessageId": "m2"}
            stored.message = replace(stored.message, properties=properties)
        bank.run("dlq export jobs --where body.n=3 -o saved")
        take_the_first_letter(bank)
        take_the_first_letter(bank)
        bank.run("dlq resubmit jobs --yes --from saved")
        bank.settle()
    else:
        die_unseen(bank)
        for _ in range(4 if impostor == "that alone" else 1):
            take_the_first_letter(bank)
    assert "waits for message m2, which is not among its letters" in bank.resume(code=1).stderr
    bank.resume("--session a --skip")
    expected = {"one of the same id": [1, 3, 4, 5], "that alone": [1, 6]}.get(impostor, [1, 3, 4, 5, 6])
    assert (bank.applied["a"], bank.letters) == (expected, set())


@pytest.mark.parametrize("before", ["nothing", "an interrupted resume"])
def test_a_subscriptions_hold_is_lifted_when_its_only_letter_is_gone(open_bank, monkeypatch, before):
    bank = open_bank("subscription")
    bank.broken = {1}
    bank.feed(1)
    if before != "nothing":
        with monkeypatch.context() as interrupted:
            interrupted.setattr(Rounds, "_next_round", Mock(side_effect=StoppedError))
            bank.resume("--skip", code=1)
    take_the_first_letter(bank)
    assert "Resumed 1 of 1" in bank.resume("--session a --skip").stdout
    bank.feed(1)
    assert (bank.applied, bank.letters) == ({"a": [2]}, set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_message_that_died_with_the_table_down_is_skipped_only_if_the_app_waits_for_it(
    open_bank, monkeypatch, kind
):
    bank = open_bank(kind)
    bank.broken = {1}
    bank.feed(1)
    take_the_first_letter(bank)
    with table_down(monkeypatch):
        bank.feed(2)
    assert "waits for message m1, which is not among its letters" in bank.resume(code=1).stderr
    said = bank.resume("--skip").stdout
    assert "If the app waits for an earlier one" in said and "This run dropped no letter" in said
    assert (bank.applied, bank.letters) == ({"a": [2, 3]}, set())
    # With none before it, it may well have failed in an earlier delivery.
    with table_down(monkeypatch):
        bank.feed(1)
    bank.feed(1)
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [2, 3, 5]}, set())


def test_a_plan_does_not_promise_to_drop_a_letter_that_may_not_be_the_awaited_one(open_bank):
    bank = open_bank()
    bank.broken = {1}
    bank.feed(1)
    assert "If the app waits" not in bank.resume("--skip --dry-run").stdout
    take_the_first_letter(bank)
    die_unseen(bank)
    assert "If the app waits for an earlier one" in bank.resume("--skip --dry-run").stdout


def test_a_resume_moves_no_message_to_another_session(bank):
    assert "keeps each message in its session" in bank.resume("--set system.session_id=b", code=2).stderr


def test_a_skip_is_refused_if_it_may_be_meant_for_a_session_whose_letter_is_gone(bank):
    bank.broken.add(bank.sent + 1)
    bank.feed(1, "b")
    take_the_first_letter(bank)
    letters = bank.letters
    assert "2 sessions" in bank.resume("--skip", code=2).stderr
    assert bank.letters == letters


def test_receipts_that_outlive_their_hold_are_not_reported_as_one(bank, monkeypatch):
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume("--skip", code=1)
    said = bank.run("status").stdout
    assert ("is held" in said, "To finish the resume: bustriage sessions resume" in said) == (False, True)
    bank.resume()
    assert bank.letters == set()


def test_a_skip_that_was_interrupted_is_finished_though_a_later_letter_has_failed_too(open_bank):
    def interrupt(token):
        if bank.broker._locked(token)[1].message.message_id == "m2":
            signal.raise_signal(signal.SIGINT)

    bank = open_bank()
    bank.broken = {2}
    bank.feed(2)
    die_unseen(bank)
    with pytest.MonkeyPatch.context() as bank._monkeypatch:
        bank.before(bank.broker, "complete", interrupt)
        bank.resume("--skip", code=130)
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [1, 3]}, set())


def test_a_filtered_export_is_sent_without_complaint_about_the_rows_that_it_leaves_out(bank):
    bank.run("dlq export jobs -o saved")
    take_the_first_letter(bank)
    assert "Sent 1 of 1." in bank.run("dlq resubmit jobs --yes --from saved --message-id m2").stdout


@pytest.mark.parametrize("receipt", ["is still there", "is gone"])
def test_a_receipt_in_an_export_is_left_out(open_bank, monkeypatch, receipt):
    bank = open_bank()
    bank.broken = {1}
    bank.feed(1)
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Rounds, "_next_round", Mock(side_effect=StoppedError))
        bank.resume(code=1)
    bank.run("dlq export jobs -o saved")
    for _ in range(2 if receipt == "is gone" else 1):
        take_the_first_letter(bank)
    said = bank.run("dlq resubmit jobs --yes --from saved").stdout
    assert ("Sent 1 of 1." in said, "receipts of a resume" in said) == (True, True)


def test_a_session_whose_first_failure_comes_during_a_resume_is_not_said_to_be_held_again(open_bank):
    def arrive_ahead_of_the_closing(path, message, *_):
        if "bustriage.replay" in message.properties:
            bank.arrive()

    bank = open_bank()
    bank.broken = {1}
    bank.before(bank.broker, "send", arrive_ahead_of_the_closing)
    assert "Session a is now held, by message m1" in bank.resume("--session a", code=1).stderr


def test_the_messages_of_an_unanswered_resume_are_not_counted_as_waiting_behind(bank, monkeypatch):
    monkeypatch.setattr(bank.jobs, "ready_sessions", lambda: iter(()))
    bank.resume("--wait-timeout 1", code=1)
    assert "with 3 behind" in bank.run("sessions list jobs").stdout


def test_letters_that_were_held_are_resubmitted_once_their_handler_lets_sessions_go_on(bank, monkeypatch):
    # As after a deployment with after_dead_letter="continue".
    monkeypatch.setitem(vars(endpoints_of(bank.app)[0]), "holds_sessions", False)
    bank.broken = set()
    assert "`dlq resubmit` in the app's folder" in bank.resume(code=1).stderr
    assert (bank.applied, len(bank.letters)) == ({"a": [1]}, 4)
    monkeypatch.setattr(connecting, "_app_at_hand", lambda target: (endpoints_of(bank.app), []))
    assert "Held: 0" in bank.run("sessions list jobs").stdout
    bank.run("dlq resubmit jobs --yes")
    bank.settle()
    assert (bank.applied, len(bank.letters)) == ({"a": [1, 2, 3, 4, 5]}, 0)


def test_every_report_shows_the_cause_and_how_many_wait(bank):
    line = "Session a is held, with 3 behind. Message m2: PERMANENT_VALIDATION"
    for command in ("sessions list jobs", "status", "find m4"):
        assert line in bank.run(command).stdout, command
    assert "bustriage sessions resume jobs" in bank.run("status").stdout
    groups = bank.run("dlq groups jobs --json").json
    assert [(each["category"], each["count"]) for each in groups] == [
        ("PERMANENT_VALIDATION", 1),
        ("SESSION_HELD", 3),
    ]


def test_a_failing_session_is_shown_with_its_error(open_bank, monkeypatch):
    monkeypatch.setenv("AzureFunctionsJobHost__functionTimeout", "00:00:02")
    bank = open_bank()
    bank.broken, bank.error = {1}, throttled
    bank.call(lambda: [bank.arrive() for _ in range(3)])
    while not bank.call(lambda: next(iter(bank.jobs)).failed_deliveries):
        threading.Event().wait(0.05)
    (session,) = bank.run("status --json").json[0]["sessions"]
    assert (session["state"], session["behind"], "Slow down" in session["cause"]) == ("failing", 2, True)


def test_a_repair_and_a_skip_touch_only_the_message_that_failed(bank):
    bank.broken = {2, 4}
    again = bank.resume("--set body.fixed=1", code=1)
    assert "Session a is held again, by message m4" in again.stderr
    assert "2 cleared, 1 failed again, 1 still waiting, 0 not seen" in again.stdout
    bank.feed(1)
    assert "Resumed 1 of 1 session." in bank.resume("--skip -o skipped").stdout
    assert json.loads(Path("skipped").read_text())["properties"]["bustriage.originalMessageId"] == "m4"
    assert (bank.applied, bank.letters) == ({"a": [1, 2, 3, 5, 6]}, set())


@pytest.mark.parametrize("command", ["resubmit", "discard"])
def test_the_dlq_commands_leave_a_held_session_alone(bank, command):
    refused = bank.run(f"dlq {command} jobs --yes", code=1)
    assert ("sessions resume" in refused.stderr, len(bank.letters)) == (True, 4)


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_hold_whose_letters_another_tool_removed_can_be_lifted(open_bank, kind):
    bank = open_bank(kind)
    bank.broken = {2}
    bank.feed(5)
    bank.call(
        lambda: [
            bank.broker.complete(bank.broker.receive(bank.jobs.dead_letters).lock_token) for _ in range(4)
        ]
    )
    bank.resume("--session a")
    bank.feed(1)
    assert (bank.applied, bank.letters) == ({"a": [1, 6]}, set())


def test_nothing_is_moved_or_claimed_while_the_app_is_stopped_and_a_rerun_still_skips(bank, monkeypatch):
    with monkeypatch.context() as stopped:
        stopped.setattr(bank.jobs, "ready_sessions", lambda: iter(()))
        result = bank.resume("--skip --wait-timeout 1 --json", code=1).json
        assert (result["moved"], result["sessionsResumed"], len(bank.letters)) == (0, 0, 4)
    bank.feed(1)
    bank.resume("--skip")
    assert (bank.applied, bank.letters) == ({"a": [1, 3, 4, 5, 6]}, set())


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_letter_that_the_app_has_not_heard_of_is_not_overtaken_as_it_is_resumed(open_bank, kind):
    bank = open_bank(kind)

    def expire_the_first():
        bank.arrive()
        bank.broker.dead_letter(
            bank.broker.receive(bank.jobs, "a").lock_token, {REASON: "TTLExpiredException"}
        )

    def arrive_ahead_of_its_copy(path, message, *_):
        if message.body.startswith(b'{"n": 1,') and "bustriage.replay" in message.properties:
            # It is delivered only once the letter is gone.
            bank.jobs.locked_sessions.add("a"), bank.retry.locked_sessions.add("a")
            bank.arrive()

    def deliver_once_it_is_gone(token):
        if bank.broker._locked(token)[0] is bank.jobs.dead_letters:
            bank.jobs.locked_sessions.clear(), bank.retry.locked_sessions.clear()
            asyncio.get_running_loop().call_soon(bank.broker._notify)

    bank.call(expire_the_first)
    bank.before(bank.broker, "send", arrive_ahead_of_its_copy)
    bank.before(bank.broker, "complete", deliver_once_it_is_gone)
    bank.resume()
    bank.settle()
    assert bank.applied == {"a": [1, 2]}


@pytest.mark.parametrize("option", ["--skip", "--set body.fixed=1"])
def test_a_rerun_leaves_a_newcomer_that_failed_alone(bank, option):
    def interrupt(path, message, *_):
        if re.fullmatch(r"\[\d+,\d+,true]", message.properties.get("bustriage.replay", "")):
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as bank._monkeypatch:
        bank.before(bank.broker, "send", interrupt)
        bank.resume(option, code=130)
    bank.settle()
    assert "Held: 0" in bank.run("sessions list jobs").stdout
    bank.broken = {6}
    bank.feed(2)
    assert "skips or changes nothing" in bank.resume(option, code=1).stdout
    assert bank.applied["a"][-1] == 5


def test_a_rerun_skips_nothing_in_a_session_that_has_failed_since(bank):
    def interrupt(path, message, *_):
        if re.fullmatch(r"\[\d+,\d+,true]", message.properties.get("bustriage.replay", "")):
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as bank._monkeypatch:
        bank.before(bank.broker, "send", interrupt)
        bank.resume("--skip", code=130)
    bank.settle()
    bank.broken = {6}
    bank.feed(2, "b")
    bank.broken = set()
    assert "session a was not finished" in bank.resume("--skip", code=2).stderr
    assert "b" not in bank.applied


def test_a_resume_keeps_its_locks_on_one_queue_while_it_waits_for_anothers_on_the_next(open_bank):
    bank = open_bank("subscription")
    bank.broken = {1}
    bank.feed(2)
    bank.resume(code=1)
    bank.feed(1)
    bank.broken, seen, own = set(), set(), bank.jobs.dead_letters
    own.settings = replace(own.settings, lock_duration=timedelta(seconds=18))
    anothers = bank.call(lambda: bank.broker.receive(bank.retry.dead_letters).lock_token)

    def let_go_at_a_renewal(token):
        # The first is the broker's own, as it hands the letter over.
        if token in seen and bank.broker._locked(token)[0] is own and bank.broker.is_locked(anothers):
            bank.broker.lose_lock(anothers)
        seen.add(token)

    bank.before(bank.broker, "renew", let_go_at_a_renewal)
    bank.resume()
    assert (bank.applied, bank.letters) == ({"a": [1, 2, 3]}, set())


def test_a_resume_that_reaches_its_end_in_spite_of_ctrl_c_does_not_exit_as_interrupted(bank, monkeypatch):
    end = Rounds._end
    monkeypatch.setattr(Rounds, "_end", lambda *given: signal.raise_signal(signal.SIGINT) or end(*given))
    bank.broken = {4}
    assert "held again, by message m4" in bank.resume("--skip", code=1).stderr


@pytest.mark.parametrize(("seed", "kind"), [(0, "queue"), (1, "queue"), (2, "subscription")])
def test_interrupted_resumes_apply_each_message_once_and_in_order(open_bank, seed, kind):
    bank, random = open_bank(kind), Random(seed)
    bank.broken = {2, 30}
    bank.feed(50)
    troubles = [0]

    def trouble(*arguments):
        is_the_commands = "bustriage.replay" in getattr(arguments[-1], "properties", ()) or (
            len(arguments) == 1 and bank.broker._locked(arguments[0])[0].dead_letters is None
        )
        if is_the_commands and troubles[0] < 4 and random.random() < 0.06:
            troubles[0] += 1
            bank.arrive()
            if random.random() < 0.5:
                raise BrokerError(Refusal.FORBIDDEN, "no")
            signal.raise_signal(signal.SIGINT)

    for method in ("send", "complete"):
        bank.before(bank.broker, method, trouble)
    for run in range(12):
        bank.broken = {30} if run < 2 else set()
        bank.resume(code=None)
        assert bank.applied["a"] == list(range(1, len(bank.applied["a"]) + 1))
        bank.settle()
        if not bank.letters:
            break
    bank.feed(1)
    assert (bank.applied["a"], troubles[0] > 1) == (list(range(1, bank.sent + 1)), True)


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_session_that_was_held_again_is_released_by_the_next_resume(open_bank, kind):
    bank = open_bank(kind)
    bank.broken = {1}
    bank.feed(2)
    bank.resume(code=1)
    assert "resubmit" not in bank.resume("--skip").stdout
    bank.feed(1)
    assert (bank.applied, bank.letters) == ({"a": [2, 3]}, set())


def test_a_session_that_was_never_held_is_not_reported_as_resumed(bank, monkeypatch):
    with monkeypatch.context() as stopped:
        stopped.setattr(bank.jobs, "ready_sessions", lambda: iter(()))
        bank.resume("--session typo --wait-timeout 1", code=1)
    bank.feed(1, "b")
    for _ in range(2):
        result = bank.resume("--session typo", code=1)
        assert ("Session typo was not held" in result.stderr, len(bank.letters)) == (True, 4)


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_resume_without_an_answer_tells_a_stopped_app_from_another_resume(open_bank, kind, monkeypatch):
    def answer_and_take_it(*_):
        for stored in [*bank.retry][1:]:
            bank.retry.remove(stored)

    bank = open_bank(kind)
    bank.broken = {1}
    bank.feed(2)
    monkeypatch.setattr(bank.retry, "ready_sessions", lambda: iter(()))
    assert "The app is stopped" in bank.resume("--skip --wait-timeout 1", code=1).stderr
    bank.before(bank.broker, "receive", answer_and_take_it)
    problem = bank.resume("--skip --wait-timeout 1", code=1).stderr
    assert ("Someone else took" in problem, "again" in problem) == (True, False)


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_an_interrupted_skip_that_is_run_again_drops_no_second_message(open_bank, kind):
    bank, copies = open_bank(kind), []
    bank.broken = {1, 3}
    bank.feed(10)

    def interrupt(path, message, *_):
        if "bustriage.replay" in message.properties and (copies.append(1) or len(copies) == 4):
            signal.raise_signal(signal.SIGINT)

    bank.before(bank.broker, "send", interrupt)
    bank.resume("--skip", code=130)
    bank.settle()
    assert "with 7 behind" in bank.run(f"sessions list {bank.name}").stdout
    again = bank.resume("--skip", code=1)
    assert (f"8 from '{bank.name}'" in again.stdout, "held again, by message m3" in again.stderr) == (
        True,
        True,
    )
    bank.resume("--skip -o second")
    assert bank.applied == {"a": [2, *range(4, 11)]}


def test_a_rerun_that_finds_everything_sent_says_why_it_counts_nothing(bank, monkeypatch):
    bank.broken = set()
    with monkeypatch.context() as cut_short:
        cut_short.setattr(Rounds, "_end", Mock(side_effect=StoppedError))
        bank.resume(code=None)
    said = bank.resume().stdout
    assert ("An earlier resume was not finished" in said, "Outcome" in said) == (True, False)
    assert (bank.applied, bank.letters) == ({"a": [1, 2, 3, 4, 5]}, set())
