"""What a handler is called with, and on which task or thread."""

import asyncio
import sys
import threading
from typing import Annotated
from weakref import WeakKeyDictionary

import azure.functions as func
import pytest

from bustriage import ConfigurationError, Context, Policy, Triage
from bustriage.sandbox import binding
from bustriage.testing import AsyncSandbox
from tests.support import sandbox_for


def optional_client(body, client: dict | None = None):
    assert client is None


def client_then_context(body, client=None, ctx=None):
    assert (client, ctx.attempt) == (None, 1)


def optional_context(body, limit: int = 5, *, info: "Context | None" = None):
    assert (limit, info.attempt) == (5, 1)


def annotated_context(body, info: Annotated[Context, "note"] = None):
    assert info.attempt == 1


def context_of_another_kind(body, context: dict | None = None):
    assert context is None


def positional_only(body, client=None, ctx: Context = None, /):
    assert (client, ctx.attempt) == (None, 1)


def client_then_anything(body, client=None, *rest, **options):
    assert (client, rest, options) == (None, (), {})


def context_then_anything(body, ctx, *rest):
    assert (ctx.attempt, rest) == (1, ())


def anything(body, *rest):
    assert rest[0].attempt == 1


@pytest.mark.parametrize(
    "handler",
    [
        optional_client,
        client_then_context,
        optional_context,
        annotated_context,
        context_of_another_kind,
        positional_only,
        client_then_anything,
        context_then_anything,
        anything,
    ],
)
def test_only_a_parameter_that_asks_for_the_context_gets_it(handler):
    result = sandbox_for(handler, policy=Policy(max_attempts=1)).deliver("jobs", {})
    assert result.completed, result.dead_letter


def test_a_parameter_that_nothing_can_fill_fails_at_start_up():
    with pytest.raises(ConfigurationError, match="body and, optionally, a Context"):
        sandbox_for(lambda body, ctx, client: None)


@pytest.mark.anyio
async def test_a_handler_runs_under_its_own_invocation_id(monkeypatch):
    """The 3.11 and 3.12 worker's task factory copies the id from the task that creates another."""
    ids, seen, both = WeakKeyDictionary(), [], asyncio.Barrier(2)

    def inherit(loop, work, **options):
        task = asyncio.Task(work, loop=loop, **options)
        ids[task] = ids.get(asyncio.current_task())
        return task

    async def invoke(trigger, messages, *rest, call=binding.call):
        ids[asyncio.current_task()] = messages[0].message.body.decode()
        await call(trigger, messages, *rest)

    async def handler(body: str):
        seen.append((body, ids.get(asyncio.current_task())))
        await both.wait()
        seen.append((body, ids.get(asyncio.current_task())))

    monkeypatch.setattr(binding, "call", invoke)
    Triage(app := func.FunctionApp()).queue("jobs")(handler)
    sandbox, loop = AsyncSandbox(app), asyncio.get_running_loop()
    for body in "ab":
        await sandbox.send("jobs", body)
    loop.set_task_factory(inherit)
    try:
        await sandbox.run()
    finally:
        loop.set_task_factory(None)
    assert sorted(seen) == [("a", "a"), ("a", "a"), ("b", "b"), ("b", "b")]


@pytest.mark.anyio
async def test_hung_calls_of_one_handler_starve_no_other(monkeypatch):
    monkeypatch.delenv("PYTHON_THREADPOOL_THREAD_COUNT", raising=False)
    app, hung, other_ran = func.FunctionApp(), threading.Barrier(65, timeout=10), threading.Event()
    triage, freed = Triage(app), []

    @triage.queue("stuck")
    def stuck(body: bytes):
        hung.wait()
        freed.append(other_ran.wait(10))

    @triage.queue("other")
    def other(body: bytes):
        other_ran.set()

    sandbox = AsyncSandbox(app, instances=4)
    for _ in range(64):
        await sandbox.send("stuck", "x")
    running = asyncio.create_task(sandbox.run())
    await asyncio.to_thread(hung.wait)
    await sandbox.send("other", "x")
    await running
    assert freed == [True] * 64


def test_an_exit_while_reading_the_body_does_not_reach_the_host():
    def handler(body: bytes):
        pass

    letter = (
        sandbox_for(handler, decode=lambda body: sys.exit("password=hunter2"))
        .deliver("jobs", "x")
        .dead_letter
    )
    assert (letter.reason, "hunter2" in letter.description) == ("UNCLASSIFIED", False)
