"""The one way to read a queue. A reading knows how complete and how old it is."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from datetime import UTC, datetime

from azure.servicebus import ServiceBusMessageState, ServiceBusReceivedMessage

from bustriage.adapters.servicebus.sdk_message import from_received
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Counts, Queue
from bustriage.operations.namespace.locks import Locks
from bustriage.operations.namespace.names import EntityName
from bustriage.operations.namespace.peeking import (
    is_from_a_partition,
    number_of,
    peek_all,
    peek_both_ends,
)
from bustriage.operations.progress import Job
from bustriage.ports import PEEK_PAGE

Messages = AsyncGenerator[ServiceBusReceivedMessage, None]

# One empty receive does not prove the end of a partitioned queue.
EMPTY_RECEIVES = 2


class Reading:
    """One pass over some queues, which gives each message once."""

    def __init__(
        self,
        namespace: Namespace,
        queues: Sequence[Queue],
        job: Job | None = None,
        *,
        sample: int | None = None,
        oldest_only: bool = False,
        every_copy: bool = False,
        counts: Counts | None = None,
        after: Mapping[Queue, int] | None = None,
    ) -> None:
        """`sample` is the most to read from each queue. `after` has sequence numbers to pass over."""
        self.queues, self.counts = queues, counts
        self.began_at = namespace.clock.now()
        # The highest sequence number that was seen in each queue.
        self.highest = dict(after or {})
        # Where the latest letter was: its queue, and its place there from 1.
        self.place: tuple[Queue, int] | None = None
        # What it could not read, in sentences.
        self.gaps: list[str] = []
        self.has_ended = False
        self._namespace, self._job, self._sample = namespace, job or Job(), sample
        self._is_from_both_ends, self._every_copy = not oldest_only, every_copy

    @property
    def is_whole(self) -> bool:
        return self.has_ended and not self.gaps

    def size(self, counts: Counts | None = None) -> int | None:
        """The broker's count when the reading began, or in newer `counts`."""
        sizes = [queue.size(counts or self.counts or {}) for queue in self.queues]
        return None if None in sizes else sum(filter(None, sizes))

    async def letters(self) -> AsyncGenerator[Letter, None]:
        if self.counts is None:
            self.counts = await self._namespace.counts(self.queues)
        for queue in self.queues:
            size, depth, seen = queue.size(self.counts), 0, set[int]()
            if queue.why_unreadable and size != 0:
                self.gaps.append(
                    f"'{queue.entity}' has {size or 'perhaps some'} messages {queue.why_unreadable}"
                )
            if queue.why_unreadable or (self._sample is not None and size == 0):
                continue
            async with aclosing(self._messages(queue, size)) as messages:
                async for message in messages:
                    depth += 1
                    self.highest[queue] = max(number_of(message), self.highest.get(queue, 0))
                    self.place = queue, depth
                    # Letters in a central queue count as read among the dead, not again among the active.
                    if (letter := letter_in(queue, message)) or queue.state != "active":
                        self._job.count_read()
                    if letter and (self._every_copy or _is_new(letter, queue, seen)):
                        yield letter
            self._note_gap(queue, depth, size)
        self.has_ended = True

    def _note_gap(self, queue: Queue, read: int, size: int | None) -> None:
        is_partitioned = queue.partitioned or is_from_a_partition(self.highest.get(queue, 0))
        if (is_partitioned or read == self._sample) and (size is None or read < size):
            of = "and there may be more" if size is None else f"of the {size:,} that the broker counts"
            why = "It is partitioned" if is_partitioned else "They are the oldest and the newest"
            self.gaps.append(f"{read:,} {queue.state} messages were read in '{queue.entity}', {of}. {why}.")

    async def _messages(self, queue: Queue, size: int | None) -> Messages:
        pacer, start = self._namespace.pacer, self.highest.get(queue, 0) + 1
        # Receiving would take messages from the app, or use up their deliveries, anywhere else.
        may_receive = queue.is_dead_letter_queue and self._sample is None
        if not (may_receive and queue.partitioned):
            async with self._namespace.receiver(queue) as receiver:
                if self._sample and self._is_from_both_ends and (size is None or size > self._sample):
                    peeking = peek_both_ends(receiver, pacer, self._sample)
                else:
                    peeking = peek_all(receiver, pacer, start, most=self._sample)
                async with aclosing(peeking) as messages:
                    async for message in messages:
                        if may_receive and is_from_a_partition(number_of(message)):
                            break
                        yield message
                    else:
                        return
        # A peek answers from one partition, and a receive from all.
        async with Locks.on(self._namespace, queue) as locks:
            empty, peeked = 0, self.highest.get(queue, 0)
            while empty < EMPTY_RECEIVES and not (size and len(locks.tokens) == size):
                known = set(locks.tokens)
                left = (size or 0) - len(known)
                received = await locks.receive(left if 0 < left < PEEK_PAGE else PEEK_PAGE)
                new = [message for message in received if number_of(message) not in known]
                empty = 0 if new else empty + 1
                for message in new:
                    if number_of(message) > peeked:
                        yield message


def shares(sizes: Sequence[int], total: int) -> list[int]:
    """How many to read from each queue. What small ones leave of the total goes to the large ones."""
    given = [0] * len(sizes)
    for position, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[index] = min(sizes[index], max(total // (len(sizes) - position), 1))
        total -= given[index]
    return given


def _is_new(letter: Letter, queue: Queue, seen: set[int]) -> bool:
    """A message that comes due, or is retried, while its queue is read turns up again further on."""
    if queue.state != "waiting":
        return True
    is_ours = letter.own("idempotencyKey")
    before = len(seen)
    seen.add(hash(letter.chain if is_ours else (letter.message.message_id, letter.message.body)))
    return len(seen) > before


def letter_in(queue: Queue, received: ServiceBusReceivedMessage) -> Letter | None:
    """None for a message that is another handler's dead letter."""
    origins = queue.origins
    forwarded_from = received.dead_letter_source if queue.is_central or queue.state == "active" else None
    if queue.is_central or forwarded_from:
        path = str(EntityName.parse(forwarded_from)).lower() if forwarded_from and queue.is_central else None
        origins = tuple(origin for origin in origins if str(origin.entity).lower() == path)
    if not origins:
        return None
    state = None if queue.state == "dead" else received.state
    return Letter(
        str(origins[0].source),
        str(origins[0].entity),
        number_of(received),
        received.enqueued_time_utc or datetime.now(UTC),
        from_received(received),
        due_at=received.scheduled_enqueue_time_utc if state == ServiceBusMessageState.SCHEDULED else None,
        failed_deliveries=received.delivery_count or 0,
        is_ready=state == ServiceBusMessageState.ACTIVE,
        expires_at=received.expires_at_utc if state == ServiceBusMessageState.ACTIVE else None,
    )
