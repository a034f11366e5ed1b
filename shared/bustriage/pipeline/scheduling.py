"""How a message without a session waits: as a scheduled copy on its handler's retry queue."""

from collections.abc import Iterator
from datetime import timedelta

from bustriage.classification.classifier import classify
from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.message import Message
from bustriage.messages.outgoing import may_have_no_copy, retry_copies
from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.settling import Settlement
from bustriage.pipeline.true_size import as_stored
from bustriage.pipeline.unscheduled import GivenUp, Unscheduled
from bustriage.policy.decision import Undone, Wait
from bustriage.policy.situation import Situation
from bustriage.policy.waits import least_wait
from bustriage.ports import SendError, SendProblem
from bustriage.redaction.redact import redact

_FIRST_PAUSE = timedelta(milliseconds=500)
_LONGEST_PAUSE = timedelta(seconds=8)


async def schedule(
    received: Received, result: Undone, situation: Situation, wait: Wait
) -> Settlement | GivenUp:
    """`situation` is the one that the wait was decided in."""
    endpoint, delivery, runtime = received.endpoint, received.delivery, received.runtime
    stored, unscheduled = await as_stored(received), Unscheduled(received, result, situation, wait)
    # An earlier delivery may have found no room, and a copy that fits now would forget its attempt.
    if delivery.delivery_count > 1 and not stored.problem and may_have_no_copy(stored.delivery.message):
        too_large = SendError(endpoint.retry_queue or "", SendProblem.TOO_LARGE)
        return await unscheduled.wait_without_room(_explained(too_large))
    asked = least_wait(result, situation)
    patience = endpoint.limits.scheduling_time(received.time_spent, situation.policy, asked)
    copies = retry_copies(stored.delivery, endpoint.source, wait.state, wait.at)
    if (failure := await _send_one_of(copies, received, patience)) is None:
        # Only now, with the copy safe, may the original go.
        return await settling.complete(runtime, delivery.lock_token)
    if failure.problem is not SendProblem.TOO_LARGE:
        return await unscheduled.give_back(timedelta(0), _explained(failure))
    if stored.problem:
        return await unscheduled.give_back(patience, f"Could not schedule a retry. {stored.problem}")
    return await unscheduled.wait_without_room(_explained(failure))


def _explained(failure: SendError) -> str:
    return redact(f"Could not schedule a retry: the queue {failure}", limit=MAX_MESSAGE)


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
