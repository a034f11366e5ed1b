"""The laws. Each takes one message of a history, and says what is wrong with its fate."""

import math
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import pairwise, takewhile

from benchmarks.laws.allowances import (
    LAST_DELIVERY,
    backlog_time,
    busy_time,
    end_of_trouble,
    has_rate,
    is_left_to_its_clock,
    is_timed_by_its_hold,
    leeway_of,
    life_has_run_out,
    locks_have_run_out,
    looks_like_a_bug,
    looks_under_lock,
    mishap_time,
    seconds,
    since_last_poll,
    window_has_run_out,
    worker_wait,
)
from benchmarks.laws.app import POLL_EVERY
from benchmarks.laws.history import Call, Delivery, History, Job
from benchmarks.laws.scenario import MINUTE


def nothing_is_lost(job: Job, history: History) -> Iterator[str]:
    if job.outcome == "removed":
        yield "is gone, though it was neither completed nor dead-lettered"
    if job.outcome == "completed":
        if not any(run.outcome == "done" for copy in history.copies_of(job) for run in copy.runs):
            yield "was completed, though its handler never finished"
        if missing := job.promised - history.received:
            yield f"was completed without sending {sorted(missing)}"
    may_be_committed = (job.route.has_inbox and _may_say_that_no_hook_ran(job)) or job.was_held
    is_uncalled = job.queue.is_refused and not job.runs
    if (
        job.given_up_in
        and job.route.has_hook
        and not (job.given_up_in.hook_began or may_be_committed or is_uncalled)
    ):
        yield "was dead-lettered before its hook"
    if job.seen_subjects - {job.subject}:
        yield "was given the subject of another message"
    if job.altered:
        yield f"had its properties {sorted(job.altered)} changed"
    if job.given_up_in and not (job.given_up_in.letter_has_key or job.given_up_in.had_mishap):
        yield "was dead-lettered without its idempotency key"
    if job.is_unreadable and job.copied_from:
        yield "was copied without its body"
    if len(set(job.copied_from)) < len(job.copied_from):
        yield "has two chains of retries"


def everything_ends(job: Job, history: History) -> Iterator[str]:
    if job.outcome == "pending":
        yield "never ended"
    elif job.deliveries:
        policy, longest_ask = job.policy, max((call.retry_after for call in history.calls), default=0)
        window = seconds(max(policy.min_retry_window, policy.max_postponement or timedelta(0)))
        each_attempt = longest_ask + history.scenario.timeout_minutes * MINUTE
        each_poll = window + 2 * seconds(policy.max_delay + POLL_EVERY) + policy.max_attempts * each_attempt
        allowed = (job.route.polls + 1 + job.route.restarts) * each_poll + backlog_time(job, history)
        allowed += worker_wait(job, history) if job.queue.batch else 0
        if (took := job.ended - job.deliveries[0].began) > allowed + mishap_time(job, history):
            yield f"took {took:.0f} s, where its policy and its backlog allow {allowed:.0f}"


def nothing_is_given_up_early(job: Job, history: History) -> Iterator[str]:
    if job.outcome != "dead-lettered" or not job.deliveries or job.is_unreadable:
        return
    # A copy that waits for another's transaction can run out of time, which leaves no run behind.
    if job.route.has_inbox and "could not be read: TimeoutError" in job.letter_text:
        return
    if (last := job.given_up_in) is None:
        is_busy = job.queue.sessions or any(outage.fails_after for outage in history.scenario.outages)
        if not (job.mishaps or is_busy or has_rate(job, history) or is_left_to_its_clock(history)):
            yield f"was dead-lettered by the broker, as {job.letter_reason}"
        return
    runs = since_last_poll([run for run in job.runs if run.began <= last.ended])
    final_call = next((run.failed_call for run in reversed(runs) if run.outcome == "failed"), None)
    if job.cannot_keep_its_state and locks_have_run_out(job, last, final_call, history):
        return
    if _has_died_of_its_batchs_search(job, last, history):
        yield "was dead-lettered for a refusal in the middle of its batch's search"
    if final_call and _has_died_of_anothers_flaw(job, final_call, history):
        yield f"was dead-lettered for the flaw of message {final_call.job.number}"
    if last.count >= LAST_DELIVERY or (final_call and not final_call.is_retryable_failure):
        return
    # A failure of a batch's inbox leaves a run with only one of its messages.
    has_shared_a_mishap = job.queue.batch and job.route.has_inbox and last.had_mishap
    if job.policy.max_attempts == 1 and (
        has_shared_a_mishap or any(run.delivery is last for run in job.runs)
    ):
        return
    # After a crash, a copy and its original may both be running.
    if job.mishaps and job.route.polls:
        runs = job.runs
    if life_has_run_out(job, last.ended, final_call, history):
        return
    # If its last attempt was spent on a bug's evidence, it makes no difference how that call failed.
    is_spent = (
        sum(run.outcome in ("failed", "held") for run in job.runs) + job.mishaps >= job.policy.max_attempts
    )
    is_bug = looks_like_a_bug(job, runs, last.ended, history) or (
        is_spent and looks_like_a_bug(job, runs[:-1], last.ended, history)
    )
    if not (is_bug or window_has_run_out(job, runs, last.ended, history)):
        yield f"was dead-lettered at {last.ended:.0f} s, with time left: {job.letter_text}"


def calls_are_limited(job: Job, history: History) -> Iterator[str]:
    failures, runs, halvings = 0, job.runs, 0
    # Work that an inbox rolls back for another message's failure begins a search too.
    was_undone = job.route.has_inbox and any(
        run.outcome == "done" and later.delivery is run.delivery for run, later in pairwise(runs)
    )
    if job.queue.batch in ("raises", "calls for all") or (job.queue.batch and was_undone):
        # The calls that search a batch for its bad messages are part of one attempt.
        runs = list({id(run.delivery): run for run in runs}.values())
        # A search that is interrupted goes on in a later delivery, each time with a smaller part.
        halvings = len(history.jobs).bit_length()
    was_searched = len(runs) < len(job.runs)
    for run in runs:
        # Throttling pauses a search. Laws 2 and 8 bound how often.
        is_throttled = run.failed_call and (run.failed_call.status == 429 or run.failed_call.retry_after)
        is_pause = halvings and is_throttled and (was_searched or failures + 1 >= job.policy.max_attempts)
        failures += run.outcome == "failed" and not (run.delivery.had_mishap or is_pause)
        failures *= run.outcome != "poll"
        if failures > job.policy.max_attempts + job.mishaps + halvings:
            yield f"had {failures} failed calls in a row"
            return
    for run, following in pairwise([] if job.mishaps else runs):
        call = run.failed_call
        if call and following.began < call.ended + call.retry_after - abs(history.scenario.skew) - 0.01:
            yield f"was called at {following.began:.0f} s, before its Retry-After had passed"


def no_message_pays_for_another(job: Job, history: History) -> Iterator[str]:
    """Judged up to its own first failure, since from then on it waits for its own sake."""
    if job.mishaps or not job.deliveries or job.is_unreadable or len(history.copies_of(job)) > 1:
        return
    # A batch handler may be cut off before it comes to this message.
    is_slow_batch = job.queue.batch and any(outage.fails_after for outage in history.scenario.outages)
    if not is_slow_batch and (not job.runs or job.runs[0].delivery is not job.deliveries[0]):
        yield "was not called on its first delivery"
    if has_rate(job, history):
        yield from _waits_only_for_its_turn(job, history)
        return
    for run, following in takewhile(lambda pair: pair[0].outcome != "failed", pairwise(job.runs)):
        # In a batch, the call may have ended at another message's block, and been made again at once.
        if run.held_at and not (job.queue.batch and following.delivery is run.delivery):
            trouble_ended = end_of_trouble(job, run.held_at, following.began, history)
            allowed = seconds(job.policy.max_delay) + leeway_of(history) + busy_time(history)
            if following.began > trouble_ended + allowed:
                name = run.held_at.service
                yield f"waited until {following.began:.0f} s for {name}, well since {trouble_ended:.0f}"
                return


def sessions_keep_their_order(job: Job, history: History) -> Iterator[str]:
    def times_done(one: Job) -> list[float]:
        # A handler that has lost its lock cannot be stopped.
        return [run.ended for run in one.runs if run.outcome == "done" and not run.delivery.had_mishap]

    if job.queue.is_held:
        yield from _effects_are_a_prefix(job, history)
    if job.session is not None and (own := times_done(job)) and len(history.copies_of(job)) == 1:
        for later in history.jobs[job.number + 1 :]:
            is_behind = (later.place[0], later.session) == (job.place[0], job.session)
            if is_behind and min(times_done(later), default=math.inf) < max(own):
                yield f"took effect after message {later.number} of its session"


def effects_happen_once(job: Job, history: History) -> Iterator[str]:
    if not job.route.has_inbox:
        return
    effects = [effect for effect in history.effects if effect.work == job.work]
    last = [effect for effect in effects if effect.is_last]
    # A job that is begun again goes through its polls again.
    if len(last) > 1 or len(effects) > (job.route.polls + 1) * (1 + job.route.restarts):
        yield f"took effect {len(effects)} times"
    committed = {body for effect in effects for body in effect.sent}
    if stray := {body for body in history.received if body.startswith(f"{job.work} ")} - committed:
        yield f"sent {sorted(stray)} without its rows"
    if job.outcome == "completed" and (not last or committed - history.received):
        yield "was completed without its rows or its sends"
    if job.was_held:
        return
    if last and any(each.hook_began and each.began > last[0].at for each in job.deliveries):
        yield "had its hook run, though its work was committed"
    if last and job.given_up_in and job.given_up_in.began > last[0].at and not _may_say_that_no_hook_ran(job):
        yield "was reported as failed, though its work was committed"


def cost_is_linear(job: Job, history: History) -> Iterator[str]:
    waited = job.ended - job.sent_at
    # Waits begin short and grow, anew after each poll and for each rate.
    to_grow = 20 * (job.route.polls + 1 + job.route.restarts) * max(len(job.route.uses), 1)
    longest_wait = min(seconds(job.policy.max_delay), history.scenario.timeout_minutes * MINUTE * 3)
    failures = sum(run.outcome == "failed" for run in job.runs)
    if len(job.deliveries) > to_grow + 3 * (failures + job.mishaps) + 4 * waited / longest_wait:
        yield f"was delivered {len(job.deliveries)} times in {waited:.0f} s"
    if job.number == 0:
        looks = sum(len(one.deliveries) + len(one.runs) + looks_under_lock(one) for one in history.jobs)
        for_holds = sum(
            6 * len(one.deliveries) + 10 * looks_under_lock(one) for one in history.jobs if one.queue.is_held
        )
        for_holds += 9 * history.receipts
        if history.table_requests > 3 * history.rated_entries + 3 * looks + for_holds + 10:
            yield f"and the others cost {history.table_requests} table requests"


def the_tools_tell_the_truth(job: Job, history: History) -> Iterator[str]:
    """Of its session, while it is the earliest there."""
    yield from job.second_changes
    tampered_at = history.tampered_at.get((job.place[0], job.session), math.inf)
    for at, there, counted, named, cause in job.listings:
        said = f"at {at:.0f} s, where the listing said: {cause}"
        runs = [run for run in job.runs if run.ended < at]
        is_done = runs and runs[-1].outcome == "done" and not (job.mishaps or job.wave.life)
        was_called = any(run.began <= at for run in job.runs)
        was_stopped_at = job.stopped_at is not None and job.stopped_at <= at
        if counted != there:
            yield f"and those behind it were {there} messages, but were counted as {counted}"
        if "may be old" in cause:
            continue
        if "not known" in cause:
            # After a mishap a message can be parked too late for the resume that mended its session.
            # A cramped letter cannot say whether it failed or was parked.
            is_in_doubt = history.scenario.mishap_chance or (job.is_cramped and not was_stopped_at)
            if at < tampered_at and not is_in_doubt:
                yield f"was not named, though nothing had been removed, {said}"
        elif named != job.number:
            yield f"was the earliest of its session {said}"
        elif "(no reason)" in cause and at >= tampered_at and not (was_called or was_stopped_at):
            yield f"had only been parked {said}"
        elif is_done:
            yield f"had succeeded {said}"
        elif ("could not be sent" in cause) != was_stopped_at and (at < tampered_at or not was_stopped_at):
            yield f"{'had' if was_stopped_at else 'had not'} stopped a resume {said}"


LAWS: dict[int, Callable[[Job, History], Iterator[str]]] = {
    1: nothing_is_lost,
    2: everything_ends,
    3: nothing_is_given_up_early,
    4: calls_are_limited,
    5: no_message_pays_for_another,
    6: sessions_keep_their_order,
    7: effects_happen_once,
    8: cost_is_linear,
    9: the_tools_tell_the_truth,
}


def judge(history: History) -> dict[int, str]:
    """The first breach of each law that was broken."""
    broken: dict[int, str] = {}
    for number, law in LAWS.items():
        jobs = (
            job for job in history.jobs if number in (1, 6, 7, 9) or not is_timed_by_its_hold(job, history)
        )
        breaches = (f"Message {job.number} {breach}" for job in jobs for breach in law(job, history))
        if breach := next(breaches, None):
            broken[number] = breach
    return broken


def _may_say_that_no_hook_ran(job: Job) -> bool:
    """A cramped letter's description is cut before that."""
    return job.is_cramped or bool(job.given_up_in and "so no hook ran" in job.given_up_in.letter_text)


def _has_died_of_its_batchs_search(job: Job, last: Delivery, history: History) -> bool:
    """The service answered a call for it and others, and then throttled the call for a part."""
    calls = [run.failed_call for run in job.runs if run.delivery is last and run.failed_call]
    if (
        not job.queue.batch
        or job.mishaps
        or len(calls) < 2
        or life_has_run_out(job, last.ended, calls[-1], history)
    ):
        return False
    return calls[-1].status == 429 and any(call.status == 400 for call in calls)


def _has_died_of_anothers_flaw(job: Job, call: Call, history: History) -> bool:
    """Judged where nothing else has used up the time that a search needs."""
    had_time = job.route.policy == "default" and not (
        job.wave.life or job.mishaps or history.scenario.outages
    )
    is_anothers = call.job is not job and call.status == call.job.wave.flaw
    return had_time and is_anothers and job.wave.flaw is None


def _effects_are_a_prefix(job: Job, history: History) -> Iterator[str]:
    """No later message is even called before it is done or skipped, and after the last resume it is."""
    if job.outcome not in ("completed", "dead-lettered" if job.queue.is_refused else "skipped"):
        yield f"is {job.outcome} after the last resume: {job.letter_text}"
    done = [run.began for copy in history.copies_of(job) for run in copy.runs if run.outcome == "done"]
    done += [] if job.skipped_at is None else [job.skipped_at]
    for later in history.jobs[job.number + 1 :]:
        is_behind = (later.place[0], later.session) == (job.place[0], job.session) and later.work != job.work
        calls = (run for run in later.runs if run.outcome in ("done", "poll") or run.failed_call)
        if is_behind and any(run.began < min(done, default=math.inf) for run in calls):
            yield f"was not done when message {later.number} of its session was called"


def _waits_only_for_its_turn(job: Job, history: History) -> Iterator[str]:
    if any(call.status is not None for call in history.calls) or job.route.polls or job.queue.sessions:
        return
    if any(use.times > 3 for other in history.jobs for use in other.route.uses) or job.outcome != "completed":
        return
    allowed = backlog_time(job, history) + 30 + abs(history.scenario.skew) * is_left_to_its_clock(history)
    if (waited := job.ended - job.deliveries[0].began) > allowed:
        yield f"waited {waited:.0f} s for a backlog of {allowed:.0f}"
