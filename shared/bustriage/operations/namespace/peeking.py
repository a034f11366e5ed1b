"""Peeking at a pace that leaves the namespace to the live app."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import timedelta

from azure.servicebus import ServiceBusReceivedMessage
from azure.servicebus.aio import ServiceBusReceiver
from azure.servicebus.exceptions import ServiceBusServerBusyError

from bustriage.messages.message import PARTITION_SHIFT
from bustriage.ports import PEEK_PAGE, Clock

# Standard gives a whole namespace 1,000 credits a second, and each message peeked or received costs one.
STANDARD_SHARE = 400
_BUSY_WAITS = [timedelta(seconds=seconds) for seconds in (2, 4, 8, *[10] * 12)]
_TURNS_TO_SEND = 3
_SHARE_FROM_THE_FRONT = 5


class Pacer:
    """Shared by everything that one `Namespace` reads. With no rate, it only waits out throttling."""

    def __init__(self, clock: Clock, *, credits_per_second: int | None = None) -> None:
        self._clock = clock
        self.credits_per_second = credits_per_second
        self._free_at = clock.now()

    async def spend(self, credits: int) -> None:
        """Call it before a request, with the most that the request can cost."""
        if self.credits_per_second:
            now = self._clock.now()
            turn = max(self._free_at, now)
            self._free_at = turn + timedelta(seconds=credits / self.credits_per_second)
            if turn > now:
                await self._clock.sleep(turn - now)

    def give_back(self, credits: int) -> None:
        if self.credits_per_second:
            self._free_at -= timedelta(seconds=credits / self.credits_per_second)

    async def peek(
        self, receiver: ServiceBusReceiver, start: int, count: int
    ) -> list[ServiceBusReceivedMessage]:
        waits = iter(_BUSY_WAITS)
        while True:
            await self.spend(count)
            try:
                page = await receiver.peek_messages(count, sequence_number=max(start, 1))
            except ServiceBusServerBusyError:
                if (wait := next(waits, None)) is None:
                    raise
                await self._clock.sleep(wait)
            else:
                self.give_back(count - max(len(page), 1))
                return page


def number_of(message: ServiceBusReceivedMessage) -> int:
    return message.sequence_number or 0


def is_from_a_partition(number: int) -> bool:
    return bool(number >> PARTITION_SHIFT)


async def peek_all(
    receiver: ServiceBusReceiver, pacer: Pacer, start: int = 1, *, most: int | None = None, ahead: bool = True
) -> AsyncGenerator[ServiceBusReceivedMessage, None]:
    """Takes no lock, and shows locked messages too. With `ahead`, the link is busy while they are read."""
    most = most or sys.maxsize
    page, coming = await pacer.peek(receiver, start, min(most, PEEK_PAGE)), None
    try:
        # A page may be short, so only an empty one is the end.
        while page:
            most, coming = most - len(page), None
            if most > 0:
                start = max(map(number_of, page)) + 1
                coming = asyncio.create_task(pacer.peek(receiver, start, min(most, PEEK_PAGE)))
                if not ahead:
                    await coming
                for _ in range(_TURNS_TO_SEND):
                    await asyncio.sleep(0)
            for message in page:
                yield message
            page = await coming if coming else []
    finally:
        if coming:
            await asyncio.gather(coming, return_exceptions=True)


async def peek_both_ends(
    receiver: ServiceBusReceiver, pacer: Pacer, most: int
) -> AsyncGenerator[ServiceBusReceivedMessage, None]:
    """Some of the oldest, and more of the newest, since those show what is failing now."""
    front = 0
    async for message in peek_all(receiver, pacer, most=-(-most // _SHARE_FROM_THE_FRONT)):
        front, most = number_of(message), most - 1
        yield message
    # There is no peek from the back, so the end is sought in steps that double and then halve.
    end, step, is_past = front, max(most, 1), False
    while step and not is_from_a_partition(front):
        found = await pacer.peek(receiver, end + step, 1)
        end, is_past = number_of(found[0]) if found else end, is_past or not found
        step = step // 2 if is_past else step * 2
    width = most
    while most and end > front:
        start = max(end - width, front) + 1
        async with aclosing(peek_all(receiver, pacer, start, most=most)) as messages:
            async for message in messages:
                if number_of(message) > end:
                    break
                most -= 1
                yield message
        # Numbers have gaps, so a range may hold fewer messages than its width.
        end, width = start - 1, width * 4
