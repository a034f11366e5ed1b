"""The pipeline's ports, on the sandbox broker."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from bustriage.classification.redaction import Scalar
from bustriage.pipeline.message import DESCRIPTION, REASON, Message
from bustriage.pipeline.ports import LockLostError, SendError, SendProblem
from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import BrokerError, Refusal

_PROBLEMS = {
    Refusal.NOT_FOUND: SendProblem.MISSING,
    Refusal.FORBIDDEN: SendProblem.FORBIDDEN,
    Refusal.FULL: SendProblem.FULL,
    Refusal.THROTTLED: SendProblem.THROTTLED,
    Refusal.TOO_LARGE: SendProblem.TOO_LARGE,
}


class BrokerSettler:
    def __init__(self, broker: Broker, session_lock: str = "") -> None:
        self._broker = broker
        # The sandbox locks a session by locking its current message.
        self._session_lock = session_lock

    async def renew_session(self, session_id: str) -> None:
        with _settling():
            self._broker.renew(self._session_lock)

    async def complete(self, lock_token: str) -> None:
        with _settling():
            self._broker.complete(lock_token)

    async def abandon(self, lock_token: str) -> None:
        with _settling():
            self._broker.abandon(lock_token)

    async def dead_letter(
        self, lock_token: str, reason: str, description: str, properties: Mapping[str, Scalar]
    ) -> None:
        with _settling():
            self._broker.dead_letter(lock_token, {**properties, REASON: reason, DESCRIPTION: description})


class BrokerSender:
    def __init__(self, broker: Broker, tag_for: Callable[[str], object] = lambda queue: None) -> None:
        self._broker = broker
        self._tag_for = tag_for

    async def send(self, queue: str, message: Message) -> None:
        try:
            self._broker.send(queue, message, self._tag_for(queue))
        except BrokerError as error:
            raise SendError(
                queue, _PROBLEMS.get(error.refusal, SendProblem.UNAVAILABLE), str(error)
            ) from None


class MemoryStore:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], tuple[str, datetime]] = {}

    async def update(
        self, partition: str, row: str, change: Callable[[str | None], str], now: datetime
    ) -> str:
        stored = self.rows.get((partition, row))
        text = change(stored[0] if stored else None)
        self.rows[partition, row] = text, now
        return text

    async def purge(self, before: datetime) -> None:
        self.rows = {key: stored for key, stored in self.rows.items() if stored[1] >= before}


@contextmanager
def _settling() -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        if error.refusal is Refusal.LOCK_LOST:
            raise LockLostError from None
        raise
