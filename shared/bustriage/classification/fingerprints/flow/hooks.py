"""Finds the app's functions that a library may run for an object, such as a model's validators."""

import gc
import re
from collections.abc import Iterator
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from bustriage.classification.fingerprints.flow.live import MOST_PARTS, held_by, is_an_apps_function
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of, unwrapped

_NAMED_AS_ONE = re.compile(r"^_*(?:valid|clean)")
_CALL_NOTHING = ("builtins", "abc", "typing", "collections")
_DEEPEST = 6


def hooks_of(kind: type) -> Iterator[Any]:
    own = members_of(kind)
    libraries = [each for each in kind.__mro__ if not is_the_apps(each.__module__)]
    libraries = [each for each in libraries if each.__module__.partition(".")[0] not in _CALL_NOTHING]
    if schema := own.get("__pydantic_core_schema__"):
        yield from filter(is_an_apps_function, held_by(schema))
    for name, member in own.items():
        if is_an_apps_function(function := unwrapped(member)):
            is_overridden = not name.startswith("__") and any(name in vars(each) for each in libraries)
            # A decorator such as `validates` leaves a mark.
            is_marked = any(not each.startswith("__wrapped") for each in vars(function))
            is_a_hook = is_overridden or is_marked or _NAMED_AS_ONE.search(name)
            if "post_init" in name or (libraries and is_a_hook):
                yield function
        # attrs and dataclasses need no base, and keep their fields under a special name.
        elif not schema and (libraries or name.endswith("__")):
            yield from () if type(member) in (property, cached_property) else _functions_inside(member)


def _functions_inside(declaration: Any) -> Iterator[Any]:
    """Such as the validator of a field."""
    parts, seen = [declaration], set[int]()
    for _ in range(_DEEPEST):
        parts = [*{id(each): each for each in parts[:MOST_PARTS] if id(each) not in seen}.values()]
        seen.update(map(id, parts))
        yield from filter(is_an_apps_function, parts)
        parts = gc.get_referents(
            *(p for p in parts if type(p) not in (FunctionType, ModuleType) and not is_a_class(p))
        )
