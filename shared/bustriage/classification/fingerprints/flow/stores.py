"""Records what the code within reach puts into each variable, in whatever order it runs."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, cast

from bustriage.classification.fingerprints.flow.calls import arguments_for, functions_named
from bustriage.classification.fingerprints.flow.reach import Expression, Reach
from bustriage.classification.fingerprints.flow.scopes import Function, Scope

_ADDS = frozenset(
    ["append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put", "put_nowait", "write"]
)


class Variable(NamedTuple):
    # An attribute's starts with a dot, and is shared by all objects.
    name: str
    scope: Scope | None = None
    # Only what is added to it, which whoever passed it in then has too.
    is_additions: bool = False

    @property
    def additions(self) -> "Variable":
        return self._replace(is_additions=True)


RAISED = Variable("every error that is raised")
UNNAMED = Variable("every function that no call names")
Store = tuple[Variable, Variable | Expression]


@lru_cache(maxsize=32)
def stores_in(reach: Reach) -> dict[Variable, list[Variable | Expression]]:
    stores = defaultdict(list)
    nodes = [Expression(node, scope) for scope in reach.scopes for node in scope.source.nodes]
    for variable, source in [*(each for node in nodes for each in _stored_by(*node)), *_passed(nodes, reach)]:
        stores[variable].append(source)
    return stores


def variable_of(node: ast.AST, scope: Scope) -> Variable:
    """The one that holds it: `found` for `found[field].append`."""
    match node:
        case ast.Name(name):
            return Variable(name, scope if name in scope.source.own_names else None)
        case ast.Attribute(attr=name) if name not in _ADDS:
            return Variable(f".{name}")
        case ast.Attribute(holder) | ast.Subscript(holder) | ast.Starred(holder):
            return variable_of(holder, scope)
        case ast.Call(ast.Attribute(holder, "get" | "setdefault")):
            return variable_of(holder, scope)
    return Variable("")


def _stored_by(node: ast.AST, scope: Scope) -> Iterator[Store]:
    match node:
        case ast.Assign(targets, value):
            yield from (each for target in targets for each in _assigned(target, value, scope))
        case (
            ast.AnnAssign(target, value=ast.expr() as value)
            | ast.NamedExpr(target, value)
            | ast.For(target, value)
            | ast.AsyncFor(target, value)
            | ast.comprehension(target, value)
            | ast.withitem(value, ast.expr() as target)
        ):
            yield from _assigned(target, value, scope)
        case ast.AugAssign(target, value=value):
            yield variable_of(target, scope).additions, Expression(value, scope)
        case ast.Call(called, given) if _is_an_addition(called, scope):
            yield from ((variable_of(called, scope).additions, Expression(each, scope)) for each in given)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if node is not scope.source.tree:
            yield Variable(name, scope), Expression(node, scope)
        case ast.ExceptHandler(name=str(name)):
            yield Variable(name, scope), RAISED
        case ast.Raise(ast.expr() as error) | ast.Assert(msg=ast.expr() as error):
            yield RAISED, Expression(error, scope)


def _is_an_addition(called: ast.expr, scope: Scope) -> bool:
    """A variable that is called may hold a list's `append`."""
    return _is_a_variable(called, scope) or (isinstance(called, ast.Attribute) and called.attr in _ADDS)


def _is_a_variable(node: ast.expr, scope: Scope) -> bool:
    return isinstance(node, ast.Name) and node.id in scope.source.own_names


def _assigned(target: ast.expr, value: ast.expr, scope: Scope) -> Iterator[Store]:
    match target:
        case ast.Tuple(parts) | ast.List(parts):
            yield from (each for part in parts for each in _assigned(part, value, scope))
        case ast.Subscript():
            yield variable_of(target, scope).additions, Expression(value, scope)
        case _:
            yield from _bound(variable_of(target, scope), Expression(value, scope))


def _bound(variable: Variable, value: Expression) -> Iterator[Store]:
    yield variable, value
    yield variable_of(*value).additions, variable.additions


def _passed(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    calls = [(node, scope) for node, scope in nodes if isinstance(node, ast.Call)]
    named = [functions_named(call.func, scope, reach) for call, scope in calls]
    called = {each for functions in named for each in functions}
    unnamed = [each for each in nodes if isinstance(each.node, Function) and each not in called]
    yield from ((UNNAMED, each) for each in unnamed)
    for (call, scope), functions in zip(calls, named, strict=True):
        is_chosen_late = _is_a_variable(call.func, scope) or isinstance(call.func, ast.Call | ast.Subscript)
        for function, home in functions or (unnamed if is_chosen_late else ()):
            for name, argument in arguments_for(cast(Function, function), call):
                yield from _bound(Variable(name, home), Expression(argument, scope))
