"""Says which calls of a function count, once the trace has come to something that the function does.

What one call is given comes out of that call's result, or goes into that call's object, and no other.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

from bustriage.classification.fingerprints.flow.frames import Frames
from bustriage.classification.fingerprints.flow.objects import Objects
from bustriage.classification.fingerprints.flow.origins import Origin
from bustriage.classification.fingerprints.flow.reach import Expression, Reach
from bustriage.classification.fingerprints.flow.receivers import are_related, known_classes
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.flow.stores import NEW, Store, filled_within, stores_in
from bustriage.classification.fingerprints.flow.variables import Variable, variable_of

# No call names these, but the trace gets to them by way of their object.
_RUN_FOR_THEIR_OBJECT = ("__init__", "__str__", "__repr__", "__iter__")


@dataclass(frozen=True)
class Met:
    """It counts as met, but what it is made from is not traced."""

    place: Expression | Variable


@dataclass(frozen=True)
class Filled:
    """The calls count that give this parameter an object which the trace has met."""

    parameter: Variable


class Entries:
    """A call counts once the trace has met it, or the scope of its function."""

    def __init__(self, reach: Reach, objects: Objects) -> None:
        self._reach, self._objects, self._stores = reach, objects, stores_in(reach)
        # Each store of an attribute asks about the same object.
        self._unknown_in = cache(self._find_unknown_in)

    def on_the_stack(self, frames: Frames) -> Iterator[Expression | Scope]:
        calls = {each for scope, line in frames.lines for each in _calls_at(line, scope)}
        yield from calls
        for scope, line in frames.lines:
            given = (
                each for name in scope.source.parameters for each in self._given_as(Variable(name, scope))
            )
            # An inner function may have been made by another call than the one that runs it.
            is_inner = any(_covers(each, line) for each in scope.source.functions[1:])
            if is_inner or calls.isdisjoint(each.call for each in given):
                yield scope

    def needed_for(self, store: Store, read: Variable) -> frozenset[object] | None:
        """What the trace must meet for the store to count. Nothing if it is another class's attribute."""
        if store.call and isinstance(store.value, Expression):
            # A function inside another may fill any of its variables.
            return frozenset(() if store.scope == read.scope else [store.call, read.scope])
        if not (holder := store.variable.holder):
            return frozenset()
        classes, written = (known_classes(each, self._reach) for each in (read.holder, holder))
        if classes and written and not are_related(classes, written):
            return None
        unknown, makers = self._unknown_in(read.holder), self._objects.makers_of(holder).all_or_none
        if unknown is not None and makers:
            return makers | unknown
        return frozenset(() if classes and written else written or [variable_of(*holder).plain])

    def to(self, store: Store, read: Variable) -> Iterator[Origin]:
        """What counts as well, once the store does."""
        if isinstance(store.value, Variable):
            if store.value.anywhere not in filled_within(self._reach):
                return
            yield from (Origin(Met(each)) for each in self._sharing(store, store.value))
        elif store.call:
            # What comes out of every call of a function comes out of every call of its caller.
            yield Origin(store.scope, needs=frozenset([read.scope]))
        if read.scope is not None:
            return
        if (unknown := self._unknown_in(read.holder)) is None or not store.variable.holder:
            yield Origin(store.scope)
        else:
            yield from map(Origin, self._filling(store.variable.holder))
            yield from [Origin(store.scope, needs=unknown)] if unknown else ()

    def behind(self, filled: Filled) -> Iterator[Origin]:
        for store in self._given_as(filled.parameter):
            if store.call and isinstance(given := store.value, Expression):
                needs = self._objects.makers_of(given).all_or_none
                yield from (Origin(each, needs=needs) for each in (Met(store.call), *self._filling(given)))

    def _find_unknown_in(self, holder: Expression | None) -> frozenset[Expression | Variable] | None:
        """If the trace meets one of these, it may be any object. Nothing if it may be so anyway."""
        if holder is None:
            return None
        makers, loose = self._objects.makers_of(holder)
        unknown = frozenset(each for each in loose if not self._is_reached_by_its_object(each))
        return unknown if makers or unknown != loose else None

    def _is_reached_by_its_object(self, thing: Expression | Variable) -> bool:
        if not (isinstance(thing, Expression) and _is_self_in(thing, *_RUN_FOR_THEIR_OBJECT)):
            return False
        # An error may be raised far from where it is made.
        return not any(issubclass(each, BaseException) for each in self._objects.classes_of(thing))

    def _sharing(self, store: Store, other: Variable) -> Iterator[Expression | Variable]:
        """The list has another name, as a parameter or an attribute."""
        if store.call:
            yield store.call
        if other.holder and not _is_self_in(other.holder, "__init__"):
            yield from chain(*self._objects.makers_of(other.holder))
        # Every object gets this list, unless it is an argument.
        elif other.holder and not store.variable.is_a_parameter:
            yield from (each.value for each in self._given_as(Variable("self", store.scope)))

    def _filling(self, holder: Expression) -> Iterator[Filled | Scope]:
        makers = self._objects.makers_of(holder).all_or_none
        if isinstance(holder.node, ast.Name) and self._is_only_given(variable := variable_of(*holder).plain):
            yield Filled(variable)
        # To meet an object that is made here, the trace must have come here already.
        elif not makers or any(each.scope != holder.scope for each in makers):
            yield holder.scope

    def _is_only_given(self, variable: Variable) -> bool:
        stores = self._given_as(variable)
        return bool(stores) and all(each.call for each in stores)

    def _given_as(self, parameter: Variable) -> list[Store]:
        new = self._stores.get(Variable(NEW, parameter.scope), []) if parameter.name == "self" else []
        return self._stores.get(parameter, []) + new


def _calls_at(line: int, scope: Scope) -> Iterator[Expression]:
    """A `with` calls its manager."""
    for node in scope.source.nodes:
        used = node.context_expr if isinstance(node, ast.withitem) else node
        if (used is not node or isinstance(node, ast.Call)) and _covers(used, line):
            yield Expression(used, scope)


def _covers(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def _is_self_in(holder: Expression, *methods: str) -> bool:
    function = holder.scope.source.nodes[0]
    return getattr(holder.node, "id", "") == "self" and getattr(function, "name", "") in methods
