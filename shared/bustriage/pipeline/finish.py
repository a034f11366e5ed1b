"""The third step: tells the other instances what came of the attempt, decides, settles and records."""

from datetime import datetime
from random import Random

from bustriage.messages.outgoing import dead_letter_fields
from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Attempt, Work
from bustriage.pipeline.calling.call import NO_HOOK_CALL, call_hook
from bustriage.pipeline.calling.once import look_up
from bustriage.pipeline.calling.outcome import Call
from bustriage.pipeline.records.logs import log_event
from bustriage.pipeline.records.record import Record
from bustriage.pipeline.records.recording import Settled, make_record
from bustriage.pipeline.scheduling import schedule
from bustriage.pipeline.true_size import as_stored
from bustriage.pipeline.unscheduled import GivenUp
from bustriage.policy.decide import decide
from bustriage.policy.decision import (
    SUCCEEDED,
    AttemptResult,
    Complete,
    DeadLetter,
    Decision,
    Failed,
    Queued,
    Retry,
    Skipped,
    Succeeded,
    Undone,
    Unfinished,
)
from bustriage.policy.incidents import Status
from bustriage.policy.situation import Situation

_BUG = "Taken for a bug: it failed for the whole bug window while other messages succeeded"
_TOO_FULL = "Its properties leave no room for its retry state"
_NOTES = {
    Work.COMMITTED: "Its work is committed, so no hook ran. A resubmit only sends what is unsent",
    Work.UNKNOWN: "The inbox could not say whether its work is committed, so no hook ran. A resubmit is safe",
}


async def finish(attempt: Attempt, call: Call, random: Random) -> tuple[Decision, Record]:
    received, state, result = attempt.received, attempt.state, call.result
    now = received.now()
    _share(attempt, call, now)
    cause, declared = _awaited(result, attempt)
    if isinstance(result, Succeeded):
        health = received.tracker.health(attempt.route.name, cause, declared) if cause or declared else None
        settled = await _complete(attempt)
    else:
        situation = attempt.situation(cause, declared)
        if call.queued:
            situation = situation._replace(state=state.queued_for(call.queued))
        health = situation.health
        settled = await _carry_out(attempt, result, situation, call, random)
        if isinstance(settled.decision, Complete):
            call = Call(SUCCEEDED, is_duplicate=True)
    if isinstance(settled.decision, DeadLetter) and settled.decision.is_bug:
        received.tracker.note_dead_letter(settled.decision, now)
        health = received.tracker.health(attempt.route.name, cause, declared)
    status = health.status(now) if health else Status.CLOSED
    record = make_record(received, state, attempt.started_at, call, settled, status, now)
    if health and (cause or declared):
        for event in received.tracker.events(health, now):
            log_event(received.endpoint.source, event)
    return settled.decision, record


def _share(attempt: Attempt, call: Call, now: datetime) -> None:
    tracker, state, result = attempt.received.tracker, attempt.state, call.result
    if isinstance(result, Succeeded) and not call.is_duplicate:
        tracker.note_success(attempt.route.name, now)
    if isinstance(result, Failed) and not call.is_shared:
        tracker.note_failure(result, state, call.failed_at or now)
    elif state.cause and isinstance(result, Succeeded | Unfinished):
        tracker.note_recovery(state.cause, now)


def _awaited(result: AttemptResult, attempt: Attempt) -> tuple[str | None, str | None]:
    """The cause and the declared dependency that the decision is about."""
    if isinstance(result, Failed):
        return result.cause, result.declared
    if isinstance(result, Queued):
        return attempt.state.cause, result.booking.dependency
    return attempt.state.cause, result.declared if isinstance(result, Skipped) else attempt.state.declared


async def _carry_out(
    attempt: Attempt, result: Undone, situation: Situation, call: Call, random: Random
) -> Settled:
    """The decision changes only if the message can no longer be made to wait."""
    received, decision = attempt.received, decide(result, situation, random)
    if isinstance(decision, DeadLetter):
        note = _TOO_FULL if received.is_too_full else None
        return await _dead_letter(attempt, decision, call, _BUG if decision.is_bug else note)
    if received.deadlines.is_in_session:
        # It waits under the lock that it has.
        return Settled(decision, settling.SETTLED)
    scheduled = await schedule(received, result, situation, decision)
    if not isinstance(scheduled, GivenUp):
        return Settled(decision, scheduled)
    letter, problem = scheduled
    settled = await _dead_letter(attempt, letter, call, problem)
    settlement = settled.settlement._replace(scheduling_error=problem)
    return settled._replace(settlement=settlement, note=_NOTES.get(attempt.work))


async def _complete(attempt: Attempt) -> Settled:
    received, order = attempt.received, attempt.order
    # If its last delivery is not settled, it becomes a dead letter. So it stays in doubt until it is.
    is_last = order is not None and received.is_last_wait
    if order and not is_last and not await order.note_success():
        return await _give_back(attempt)
    settlement = await settling.complete(received.runtime, received.delivery.lock_token)
    if order and is_last and settlement == settling.SETTLED:
        await order.note_success()
    return Settled(Complete(attempt.state), settlement)


async def _give_back(attempt: Attempt) -> Settled:
    """Its next delivery repeats the call, once the table is back."""
    received = attempt.received
    settlement = await settling.abandon(received.runtime, received.delivery.lock_token, {})
    settlement = settlement._replace(is_abandoned=True)
    return Settled(
        Retry(attempt.state, received.now()), settlement, note="Its session's hold could not be stored"
    )


async def _dead_letter(attempt: Attempt, letter: DeadLetter, call: Call, note: str | None) -> Settled:
    received = attempt.received
    if attempt.work is Work.UNKNOWN and await look_up(attempt):
        return await _complete(attempt)
    if attempt.order and not await attempt.order.before_dead_letter() and not received.is_last_wait:
        return await _give_back(attempt)
    note = " | ".join(filter(None, (note, _NOTES.get(attempt.work)))) or None
    # Before settling, so that a crash repeats the hook rather than skips it.
    hook = await call_hook(attempt, letter.failure) if attempt.work is Work.NOT_COMMITTED else NO_HOOK_CALL
    fields = dead_letter_fields(
        (await as_stored(received)).delivery,
        received.endpoint.source,
        letter.state,
        letter.failure,
        stop_reason=letter.stop.value,
        note=note,
        retry_queue=received.endpoint.retry_queue,
        has_hook=hook.has_run,
        holds=attempt.order is not None,
        hook_error=hook.error,
        frame=call.frame,
        annotations={**call.annotations, **hook.annotations},
        now=received.now(),
    )
    settlement = await settling.dead_letter(received.runtime, received.delivery.lock_token, fields)
    return Settled(letter, settlement, hook, note)
