"""The calls that have had their turn under a rate. They go on while the rest of their handler sleeps."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta

# Those that the running task or thread is inside.
_around: ContextVar[tuple[object, ...]] = ContextVar("around", default=())


class Calls:
    def __init__(self, on_end: Callable[[], None], longest: timedelta) -> None:
        """`longest` is real time. A call that takes longer may be waiting for a thread that sleeps."""
        self._on_end, self._longest = on_end, longest
        # For each call, how many tasks or threads sleep inside it.
        self._sleepers: dict[object, int] = {}

    @property
    def is_any_working(self) -> bool:
        return not all(self._sleepers.values())

    def begin(self) -> AbstractContextManager[None]:
        """On the loop, since the thread that is to enter it may be slow to wake."""
        call, loop = object(), asyncio.get_running_loop()
        self._sleepers[call] = 0

        def end() -> None:
            lapse.cancel()
            self._sleepers.pop(call, None)
            self._on_end()

        @contextmanager
        def inside() -> Iterator[None]:
            _around.set((*(outer := _around.get()), call))
            try:
                yield
            finally:
                _around.set(outer)
                # A thread can outlive the loop.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(end)

        lapse = loop.call_later(self._longest.total_seconds(), end)
        return inside()

    def count_sleeper(self, change: int) -> None:
        for call in self._sleepers.keys() & _around.get():
            self._sleepers[call] += change
