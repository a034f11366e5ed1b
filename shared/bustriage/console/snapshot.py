"""One read of a handler's dead or waiting messages, and the searches in it. Both can be shown half done."""

import asyncio
import sqlite3
from array import array
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from datetime import timedelta

from bustriage.console.letter_file import LetterFile
from bustriage.console.tasks import Tasks
from bustriage.operations.letters.fields import Field
from bustriage.operations.letters.groups import Grouping
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.selection import Selection
from bustriage.operations.namespace.location import Counts, Location, State
from bustriage.operations.problems import OperationError, explained
from bustriage.operations.service import EVERYTHING, Operations

RETRY_AFTER = timedelta(seconds=5)
# A queue up to this long is read again at any sign of change; a longer one once its count moves by a tenth.
_CHEAP_TO_READ = 2000
_FRESH_FOR = timedelta(minutes=1)
_SEARCHES_KEPT = 4
# So many letters are handled before other requests and the actions get a turn.
_SLICE = 100


class Snapshot:
    def __init__(self, operations: Operations, location: Location, state: State, tasks: Tasks) -> None:
        self.location, self.reading = location, operations.read(location, state)
        self.letters, self.grouping = LetterFile(), Grouping()
        self.problem: OperationError | None = None
        # The broker's, as of the latest visit.
        self.counts: Counts = {}
        self.is_outdated = False
        self._namespace, self._tasks = operations.namespace, tasks
        self._results: dict[tuple[Selection, Field | None], Results] = {}
        self._grew = asyncio.Event()
        self.task = tasks.start(self._read())
        self.task.add_done_callback(lambda _: self._grew.set())

    @property
    def is_reading(self) -> bool:
        return not self.task.done()

    def count_of(self, state: State) -> int | None:
        queues = self.location.queues(state)
        sizes = [None if queue.is_central else queue.size(self.counts) for queue in queues]
        return None if None in sizes else sum(filter(None, sizes))

    async def needs_reading_again(self, is_new_visit: bool) -> bool:
        age = self._namespace.clock.now() - self.reading.began_at
        if self.problem or self.is_reading or not is_new_visit:
            return bool(self.problem) and age > RETRY_AFTER
        self.counts = await self._namespace.counts(self.location.every_queue)
        then, now = self.reading.size() or 0, self.reading.size(self.counts) or 0
        self.is_outdated |= now != then
        if self.letters.count <= _CHEAP_TO_READ:
            return self.is_outdated or age > _FRESH_FOR
        return abs(now - then) > then / 10

    def search(self, selection: Selection, by: Field | None = None) -> "Results":
        results = self._results.pop((selection, by), None) or Results(self, selection, by, self._tasks)
        self._results[selection, by] = results
        for old in list(self._results)[:-_SEARCHES_KEPT]:
            if (task := self._results.pop(old).task) is not self.task:
                task.cancel()
        return results

    async def matching(self, selection: Selection) -> AsyncIterator[tuple[int, Letter]]:
        """With their numbers in the file, as the read brings them in."""
        done = 0
        while done < self.letters.count or self.is_reading:
            if done < self.letters.count:
                after, done = done, min(done + _SLICE, self.letters.count)
                for found in list(self.letters.matching(selection, after, done)):
                    yield found
                await asyncio.sleep(0)
            else:
                self._grew.clear()
                await self._grew.wait()

    def close(self) -> None:
        for task in (self.task, *(results.task for results in self._results.values())):
            task.cancel()

    async def _read(self) -> None:
        try:
            self.counts = self.reading.counts = await self._namespace.counts(self.location.every_queue)
            async with aclosing(self.reading.letters()) as letters:
                async for letter in letters:
                    self.letters.add(letter)
                    self.grouping.add(letter)
                    self._grew.set()
                    if self.letters.count % _SLICE == 0:
                        await asyncio.sleep(0)
        except sqlite3.Error as error:
            self.problem = OperationError(
                f"The temporary file failed: {error}. Free some space, or set TMPDIR"
            )
        except Exception as error:
            self.problem = explained(error)


class Results:
    def __init__(self, snapshot: Snapshot, selection: Selection, by: Field | None, tasks: Tasks) -> None:
        self._letters, self._found = snapshot.letters, array("I")
        self._takes_all = selection == EVERYTHING and by is None
        self.grouping = Grouping(by) if by else snapshot.grouping
        self.task = snapshot.task if self._takes_all else tasks.start(self._run(snapshot, selection))

    @property
    def numbers(self) -> Sequence[int]:
        return range(1, self._letters.count + 1) if self._takes_all else self._found

    def page(self, start: int, size: int) -> list[Letter]:
        return [self._letters.get(number) for number in self.numbers[start : start + size]]

    async def _run(self, snapshot: Snapshot, selection: Selection) -> None:
        async for number, letter in snapshot.matching(selection):
            self._found.append(number)
            if self.grouping is not snapshot.grouping:
                self.grouping.add(letter)
