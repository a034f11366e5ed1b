"""How long a message may wait, and when it may be given up, worked out from a history alone."""

import math
from datetime import timedelta
from itertools import pairwise, takewhile

from benchmarks.laws.history import Call, Delivery, History, Job, Run
from benchmarks.laws.scenario import HOUR, MINUTE, Use

DEFAULT_LIFE = 7 * 24 * HOUR
# For a slow call, for news to reach the other instances, and for a turn that is awaited in place.
LEEWAY = 75
BUG_WINDOW = 45 * MINUTE
LAST_DELIVERY = 10


def since_last_poll(runs: list[Run]) -> list[Run]:
    return list(takewhile(lambda run: run.outcome != "poll", reversed(runs)))[::-1]


def life_has_run_out(job: Job, now: float, final_call: Call | None, history: History) -> bool:
    life = job.wave.life or DEFAULT_LIFE
    next_call = max(now, final_call.ended + final_call.retry_after) if final_call else now
    margin = min(life / 10, seconds(job.policy.max_delay)) + MINUTE + leeway_of(history)
    return next_call >= job.sent_at + life - margin


def window_has_run_out(job: Job, runs: list[Run], now: float, history: History) -> bool:
    policy = job.policy
    troubled = [run for run in runs if not _queued_for_a_rate(job, run, history)]
    if job.route.restarts:
        troubled = [run for run in job.runs if run.outcome in ("failed", "held")]
    if not troubled:
        return False
    # A batch may be sent away twice in one delivery, which is one wait.
    queued = sum(
        _next_seen(job, run) - run.ended
        for run in {id(run.delivery if job.queue.batch else run): run for run in runs}.values()
        if run.began > troubled[0].began and _queued_for_a_rate(job, run, history) and not job.mishaps
    )
    # Once its turn has come it may still wait for a worker, which is no queueing for the rate.
    queued = max(queued - worker_wait(job, history), 0)
    window = seconds(min(policy.min_retry_window, policy.max_postponement or policy.min_retry_window))
    if not window and not job.mishaps:
        return sum(run.outcome in ("failed", "held") for run in job.runs) >= policy.max_attempts
    began = troubled[0].began
    # Running out of time behind a twin's transaction is a failure that leaves no run behind.
    if (
        job.route.has_inbox
        and len(history.copies_of(job)) > 1
        and job.deliveries[0] is not job.runs[0].delivery
    ):
        began = min(began, job.deliveries[0].began)
    return now - began - queued >= window - 2 * abs(history.scenario.skew) - 1


def locks_have_run_out(job: Job, last: Delivery, final_call: Call | None, history: History) -> bool:
    """For a message that cannot keep its state."""
    # No wait is promised beyond this share of the time-out.
    lock_ends = last.began + 0.6 * history.scenario.timeout_minutes * MINUTE
    # In a batch, the call that failed it may have been made for another message.
    shared = [call for call in history.calls if job.queue.batch and last.began <= call.ended <= last.ended]
    asked_until = (call.ended + call.retry_after for call in filter(None, [final_call, *shared]))
    if max(asked_until, default=0) >= lock_ends - leeway_of(history):
        return True
    if job.queue.sessions:
        return last.ended >= lock_ends
    has_polled = any(run.outcome == "poll" for copy in history.copies_of(job) for run in copy.runs)
    return has_polled or last.count >= min(job.policy.max_attempts, LAST_DELIVERY)


def _next_seen(job: Job, run: Run) -> float:
    starts = [one.began for one in job.deliveries] + [one.began for one in job.runs]
    return min((start for start in starts if start > run.ended), default=run.ended)


def _queued_for_a_rate(job: Job, run: Run, history: History) -> bool:
    """It was sent away from a rated block that had not been failing, and not for lack of time."""
    use = run.held_at
    if not (use and history.scenario.rate_of(use)) or use.times > 1:
        return False
    calls = history.declared_calls[job.key_for(use)]
    return not any(call.is_retryable_failure and 0 <= run.ended - call.ended < HOUR for call in calls)


def looks_like_a_bug(job: Job, runs: list[Run], now: float, history: History) -> bool:
    """Only ambiguous errors for a whole bug window, while its route served others and none recovered."""
    policy, leeway = job.policy, leeway_of(history)
    window = min(BUG_WINDOW, seconds(policy.min_retry_window))
    # What a crashed or a repeated delivery saw may not have been saved.
    saved = (run for run in runs if not (run.delivery.had_mishap or (job.mishaps and run.delivery.count > 1)))
    # A refusal of a later call in one delivery may come from the search of its batch.
    refused = [
        later
        for run, later in pairwise(runs)
        if job.queue.batch
        and later.delivery is run.delivery
        and later.failed_call
        and later.failed_call.status == 429
    ]
    failures = [run.failed_call for run in saved if run.outcome == "failed" and run not in refused]
    if not (policy.detect_bugs and runs and runs[0].began <= now - window + leeway):
        return False
    if not all(
        call and call.is_ambiguous for call in failures if call and call.began > now - window + leeway
    ):
        return False
    others = [other for other in history.jobs if other.place == job.place and other is not job]
    successes = [run.ended for other in others for run in other.runs if run.outcome == "done"]
    if not any(-leeway <= now - success <= 20 * MINUTE + leeway for success in successes):
        return False
    if history.scenario.table_down or not failures or not (own := failures[-1]):
        return True
    remembering = (other for other in others if not (other.mishaps or other.cannot_keep_its_state))
    recoveries = (_recovery_from(own, other) for other in remembering)
    return not any(at and now - window + leeway < at < own.began - leeway for at in recoveries)


def _recovery_from(failure: Call, job: Job) -> float | None:
    for run, following in pairwise(job.runs):
        call = run.failed_call
        is_alike = call and (call.use, call.status) == (failure.use, failure.status)
        is_same_key = job.key_for(failure.use) == failure.job.key_for(failure.use)
        # In a batch it may only have left the message that was at fault.
        was_anothers = call and call.job is not job and call.job.wave.flaw is not None
        if is_alike and is_same_key and not was_anothers and following.outcome == "done":
            return following.ended
    return None


def end_of_trouble(job: Job, use: Use, before: float, history: History) -> float:
    """When that name and key last failed, or when the pause that it asked for ended."""
    calls = [call for call in history.declared_calls[job.key_for(use)] if call.began <= before]

    def ended(call: Call) -> float:
        # A 500 that is its message's own fault shows nothing about the dependency once it is repeated.
        is_own_fault = call.is_ambiguous and not history.scenario.outages and not history.scenario.limits
        if is_own_fault:
            return min(run.ended for run in call.job.runs if run.outcome in ("failed", "held"))
        return call.ended + call.retry_after * (call.status == 429)

    return max((ended(call) for call in calls if call.is_retryable_failure), default=-math.inf)


def backlog_time(job: Job, history: History) -> float:
    """Twice the time that all calls to its rated services need, and every pause that was asked for."""
    scenario, began, needed = history.scenario, job.deliveries[0].began, 0.0
    for use in job.route.uses:
        if rate := scenario.rate_of(use):
            # A call that its handler did not get to make took a place in line too.
            places = sum(
                len(other.runs[:3])
                + sum(call.job is other for call in history.declared_calls[job.key_for(use)])
                for other in history.jobs
                if any(one.is_declared and other.key_for(one) == job.key_for(use) for one in other.route.uses)
            )
            needed += 2 * places / rate
    if scenario.redeploy:
        at, factor = scenario.redeploy
        if factor < 1:
            needed /= factor
        elif not scenario.table_down:
            slowest = max((1 / limit.rate for limit in scenario.limits if limit.rate), default=0)
            to_learn = 0 if began > at else at - began + slowest + 2 * seconds(job.policy.max_delay)
            needed = min(
                needed, to_learn + needed / factor + 80 * MINUTE * any(q.sessions for q in scenario.queues)
            )
    pauses = [call.retry_after for call in history.calls if call.status == 429]
    return needed + sum(pauses) + len(pauses[:100]) * seconds(job.policy.max_delay) + busy_time(history)


def looks_under_lock(job: Job) -> float:
    """A session's message looks for news every few minutes without a new delivery."""
    return (
        (job.ended - job.deliveries[0].began) / (3 * MINUTE) if job.queue.sessions and job.deliveries else 0
    )


def is_timed_by_its_hold(job: Job, history: History) -> bool:
    """It waited for an operator or for the table, and a resume gives it new attempts."""
    return job.was_held or job.queue.is_refused or bool(job.queue.is_held and history.scenario.table_down)


def has_rate(job: Job, history: History) -> bool:
    return any(history.scenario.rate_of(use) for use in job.route.uses)


def is_left_to_its_clock(history: History) -> bool:
    return bool(history.scenario.skew and history.scenario.table_down)


def busy_time(history: History) -> float:
    """How long other messages can have kept all 16 of an instance's workers."""
    return sum(max(run.ended - run.began, 0) for job in history.jobs for run in job.runs) / 16


def worker_wait(job: Job, history: History) -> float:
    """An instance works on one batch at a time."""
    return busy_time(history) * (16 if job.queue.batch else 1)


def mishap_time(job: Job, history: History) -> float:
    return job.mishaps * (history.scenario.timeout_minutes + 5) * MINUTE * 2


def leeway_of(history: History) -> float:
    return LEEWAY + 2 * abs(history.scenario.skew)


def seconds(duration: timedelta) -> float:
    return duration.total_seconds()
