"""The places that a value can be in, the ways from one to the next, and the objects that go those ways."""

import ast
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bustriage.classification.fingerprints.templates import is_a_class

_MOST_STEPS = 300_000
# For each thing that is asked once those are used up.
_SPARE_STEPS = 10_000
# In one cell.
_MOST_THINGS, _MOST_ASSUMED = 1000, 20


class Network:
    """Passes things on from cell to cell until nothing changes."""

    def __init__(self) -> None:
        self.pending = deque[tuple[Callable[[Any], object], Any]]()
        # More code is read only when all is passed on, so that the nearest is whole if the steps run out.
        self.unread = deque[tuple[Callable[[Any], object], Any]]()
        self._steps_left = _MOST_STEPS

    def settle(self) -> None:
        self._steps_left = max(self._steps_left, _SPARE_STEPS)
        while (waiting := self.pending or self.unread) and self._steps_left:
            self._steps_left -= 1
            act, thing = waiting.popleft()
            act(thing)
        self.pending.clear()
        self.unread.clear()


class Cell:
    """What an expression, variable or field may hold. A string is no thing: `sources` shows its way."""

    # Set for an expression, a variable, and the reading of a key or attribute.
    node: ast.AST | None = None
    name = ""
    key: object = None
    # It is added to a list or returned, or values are filled into it.
    is_an_item = False
    is_a_template = False
    # For a `join`, what it is called on.
    separator: "Cell | None" = None
    # Work that is put off until a trace comes here.
    when_traced: Callable[[], object] | None = None
    # The strings that a frame or a module holds here now.
    held: tuple[Any, ...] = ()
    # The last value of a variable that is set in several places.
    last_value: Any = None

    def __init__(self, network: Network) -> None:
        self.network = network
        self.things: dict[Any, None] = {}
        # Each with whether its value comes here unchanged.
        self.sources: dict[Cell, bool] = {}
        self._watchers: list[Callable[[Any], object]] = []

    def add(self, thing: object) -> None:
        most = _MOST_ASSUMED if type(thing) is Object and thing.is_assumed else _MOST_THINGS
        if thing not in self.things and len(self.things) < most:
            self.things[thing] = None
            self.network.pending.extend((each, thing) for each in self._watchers)

    def for_each(self, act: Callable[[Any], object]) -> None:
        """Of its things, also those that come later."""
        self._watchers.append(act)
        self.network.pending.extend((act, each) for each in self.things)

    def for_each_object(self, act: Callable[["Object"], object]) -> None:
        self.for_each(lambda each: type(each) is Object and act(each))

    @property
    def objects(self) -> list["Object"]:
        return [each for each in self.things if type(each) is Object]

    def take(self, *sources: "Cell | None") -> "Cell":
        for source in sources:
            if source and not self.sources.get(source):
                self.sources[source] = True
                source.for_each(self.add)
        return self

    def use(self, *sources: "Cell") -> "Cell":
        """It is made from them, but is another value."""
        for source in sources:
            self.sources.setdefault(source, False)
        return self


@dataclass(eq=False)
class Object:
    """What one call of a function makes at one place. A key and an attribute of one name are one field."""

    kind: type | None = None
    # A library fills its fields, so each is assumed to hold something.
    is_open: bool = False
    is_assumed: bool = False
    # What it is now, if a frame or a module holds it. Several are the like items of one collection.
    live: tuple[Any, ...] = ()
    # A library was given its class, so any result of that library may be one.
    is_a_guess: bool = False
    # What it stores may lie at any depth in it.
    is_a_bag: bool = False
    # For a task or a generator: what it raises once it is run, what a `with` throws into it, and its result.
    raised: Cell | None = None
    thrown: Cell | None = None
    outcome: Cell | None = None
    # By key: what is put there, and what is read from there.
    stored: dict[object, Cell] = field(default_factory=dict)
    read: dict[object, Cell] = field(default_factory=dict)
    # Those that are assumed in it share this, or a loop would add ever deeper ones.
    assumed: dict[object, list["Object"]] = field(default_factory=dict)

    @property
    def as_a_class(self) -> type | None:
        """If it stands for a class, not for an object of one."""
        return self.live[0] if self.live and is_a_class(self.live[0]) else None

    @property
    def is_an_error(self) -> bool:
        return self.kind is not None and issubclass(self.kind, BaseException)
