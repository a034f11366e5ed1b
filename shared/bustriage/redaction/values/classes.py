"""Tells whether a class may give values that its objects do not store. Its code is not run to see."""

import sys
from collections.abc import Iterator
from enum import Enum
from types import MemberDescriptorType

# Their properties and methods give only what their objects store.
_PLAIN_PACKAGES = {*sys.stdlib_module_names, "google", "lxml", "pydantic", "pydantic_core"}
_READING_METHODS = ("__call__", "__getattr__", "__getitem__", "__iter__", "__str__")


def package_of(kind: type) -> str:
    # A class that protobuf makes at run time has None for its module.
    return str(kind.__module__).partition(".")[0]


def has_properties(kind: type) -> bool:
    """Or any other attribute that is worked out when it is read, as a ctypes field is."""
    return any(name == "__getattr__" or _is_worked_out(member) for name, member in _readable_members(kind))


def has_methods(kind: type) -> bool:
    return any(callable(member) and not isinstance(member, type) for _, member in _readable_members(kind))


def _is_worked_out(member: object) -> bool:
    is_slot_or_method = callable(member) or isinstance(member, classmethod | MemberDescriptorType)
    return hasattr(member, "__get__") and not is_slot_or_method


def _readable_members(kind: type) -> Iterator[tuple[str, object]]:
    # Its members are constants of the app.
    if issubclass(kind, Enum):
        return
    stored = getattr(kind, "_fields", ()) if issubclass(kind, tuple) else ()
    for each in kind.__mro__:
        if package_of(each) not in _PLAIN_PACKAGES:
            for name, member in vars(each).items():
                if name in _READING_METHODS or not (name.startswith("_") or name in stored):
                    yield name, member
