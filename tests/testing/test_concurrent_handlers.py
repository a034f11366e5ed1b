"""The sandbox's clock, for a handler that has several threads or tasks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

from bustriage import Category, Context, MessageProcessingError
from tests.support import sandbox_for


def test_a_thread_of_the_handlers_own_pool_gets_its_turn_under_a_rate():
    turns = []

    def call(ctx):
        with ctx.dependency("api", rate=0.1):
            turns.append(sandbox.now)

    def handle(body: dict, ctx: Context):
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(call, [ctx] * 3))

    sandbox = sandbox_for(handle)
    assert sandbox.deliver("jobs", {}).outcome == "completed"
    assert [round((b - a).total_seconds()) for a, b in pairwise(turns)] == [10, 10]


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
