"""Says quickly whether an error's text may be joined away from its `raise`, since tracing is slow."""

from collections.abc import Mapping
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.bytecode import statement_at
from bustriage.classification.fingerprints.flow.live import attributes_of
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of, unwrapped

_MOST_THINGS = 60


def may_be_joined(raised: Raised) -> bool:
    """By the code that its statement names, and that of each call which passed the text on."""
    operation = "RAISE_VARARGS"
    for frame, line in reversed(raised.application_frames()):
        names, variables = {*statement_at(frame.f_code, line, operation).names}, frame.f_locals
        if "join" in names or _has_a_join(_named(names, variables) + _named(names, frame.f_globals), names):
            return True
        code, operation = frame.f_code, "CALL"
        given = _named(
            names.intersection(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]), variables
        )
        if not any(type(each) is str and " " in each and each[:100] in raised.text for each in given):
            return False
    return False


def _has_a_join(things: list[Any], names: set[str]) -> bool:
    seen = set[int]()
    names = {*names, "__str__"}
    # The list grows as it is read.
    for found in things:
        thing = _function_of(found)
        if id(thing) in seen or len(seen) >= _MOST_THINGS or not _is_the_apps(thing):
            continue
        seen.add(id(thing))
        if type(thing) is FunctionType:
            if "join" in (used := _names_in(thing.__code__)):
                return True
            names |= used
            things += _named(used, thing.__globals__)
        elif is_a_class(thing):
            # A method may also set an attribute that is named.
            things += (
                each for name, each in members_of(thing).items() if name in names or _shares(each, names)
            )
        elif type(thing) is ModuleType:
            things += _named(names, vars(thing))
        else:
            things += [type(thing), *_named(names, attributes_of(thing))]
    return False


def _function_of(member: Any) -> Any:
    if type(member) is cached_property:
        return member.func
    return member.fget if type(member) is property else unwrapped(member)


def _shares(member: Any, names: set[str]) -> bool:
    used = _names_in(member.__code__) if type(member) is FunctionType else set()
    return "join" in used and not used.isdisjoint(names)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _named(names: set[str], among: Mapping[str, Any]) -> list[Any]:
    return [among[name] for name in sorted(names) if name in among]


def _is_the_apps(thing: Any) -> bool:
    if type(thing) is ModuleType:
        return is_the_apps(thing.__name__)
    return is_the_apps(
        (thing if type(thing) is FunctionType or is_a_class(thing) else type(thing)).__module__
    )
