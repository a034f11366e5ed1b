"""What canaries and `--wait` report, against the handler's own log."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from bustriage.operations.changes.watcher import Watcher
from tests.support.operating import DAY, invalid, mended, numbers, throttled

APP_WITH_A_TRIGGER = """
import azure.functions as func
app = func.FunctionApp()
@app.service_bus_queue_trigger("message", connection="ServiceBus", queue_name="{}")
def archive(message): ...
"""


def outcome(cleared=0, failed=0, waiting=0, not_seen=0):
    return {"cleared": cleared, "failedAgain": failed, "waiting": waiting, "notSeen": not_seen}


def without(message, name):
    return replace(message, properties={k: v for k, v in message.properties.items() if k != name})


def test_without_waiting_it_claims_only_to_have_sent(live):
    live.feed(3)
    text = live.run("dlq resubmit jobs --yes").stdout
    live.settle()
    assert (text.splitlines()[-1], "cleared" in text, len(live.dead)) == ("Sent 3 of 3.", False, 3)


def test_waiting_counts_each_fate_and_exits_with_0_only_if_all_are_cleared(live):
    live.feed(6)
    live.fault = lambda body: {0: invalid, 1: invalid, 2: throttled}.get(body["n"], mended)(body)
    text = live.run("dlq resubmit jobs --yes --wait", code=1).stdout
    assert "Outcome: 3 cleared, 3 failed again, 0 still waiting, 0 not seen." in text
    assert "2  PERMANENT_VALIDATION" in text
    assert (sorted(live.handled), numbers(live.dead), numbers(live.retry)) == ([3, 4, 5], [0, 1], [2])
    live.fault = mended
    assert live.run("retries release jobs --yes --wait --json").json["outcome"] == outcome(cleared=1)
    assert sorted(live.handled) == [2, 3, 4, 5]


def test_what_no_app_takes_is_not_cleared(idle):
    idle.bury(2)
    counts = idle.run("dlq resubmit jobs --yes --wait --wait-timeout 2 --json", code=1).json["outcome"]
    assert (counts["waiting"] + counts["notSeen"], len(idle.retry)) == (2, 2)


def test_one_that_someone_removes_before_it_is_due_is_not_cleared(idle):
    def postpone(stored):
        idle.broker.complete(idle.broker.receive(idle.retry).lock_token)
        later = replace(stored.message, message_id="later", scheduled_at=idle.broker.now() + DAY)
        idle.broker.send("jobs.retry", later)

    def meddle(*_):
        for stored in [idle.retry.get(number) for number in (1, 2) if idle.retry.get(number)]:
            if not stored.is_scheduled:
                postpone(stored)
            elif next(peeks) == 2:
                idle.broker.cancel_scheduled(idle.retry, stored.sequence_number)

    peeks = count()
    idle.bury(1)
    idle.before(idle.retry, "peek", meddle)
    text = idle.run("dlq resubmit jobs --yes --wait", code=1).stdout
    assert "0 cleared, 0 failed again, 0 still waiting, 1 not seen" in text
    assert "before they were due" in text


def test_nothing_is_cleared_while_someone_is_seen_to_remove_dead_letters(idle):
    def die():
        idle.broker.dead_letter(idle.broker.receive(idle.retry).lock_token, {"DeadLetterReason": "Bad"})

    def meddle(*_):
        """The first dies and is seen. Then the second dies, and both are discarded before the next look."""
        if len(idle.retry) == 2:
            die()
        elif looks and len(idle.retry):
            die()
            while letter := idle.broker.receive(idle.retry.dead_letters):
                idle.broker.complete(letter.lock_token)

    idle.bury(2)
    looks = []
    idle.before(idle.retry, "peek", meddle)
    idle.before(
        idle.retry.dead_letters, "peek", lambda *_: looks.extend(["one"] * len(idle.retry.dead_letters))
    )
    text = idle.run("dlq resubmit jobs --yes --wait", code=1).stdout
    assert ("0 cleared, 1 failed again, 0 still waiting, 1 not seen" in text, "removing" in text) == (
        True,
        True,
    )


def test_no_success_is_claimed_for_one_whose_new_letter_is_taken_before_it_is_seen(idle):
    def die_and_be_removed(*_):
        if stored := idle.broker.receive(idle.retry):
            idle.broker.dead_letter(stored.lock_token, {"DeadLetterReason": "Bad"})
            idle.broker.complete(idle.broker.receive(idle.retry.dead_letters).lock_token)

    idle.bury(1)
    idle.before(idle.retry, "peek", die_and_be_removed)
    text = idle.run("dlq resubmit jobs --yes --wait").stdout
    assert "succe" not in text.lower()
    assert ("1 cleared, 0 failed again" in text, len(idle.retry), len(idle.dead)) == (True, 0, 0)


@pytest.mark.parametrize("taken", ["jobs.retry/$DeadLetterQueue", "graveyard"])
def test_nothing_is_cleared_where_the_app_takes_the_dead_letters(idle, tmp_path, taken):
    (tmp_path / "function_app.py").write_text(APP_WITH_A_TRIGGER.format(taken))
    idle.bury(2)
    if taken == "graveyard":
        idle.add_queue(taken)
        idle.retry.settings = replace(idle.retry.settings, forward_dead_letters_to=taken)
    assert "takes the dead letters" in idle.run("dlq resubmit jobs --yes --canary 1", code=2).stderr
    counts = idle.run("dlq resubmit jobs --yes --wait --json", code=1).json["outcome"]
    assert counts == outcome(not_seen=2)


def test_a_letter_names_its_retry_queue_so_failures_there_are_seen(open_desk):
    desk = open_desk(retry_queue="later")
    desk.feed(8)
    desk.fault = throttled
    first = desk.run("dlq resubmit jobs --yes --canary 1 --json", code=1).json
    assert (first["destination"], first["moved"], first["canaries"]) == ("later", 1, outcome(failed=1))
    desk.fault = invalid
    assert desk.run("dlq resubmit jobs --yes --wait --json", code=1).json["outcome"] == outcome(failed=7)
    assert (desk.handled, len(desk.retry), len(desk.dead)) == ([], 1, 7)


def test_with_an_unknown_retry_queue_canaries_are_refused_and_the_rest_are_not_seen(open_desk):
    desk = open_desk(retry_queue="later")
    desk.feed(8)
    for stored in desk.dead:
        stored.message = without(stored.message, "bustriage.retryQueue")
    desk.fault = throttled
    assert "Canaries cannot be watched" in desk.run("dlq resubmit jobs --yes --canary 3", code=2).stderr
    assert len(desk.dead) == 8
    text = desk.run("dlq resubmit jobs --yes --wait", code=1).stdout
    assert "0 cleared, 0 failed again, 0 still waiting, 8 not seen" in text
    assert "no known retry queue" in text


def test_a_dead_twin_does_not_count_against_a_resubmit(live):
    live.feed(1)
    live.run("dlq export jobs -o copy.jsonl")
    for _ in range(2):
        live.run("dlq resubmit jobs --yes --from copy.jsonl")
    live.settle()
    assert len({stored.message.properties["bustriage.idempotencyKey"] for stored in live.dead}) == 1
    live.fault = mended
    # The first has had no resubmit and its twins one each, as it will have had once it is sent.
    assert live.run("dlq resubmit jobs --yes --limit 1 --wait --json").json["outcome"] == outcome(cleared=1)
    assert (live.handled, len(live.dead)) == ([0], 2)


@pytest.mark.parametrize("fault", [invalid, throttled])
def test_failures_in_an_older_app_that_drops_the_resubmit_id_are_seen(live, fault):
    def forget(stored):
        if stored.is_scheduled or "bustriage.stopReason" in stored.message.properties:
            stored.message = without(stored.message, "bustriage.resubmitId")

    live.feed(2)
    live.fault = fault
    for entity in (live.retry, live.retry.dead_letters):
        live.before(entity, "add", forget)
    assert live.run("dlq resubmit jobs --yes --wait --json", code=1).json["outcome"] == outcome(failed=2)
    left = [*live.retry, *live.dead]
    assert ["bustriage.resubmitId" in stored.message.properties for stored in left] == [False, False]


def tenants(desk):
    """Fifty letters of one fingerprint. Only the tenant of the first five is mended."""
    desk.feed(50, lambda n: {"tenant": "a" if n < 5 else "b"})
    assert len(desk.run("dlq groups jobs --json").json) == 1
    desk.fault = lambda body: invalid(body) if body["tenant"] == "b" else None


def test_each_declared_key_gets_a_canary(open_desk):
    tenants(desk := open_desk(key="tenant"))
    result = desk.run("dlq resubmit jobs --yes --canary 3 --json", code=1).json
    assert (result["canaries"], sorted(desk.calls), len(desk.dead)) == (outcome(2, 1), [0, 1, 5], 48)


def test_canaries_for_keys_are_capped(open_desk):
    desk = open_desk(key="n")
    desk.feed(30)
    assert "Canaries: 21," in desk.run("dlq resubmit jobs --canary 3 --dry-run").stdout


def test_it_stops_when_the_rest_fail_after_the_canaries_passed(live):
    tenants(live)
    result = live.run("dlq resubmit jobs --yes --canary 3 --json", code=1).json
    assert (result["canaries"], result["moved"], len(live.calls)) == (outcome(cleared=3), 9, 9)
    assert result["problems"][0].startswith("4 of the first 9 failed again")


def test_a_plan_warns_of_the_hook_and_of_earlier_resubmits(open_desk):
    hooked = []
    desk = open_desk(on_dead_letter=lambda body, ctx, failure: hooked.append(body))
    desk.feed(3)
    (note,) = desk.run("dlq resubmit jobs --dry-run --json").json["notes"]
    assert ("hook has already run for 3" in note, len(hooked)) == (True, 3)
    desk.run("dlq resubmit jobs --yes --limit 2")
    desk.settle()
    assert "2 have been resubmitted before" in desk.run("dlq resubmit jobs --dry-run").stdout


def test_a_plan_has_no_warning_without_a_hook_or_a_resubmit(live):
    live.feed(1)
    assert live.run("dlq resubmit jobs --dry-run --json").json["notes"] == []


@pytest.mark.parametrize("command", ["dlq resubmit", "retries release", "dlq discard"])
def test_a_command_ends_without_waiting_for_the_sdks_keep_alive_tasks(idle, monkeypatch, command):
    async def sleep_for_ever(_):
        kept_alive.append(True)
        await asyncio.Event().wait()

    kept_alive = []
    monkeypatch.setattr("azure.servicebus._pyamqp.aio.AMQPClientAsync._keep_alive_async", sleep_for_ever)
    idle.bury(1)
    idle.schedule(1)
    assert idle.run(f"{command} jobs --yes --json").json["moved"] == 1
    assert kept_alive


def test_a_command_ends_though_a_look_swallows_its_cancellation(live, monkeypatch):
    look = Watcher._look

    async def look_and_linger(self, handler):
        await look(self, handler)
        if not any(sent.is_followed for sent in self.sent) and not asyncio.current_task().cancelling():
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    monkeypatch.setattr(Watcher, "_look", look_and_linger)
    live.feed(1)
    live.fault = mended
    assert live.run("dlq resubmit jobs --yes --wait --json").json["outcome"] == outcome(cleared=1)
