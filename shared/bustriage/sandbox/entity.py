"""The sandbox broker's queues, topics and subscriptions, and the messages they hold."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from bustriage.messages.message import PARTITION_SHIFT, Message
from bustriage.messages.sizes import MAX_MESSAGE_BYTES
from bustriage.sandbox.clock import Timer

PARTITIONS = 16


class Refusal(Enum):
    NOT_FOUND = auto()
    NOT_ALLOWED = auto()
    FORBIDDEN = auto()
    FULL = auto()
    THROTTLED = auto()
    TOO_LARGE = auto()
    LOCK_LOST = auto()
    NO_SUCH_MESSAGE = auto()


class BrokerError(Exception):
    def __init__(self, refusal: Refusal, text: str) -> None:
        super().__init__(text)
        self.refusal = refusal


@dataclass(frozen=True, kw_only=True)
class EntitySettings:
    max_delivery_count: int = 10
    lock_duration: timedelta = timedelta(minutes=5)
    time_to_live: timedelta = timedelta(days=7)
    dead_letter_on_expiry: bool = True
    duplicate_window: timedelta | None = None
    sessions: bool = False
    max_message_bytes: int = MAX_MESSAGE_BYTES
    partitioned: bool = False
    forward_dead_letters_to: str | None = None


@dataclass(slots=True, eq=False)
class Stored:
    message: Message
    sequence_number: int
    enqueued_at: datetime
    expires_at: datetime
    # Whatever the sender wants to follow this message by. The broker only carries it.
    tag: object = None
    failed_deliveries: int = 0
    is_scheduled: bool = False
    timer: Timer | None = None
    lock_token: str | None = None
    # Where it was dead-lettered, if it was then forwarded.
    dead_letter_source: str | None = None


@dataclass(eq=False)
class Entity:
    """Its path is `queue`, `topic` or `topic/subscription`."""

    path: str
    settings: EntitySettings
    dead_letters: "Entity | None" = None
    subscriptions: "list[Entity] | None" = None
    is_subscription: bool = False
    # Set this to make every send fail, as a full or forbidden queue would.
    refusal: Refusal | None = None
    # Set this to refuse that many peeks, as a throttled namespace would.
    busy_peeks: int = 0
    last_sequence_number: int = 0
    cancelled: set[int] = field(default_factory=set)
    recent_ids: dict[str, datetime] = field(default_factory=dict)
    # The sandbox locks a session by locking its current message.
    locked_sessions: set[str] = field(default_factory=set)
    _messages: dict[int, Stored] = field(default_factory=dict)
    _order: list[int] = field(default_factory=list)
    _ready: dict[str | None, list[int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Stored]:
        return iter(self.peek(0, len(self)))

    def __bool__(self) -> bool:
        return True

    @property
    def address(self) -> str:
        """The path as Service Bus writes it."""
        return "/Subscriptions/".join(self.path.rsplit("/", 1)) if self.is_subscription else self.path

    @property
    def is_forwarded(self) -> bool:
        """It is a dead-letter queue that passes its letters on, and so cannot be opened."""
        return bool(self.settings.forward_dead_letters_to) and self.dead_letters is None

    @property
    def scheduled_count(self) -> int:
        return sum(stored.is_scheduled for stored in self._messages.values())

    def get(self, sequence_number: int) -> Stored | None:
        return self._messages.get(sequence_number)

    def peek(self, from_sequence_number: int, limit: int) -> list[Stored]:
        start = bisect_left(self._order, from_sequence_number)
        return [self._messages[number] for number in self._order[start : start + limit]]

    def answer_to_peek(self, from_sequence_number: int, limit: int) -> list[Stored]:
        """Any one partition may answer. The last is the worst for a reader that goes on from there."""
        page = self.peek(from_sequence_number, limit)
        partition = page[-1].sequence_number >> PARTITION_SHIFT if page else 0
        return [stored for stored in page if stored.sequence_number >> PARTITION_SHIFT == partition]

    def add(self, stored: Stored) -> None:
        self._messages[stored.sequence_number] = stored
        insort(self._order, stored.sequence_number)

    def remove(self, stored: Stored) -> None:
        del self._messages[stored.sequence_number]
        del self._order[bisect_left(self._order, stored.sequence_number)]

    def offer(self, stored: Stored) -> None:
        session = stored.message.session_id if self.settings.sessions else None
        heapq.heappush(self._ready.setdefault(session, []), stored.sequence_number)

    def ready_sessions(self) -> Iterator[str | None]:
        """Sessions with a message to deliver. An entity without sessions has the one session None."""
        return (session for session in self._ready if session not in self.locked_sessions)

    def take(self, session: str | None) -> Stored | None:
        if not (ready := self._ready.get(session)):
            return None
        stored = self._messages[heapq.heappop(ready)]
        if not ready:
            del self._ready[session]
        return stored
