"""`inbox=` and `key=` on handlers, routes and resources."""

import json
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from datetime import UTC, datetime

import azure.functions as func
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mssql
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, create_async_engine
from sqlalchemy.schema import CreateTable

from bustriage import ConfigurationError, Context, Policy, Triage
from bustriage.ports import active_clock
from bustriage.sql import Inbox
from bustriage.sql.statements import Statements
from bustriage.sql.tables import Tables
from bustriage.testing import Sandbox
from tests.sql.ledger import Charge, Ledger, Payment, charge
from tests.support import ROOT, app_for, outage, sandbox_for

SYNC, ASYNC = (
    pytest.mark.parametrize("ledger", [f"sqlite {mode}"], indirect=True) for mode in ("sync", "async")
)


def test_key_gives_all_copies_one_idempotency_key_without_an_inbox():
    keys = []

    def handler(body: dict, ctx: Context):
        keys.append(ctx.idempotency_key)
        ctx.send("out", "x")
        if ctx.attempt == 1:
            raise outage()

    sandbox = sandbox_for(handler, key=lambda body, ctx: (ctx.subject, body["n"]))
    for n, subject in ((7, "a"), ("7", "a"), (7, "b")):
        assert sandbox.deliver("jobs", {"n": n}, subject=subject).completed
    assert keys == [keys[0]] * 4 + [keys[4]] * 2
    assert len(set(keys)) == len({message.message_id for message in sandbox.waiting("out")}) == 2


@pytest.mark.parametrize("ref", [None, "", " "])
def test_a_message_without_a_key_is_no_copy_of_another(ref):
    bodies = []
    sandbox = sandbox_for(
        lambda b: None, key=lambda b: b["ref"], on_dead_letter=lambda b, c, f: bodies.append(b)
    )
    assert "no key" in sandbox.deliver("jobs", {"ref": ref}).dead_letter.description
    assert bodies == [{"ref": ref}]


@SYNC
def test_subscribers_and_routes_do_not_share_a_key(ledger):
    app = func.FunctionApp()
    triage = Triage(app)

    def handler(payment: Payment, db: sa.Connection):
        charge(db, payment.ref)

    def ref_of(envelope: dict):
        return envelope["ref"]

    triage.subscription("events", "a", inbox=ledger.inbox, key=ref_of)(handler)
    router = triage.router("events", "b", inbox=ledger.inbox, key=ref_of)
    router.on("Placed", "Paid")(router.otherwise(handler))
    sandbox = Sandbox(app)
    for subject in ("Placed", "Paid", "Packed", "Shipped") * 2:
        sandbox.send("events", {"ref": "secret-ref"}, subject=subject)
    assert all(result.completed for result in sandbox.run())
    assert len(ledger.charges()) == ledger.count("inbox") == 5
    with ledger.outside.connect() as db:
        assert "secret" not in str(db.exec_driver_sql("select * from bustriage_inbox").all())


@ASYNC
def test_resources_share_the_transaction_and_their_failure_rolls_it_back(ledger):
    app = func.FunctionApp()
    triage = Triage(app)

    @triage.around
    async def audited(db: AsyncConnection, ctx: Context) -> AsyncIterator[None]:
        async with db.begin():
            await db.run_sync(charge, "audit")
        await db.commit()
        yield
        if ctx.attempt == 1:
            raise outage()

    @triage.queue("payments", inbox=Inbox(create_async_engine("sqlite+aiosqlite:////nowhere")))
    async def handler(payment: Payment, session: AsyncSession):
        async with session, session.begin():
            session.add(Charge(ref=payment.ref))

    result = Sandbox(app, resources={Inbox: ledger.inbox}).deliver("payments", {"ref": "p1"})
    assert (result.attempts, result.completed, ledger.charges()) == (2, True, ["audit", "p1"])


@ASYNC
def test_a_handler_that_is_cut_off_is_rolled_back(ledger):
    async def handler(payment: Payment, db: AsyncConnection, ctx: Context):
        await db.run_sync(charge, f"attempt {ctx.attempt}")
        await active_clock.get().sleep(ctx.time_left * (2 - ctx.attempt) * 2)

    sandbox = sandbox_for(handler, inbox=ledger.inbox)
    assert (sandbox.deliver("jobs", {"ref": "p1"}).completed, ledger.charges()) == (True, ["attempt 2"])


def test_what_cannot_work_is_refused_at_start_up(tmp_path):
    inbox = Inbox(sa.create_engine(f"sqlite:///{tmp_path}/db"))

    async def on_the_loop(body: int): ...
    def hook(body, ctx, failure, db: sa.Connection): ...

    with pytest.raises(ConfigurationError, match="is async, so its inbox needs an engine from create_async"):
        app_for(on_the_loop, inbox=inbox)
    with pytest.raises(ConfigurationError, match="hook: nothing provides Connection"):
        sandbox_for(lambda body: None, inbox=inbox, on_dead_letter=hook)
    with pytest.raises(ConfigurationError, match="StaticPool"):
        Inbox(sa.create_engine("sqlite://"))


def test_tables_of_version_1_open(tmp_path):
    """The dump holds a payment whose receipt could not be sent."""
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript((ROOT / "tests/data/0.3.0/inbox.sql").read_text())
    ledger = Ledger(*[f"sqlite:///{tmp_path}/db"] * 2)
    sandbox = Sandbox(ledger.app(policy=Policy(max_attempts=1)), start=datetime(2030, 1, 1, tzinfo=UTC))
    assert sandbox.deliver("payments", json.dumps({"ref": "p1"})).completed
    assert (ledger.calls, [message.body for message in sandbox.waiting("receipts")]) == ([], [b"p1"])


def test_the_sql_for_sql_server_has_its_own_types_and_hints():
    tables, dialect = Tables(None), mssql.dialect()
    created = "".join(str(CreateTable(t).compile(dialect=dialect)) for t in tables.metadata.sorted_tables)
    assert ("is_done BIT" in created, "message VARCHAR(max)" in created, "IDENTITY" in created) == (1, 1, 0)
    purge = str(Statements(tables)._lock_free.compile(dialect=dialect))
    assert ("WITH (UPDLOCK, READPAST, READCOMMITTEDLOCK)" in purge, "FOR UPDATE" in purge) == (True, False)
