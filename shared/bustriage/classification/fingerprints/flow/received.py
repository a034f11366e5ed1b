"""Reads the strings that the app has received, such as a server's, from the frames.

Code may allow a sentence into a list without it getting there. An item that stands in a reply is the reply's.
"""

import ast
from collections.abc import Iterator, Set
from itertools import islice
from typing import Any

from bustriage.classification.fingerprints.flow.frames import Frames, attributes_of
from bustriage.classification.fingerprints.flow.origins import Origin
from bustriage.classification.fingerprints.flow.reach import MOST_PARTS, Expression
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.flow.variables import Variable, key_in
from bustriage.classification.fingerprints.templates import is_a_class
from bustriage.classification.reading.fields import parsed_body


def received_strings(origins: list[Origin], worded: Set[object], frames: Frames) -> set[str]:
    """Those that are held where the trace came, but where none of the app's sentences can get."""
    attributes = [each.place for each in origins if isinstance(each.place, Variable)]
    names = {each.name for each in attributes} - {each.name for each in attributes if each in worded}
    values = [
        _value_of(*place, frames)
        for place, part, *_ in origins
        if isinstance(place, Expression) and place not in worded and (part is None or _is_called_on(place))
    ]
    return {*_strings_among([*{id(each): each for each in values}.values()], names)}


def _is_called_on(thing: Expression) -> bool:
    """As `response` is in `response.json()`. With a key, only that part is read."""
    parents = thing.scope.source.parents
    method = parents.get(thing.node)
    return method in thing.scope.source.called and key_in(parents[method]) is None


def _value_of(node: ast.AST, scope: Scope, frames: Frames) -> Any:
    match node:
        # Otherwise, the frame may hold a later value.
        case ast.Name(name) if len(scope.source.declared.get(name, ())) == 1:
            return frames.value_of(name, scope)
        case ast.Attribute(holder, name):
            return attributes_of(_value_of(holder, scope, frames)).get(name)
        case ast.Subscript(holder) | ast.Call(ast.Attribute(holder)) if (key := key_in(node)) is not None:
            table = _value_of(holder, scope, frames)
            return dict.get(table, key) if issubclass(type(table), dict) else None
    return None


def _strings_among(values: list[Any], attributes: Set[str]) -> Iterator[str]:
    """Of an object, only these attributes and a response's body. No code of the app is run."""
    # The list grows as it is read.
    for value in islice(values, MOST_PARTS):
        kind = type(value)
        if kind is str:
            yield value
        elif kind in (list, tuple, set, dict):
            values += islice(value.values() if kind is dict else value, max(0, MOST_PARTS - len(values)))
        elif not is_a_class(value):
            stored = attributes_of(value)
            values += (each for name, each in stored.items() if f".{name}" in attributes)
            values += (parsed_body(each) for each in stored.values() if type(each) is bytes)
