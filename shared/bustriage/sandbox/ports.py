"""The pipeline's ports, on the sandbox broker."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TypeVar

from bustriage.adapters.settings.app_settings import resolve
from bustriage.messages.message import DEAD_LETTERS, DESCRIPTION, REASON, Message, Source
from bustriage.ports import (
    Clock,
    HiddenLettersError,
    LockLostError,
    SendError,
    SendProblem,
    StoredRow,
    TableReply,
)
from bustriage.redaction.redact import Scalar
from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import BrokerError, Refusal

T = TypeVar("T")

_PROBLEMS = {
    Refusal.NOT_FOUND: SendProblem.MISSING,
    Refusal.FORBIDDEN: SendProblem.FORBIDDEN,
    Refusal.FULL: SendProblem.FULL,
    Refusal.THROTTLED: SendProblem.THROTTLED,
    Refusal.TOO_LARGE: SendProblem.TOO_LARGE,
}


class BrokerSettler:
    def __init__(
        self,
        broker: Broker,
        session_lock: str = "",
        before_each: Callable[[], None] = lambda: None,
        on_renewal: Callable[[datetime], None] = lambda until: None,
        on_completion: Callable[[], None] = lambda: None,
    ) -> None:
        self._before_each, self._on_renewal, self._on_completion = before_each, on_renewal, on_completion
        self._broker = broker
        self._session_lock = session_lock

    async def renew_message(self, lock_token: str) -> None:
        with self._settling():
            self._broker.renew(lock_token)

    async def renew_session(self, session_id: str) -> None:
        with self._settling():
            self._on_renewal(self._broker.renew(self._session_lock))

    async def complete(self, lock_token: str) -> None:
        with self._settling():
            self._broker.complete(lock_token)
        self._on_completion()

    async def abandon(self, lock_token: str, properties: Mapping[str, Scalar]) -> None:
        with self._settling():
            self._broker.abandon(lock_token, properties)

    async def dead_letter(
        self, lock_token: str, reason: str, description: str, properties: Mapping[str, Scalar]
    ) -> None:
        texts = {name: text for name, text in ((REASON, reason), (DESCRIPTION, description)) if text}
        with self._settling():
            self._broker.dead_letter(lock_token, {**properties, **texts})

    @contextmanager
    def _settling(self) -> Iterator[None]:
        self._before_each()
        try:
            yield
        except BrokerError as error:
            if error.refusal is Refusal.LOCK_LOST:
                raise LockLostError from None
            raise


class BrokerPeeker:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def peek(
        self, entity: Source, start: int, count: int, *, dead_letters: bool = False
    ) -> Sequence[tuple[int, Message]]:
        self._broker.operations["peek"] += 1
        queue = self._broker.entity(f"{entity}{DEAD_LETTERS * dead_letters}")
        if queue.is_forwarded:
            raise HiddenLettersError(HiddenLettersError.FORWARDED)
        return [(stored.sequence_number, stored.message) for stored in queue.answer_to_peek(start, count)]


class BrokerSender:
    def __init__(self, broker: Broker, tag_for: Callable[[str], object] = lambda queue: None) -> None:
        self._broker = broker
        self._tag_for = tag_for

    async def send(self, queue: str, message: Message) -> None:
        queue = resolve(queue)
        try:
            self._broker.send(queue, message, self._tag_for(queue))
        except BrokerError as error:
            raise SendError(
                queue, _PROBLEMS.get(error.refusal, SendProblem.UNAVAILABLE), str(error)
            ) from None


class MemoryTable:
    def __init__(self, clock: Clock, *, is_up: bool = True) -> None:
        self.is_up = is_up
        self.latency = timedelta(0)
        self.requests = 0
        self.rows: defaultdict[str, dict[str, tuple[StoredRow, datetime]]] = defaultdict(dict)
        self._clock = clock

    async def read(self, namespace: str) -> TableReply[Mapping[str, StoredRow]]:
        return self._reply({key: row for key, (row, _) in (await self._request(namespace)).items()})

    async def get(self, namespace: str, key: str) -> TableReply[StoredRow | None]:
        rows = await self._request(namespace)
        return self._reply(rows[key][0] if key in rows else None)

    async def put(
        self, namespace: str, key: str, text: str, replaces: StoredRow | None, expires_at: datetime
    ) -> TableReply[StoredRow | None]:
        rows = await self._request(namespace)
        if (rows[key][0] if key in rows else None) != replaces:
            return self._reply(None)
        rows[key] = StoredRow(text, str(self.requests)), expires_at
        return self._reply(rows[key][0])

    async def _request(self, namespace: str) -> dict[str, tuple[StoredRow, datetime]]:
        if self.latency:
            await self._clock.sleep(self.latency)
        self.requests += 1
        if not self.is_up:
            raise ConnectionRefusedError("The table is down")
        now = self._clock.now()
        self.rows[namespace] = {key: row for key, row in self.rows[namespace].items() if row[1] > now}
        return self.rows[namespace]

    def _reply(self, content: T) -> TableReply[T]:
        return TableReply(content, self._clock.now().replace(microsecond=0))
