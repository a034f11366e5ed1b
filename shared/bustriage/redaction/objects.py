"""Takes the values out of an object of any class, such as one that a handler's `decode=` has made."""

from base64 import b64encode
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import ModuleType

_MOST_PARTS = 1_000_000


def values_in(whole: object) -> list[dict[str, str]]:
    """Each under the name of its field. Bytes are in base64."""
    values, pending = list[dict[str, str]](), deque([("", whole)])
    # It keeps them alive, so that no id is used again.
    seen: dict[int, object] = {}
    while pending and len(seen) < _MOST_PARTS:
        name, part = pending.popleft()
        if isinstance(part, bytes | bytearray | memoryview):
            values.append({name: b64encode(bytes(part)).decode()})
        elif isinstance(part, str):
            values.append({name: part})
        elif not (part is None or isinstance(part, bool | type | ModuleType) or id(part) in seen):
            if not isinstance(part, int | float):
                seen[id(part)] = part
            # The class's own code runs here. What it gave before it failed is kept.
            with suppress(Exception):
                pending.extend(_parts_of(name, part))
    return values


def _parts_of(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        yield from ((str(key), inner) for key, inner in value.items() if not str(key).startswith("__"))
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        yield name, value._asdict()
    elif isinstance(value, list | tuple | set | frozenset | deque):
        yield from ((name, inner) for inner in value)
    else:
        if attributes := getattr(value, "__dict__", None):
            yield name, attributes
        elif type(value).__str__ is not object.__str__ or isinstance(value, int | float):
            yield name, str(value)
        # What pickle would store, which reaches slots and classes that are written in C.
        yield name, value.__getstate__()
