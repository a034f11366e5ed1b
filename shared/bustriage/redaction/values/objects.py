"""Takes the values out of an object of any class, such as one that a handler's `decode=` has made."""

import sys
from array import array
from base64 import b64encode
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from bustriage.redaction.values.classes import has_methods, has_properties, package_of

_MOST_PARTS = 200_000
_UNREADABLE = object()
_NUMBERS, _BINARY = (int, float), (bytes, bytearray, memoryview)
# They describe an object's class and fields.
_NOT_DATA = ("__pydantic_fields_set__", "__orig_class__")

_Parts = Iterator[tuple[str, object]]


class Values(NamedTuple):
    # Each under the name of its field. Bytes are in base64.
    fields: list[dict[str, str]]
    is_whole: bool


def values_in(whole: object) -> Values:
    """The nearest come first, since an object may refer to much that is not of its message."""
    fields, pending = list[dict[str, str]](), deque[tuple[str, Any]]([("", whole)])
    # It keeps them alive, so that no id is used again.
    seen: dict[int, object] = {}
    has_bytes = False
    while pending and len(seen) + len(fields) < _MOST_PARTS:
        name, part = pending.popleft()
        # The class's own code runs here, even in `isinstance`. What it gave before it failed is kept.
        with suppress(Exception):
            if type(part) in (str, *_NUMBERS):
                fields.append({name: str(part)})
            elif type(part) in _BINARY:
                fields.append({name: b64encode(bytes(part)).decode()})
                has_bytes = True
            elif not (part is None or isinstance(part, bool | type | ModuleType) or id(part) in seen):
                seen[id(part)] = part
                pending.extend(_parts_of(name, part))
    kinds = set(map(type, seen.values()))
    return Values(fields, is_whole=not (pending or id(_UNREADABLE) in seen or _give_more(kinds, has_bytes)))


def _give_more(kinds: set[type], has_bytes: bool) -> bool:
    """Than their objects store: by a property, or by a method that may read those bytes."""
    with suppress(Exception):
        return any(has_properties(kind) or (has_bytes and has_methods(kind)) for kind in kinds)
    return True


def _parts_of(name: str, value: Any) -> _Parts:
    packages = set(map(package_of, type(value).__mro__))
    if "google" in packages and hasattr(type(value), "ListFields"):
        yield from _of_protobuf(name, value)
    elif "lxml" in packages and hasattr(type(value), "iter"):
        yield name, sys.modules["lxml.etree"].tostring(value, encoding="unicode")
    elif "xml" in packages and hasattr(type(value), "toxml"):
        yield name, value.toxml()
    elif "xml" in packages and hasattr(type(value), "iter"):
        yield from _of_element_tree(value)
    else:
        yield from _of_any_class(name, value)


def _of_mapping(mapping: Mapping[object, object]) -> _Parts:
    for key, value in mapping.items():
        if (name := str(key)) not in _NOT_DATA:
            yield name, value
            # A key may be data, and the parts of its value go by names of their own.
            if not isinstance(value, str | int | float):
                yield name, ""


def _of_any_class(name: str, value: Any) -> _Parts:
    yield name, getattr(value, "__dict__", None)
    if isinstance(value, Mapping):
        yield from _of_mapping(value)
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        yield name, value._asdict()
    elif isinstance(value, list | tuple | set | frozenset | deque):
        yield from ((name, inner) for inner in value)
    elif isinstance(value, array):
        yield name, [value.tobytes(), value.tolist()]
    elif isinstance(value, str):
        # Its class may print it otherwise, as an enum does.
        yield name, str.__str__(value)
    elif plain := next((kind for kind in _NUMBERS + _BINARY if isinstance(value, kind)), None):
        yield name, plain(value)
    else:
        yield from _of_its_state(name, value)


def _of_its_state(name: str, value: object) -> _Parts:
    kind, attributes = type(value), getattr(value, "__dict__", None)
    has_own_text = kind.__str__ is not object.__str__
    if has_own_text and not attributes:
        yield name, str(value)
    # What pickle would store, which reaches slots and most classes that are written in C.
    yield name, (state := value.__getstate__())
    if callable(value) or (isinstance(value, Iterator) and not state):
        yield name, _UNREADABLE
    elif not (attributes or has_own_text or state):
        if kind.__repr__ is not object.__repr__:
            yield name, repr(value)
        elif attributes is None and kind is not object:
            yield name, _UNREADABLE


def _of_protobuf(name: str, message: Any) -> _Parts:
    """Its state is its wire form, in which no number can be found."""
    kind = message.DESCRIPTOR.full_name.removeprefix("google.protobuf.")
    if kind == "Any":
        yield name, _UNREADABLE
    if kind == "Timestamp":
        yield name, message.ToJsonString()
    if kind in ("Struct", "ListValue"):
        yield name, (dict if kind == "Struct" else list)(message.items())
    else:
        for field, value in message.ListFields():
            is_repeated = hasattr(value, "extend") and not hasattr(value, "ListFields")
            # A wrapper, such as StringValue, stands for the field that holds it.
            own_name = name if field.name == "value" else field.name
            yield own_name, list(value) if is_repeated else value
            is_map = isinstance(value, Mapping)
            if enum := (field.message_type.fields_by_name["value"] if is_map else field).enum_type:
                numbers = set(value.values() if is_map else value if is_repeated else [value])
                yield own_name, [each.name for each in enum.values if each.number in numbers]


def _of_element_tree(tree: Any) -> _Parts:
    for element in tree.iter():
        yield str(element.tag).rpartition("}")[2], element.text
        yield "", element.tail
        yield from ((key.rpartition("}")[2], value) for key, value in element.items())
