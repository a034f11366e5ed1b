"""Finds the app's functions and classes that an error's frames can get to."""

import ast
import gc
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from types import CellType, FunctionType
from typing import Any, NamedTuple

from bustriage.classification.fingerprints.flow.frames import Frames
from bustriage.classification.fingerprints.flow.scopes import Scope, first_line, scopes_of
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of, unwrapped

_MOST_FUNCTIONS = 500
MOST_PARTS = 5000  # of one table or object
_HOLDERS = (dict, list, tuple, set, frozenset, CellType, property, cached_property, classmethod)


class Expression(NamedTuple):
    """A function stands for what it returns or yields."""

    node: ast.AST
    scope: Scope


@dataclass(frozen=True)
class Reach:
    scopes: tuple[Scope, ...]
    # The outermost function on the stack, which a library has called.
    entry: ast.AST | None
    # What the frames show of them. Their values stay out, since this is kept.
    classes: frozenset[tuple[tuple[str, Scope | None], type]]
    # By name, each with its class.
    members: Mapping[str, list[tuple[type, Any]]] = field(compare=False)
    # The classes that have it as a method.
    owners: Mapping[Scope, list[type]] = field(compare=False)
    # Kept by `known_classes`.
    known_classes: dict[Expression | None, frozenset[type]] = field(compare=False, default_factory=dict)

    @cached_property
    def class_of(self) -> dict[tuple[str, Scope | None], type]:
        return dict(self.classes)


def reach_of(error: BaseException, frames: Frames) -> Reach:
    scopes = dict.fromkeys(frames.scopes)
    things = [type(error), *(each for scope in scopes for each in scope.named()), *frames.values.values()]
    members, owners, seen = defaultdict(list), defaultdict(list), set()
    # The list grows as it is read, so the nearest come first.
    for thing in things:
        if id(thing) in seen or len(scopes) >= _MOST_FUNCTIONS:
            continue
        seen.add(id(thing))
        things += (each for each in held_by(thing) if type(each) is FunctionType or is_a_class(each))
        for _, scope in definitions_of(thing):
            scopes[scope] = None
            things += scope.named()
        if is_a_class(thing) and members_of(thing):
            things += type.__subclasses__(thing)
            for kind, name, member in _members_with_overridden(thing):
                things.append(member)
                members[name].append((kind, member))
                for _, scope in definitions_of(unwrapped(member)):
                    owners[scope].append(thing)
    entry = frames.scopes[-1].source.nodes[0] if frames.scopes else None
    return Reach(tuple(scopes), entry, frozenset(frames.classes()), members, owners)


def _members_with_overridden(kind: type) -> Iterator[tuple[type, str, Any]]:
    """`super()` gets to those."""
    own = members_of(kind)
    yield from ((kind, *each) for each in own.items())
    for base in kind.__mro__[1:]:
        yield from ((base, name, each) for name, each in members_of(base).items() if own[name] is not each)


def definitions_of(function: Any) -> list[Expression]:
    """Nothing, unless it is one of the app's functions."""
    if type(function) is not FunctionType or not is_the_apps(function.__globals__.get("__name__")):
        return []
    code = function.__code__
    return [
        Expression(node, scope)
        for scope in scopes_of(code, function.__globals__)
        for node in scope.source.functions
        if first_line(node) == code.co_firstlineno
    ]


def held_by(thing: Any) -> Iterator[Any]:
    """Itself, and what is inside it if it is a table, a wrapper or an object of the app. No code is run."""
    parts, seen = [thing], set[int]()
    for part in islice(parts, MOST_PARTS):
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            parts += _parts_of(part)[: max(0, MOST_PARTS - len(parts))]


def strings_in(thing: Any) -> set[str]:
    return {each for each in held_by(thing) if type(each) is str}


def _parts_of(thing: Any) -> list[Any]:
    kind = type(thing)
    if kind is FunctionType:
        return [thing.__closure__, thing.__defaults__]
    if is_a_class(thing):
        return []
    is_open = issubclass(kind, _HOLDERS) or callable(thing) or is_the_apps(kind.__module__)
    return gc.get_referents(thing) if is_open else []
