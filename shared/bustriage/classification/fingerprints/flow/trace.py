"""Follows an error's text back from the statement that raised or made it, to all that it is made from."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bustriage.classification.errors import Place
from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.flow.calls import Calls, Level
from bustriage.classification.fingerprints.flow.cells import Cell
from bustriage.classification.fingerprints.flow.heap import Heap
from bustriage.classification.fingerprints.flow.scopes import definitions_of
from bustriage.classification.fingerprints.flow.statements import Statements
from bustriage.classification.fingerprints.flow.things import Call, Routine


class Origin(NamedTuple):
    cell: Cell
    # A string with no room for a value may be a value itself, so it counts only as a whole item.
    is_an_item: bool = False
    # It goes into a `join`.
    is_joined: bool = False
    # Values are filled into it. Otherwise a live string with braces may be the message's.
    is_a_template: bool = False


def origins_of(raised: Raised) -> list[Origin]:
    """The nearest first."""
    reading = _Reading(raised)
    while True:
        origins = _behind(reading.texts)
        put_off = {each.cell: each.cell.when_traced for each in origins if each.cell.when_traced}
        if not put_off:
            return origins
        for cell, work in put_off.items():
            cell.when_traced = None
            work()
        reading.heap.network.settle()


def _behind(texts: list[Cell]) -> list[Origin]:
    origins = [*map(Origin, texts)]
    seen = {*origins}
    # The list grows as it is read.
    for cell, is_an_item, is_joined, is_a_template in origins:
        for source, is_unchanged in cell.sources.items():
            earlier = Origin(
                source,
                is_unchanged and (is_an_item or cell.is_an_item),
                is_joined or bool(cell.separator),
                is_a_template or cell.is_a_template,
            )
            if earlier not in seen:
                seen.add(earlier)
                origins.append(earlier)
    return origins


class _Reading:
    """Of the functions on the error's stack, and of all that they may call."""

    def __init__(self, raised: Raised) -> None:
        self.heap, stack = Heap(), [*_stack_of(raised)]
        self._calls = Calls(self.heap, stack, self._read)
        self._done: list[Statements] = []
        for at, level in enumerate(stack):
            # A library may have called it.
            if not any(each.level == at for each in self._calls.made):
                self._start(level.routine, at)
        self.texts = [
            code.members.text_of([error], code.site(code.call.routine.node), self.heap.cell())
            for code, error in self._errors_like(raised, stack)
        ]

    def _errors_like(self, raised: Raised, stack: list[Level]) -> list[tuple[Statements, Cell]]:
        errors = [*self._at_the_raise(stack)]
        made = [*self._where_it_is_made(raised.get("_made_at"))]
        objects = {each for _, error in errors for each in error.objects}
        if all(objects.isdisjoint(error.objects) for _, error in made):
            errors += made
        # If the code does not show it made, its class may still word it.
        if not any(each.kind is type(raised.error) for _, error in errors for each in error.objects):
            errors += [(code, self.heap.put([raised.error])) for code in self._done[:1]]
        return errors

    def _start(self, routine: Routine, level: int | None) -> None:
        self._calls.start(routine, None, level)
        self.heap.network.settle()

    def _read(self, call: Call) -> None:
        self._done.append(code := Statements(call, self._calls))
        # Such as a very long chain of `elif`.
        with suppress(RecursionError):
            code.read()

    def _at_the_raise(self, stack: list[Level]) -> Iterator[tuple[Statements, Cell]]:
        """If a library has raised it, what that was given."""
        for code in (each for each in self._done if each.call.level == len(stack) - 1):
            line = stack[-1].lines[-1]
            errors = [error for node, error in code.raises if node.lineno <= line <= (node.end_lineno or 0)]
            for node, _, given in () if errors else code.called:
                errors += [*given.in_order, *given.by_name.values()] if node.lineno == line else ()
            yield from ((code, each) for each in errors)

    def _where_it_is_made(self, place: object) -> Iterator[tuple[Statements, Cell]]:
        if not isinstance(place, Place) or place.module not in sys.modules:
            return
        for function, scope in definitions_of(place.code, vars(sys.modules[place.module])):
            if not any(each.call.routine.node is function for each in self._done):
                self._start(Routine(function, scope, {}), None)
            for code in (each for each in self._done if each.call.routine.node is function):
                results = (result for node, result, _ in code.called if node.lineno == place.line)
                yield from ((code, each) for each in results if any(one.is_an_error for one in each.objects))


def _stack_of(raised: Raised) -> Iterator[Level]:
    """A frame that has raised the error again is in the traceback twice."""
    lines: dict[object, list[int]] = {}
    for frame, line in raised.application_frames():
        if frame not in lines:
            lines[frame] = []
            for function, scope in definitions_of(frame.f_code, frame.f_globals)[:1]:
                closure = {
                    name: each for name, each in frame.f_locals.items() if name in frame.f_code.co_freevars
                }
                yield Level(Routine(function, scope, closure), frame, lines[frame])
        lines[frame].append(line or 0)
