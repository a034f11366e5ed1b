"""Reads the strings that the app has received, such as a server's, from the frames.

Code may allow a sentence into a list without it getting there. An item that stands in a reply is the reply's.
"""

import ast
import gc
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from types import ModuleType
from typing import Any, cast

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.flow.frames import Frames, attributes_of
from bustriage.classification.fingerprints.flow.origins import Origin
from bustriage.classification.fingerprints.flow.reach import MOST_PARTS, Expression
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.flow.variables import Variable, key_in
from bustriage.classification.fingerprints.templates import is_the_apps
from bustriage.classification.reading.fields import parsed_body

_COLLECTIONS = (list, tuple, set, dict)


def received_strings(raised: Raised, origins: list[Origin], worded: Set[object], frames: Frames) -> set[str]:
    """Those in a response, or held where the trace came but none of the app's sentences can get."""
    attributes = [each.place for each in origins if isinstance(each.place, Variable)]
    names = {each.name for each in attributes} - {each.name for each in attributes if each in worded}
    values = [
        _value_of(*place, frames)
        for place, part, *_ in origins
        if isinstance(place, Expression) and place not in worded and (part is None or _is_called_on(place))
    ]
    responses = _responses_among([*frames.values.values(), raised.get("__cause__", "__context__")])
    return {*_strings_among([*{id(each): each for each in responses + values}.values()], names)}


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


def _responses_among(things: list[Any]) -> list[Any]:
    """A client's error holds one too."""
    things = [*things, *(attributes_of(each).get("response") for each in things)]
    return [each for each in things if _is_a_librarys(each) and "status_code" in attributes_of(each)]


def _strings_among(values: list[Any], attributes: Set[str]) -> Iterator[str]:
    """Of one of the app's objects, only these attributes. No code of the app is run."""
    seen = set[int]()
    # The list grows as it is read.
    for value in islice(values, MOST_PARTS):
        if type(value) is str:
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            values += islice(_parts_of(value, attributes), max(0, MOST_PARTS - len(values)))


def _parts_of(thing: Any, attributes: Set[str]) -> Iterable[Any]:
    if type(thing) in _COLLECTIONS:
        return dict.values(thing) if type(thing) is dict else cast(Iterable[Any], thing)
    if not _is_a_librarys(thing):
        return [each for name, each in attributes_of(thing).items() if f".{name}" in attributes]
    stored = attributes_of(thing)
    if "status_code" in stored or "status" in stored:
        return [parsed_body(each) for each in stored.values() if type(each) is bytes] or stored.values()
    # Another library's objects, such as a logger, may hold the app's sentences.
    parts = stored.values() or gc.get_referents(thing)
    return [
        each
        for each in parts
        if type(each) in (str, *_COLLECTIONS) or _package_of(each) == _package_of(thing)
    ]


def _is_a_librarys(thing: Any) -> bool:
    return not (callable(thing) or type(thing) is ModuleType or is_the_apps(type(thing).__module__))


def _package_of(thing: Any) -> str:
    return str(type(thing).__module__).partition(".")[0]
