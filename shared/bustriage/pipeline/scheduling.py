"""The two ways to wait: as a copy on the retry queue, or in place under a session lock."""

from datetime import datetime, timedelta

from bustriage.classification.classifier import classify
from bustriage.classification.description import MAX_MESSAGE
from bustriage.classification.redaction import redact
from bustriage.pipeline.message import Message
from bustriage.pipeline.ports import LockLostError, SendError, SendProblem
from bustriage.pipeline.runtime import Runtime

_FIRST_PAUSE = timedelta(milliseconds=500)
_LONGEST_PAUSE = timedelta(seconds=8)
_RENEW_EVERY = timedelta(seconds=20)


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
        return redact(f"Could not schedule a retry: the queue {failure}", limit=MAX_MESSAGE)


async def hold_session(runtime: Runtime, session_id: str, until: datetime) -> bool:
    """Wait with the session locked. False means that it passed to someone else, so no attempt may follow."""
    while True:
        await runtime.clock.sleep(max(min(until - runtime.clock.now(), _RENEW_EVERY), timedelta(0)))
        try:
            # The host counts its own renewal time from the start of the session, not of this message.
            async with runtime.clock.timeout(_RENEW_EVERY / 4):
                await runtime.settler.renew_session(session_id)
        except LockLostError:
            return False
        except Exception:
            pass  # the host's own renewal may still hold the lock
        if runtime.clock.now() >= until:
            return True
