"""`Batch`: what a batch handler can know and say about each message of its call."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from bustriage.handlers.context import Context
from bustriage.handlers.dependency import Dependency, Gate


class Batch:
    """A batch handler's optional second parameter. `batch[index]` is the `Context` of that message."""

    def __init__(
        self,
        bodies: list[Any],
        context_at: Callable[[int], Context],
        gate: Gate,
        failures: dict[int, BaseException],
    ) -> None:
        """`bodies` is the very list that the handler gets."""
        self._size, self._context_at, self._gate, self._failures = len(bodies), context_at, gate, failures
        self._bodies, self._as_given = bodies, tuple(bodies)
        self._contexts: dict[int, Context] = {}

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Context]:
        return map(self.__getitem__, range(self._size))

    def __getitem__(self, index: int) -> Context:
        index = self._checked(index)
        return self._contexts.get(index) or self._contexts.setdefault(index, self._context_at(index))

    def fail(self, index: int, error: BaseException) -> None:
        """Give that message its own retry or dead letter, as if a handler had raised this error for it.

        Only the first error for a message counts.
        """
        if not isinstance(error, BaseException):
            raise TypeError("fail takes an exception, such as a MessageProcessingError")
        self._failures.setdefault(self._checked(index), error)

    def dependency(self, name: str, *, key: object = None, rate: float | None = None) -> Dependency:
        """Like `ctx.dependency`, around one call for all the messages. If it has to wait, they all do."""
        return Dependency(self._gate, name, key, rate)

    def _checked(self, index: int) -> int:
        # It is not negative either, so that a search that gives -1 cannot blame the last message.
        if not 0 <= (index := operator.index(index)) < self._size:
            raise IndexError(f"This call has {self._size} messages, so there is none at {index}")
        if self._has_moved(index):
            raise IndexError("The handler has reordered or shortened its list, so an index names no message")
        return index

    def _has_moved(self, index: int) -> bool:
        if len(self._bodies) != self._size:
            return self._size > 1
        body = self._bodies[index]
        return body is not self._as_given[index] and any(body is each for each in self._as_given)
