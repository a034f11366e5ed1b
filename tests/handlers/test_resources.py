"""Resources and `around`: what they are given, where they run, and what they see."""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import wraps
from itertools import count
from typing import Annotated

import azure.functions as func
import pytest
from typing_extensions import TypeAliasType

from bustriage import Category, ConfigurationError, Context, MessageProcessingError, Policy, PollAgain, Triage
from bustriage.pipeline import attempt
from bustriage.ports import active_clock
from bustriage.testing import Sandbox, make_context
from tests.support import outage

ONCE = Policy(max_attempts=1)
REFUSAL = MessageProcessingError(Category.PERMANENT_BUSINESS_RULE, "Refused")
Left, Right = Annotated[str, "left"], Annotated[str, "right"]


class Db:
    pass


class Pool:
    pass


@pytest.fixture
def app():
    return func.FunctionApp()


@pytest.fixture
def triage(app):
    return Triage(app)


@pytest.fixture(params=["sync", "async", "sync manager", "async manager"])
def endings(request, triage):
    """What a careless transaction, which swallows errors, saw at the end of each call."""
    seen = []

    def sync() -> Iterator[Db]:
        try:
            yield Db()
            seen.append("commit")
        except Exception as error:
            seen.append(error)

    async def asynchronous() -> AsyncIterator[Db]:
        with contextmanager(sync)() as db:
            yield db

    kinds = {"sync": sync, "async": asynchronous}
    kinds |= {"sync manager": contextmanager(sync), "async manager": asynccontextmanager(asynchronous)}
    triage.resource(kinds[request.param])
    return seen


def returns(body: str, db: Db):
    assert isinstance(db, Db)


def raises(body: str, db: Db):
    raise REFUSAL


async def raises_later(body: str, *, db: Db):
    raise REFUSAL


async def returns_an_error(body: str, db: Db | None = None):
    return REFUSAL if db else None


@pytest.mark.parametrize("handler", [returns, raises, raises_later, returns_an_error])
def test_it_sees_how_the_handler_ended_and_cannot_change_that(app, triage, endings, handler):
    triage.queue("jobs")(handler)
    result = Sandbox(app).deliver("jobs", "x")
    assert (result.completed, endings) == ((True, ["commit"]) if handler is returns else (False, [REFUSAL]))


@pytest.mark.parametrize("swallows", [False, True])
def test_it_sees_a_time_out(app, triage, endings, swallows):
    @triage.queue("jobs", policy=ONCE)
    async def hang(body: str, db: Db):
        with suppress(*[asyncio.CancelledError] * swallows):
            await active_clock.get().sleep(timedelta(days=1))

    assert Sandbox(app).deliver("jobs", "x").dead_letter.reason == "TRANSIENT_TIMEOUT"
    assert list(map(type, endings)) == [TimeoutError]


@pytest.mark.parametrize("swallows", [False, True])
def test_it_sees_a_postponement(app, triage, endings, swallows):
    @triage.queue("jobs")
    def call(body: str, ctx: Context, db: Db):
        with suppress(*[BaseException] * swallows), ctx.dependency("api", rate=1 / 3600):
            pass

    sandbox = Sandbox(app)
    results = [*sandbox.send("jobs", "a"), *sandbox.send("jobs", "b")]
    sandbox.run()
    assert [(result.completed, result.attempts, result.errors) for result in results] == [(True, 1, [])] * 2
    assert endings.count("commit") == 2 < len(endings)


def test_it_sees_a_send_that_fails_after_the_handler_returned(app, triage, endings):
    @triage.queue("jobs", policy=ONCE)
    async def send(body: str, ctx: Context, db: Db):
        ctx.send("needs-a-session", "x")

    triage.queue("needs-a-session", sessions=True)(lambda body: None)
    assert not Sandbox(app).deliver("jobs", "x").completed
    assert list(map(type, endings)) == [MessageProcessingError]


def test_a_poll_commits_and_a_hook_gets_its_own(app, triage, endings):
    def hook(body, ctx, failure, db: Db):
        endings.append(type(db))

    @triage.router("jobs", on_dead_letter=hook).otherwise
    def poll(body: str, ctx, db: Db):
        return REFUSAL if ctx.polls else PollAgain(timedelta(minutes=1))

    Sandbox(app).deliver("jobs", "x")
    assert endings == ["commit", REFUSAL, Db, "commit"]


def test_it_is_opened_only_for_a_call_that_needs_it(app, triage, endings):
    triage.queue("plain")(lambda body: None)

    @triage.queue("jobs")
    def total(body: int, db: Db):
        pass

    sandbox = Sandbox(app)
    assert (sandbox.deliver("plain", 1).completed, sandbox.deliver("jobs", "x").completed) == (True, False)
    assert endings == []


@pytest.mark.parametrize("step", ["open", "close"])
def test_its_own_failure_is_classified_and_seen_by_those_around_it(app, triage, endings, step):
    @triage.resource
    def pool(ctx: Context, db: Db) -> Iterator[Pool]:
        if step == "close":
            yield Pool()
        raise outage() if ctx.attempt == 1 else REFUSAL

    @triage.queue("jobs")
    def handle(body: str, pool: Pool):
        pass

    result = Sandbox(app).deliver("jobs", "x")
    assert (result.attempts, result.dead_letter.reason) == (2, "PERMANENT_BUSINESS_RULE")
    assert endings == result.errors


def test_sync_ones_stay_on_the_handlers_thread_and_variables_reach_it(app, triage):
    first, second, steps = ContextVar("first"), ContextVar("second"), []

    @triage.queue("jobs")
    def handle(body: str, db: sqlite3.Connection, left: Left, right: Right):
        steps.append((db.execute("select 1").fetchone(), first.get(), second.get(), left, right))
        assert threading.current_thread().name.startswith("bustriage_")

    @triage.resource
    def database() -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(":memory:")) as db:
            yield db
            steps.append("closed")

    @triage.around
    async def outer(ctx):
        token = first.set(ctx.attempt)
        yield
        first.reset(token)
        steps.append("outer")

    @triage.around
    def inner():
        token = second.set(first.get() + 1)
        yield
        second.reset(token)
        steps.append("inner")

    @triage.resource
    async def left(db: sqlite3.Connection) -> Left:
        return f"left {second.get()}"

    @triage.resource
    def right() -> Right:
        return "right"

    assert Sandbox(app).deliver("jobs", "x").errors == []
    assert steps == [((1,), 1, 2, "left 2", "right"), "closed", "inner", "outer"]


def test_a_shared_one_is_opened_once_for_sixteen_and_again_after_a_failure(app, triage):
    steps, arrived, everyone = [], [], asyncio.Event()

    @triage.around
    async def arrive():
        arrived.append(None)
        if len(arrived) == 16:
            everyone.set()
        yield

    @triage.resource(shared=True)
    async def pool() -> AsyncIterator[Pool]:
        await everyone.wait()
        steps.append("open")
        if len(steps) == 1:
            raise REFUSAL
        yield Pool()
        steps.append("close")

    @triage.queue("jobs")
    async def handle(body: int, pool: Pool):
        pass

    with Sandbox(app) as sandbox:
        for number in range(16):
            sandbox.send("jobs", number)
        assert [(result.completed, len(result.errors)) for result in sandbox.run()] == [(True, 1)] * 16
        assert steps == ["open", "open"]
    assert steps == ["open", "open", "close"]


def test_a_replacement_keeps_the_real_one_and_its_needs_shut(app, triage, endings):
    fake, given = Pool(), []

    @triage.resource
    def pool(db: Db) -> Pool:
        raise REFUSAL

    @triage.queue("jobs")
    def handle(msg: func.ServiceBusMessage, pool: Pool):
        given.append((msg.get_body(), pool))

    Sandbox(app, resources={Pool: fake}).deliver("jobs", "x")
    assert (given, endings) == ([(b"x", fake)], [])
    with pytest.raises(ConfigurationError, match=r"no resource int to replace\. It has: Db, Pool"):
        Sandbox(app, resources={int: 1})


def db_from_pool(pool: Pool) -> Db: ...
def pool_from_db(db: Db) -> Pool: ...
def pool_from_context(ctx: Context) -> Pool: ...
def unannotated(): ...


@pytest.mark.parametrize(
    ("per_call", "shared", "problem"),
    [
        ([], [], "Handler returns: nothing provides 'db: .*Db'. Annotate it with Context"),
        ([db_from_pool], [], "Resource db_from_pool: nothing provides 'pool"),
        ([db_from_pool, pool_from_db], [], "db_from_pool -> pool_from_db -> db_from_pool"),
        ([pool_from_context], [db_from_pool], "would outlive 'pool'"),
        ([db_from_pool], [pool_from_context], "would outlive 'ctx'"),
        ([pool_from_db, pool_from_context], [], "both provide Pool. Tell them apart"),
        ([unannotated], [], "annotate the type that it provides"),
    ],
)
def test_a_mistake_stops_the_app_at_start_up(app, triage, per_call, shared, problem):
    def start():
        for function in (*per_call, *shared):
            triage.resource(shared=function in shared)(function)
        triage.queue("jobs")(returns)
        app.get_functions()

    with pytest.raises(ConfigurationError, match=problem):
        start()


def test_time_left_counts_down_to_the_cut_off(app, triage):
    left = []

    @triage.queue("jobs", policy=ONCE)
    async def wait(body: str, ctx: Context):
        await active_clock.get().sleep(ctx.time_left - timedelta(seconds=1))
        left.append(ctx.time_left)
        await active_clock.get().sleep(timedelta(seconds=2))

    assert Sandbox(app).deliver("jobs", "x").dead_letter.reason == "TRANSIENT_TIMEOUT"
    assert left == [make_context(time_left=timedelta(seconds=1)).time_left]


def test_time_left_runs_out_while_the_sandboxs_clock_stands_still(app, triage, monkeypatch):
    monkeypatch.setattr(attempt, "monotonic", count(step=100).__next__)
    left = []
    triage.queue("jobs")(lambda body, ctx: left.extend(ctx.time_left for _ in range(100)))
    Sandbox(app).deliver("jobs", 1)
    assert left[0] > left[1] > left[-1] == timedelta(0)


def connect() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as db:
        yield db


def test_behind_a_sync_decorator_an_async_handler_has_its_resources_on_the_loop(app, triage):
    async def handle(body: str, db: sqlite3.Connection):
        db.execute("select 1")

    triage.resource(connect)
    triage.queue("jobs")(wraps(handle)(lambda *arguments: handle(*arguments)))
    assert Sandbox(app).deliver("jobs", "x").errors == []


def test_a_shared_one_is_closed_on_the_thread_that_opened_it(app, triage):
    threads = []

    @triage.resource(shared=True)
    def database() -> Iterator[Db]:
        threads.append(threading.current_thread())
        yield Db()
        threads.append(threading.current_thread())

    triage.queue("jobs")(returns)
    with Sandbox(app) as sandbox:
        sandbox.deliver("jobs", "x")
    assert threads[0] is threads[1]


async def make_db():
    return Db()


def forgets_to_await() -> Db:
    return make_db()


async def forgets_too() -> TypeAliasType("Alias", Db):
    return make_db()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("provider", [Db, forgets_to_await, forgets_too])
def test_a_class_an_alias_and_a_forgotten_await_provide_the_value(app, triage, provider, shared):
    triage.resource(shared=shared)(provider)
    triage.queue("jobs")(returns)
    assert Sandbox(app).deliver("jobs", "x").errors == []


@pytest.mark.filterwarnings("ignore:coroutine")
def test_a_commit_that_is_returned_and_not_awaited_fails_the_attempt(app, triage):
    @triage.resource
    def database() -> Iterator[Db]:
        yield Db()
        return make_db()

    triage.queue("jobs", policy=ONCE)(returns)
    assert "never ran" in Sandbox(app).deliver("jobs", "x").dead_letter.description


def test_a_resource_is_never_read_from_the_body(app, triage):
    @triage.resource
    def signal() -> threading.Event: ...

    @triage.queue("jobs", decode=bytes)
    def handle(event: threading.Event): ...

    with pytest.raises(ConfigurationError, match="Put the body first"):
        app.get_functions()


def test_a_shared_resource_closes_in_the_task_that_opened_it():
    app, tasks = func.FunctionApp(), []
    triage = Triage(app)

    @triage.resource(shared=True)
    async def group() -> AsyncIterator[asyncio.TaskGroup]:
        tasks.append(asyncio.current_task())
        yield asyncio.TaskGroup()
        tasks.append(asyncio.current_task())

    @triage.queue("jobs")
    async def work(body: int, group: asyncio.TaskGroup): ...

    with Sandbox(app) as sandbox:
        assert sandbox.deliver("jobs", 1).completed
    opener, closer = tasks
    assert opener is closer


def test_a_resource_of_plain_text_needs_a_label():
    def region() -> str: ...

    with pytest.raises(ConfigurationError, match="would fill every str parameter"):
        Triage(func.FunctionApp()).resource(region)
