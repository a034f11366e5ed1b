"""Finds the sentences that can get into an error's text, from the statement that raised or made it."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import NamedTuple

from bustriage.classification.errors import Place
from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.bytecode import Template, template_from, template_in
from bustriage.classification.fingerprints.explanations import explains
from bustriage.classification.fingerprints.flow.origins import Origin, origins_of, within
from bustriage.classification.fingerprints.flow.reach import Expression, Reach, reach_of
from bustriage.classification.fingerprints.flow.receivers import may_be_one_object
from bustriage.classification.fingerprints.flow.scopes import scopes_of
from bustriage.classification.fingerprints.flow.stores import Store, Variable, key_in, stores_in
from bustriage.classification.fingerprints.templates import templates_in

_MOST_PARTS_APART = 3


class Traced(NamedTuple):
    # The nearest first.
    sentences: list[Template]
    # The variables that are filled from something like `reply["detail"]`, whatever they are named.
    with_explanations: set[str]


def traced(errors: list[Raised], text: str) -> Traced:
    found = Traced([], set())
    for raised in errors:
        # Code that cannot be read must not cost the error its category.
        with suppress(Exception):
            _trace(raised, text, found)
    return found


def _trace(raised: Raised, text: str, found: Traced) -> None:
    reach = reach_of(raised)
    stores = stores_in(reach)
    held = {
        Variable(name, scope): value
        for frame, _ in raised.application_frames()
        for scope in scopes_of(frame.f_code, frame.f_globals)
        for name, value in frame.f_locals.items()
    }
    origins = [*map(Origin, _statements_of(raised)), *within(type(raised.error))]
    parts_read = defaultdict[Origin, set[object]](set)
    # The list grows as it is read.
    for origin in origins:
        earlier: list[Origin] = []
        match place := origin.place:
            case Variable():
                earlier += _stored_in(place, origin, stores.get(place._replace(holder=None), []), reach)
                if any(explains(_name_of(each.place)) for each in earlier):
                    found.with_explanations.add(place.name.lstrip("."))
                # A decorator is given its function by no call. A string there may be the message's.
                if place in held:
                    earlier += (each for each in within(held[place]) if isinstance(each.place, Expression))
            case Expression():
                found.sentences.extend(_sentences_at(place.node, is_an_item=origin.is_an_item))
                earlier += origins_of(place, origin, reach)
            case _:
                found.sentences.extend(templates_in(place, text))
        origins += _new_among(earlier, parts_read)


def _new_among(origins: list[Origin], parts_read: dict[Origin, set[object]]) -> Iterator[Origin]:
    """A place is read whole after a few of its parts, or the work would grow as places times parts."""
    for origin in origins:
        parts = parts_read[whole := origin._replace(part=None)]
        if None not in parts and origin.part not in parts:
            new = origin if len(parts) < _MOST_PARTS_APART else whole
            parts.add(new.part)
            yield new


def _stored_in(variable: Variable, origin: Origin, stores: list[Store], reach: Reach) -> Iterator[Origin]:
    yield origin._replace(place=variable.additions)
    reads_a_key = isinstance(origin.part, str) and not origin.part.startswith(".")
    for target, value, key in stores:
        if not may_be_one_object(variable.holder, target.holder, reach):
            continue
        if not variable.is_additions or (isinstance(value, Variable) and key is None):
            yield origin._replace(place=value)
        elif key in (None, origin.part) or not reads_a_key:
            yield Origin(value, is_an_item=True)


def _name_of(value: object) -> str:
    """The key or attribute that it, or each of its items, is read from."""
    node = value.node if isinstance(value, Expression) else None
    node = getattr(node, "elt", node)
    return str(key_in(node) or getattr(node, "attr", "")) if node else ""


def _statements_of(raised: Raised) -> Iterator[Expression]:
    places = [(frame.f_code, line, frame.f_globals) for frame, line in raised.application_frames()[-1:]]
    if isinstance(made_at := raised.get("_made_at"), Place) and made_at.module in sys.modules:
        places.append((made_at.code, made_at.line, vars(sys.modules[made_at.module])))
    for code, line, module in places:
        for scope in scopes_of(code, module):
            for node in scope.source.nodes:
                if isinstance(node, ast.Call | ast.Raise | ast.Assert) and node.lineno == line:
                    yield Expression(node, scope)


@lru_cache(maxsize=4096)
def _sentences_at(node: ast.AST, *, is_an_item: bool) -> list[Template]:
    match node:
        case ast.Constant(str(text)):
            pieces = template_from(text)
            has_room = len(pieces) > 1 or text != text.strip()
            is_one_word = text.isascii() and " " not in text
            return [pieces] if has_room or (is_an_item and not is_one_word) else []
        case ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(), "format")):
            return [_template_of(node)]
        case ast.BinOp(left, ast.Add() | ast.Mod(), right):
            # Of a longer chain, each link is read on its own.
            left = left.right if isinstance(left, ast.BinOp) else left
            if isinstance(left, ast.Constant) or isinstance(right, ast.Constant):
                return [_template_of(ast.copy_location(ast.BinOp(left, node.op, right), node))]
    return []


def _template_of(node: ast.expr) -> Template:
    """Without the sentences of a comprehension in it, which are read on their own."""
    whole = deepcopy(ast.Expression(node))
    for each in ast.walk(whole):
        if isinstance(each, ast.ListComp | ast.GeneratorExp) and _sentences_at(each.elt, is_an_item=False):
            each.elt = ast.copy_location(ast.Constant(None), each.elt)
    return template_in(compile(whole, "", "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
