"""`decide`: what becomes of a message after one attempt."""

from datetime import datetime, timedelta
from random import Random

from bustriage.classification.categories import Action, Category
from bustriage.classification.classifier import Classification, classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.messages.state import RetryState, dependency_name
from bustriage.policy.deadlines import MOMENT
from bustriage.policy.decision import (
    DeadLetter,
    Ending,
    Failed,
    OutOfTime,
    Poll,
    Postpone,
    Queued,
    Retry,
    Skipped,
    Stop,
    Undone,
    Unfinished,
    Wait,
)
from bustriage.policy.incidents import Status
from bustriage.policy.rates import TurnRequest
from bustriage.policy.situation import Situation
from bustriage.policy.waits import next_delivery, queueing_time, requested_wait


def decide(result: Undone, situation: Situation, random: Random) -> Wait | DeadLetter:
    """The state is what the message arrived with. The health is for the cause that it now waits on."""
    match result:
        case Unfinished():
            return _after_poll(result, situation)
        case Skipped():
            return _after_skip(result, situation, random)
        case Queued():
            return _in_queue(result, situation, random)
        case Failed():
            return _after_failure(result, situation, random)
        case OutOfTime():
            return _give_up_uncalled(situation.state, _out_of_time(situation), situation.now)


def give_up_unscheduled(result: Undone, wait: Wait, before: RetryState, now: datetime) -> DeadLetter:
    """For a message that should wait, on its last delivery, when the retry queue takes no copy."""
    if isinstance(result, Failed):
        state = wait.state._replace(attempts=before.attempts + 1)
        return DeadLetter(state, result.failure, Stop.SCHEDULING_FAILED)
    return _give_up_uncalled(wait.state, Stop.SCHEDULING_FAILED, now)


def rate_too_low(
    request: TurnRequest, time_limit: timedelta, started_at: datetime, ending: Ending | None
) -> Failed:
    """A failed attempt, since the handler has to start again, and may get no further then."""
    text = (
        f"The rate of {dependency_name(request.dependency)}, {request.rate:.3g} calls a second, "
        f"did not allow all the handler's calls before its time-out of {time_limit.total_seconds():.0f} s. "
        "Raise the rate or functionTimeout, or split the work"
    )
    failure = classify(MessageProcessingError(Category.TRANSIENT_THROTTLING, text), now=started_at)
    return Failed(failure, started_at, ending, declared=request.dependency, is_its_own=True)


def _after_poll(result: Unfinished, before: Situation) -> Poll | DeadLetter:
    now, situation = before.now, before._replace(state=before.state.polled(result.poll_state, before.now))
    polled_for = now - (before.state.polling_since or now)
    time_left, stop = before.policy.poll_deadline - polled_for, Stop.POLL_DEADLINE
    if time_left > timedelta(0):
        # The last look is at the deadline.
        if at := _in_time(now + max(min(result.after, time_left), MOMENT), now, situation):
            return Poll(situation.state, at)
        stop = _out_of_time(situation)
    text = f"The job had not finished after {timedelta(seconds=round(polled_for.total_seconds()))}"
    return _give_up(situation.state, Category.TRANSIENT_TIMEOUT, text, stop, now)


def _after_skip(result: Skipped, before: Situation, random: Random) -> Postpone:
    situation = _planned(before._replace(state=before.state._replace(declared=result.declared)))
    now, not_before = situation.now, situation.state.not_before
    at = not_before if not_before and not_before > now else next_delivery(situation, now, random)
    return Postpone(situation.state, _in_time(at, now, situation) or now)


def _in_queue(result: Queued, before: Situation, random: Random) -> Postpone | DeadLetter:
    booking, now = result.booking, before.now
    situation = before._replace(state=before.state._replace(declared=booking.dependency, booking=booking))
    at = now + queueing_time(booking, before.policy, now, random)
    if not booking.place:
        # A pause is a kind of failure, so it stops no window, and an open incident starts one.
        situation = _planned(situation)
        if situation.state.failing_since and now < situation.window_end:
            at = min(at, situation.window_end + MOMENT)
    if in_time := _in_time(at, now, situation):
        return Postpone(
            situation.state.queued_for(in_time - now) if booking.place else situation.state, in_time
        )
    text = (
        f"The rate of {situation.state.dependency}, or a pause that it asked for, allowed it no call in time"
    )
    if before.state.last_failure and before.state.history:
        text += f". Its last failed attempt: {before.state.history[-1].error}"
    return _give_up(situation.state, Category.TRANSIENT_THROTTLING, text, _out_of_time(before), now)


def _after_failure(result: Failed, before: Situation, random: Random) -> Retry | Postpone | DeadLetter:
    failure, policy, now = result.failure, before.policy, before.now
    state = before.state.restarted() if result.restarts_polling else before.state
    state = state.failed(failure, result.cause, now, result.declared)
    if letter := _final_failure(result, before._replace(state=state)):
        return letter
    # Only a call that an operator or the broker forced can come early for the last attempt.
    waiting = (
        state._replace(attempts=policy.max_attempts - 1) if state.attempts >= policy.max_attempts else state
    )
    situation = _planned(before._replace(state=waiting))
    earliest = now + requested_wait(failure, policy)
    if at := _in_time(next_delivery(situation, earliest, random), earliest, situation):
        return (Postpone if situation.state.postponed_since else Retry)(situation.state, at)
    if situation.deadlines.lock_window_end and not situation.is_last_chance:
        # Giving up now would only bring the session's next message to the same refusal.
        return Retry(situation.state._replace(not_before=earliest), situation.deadlines.lock_window_end)
    return DeadLetter(state, failure, _out_of_time(situation))


def _final_failure(result: Failed, situation: Situation) -> DeadLetter | None:
    state, failure, policy = situation.state, result.failure, situation.policy
    if not failure.retryable:
        is_unknown = failure.category is Category.UNCLASSIFIED
        return DeadLetter(state, failure, Stop.UNKNOWN_NOT_RETRIED if is_unknown else Stop.PERMANENT)
    is_exhausted = state.attempts >= policy.max_attempts
    if policy.max_attempts == 1:
        return DeadLetter(state, failure, Stop.ATTEMPTS_EXHAUSTED)
    if result.ending is Ending.LAST_CHANCE:
        return DeadLetter(state, failure, _out_of_time(situation))
    # The call may have failed in another way than those that made it look like a bug.
    is_bug = result.ending is Ending.BUG_WINDOW and situation.is_bug
    # A call that began inside the window cannot be the last, however long it took to fail.
    has_run_out = result.ending is Ending.WINDOW or result.started_at >= situation.window_end
    if not (is_bug or has_run_out):
        is_spent = is_exhausted and result.ending is Ending.BUG_WINDOW
        return DeadLetter(state, failure, Stop.ATTEMPTS_EXHAUSTED) if is_spent else None
    if not state.postponed_since:
        return DeadLetter(state, failure, Stop.ATTEMPTS_EXHAUSTED, is_bug) if is_exhausted else None
    if not is_bug:
        return DeadLetter(state, failure, Stop.POSTPONED_TOO_LONG)
    is_confirmed = situation.health.status(situation.now) is Status.CONFIRMED_BUG
    return DeadLetter(state, failure, Stop.CONFIRMED_BUG if is_confirmed else Stop.BUG_WINDOW_ENDED, is_bug)


def _planned(situation: Situation) -> Situation:
    """Notes on the message what its waits are planned by, for instances that know nothing."""
    state, health, now = situation.state, situation.health, situation.now
    is_in_incident = health.is_dependency_down(now) or (
        health.status(now) is not Status.CLOSED and not situation.deadlines.is_in_session
    )
    if is_in_incident and situation.may_be_postponed:
        state = state.postponed(now)
    if situation.looks_like_bug != state.suspected_bug:
        state = state._replace(suspected_bug=not state.suspected_bug)
    return situation if state is situation.state else situation._replace(state=state)


def _in_time(at: datetime, earliest: datetime, situation: Situation) -> datetime | None:
    """`at`, or the last chance if that comes first. None if no time is left after `earliest`."""
    last_chance = situation.last_chance
    if last_chance is None or at <= last_chance:
        return at
    return last_chance if earliest + MOMENT < last_chance else None


def _out_of_time(situation: Situation) -> Stop:
    return Stop.LOCK_WINDOW_ENDED if situation.deadlines.is_in_session else Stop.MESSAGE_EXPIRES


def _give_up_uncalled(state: RetryState, stop: Stop, now: datetime) -> DeadLetter:
    """With the latest failure that the message remembers, if it has had one."""
    last = state.last_failure
    if not (last and last.category in Category.__members__):
        text = (
            f"It was still waiting for {state.dependency}" if state.declared else "The work is not finished"
        )
        return _give_up(state, Category.TRANSIENT_RESOURCE, text, stop, now)
    failure = Classification(
        category=Category(last.category),
        action=Action.RETRY,
        message=state.history[-1].error if state.history else "There was no room to keep the error's text",
        rule=last.rule,
        error_type=last.error_type,
        fingerprint=last.fingerprint,
        dependency=last.dependency,
    )
    return DeadLetter(state, failure, stop)


def _give_up(state: RetryState, category: Category, text: str, stop: Stop, now: datetime) -> DeadLetter:
    failure = classify(MessageProcessingError(category, text), now=now)
    return DeadLetter(state.failed(failure, None, now, state.declared), failure, stop)
