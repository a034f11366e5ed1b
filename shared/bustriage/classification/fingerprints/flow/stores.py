"""Records what the code within reach puts into each variable, in whatever order it runs."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, cast

from bustriage.classification.fingerprints.flow.calls import arguments_for, functions_in, functions_named
from bustriage.classification.fingerprints.flow.reach import Expression, Reach
from bustriage.classification.fingerprints.flow.receivers import known_classes
from bustriage.classification.fingerprints.flow.scopes import Function, Scope
from bustriage.classification.fingerprints.flow.variables import ADDS, Variable, key_in, variable_of
from bustriage.classification.fingerprints.templates import is_a_class

_FINDS_FUNCTIONS = ("getattr", "getmembers", "vars", "globals")


class Store(NamedTuple):
    variable: Variable
    value: Variable | Expression
    # Set if it goes under a key that the code spells out.
    key: str | None = None
    # It counts only if the trace comes to one of these: a call's result, or the object that is called.
    needs: frozenset[Variable | Expression] = frozenset()


BLOCKS = "every `with` that calls the function"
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
            yield Store(Variable(name, scope, set_by=frozenset([node])), Expression(node, scope))
        case ast.AugAssign(target, value=value):
            yield _added(Expression(target, scope), Expression(value, scope))
        case ast.Call(called, given) if _is_an_addition(called, scope):
            yield from (_added(Expression(called, scope), Expression(each, scope)) for each in given)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            yield Store(Variable(name, scope), Expression(node, scope))
            for each in ast.walk(node):
                if isinstance(each, ast.Return | ast.Yield) and each.value:
                    yield _added(Expression(each.value, scope), Variable(f"{name}()").additions)


def _is_an_addition(called: ast.expr, scope: Scope) -> bool:
    """A variable that is called may hold a list's `append`."""
    return _is_a_variable(called, scope) or (isinstance(called, ast.Attribute) and called.attr in ADDS)


def _is_a_variable(node: ast.expr, scope: Scope) -> bool:
    return isinstance(node, ast.Name) and node.id in scope.source.own_names


def _assigned(target: ast.expr, value: ast.expr, scope: Scope) -> Iterator[Store]:
    match target:
        case ast.Tuple(parts) | ast.List(parts):
            is_counted = not any(isinstance(each, ast.Starred) for each in parts)
            for at, part in enumerate(parts):
                which = ast.Constant(at) if is_counted else ast.Slice()
                yield from _assigned(part, ast.Subscript(value, which), scope)
        case ast.Subscript():
            yield _added(Expression(target, scope), Expression(value, scope))
        case _:
            yield from _bound(variable_of(target, scope), Expression(value, scope))


def _bound(variable: Variable, value: Expression, *needs: Variable | Expression) -> Iterator[Store]:
    yield Store(variable, value, needs=frozenset(needs))
    yield _added(value, variable.additions)


def _added(to: Expression, value: Variable | Expression) -> Store:
    node, key = to.node, None
    # The key that is next to the variable counts.
    while isinstance(node, ast.Subscript | ast.Call) or getattr(node, "attr", "") in (*ADDS, "get"):
        key = key if isinstance(node, ast.Attribute) else key_in(node)
        node = next(ast.iter_child_nodes(node))
    return Store(variable_of(*to).additions, value, key if isinstance(key, str) else None)


def _passed(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    calls = [(node, scope) for node, scope in nodes if isinstance(node, ast.Call)]
    named = [functions_named(call.func, scope, reach) for call, scope in calls]
    called = {each for functions in named for each in functions}
    unnamed = [each for each in nodes if isinstance(each.node, Function) and each not in called]
    yield from (Store(UNNAMED, each) for each in unnamed)
    # The others only return something, so what one call gives them comes out of no other.
    with_effects = {scope for node, scope in nodes if _has_an_effect(node, scope)}
    with_effects.update(scope for (_, scope), functions in zip(calls, named, strict=True) if functions)
    for (call, scope), functions in zip(calls, named, strict=True):
        is_chosen_late = _is_a_variable(call.func, scope) or isinstance(call.func, ast.Call | ast.Subscript)
        for function, home in functions or (unnamed if is_chosen_late else ()):
            needs = _new_object_in(call.func, scope) if home in with_effects else [Expression(call, scope)]
            for name, argument in arguments_for(cast(Function, function), call):
                yield from _bound(Variable(name, home), Expression(argument, scope), *needs)


def _has_an_effect(node: ast.AST, scope: Scope) -> bool:
    match node:
        case ast.Call(called):
            return _is_an_addition(called, scope)
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return True
    return isinstance(node, ast.Raise | ast.Assert | ast.AugAssign | ast.Yield | ast.Global | ast.Nonlocal)


def _new_object_in(method: ast.AST, scope: Scope) -> list[Variable]:
    """`notes` of `notes.add`, after `notes = Notes()`. It was given nothing else to fill."""
    match method:
        case ast.Attribute(ast.Name(name)) if len(scope.source.declared.get(name, ())) == 1:
            match [scope.source.parents[each] for each in scope.source.targets.get(name, ())]:
                case [ast.Assign(value=ast.Call(kind, given, named))] if is_a_class(scope.look_up(kind)):
                    if all(isinstance(each, ast.Constant) for each in (*given, *(n.value for n in named))):
                        return [Variable(name, scope)]
    return []


def _received(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    """A method's `self` is what stands before its name."""
    for node, scope in nodes:
        if isinstance(node, ast.Attribute) and node.attr in reach.members:
            for _, home in functions_named(node, scope, reach):
                # An error may come out of it that leads to the object.
                raises = any(isinstance(each, ast.Raise) for each in home.source.nodes)
                needs = [] if raises else _new_object_in(node, scope)
                yield from _bound(Variable("self", home), Expression(node.value, scope), *needs)


def _managed(nodes: list[Expression], reach: Reach) -> Iterator[Store]:
    """A context manager is given the errors of its block."""
    exits = [*reach.members.get("__exit__", ()), *reach.members.get("__aexit__", ())]
    for block, scope in nodes:
        for manager in (each.context_expr for each in getattr(block, "items", ())):
            for _, home in functions_named(getattr(manager, "func", manager), scope, reach):
                yield Store(Variable(BLOCKS, home), Expression(block, scope))
            classes = known_classes(Expression(manager, scope), reach)
            for function, home in functions_in(
                [each for kind, each in exits if not classes or kind in classes]
            ):
                for taken in cast(Function, function).args.args[2:3]:
                    yield Store(Variable(taken.arg, home), Expression(block, scope))


def finds_own_functions(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given) if name in _FINDS_FUNCTIONS:
            return not given or ast.unparse(given[0]) in ("self", "cls")
    return False
