"""What the variables of the app's functions held when the error passed through them."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.flow.scopes import Scope, scopes_of
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of


class Frames(NamedTuple):
    # Where each stands, the innermost first.
    lines: list[tuple[Scope, int]]
    values: dict[tuple[str, Scope | None], Any]

    @property
    def scopes(self) -> list[Scope]:
        return [scope for scope, _ in self.lines]

    def classes(self) -> Iterator[tuple[tuple[str, Scope | None], type]]:
        """Of each variable that is set once, and of each attribute of it, as `reply` and `self.reply`."""
        for (name, scope), value in self.values.items():
            if scope and name in scope.source.set_once:
                attributes = attributes_of(value) if is_the_apps(type(value).__module__) else {}
                for path, each in [(name, value), *((f"{name}.{k}", v) for k, v in attributes.items())]:
                    # A proxy has the methods of another class.
                    if not any("__getattr__" in vars(base) for base in type(each).__mro__):
                        yield (path, scope), each if is_a_class(each) else type(each)

    def value_of(self, name: str, scope: Scope | None) -> Any:
        return self.values.get((name, scope))

    def names_of(self, value: Any) -> list[tuple[str, Scope | None]]:
        return [name for name, each in self.values.items() if each is value]


def frames_of(raised: Raised) -> Frames:
    frames = Frames([], {})
    for frame, line in reversed(raised.application_frames()):
        for scope in scopes_of(frame.f_code, frame.f_globals):
            frames.lines.append((scope, line or 0))
            for name, value in frame.f_locals.items():
                frames.values.setdefault((name, scope), value)
    return frames


def attributes_of(thing: Any) -> dict[str, Any]:
    """Those that it stores. None of its code is run."""
    found = {}
    for name, member in members_of(type(thing)).items():
        if type(member) is MemberDescriptorType:
            with suppress(AttributeError):
                found[name] = member.__get__(thing)
    # A lazy object may have a property of that name.
    if type(inspect.getattr_static(thing, "__dict__", None)) in (GetSetDescriptorType, MemberDescriptorType):
        found |= object.__getattribute__(thing, "__dict__")
    return found


def part_of(thing: Any, part: object) -> Any:
    """All of it if that cannot be told, and only its class for a method of the app."""
    if type(thing) is dict and type(part) is str and part in thing:
        return thing[part]
    if type(part) is str and part.startswith(".") and is_the_apps(type(thing).__module__):
        attributes, name = attributes_of(thing), part[1:]
        if name in attributes or name in members_of(type(thing)):
            return [type(thing), attributes.get(name)]
    return thing
