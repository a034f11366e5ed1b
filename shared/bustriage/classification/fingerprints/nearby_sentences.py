"""Finds the sentences of an error's text anywhere in the modules around the error."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from bustriage.classification.findings import Raised, module_of
from bustriage.classification.fingerprints.bytecode import Template, sentences_in, template_from
from bustriage.classification.fingerprints.templates import is_the_apps, members_of, templates_in, unwrapped


def nearby_sentences(raised: Raised, text: str) -> Iterator[tuple[Template, bool]]:
    """The nearest first, each with whether it is in a function that the error has passed through."""
    frames = [frame for frame, _ in reversed(raised.application_frames())]
    for frame in frames:
        yield from ((sentence, True) for sentence in sentences_in(frame.f_code))
    own = [*map(module_of, frames), raised.get("_made_at.module"), type(raised.error).__module__]
    things = [each for name in dict.fromkeys(own) for each in [*members_of(sys.modules.get(name)).values()]]
    for name in filter(is_the_apps, dict.fromkeys([*own, *map(_module_of, things)])):
        for thing in _things_in(module := sys.modules.get(name)):
            if type(thing) is not FunctionType:
                yield from ((sentence, False) for sentence in templates_in(thing, text))
        for code, wordings in _code_in(module):
            if any(each in text for each in wordings):
                yield from ((sentence, False) for sentence in sentences_in(code))


def _module_of(thing: Any) -> Any:
    if type(thing) is ModuleType:
        return thing.__name__
    # `isinstance` would wake a lazy object.
    return (thing if issubclass(type(thing), FunctionType | type) else type(thing)).__module__


def _things_in(module: ModuleType | None) -> list[Any]:
    """With the members of its classes."""
    things: list[Any] = [*members_of(module).values()]
    things += [
        each for thing in things if type(thing) is not ModuleType for each in members_of(thing).values()
    ]
    return [*map(unwrapped, things)]


@lru_cache(maxsize=256)
def _code_in(module: ModuleType | None) -> list[tuple[CodeType, set[str]]]:
    """Each with its strings, which tell whether it is worth reading."""
    functions = (each for each in _things_in(module) if type(each) is FunctionType)
    codes = [each.__code__ for each in functions if is_the_apps(each.__module__)]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return [(code, _wordings_in(code)) for code in codes]


def _wordings_in(code: CodeType) -> set[str]:
    texts = (each for each in code.co_consts if isinstance(each, str) and " " in each)
    return {wording.text.strip() for text in texts for wording in template_from(text)} - {""}
