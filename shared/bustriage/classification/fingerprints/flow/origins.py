"""Takes one step back from an expression, to what its value is made from."""

import ast
import string
import sys
from collections.abc import Iterator
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple

from bustriage.classification.fingerprints.flow.calls import fields_of, functions_named
from bustriage.classification.fingerprints.flow.frames import part_of
from bustriage.classification.fingerprints.flow.raises import Raises
from bustriage.classification.fingerprints.flow.reach import (
    Expression,
    Reach,
    definitions_of,
    held_by,
)
from bustriage.classification.fingerprints.flow.receivers import known_classes, members_named
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.flow.stores import UNNAMED, finds_own_functions
from bustriage.classification.fingerprints.flow.variables import key_in, variable_of
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of

# What any other method of a library returns is taken to be its own, or a server's.
_RETURNS_ITS_ARGUMENTS = (
    "format",
    "from_iterable",
    "fromkeys",
    "_replace",
    "model_copy",
    "from_response",
    "wrap",
    "get",
    "union",
    "gettext",
    "ngettext",
    "create_task",
    "run_until_complete",
)
_TALKS_TO_OTHERS = ("urllib", "subprocess")
_RUN_UNNAMED = ("__init__", "__str__", "__call__", "__iter__")


class Origin(NamedTuple):
    # A variable, an expression, a class, a string or template, or one of those in `entries`.
    place: object
    # The index, key or `.attribute` that is read from it, if that is known.
    part: object = None
    # A string with no room for a value may be a value itself, so it counts only as a whole item.
    is_an_item: bool = False
    # It goes into a `join`.
    is_joined: bool = False
    # It counts once the trace has come to one of these, such as the variable or class of its object.
    needs: frozenset[object] = frozenset()


def origins_of(expression: Expression, origin: Origin, reach: Reach, raises: Raises) -> Iterator[Origin]:
    node, scope = expression
    if (thing := scope.look_up(node)) is not None:
        yield from within(thing, origin.part)
        yield origin._replace(place=variable_of(node, scope), part=key_in(node) or origin.part)
        return
    match node:
        case ast.Name():
            yield origin._replace(place=variable_of(node, scope))
        case ast.ExceptHandler() | ast.With() | ast.AsyncWith():
            yield from _caught(raises.caught_at(node, scope))
            return
        case ast.Attribute(base, "__subclasses__") if is_a_class(thing := scope.look_up(base)):
            yield from within(type.__subclasses__(thing))
        case ast.Attribute(holder, name):
            yield Origin(variable_of(node, scope), origin.part)
            is_known = known_classes(Expression(holder, scope), reach)
            for kind, member in members_named(node, scope, reach):
                needs = frozenset(() if is_known else [kind])
                yield from (each._replace(needs=needs) for each in within(member, origin.part))
            if name == "exception":
                yield from _caught(raises.caught_at(holder, scope))
        case ast.Call() if finds_own_functions(node):
            yield Origin(UNNAMED)
        case ast.Call(keywords=options) if any(each.arg == "return_exceptions" for each in options):
            yield from _caught(raises.caught_at(node, scope))
    is_a_choice = isinstance(node, ast.IfExp | ast.BoolOp)
    is_a_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    for inner, part in _made_from(node, origin.part, scope, reach):
        yield Origin(Expression(inner, scope), part, is_a_function or (is_a_choice and origin.is_an_item))


def _caught(errors: Iterator[Expression]) -> Iterator[Origin]:
    for error in errors:
        yield from map(Origin, (error, error.scope))


def within(thing: Any, part: object = None) -> Iterator[Origin]:
    """Its strings, functions and classes. Of a class, only what can be used without its name."""
    held = [*held_by(part_of(thing, part))]
    for kind in filter(is_a_class, [*held]):
        held += held_by([members_of(base).get(name) for base in kind.__mro__ for name in _RUN_UNNAMED])
    if is_a_class(thing) and issubclass(thing, Enum):
        held += held_by([*thing])
    for each in held:
        places = [each] if type(each) in (str, string.Template) else definitions_of(each)
        yield from (Origin(place, part) for place in places)
    kinds = dict.fromkeys(each if is_a_class(each) else type(each) for each in held)
    yield from (Origin(kind) for kind in kinds if is_the_apps(kind.__module__))


def _made_from(node: ast.AST, part: object, scope: Scope, reach: Reach) -> list[tuple[ast.AST, object]]:
    """Each with the part of it that is read."""
    if chosen := fields_of(node, scope).get(part):
        return [(chosen, None)]
    match node:
        case ast.Compare() | ast.UnaryOp() | ast.comprehension() | ast.keyword("metadata"):
            return []
        case ast.IfExp(_, either, otherwise):
            return [(either, part), (otherwise, part)]
        case ast.Await(only) | ast.Lambda(body=only) | ast.Assert(msg=ast.expr() as only):
            return [(only, part)]
        case ast.Attribute(holder, name):
            return [(holder, f".{name}")]
        case ast.Subscript(holder):
            return [(holder, key_in(node))]
        case ast.JoinedStr(pieces):
            return [(each.value, None) for each in pieces if isinstance(each, ast.FormattedValue)]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return [*_results_of(node, part)]
        # A separator is no sentence.
        case ast.Call(ast.Attribute(attr="join"), items):
            return [(each, None) for each in items]
        case ast.Call(ast.Attribute(holder), [_, *default]) if key := key_in(node):
            return [(holder, key), *((each, None) for each in default)]
        # What its `__init__` stores is found by the attribute's name.
        case ast.Call(called) if _sets_attribute(part, called, scope, reach):
            return [(called, part)]
        case ast.Call(called):
            return [(called, part), *((each, None) for each in _passed_through(node, scope, reach))]
    return [(each, None) for each in ast.iter_child_nodes(node)]


def _sets_attribute(part: object, called: ast.expr, scope: Scope, reach: Reach) -> bool:
    is_an_attribute = isinstance(part, str) and part.startswith(".") and part != ".args"
    return (
        is_an_attribute and is_a_class(scope.look_up(called)) and bool(functions_named(called, scope, reach))
    )


def _results_of(function: ast.AST, part: object) -> Iterator[tuple[ast.AST, object]]:
    for node in ast.walk(function):
        match node:
            case ast.Return(ast.expr() as value):
                yield value, part
            case ast.Yield(ast.expr() as value) | ast.YieldFrom(value):
                yield value, None
            # That is how an error's class words it.
            case ast.Call(ast.Attribute(attr="__init__")):
                yield node, None


def _passed_through(call: ast.Call, scope: Scope, reach: Reach) -> list[ast.AST]:
    """The arguments that may come out again. For one of the app's functions, its own code tells."""
    called, name = scope.look_up(call.func), getattr(call.func, "attr", None)
    package = str(called.__module__).partition(".")[0] if type(called) is FunctionType else ""
    if package in _TALKS_TO_OTHERS:
        return []
    if is_a_class(called) or name == "__init__" or package in sys.stdlib_module_names:
        return [*call.args, *call.keywords]
    if name in _RETURNS_ITS_ARGUMENTS:
        return [*call.args, *call.keywords]
    if name is not None and called is None:
        # It may make an object of a class that it is given.
        return [each for each in call.args if is_a_class(scope.look_up(each))]
    return [] if functions_named(call.func, scope, reach) else [*call.args]
