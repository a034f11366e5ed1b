"""Finds the sentences in the app's code that may have worded an error."""

import string
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from bustriage.classification.errors import Place
from bustriage.classification.findings import Raised, is_library, module_of
from bustriage.classification.fingerprints.bytecode import (
    Template,
    Wording,
    statement_at,
    template_from,
    template_in,
)

_MOST_ENTRIES = 2000  # of a catalogue


def templates_of(raised: Raised, message: str) -> Iterator[list[Template]]:
    """First where the app raised or made it and in its class, then where it called what raised it."""
    frames = raised.application_frames()[-2:]
    places = [Place(frame.f_code, line, module_of(frame)) for frame, line in frames]
    raises = frames and frames[-1] == raised.frames()[-1]
    at_the_raise = _at(places.pop(), "RAISE_VARARGS", message) if raises else []
    made_at = raised.get("_made_at")
    in_its_class = (
        each for member in members_of(type(raised.error)).values() for each in templates_in(member, message)
    )
    yield [
        *at_the_raise,
        *(_at(made_at, "CALL", message) if isinstance(made_at, Place) else ()),
        *filter(_has_room, in_its_class),
    ]
    if at_the_raise and places:
        call = _at(places[0], "CALL", message)
        # A phrase that the call spells out is wording too. One word may be a value.
        phrases = [(Wording(each.text),) for template in call[:1] for each in template if " " in each.text]
        yield [*filter(_has_room, call), *phrases]


def _at(place: Place, operation: str, message: str) -> list[Template]:
    statement = statement_at(place.code, place.line, operation)
    if not statement.names:
        return []
    named = _named(statement.names, members_of(sys.modules.get(place.module)))
    named += [each for holder in named for each in _named(statement.names, members_of(holder))]
    # A placeholder may have no name of its own.
    filled_in = Wording("", statement.template[-1].variable)
    elsewhere = ((*template, filled_in) for each in named for template in templates_in(each, message))
    return [statement.template, *filter(_has_room, [*statement.assigned, *elsewhere])]


def _named(names: list[str], among: Mapping[str, object]) -> list[object]:
    return [among[name] for name in dict.fromkeys(names) if name in among]


def members_of(holder: Any) -> Mapping[str, object]:
    """Of one of the app's modules or classes."""
    if type(holder) is ModuleType:
        return vars(holder) if is_the_apps(holder.__name__) else {}
    bases = reversed(holder.__mro__) if is_a_class(holder) else ()
    return {name: each for base in bases if is_the_apps(base.__module__) for name, each in vars(base).items()}


def templates_in(thing: Any, message: str) -> Iterator[Template]:
    thing = unwrapped(thing)
    thing = thing.value if issubclass(type(thing), Enum) else thing
    if type(thing) is string.Template:
        thing = thing.pattern.sub(r"{\g<named>\g<braced>}", thing.template)
    if type(thing) is FunctionType and is_the_apps(thing.__module__):
        yield template_in(thing.__code__)
    for text in list(islice(thing.values(), _MOST_ENTRIES)) if type(thing) is dict else [thing]:
        template = template_from(text) if issubclass(type(text), str) and len(text) < 1000 else ()
        if len(template) > 1 and max((each.text.strip() for each in template), key=len) in message:
            yield template


def is_a_class(thing: Any) -> bool:
    # `isinstance` would wake a lazy object.
    return issubclass(type(thing), type)


def unwrapped(member: Any) -> Any:
    # `isinstance` would wake a lazy object.
    return member.__func__ if type(member) in (classmethod, staticmethod) else member


def _has_room(template: Template) -> bool:
    return any(each.leaves_room or each.is_list for each in template)


def is_the_apps(module: object) -> bool:
    return isinstance(module, str) and not (module.startswith("bustriage.") or is_library(module))
