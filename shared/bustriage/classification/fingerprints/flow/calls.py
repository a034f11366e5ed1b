"""Calls a thing. A function gets variables of its own for each place that calls it."""

import ast
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache, partial
from types import FrameType
from typing import NamedTuple

from bustriage.classification.fingerprints.flow import library
from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.heap import Heap
from bustriage.classification.fingerprints.flow.library_calls import LibraryCall
from bustriage.classification.fingerprints.flow.live import held_by, is_an_apps_function, is_written
from bustriage.classification.fingerprints.flow.making import set_up
from bustriage.classification.fingerprints.flow.members import Members
from bustriage.classification.fingerprints.flow.scopes import Function, outline_of
from bustriage.classification.fingerprints.flow.things import (
    Arguments,
    Bound,
    Call,
    LibraryMethod,
    MethodCaller,
    Partial,
    Routine,
    Site,
)
from bustriage.classification.fingerprints.templates import is_a_class

# Beyond the first number, the calls of a function share its variables. Beyond the second, none is read.
_MOST_CALLS_APART, _MOST_CALLS = 2000, 2500
# Calls of one function within each other, as when a container makes a service for another.
_MOST_NESTED = 3
_MOST_UNPACKED = 8


class Level(NamedTuple):
    """One of the app's functions on the error's stack."""

    routine: Routine
    frame: FrameType
    lines: list[int]


class Calls:
    def __init__(self, heap: Heap, stack: list[Level], read: Callable[[Call], None]) -> None:
        self.heap, self.members, self.stack, self._read = heap, Members(heap, self.call), stack, read
        self.made: list[Call] = []
        self._shared: dict[object, Call] = {}
        self._decorated_by = cache(self._find_decorated_by)

    def call(self, thing: object, given: Arguments, site: Site, into: Cell) -> None:
        match thing:
            case Routine():
                self._run(thing, given, site, into)
            case Bound(function, holder):
                self.call(function, given.after(self.heap.cell(holder)), site, into)
            case Partial(function, earlier):
                both = given.after(*earlier.in_order).changed(by_name=earlier.by_name | given.by_name)
                site.once(thing, lambda: function.for_each(lambda each: self.call(each, both, site, into)))
            case MethodCaller(name, own) if given.in_order:
                methods = self.members.attribute(given.in_order[0], name, site, is_called=True)
                methods.for_each(lambda each: self.call(each, own, site, into))
            case LibraryMethod(holder, name):
                library.call_method(holder, name, LibraryCall(self.members, given, site, into))
            case Object():
                self._call_object(thing, given, site, into)

    def _make(self, kind: type, given: Arguments, site: Site, into: Cell) -> None:
        heap = self.heap
        if issubclass(kind, Enum):
            into.take(heap.load(heap.put([kind])))
        has_own_init = is_written(init := heap.members_of(kind).get("__init__"))
        into.add(made := site.once(kind, lambda: Object(kind, is_open=not has_own_init)))
        for function in heap.put([init] if has_own_init else []).things:
            self.call(Bound(function, made), given, site, heap.cell())
        if not has_own_init:
            set_up(made, given, site, self.members)

    def _call_object(self, thing: Object, given: Arguments, site: Site, into: Cell) -> None:
        kind, methods = thing.as_a_class, self.heap.cell()
        if kind and (self.heap.members_of(kind) or issubclass(kind, BaseException)):
            self._make(kind, given, site, into)
        elif self.members.get_own(thing, "__call__", site, methods):
            methods.for_each(lambda each: self.call(each, given, site, into))
        elif functions := self._decorated_by(thing).things:
            # A cache gives every caller the same result.
            is_cached = "cache" in type(thing.live[0]).__name__
            for function in functions:
                self._run(function, given, site, into, is_shared=is_cached)
        else:
            function = thing.live[0] if thing.live else None
            call = LibraryCall(self.members, given, site, into)
            site.once((id(function), given), lambda: library.call_function(function, call))

    def _find_decorated_by(self, wrapper: Object) -> Cell:
        return self.heap.put(filter(is_an_apps_function, held_by([*filter(callable, wrapper.live)])))

    def _run(
        self, routine: Routine, given: Arguments, site: Site, into: Cell, *, is_shared: bool = False
    ) -> None:
        call = site.once(routine, lambda: self._call_of(routine, site, is_shared=is_shared))
        if call is None:
            return
        self._pass(given, call, site)
        into.take(call.result)
        # Otherwise it runs later, and its result carries its errors.
        if not (isinstance(routine.node, ast.AsyncFunctionDef) or outline_of(routine.node).yields):
            site.errors.take(call.raised)

    def _call_of(self, routine: Routine, site: Site, *, is_shared: bool) -> Call | None:
        if (level := self._level_of(routine.node, site)) is not None:
            return self.start(routine, site.call, level)
        under_way = [*_calls_under_way(routine, site.call)]
        is_a_recursion = len(under_way) >= _MOST_NESTED or (bool(under_way) and under_way[0] is site.call)
        if not (is_shared or is_a_recursion) and len(self.made) < _MOST_CALLS_APART:
            return self.start(routine, site.call)
        shared = (routine.node, under_way[-1]) if under_way else routine
        if shared not in self._shared and len(self.made) < _MOST_CALLS:
            self._shared[shared] = self.start(routine, site.call)
            self._shared[shared].is_shared = True
        return self._shared.get(shared)

    def _level_of(self, function: Function, site: Site) -> int | None:
        if (at := site.call.level) is None or at + 1 == len(self.stack):
            return None
        first, last = (getattr(site.node, each, 0) for each in ("lineno", "end_lineno"))
        is_there = any(first <= line <= last for line in self.stack[at].lines)
        return at + 1 if is_there and self.stack[at + 1].routine.node is function else None

    def start(self, routine: Routine, caller: Call | None, level: int | None = None) -> Call:
        self.made.append(call := Call(routine, caller, self.heap.cell(), self.heap.cell(), level))
        for name in outline_of(routine.node).variables:
            call.variables[name] = variable = self.heap.cell()
            variable.name = name
        network = self.heap.network
        (network.unread if level is None else network.pending).append((self._read, call))
        return call

    def _pass(self, given: Arguments, call: Call, site: Site) -> None:
        taken, values = call.routine.node.args, given.in_order
        names = [each.arg for each in (*taken.posonlyargs, *taken.args)]
        sure = dict(zip(names, values, strict=False)) | given.by_name
        if (unpacked := given.unpacked) is not None:
            count = _MOST_UNPACKED if taken.vararg else len(names) - len(values)
            values = values + [self.members.items(unpacked, site, at) for at in range(count)]
        for name, value in zip(names, values, strict=False):
            call.variables[name].take(value)
        by_name = dict(given.by_name)
        for name in (*names, *(each.arg for each in taken.kwonlyargs)):
            if name in by_name:
                call.variables[name].take(by_name.pop(name))
            elif name not in sure:
                call.variables[name].take(call.routine.defaults.get(name))
                if given.unpacked_names:
                    call.variables[name].take(self.heap.load(given.unpacked_names, name))
                    site.once((call, name), partial(self._wire_up, call, name, site))
        for rest, fields in ((taken.vararg, dict(enumerate(values[len(names) :]))), (taken.kwarg, by_name)):
            if rest:
                call.variables[rest.arg].add(holder := site.once((call, rest), Object))
                for key, value in fields.items():
                    self.heap.stored(holder, key).take(value)
                self.heap.copy_into(holder, given.unpacked_names if rest is taken.kwarg else None)

    def _wire_up(self, call: Call, name: str, site: Site) -> None:
        """A container makes what an `__init__` asks for by its annotations."""
        function, scope = call.routine.node, call.routine.scope
        if getattr(function, "name", "") != "__init__":
            return
        for each in (*function.args.args, *function.args.kwonlyargs):
            kind = scope.look_up(each.annotation) if each.annotation and each.arg == name else None
            if kind is not None and is_a_class(kind) and self.heap.members_of(kind):
                within = Site(call, site.node, site.errors)
                make = partial(self._make, kind, Arguments([], {}, None, self.heap.cell()), within)
                self.heap.network.unread.append((make, call.variables[name]))


def _calls_under_way(routine: Routine, call: Call | None) -> Iterator[Call]:
    """The innermost first. Two wrappers from one decorator are two functions."""
    while call:
        if call.routine is routine or (call.routine.node is routine.node and isinstance(routine.outer, Call)):
            yield call
        call = call.caller
