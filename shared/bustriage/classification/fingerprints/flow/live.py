"""Looks into the values that frames and modules hold now. None of the app's code is run."""

import gc
import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from itertools import chain, islice
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, cast

from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of

MOST_PARTS = 5000  # of one table or object
SEQUENCES = (list, tuple, set, frozenset, deque)
_HOLDERS = (dict, *SEQUENCES, CellType, property, cached_property, classmethod)


def attributes_of(thing: Any) -> dict[str, Any]:
    """Those that it stores."""
    found = {}
    for name, member in members_of(type(thing)).items():
        if type(member) is MemberDescriptorType:
            with suppress(AttributeError):
                found[name] = member.__get__(thing)
    # A lazy object may have a property of that name.
    if type(inspect.getattr_static(thing, "__dict__", None)) in (GetSetDescriptorType, MemberDescriptorType):
        found |= object.__getattribute__(thing, "__dict__")
    return found


def all_parts_of(thing: Any) -> list[Any]:
    kind = type(thing)
    if issubclass(kind, dict):
        return [*islice(chain(dict.values(thing), dict.keys(thing)), MOST_PARTS)]
    if base := next((each for each in SEQUENCES if issubclass(kind, each)), None):
        return [*islice(base.__iter__(thing), MOST_PARTS)]
    if is_a_class(thing):
        return [*vars(thing).get("_member_map_", {}).values()]
    if kind is MappingProxyType:
        return all_parts_of(*gc.get_referents(thing))
    is_own = is_the_apps(thing.__name__ if kind is ModuleType else kind.__module__)
    return [*attributes_of(thing).values()] if is_own else []


def fields_of(thing: Any) -> Mapping[Any, Any]:
    """By key, by the name of an attribute or of an enum's member, and in a tuple by index."""
    kind = type(thing)
    if kind is dict:
        return cast(dict[Any, Any], thing)
    if kind is MappingProxyType:
        return fields_of(*gc.get_referents(thing))
    if kind is ModuleType:
        return cast(dict[Any, Any], vars(thing))
    if is_a_class(thing):
        return dict(vars(thing).get("_member_map_", {}))
    fields: dict[Any, Any] = {} if kind in SEQUENCES else attributes_of(thing)
    if issubclass(kind, dict):
        fields |= islice(dict.items(thing), MOST_PARTS)
    if issubclass(kind, tuple):
        fields |= enumerate(items := all_parts_of(thing))
        fields |= zip(inspect.getattr_static(kind, "_fields", ()), items, strict=False)
    return fields | {"value": fields.get("_value_")} if issubclass(kind, Enum) else fields


def held_by(thing: Any) -> Iterator[Any]:
    """Itself, and what is inside it if it is a table, a wrapper or an object of the app."""
    parts, seen = [thing], set[int]()
    for part in islice(parts, MOST_PARTS):
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            parts += _inside(part)[: max(0, MOST_PARTS - len(parts))]


def strings_in(thing: Any) -> set[str]:
    return {each for each in held_by(thing) if type(each) is str}


def is_an_apps_function(thing: Any) -> bool:
    return type(thing) is FunctionType and is_the_apps(thing.__globals__.get("__name__"))


def is_written(member: Any) -> bool:
    """`dataclasses` makes functions that have the app's module, but no file."""
    function = inspect.unwrap(member) if type(member) is FunctionType else None
    return is_an_apps_function(function) and not cast(FunctionType, function).__code__.co_filename.startswith(
        "<"
    )


def _inside(thing: Any) -> list[Any]:
    kind = type(thing)
    if kind is FunctionType:
        return [] if is_an_apps_function(thing) else [thing.__closure__, thing.__defaults__]
    if is_a_class(thing):
        return []
    is_open = issubclass(kind, _HOLDERS) or callable(thing) or is_the_apps(kind.__module__)
    return gc.get_referents(thing) if is_open else []
