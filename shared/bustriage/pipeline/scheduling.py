"""How a message without a session waits: as a scheduled copy on its handler's retry queue."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from bustriage.classification.classifier import classify
from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.message import Message
from bustriage.messages.outgoing import retry_copies
from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.settling import Settlement
from bustriage.pipeline.true_size import as_stored
from bustriage.policy.decide import give_up_unscheduled
from bustriage.policy.decision import DeadLetter, Undone, Wait
from bustriage.policy.no_room import wait_under_lock, with_unsaved_attempts
from bustriage.policy.situation import Situation
from bustriage.policy.waits import least_wait
from bustriage.ports import SendError, SendProblem
from bustriage.redaction.redact import redact

_FIRST_PAUSE = timedelta(milliseconds=500)
_LONGEST_PAUSE = timedelta(seconds=8)


class Unscheduled(NamedTuple):
    """It can no longer be made to wait."""

    letter: DeadLetter
    problem: str


async def schedule(
    received: Received, result: Undone, situation: Situation, wait: Wait
) -> Settlement | Unscheduled:
    """`situation` is the one that the wait was decided in."""
    endpoint, delivery, runtime = received.endpoint, received.delivery, received.runtime
    stored, policy, state = await as_stored(received), situation.policy, situation.state
    asked = least_wait(result, situation)
    pause: timedelta | None = timedelta(0)
    patience = endpoint.limits.scheduling_time(received.time_spent, policy, asked)
    copies = retry_copies(stored.delivery, endpoint.source, wait.state, wait.at)
    if (failure := await _send_one_of(copies, received, patience)) is None:
        # Only now, with the copy safe, may the original go.
        return await settling.complete(runtime, delivery.lock_token)
    problem = redact(f"Could not schedule a retry: the queue {failure}", limit=MAX_MESSAGE)
    if failure.problem is SendProblem.TOO_LARGE and stored.problem:
        problem, pause = f"Could not schedule a retry. {stored.problem}", patience
    elif failure.problem is SendProblem.TOO_LARGE:
        state = with_unsaved_attempts(state, delivery.delivery_count)
        wait = wait._replace(state=with_unsaved_attempts(wait.state, delivery.delivery_count))
        # A batch's trigger takes no other messages meanwhile.
        wanted = asked if endpoint.is_batch else endpoint.limits.lock_wait
        longest = endpoint.limits.scheduling_time(received.time_spent, policy, wanted)
        pause = wait_under_lock(result, situation._replace(state=state), longest, runtime.random)
    if pause is None or received.deadlines.is_last_delivery:
        return Unscheduled(give_up_unscheduled(result, wait, state, received.now()), problem)
    await runtime.clock.sleep(pause)
    settlement = await settling.abandon(runtime, delivery.lock_token, {})
    return settlement._replace(is_abandoned=True, scheduling_error=problem)


async def _send_one_of(
    copies: Iterator[Message], received: Received, patience: timedelta
) -> SendError | None:
    """A failure that may pass uses all of `patience`, which is what spaces out the redeliveries.

    Sending again is safe: the copy's id is fixed, and the queue detects duplicates.
    """
    runtime, queue, copy = received.runtime, received.endpoint.retry_queue or "", next(copies)
    failure, pause = None, _FIRST_PAUSE
    try:
        async with runtime.clock.timeout(patience):
            while True:
                try:
                    await runtime.sender.send(queue, copy)
                    return None
                except SendError as error:
                    failure = error
                except Exception as error:
                    failure = SendError(queue, SendProblem.UNAVAILABLE, classify(error).message)
                if failure.problem is SendProblem.TOO_LARGE:
                    if not (smaller := next(copies, None)):
                        return failure
                    copy, failure = smaller, None
                    continue
                await runtime.clock.sleep(pause * runtime.random.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE)
    except TimeoutError:
        return failure or SendError(queue, SendProblem.UNAVAILABLE, "no answer in time")
