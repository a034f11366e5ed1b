"""Finds the errors that the app's code may raise while a piece of it runs."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from bustriage.classification.fingerprints.flow.calls import functions_in, functions_named
from bustriage.classification.fingerprints.flow.frames import Frames
from bustriage.classification.fingerprints.flow.reach import Expression, Reach, held_by
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.flow.stores import (
    BLOCKS,
    UNNAMED,
    Variable,
    finds_own_functions,
    stores_in,
    variable_of,
)
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of

_WAITS_FOR_ITS_ARGUMENTS = ("gather", "wait_for", "run", "run_until_complete")


class _Code(NamedTuple):
    node: ast.AST
    scope: Scope
    # The classes of errors that are caught on the way out of it.
    stopped: frozenset[type] = frozenset()
    # It gives a function or a task that is then run, so what its variables hold may run too.
    is_run: bool = False


def errors_from(place: Expression, reach: Reach, frames: Frames) -> Iterator[Expression]:
    """Those that an `except` or a `with` catches, or that a task hands over."""
    node, scope = place
    caught, pieces = [None], [_Code(node, scope, is_run=True)]
    if isinstance(node, ast.ExceptHandler):
        attempts = (each for each in scope.source.nodes if isinstance(each, ast.Try | ast.TryStar))
        caught = _caught_by(node, scope)
        pieces = [_Code(line, scope) for each in attempts if node in each.handlers for line in each.body]
    elif isinstance(node, ast.With | ast.AsyncWith):
        pieces = [_Code(line, scope) for line in node.body]
    read: dict[tuple[ast.AST, bool], frozenset[type]] = {}
    # The list grows as it is read.
    for piece in pieces:
        # Code is read again only if more errors can now get out of it.
        before = read.get(key := (piece.node, piece.is_run))
        if before is not None and before <= piece.stopped:
            continue
        read[key] = stopped = piece.stopped if before is None else before & piece.stopped
        piece = piece._replace(stopped=stopped)
        pieces += (*_parts_of(piece), *_run_by(piece, reach, frames))
        for kind, error in _raised_at(piece):
            is_stopped = is_a_class(kind) and issubclass(kind, tuple(stopped))
            if not is_stopped and any(_may_catch(each, kind) for each in caught):
                yield Expression(error, piece.scope)


def _parts_of(code: _Code) -> Iterator[_Code]:
    guarded: list[ast.stmt] = []
    run: list[ast.expr] = []
    stopped = code.stopped
    match code.node:
        case ast.Try(guarded, handlers):
            final = (each for each in handlers if not any(isinstance(n, ast.Raise) for n in ast.walk(each)))
            stopped |= {kind for each in final for kind in _caught_by(each, code.scope) if is_a_class(kind)}
        case ast.Call(ast.Attribute(attr=name), given) if name in _WAITS_FOR_ITS_ARGUMENTS:
            run = [each for each in given if not isinstance(each, ast.Call)]
        case ast.Attribute(task, "result") | ast.Await(ast.Name() | ast.Subscript() as task):
            run = [task]
        case ast.Call(ast.Name() | ast.Subscript() | ast.Call() as called):
            run = [called]
    for part in ast.iter_child_nodes(code.node):
        yield _Code(
            part, code.scope, stopped if part in guarded else code.stopped, code.is_run or part in run
        )


def _run_by(code: _Code, reach: Reach, frames: Frames) -> Iterator[_Code]:
    """A function that it names is taken to run."""
    node, scope, stopped, is_run = code
    if finds_own_functions(node):
        unnamed = (each.value for each in stores_in(reach).get(UNNAMED, ()))
        # No call names the handler either.
        yield from (
            _Code(*each, stopped)
            for each in unnamed
            if isinstance(each, Expression) and each.scope not in frames.scopes
        )
    # A context manager's `yield` is where the block of its `with` runs.
    if isinstance(node, ast.Yield):
        blocks = (each.value for each in stores_in(reach).get(Variable(BLOCKS, scope), ()))
        yield from (_Code(*each, stopped) for each in blocks if isinstance(each, Expression))
    if not isinstance(node, ast.Name | ast.Attribute):
        return
    variable = variable_of(node, scope)._replace(holder=None)
    things = [scope.look_up(node), frames.values.get(variable[:2]) if is_run else None]
    functions = [*functions_named(node, scope, reach), *_run_unnamed_in(things)]
    yield from (_Code(*each, stopped) for each in functions)
    stores = stores_in(reach)
    for _, value, _ in (*stores.get(variable, ()), *stores.get(variable.additions, ())):
        if isinstance(value, Expression) and (is_run or _is_a_generator(value, reach)):
            yield _Code(*value, stopped, is_run)


def _run_unnamed_in(things: list[Any]) -> Iterator[Expression]:
    """Functions in a table, special methods, and any that a library's base class may call."""
    seen = set[type]()
    # The list grows as it is read.
    for thing in things:
        yield from functions_in(thing)
        for kind in {each if is_a_class(each) else type(each) for each in held_by(thing)} - seen:
            seen.add(kind)
            is_a_model = any(base.__module__ != "builtins" for base in kind.__mro__ if not _is_own(base))
            things += (each for name, each in members_of(kind).items() if is_a_model or name.endswith("__"))


def _is_own(kind: type) -> bool:
    return is_the_apps(kind.__module__) or kind.__module__ in ("abc", "typing")


def _is_a_generator(value: Expression, reach: Reach) -> bool:
    """Its code runs where it is read, not where it is made."""
    node, scope = value
    called = functions_named(node.func, scope, reach) if isinstance(node, ast.Call) else []
    yields = (each for _, home in called for each in home.source.nodes if isinstance(each, ast.Yield))
    return isinstance(node, ast.GeneratorExp) or any(yields)


def _raised_at(code: _Code) -> Iterator[tuple[Any, ast.expr]]:
    match code.node:
        case ast.Raise(ast.expr() as error):
            yield code.scope.look_up(getattr(error, "func", error)), error
        case ast.Assert(msg=ast.expr() as text):
            yield AssertionError, text


def _caught_by(handler: ast.ExceptHandler, scope: Scope) -> list[Any]:
    return [*map(scope.look_up, getattr(handler.type, "elts", [handler.type]))]


def _may_catch(caught: Any, raised: Any) -> bool:
    if not (is_a_class(caught) and is_a_class(raised)) or issubclass(caught, BaseExceptionGroup):
        return True
    # pydantic's error quotes those of the app's validators.
    return issubclass(raised, caught) or caught.__name__ == "ValidationError"
