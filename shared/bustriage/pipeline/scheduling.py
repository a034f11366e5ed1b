"""How a message without a session waits: as a scheduled copy on its handler's retry queue."""

from collections.abc import Iterator
from datetime import timedelta

from bustriage.classification.classifier import classify
from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.message import Message
from bustriage.messages.outgoing import retry_copies
from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.settling import Settlement
from bustriage.pipeline.true_size import as_stored
from bustriage.policy.decision import Wait
from bustriage.policy.policy import Policy
from bustriage.ports import SendError, SendProblem
from bustriage.redaction.redact import redact

_FIRST_PAUSE = timedelta(milliseconds=500)
_LONGEST_PAUSE = timedelta(seconds=8)


async def schedule(received: Received, wait: Wait, policy: Policy, retry_after: timedelta) -> Settlement:
    """On the last delivery, a scheduling error leaves the message for the caller to dead-letter."""
    endpoint, delivery, runtime = received.endpoint, received.delivery, received.runtime
    copies = retry_copies(await as_stored(received), endpoint.source, wait.state, wait.at)
    patience = endpoint.limits.scheduling_time(received.time_spent, policy, retry_after)
    problem = await _send_one_of(copies, received, patience)
    if problem is None:
        # Only now, with the copy safe, may the original go.
        return await settling.complete(runtime, delivery.lock_token)
    if received.deadlines.is_last_delivery:
        return Settlement(scheduling_error=problem)
    settlement = await settling.abandon(runtime, delivery.lock_token, {})
    return settlement._replace(is_abandoned=True, scheduling_error=problem)


async def _send_one_of(copies: Iterator[Message], received: Received, patience: timedelta) -> str | None:
    """A failure uses all of `patience`, which is what spaces out the redeliveries.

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
                if failure.problem is SendProblem.TOO_LARGE and (smaller := next(copies, None)):
                    copy = smaller
                    continue
                await runtime.clock.sleep(pause * runtime.random.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE)
    except TimeoutError:
        failure = failure or SendError(queue, SendProblem.UNAVAILABLE, "no answer in time")
        return redact(f"Could not schedule a retry: the queue {failure}", limit=MAX_MESSAGE)
