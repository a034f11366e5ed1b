"""Gets a copy onto the retry queue, or says why it could not."""

from datetime import timedelta

from bustriage.classification.classifier import classify
from bustriage.pipeline.message import Message
from bustriage.pipeline.ports import SendError, SendProblem
from bustriage.pipeline.runtime import Runtime

_FIRST_PAUSE = timedelta(milliseconds=500)
_LONGEST_PAUSE = timedelta(seconds=8)


async def schedule(runtime: Runtime, queue: str, copy: Message, patience: timedelta) -> str | None:
    """Keep trying for `patience`. A failure uses all of it, which is what spaces out the redeliveries.

    Sending again is safe: the copy's id is fixed, and the queue detects duplicates.
    """
    failure = SendError(queue, SendProblem.UNAVAILABLE, "no answer in time")
    pause = _FIRST_PAUSE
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
                await runtime.clock.sleep(pause * runtime.random.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE)
    except TimeoutError:
        return f"Could not schedule a retry: the queue {failure}"
