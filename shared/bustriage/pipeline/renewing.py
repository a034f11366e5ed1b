"""Renews locks that the host does not, for as long as a block runs."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from bustriage.pipeline.runtime import Runtime

RENEW_EVERY = timedelta(seconds=20)


@contextmanager
def renewing(runtime: Runtime, renew: Callable[[], Awaitable[object]], every: timedelta) -> Iterator[None]:
    """A failure is left for the settlement to find."""
    # Emptied at the end, so that the last timer keeps no message in memory.
    running = [renew]

    async def renew_and_plan_next() -> None:
        for each in running[:]:
            runtime.background.start(renew_and_plan_next, every)
            with suppress(Exception):
                async with runtime.clock.timeout(every):
                    await each()

    runtime.background.start(renew_and_plan_next, every)
    try:
        yield
    finally:
        running.clear()
