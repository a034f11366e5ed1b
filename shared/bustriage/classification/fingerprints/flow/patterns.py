"""Assigns what the pattern of a `case` captures."""

import ast
from typing import Any

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.expressions import Expressions
from bustriage.classification.fingerprints.flow.things import ANY, Site


def capture(pattern: ast.pattern, value: Cell, site: Site, code: Expressions) -> None:
    if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
        if isinstance(pattern, ast.MatchStar):
            code.heap.stored(rest := Object()).take(value)
            value = code.heap.cell(rest)
        code.variables.set_at(pattern, name).take(value)
    parts: list[tuple[object, ast.pattern]] = []
    match pattern:
        case ast.MatchClass(kind, in_order, names, by_name):
            value = _those_of(code.scope.look_up(kind), value, code)
            known: Any = code.heap.members_of(code.scope.look_up(kind)).get("__match_args__", ())
            parts = [*zip(known, in_order, strict=False), *zip(names, by_name, strict=True)]
            inner = in_order[len(known) :]
        case ast.MatchMapping(keys, values):
            parts, inner = [*zip(map(code.key_in, keys), values, strict=True)], []
        case ast.MatchSequence(values):
            is_counted = not any(isinstance(each, ast.MatchStar) for each in values)
            parts, inner = [(at if is_counted else ANY, each) for at, each in enumerate(values)], []
        case _:
            inner = [each for each in ast.iter_child_nodes(pattern) if isinstance(each, ast.pattern)]
    for key, part in parts:
        capture(part, code.item_of(value, key, site), site, code)
    for part in inner:
        capture(part, value, site, code)


def _those_of(kind: Any, values: Cell, code: Expressions) -> Cell:
    """An object of another of the app's classes does not match."""
    if not code.heap.members_of(kind):
        return values
    fitting = code.heap.cell()
    values.for_each_object(lambda each: fitting.add(each) if kind in (each.kind or kind).__mro__ else None)
    return fitting
