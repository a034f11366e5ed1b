"""The simulation finds no broken law in the product, and does find each one when it is broken on purpose."""

import shlex
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import get_args
from unittest.mock import AsyncMock

import pytest

from benchmarks.laws.cargo import Cramped
from benchmarks.laws.checking import broken_laws, small_case
from benchmarks.laws.generating import generate
from benchmarks.laws.judging import judge
from benchmarks.laws.playing import play
from benchmarks.laws.scenario import Outage, Queue, Route, Scenario, Use, Wave
from bustriage.adapters.functions import invocation
from bustriage.handlers.outbox import Outbox
from bustriage.health.holds import Holds
from bustriage.health.witness import Witness
from bustriage.operations.letters.sessions import Session
from bustriage.pipeline import finish, scheduling, settling, true_size
from bustriage.pipeline.batches import delivery as batch_delivery
from bustriage.pipeline.batches import search as batch_search
from bustriage.pipeline.calling import call, once
from bustriage.pipeline.sessions import delivery as sessions
from bustriage.policy import batches, decide, waits
from bustriage.policy.holds import Hold
from bustriage.policy.situation import Situation
from bustriage.ports import HiddenLettersError
from bustriage.sandbox import host
from bustriage.sandbox.ports import BrokerPeeker
from tests.support.scene import no_logging

SEEDS_AT_A_TIME = 20


@pytest.fixture(autouse=True)
def quiet():
    with no_logging():
        yield


@pytest.mark.parametrize("first", range(0, 40, SEEDS_AT_A_TIME))
def test_no_law_is_broken(first):
    for scenario in map(generate, range(first, first + SEEDS_AT_A_TIME)):
        for law in broken_laws(scenario):
            pytest.fail(small_case(scenario, law))


def test_a_message_that_expires_after_its_work_and_before_its_completion_holds_its_session():
    assert broken_laws(generate(2233)) == {}


def test_a_batch_that_comes_as_arrays_is_read_on_a_partitioned_entity():
    assert broken_laws(generate(1373)) == {}


def test_a_batch_that_an_inbox_rolls_back_for_a_quota_comes_back_smaller():
    assert broken_laws(generate(5710)) == {}


@pytest.mark.parametrize("is_on_topic", [False, True])
@pytest.mark.parametrize("cargo", get_args(Cramped))
def test_a_resume_gets_past_messages_that_it_cannot_send_on_four_instances_with_the_table_down(
    cargo, is_on_topic
):
    queue = Queue(
        routes=(Route(uses=(Use(service="api"),)),), sessions=1, holds=True, is_on_topic=is_on_topic
    )
    waves = Wave(count=3, every=200), Wave(begins=100, count=2, every=200, cargo=cargo)
    outages = (Outage(service="api", lasts=3 * 3600),)
    scenario = Scenario(queues=(queue,), waves=waves, outages=outages, instances=4, table_down=(3000, 9000))
    history = play(scenario.model_copy(update={"resume_every": 4 * 3600}))
    assert judge(history) == {}
    assert [job.outcome for job in history.jobs if not job.is_cramped] == ["completed"] * 3
    assert cargo == "no room in a session" or [job.outcome for job in history.jobs].count("skipped") == 2


def test_a_later_failure_is_not_given_as_the_cause_once_the_receipt_of_a_stop_is_gone():
    wave = Wave(count=16, unreadable_every=7, cargo="no room in a session")
    history = play(Scenario(seed=633, queues=(Queue(sessions=1, holds=True),), waves=(wave,)))
    assert judge(history) == {}
    assert [listing.named for listing in history.jobs[3].listings] == [3, 8]
    assert history.jobs[3].listings[1].cause.startswith("What it waits for is not known")


def complete_before_the_copy_is_safe(patch):
    send = scheduling._send_one_of

    async def complete_first(copies, received, patience):
        await settling.complete(received.runtime, received.delivery.lock_token)
        return await send(copies, received, patience)

    patch(scheduling, "_send_one_of", complete_first)


def detect_no_duplicate_copies(patch):
    patch(host, "DUPLICATE_WINDOW", None)


def skip_the_hook(patch):
    async def skip(attempt, failure):
        return call.NO_HOOK_CALL

    patch(finish, "call_hook", skip)


def take_binary_properties_for_text(patch):
    patch(true_size, "may_be_inflated", lambda message: False)


def never_give_up(patch):
    patch(decide, "_final_failure", lambda result, situation: None)


def halve_the_window(patch):
    patch(Situation, "window_end", property(lambda s: s.window_start + s.policy.min_retry_window / 2))


def let_a_quota_end_a_search(patch):
    patch(batches, "interrupts_a_search", lambda failure, refusals: False)


def never_call_a_refused_batch_apart(patch):
    patch(batch_delivery, "needs_a_probe", lambda attempt: False)
    patch(batch_search, "is_final", lambda attempt, made: False)


def keep_no_attempt_for_the_end(patch):
    patch(Situation, "has_only_last_attempt_left", False)


def look_in_only_once_an_hour(patch):
    patch(waits, "_next_look", lambda situation, earliest, random: earliest + timedelta(hours=1))


def retry_a_session_by_a_copy(patch):
    hold = sessions.wait_in_place

    async def send_one_copy(received, wait):
        message, runtime = received.delivery.message, received.runtime
        if message.correlation_id:
            return await hold(received, wait)
        await runtime.sender.send(received.delivery.entity, replace(message, correlation_id="copy"))
        return await settling.complete(runtime, received.delivery.lock_token)

    patch(sessions, "wait_in_place", send_one_copy)


def trust_the_hosts_arrays(patch):
    async def as_given(deliveries, entity, runtime):
        return deliveries

    patch(invocation, "with_own_fields", as_given)


def never_look_among_the_dead_letters(patch):
    async def is_clear(witness, session, number):
        return True

    patch(Witness, "is_clear", is_clear)


def take_forwarded_letters_for_none(patch):
    peek = BrokerPeeker.peek

    async def forgiving(*arguments, **options):
        with suppress(HiddenLettersError):
            return await peek(*arguments, **options)
        return []

    patch(BrokerPeeker, "peek", forgiving)


def send_before_the_commit(patch):
    patch(Outbox, "keep_back", lambda outbox, commits: None)


def forget_what_was_committed(patch):
    patch(once._Round, "_entry_after", lambda round, key, entry: entry)


def ask_for_a_turn_every_few_seconds(patch):
    patch(decide, "queueing_time", lambda *arguments: timedelta(seconds=10))


def list_no_stop(patch):
    patch(Session, "_has_stopped_at", lambda session, letter: False)


def take_an_unfinished_resumes_letters_at_their_word(patch):
    patch(Session, "is_being_resumed", property(lambda session: False, lambda session, value: None))


def forget_the_message_that_a_skip_began_with(patch):
    patch(Hold, "about_to_be_changed", lambda hold, planned: hold._replace(changing=planned))


def forget_the_session_that_a_skip_began_with(patch):
    patch(Holds, "take_turn_to_change", AsyncMock(return_value=""))


@pytest.mark.parametrize(
    ("law", "mistake", "first"),
    [
        (1, complete_before_the_copy_is_safe, 69),
        (1, detect_no_duplicate_copies, 7),
        (1, skip_the_hook, 5),
        (1, trust_the_hosts_arrays, 128),
        (1, take_binary_properties_for_text, 43),
        (2, never_give_up, 559),
        (3, halve_the_window, 5),
        (3, let_a_quota_end_a_search, 823),
        (3, never_call_a_refused_batch_apart, 332),
        (4, keep_no_attempt_for_the_end, 18),
        (5, look_in_only_once_an_hour, 371),
        (6, retry_a_session_by_a_copy, 3),
        (6, never_look_among_the_dead_letters, 3),
        (6, take_forwarded_letters_for_none, 150),
        (7, send_before_the_commit, 165),
        (7, forget_what_was_committed, 6),
        (8, ask_for_a_turn_every_few_seconds, 412),
        (9, list_no_stop, 316),
        (9, take_an_unfinished_resumes_letters_at_their_word, 329),
        (9, forget_the_message_that_a_skip_began_with, 95),
        (9, forget_the_session_that_a_skip_began_with, 127),
    ],
)
def test_a_mistake_is_caught(law, mistake, first, monkeypatch):
    """`first` only shortens the search."""
    mistake(monkeypatch.setattr)
    small = (one for one in map(generate, range(first, 1000)) if sum(wave.count for wave in one.waves) <= 23)
    assert any(law in broken_laws(scenario) for scenario in small)


def test_a_breach_is_shown_as_a_small_case_that_replays(monkeypatch):
    skip_the_hook(monkeypatch.setattr)
    few = (one for one in map(generate, range(1000)) if 1 < sum(wave.count for wave in one.waves) <= 4)
    found = next(scenario for scenario in few if 1 in broken_laws(scenario))
    breach, command = small_case(found, 1).splitlines()
    replayed = Scenario.model_validate_json(shlex.split(command)[-1])
    assert breach == f"Law 1: {broken_laws(replayed)[1]}"
    assert [wave.count for wave in replayed.waves] == [1]
