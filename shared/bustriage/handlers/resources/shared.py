"""`SharedResources`: those that one process opens once."""

import asyncio
import contextvars
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from typing import Any

from bustriage.handlers.faults import as_outage
from bustriage.handlers.resources.provider import Provider, awaited


class SharedResources:
    def __init__(
        self, given: Mapping[object, object] | None = None, keepers: set[asyncio.Task[None]] | None = None
    ) -> None:
        """`given` has ready values by type, whose providers are not called. `keepers` gets its tasks."""
        self._keepers = set() if keepers is None else keepers
        self.given = given or {}
        self._openings: dict[Callable[..., Any], asyncio.Task[tuple[object, BaseException | None]]] = {}
        self._opened = AsyncExitStack()

    async def get(self, provider: Provider, arguments: Mapping[str, object], time: timedelta) -> object:
        """Calls that come together wait for one opening, which has the `time` of the first."""
        if provider.function not in self._openings:
            # In an empty context, so that it keeps nothing of the message that happened to come first.
            self._openings[provider.function] = asyncio.create_task(
                self._open(provider, arguments, time), context=contextvars.Context()
            )
        try:
            async with asyncio.timeout(None if provider.is_async else time.total_seconds()):
                value, error = await asyncio.shield(self._openings[provider.function])
        except TimeoutError as late:
            value, error = None, late
        if error is None:
            return value
        raise as_outage(f"The shared resource {provider.name} could not be opened", error)

    async def close(self) -> None:
        """Later ones first. After that each is opened anew."""
        for opening in (openings := list(self._openings.values())):
            opening.cancel()
        await asyncio.gather(*openings, return_exceptions=True)
        self._openings.clear()
        await self._opened.aclose()

    async def _open(
        self, provider: Provider, arguments: Mapping[str, object], time: timedelta
    ) -> tuple[object, BaseException | None]:
        try:
            # A thread cannot be interrupted, so later calls wait for the same opening.
            async with asyncio.timeout(time.total_seconds() if provider.is_async else None):
                opener = self._open_async if provider.is_async else self._open_sync
                value = await opener(provider, arguments)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            del self._openings[provider.function]
            return None, error
        return value, None

    async def _open_async(self, provider: Provider, arguments: Mapping[str, object]) -> object:
        """In a task that later closes it too, as a task group or a context variable's token demands."""
        opened, closing = asyncio.Future[object](), asyncio.Event()

        async def keep_open() -> None:
            value, manager = await provider.open_async(arguments)
            opened.set_result(value)
            await closing.wait()
            await manager.__aexit__(None, None, None)

        async def close() -> None:
            closing.set()
            await keeper

        self._keepers.add(keeper := asyncio.create_task(keep_open()))
        keeper.add_done_callback(self._keepers.discard)
        try:
            await asyncio.wait(
                list[asyncio.Future[Any]]([opened, keeper]), return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            if not opened.done():
                keeper.cancel()
        if not opened.done():
            await keeper
        self._opened.push_async_callback(close)
        return opened.result()

    async def _open_sync(self, provider: Provider, arguments: Mapping[str, object]) -> object:
        """Off the event loop, on a thread that later closes it too."""
        thread, loop = ThreadPoolExecutor(1, "bustriage-shared"), asyncio.get_running_loop()
        run: Callable[..., Any] = contextvars.Context().run
        on_thread: Callable[..., Any] = partial(loop.run_in_executor, thread, run)
        value, manager = await on_thread(provider.open, arguments)
        self._opened.push_async_callback(on_thread, manager.__exit__, None, None, None)
        return await awaited(value)
