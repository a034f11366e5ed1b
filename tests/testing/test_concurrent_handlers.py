"""The sandbox's clock, for a handler that has several threads or tasks."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

import pytest

from bustriage import Batch, Category, Context, MessageProcessingError
from bustriage.sandbox import clock
from tests.support import sandbox_for


@pytest.mark.parametrize("outer_rate", [None, 100])
def test_a_thread_of_the_handlers_own_pool_gets_its_turn_under_a_rate(outer_rate):
    turns = []

    def call(ctx):
        with ctx.dependency("api", rate=0.1):
            turns.append(sandbox.now)

    def handle(body: dict, ctx: Context):
        with ctx.dependency("gateway", rate=outer_rate), ThreadPoolExecutor(1) as pool:
            list(pool.map(call, [ctx] * 3))

    sandbox = sandbox_for(handle)
    assert sandbox.deliver("jobs", {}).outcome == "completed"
    assert [round((b - a).total_seconds()) for a, b in pairwise(turns)] == [10, 10]


@pytest.mark.parametrize("threads", ["a pool", "to_thread"])
def test_the_clock_stands_at_a_calls_turn_while_other_threads_wait_for_theirs(monkeypatch, threads):
    # On a loaded machine a call can take more than a second.
    monkeypatch.setattr(clock, "_STALL", timedelta(minutes=1))
    turns, has_moved = [], threading.Event()

    def call(ctx):
        with ctx.dependency("api", rate=0.2):
            began = sandbox.now
            # As a request would, it gives the clock the chance to move.
            has_moved.wait(0.05)
            turns.append((began, sandbox.now))

    def in_a_pool(bodies: list[dict], batch: Batch):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(call, batch))

    async def to_thread(bodies: list[dict], batch: Batch):
        await asyncio.gather(*(asyncio.to_thread(call, ctx) for ctx in batch))

    sandbox = sandbox_for(in_a_pool if threads == "a pool" else to_thread, batch=True)
    for _ in range(3):
        sandbox.send("jobs", {})
    assert [each.outcome for each in sandbox.run()] == ["completed"] * 3
    assert all(began == ended for began, ended in turns)
    assert [round((b - a).total_seconds()) for (a, _), (b, _) in pairwise(turns)] == [5, 5]


def test_a_handler_that_waits_for_its_turn_while_it_holds_a_lock_that_another_needs():
    lock, has_the_lock, turns = threading.Lock(), threading.Event(), []

    def handle(body: dict, ctx: Context):
        assert body["is_first"] or has_the_lock.wait(60)
        with lock:
            has_the_lock.set()
            for _ in range(2 * body["is_first"]):
                with ctx.dependency("api", rate=2):
                    turns.append(sandbox.now)

    sandbox = sandbox_for(handle)
    for is_first in True, False:
        sandbox.send("jobs", {"is_first": is_first})
    assert [each.outcome for each in sandbox.run()] == ["completed"] * 2
    assert round((turns[1] - turns[0]).total_seconds(), 1) == 0.5


def test_the_tasks_that_a_failed_call_leaves_behind_keep_their_turns():
    turns = []

    async def call(ctx, fails):
        async with ctx.dependency("api", rate=0.1):
            turns.append(sandbox.now)
            if fails:
                wait = timedelta(minutes=10)
                raise MessageProcessingError(Category.TRANSIENT_THROTTLING, "Too many", retry_after=wait)

    async def handle(body: dict, ctx: Context):
        if ctx.attempt == 1:
            await asyncio.gather(call(ctx, False), call(ctx, True), call(ctx, False), call(ctx, False))

    sandbox = sandbox_for(handle)
    assert sandbox.deliver("jobs", {}).outcome == "completed"
    assert [round((b - a).total_seconds()) for a, b in pairwise(turns)] == [10, 10, 10]
