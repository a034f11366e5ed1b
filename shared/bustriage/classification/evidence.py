"""What rules read (`Raised`) and what they answer (`Finding`)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from bustriage.classification.categories import Category

MAX_TEXT = 8192
_NAMESPACE_PACKAGES = ("azure", "google")


@dataclass(frozen=True, slots=True)
class Finding:
    category: Category
    rule: str
    # Rebuilt from structured fields. None means the exception's own text.
    message: str | None = None
    retry_after: timedelta | None = None
    metadata: Mapping[str, object] = field(default_factory=dict)
    # Set when the HTTP status table decided, so that a policy's own status list can overrule it.
    status: int | None = None
    # Holds only if nothing is found in the error's causes.
    provisional: bool = False


class Raised:
    """An exception seen without importing its library and without trusting its methods."""

    __slots__ = ("error", "names", "now")

    def __init__(self, error: BaseException, now: datetime) -> None:
        self.error = error
        cls: type = type(error)
        self.names = _class_names(cls)
        self.now = now

    def get(self, *paths: str) -> Any:
        """The first of these dotted paths that leads to a value. Steps may be keys or indexes."""
        for path in paths:
            if (value := dig(self.error, path)) is not None:
                return value
        return None

    @property
    def text(self) -> str:
        """`str(error)`, unredacted. One character past the limit shows redaction that it was cut."""
        try:
            return str(self.error)[: MAX_TEXT + 1]
        except Exception:
            return "(str() failed)"


Reader = Callable[[Raised], Finding | None]
Rules = Mapping[str, Category | Reader]


def unless_cause_says(category: Category) -> Reader:
    """A rule for a wrapper class, whose cause knows better when there is one."""
    return lambda raised: Finding(category, f"type:{raised.names[0]}", provisional=True)


def dig(value: Any, path: str) -> Any:
    try:
        for step in path.split("."):
            if isinstance(value, dict):
                value = value[step]
            elif step.isdigit():
                value = value[int(step)]
            else:
                value = getattr(value, step)
    except Exception:
        return None
    return value


@lru_cache(maxsize=1024)
def _class_names(cls: type) -> tuple[str, ...]:
    """`package.Class` for a class and its bases. Private submodules move between releases, so they go."""
    return tuple(f"{package_of(str(base.__module__))}.{base.__name__}" for base in cls.__mro__[:-1])


def package_of(module: str) -> str:
    parts = module.split(".")
    return ".".join(parts[:2]) if parts[0] in _NAMESPACE_PACKAGES else parts[0]
