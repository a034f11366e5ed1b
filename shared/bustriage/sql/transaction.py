"""One transaction of the inbox, on a sync or an async engine."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, Engine
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession
from sqlalchemy.orm import Session

from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.inbox import InboxEntry, StoredSend
from bustriage.handlers.outbox import Outbox
from bustriage.handlers.resources.scope import CLEAN_UP_TIME, OnDemand
from bustriage.sql.lending import LentConnection, LentSession
from bustriage.sql.statements import Statements

# Runs sync code that uses the database, without blocking the event loop.
Run = Callable[[Callable[[], Any]], Awaitable[Any]]


class SqlTransaction:
    def __init__(
        self, engine: Engine | AsyncEngine, statements: Statements, run: Run, keep_until: datetime
    ) -> None:
        self._engine, self._statements, self._run, self._keep_until = engine, statements, run, keep_until
        self._connection: LentConnection | None = None
        self._session: Session | None = None

    async def claim(self, body_hashes: Mapping[str, str]) -> Mapping[str, InboxEntry]:
        def claim() -> None:
            with self._statements.naming_missing_tables(self._db):
                self._claimed = self._claim_again()

        self._body_hashes = body_hashes
        await self._run(claim)
        return self._claimed

    def lend(self, outboxes: Sequence[Outbox]) -> Mapping[object, object]:
        db = self._db
        db.lend(outboxes, self._claim_again)
        if not isinstance(self._engine, AsyncEngine):
            return {Connection: db, Session: OnDemand(self._new_session)}
        connection = AsyncConnection(self._engine, db)
        return {
            AsyncConnection: connection,
            AsyncSession: OnDemand(partial(self._new_async_session, connection)),
        }

    async def commit(self, entries: Mapping[str, InboxEntry]) -> None:
        def commit() -> None:
            if self._session:
                self._session.commit()
            self._db.take_back()
            with self._statements.naming_missing_tables(self._db):
                self._statements.advance(self._db, entries, self._claimed)
            self._end()

        await self._run(commit)

    async def mark_sent(self, sends: Mapping[str, Sequence[StoredSend]]) -> None:
        await self._at_once(lambda db: self._statements.mark_sent(db, sends))

    async def forget_poll(self, key: str) -> None:
        await self._at_once(lambda db: self._statements.forget_poll(db, key))

    async def purge(self, now: datetime) -> int:
        def purge(db: Connection) -> int:
            # At a higher level MySQL also locks the gaps between rows, where handlers insert their keys.
            if db.dialect.name != "sqlite":
                db.execution_options(isolation_level="READ COMMITTED")
            return self._statements.purge(db, now)

        return int(await self._at_once(purge))

    async def close(self, *, is_idle: bool) -> None:
        """Unless `is_idle`, a statement may still be running on a thread, and the rollback comes after it."""
        if self._connection is None and is_idle:
            return
        closing = asyncio.ensure_future(self._run(self._roll_back))
        await asyncio.wait([closing], timeout=CLEAN_UP_TIME.total_seconds())

    @property
    def _db(self) -> LentConnection:
        if self._connection is None:
            engine = self._engine
            self._connection = LentConnection(
                engine.sync_engine if isinstance(engine, AsyncEngine) else engine
            )
            _refuse_autocommit(self._connection)
        return self._connection

    def _claim_again(self) -> dict[str, InboxEntry]:
        return self._statements.claim(self._db, self._body_hashes, self._keep_until)

    def _new_session(self) -> Session:
        self._session = LentSession(self._db)
        return self._session

    def _new_async_session(self, connection: AsyncConnection) -> AsyncSession:
        # An expired attribute cannot be loaded again without an await.
        session = AsyncSession(connection, sync_session_class=LentSession, expire_on_commit=False)
        self._session = session.sync_session
        return session

    async def _at_once(self, work: Callable[[Connection], Any]) -> Any:
        def work_and_commit() -> Any:
            result = work(self._db)
            self._end()
            return result

        return await self._run(work_and_commit)

    def _end(self) -> None:
        self._db.commit()
        self._db.close()
        self._connection = None

    def _roll_back(self) -> None:
        if db := self._connection:
            db.take_back()
            try:
                # After a failed commit, closing alone would hand an open transaction back to the pool.
                db.rollback()
                if not db.invalidated:
                    db.connection.rollback()
            except Exception:
                with suppress(Exception):
                    db.invalidate()
            with suppress(Exception):
                db.close()


def _refuse_autocommit(db: Connection) -> None:
    with suppress(NotImplementedError):
        if db.dialect.detect_autocommit_setting(db.connection.dbapi_connection):  # type: ignore[arg-type]
            text = "The inbox's engine commits each statement by itself. Give it one without autocommit"
            raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, text)
