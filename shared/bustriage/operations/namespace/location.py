"""Where one handler's messages are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, NamedTuple

from bustriage.messages.message import DEAD_LETTERS, Source
from bustriage.operations.problems import OperationError, Remedy

State = Literal["dead", "waiting", "active"]
STATES: tuple[State, ...] = ("dead", "waiting", "active")


class Count(NamedTuple):
    active: int
    scheduled: int
    dead: int


# By an entity's path in lower case.
Counts = Mapping[str, Count]


class Origin(NamedTuple):
    """Where the producer sent a message, and what delivered it last: the same, or its retry queue."""

    source: Source
    entity: Source


@dataclass(frozen=True)
class Queue:
    """An entity or its dead-letter queue."""

    entity: Source
    state: State
    # Whose messages are wanted from it.
    origins: tuple[Origin, ...]
    # Dead letters are forwarded to it, also those of other handlers.
    is_central: bool = False
    partitioned: bool = False
    why_unreadable: str | None = None

    @property
    def is_dead_letter_queue(self) -> bool:
        return self.state == "dead" and not self.is_central

    @property
    def path(self) -> str:
        """In lower case, as a trigger names it."""
        return f"{self.entity}{DEAD_LETTERS * self.is_dead_letter_queue}".lower()

    @property
    def address(self) -> "Queue":
        """The same for every handler that shares it."""
        return replace(self, origins=())

    def size(self, counts: Counts) -> int | None:
        if (count := counts.get(str(self.entity).lower())) is None:
            return None
        return count.dead if self.is_dead_letter_queue else count.active + count.scheduled


def merged(queues: Iterable[Queue]) -> list[Queue]:
    """Each queue once, with the origins of all that name it."""
    origins: dict[Queue, tuple[Origin, ...]] = {}
    for queue in queues:
        origins[queue.address] = origins.get(queue.address, ()) + queue.origins
    return [replace(address, origins=each) for address, each in origins.items()]


@dataclass(frozen=True, kw_only=True)
class Location:
    source: Source
    retry_queue: str | None
    every_queue: tuple[Queue, ...] = ()
    # Without the admin API, this is true only if the app says so.
    sessions: bool = False
    # True for sessions, unless the entity cannot keep a hold or the app at hand asks for none. Else unknown.
    holds: bool | None = None
    # It has no known retry queue, but its handler may have named one.
    may_retry_elsewhere: bool = False
    # The paths of its dead letters that a trigger of the app at hand reads.
    emptied: frozenset[str] = frozenset()
    # Of the queue that a resubmit sends to. None without the admin API.
    time_to_live: timedelta | None = None

    def __str__(self) -> str:
        return str(self.source)

    def queues(self, state: State) -> list[Queue]:
        return [queue for queue in self.every_queue if queue.state == state]

    @property
    def dead_letters_of_copies(self) -> list[Queue]:
        """Where a message that was sent to the destination is once it has died."""
        entity = self.destination.entity
        return [q for q in self.queues("dead") if any(origin.entity == entity for origin in q.origins)]

    @property
    def partitioned(self) -> bool:
        return any(queue.partitioned for queue in self.every_queue)

    @property
    def has_destination(self) -> bool:
        return bool(self.retry_queue) or not self.source.subscription

    @property
    def destination(self) -> Queue:
        """The queue that reaches this handler and no other."""
        if not self.has_destination:
            raise self.no_retry_queue("and sending to the topic would reach every subscriber")
        return self.queues("waiting" if self.retry_queue else "active")[0]

    def no_retry_queue(self, consequence: str) -> OperationError:
        text = f"'{self}' has no retry queue '{self.source.retry_queue}', {consequence}"
        return OperationError(text, None if self.sessions else Remedy.NAME_THE_RETRY_QUEUE)
