"""Rows and sends happen once, and committed work is never reported as failed."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.orm import Session

from bustriage import Category, MessageProcessingError, Policy, PollAgain
from bustriage.sandbox.entity import Refusal
from bustriage.sql import Inbox
from tests.sql.ledger import Charge, charge, pay, receipts
from tests.support import free_port, outage

pytestmark = pytest.mark.xdist_group("sql")
P1 = {"ref": "p1"}
DAY = timedelta(days=1)
ONCE = Policy(max_attempts=1)


def test_copies_that_come_together_or_days_later_are_handled_once(ledger):
    rig = ledger.rig()
    for body in ('{"ref": "p1", "amount": 2}', '\ufeff{ "amount":2,\r\n"ref":"p\\u0031"}') * 4:
        rig.send("payments", body)
    rig.send("payments", {"ref": "p1", "amount": 2}, after=6 * DAY)
    records = [record for result in rig.run() if result.completed for record in result.records]
    assert [record.fields().get("duplicate") for record in records].count(True) == 8
    assert (ledger.calls, ledger.charges(), receipts(rig), ledger.count("outbox")) == (["p1"],) * 3 + (0,)


@pytest.mark.parametrize("key", [None, lambda payment: payment.ref])
def test_a_crash_after_the_commit_refunds_nothing(ledger, key):
    rig = ledger.rig(key=key, policy=ONCE)
    rig.host.crashes = 1
    assert rig.deliver("payments", P1).completed
    assert (ledger.charges(), receipts(rig), ledger.refunds) == (["p1"], ["p1"], [])


@pytest.mark.parametrize("orm", [False, True])
def test_a_failure_leaves_neither_rows_nor_sends_even_after_the_handlers_own_commit(ledger, orm):
    def fail_once(payment, db, ctx):
        charge(db, f"attempt {ctx.attempt}")
        ctx.send("receipts", f"attempt {ctx.attempt}")
        db.commit()
        db.close()
        if ctx.attempt == 1:
            raise outage()

    rig = ledger.rig(fail_once, orm=orm)
    assert rig.deliver("payments", P1).completed
    assert ledger.charges() == receipts(rig) == ["attempt 2"]


@pytest.mark.parametrize("orm", [False, True])
@pytest.mark.parametrize("commits", [False, True])
def test_the_handlers_own_rollback_takes_back_rows_and_sends_but_not_the_key(ledger, orm, commits):
    def both(db, ctx, text):
        ctx.send("receipts", text)
        charge(db, text)

    def work(payment, db, ctx):
        with db.begin():
            both(db, ctx, "a") if commits else None
        db.commit() if commits else None
        both(db, ctx, "undone")
        db.rollback()
        with suppress(IntegrityError), db.begin_nested():
            both(db, ctx, "undone too")
            charge(db, None)
        both(db, ctx, "b")

    rig = ledger.rig(work, orm=orm)
    assert [rig.deliver("payments", P1).attempts for _ in range(2)] == [1, 1]
    assert ledger.charges() == receipts(rig) == ["a"] * commits + ["b"]


@pytest.mark.parametrize("is_its_own", [False, True])
def test_a_sessions_rollback_takes_back_sends_that_came_before_any_statement(ledger, is_its_own):
    def work(payment, db, ctx):
        with Session(db) if is_its_own else db as session:
            for ref in ("a", None, "b"):
                session.add(Charge(ref=ref))
                ctx.send("receipts", str(ref))
                try:
                    session.commit()
                except IntegrityError:
                    session.rollback()
            ctx.send("receipts", "undone")
            session.add(Charge(ref="undone")) if is_its_own else None
            session.rollback()

    rig = ledger.rig(work, orm=not is_its_own)
    assert rig.deliver("payments", P1).attempts == 1
    assert ledger.charges() == receipts(rig) == ["a", "b"]


def test_a_lost_connection_fails_the_attempt_though_the_handler_rolls_back(ledger):
    def work(payment, db, ctx):
        pay(payment, db, ctx)
        if ctx.attempt == 1:
            db.invalidate()
            db.rollback()

    rig = ledger.rig(work)
    assert rig.deliver("payments", P1).attempts == 2
    assert ledger.charges() == receipts(rig) == ["p1"]


@pytest.mark.parametrize("statement", ["ROLLBACK", "COMMIT"])
def test_sql_that_ends_the_transaction_loses_nothing(ledger, statement):
    def work(payment, db, ctx):
        if ctx.attempt == 1:
            db.exec_driver_sql(statement)
            ctx.send("receipts", "too early")
            if statement == "COMMIT":
                raise outage()
        else:
            pay(payment, db, ctx)

    rig = ledger.rig(work)
    assert rig.deliver("payments", P1).attempts == 2
    assert ledger.charges() == receipts(rig) == ["p1"]


def test_an_error_that_the_handler_swallows_cannot_part_rows_from_sends(ledger):
    def work(payment, db, ctx):
        pay(payment, db, ctx)
        with suppress(DBAPIError):
            charge(db, None)

    rig = ledger.rig(work, policy=ONCE)
    result = rig.deliver("payments", P1)
    # PostgreSQL alone gives up the whole transaction.
    assert result.completed is ("postgresql" not in ledger.url)
    assert ledger.charges() == receipts(rig) == ["p1"] * result.completed


def test_a_refused_flush_is_classified_and_gets_its_hook(ledger):
    rig = ledger.rig(lambda payment, db, ctx: db.add(Charge(ref=None)), orm=True)
    assert rig.deliver("payments", P1).dead_letter.reason == "PERMANENT_VALIDATION"
    assert (ledger.refunds, ledger.count("inbox")) == (["p1"], 0)


def test_a_commit_whose_answer_is_lost_is_found(ledger, monkeypatch):
    dialect, lost = ledger.events.dialect, []
    commit = dialect.do_commit

    def commit_unanswered(connection):
        commit(connection)
        if not lost:
            lost.append(True)
            raise ConnectionResetError

    monkeypatch.setattr(dialect, "do_commit", commit_unanswered)
    rig = ledger.rig(lambda payment, db, ctx: charge(db, payment.ref), policy=ONCE)
    assert rig.deliver("payments", P1).completed
    assert (lost, ledger.charges(), ledger.refunds) == ([True], ["p1"], [])


def test_sends_that_cannot_go_wait_then_say_so_and_a_resubmit_only_sends(ledger):
    at = datetime(2031, 1, 1, tzinfo=UTC)
    options = {
        "properties": {"id": UUID(int=7), "n": 2**40, "é": b"\xff"},
        "subject": "s",
        "time_to_live": DAY,
    }

    def work(payment, db, ctx):
        pay(payment, db, ctx)
        ctx.send("audit", "goes")
        ctx.send("receipts", b"x" * 200_000, scheduled_enqueue_time_utc=at, **options)

    rig = ledger.rig(work)
    rig.receipts.refusal = Refusal.FORBIDDEN
    result = rig.deliver("payments", P1)
    assert "The work is committed, but 2 of its messages are not sent" in result.dead_letter.description
    assert (result.attempts, result.dead_letter.properties.get("bustriage.hookRan")) == (10, None)
    rig.receipts.refusal = None
    rig.send("payments.retry", P1, properties=result.dead_letter.properties)
    rig.run(timedelta(minutes=1))
    small, large = rig.waiting("receipts")
    assert (small.body, len(large.body), large.scheduled_at) == (b"p1", 200_000, at)
    assert {name: getattr(large, name) for name in options} == options
    assert (ledger.calls, ledger.refunds, len(rig.waiting("audit")), ledger.count("outbox")) == (
        ["p1"],
        [],
        1,
        0,
    )


def test_the_same_key_with_another_body_is_dead_lettered_without_a_call_or_a_hook(ledger):
    rig = ledger.rig()
    rig.deliver("payments", P1)
    letter = rig.deliver("payments", {"ref": "p1", "amount": 9}).dead_letter
    assert (letter.reason, "different body" in letter.description) == ("PERMANENT_BUSINESS_RULE", True)
    assert (ledger.calls, ledger.refunds) == (["p1"], [])


def test_a_failed_message_leaves_its_key_free_for_a_corrected_one(ledger):
    def work(payment, db, ctx):
        pay(payment, db, ctx)
        if payment.amount < 0:
            raise MessageProcessingError(Category.PERMANENT_VALIDATION, "Negative")

    rig = ledger.rig(work)
    assert [rig.deliver("payments", {"ref": "p1", "amount": n}).completed for n in (-1, 1)] == [False, True]
    assert ledger.charges() == receipts(rig) == ledger.refunds == ["p1"]


def test_each_poll_commits_once_however_many_copies_poll(ledger):
    def work(payment, db, ctx):
        job = ctx.poll_state["job"] if ctx.poll_state else f"job {ctx.attempt}"
        if job == "job 1" and ctx.polls:
            ctx.restart_polling()
            raise outage("The job failed")
        charge(db, text := f"{job}, poll {ctx.polls}")
        ctx.send("receipts", text)
        return PollAgain(timedelta(minutes=1), state={"job": job}) if ctx.polls < 2 else None

    rig = ledger.rig(work)
    rig.host.crashes = 1
    rig.send("payments", P1)
    while len(rig.receipts) < 2 and rig.host.has_work:
        rig.run(timedelta(seconds=30))
    rig.send("payments", P1)
    assert all(result.completed for result in rig.run())
    first, *second = ledger.charges()
    assert (first, [each[-6:] for each in second]) == ("job 1, poll 0", ["poll 0", "poll 1", "poll 2"])
    assert receipts(rig) == [first, *second]


def test_a_postponement_rolls_back_even_if_the_handler_swallows_it(ledger):
    def work(payment, db, ctx):
        pay(payment, db, ctx)
        block = ctx.dependency("bank", rate=0.01)
        with suppress(BaseException):
            sa.util.await_only(block.__aenter__()) if ledger.is_async else block.__enter__()

    rig = ledger.rig(work)
    for ref in "ab":
        rig.send("payments", {"ref": ref})
    assert all(result.completed for result in rig.run())
    assert (len(ledger.calls), ledger.charges(), sorted(receipts(rig))) == (3, ["a", "b"], ["a", "b"])


def test_a_missing_table_is_named_and_the_message_waits_for_it(ledger):
    ledger.inbox.metadata.drop_all(ledger.outside)
    rig = ledger.rig()
    (result,) = rig.send("payments", P1)
    rig.run(timedelta(minutes=1))
    assert (
        "bustriage_inbox does not exist. Create it with inbox.metadata.create_all"
        in result.records[0].summary
    )
    ledger.inbox.metadata.create_all(ledger.outside)
    rig.run()
    assert (result.completed, ledger.charges()) == (True, ["p1"])


def test_a_database_that_stays_down_runs_no_hook(ledger):
    url = sa.make_url(ledger.url)
    url = url.set(port=free_port()) if url.port else url.set(database="/nowhere/ledger.db")
    result = ledger.rig(inbox=Inbox(ledger.new_engine(url))).deliver("payments", P1)
    assert (result.attempts, ledger.calls, ledger.refunds) == (10, [], [])
    assert "could not say whether its work is committed" in result.dead_letter.description
    assert result.dead_letter.reason.startswith("TRANSIENT")


def test_an_engine_that_commits_by_itself_is_refused(ledger):
    engine = ledger.new_engine(isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    letter = ledger.rig(inbox=Inbox(engine), policy=ONCE).deliver("payments", P1).dead_letter
    assert ("without autocommit" in letter.description, ledger.calls) == (True, [])


def test_old_rows_are_purged_but_never_unsent_ones(ledger):
    rig = ledger.rig(lambda payment, db, ctx: ctx.send(payment.ref, "x"), policy=ONCE)
    rig.receipts.refusal = Refusal.FULL
    for ref in ("receipts", "sent"):
        rig.deliver("payments", {"ref": ref})
    table = ledger.inbox.metadata.tables["bustriage_inbox"]
    with ledger.outside.begin() as db:
        row = db.execute(sa.select(table)).first()._asdict()
        db.execute(sa.insert(table), [row | {"key_hash": f"{n:032}"} for n in range(250)])
    rig.deliver("payments", {"ref": "day 6"}, after=6 * DAY)
    assert ledger.count("inbox") == 253
    rig.deliver("payments", {"ref": "day 8"}, after=2 * DAY)
    assert (ledger.count("inbox"), ledger.count("outbox")) == (3, 1)


@pytest.mark.parametrize("ledger", ["postgresql sync", "mariadb sync"], indirect=True)
def test_a_purge_passes_over_a_row_that_a_handler_has(ledger):
    rig, table = ledger.rig(), ledger.inbox.metadata.tables["bustriage_inbox"]
    for ref in "abc":
        rig.deliver("payments", {"ref": ref})
    held = ledger.column(table.c.key_hash)[0]
    with ledger.outside.begin() as db:
        db.execute(sa.update(table).where(table.c.key_hash == held).values(polls=1))
        assert rig.deliver("payments", P1, after=8 * DAY).completed
    assert (ledger.count("inbox"), held in ledger.column(table.c.key_hash)) == (2, True)
