"""Finds the sentences that can get into an error's text, from the statement that raised or made it."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import ModuleType
from typing import Any

from bustriage.classification.errors import Place
from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.bytecode import Template, template_from, template_in
from bustriage.classification.fingerprints.flow.calls import functions_named
from bustriage.classification.fingerprints.flow.reach import (
    Expression,
    Reach,
    definitions_of,
    held_by,
    is_a_class,
    reach_of,
)
from bustriage.classification.fingerprints.flow.scopes import Function, Scope, scopes_of
from bustriage.classification.fingerprints.flow.stores import (
    RAISED,
    UNNAMED,
    Variable,
    stores_in,
    variable_of,
)
from bustriage.classification.fingerprints.templates import members_of, templates_in

# What any other method of a library returns is taken to be its own, or a server's.
_RETURNS_ITS_ARGUMENTS = frozenset(
    [
        "join",
        "format",
        "get",
        "union",
        "gettext",
        "ngettext",
        "map",
        "apply",
        "submit",
        "create_task",
        "run_until_complete",
    ]
)
_FINDS_FUNCTIONS = ("getattr", "getmembers", "vars", "globals")
_RUN_UNNAMED = ("__init__", "__str__", "__call__", "__iter__")
Origin = Variable | Expression | str


def sentences_for(raised: Raised, text: str) -> Iterator[Template]:
    """The nearest first."""
    # Code that cannot be read must not cost the error its category.
    with suppress(Exception):
        yield from _traced_back(raised, text)


def _traced_back(raised: Raised, text: str) -> Iterator[Template]:
    reach = reach_of(raised)
    stores = stores_in(reach)
    # A string with no room for a value may be a value itself, so it counts only where it is a whole item.
    origins = [(each, False) for each in (*_statements_of(raised), *_within(type(raised.error)))]
    seen = set(origins)
    # The list grows as it is read.
    for origin, is_an_item in origins:
        if isinstance(origin, str):
            yield from templates_in(origin, text)
            continue
        if isinstance(origin, Variable):
            earlier: list[Origin] = [origin.additions, *stores.get(origin, ())]
            is_an_item |= origin.is_additions
        else:
            yield from _sentences_at(origin.node, is_an_item=is_an_item)
            earlier = [*_origins_of(origin, reach)]
            keeps_it_whole = isinstance(origin.node, ast.Name | ast.IfExp | ast.BoolOp)
            is_an_item = isinstance(origin.node, Function) or (is_an_item and keeps_it_whole)
        origins += (new := [(each, is_an_item) for each in earlier if (each, is_an_item) not in seen])
        seen.update(new)


def _statements_of(raised: Raised) -> Iterator[Expression]:
    places = [(frame.f_code, line, frame.f_globals) for frame, line in raised.application_frames()[-1:]]
    if isinstance(made_at := raised.get("_made_at"), Place) and made_at.module in sys.modules:
        places.append((made_at.code, made_at.line, vars(sys.modules[made_at.module])))
    for code, line, module in places:
        for scope in scopes_of(code, module):
            for node in scope.source.nodes:
                if isinstance(node, ast.Call | ast.Raise | ast.Assert) and node.lineno == line:
                    yield Expression(node, scope)


def _origins_of(expression: Expression, reach: Reach) -> Iterator[Origin]:
    node, scope = expression
    if (thing := scope.look_up(node)) is not None:
        yield from [variable_of(node, scope), *_within(thing)]
        return
    match node:
        case ast.Name():
            yield variable_of(node, scope)
        case ast.Attribute(attr=name):
            yield from [variable_of(node, scope), *_within(reach.members.get(name))]
            yield from [RAISED] if name in ("exception", "exceptions") else ()
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given) if name in _FINDS_FUNCTIONS:
            yield from [UNNAMED] if not given or ast.unparse(given[0]) in ("self", "cls") else ()
        case ast.keyword("return_exceptions"):
            yield RAISED
    yield from (Expression(each, scope) for each in _parts_of(node, scope, reach))


def _parts_of(node: ast.AST, scope: Scope, reach: Reach) -> list[ast.AST]:
    """Those that its value is made from."""
    match node:
        case ast.Compare() | ast.UnaryOp() | ast.comprehension() | ast.keyword("metadata"):
            return []
        case ast.IfExp(_, either, otherwise):
            return [either, otherwise]
        case ast.Subscript(only) | ast.Lambda(body=only) | ast.Assert(msg=ast.expr() as only):
            return [only]
        case ast.JoinedStr(pieces):
            return [each.value for each in pieces if isinstance(each, ast.FormattedValue)]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return [value for each in ast.walk(node) if (value := _result_of(each))]
        # A separator is no sentence.
        case ast.Call(ast.Attribute(attr="join"), items):
            return [*items]
        case ast.Call():
            return [node.func, *_passed_through(node, scope, reach)]
    return [*ast.iter_child_nodes(node)]


def _result_of(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Return(value) | ast.Yield(value) | ast.YieldFrom(value):
            return value
        # That is how an error's class words it.
        case ast.Call(ast.Attribute(attr="__init__")):
            return node
    return None


def _passed_through(call: ast.Call, scope: Scope, reach: Reach) -> list[ast.AST]:
    """For one of the app's functions, its own code tells."""
    arguments: list[ast.AST] = [*call.args, *call.keywords]
    match call.func:
        case called if is_a_class(scope.look_up(called)):
            return arguments
        case ast.Attribute(attr="__init__"):
            return arguments
        case ast.Attribute(holder) if _is_standard(scope.look_up(holder)):
            return arguments
        case ast.Attribute(attr=name):
            return [*call.args] if name in _RETURNS_ITS_ARGUMENTS else []
    return [] if functions_named(call.func, scope, reach) else arguments


def _is_standard(thing: Any) -> bool:
    module = thing.__name__ if type(thing) is ModuleType else thing.__module__ if is_a_class(thing) else ""
    return module.partition(".")[0] in sys.stdlib_module_names


def _within(thing: Any) -> Iterator[Origin]:
    """Its strings and functions. Of a class, only what can be used without its name."""
    parts = [*held_by(thing)]
    for kind in filter(is_a_class, [*parts]):
        parts += held_by([members_of(base).get(name) for base in kind.__mro__ for name in _RUN_UNNAMED])
    if is_a_class(thing) and issubclass(thing, Enum):
        parts += held_by([*thing])
    for part in parts:
        yield from [part] if type(part) is str else definitions_of(part)


@lru_cache(maxsize=4096)
def _sentences_at(node: ast.AST, *, is_an_item: bool) -> list[Template]:
    match node:
        case ast.Constant(str(text)):
            pieces = template_from(text)
            return [pieces] if is_an_item or len(pieces) > 1 or text != text.strip() else []
        case ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(), "format")):
            return [_template_of(node)]
        case ast.BinOp(left, ast.Add() | ast.Mod(), right):
            # Of a longer chain, each link is read on its own.
            left = left.right if isinstance(left, ast.BinOp) else left
            if isinstance(left, ast.Constant) or isinstance(right, ast.Constant):
                return [_template_of(ast.copy_location(ast.BinOp(left, node.op, right), node))]
    return []


def _template_of(node: ast.expr) -> Template:
    return template_in(compile(ast.Expression(node), "", "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
