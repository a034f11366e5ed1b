"""Finds the variables that get something when it is added to what an expression stands for."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bustriage.classification.fingerprints.flow.scopes import Function, Scope
from bustriage.classification.fingerprints.flow.variables import ADDS, Variable, key_in, variable_of

ANY_KEY = "a key or index that the code does not spell out"


@dataclass(frozen=True)
class Under:
    """As the part that is read of a table's additions: only those to the list under this key."""

    key: object


class Sharer(NamedTuple):
    variable: Variable
    # The expression is what the variable has under this key.
    key: object = None
    # Or it has the variable under this one.
    under: Under | None = None


def sharers_of(node: ast.AST, scope: Scope, key: object = None) -> Iterator[Sharer]:
    """What a function is called with counts as added to it, so its parameters share that."""
    match node:
        case ast.IfExp() | ast.BoolOp():
            yield from (each for choice in choices_in(node) for each in sharers_of(choice, scope, key))
        case ast.Subscript(holder) | ast.Call(ast.Attribute(holder, "get" | "setdefault")):
            yield from sharers_of(holder, scope, ANY_KEY if (found := key_in(node)) is None else found)
        case ast.Attribute(holder, name) if name in ADDS:
            yield from sharers_of(holder, scope, key)
        case ast.Tuple() | ast.List() | ast.Dict():
            for at, value in _entries_of(node):
                if key is None:
                    yield from (each._replace(under=Under(at)) for each in sharers_of(value, scope))
                elif may_be_one(key, at):
                    yield from sharers_of(value, scope)
        case _ if isinstance(node, Function):
            parameters = (each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg))
            yield from (Sharer(Variable(name, scope)) for name in parameters)
        case _:
            yield Sharer(variable_of(node, scope).additions, key)


def may_be_one(key: object, other: object) -> bool:
    return key == other or ANY_KEY in (key, other)


def choices_in(node: ast.IfExp | ast.BoolOp) -> list[ast.expr]:
    return [node.body, node.orelse] if isinstance(node, ast.IfExp) else node.values


def _entries_of(node: ast.Tuple | ast.List | ast.Dict) -> Iterator[tuple[object, ast.expr]]:
    if isinstance(node, ast.Dict):
        keys = (each.value if isinstance(each, ast.Constant) else ANY_KEY for each in node.keys)
        return zip(keys, node.values, strict=True)
    # What is unpacked into it is copied.
    return ((at, each) for at, each in enumerate(node.elts) if not isinstance(each, ast.Starred))
