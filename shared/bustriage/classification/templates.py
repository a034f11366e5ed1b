"""Reads, from the app's bytecode, the sentences that may have worded an error."""

import dis
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from bustriage.classification.errors import Place
from bustriage.classification.findings import Raised, is_library
from bustriage.redaction.values.source_strings import PLACEHOLDER

# Such a string ends where a value begins. In Chinese, say, nothing marks that.
_LEAVES_ROOM = re.compile(r"^[^A-Za-z0-9_]|[^A-Za-z0-9_.]$")
_STRING_METHODS = frozenset(dir(str)) - {"title"}


class Wording(NamedTuple):
    text: str
    # The last name in the code between it and the next, such as `detail` of `reply["detail"]`.
    variable: str = ""

    @property
    def leaves_room(self) -> bool:
        return bool(_LEAVES_ROOM.search(self.text))


Template = tuple[Wording, ...]


def templates_of(raised: Raised) -> Iterator[Template]:
    """Where the app raised it, where it made it, and in its class."""
    own = raised.application_frames()[-1:]
    if own and own[0] == raised.frames()[-1]:
        yield from _templates_at(own[0][0].f_code, own[0][1], "RAISE_VARARGS")
    if isinstance(place := raised.get("_made_at"), Place):
        yield from _templates_at(place.code, place.line, "CALL")
    for name in ("__init__", "__str__"):
        method = getattr(type(raised.error), name)
        if hasattr(method, "__code__") and _is_the_apps(method.__module__):
            yield _template_in(method.__code__)


def _is_the_apps(module: object) -> bool:
    return isinstance(module, str) and not (module.startswith("bustriage.") or is_library(module))


@lru_cache(maxsize=256)
def _templates_at(code: CodeType, line: int, operation: str) -> list[Template]:
    """The statement's own, and those that are assigned to a variable that it uses."""
    steps = list(dis.get_instructions(code))
    ends = [
        _lines(step)[1] for step in steps if step.opname.startswith(operation) and _lines(step)[0] == line
    ]
    statement = _within(steps, line, max(ends, default=0))
    used = {name for step in statement if "LOAD" in step.opname for name in _operands(step)}
    assigned = (
        _template_of(_within(steps, _lines(store)[0], _lines(value)[1]))
        for value, store in pairwise(steps)
        if store.opname.startswith("STORE") and used.intersection(_operands(store)[:1])
    )
    return [_template_of(statement), *(each for each in assigned if any(one.leaves_room for one in each))]


@lru_cache(maxsize=256)
def _template_in(code: CodeType) -> Template:
    return _template_of(dis.get_instructions(code))


def _template_of(steps: Iterable[dis.Instruction]) -> Template:
    wordings, is_in_the_text = [Wording("")], True
    for step, following in pairwise(steps):
        is_key = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if step.opcode in dis.hasconst and isinstance(step.argval, str) and not is_key:
            wordings += map(Wording, PLACEHOLDER.split(step.argval))
            is_in_the_text = True
        elif step.opname in ("BUILD_STRING", "BINARY_OP") and step.argrepr != "[]":
            is_in_the_text = False
        elif is_in_the_text and "LOAD" in step.opname:
            for name in _operands(step):
                if not name[:1].isupper() and name not in _STRING_METHODS:
                    wordings[-1] = wordings[-1]._replace(variable=name)
    return tuple(wordings)


def _operands(step: dis.Instruction) -> list[str]:
    # From Python 3.13 on, one step may name two variables.
    operands = step.argval if "FAST" in step.opname and isinstance(step.argval, tuple) else [step.argval]
    return [each for each in operands if isinstance(each, str)]


def _within(steps: list[dis.Instruction], first: int, last: int) -> list[dis.Instruction]:
    return [step for step in steps if first <= _lines(step)[0] <= last]


def _lines(step: dis.Instruction) -> tuple[int, int]:
    at = step.positions or dis.Positions()
    return at.lineno or -1, at.end_lineno or -1
