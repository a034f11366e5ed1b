"""A handler's connection and session. Its own commits and rollbacks stay inside the inbox's transaction."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Engine, NestedTransaction, event
from sqlalchemy.orm import Session, SessionTransaction

from bustriage.handlers.outbox import Outbox
from bustriage.sql.statements import transaction_ended


class Checkpoint:
    """How much had been sent at some point, so that a rollback to it takes back the later sends."""

    def __init__(self, outboxes: Sequence[Outbox]) -> None:
        self._counts = [(outbox, len(outbox.kept_back)) for outbox in outboxes]

    def restore(self) -> None:
        for outbox, count in self._counts:
            del outbox.kept_back[count:]


class _Savepoint(NestedTransaction):
    def __init__(self, connection: "LentConnection") -> None:
        super().__init__(connection)
        self._checkpoint = Checkpoint(connection.outboxes)

    def rollback(self) -> None:
        if self.is_active:
            self._checkpoint.restore()
        super().rollback()


class LentConnection(Connection):
    """An ordinary connection, except between `lend` and `take_back`."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.outboxes: Sequence[Outbox] = ()
        self._claim_again: Callable[[], object] | None = None
        self._committed: NestedTransaction | None = None

    def lend(self, outboxes: Sequence[Outbox], claim_again: Callable[[], object]) -> None:
        self.outboxes, self._claim_again, self._start = outboxes, claim_again, Checkpoint(outboxes)

    def take_back(self) -> None:
        self._claim_again = None

    def commit(self) -> None:
        if not self._claim_again:
            return super().commit()
        if self._committed and self._committed is self.get_nested_transaction():
            self._committed.commit()
        self._committed = self.begin_nested()
        return None

    def rollback(self) -> None:
        # A lost connection is not the handler's choice to undo its work, so the attempt must fail.
        if not (claim_again := self._claim_again) or self.invalidated:
            return super().rollback()
        if self._committed and self._committed.is_active:
            while (inner := self.get_nested_transaction()) and inner is not self._committed:
                inner.rollback()
            self._committed.rollback()
            self._committed = self.begin_nested()
            return None
        # Most handlers never roll back, so no savepoint is made for them beforehand.
        self._start.restore()
        self.take_back()
        try:
            super().rollback()
            claim_again()
        finally:
            self._claim_again = claim_again
        return None

    def begin(self) -> Any:
        if not self._claim_again:
            return super().begin()
        # What followed would be committed without the key.
        if not self.in_transaction():
            raise transaction_ended()
        return self.begin_nested()

    def in_nested_transaction(self) -> bool:
        """So that a session that is bound to it keeps to savepoints."""
        return bool(self._claim_again) or super().in_nested_transaction()

    def begin_nested(self) -> NestedTransaction:
        return _Savepoint(self) if self.in_transaction() else super().begin_nested()

    def close(self) -> None:
        if not self._claim_again:
            super().close()


class LentSession(Session):
    """Each of its transactions is a savepoint on a `LentConnection`, made at its first statement."""

    def __init__(self, bind: LentConnection, **options: Any) -> None:
        super().__init__(bind, join_transaction_mode="create_savepoint", **options)
        _checkpoints(self)[None] = Checkpoint(bind.outboxes)

    def rollback(self) -> None:
        """Also before its first statement."""
        super().rollback()
        _checkpoints(self)[None].restore()

    def reset(self) -> None:
        self.rollback()
        super().reset()

    def close(self) -> None:
        """As at the end of `with session:`. What is pending is still committed with the rest."""


def _checkpoints(session: Session) -> dict[SessionTransaction | None, Checkpoint]:
    """By the transaction that would go back to each. None stands for the outermost."""
    checkpoints: dict[SessionTransaction | None, Checkpoint] = session.info.setdefault("bustriage", {})
    return checkpoints


# On every session, since a handler may make its own from its connection.
@event.listens_for(Session, "after_transaction_create")
def _note_beginning(session: Session, transaction: SessionTransaction) -> None:
    if isinstance(session.bind, LentConnection) and (transaction.nested or not transaction.parent):
        key = transaction if transaction.nested else None
        _checkpoints(session).setdefault(key, Checkpoint(session.bind.outboxes))


@event.listens_for(Session, "after_commit")
def _note_commit(session: Session) -> None:
    if isinstance(session.bind, LentConnection) and not session.in_nested_transaction():
        session.info["bustriage"] = {None: Checkpoint(session.bind.outboxes)}


@event.listens_for(Session, "after_soft_rollback")
def _take_back_sends(session: Session, transaction: SessionTransaction) -> None:
    key = transaction if transaction.parent else None
    if isinstance(session.bind, LentConnection) and (checkpoint := _checkpoints(session).get(key)):
        checkpoint.restore()
