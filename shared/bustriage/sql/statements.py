"""All that the inbox asks of its database. It is sync code, which an async engine runs in a greenlet."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.inbox import InboxEntry, StoredSend
from bustriage.sql.tables import VERSION, Tables, from_row, to_row

PURGE_BATCH = 100
# SQL Server takes 2,100 parameters in a statement, and Oracle 1,000 in a list.
_KEYS_AT_ONCE = 500
_MOST_RACES = 20


def transaction_ended() -> MessageProcessingError:
    return MessageProcessingError(
        Category.TRANSIENT_RESOURCE,
        "The inbox's transaction ended in the middle of the call. Its connection was lost or used for other "
        "work, the handler went on after a database error without a rollback, or it sent ROLLBACK as SQL",
    )


class Statements:
    """Each method leaves the transaction open. Only `claim` ends one, to begin it again."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        inbox, outbox = tables.inbox.c, tables.outbox.c
        keys = sa.bindparam("keys", expanding=True, type_=inbox.key_hash.type)
        self._insert = sa.insert(tables.inbox)
        self._select = sa.select(tables.inbox).where(inbox.key_hash.in_(keys))
        self._update = sa.update(tables.inbox).where(inbox.key_hash == sa.bindparam("key"))
        self._advance = self._update.where(inbox.commits == sa.bindparam("seen"))
        self._advance_all = (
            sa.update(tables.inbox)
            .where(inbox.key_hash.in_(keys), inbox.commits == 0)
            .values(commits=1, is_done=True)
        )
        self._store = sa.insert(tables.outbox)
        self._unsent = sa.select(tables.outbox).where(outbox.key_hash.in_(keys)).order_by(*outbox[:3])
        self._mark = sa.delete(tables.outbox).where(*(each == sa.bindparam(each.name) for each in outbox[:3]))
        is_expired = sa.and_(
            inbox.keep_until < sa.bindparam("now"), ~sa.exists().where(outbox.key_hash == inbox.key_hash)
        )
        self._expired = (
            sa.select(inbox.key_hash).where(is_expired).order_by(inbox.keep_until).limit(PURGE_BATCH)
        )
        self._lock_free = (
            sa.select(inbox.key_hash)
            .where(inbox.key_hash.in_(keys), inbox.keep_until < sa.bindparam("now"))
            .with_for_update(skip_locked=True)
            .with_hint(tables.inbox, "WITH (UPDLOCK, READPAST, READCOMMITTEDLOCK)", "mssql")
        )
        self._delete = sa.delete(tables.inbox).where(inbox.key_hash == sa.bindparam("key"))

    def claim(
        self, db: sa.Connection, body_hashes: Mapping[str, str], keep_until: datetime
    ) -> dict[str, InboxEntry]:
        """Inserts each key, or locks its row. In one order, so that two batches do not deadlock."""
        known: Collection[str] = ()
        blank = {"version": VERSION, "commits": 0, "is_done": False, "polls": 0, "keep_until": keep_until}
        for _ in range(_MOST_RACES):
            new = {key: body_hashes[key] for key in sorted(body_hashes) if key not in known}
            try:
                if known:
                    db.execute(
                        self._update, [{"key": key, "keep_until": keep_until} for key in sorted(known)]
                    )
                if new:
                    db.execute(
                        self._insert, [blank | {"key_hash": k, "body_hash": h} for k, h in new.items()]
                    )
            except IntegrityError:
                pass
            else:
                # Unless a row was purged a moment ago.
                if len(entries := self._entries(db, known)) == len(known):
                    return entries | {key: InboxEntry(body_hash) for key, body_hash in new.items()}
            db.rollback()
            known = {row.key_hash for some in _some(body_hashes) for row in db.execute(self._select, some)}
            # What is read once the locks are held must not come from this look's snapshot.
            db.rollback()
        raise MessageProcessingError(Category.TRANSIENT_RESOURCE, "The inbox's table keeps refusing the key")

    def advance(
        self, db: sa.Connection, entries: Mapping[str, InboxEntry], before: Mapping[str, InboxEntry]
    ) -> None:
        """It finds each row as it was claimed only if the transaction that claimed it is still open."""
        plain = {key for key, entry in entries.items() if entry[:3] == (before[key].body_hash, 1, True)}
        found = sum(db.execute(self._advance_all, some).rowcount for some in _some(plain))
        for key in entries.keys() - plain:
            columns = {name: value for name, value in entries[key]._asdict().items() if name != "unsent"}
            found += db.execute(self._advance, {"key": key, "seen": before[key].commits, **columns}).rowcount
        # A driver that does not count rows says -1.
        if 0 <= found < len(entries):
            raise transaction_ended()
        if rows := [to_row(key, send) for key, entry in entries.items() for send in entry.unsent]:
            db.execute(self._store, rows)

    def mark_sent(self, db: sa.Connection, sent: Mapping[str, Sequence[StoredSend]]) -> None:
        places = [
            {"key_hash": key, "commit_number": send.commit, "send_number": send.position}
            for key in sorted(sent)
            for send in sent[key]
        ]
        db.execute(self._mark, places)

    def forget_poll(self, db: sa.Connection, key: str) -> None:
        db.execute(self._update, {"key": key, "polls": 0, "poll_state": None})

    def purge(self, db: sa.Connection, now: datetime) -> int:
        """It locks single rows only, and passes over any that a handler has."""
        if not (keys := db.scalars(self._expired, {"now": now}).all()):
            return 0
        if free := db.scalars(self._lock_free, {"keys": keys, "now": now}).all():
            db.execute(self._delete, [{"key": key} for key in free])
        return len(free)

    @contextmanager
    def naming_missing_tables(self, db: sa.Connection) -> Iterator[None]:
        """Asks the database which tables it has, since each words that error in its own way and language."""
        try:
            yield
        except DBAPIError as error:
            if not error.connection_invalidated and (missing := self._missing(db)):
                text = (
                    f"The table {missing} does not exist. Create it with inbox.metadata.create_all(engine), "
                    "or add inbox.metadata to Alembic's target_metadata"
                )
                raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, text) from None
            raise

    def _missing(self, db: sa.Connection) -> str | None:
        with suppress(SQLAlchemyError):
            db.rollback()
            has_table, tables = sa.inspect(db).has_table, self._tables.metadata.tables.values()
            return next((t.fullname for t in tables if not has_table(t.name, db.schema_for_object(t))), None)
        return None

    def _entries(self, db: sa.Connection, keys: Collection[str]) -> dict[str, InboxEntry]:
        entries, unsent = {}, defaultdict[str, list[StoredSend]](list)
        for some in _some(keys):
            for send in db.execute(self._unsent, some).mappings():
                unsent[send["key_hash"]].append(from_row(send))
            for row in db.execute(self._select, some):
                if row.version > VERSION:
                    text = f"The inbox has a row of format version {row.version}. Upgrade bustriage"
                    raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, text)
                entries[row.key_hash] = InboxEntry(
                    row.body_hash, row.commits, row.is_done, row.polls, row.poll_state, unsent[row.key_hash]
                )
        return entries


def _some(keys: Collection[str]) -> Iterator[dict[str, list[str]]]:
    ordered = sorted(keys)
    for start in range(0, len(ordered), _KEYS_AT_ONCE):
        yield {"keys": ordered[start : start + _KEYS_AT_ONCE]}
