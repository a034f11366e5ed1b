"""Records what the code within reach puts into each variable, in whatever order it runs."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, cast

from bustriage.classification.fingerprints.flow.calls import (
    arguments_for,
    fields_of,
    fits,
    functions_in,
    functions_named,
)
from bustriage.classification.fingerprints.flow.reach import Expression, Reach
from bustriage.classification.fingerprints.flow.receivers import known_classes
from bustriage.classification.fingerprints.flow.scopes import Function, Scope
from bustriage.classification.fingerprints.flow.sharing import Under, sharers_of
from bustriage.classification.fingerprints.flow.variables import ADDS, Variable, variable_of
from bustriage.classification.fingerprints.templates import is_a_class, members_of

_FINDS_FUNCTIONS = ("getattr", "getmembers", "vars", "globals")


class Store(NamedTuple):
    variable: Variable
    value: Variable | Expression
    # Where the code stands that does it.
    scope: Scope
    # Set if it goes under a key or index.
    key: object = None
    # Set if it ties an argument to a parameter.
    call: Expression | None = None
    # Set if the value is a table that has the variable's list in it.
    under: Under | None = None


BLOCKS = "every `with` that calls the function"
NEW = "every object that this `__init__` sets up"
UNNAMED = Variable("every function that no call names")


@lru_cache(maxsize=32)
def stores_in(reach: Reach) -> dict[Variable, list[Store]]:
    """The attributes of one name are listed together."""
    stores = defaultdict(list)
    nodes = [Expression(node, scope) for scope in reach.scopes for node in scope.source.nodes]
    for store in chain(
        *(_stored_by(*node) for node in nodes),
        _passed(nodes, reach),
        _received(nodes, reach),
        _managed(nodes, reach),
    ):
        stores[store.variable.anywhere].append(store)
    return stores


@lru_cache(maxsize=32)
def filled_within(reach: Reach) -> set[Variable]:
    """Those that get something, under their own name or another."""
    shared_with, filled = defaultdict(list), []
    for variable, stores in stores_in(reach).items():
        for store in stores:
            if isinstance(store.value, Variable):
                shared_with[store.value.anywhere].append(variable)
            else:
                filled.append(variable)
    # The list grows as it is read.
    for variable in filled:
        filled += shared_with.pop(variable, ())
    return set(filled)


def _stored_by(node: ast.AST, scope: Scope) -> Iterator[Store]:
    match node:
        case ast.Assign(targets, value):
            yield from (each for target in targets for each in _assigned(target, value, scope))
        case (
            ast.AnnAssign(target, value=ast.expr() as value)
            | ast.NamedExpr(target, value)
            | ast.withitem(value, ast.expr() as target)
        ):
            yield from _assigned(target, value, scope)
        case ast.For(target, items) | ast.AsyncFor(target, items) | ast.comprehension(target, items):
            yield from _assigned(target, ast.Subscript(items, ast.Slice()), scope)
        case ast.ExceptHandler(name=str(name)):
            yield Store(Variable(name, scope, set_by=frozenset([node])), Expression(node, scope), scope)
        case ast.AugAssign(target, value=value):
            yield from _added(Expression(target, scope), Expression(value, scope))
        case ast.Call(ast.Name("setattr"), [_, _, value]):
            yield from _bound(variable_of(node, scope), Expression(value, scope))
        case ast.Call(called, given, named) if _is_an_addition(called, scope):
            for value in (*given, *(each.value for each in named)):
                yield from _added(Expression(called, scope), Expression(value, scope))
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            if node is not scope.source.nodes[0]:
                yield from _bound(Variable(name, scope), Expression(node, scope))
            is_a_property = any(ast.unparse(each).endswith("property") for each in node.decorator_list)
            result = Variable(f".{name}" if is_a_property else f"{name}()")
            for each in ast.walk(node):
                if isinstance(each, ast.Return | ast.Yield) and each.value:
                    yield from _added(Expression(each.value, scope), result.additions)


def _is_an_addition(called: ast.expr, scope: Scope) -> bool:
    """A variable that is called may hold a list's `append`."""
    return (
        _is_a_variable(called, scope) or isinstance(called, ast.Lambda) or getattr(called, "attr", "") in ADDS
    )


def _is_a_variable(node: ast.expr, scope: Scope) -> bool:
    return isinstance(node, ast.Name) and node.id in scope.source.declared


def _assigned(target: ast.expr, value: ast.expr, scope: Scope) -> Iterator[Store]:
    match target:
        case ast.Tuple(parts) | ast.List(parts):
            is_counted = not any(isinstance(each, ast.Starred) for each in parts)
            for at, part in enumerate(parts):
                which = ast.Constant(at) if is_counted else ast.Slice()
                yield from _assigned(part, ast.Subscript(value, which), scope)
        case ast.Subscript():
            yield from _added(Expression(target, scope), Expression(value, scope))
            for table, key, _ in sharers_of(target, scope):
                yield from (
                    each._replace(under=Under(key)) for each in _added(Expression(value, scope), table)
                )
        case _:
            yield from _bound(variable_of(target, scope), Expression(value, scope))


def _bound(variable: Variable, value: Expression, call: Expression | None = None) -> Iterator[Store]:
    yield Store(variable, value, value.scope, call=call)
    yield from (each._replace(call=call) for each in _added(value, variable.additions))


def _added(to: Expression, value: Variable | Expression) -> Iterator[Store]:
    for variable, key, under in sharers_of(*to):
        # A table that is spelled out keeps what is added to it.
        if not under or isinstance(value, Variable):
            yield Store(variable, value, to.scope, key, under=under)


def _passed(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    calls = [(node, scope) for node, scope in nodes if isinstance(node, ast.Call)]
    named = [functions_named(call.func, scope, reach) for call, scope in calls]
    called = {each for functions in named for each in functions}
    passed = [
        Expression(each, scope) for call, scope in calls for each in call.args if isinstance(each, ast.Name)
    ]
    called.difference_update(*(functions_named(*each, reach) for each in passed))
    defined = (each for each in nodes if isinstance(each.node, Function) and each.node is not reach.entry)
    unnamed = [each for each in defined if each not in called]
    yield from (Store(UNNAMED, each, each.scope) for each in unnamed)
    for (node, scope), functions in zip(calls, named, strict=True):
        call, kind = Expression(node, scope), scope.look_up(node.func)
        is_chosen_late = _is_a_variable(node.func, scope) or isinstance(node.func, ast.Call | ast.Subscript)
        fitting = (each for each in unnamed if fits(cast(Function, each.node), node))
        for function, home in functions or (fitting if is_chosen_late else ()):
            for name, argument in arguments_for(cast(Function, function), node):
                yield from _bound(Variable(name, home), Expression(argument, scope), call)
        if is_a_class(kind) and members_of(kind):
            yield from (Store(Variable(NEW, home), call, scope, call=call) for _, home in functions)
            # A dataclass or a model has no `__init__` to read.
            for field, value in () if functions else fields_of(node, scope).items():
                yield from _bound(Variable(str(field), holder=call), Expression(value, scope))


def _received(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    """A method's `self` is what stands before its name."""
    for node, scope in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and node.attr in reach.members:
            use = Expression(scope.source.parents[node] if node in scope.source.called else node, scope)
            for _, home in functions_named(node, scope, reach):
                yield from _bound(Variable("self", home), Expression(node.value, scope), use)


def _managed(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    """A context manager is given the errors of its block."""
    exits = [*reach.members.get("__exit__", ()), *reach.members.get("__aexit__", ())]
    for block, scope in nodes:
        for manager in (each.context_expr for each in getattr(block, "items", ())):
            for _, home in functions_named(getattr(manager, "func", manager), scope, reach):
                yield Store(Variable(BLOCKS, home), Expression(block, scope), scope)
            classes = known_classes(Expression(manager, scope), reach)
            for function, home in functions_in(
                [each for kind, each in exits if not classes or kind in classes]
            ):
                used = Expression(manager, scope)
                yield Store(Variable("self", home), used, scope, call=used)
                for taken in cast(Function, function).args.args[2:3]:
                    yield Store(Variable(taken.arg, home), Expression(block, scope), scope)


def finds_own_functions(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given) if name in _FINDS_FUNCTIONS:
            return not given or ast.unparse(given[0]) in ("self", "cls")
    return False
