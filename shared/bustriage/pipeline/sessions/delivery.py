"""The delivery of a session's message, whose attempts all happen under the session's lock."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from bustriage.classification.categories import Category
from bustriage.classification.classifier import classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.messages.outgoing import uncalled_letter_fields
from bustriage.messages.restore import abandoned_state
from bustriage.messages.sessions import PARKED, RECEIPT
from bustriage.messages.state import RetryState
from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Attempt, Received
from bustriage.pipeline.records.record import Record, Step
from bustriage.pipeline.records.recording import publish, uncalled_record
from bustriage.pipeline.renewing import RENEW_EVERY, renewing
from bustriage.pipeline.sessions.lock import Stayed, renew, renew_if_due, wait_in_place
from bustriage.pipeline.sessions.order import TRY_AGAIN_AFTER, SessionOrder
from bustriage.pipeline.true_size import as_stored
from bustriage.policy.decision import Decision, Retry, Stop, Wait
from bustriage.policy.holds import Hold, Verdict
from bustriage.redaction.redact import printable

RunAttempt = Callable[[Attempt], Awaitable[tuple[Decision, Record]]]


async def deliver_in_session(received: Received, run: RunAttempt) -> Record:
    state, due = abandoned_state(received.delivery, received.endpoint.source, received.received_at)
    wait: Wait | None = Retry(state, due) if due and due > received.received_at else None
    await renew_if_due(received)
    order = SessionOrder(received, state) if received.endpoint.holds_sessions else None
    if order and (verdict := await order.arrive()) is not Verdict.RUN:
        return publish(received, await _turn_away(received, state, order, verdict))
    if state.replay and state.replay.is_closing:
        return publish(received, await _give_receipt(received, state, Verdict.NOT_HELD, Hold()))
    while True:
        if wait:
            state, waited = wait.state, await wait_in_place(received, wait)
            if not isinstance(waited, Stayed):
                return publish(received, uncalled_record(received, state, Step.ABANDON, waited, wait.at))
            if waited is Stayed.FOR_LACK_OF_ROOM:
                # Its wait was cut short, so it ends without another call.
                state, received.is_too_full = state._replace(not_before=wait.at), True
        attempt = Attempt(received, state, order)
        # Lost locks count as attempts, but never use up the last.
        attempts = min(attempt.state.attempts, attempt.route.policy.max_attempts - 1)
        attempt.state = attempt.state._replace(attempts=attempts)
        with renewing(received.runtime, partial(renew, received), RENEW_EVERY):
            decision, record = await run(attempt)
        if order and record.step is Step.COMPLETE and not (record.lock_lost or record.settlement_error):
            order.note_completed()
        if not isinstance(decision, Wait) or record.step is Step.ABANDON:
            return record
        wait = decision


async def _turn_away(
    received: Received, state: RetryState, order: SessionOrder, verdict: Verdict | None
) -> Record:
    runtime, token = received.runtime, received.delivery.lock_token
    match verdict:
        case None:
            return await _without_hold(received, state, order)
        case Verdict.REPEAT | Verdict.NOTED:
            record = uncalled_record(received, state, Step.COMPLETE, await settling.complete(runtime, token))
            if verdict is Verdict.NOTED:
                return replace(record, note="It was the end of a resume, and reached no handler")
            return replace(record, is_duplicate=True)
        case Verdict.PARK:
            name = order.hold.waits_for
            earlier = f"message {printable(name)}" if name else "an earlier message"
            text = f"It was parked behind {earlier} of its session, which was dead-lettered"
            return await _bury(received, state, Step.PARK, PARKED, text, **_awaited(order.hold))
    return await _give_receipt(received, state, verdict, order.hold, order.changing_in)


async def _give_receipt(
    received: Received, state: RetryState, verdict: Verdict, hold: Hold, changing_in: str = ""
) -> Record:
    is_lifted = verdict is not Verdict.STILL_HELD
    text = "The session is resumed" if is_lifted else "The session was still held when a resume asked"
    step = Step.RESUME if is_lifted else Step.PARK
    was_held = verdict is not Verdict.NOT_HELD
    marks = _awaited(hold) | {"holds": not is_lifted, "wasHeld": was_held, "lastLetter": hold.last_own}
    return await _bury(
        received, state, step, RECEIPT, text, **marks, changing=hold.changing, changingIn=changing_in
    )


def _awaited(hold: Hold) -> dict[str, str | int]:
    message_id, first_number = hold.awaited
    return {"waitsFor": message_id, "waitsForNumber": first_number}


async def _without_hold(received: Received, state: RetryState, order: SessionOrder) -> Record:
    """It may be behind a dead letter, so it gets neither a call nor a hook."""
    text = f"Whether its session is held cannot be known. {order.problem}"
    if not received.is_last_wait:
        later = max(received.now(), received.waits_until) + TRY_AGAIN_AFTER
        settlement = await settling.abandon(received.runtime, received.delivery.lock_token, {})
        record = uncalled_record(received, state, Step.ABANDON, settlement, later)
        return replace(
            record, warning=text, dependency="session hold", scheduling_error=order.problem or None
        )
    category = Category.PERMANENT_CONFIGURATION if order.are_letters_hidden else Category.TRANSIENT_RESOURCE
    failure = classify(MessageProcessingError(category, text))
    is_closing = state.replay and state.replay.is_closing
    if order.are_letters_hidden and not is_closing:
        await order.hold_unjudged()
    reason = RECEIPT if is_closing else failure.category.value
    record = await _bury(received, state, Step.DEAD_LETTER, reason, failure.message, holds=True)
    return replace(record, failure=failure, stop=Stop.LOCK_WINDOW_ENDED)


async def _bury(
    received: Received, state: RetryState, step: Step, reason: str, text: str, **marks: str | int
) -> Record:
    delivery, _ = await as_stored(received)
    fields = uncalled_letter_fields(
        delivery, received.endpoint.source, state, reason, text, marks, received.now()
    )
    settlement = await settling.dead_letter(received.runtime, received.delivery.lock_token, fields)
    return replace(uncalled_record(received, state, step, settlement), note=text)
