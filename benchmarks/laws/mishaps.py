"""Crashes, lost locks, refusals, lost replies and hangs, around each step of one delivery."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import timedelta
from random import Random

from benchmarks.laws.cargo import CARGO
from benchmarks.laws.history import Delivery, Job, Run
from benchmarks.laws.scenario import START
from bustriage import Context
from bustriage.messages.message import Message, Source
from bustriage.messages.properties import unpacked
from bustriage.pipeline.runtime import Runtime
from bustriage.redaction.redact import Scalar
from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import Stored

SINK = "sink"
CRASHES = ("crash before", "crash after", "lost lock")
MISHAPS = (*CRASHES, "refused", "lost reply", "hang")

current_ports: ContextVar["UnreliablePorts"] = ContextVar("current_ports")


class UnreliablePorts:
    """One delivery's sender, settler and peeker. They also note what the broker accepted."""

    def __init__(
        self, job: Job, stored: Stored, broker: Broker, runtime: Runtime, chance: float, random: Random
    ) -> None:
        self.delivery: Delivery = job.deliveries[-1]
        self.job = job
        self._broker = broker
        self._runtime = runtime
        self._chance = chance
        self._random = random
        self.batch: list[UnreliablePorts] = [self]
        self._token = stored.lock_token or ""
        self._task = asyncio.current_task()
        self._parent = (
            stored.message.message_id if "bustriage.version" in unpacked(stored.message.properties) else None
        )

    async def step(self, call: Callable[[], Awaitable[None]], among: tuple[str, ...] = MISHAPS) -> None:
        mishap = self._random.choice(among) if self._random.random() < self._chance else None
        for each in self.batch if mishap else ():
            each.delivery.had_mishap = True
        if mishap == "crash before":
            await self._crash()
        if mishap == "lost lock" and self._broker.is_locked(self._token):
            self._broker.lose_lock(self._token)
        if mishap == "hang":
            await self._runtime.clock.sleep(timedelta(days=1))
        if mishap == "refused":
            raise ConnectionRefusedError
        self.delivery.ended = (self._broker.now() - START).total_seconds()
        await call()
        if mishap == "crash after":
            await self._crash()
        if mishap == "lost reply":
            raise ConnectionResetError

    def for_message(self, ctx: Context) -> "UnreliablePorts":
        own = (each for each in self.batch if each.job.number == ctx.properties["number"])
        return next(own)

    async def send(self, queue: str, message: Message) -> None:
        async def send() -> None:
            held = len(self._broker.entity(queue))
            await self._runtime.sender.send(queue, message)
            if queue != SINK and len(self._broker.entity(queue)) > held:
                self.job.copied_from.append(self._parent)
                sent = CARGO[self.job.wave.cargo]
                changed = {name for name in sent if message.properties[name] != sent[name]}
                # After a peek that failed, a copy may have bytes as base64.
                self.job.altered |= set() if self.job.mishaps else changed

        is_the_handlers = queue == SINK and not self.job.route.has_inbox
        try:
            await self.step(send, ("refused", "lost reply") if is_the_handlers else MISHAPS)
        except BaseException:
            if queue == SINK and not is_the_handlers:
                self.job.runs.append(Run(self.delivery, self.delivery.ended, self.delivery.ended, "failed"))
            raise

    async def peek(
        self, entity: Source, start: int, count: int, *, dead_letters: bool = False
    ) -> Sequence[tuple[int, Message]]:
        await self.step(lambda: asyncio.sleep(0), ("refused", "hang"))
        return await self._runtime.peeker.peek(entity, start, count, dead_letters=dead_letters)

    async def complete(self, lock_token: str) -> None:
        await self.step(lambda: self._runtime.settler.complete(lock_token))

    async def abandon(self, lock_token: str, properties: Mapping[str, Scalar]) -> None:
        await self.step(lambda: self._runtime.settler.abandon(lock_token, properties))

    async def renew_message(self, lock_token: str) -> None:
        await self._runtime.settler.renew_message(lock_token)

    async def renew_session(self, session_id: str) -> None:
        # A renewal in the background is not the delivery's own task, which a crash would have to end.
        among = MISHAPS if asyncio.current_task() is self._task else ("refused", "lost reply")
        await self.step(lambda: self._runtime.settler.renew_session(session_id), among)

    async def dead_letter(
        self, lock_token: str, reason: str, description: str, properties: Mapping[str, Scalar]
    ) -> None:
        async def dead_letter() -> None:
            await self._runtime.settler.dead_letter(lock_token, reason, description, properties)
            self.job.given_up_in, self.delivery.letter_text = self.delivery, description
            # That of a producer's own message can be derived.
            is_derived = self._parent is None and (
                self.job.wave.cargo == "almost full" or self.job.is_cramped
            )
            self.delivery.letter_has_key = is_derived or "bustriage.idempotencyKey" in unpacked(properties)

        await self.step(dead_letter)

    async def _crash(self) -> None:
        """Nothing more runs and nothing is settled: the lock has to expire."""
        assert self._task
        self._task.cancel()
        await asyncio.Event().wait()
