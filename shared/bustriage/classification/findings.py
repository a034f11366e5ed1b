"""What rules read (`Raised`) and what they answer (`Finding`)."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from types import FrameType
from typing import Any, TypeVar

from bustriage.classification.attributes import dig, first_found
from bustriage.classification.categories import Category
from bustriage.redaction.text import text_of

MAX_FRAMES = 2000

_NAMESPACE_PACKAGES = ("azure", "google")
# Forks and companions that keep their original's exception classes.
_FORKS = re.compile(
    r"(?P<httpx>httpx\w*|httpcore\w*)|(?P<requests>niquests)|(?P<urllib3>urllib3\w+)|(?P<redis>valkey|aioredis)"
    r"|(?P<psycopg>psycopg2|psycopg_pool)|(?P<pymysql>MySQLdb|asyncmy|mysql|_mysql_connector|mariadb)"
    r"|(?P<openai>anthropic|groq)|(?P<boto3>s3transfer)|(?P<pymssql>pytds|_mssql)|(?P<csv>_csv)"
)

T = TypeVar("T")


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
    # The error wraps another, which may know better.
    provisional: bool = False
    # Set for a parser or validator, which may have been reading a reply rather than the message.
    rejects_input: bool = False
    # That input, if the error keeps the whole of it.
    document: str | bytes | None = None
    # Stands for the message in the fingerprint, where the rule knows which parts are not data.
    gist: str | None = None
    # The fields of `metadata` that the handler gave.
    stated_fields: frozenset[str] = frozenset()


class Raised:
    """An exception seen without importing its library and without trusting its methods."""

    __slots__ = ("_frames", "error", "finding", "is_read", "names", "now", "reply")

    def __init__(self, error: BaseException, now: datetime) -> None:
        self.error = error
        cls: type = type(error)
        self.names = _class_names(cls)
        self.now = now
        self.reply: Any = None  # kept by `reply_of`
        self.finding: Finding | None = None  # kept by `rules.read`
        self.is_read = False
        self._frames: tuple[tuple[FrameType, int], ...] | None = None

    def get(self, *paths: str) -> Any:
        return first_found(self.error, *paths)

    @property
    def type_name(self) -> str:
        cls = type(self.error)
        return f"{_package(str(cls.__module__))}.{cls.__name__}".removeprefix("builtins.")

    @property
    def text(self) -> str:
        """The exception's own text, unredacted."""
        return text_of(self.error)

    def frames(self) -> tuple[tuple[FrameType, int], ...]:
        """Each frame and its line, outermost first."""
        if self._frames is None:
            frames: list[tuple[FrameType, int]] = []
            traceback = self.get("__traceback__")
            while traceback is not None and len(frames) < MAX_FRAMES:
                frames.append((traceback.tb_frame, traceback.tb_lineno))
                traceback = traceback.tb_next
            self._frames = tuple(frames)
        return self._frames

    def application_frames(self) -> list[tuple[FrameType, int]]:
        frames = [(frame, line) for frame, line in self.frames() if not _is_platform(frame)]
        # What the pipeline called is the application, even where that is installed as a package.
        is_handler = frames and self.passed_through("bustriage") and not self.came_of_reading_the_body
        own = package_of(frames[0][0]) if is_handler else None
        return [
            (frame, line) for frame, line in frames if package_of(frame) == own or not is_installed(frame)
        ]

    @property
    def came_of_reading_the_body(self) -> bool:
        return any(module_of(frame) == "bustriage.handlers.functions.body" for frame, _ in self.frames())

    def passed_through(self, *packages: str) -> bool:
        return any(package_of(frame) in packages for frame, _ in self.frames())


Reader = Callable[[Raised], Finding | None]
Rules = Mapping[str, Category | Reader]


def each(groups: Mapping[T, str], package: str = "") -> dict[str, T]:
    """Turns `{answer: "A B"}` into `{"package.A": answer, "package.B": answer}`."""
    prefix = f"{package}." if package else ""
    return {prefix + name: answer for answer, names in groups.items() for name in names.split()}


def classes(package: str, groups: Mapping[Category | Reader, str]) -> dict[str, Category | Reader]:
    return each(groups, package)


def unless_cause_says(category: Category) -> Reader:
    """A rule for a wrapper class, whose cause knows better when there is one."""
    return lambda raised: Finding(category, f"type:{raised.type_name}", provisional=True)


def safest(categories: list[Category]) -> Category:
    """For several errors at once: permanent only if every one is."""
    return min(categories, key=lambda category: category.caution, default=Category.UNCLASSIFIED)


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def package_of(frame: FrameType) -> str:
    return _family(module_of(frame))


@lru_cache(maxsize=1024)
def is_library(module: str) -> bool:
    """Whether a module is installed or standard, as opposed to the application's own."""
    if module == "__main__":
        return False
    path = dig(sys.modules.get(module), "__dict__.__file__")
    return path is None or "-packages" in path or module.partition(".")[0] in sys.stdlib_module_names


def is_installed(frame: FrameType) -> bool:
    # The frame of a compiled module names only its source file.
    return "-packages" in str(frame.f_globals.get("__file__", frame.f_code.co_filename))


def _is_platform(frame: FrameType) -> bool:
    package = package_of(frame)
    return package == "bustriage" or (package in sys.stdlib_module_names and package != "__main__")


@lru_cache(maxsize=1024)
def _class_names(cls: type) -> tuple[str, ...]:
    """`package.Class` for a class and its bases. Private submodules move between releases, so they go."""
    return tuple(f"{_family(str(base.__module__))}.{base.__name__}" for base in cls.__mro__[:-1])


@lru_cache(maxsize=1024)
def _family(module: str) -> str:
    package = _package(module)
    fork = _FORKS.fullmatch(package)
    return (fork and fork.lastgroup) or package


def _package(module: str) -> str:
    parts = module.split(".")
    return ".".join(parts[:2]) if parts[0] in _NAMESPACE_PACKAGES else parts[0]
