"""Settles one delivery, and notes on its outcome whatever goes wrong."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from bustriage.classification.classifier import classify
from bustriage.pipeline.outcome import Outcome
from bustriage.pipeline.outgoing import DeadLetter
from bustriage.pipeline.ports import LockLostError
from bustriage.pipeline.runtime import Runtime

SETTLE_TIMEOUT = timedelta(seconds=10)

_Call = Callable[[], Awaitable[None]]


async def complete(runtime: Runtime, lock_token: str, outcome: Outcome) -> None:
    def call() -> Awaitable[None]:
        return runtime.settler.complete(lock_token)

    await _settle(runtime, outcome, call, call)


async def abandon(runtime: Runtime, lock_token: str, outcome: Outcome) -> None:
    await _settle(runtime, outcome, lambda: runtime.settler.abandon(lock_token))


async def dead_letter(runtime: Runtime, lock_token: str, outcome: Outcome, letter: DeadLetter) -> None:
    def call(sent: DeadLetter) -> _Call:
        return lambda: runtime.settler.dead_letter(lock_token, sent.reason, sent.description, sent.properties)

    # The last try goes without properties, in case it is they that the broker refuses.
    await _settle(runtime, outcome, call(letter), call(letter), call(letter.bare()))


async def _settle(runtime: Runtime, outcome: Outcome, *tries: _Call) -> None:
    for call in tries:
        try:
            async with runtime.clock.timeout(SETTLE_TIMEOUT):
                await call()
        except LockLostError:
            outcome.lock_lost = True
        except Exception as error:
            outcome.settlement_error = classify(error).message
            continue
        outcome.settlement_error = None
        return
