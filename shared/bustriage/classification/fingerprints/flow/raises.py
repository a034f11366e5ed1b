"""Finds the errors that the app's code may raise while a piece of it runs."""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from bustriage.classification.fingerprints.flow.calls import functions_in, functions_named
from bustriage.classification.fingerprints.flow.frames import Frames
from bustriage.classification.fingerprints.flow.objects import Objects
from bustriage.classification.fingerprints.flow.reach import Expression, Reach, held_by
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.flow.stores import BLOCKS, UNNAMED, finds_own_functions, stores_in
from bustriage.classification.fingerprints.flow.variables import Variable, variable_of
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of

_WAITS_FOR_ITS_ARGUMENTS = ("gather", "wait_for", "run", "run_until_complete")


class _Code(NamedTuple):
    node: ast.AST
    scope: Scope
    # It gives a function or a task that is then run, so what its variables hold may run too.
    is_run: bool = False


# With the classes of errors that are caught on the way out of it.
_Guarded = tuple[_Code, frozenset[type]]


class Raises:
    def __init__(self, reach: Reach, frames: Frames, objects: Objects) -> None:
        self._reach, self._frames, self._objects, self._stores = reach, frames, objects, stores_in(reach)
        self._within_reach = frozenset(reach.scopes)
        # Many a `try` gets to the same code.
        self._contents_of = cache(self._read)
        self._methods_of: Callable[[type], list[Expression]] = cache(_run_unnamed_in)

    def caught_at(self, node: ast.AST, scope: Scope) -> Iterator[Expression]:
        """By an `except` or a `with`, or handed over by a task."""
        caught, starts = [None], [_Code(node, scope, is_run=True)]
        if isinstance(node, ast.ExceptHandler):
            attempts = (each for each in scope.source.nodes if isinstance(each, ast.Try | ast.TryStar))
            caught = _caught_by(node, scope)
            starts = [_Code(line, scope) for each in attempts if node in each.handlers for line in each.body]
        elif isinstance(node, ast.With | ast.AsyncWith):
            starts = [_Code(line, scope) for line in node.body]
        for (raising, home, _), stopped in self._run_from(starts).items():
            for kind, error in _raised_at(raising, home):
                is_stopped = is_a_class(kind) and issubclass(kind, tuple(stopped))
                if not is_stopped and any(_may_catch(each, kind) for each in caught):
                    yield Expression(error, home)

    def _run_from(self, starts: list[_Code]) -> dict[_Code, frozenset[type]]:
        found: dict[_Code, frozenset[type]] = {}
        pieces = [(each, frozenset[type]()) for each in starts]
        # The list grows as it is read.
        for code, stopped in pieces:
            # Code is read again only if more errors can now get out of it.
            if code not in found or not found[code] <= stopped:
                found[code] = left = found.get(code, stopped) & stopped
                pieces += ((each, left | more) for each, more in self._contents_of(code))
        return found

    def _read(self, code: _Code) -> list[_Guarded]:
        """Its `raise` statements, and the other code that it runs."""
        parts, found = [(code, frozenset[type]())], dict[_Guarded, None]()
        # The list grows as it is read.
        for part, stopped in parts:
            parts += ((each, stopped | more) for each, more in _parts_of(part))
            raising = [part] if isinstance(part.node, ast.Raise | ast.Assert) else []
            found |= {(each, stopped): None for each in (*raising, *self._run_by(part))}
        return [*found]

    def _run_by(self, code: _Code) -> Iterator[_Code]:
        """A function that it names is taken to run."""
        node, scope, is_run = code
        if finds_own_functions(node):
            # No call names the handler either.
            yield from (_Code(*each) for each in self._in(UNNAMED) if each.scope not in self._frames.scopes)
        elif isinstance(node, ast.Yield):
            # That is where a context manager runs the block of its `with`.
            yield from (_Code(*each) for each in self._in(Variable(BLOCKS, scope)))
        elif isinstance(node, ast.Name | ast.Attribute):
            variable = variable_of(node, scope)
            things = [
                scope.look_up(node),
                self._frames.value_of(variable.name, variable.scope) if is_run else None,
            ]
            classes = self._objects.classes_of(variable.holder) if variable.holder else frozenset[type]()
            functions = [*functions_named(node, scope, self._reach, classes), *functions_in(things)]
            for kind in dict.fromkeys(each if is_a_class(each) else type(each) for each in held_by(things)):
                functions += self._methods_of(kind)
            yield from (_Code(*each) for each in functions if each.scope in self._within_reach)
            values = self._in(variable) + self._in(variable.additions)
            yield from (_Code(*each, is_run) for each in values if is_run or self._is_a_generator(*each))

    def _in(self, variable: Variable) -> list[Expression]:
        stores = self._stores.get(variable.anywhere, ())
        return [each.value for each in stores if isinstance(each.value, Expression)]

    def _is_a_generator(self, node: ast.AST, scope: Scope) -> bool:
        """Its code runs where it is read, not where it is made."""
        called = functions_named(node.func, scope, self._reach) if isinstance(node, ast.Call) else []
        return isinstance(node, ast.GeneratorExp) or any(home.source.yields for _, home in called)


def _parts_of(code: _Code) -> Iterator[_Guarded]:
    guarded: list[ast.stmt] = []
    run: list[ast.expr] = []
    stopped = frozenset[type]()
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
        yield _Code(part, code.scope, code.is_run or part in run), stopped if part in guarded else frozenset()


def _run_unnamed_in(kind: type) -> list[Expression]:
    """Its special methods. Of a model, a library may run any, and those of the models in it."""
    kinds, functions = [kind], list[Expression]()
    # The list grows as it is read.
    for each in kinds:
        is_a_model = not all(map(_runs_no_methods, each.__mro__))
        members = [member for name, member in members_of(each).items() if is_a_model or name.endswith("__")]
        functions += functions_in(members)
        kinds += {part: None for part in held_by(members) if is_a_class(part) and part not in kinds}
    return functions


def _runs_no_methods(base: type) -> bool:
    return is_the_apps(base.__module__) or base.__module__ in ("abc", "builtins", "typing")


def _raised_at(node: ast.AST, scope: Scope) -> Iterator[tuple[Any, ast.expr]]:
    match node:
        case ast.Raise(ast.expr() as error):
            yield scope.look_up(getattr(error, "func", error)), error
        case ast.Assert(msg=ast.expr() as text):
            yield AssertionError, text


def _caught_by(handler: ast.ExceptHandler, scope: Scope) -> list[Any]:
    return [*map(scope.look_up, getattr(handler.type, "elts", [handler.type]))]


def _may_catch(caught: Any, raised: Any) -> bool:
    if not (is_a_class(caught) and is_a_class(raised)):
        return True
    # A group holds other errors, and `except*` takes them out of one.
    if issubclass(caught, BaseExceptionGroup) or issubclass(raised, BaseExceptionGroup):
        return True
    # pydantic's error quotes those of the app's validators.
    return issubclass(raised, caught) or caught.__name__ == "ValidationError"
