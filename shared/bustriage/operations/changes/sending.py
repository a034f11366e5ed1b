"""Sending for a resubmit or a release: canaries first, at the rate that was asked for, and watched."""

import asyncio
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from bustriage.adapters.servicebus.sender import SdkSender
from bustriage.messages.message import Message
from bustriage.operations.changes.plan import Plan, Sending, Target
from bustriage.operations.changes.watcher import Fate, History, Watched, Watcher, outcome_of, why_unwatchable
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.selection import Selection
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.locating import locate
from bustriage.operations.namespace.location import Location
from bustriage.operations.namespace.locks import Locks
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.namespace.sweep import pause
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Job, Outcome, StoppedError
from bustriage.operations.wording import counted
from bustriage.ports import SendError, SendProblem

HOOK_HAS_RUN = "The dead-letter hook has already run for {:,}. What it did is not undone."
MOST_CANARIES_FOR_KEYS = 20
# After the canaries, it stops to look each time that the number sent has grown so many times.
_GROWTH = 3
_TOLERATED_SHARE = 0.1
_BRIEF_LOOK = timedelta(seconds=10)
_GLANCE = timedelta(milliseconds=200)


def choose_canaries(targets: Sequence[Target], count: int) -> set[Target]:
    """One of every cause, and of every declared key within a cap, since one says nothing of another."""
    causes, keys = Counter[tuple[str, str]](), Counter[tuple[str, str, str]]()
    ranks = {}
    for target in targets:
        cause, key = (target.source, target.fingerprint), (target.source, target.fingerprint, target.declared)
        ranks[target] = keys[key], causes[cause]
        causes[cause] += 1
        keys[key] += 1
    needed = min(len(keys), len(causes) + MOST_CANARIES_FOR_KEYS)
    return set(sorted(targets, key=ranks.__getitem__)[: max(count, needed)])


@dataclass(kw_only=True)
class SendingPlan(Plan):
    sending: Sending = field(default_factory=Sending)
    # By source. There are several only for a central queue.
    handlers: dict[str, Location] = field(default_factory=dict)
    history: History = field(default_factory=History)

    @property
    def destinations(self) -> list[str]:
        return sorted(str(handler.destination.entity) for handler in self.handlers.values())

    @property
    def canaries(self) -> int:
        return self.sending.canaries and len(choose_canaries(self.targets, self.sending.canaries))

    async def prepare(self, namespace: Namespace, selection: Selection, job: Job) -> None:
        await super().prepare(namespace, selection, job)
        await self.check(namespace)

    def may_take(self, letter: Letter, reading: Reading) -> bool:
        self.history.note(letter, reading.place)
        return super().may_take(letter, reading)

    async def check(self, namespace: Namespace) -> None:
        """Refuses a plan that could not be carried out as asked."""
        for source in {target.source for target in self.targets}:
            is_own = source.lower() == str(self.location).lower()
            handler = self.handlers[source] = self.location if is_own else await locate(namespace, source)
            _ = handler.destination
            if self.sending.canaries and (why := why_unwatchable(handler)):
                raise OperationError(f"Canaries cannot be watched: {why}", Remedy.GO_WITHOUT_CANARIES)

    @abstractmethod
    async def move(self, sender: "CopySender", targets: Sequence[Target]) -> None: ...

    async def send_all(self, sender: "CopySender") -> None:
        rest = self.targets
        canaries = choose_canaries(rest, self.sending.canaries) if self.sending.canaries else None
        while canaries:
            await self.move(sender, [target for target in rest if target in canaries])
            await sender.judge_canaries()
            rest = [target for target in rest if target not in canaries]
            # A canary that could not be sent proves nothing, so its cause gets another.
            canaries = choose_canaries([t for t in rest if (t.source, t.fingerprint) not in sender.causes], 0)
        if rest:
            await self.move(sender, rest)

    async def carry_out(self, namespace: Namespace, job: Job) -> None:
        sender, tally = CopySender(namespace, self, job), job.tally
        tally.outcome = Outcome() if self.sending.wait else None
        watching = asyncio.create_task(sender.watcher.run())
        try:
            with job.noting_the_end():
                await self.send_all(sender)
            await sender.link.close()
            if self.sending.wait:
                tally.has_ended = True
                with suppress(StoppedError):
                    await sender.watch(self.sending.wait, lambda sent: not any(s.is_followed for s in sent))
        finally:
            tally.outcome = tally.outcome and outcome_of(sender.watcher.sent)
            watching.cancel()
            await asyncio.gather(watching, sender.link.close(), return_exceptions=True)


class CopySender:
    def __init__(self, namespace: Namespace, plan: SendingPlan, job: Job) -> None:
        self.namespace, self.job, self.plan, self._clock = namespace, job, plan, namespace.clock
        self.link = SdkSender(lambda: namespace.client)
        self.watcher = Watcher(namespace, plan.history, job.tally)
        # Of the letters that were sent: their source and fingerprint.
        self.causes: set[tuple[str, str]] = set()
        self._next_at = self._clock.now()
        self._next_look = 0
        self._sent_ids: set[str | None] = set()

    async def wait_turn(self, locks: Locks | None = None) -> None:
        tally, rate = self.job.tally, self.plan.sending.rate
        if self._next_look and tally.moved >= self._next_look:
            await self.watch(_BRIEF_LOOK, _are_past_their_call, locks)
            if (failed := outcome_of(self.watcher.sent).failed_again) > tally.moved * _TOLERATED_SHARE:
                raise OperationError(
                    f"{failed:,} of the first {tally.moved:,} failed again{self._first_failure()}"
                )
            self._next_look *= _GROWTH
        self.job.checkpoint(f"Sent {tally.moved:,} of {tally.matched:,}")
        await pause(self.namespace, self.job, self._next_at - self._clock.now(), locks)
        self._next_at = self._clock.now() + timedelta(seconds=1 / rate if rate else 0)

    async def send(self, letter: Letter, forms: Callable[[datetime], Iterator[Message]]) -> Letter | None:
        """The copy, if the broker has it. It drops only a repeat of one that it has had before."""
        queue = str(self.plan.handlers[letter.source].destination.entity)
        why = str(SendError(queue, SendProblem.TOO_LARGE))
        for message in forms(self._clock.now()):
            if _would_be_altered(message):
                why = "the SDK would alter its body"
                break
            try:
                # A letter whose lock was lost after its send comes round again.
                if message.message_id not in self._sent_ids:
                    await self.link.send(queue, message)
            except SendError as error:
                if error.problem is not SendProblem.TOO_LARGE:
                    raise
                why = str(error)
                continue
            self._sent_ids.add(message.message_id)
            self.causes.add((letter.source, letter.fingerprint))
            return replace(letter, entity=queue, message=message)
        self.job.tally.problems.append(OperationError(f"Message {letter.message_id} stays: {why}"))
        return None

    def count(self, copy: Letter) -> None:
        self.job.tally.moved += 1
        if self.plan.sending.canaries or self.plan.sending.wait:
            self.watcher.follow(self.plan.handlers[copy.source], copy)

    async def judge_canaries(self) -> None:
        """Raises unless each is cleared, or has got as far as a poll."""
        tally, sent = self.job.tally, self.watcher.sent

        def is_decided(sent: Sequence[Watched]) -> bool:
            return _are_past_their_call(sent) or any(each.fate is Fate.FAILED for each in sent)

        try:
            if await self.watch(self.plan.sending.canary_timeout, is_decided):
                await self.watch(_BRIEF_LOOK, _are_past_their_call)
        finally:
            tally.canaries = outcome = outcome_of(sent)
        if outcome.failed_again:
            raise OperationError(
                f"{outcome.failed_again} of {len(sent)} canaries failed again{self._first_failure()}"
            )
        if unfinished := sum(each.fate not in (Fate.CLEARED, Fate.POLLING) for each in sent):
            why = (outcome.not_seen and tally.why_not_seen) or "Is the app running?"
            raise OperationError(f"{unfinished} of {len(sent)} canaries were not seen to finish. {why}")
        self._next_look = tally.moved * _GROWTH

    async def watch(
        self, timeout: timedelta, is_done: Callable[[Sequence[Watched]], bool], locks: Locks | None = None
    ) -> bool:
        deadline = self._clock.now() + timeout
        while not is_done(self.watcher.sent):
            if self._clock.now() >= deadline:
                return False
            self.job.checkpoint(f"Watching {counted(len(self.watcher.sent), 'message')}")
            await pause(self.namespace, self.job, _GLANCE, locks)
        return True

    def _first_failure(self) -> str:
        return "".join(f": {g.sample_error} ({g.category})" for g in self.job.tally.failures.groups()[:1])


def _are_past_their_call(sent: Sequence[Watched]) -> bool:
    return all(not each.is_followed or each.fate is Fate.POLLING for each in sent)


def _would_be_altered(message: Message) -> bool:
    if message.amqp_body is None:
        return False
    content = message.amqp_body[1]
    return not (content and isinstance(content, str | bytes | list | dict))
