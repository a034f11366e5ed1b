"""The app's instances: each has a memory of its own, which a restart empties."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from datetime import timedelta
from random import Random

from bustriage.handlers.resources.shared import SharedResources
from bustriage.health.tracker import Trackers
from bustriage.policy.policy import ConfigurationError
from bustriage.ports import Clock, Table
from bustriage.sandbox.clock import SkippingClock


class Instance:
    def __init__(
        self, clock: SkippingClock, own_clock: Clock, table: Table, random: Random, shared: SharedResources
    ) -> None:
        self.own_clock = own_clock
        self.trackers = Trackers(table, own_clock, self, random)
        self.shared_resources = shared
        self.has_ended = False
        self._clock = clock

    def start(self, work: Callable[[], Awaitable[None]], after: timedelta) -> None:
        if after:
            self._clock.timers.add(
                self._clock.now() + after, lambda: None if self.has_ended else self._clock.spawn(work)
            )
        else:
            self._clock.spawn(work)


class Instances:
    """One process for all triggers or, with a higher `count`, that many instances for each."""

    def __init__(
        self, count: int, clock: SkippingClock, table: Table, random: Random, given: Mapping[object, object]
    ) -> None:
        if count < 1:
            raise ConfigurationError(f"instances must be at least 1, not {count}")
        self.count = count
        self.table = table
        # By number, for instances whose clock is not the broker's.
        self.clocks: dict[int, Clock] = {}
        # The tasks that hold shared resources open, and what closes those of every instance so far.
        self.keepers: set[asyncio.Task[None]] = set()
        self.opened = AsyncExitStack()
        self._given = given
        self._clock = clock
        self._random = random
        self._running: dict[tuple[str, int], Instance] = {}

    def pick(self, trigger: str) -> Instance:
        place = (trigger, self._random.randrange(self.count)) if self.count > 1 else ("", 0)
        if place not in self._running:
            own_clock = self.clocks.get(place[1], self._clock)
            shared = SharedResources(self._given, self.keepers)
            self.opened.push_async_callback(shared.close)
            self._running[place] = Instance(self._clock, own_clock, self.table, self._random, shared)
        return self._running[place]

    def restart(self) -> None:
        for instance in self._running.values():
            instance.has_ended = True
        self._running.clear()
