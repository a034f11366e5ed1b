"""A clock that skips waiting."""

import asyncio
import heapq
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

from bustriage.sandbox.calls import Calls

_owner: ContextVar[object] = ContextVar("owner", default=None)
_TIME_TO_ACT = 0.005
_STALL = timedelta(seconds=1)
_LOOK_EVERY = _STALL / 4
# The next look may come at once.
_NOT_YET = -_LOOK_EVERY


@dataclass(eq=False, slots=True)
class Timer:
    due: datetime
    action: Callable[[], object] | None

    def cancel(self) -> None:
        self.action = None


class Timers:
    def __init__(self) -> None:
        # Those that are due together fire in the order that they were added.
        self._heap: list[tuple[datetime, int, Timer]] = []
        self._order = count()

    def add(self, due: datetime, action: Callable[[], object]) -> Timer:
        timer = Timer(due, action)
        heapq.heappush(self._heap, (due, next(self._order), timer))
        return timer

    def next_due(self) -> datetime | None:
        while self._heap and self._heap[0][-1].action is None:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def fire(self, now: datetime) -> None:
        while self._heap and self._heap[0][0] <= now:
            if action := heapq.heappop(self._heap)[-1].action:
                action()


class SkippingClock:
    """Stands still while any spawned task is working, so real I/O and threads take no time on it."""

    def __init__(self, start: datetime | None = None) -> None:
        self._now = start or datetime.now(UTC).replace(microsecond=0)
        self.timers = Timers()
        self.on_pause: Callable[[], None] = lambda: None
        self.tasks: set[asyncio.Task[None]] = set()
        self._alive: set[object] = set()
        self._working: set[object] = set()
        self._sleepers: Counter[object] = Counter()
        self._wakings: set[Timer] = set()
        self._calls = Calls(lambda: self.on_pause(), _STALL)

    def now(self) -> datetime:
        return self._now

    @property
    def is_idle(self) -> bool:
        return not (self._working or self._calls.is_any_working)

    def skip_to(self, time: datetime) -> None:
        self._now = max(self._now, time)
        self.timers.fire(self._now)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Begin tracked work in a task, which stays in `tasks` until it ends."""

        async def begin() -> None:
            await work()

        task = asyncio.create_task(self.track(begun := begin()))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        # Python would warn of it, if the task is cancelled before its first step.
        task.add_done_callback(lambda _: begun.close())

    def start(self, work: Callable[[], Awaitable[None]], after: timedelta) -> None:
        if after:
            self.timers.add(self.now() + after, lambda: self.spawn(work))
        else:
            self.spawn(work)

    def track(self, work: Awaitable[None]) -> Coroutine[Any, Any, None]:
        """Hold the clock from now until `work` ends, except while it sleeps on this clock."""
        owner = object()
        self._alive.add(owner)
        self._working.add(owner)

        async def tracked() -> None:
            _owner.set(owner)
            try:
                await work
            finally:
                self._alive.remove(owner)
                self._pause(owner)

        return tracked()

    def signal(self) -> "_Signal":
        return _Signal(self)

    def begin_call(self) -> AbstractContextManager[None]:
        return self._calls.begin()

    async def sleep(self, duration: timedelta) -> None:
        woken = self.signal()
        timer = self.timers.add(self.now() + duration, woken.set)
        self._wakings.add(timer)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            self._wakings.discard(timer)

    def end_a_wait_of(self, stalled: timedelta) -> bool:
        """Skips to the end of the next sleep, if that is no further off. Work may still be going on."""
        due = min((timer.due for timer in self._wakings), default=None)
        if due is None or due > self.now() + stalled:
            return False
        self.skip_to(due)
        return True

    @asynccontextmanager
    async def timeout(self, duration: timedelta) -> AsyncIterator[asyncio.Timeout]:
        """Expires on this clock, or in real time if the work never lets this clock move."""
        owner = _owner.get()
        async with asyncio.timeout(duration.total_seconds()) as timeout:

            def expire() -> None:
                self._resume(owner)
                if not timeout.expired():
                    timeout.reschedule(0)

            timer = self.timers.add(self.now() + duration, expire)
            try:
                yield timeout
            finally:
                timer.cancel()
                if timer.due <= self.now():
                    self._pause_soon_if_sleeping(owner)

    async def _let_time_pass_until(self, event: asyncio.Event) -> None:
        owner = _owner.get()
        self._sleepers[owner] += 1
        self._calls.count_sleeper(1)
        self._pause(owner)
        try:
            await event.wait()
        finally:
            self._calls.count_sleeper(-1)
            self._sleepers[owner] -= 1
            if not self._sleepers[owner]:
                del self._sleepers[owner]
            self._resume(owner)
            self._pause_soon_if_sleeping(owner)

    def _pause_soon_if_sleeping(self, owner: object) -> None:
        """Its other tasks may still sleep, and the one that has woken may now end or wait for them."""
        if owner in self._sleepers:
            asyncio.get_running_loop().call_later(_TIME_TO_ACT, self._pause_if_sleeping, owner)

    def _pause(self, owner: object) -> None:
        self._working.discard(owner)
        self.on_pause()

    def _pause_if_sleeping(self, owner: object) -> None:
        if owner in self._sleepers:
            self._pause(owner)

    def _wake(self, owner: object) -> None:
        self._resume(owner)
        if owner is not None and owner not in self._alive:
            # A task that its handler left behind, of which nothing tells when it is done.
            self.spawn(lambda: asyncio.sleep(_TIME_TO_ACT))

    def _resume(self, owner: object) -> None:
        if owner in self._alive:
            self._working.add(owner)


class _Signal:
    """Whoever waits for it holds the clock again from the moment that it is set."""

    def __init__(self, clock: SkippingClock) -> None:
        self._clock = clock
        self._event = asyncio.Event()
        self._waiting: list[object] = []

    def set(self) -> None:
        while self._waiting:
            self._clock._wake(self._waiting.pop())
        self._event.set()

    async def wait(self) -> None:
        if not self._event.is_set():
            self._waiting.append(owner := _owner.get())
            try:
                await self._clock._let_time_pass_until(self._event)
            finally:
                if owner in self._waiting:
                    self._waiting.remove(owner)


class StallWatch:
    """Ends a sleep in real time, since the sleeper may hold a lock that blocks a working task."""

    def __init__(self, clock: SkippingClock) -> None:
        self._clock = clock
        self.note_progress()
        self._plan_a_look()

    def note_progress(self) -> None:
        self._stalled = _NOT_YET

    def close(self) -> None:
        self._next_look.cancel()

    def _plan_a_look(self) -> None:
        self._next_look = asyncio.get_running_loop().call_later(_LOOK_EVERY.total_seconds(), self._look)

    def _look(self) -> None:
        self._plan_a_look()
        self._stalled += _LOOK_EVERY
        if self._stalled >= _STALL and self._clock.end_a_wait_of(self._stalled):
            self.note_progress()


class WallClock(SkippingClock):
    """The same timers in real time, for a sandbox that outside clients talk to."""

    def now(self) -> datetime:
        return datetime.now(UTC)
