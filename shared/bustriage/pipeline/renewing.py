"""Renews locks that the host does not, for as long as a block runs."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from bustriage.pipeline.runtime import Runtime

RENEW_EVERY = timedelta(seconds=20)


@contextmanager
def renewing(runtime: Runtime, renew: Callable[[], Awaitable[object]], every: timedelta) -> Iterator[None]:
    """A failure is left for the settlement to find."""
    # Dropped at the end, so that the last timer keeps no message in memory.
    while_running: Callable[[], Awaitable[object]] | None = renew

    async def renew_and_plan_next() -> None:
        if while_running:
            runtime.background.start(renew_and_plan_next, every)
            with suppress(Exception):
                async with runtime.clock.timeout(every):
                    await while_running()

    runtime.background.start(renew_and_plan_next, every)
    try:
        yield
    finally:
        while_running = None
