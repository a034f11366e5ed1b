"""Finds the app's functions and classes that an error's frames can get to."""

import ast
import gc
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from types import CellType, FunctionType
from typing import Any, NamedTuple

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.flow.scopes import Function, Scope, first_line, scopes_of
from bustriage.classification.fingerprints.templates import is_the_apps, members_of

_MOST_FUNCTIONS = 1000
_MOST_PARTS = 5000  # of one table or object
_HOLDERS = (dict, list, tuple, set, frozenset, CellType, property, classmethod)


class Expression(NamedTuple):
    """A function stands for what it returns or yields."""

    node: ast.AST
    scope: Scope


class Reach:
    def __init__(self, raised: Raised) -> None:
        self.scopes: dict[Scope, None] = {}
        # The type of an object is unknown, so an attribute may be any class's member of that name.
        self.members: dict[str, list[Any]] = defaultdict(list)
        self._seen: set[int] = set()
        self._things: list[Any] = [type(raised.error)]
        for frame, _ in reversed(raised.application_frames()):
            self._enter(scopes_of(frame.f_code, frame.f_globals))
            self._things += frame.f_locals.values()
        # The list grows as it is read, so the nearest come first.
        for thing in self._things:
            if len(self.scopes) < _MOST_FUNCTIONS and id(thing) not in self._seen:
                self._seen.add(id(thing))
                self._read(thing)

    def _read(self, thing: Any) -> None:
        self._things += (each for each in held_by(thing) if type(each) is FunctionType or is_a_class(each))
        if type(thing) is FunctionType:
            self._enter([each.scope for each in definitions_of(thing)])
        elif members := members_of(thing) if is_a_class(thing) else {}:
            self._things += [*members.values(), *type.__subclasses__(thing)]
            for name, member in members.items():
                self.members[name] += [] if name.startswith("__") else [member]

    def _enter(self, scopes: list[Scope]) -> None:
        for scope in scopes:
            if scope not in self.scopes:
                self.scopes[scope] = None
                named = (each for each in scope.source.nodes if isinstance(each, ast.Name | ast.Attribute))
                self._things += map(scope.look_up, named)


def definitions_of(function: FunctionType) -> list[Expression]:
    code = function.__code__
    if not is_the_apps(function.__globals__.get("__name__")):
        return []
    return [
        Expression(node, scope)
        for scope in scopes_of(code, function.__globals__)
        for node in scope.source.nodes
        if isinstance(node, Function) and first_line(node) == code.co_firstlineno
    ]


def held_by(thing: Any) -> Iterator[Any]:
    """Itself, and what is inside it if it is a table, a wrapper or an object of the app. No code is run."""
    parts, seen = [thing], set[int]()
    for part in islice(parts, _MOST_PARTS):
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            parts += _parts_of(part)[: max(0, _MOST_PARTS - len(parts))]


def _parts_of(thing: Any) -> list[Any]:
    kind = type(thing)
    if kind is FunctionType:
        return [thing.__closure__, thing.__defaults__]
    if is_a_class(thing):
        return []
    is_open = issubclass(kind, _HOLDERS) or callable(thing) or is_the_apps(kind.__module__)
    return gc.get_referents(thing) if is_open else []


def is_a_class(thing: Any) -> bool:
    # `isinstance` would wake a lazy object.
    return issubclass(type(thing), type)
