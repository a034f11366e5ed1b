"""Taking chosen letters out of a dead-letter queue, which has no way to fetch one by its number."""

from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import aclosing, suppress
from datetime import datetime, timedelta

from azure.core.exceptions import AzureError
from azure.servicebus import ServiceBusReceivedMessage
from azure.servicebus.exceptions import MessageLockLostError

from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Queue
from bustriage.operations.namespace.locks import Locks
from bustriage.operations.namespace.peeking import is_from_a_partition, number_of, peek_all
from bustriage.operations.namespace.reading import EMPTY_RECEIVES, letter_in
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Job
from bustriage.ports import PEEK_PAGE

# Service Bus locks a message for five minutes at most.
LONGEST_LOCK = timedelta(minutes=5, seconds=15)
_SHORTEST_WATCH = timedelta(seconds=1)
_LONGEST_WATCH = timedelta(seconds=15)
_STEP = timedelta(milliseconds=200)


async def pause(namespace: Namespace, job: Job, duration: timedelta, locks: Locks | None = None) -> None:
    """A wait that keeps the locks, and can be stopped."""
    until = namespace.clock.now() + duration
    while True:
        if locks:
            await locks.keep()
        if (left := until - namespace.clock.now()) <= timedelta(0):
            return
        await namespace.clock.sleep(min(left, _STEP))
        job.checkpoint()


class Sweep:
    """Every letter before a wanted one is received too, and kept locked until the end."""

    def __init__(
        self,
        namespace: Namespace,
        queue: Queue,
        locks: Locks,
        job: Job,
        on_received: Callable[[list[ServiceBusReceivedMessage]], None] = lambda _: None,
    ) -> None:
        self._on_received = on_received
        self.locks = locks
        self._namespace, self._queue, self._job = namespace, queue, job
        self._wanted = set[int]()

    async def batches(self, wanted: Collection[int], depth: int) -> AsyncGenerator[list[Letter], None]:
        """`depth` is the last one's place. Those that someone else removes meanwhile do not come."""
        self._wanted, clock = set(wanted), self._namespace.clock
        blocked_since: datetime | None = None
        empty = 0
        while self._wanted:
            # Asking for no more than is needed leaves later letters untouched.
            received = await self.locks.receive(min(depth, PEEK_PAGE) if depth > 0 else PEEK_PAGE)
            self._on_received(received)
            depth, empty = depth - len(received), 0 if received else empty + 1
            chosen = [message for message in received if number_of(message) in self._wanted]
            self._wanted.difference_update(map(number_of, chosen))
            if chosen:
                blocked_since = None
                yield [letter for message in chosen if (letter := letter_in(self._queue, message))]
            elif received:
                self._job.checkpoint(f"Passing {len(self.locks.tokens):,} other letters")
            elif not is_from_a_partition(max(self._wanted)):
                blocked_since = blocked_since or clock.now()
                await self._stand_aside(clock.now() - blocked_since)
            elif empty == EMPTY_RECEIVES:
                text = f"{len(self._wanted):,} letters in '{self._queue.entity}' are locked or gone"
                raise OperationError(f"{text}. Locks end within five minutes", Remedy.DO_THE_REST)

    async def remove(self, letters: Sequence[Letter]) -> int:
        """Returns how many are gone. One whose lock was lost comes round again."""
        numbers = {letter.sequence_number for letter in letters}
        try:
            await self.locks.complete(numbers)
        except MessageLockLostError:
            left = numbers if is_from_a_partition(max(numbers)) else await self._still_there(numbers)
            self._wanted |= left
            for number in numbers:
                del self.locks.tokens[number]
            return len(numbers - left)
        return len(numbers)

    async def gone(self, letters: Sequence[Letter]) -> list[bool] | None:
        """Of each, after a removal that failed part of the way. None if a peek cannot show it."""
        numbers = [letter.sequence_number for letter in letters]
        with suppress(AzureError):
            if not (self._queue.partitioned or is_from_a_partition(max(numbers))):
                there = await self._still_there(set(numbers))
                return [number not in there for number in numbers]
        return None

    async def _stand_aside(self, blocked_for: timedelta) -> None:
        """Waits out the locks of a killed command, but gives way to one that is at work."""
        # Two commands that each kept their locks would wait for each other.
        await self.locks.release()
        self._wanted = await self._still_there(self._wanted)
        if not self._wanted:
            return
        locked = f"{len(self._wanted):,} letters in '{self._queue.entity}' are locked by someone else"
        # In a central queue each further try would use up a delivery of every other message.
        if self._queue.is_central or blocked_for > LONGEST_LOCK:
            raise OperationError(f"{locked}, for up to five minutes", Remedy.DO_THE_REST)
        self._job.checkpoint(f"{locked}. If that was killed, they are free within 5 minutes")
        if await self._others_are_removing(min(max(blocked_for / 4, _SHORTEST_WATCH), _LONGEST_WATCH)):
            raise OperationError(f"{locked}, who is moving letters now, so this gave way", Remedy.DO_THE_REST)

    async def _others_are_removing(self, interval: timedelta) -> bool:
        """Twice running, since a command that removed a single letter is soon out of the way."""
        before = await self._numbers()
        for _ in range(2):
            await pause(self._namespace, self._job, interval)
            after = await self._numbers()
            if before <= after or not self._wanted & after:
                return False
            before = after
        return True

    async def _still_there(self, numbers: set[int]) -> set[int]:
        return await self._numbers(min(numbers), max(numbers)) & numbers

    async def _numbers(self, first: int = 1, last: int | None = None) -> set[int]:
        found = set[int]()
        # On a link of its own, since the locks are renewed meanwhile.
        async with (
            self._namespace.receiver(self._queue) as receiver,
            aclosing(peek_all(receiver, self._namespace.pacer, first)) as messages,
        ):
            async for message in messages:
                await self.locks.keep()
                found.add(number_of(message))
                if last and number_of(message) >= last:
                    break
        return found
