"""The tasks of one delivery, such as those of a batch, hold the skipping clock together."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

from bustriage.sandbox.clock import SkippingClock


@pytest.mark.anyio
async def test_a_time_out_in_one_task_does_not_stop_the_clock_for_another_of_its_delivery():
    clock, paused = SkippingClock(), asyncio.Event()
    clock.on_pause = paused.set

    async def time_out():
        with suppress(TimeoutError):
            async with clock.timeout(timedelta(hours=1)):
                await asyncio.Event().wait()

    async def deliver():
        await asyncio.gather(time_out(), clock.sleep(timedelta(hours=2)))

    clock.spawn(deliver)
    async with asyncio.timeout(20):
        for _ in range(2):
            await paused.wait()
            paused.clear()
            clock.skip_to(clock.timers.next_due())
        await asyncio.gather(*clock.tasks)
    assert clock.is_idle
