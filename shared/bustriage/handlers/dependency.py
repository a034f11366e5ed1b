"""`ctx.dependency`: a block of the handler that calls one named dependency."""

import math
import re
import sys
from contextlib import AbstractContextManager
from contextvars import ContextVar
from hashlib import sha256
from types import TracebackType
from typing import NamedTuple, Protocol

from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError
from bustriage.messages.state import KEY_SEPARATOR
from bustriage.policy.policy import ConfigurationError

_NAME = re.compile(r"\w[\w .:/-]{0,49}")
_LOWEST_RATE = 1 / 86_400
_outer_rate: ContextVar[float | None] = ContextVar("outer_rate", default=None)

# What a gate gives to the code that it lets in, which runs inside it.
Block = AbstractContextManager[None]


class Postponed(BaseException):
    """Ends the handler, because its message has to wait. `except Exception` does not catch it."""


class PostponedError(Postponed, Exception):
    """A postponement that `except Exception` does catch: for a resource, and for one message of a batch."""


class Entry(NamedTuple):
    """A request to enter a block."""

    dependency: str
    rate: float | None
    # The highest rate of the blocks around it.
    outer_rate: float | None
    # The error that the handler is in the middle of, in an `except` or a `finally`.
    error: BaseException | None


class Gate(Protocol):
    # It is one message's in a batch, so the handler may go on with the others.
    is_one_of_many: bool

    async def enter(self, entry: Entry) -> Block | None:
        """None if the message has to wait."""

    def enter_from_thread(self, entry: Entry) -> Block | None: ...

    def leave(self, dependency: str, error: BaseException | None) -> None: ...


class NoGate:
    """For a router's `by` function, which runs before it is decided whether the message has to wait."""

    is_one_of_many = False

    async def enter(self, entry: Entry) -> Block | None:
        return self.enter_from_thread(entry)

    def enter_from_thread(self, entry: Entry) -> Block | None:
        text = "A by or key function cannot enter a dependency. Do that in the handler"
        raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, text)

    def leave(self, dependency: str, error: BaseException | None) -> None:
        pass


class Dependency:
    """Use it with `async with`, or with `with` in a sync handler."""

    def __init__(self, gate: Gate, name: str, key: object, rate: float | None) -> None:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ConfigurationError("A dependency's name is 1 to 50 letters, digits, spaces or _ . : / -")
        is_number = isinstance(rate, int | float) and not isinstance(rate, bool)
        if rate is not None and not (is_number and _LOWEST_RATE <= rate < math.inf):
            raise ConfigurationError(f"Dependency {name}: rate is calls a second, and at least one a day")
        self._gate = gate
        self._rate = rate
        # Tasks may share this object.
        self._blocks: list[Block] = []
        # A key may be private, so only its hash reaches logs, messages and the table.
        hashed = sha256(f"{name}|{key}".encode(errors="backslashreplace")).hexdigest()[:16]
        self._id = name if key is None else f"{name}{KEY_SEPARATOR}{hashed}"

    async def __aenter__(self) -> None:
        entry = Entry(self._id, self._rate, _outer_rate.get(), sys.exception())
        self._begin(entry, await self._gate.enter(entry))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, stack: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, stack)

    def __enter__(self) -> None:
        entry = Entry(self._id, self._rate, _outer_rate.get(), sys.exception())
        self._begin(entry, self._gate.enter_from_thread(entry))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, stack: TracebackType | None
    ) -> None:
        _outer_rate.set(self._rate_outside)
        self._gate.leave(self._id, error)
        self._blocks.pop().__exit__(None, None, None)

    def _begin(self, entry: Entry, block: Block | None) -> None:
        if block is None:
            raise (
                PostponedError("It has to wait for a dependency") if self._gate.is_one_of_many else Postponed
            )
        block.__enter__()
        self._blocks.append(block)
        self._rate_outside = entry.outer_rate
        _outer_rate.set(max(filter(None, (entry.outer_rate, entry.rate)), default=None))
