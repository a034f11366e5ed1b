"""The built-in rules: one module for each family of errors.

A family exports `RULES`, a table from `package.Class` to a category or to a function that reads the error.
`*.Class` matches that class name in any package. It may also export `WRAPS`, a table from `package.Class`
to the attributes in which the library keeps the error it wrapped.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Finding, Raised

FAMILIES = ("network", "http_clients", "azure_sdk", "service_bus", "sql", "payloads")


@cache
def table(name: str) -> dict[str, Any]:
    """Every family's table of that name, merged. Loaded at the first failure, to keep cold starts short."""
    families = (import_module(f"{__name__}.{family}") for family in FAMILIES)
    return {key: value for family in families for key, value in getattr(family, name, {}).items()}


def read(raised: Raised) -> Finding | None:
    """Try the rules for the error's class, then those for its bases."""
    for name, rule in _entries("RULES", raised):
        if isinstance(rule, Category):
            return Finding(rule, f"type:{name}")
        with suppress(Exception):
            finding: Finding | None = rule(raised)
            if finding:
                return finding
    return None


def cause_of(raised: Raised) -> BaseException | None:
    """The error that this one reports. A bare `__context__` is an error that was already handled."""
    paths = [path for _, paths in _entries("WRAPS", raised) for path in paths]
    for path in ("__cause__", *paths):
        cause: BaseException = raised.get(path)
        if issubclass(type(cause), BaseException):
            return cause
    return None


def _entries(table_name: str, raised: Raised) -> Iterator[tuple[str, Any]]:
    entries = table(table_name)
    for name in raised.names:
        for key in (name, "*." + name.rpartition(".")[2]):
            if key in entries:
                yield name, entries[key]
