"""Works out which of the app's functions a call may run, and which parameter gets each argument."""

import ast
from collections.abc import Iterator, Set
from typing import Any

from bustriage.classification.fingerprints.flow.reach import (
    Expression,
    Reach,
    definitions_of,
    held_by,
)
from bustriage.classification.fingerprints.flow.receivers import members_named
from bustriage.classification.fingerprints.flow.scopes import Function, Scope
from bustriage.classification.fingerprints.templates import is_a_class, members_of


def functions_named(
    node: ast.AST, scope: Scope, reach: Reach, classes: Set[type] = frozenset()
) -> list[Expression]:
    """A class stands for its `__init__`. `classes` are those of a method's object, if more is known."""
    if (thing := scope.look_up(node)) is not None:
        return functions_in(members_of(thing).get("__init__") if is_a_class(thing) else thing)
    match node:
        case ast.Attribute():
            return functions_in([member for _, member in members_named(node, scope, reach, classes)])
        case ast.Name(name):
            return [
                Expression(each, scope)
                for each in scope.source.functions
                if getattr(each, "name", "") == name
            ]
    return []


def functions_in(thing: Any) -> list[Expression]:
    return [each for part in held_by(thing) for each in definitions_of(part)]


def fits(function: Function, call: ast.Call) -> bool:
    """By the number of its arguments."""
    if any(isinstance(each, ast.Starred) for each in call.args) or not all(
        each.arg for each in call.keywords
    ):
        return True
    taken = function.args
    in_order = [*taken.posonlyargs, *taken.args]
    # `self` may or may not be among the arguments.
    least = sum(each.arg not in ("self", "cls") for each in in_order) - len(taken.defaults)
    return least <= len(call.args) + len(call.keywords) and (
        bool(taken.vararg) or len(call.args) <= len(in_order)
    )


def arguments_for(function: Function, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
    taken = function.args
    in_order = [each.arg for each in (*taken.posonlyargs, *taken.args) if each.arg not in ("self", "cls")]
    by_name = [*in_order, *(each.arg for each in taken.kwonlyargs)]
    rest, other_names = ([each.arg] if each else [] for each in (taken.vararg, taken.kwarg))
    for at, given in enumerate(call.args):
        names = in_order[at:] + rest
        yield from ((name, given) for name in (names if isinstance(given, ast.Starred) else names[:1]))
    for each in call.keywords:
        if each.arg is None:
            yield from ((name, ast.Subscript(each.value, ast.Constant(name))) for name in by_name)
        names = [each.arg] if each.arg in by_name else other_names
        yield from ((name, each.value) for name in names)


def fields_of(node: ast.AST, scope: Scope) -> dict[object, ast.expr]:
    """Of a tuple, dictionary or record that is spelled out, or the results of a `gather`."""
    match node:
        case ast.Tuple(values) | ast.Call(ast.Attribute(attr="gather"), values):
            return _by_index(values)
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Call(called, values, named) if is_a_class(kind := scope.look_up(called)):
            names: Any = members_of(kind).get("__match_args__", ())
            given = [*zip(names, values, strict=False), *((each.arg, each.value) for each in named)]
            by_name: dict[object, ast.expr] = {n if kind is dict else f".{n}": value for n, value in given}
            return by_name | _by_index(values if names and issubclass(kind, tuple) else [])
    return {}


def _by_index(values: list[ast.expr]) -> dict[object, ast.expr]:
    return {} if any(isinstance(each, ast.Starred) for each in values) else dict(enumerate(values))
