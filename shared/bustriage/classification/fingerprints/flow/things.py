"""Functions, the ways to call them, and their calls."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.scopes import Function, Scope

_Made = TypeVar("_Made")

ANY = "a key or index that the code does not spell out"
KEYS = "the keys of a dictionary"


@dataclass(eq=False)
class Routine:
    """One of the app's functions."""

    node: Function
    scope: Scope
    # The call that has made it, or what its closure holds now.
    outer: "Call | Mapping[str, Any]"
    defaults: dict[str, Cell] = field(default_factory=dict)


@dataclass(eq=False)
class Arguments:
    in_order: list[Cell]
    by_name: dict[str, Cell]
    # What stands behind `*` and `**`.
    unpacked: Cell | None = None
    unpacked_names: Cell | None = None
    # The first of them, if it is a constant.
    key: object = ANY
    # A library passes them.
    are_guessed: bool = False

    def after(self, *first: Cell) -> "Arguments":
        return self.changed(in_order=[*first, *self.in_order])

    def changed(self, **fields: Any) -> "Arguments":
        return replace(self, key=ANY, **fields)


class Bound(NamedTuple):
    function: object
    holder: Object


class LibraryMethod(NamedTuple):
    holder: Object
    name: str


@dataclass(eq=False)
class Partial:
    function: Cell
    given: Arguments


@dataclass(eq=False)
class MethodCaller:
    name: str
    given: Arguments


@dataclass(eq=False)
class Call:
    """A function as it is run from one place, with variables of its own."""

    routine: Routine
    caller: "Call | None"
    result: Cell
    raised: Cell
    # Its place on the error's stack, the outermost first.
    level: int | None = None
    # It stands for several calls, as in a recursion.
    is_shared: bool = False
    # By name, and by each assignment.
    variables: dict[str | ast.AST, Cell] = field(default_factory=dict)


@dataclass(eq=False)
class Site:
    """A place in a call."""

    call: Call
    node: ast.AST
    # Where an error from here goes.
    errors: Cell
    _made: dict[object, Any] = field(default_factory=dict)

    def once(self, label: object, make: Callable[[], _Made]) -> _Made:
        """However many things come here, each kind of result is made once, so that the work ends."""
        if label not in self._made:
            self._made[label] = make()
        return cast(_Made, self._made[label])
