"""Some sessions' dead letters in one queue, kept locked while a resume works on them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import aclosing

from azure.servicebus import ServiceBusReceivedMessage

from bustriage.messages.sessions import role_of
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Queue
from bustriage.operations.namespace.locks import Locks
from bustriage.operations.namespace.peeking import number_of, peek_all
from bustriage.operations.namespace.reading import letter_in
from bustriage.operations.namespace.sweep import Sweep
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Job
from bustriage.ports import PEEK_PAGE


class SessionLetters:
    def __init__(
        self, namespace: Namespace, queue: Queue, locks: Locks, job: Job, sessions: Iterable[str]
    ) -> None:
        self.queue, self.locks = queue, locks
        # By session and sequence number.
        self.held: dict[str, dict[int, Letter]] = {session: {} for session in sessions}
        self._namespace, self._job = namespace, job
        # For each session, the number up to which none of its letters has been missed.
        self._complete = defaultdict[str, int](int)

    async def take(self, sessions: Collection[str]) -> dict[str, list[Letter]]:
        """Each session's letters up to its latest, with none missing in between."""
        # A letter keeps its number, so it can appear behind a peek. The second misses none that came before.
        latest = {session: max(numbers) for session, numbers in (await self._peek(sessions)).items()}
        wanted = {
            number
            for session, numbers in (await self._peek(latest) if latest else {}).items()
            for number in numbers
            if number <= latest[session] and number not in self.held[session]
        }
        sweep = Sweep(self._namespace, self.queue, self.locks, self._job, on_received=self._keep)
        async with aclosing(sweep.batches(wanted, len(wanted))) as batches:
            async for letters in batches:
                wanted.difference_update(letter.sequence_number for letter in letters)
        if wanted:
            raise OperationError("Someone else is moving these sessions' letters", Remedy.DO_THE_REST)
        # The sweep lets go of everything while it waits for another's locks.
        for letters_of_one in self.held.values():
            for number in letters_of_one.keys() - self.locks.tokens.keys():
                del letters_of_one[number]
                wanted.add(number)
        if wanted:
            return await self.take(sessions)
        self._complete |= latest
        return {s: [each for n, each in self.held[s].items() if n <= self._complete[s]] for s in sessions}

    async def receive(self, seconds: float) -> None:
        self._keep(await self.locks.receive(PEEK_PAGE, seconds))

    async def remove(self, letters: Iterable[Letter]) -> None:
        if own := [each for each in letters if self.held[_id(each)].get(each.sequence_number) is each]:
            await self.locks.complete([letter.sequence_number for letter in own])
        for letter in own:
            del self.held[_id(letter)][letter.sequence_number]

    def _keep(self, received: Iterable[ServiceBusReceivedMessage]) -> None:
        for letter in filter(None, map(self._ours, received)):
            self.held[_id(letter)].setdefault(letter.sequence_number, letter)

    def _ours(self, received: ServiceBusReceivedMessage) -> Letter | None:
        letter = letter_in(self.queue, received)
        return letter if letter and _id(letter) in self.held and role_of(letter.message, holds=True) else None

    async def _peek(self, sessions: Collection[str]) -> dict[str, list[int]]:
        found, start = defaultdict[str, list[int]](list), min(self._complete[each] for each in sessions) + 1
        async with aclosing(
            peek_all(self.locks.receiver, self._namespace.pacer, start, ahead=False)
        ) as peeked:
            async for message in peeked:
                await self.locks.keep()
                if (letter := self._ours(message)) and _id(letter) in sessions:
                    found[_id(letter)].append(number_of(message))
        return found


def _id(letter: Letter) -> str:
    return letter.message.session_id or ""
