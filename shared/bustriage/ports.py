"""What the pipeline needs from the world. Azure and the sandbox each supply these."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Generic, NamedTuple, Protocol, TypeVar

from bustriage.classification.categories import Category
from bustriage.messages.message import Message, Source
from bustriage.redaction.redact import Scalar

T = TypeVar("T")


class Signal(Protocol):
    def set(self) -> None: ...
    async def wait(self) -> object: ...


class Clock(Protocol):
    def now(self) -> datetime: ...
    async def sleep(self, duration: timedelta) -> None: ...
    def timeout(self, duration: timedelta) -> AbstractAsyncContextManager[asyncio.Timeout]: ...
    def signal(self) -> Signal:
        """For waiting on another task, which may itself be waiting on this clock."""

    def begin_call(self) -> AbstractContextManager[None]:
        """For work that is due now, while the rest of its handler may be waiting on this clock."""


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, duration: timedelta) -> None:
        await asyncio.sleep(duration.total_seconds())

    def timeout(self, duration: timedelta) -> AbstractAsyncContextManager[asyncio.Timeout]:
        return asyncio.timeout(duration.total_seconds())

    def signal(self) -> Signal:
        return asyncio.Event()

    def begin_call(self) -> AbstractContextManager[None]:
        return nullcontext()


# The clock of the delivery that is running, for waits inside a handler.
active_clock: ContextVar[Clock | None] = ContextVar("active_clock", default=None)


class LockLostError(Exception):
    """The message is no longer ours to settle. The broker delivers it again."""


class Settler(Protocol):
    async def complete(self, lock_token: str) -> None: ...
    async def abandon(self, lock_token: str, properties: Mapping[str, Scalar]) -> None: ...
    async def renew_message(self, lock_token: str) -> None: ...
    async def renew_session(self, session_id: str) -> None: ...
    async def dead_letter(
        self, lock_token: str, reason: str, description: str, properties: Mapping[str, Scalar]
    ) -> None: ...


class SendProblem(StrEnum):
    """Why a send failed, worded as what to do about it."""

    MISSING = "does not exist or is disabled: create it (a retry queue needs duplicate detection)"
    FORBIDDEN = "refused the app's credentials: grant them the Azure Service Bus Data Sender role on it"
    FULL = "is full: drain it and its dead letters, or raise its size"
    THROTTLED = "is throttled: lower the load or scale the namespace"
    TOO_LARGE = "cannot take a message this large: send large payloads by reference"
    UNAVAILABLE = "could not be reached: check the connection setting and the network"

    @property
    def category(self) -> Category:
        return {
            SendProblem.MISSING: Category.PERMANENT_CONFIGURATION,
            SendProblem.FORBIDDEN: Category.PERMANENT_AUTHORIZATION,
            SendProblem.FULL: Category.TRANSIENT_RESOURCE,
            SendProblem.THROTTLED: Category.TRANSIENT_THROTTLING,
            SendProblem.TOO_LARGE: Category.PERMANENT_VALIDATION,
        }.get(self, Category.TRANSIENT_NETWORK)


class SendError(Exception):
    def __init__(self, queue: str, problem: SendProblem, detail: str = "") -> None:
        super().__init__(f"'{queue}' {problem}" + (f" ({detail})" if detail else ""))
        self.problem = problem


class Sender(Protocol):
    async def send(self, queue: str, message: Message) -> None:
        """Return only once the broker has stored the message; raise `SendError` otherwise."""


# The most messages that the broker gives in one peek, and how long to wait for them.
PEEK_PAGE, PEEK_TIME = 250, timedelta(seconds=20)


class HiddenLettersError(Exception):
    """No peek shows all of an entity's dead letters, so its sessions cannot be held."""

    _GO_ON = 'or pass after_dead_letter="continue"'
    FORWARDED = (
        "The entity's dead letters cannot be opened, as when it forwards them. "
        f"Stop the app, resubmit any that it has forwarded and then end the forwarding, {_GO_ON}"
    )
    PARTITIONED = f"The entity is partitioned, so a peek misses dead letters. Use one that is not, {_GO_ON}"


class Peeker(Protocol):
    async def peek(
        self, entity: Source, start: int, count: int, *, dead_letters: bool = False
    ) -> Sequence[tuple[int, Message]]:
        """Messages from that sequence number on, each with its own. Only an empty page is the end."""


class StoredRow(NamedTuple):
    text: str
    # Changes with every write.
    version: str


class TableReply(NamedTuple, Generic[T]):
    content: T
    # By the table's own clock, in whole seconds.
    at: datetime | None


class Table(Protocol):
    """Rows of text that all instances of the app share."""

    async def read(self, namespace: str) -> TableReply[Mapping[str, StoredRow]]:
        """Every row in the namespace that has not expired, by key."""

    async def get(self, namespace: str, key: str) -> TableReply[StoredRow | None]:
        """A row that has expired has no text."""

    async def put(
        self, namespace: str, key: str, text: str, replaces: StoredRow | None, expires_at: datetime
    ) -> TableReply[StoredRow | None]:
        """None, with nothing written, if the row is no longer `replaces`."""


class Background(Protocol):
    def start(self, work: Callable[[], Awaitable[None]], after: timedelta) -> None:
        """Run work that no delivery waits for. The instance may end before it does."""
