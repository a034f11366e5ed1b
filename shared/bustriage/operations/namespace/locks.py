"""Receives messages and keeps them locked, so that the broker hands over those behind them."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from azure.servicebus import ServiceBusReceivedMessage
from azure.servicebus.aio import ServiceBusReceiver
from azure.servicebus.exceptions import MessageLockLostError

from bustriage.adapters.servicebus import private_calls
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Queue
from bustriage.operations.namespace.peeking import number_of

_TOKENS_PER_CALL = 1000
_RECEIVE_SECONDS = 3


class Locks:
    def __init__(self, namespace: Namespace, receiver: ServiceBusReceiver) -> None:
        self.receiver = receiver
        self.tokens: dict[int, object] = {}
        # Work on several queues keeps the locks of all, whichever it is waiting for.
        self.kept_together = [self]
        # Of a removal that failed part of the way. One lost lock fails the whole request that it is in.
        self._in_doubt: set[int] = set()
        self._clock, self._pacer = namespace.clock, namespace.pacer
        self._renew_every, self._renewed_at = timedelta(seconds=20), namespace.clock.now()

    @classmethod
    @asynccontextmanager
    async def on(cls, namespace: Namespace, queue: Queue) -> AsyncIterator["Locks"]:
        async with namespace.receiver(queue) as receiver:
            locks = cls(namespace, receiver)
            try:
                yield locks
            finally:
                # If this fails too, the locks expire by themselves.
                with suppress(Exception):
                    await locks.release()

    async def receive(self, count: int, seconds: float = _RECEIVE_SECONDS) -> list[ServiceBusReceivedMessage]:
        await self.keep()
        await self._pacer.spend(count)
        received = await self.receiver.receive_messages(count, max_wait_time=seconds)
        self._pacer.give_back(count - max(len(received), 1))
        if received and (locked_until := received[-1].locked_until_utc):
            third = (locked_until - self._clock.now()) / 3
            self._renew_every = max(min(third, self._renew_every), timedelta(milliseconds=200))
        self.tokens |= {number_of(message): message.lock_token for message in received}
        return received

    async def complete(self, numbers: Collection[int]) -> None:
        self._in_doubt = set(numbers)
        await private_calls.settle(self.receiver, "completed", [self.tokens[number] for number in numbers])
        self._in_doubt = set()
        for number in numbers:
            del self.tokens[number]

    async def keep(self) -> None:
        for each in self.kept_together:
            await each._renew_if_due()

    async def _renew_if_due(self) -> None:
        if self._clock.now() - self._renewed_at >= self._renew_every:
            self._renewed_at = self._clock.now()
            for tokens in self._batches():
                # A message whose lock has gone is simply received again.
                with suppress(MessageLockLostError):
                    await private_calls.renew_locks(self.receiver, tokens)

    async def release(self) -> None:
        await private_calls.withdraw_credit(self.receiver)
        for tokens in self._batches():
            with suppress(MessageLockLostError):
                await private_calls.settle(self.receiver, "abandoned", tokens)
        self.tokens.clear()

    def _batches(self) -> list[list[object]]:
        sure = [token for number, token in self.tokens.items() if number not in self._in_doubt]
        batches = [sure[start : start + _TOKENS_PER_CALL] for start in range(0, len(sure), _TOKENS_PER_CALL)]
        return batches + [[self.tokens[number]] for number in self._in_doubt & self.tokens.keys()]
