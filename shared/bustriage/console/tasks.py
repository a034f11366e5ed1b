"""Work that outlives the request that began it."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any

# How long a page waits for its work before it shows what there is.
_PATIENCE = timedelta(milliseconds=400)
_TIME_TO_CLOSE_LINKS = timedelta(seconds=5)


class Tasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_TIME_TO_CLOSE_LINKS.total_seconds())


async def wait_briefly(task: asyncio.Task[None], patience: timedelta = _PATIENCE) -> None:
    if not task.done():
        await asyncio.wait([task], timeout=patience.total_seconds())
