"""Reads the sentences that a piece of code puts together. Unlike source, bytecode is always there."""

import dis
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from types import CodeType
from typing import NamedTuple

from bustriage.redaction.values.source_strings import PLACEHOLDER

# Such a string ends where a value begins. In Chinese, say, nothing marks that.
_LEAVES_ROOM = re.compile(r"^[^A-Za-z0-9_]|[^A-Za-z0-9_.]$")
_PLACEHOLDERS_NAME = re.compile(r"(?<![%!:])\b[^\W\d]\w*")
_SAY_NOTHING = frozenset(dir(str)) - {"title"} | {"get"}
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<genexpr>")
_ENDS_AN_ITEM = ("LIST_APPEND", "SET_ADD", "YIELD_VALUE")


class Wording(NamedTuple):
    text: str
    # The last name in the code between it and the next, such as `detail` of `reply["detail"]`, or
    # `reason_value` of `reason.value`.
    variable: str = ""
    # A list is joined there, by this separator if the code spells it out.
    is_list: bool = False
    separator: str = ""

    @property
    def leaves_room(self) -> bool:
        return bool(_LEAVES_ROOM.search(self.text))


Template = tuple[Wording, ...]


class Statement(NamedTuple):
    template: Template
    # What its function assigns to the variables that it uses.
    assigned: list[Template]
    names: list[str]


@lru_cache(maxsize=256)
def statement_at(code: CodeType, line: int, operation: str) -> Statement:
    """It is empty unless it has that operation."""
    steps = list(_steps_of(code))
    ends = [
        _lines(each)[1] for each in steps if each.opname.startswith(operation) and _lines(each)[0] == line
    ]
    own = _within(steps, line, max(ends, default=0))
    used = _names_in(own)
    assignments: list[list[dis.Instruction]] = []
    for value, store in pairwise(steps):
        if store.opname.startswith("STORE") and not set(used).isdisjoint(_operands(store)[:1]):
            earlier = assignments[-1] if assignments and value.argrepr == "+=" else []
            assignments.append(earlier + _within(steps, _lines(store)[0], _lines(value)[1]))
    return Statement(
        _template_of(own), [*map(_template_of, assignments)], _names_in(chain(own, *assignments))
    )


@lru_cache(maxsize=256)
def template_in(code: CodeType) -> Template:
    return _template_of(_steps_of(code))


def template_from(text: str) -> Template:
    names = [["", *_PLACEHOLDERS_NAME.findall(each)][-1] for each in PLACEHOLDER.findall(text)]
    return tuple(map(Wording, PLACEHOLDER.split(text), [*names, ""]))


def _template_of(steps: Iterable[dis.Instruction]) -> Template:
    wordings = [Wording("")]
    # The operations that end the text, so that what follows them is not filled into it.
    closing: tuple[str, ...] | None = ()
    previous = separator = ""
    for step, following in pairwise(steps):
        is_key = previous == "get" or following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        is_a_format = following.opname in ("FORMAT_VALUE", "FORMAT_WITH_SPEC")
        if step.opcode in dis.hasconst and isinstance(step.argval, str) and not (is_key or is_a_format):
            if following.argval == "join":
                separator = step.argval
            else:
                wordings += (pieces := template_from(step.argval))
                closing = ("BUILD_STRING", "BINARY_OP", *(("CALL",) if len(pieces) > 1 else ()))
        elif _names_in([step]) == ["join"] and previous != "path":
            # A wording that ends in a space still waits for its value.
            if closing is None and (wordings[-1].variable or not wordings[-1].text.endswith(" ")):
                wordings.append(Wording(""))
            wordings[-1] = wordings[-1]._replace(is_list=True, separator=wordings[-1].separator or separator)
            separator = ""
            closing = ("BUILD_STRING", "BINARY_OP", *_ENDS_AN_ITEM)
        elif closing is not None and step.opname.startswith(closing) and step.argrepr != "[]":
            closing = None
        elif closing is not None:
            for name in _names_in([step]):
                if not name[:1].isupper() and name not in _SAY_NOTHING:
                    whose = f"{previous}_" if name in ("name", "value") and "ATTR" in step.opname else ""
                    wordings[-1] = wordings[-1]._replace(variable=whose + name)
        previous = "".join(_names_in([step])[-1:])
    return tuple(wordings)


def _steps_of(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of its comprehensions, some of which are compiled apart, by the version of Python."""
    for step in dis.get_instructions(code):
        is_inner = isinstance(step.argval, CodeType) and step.argval.co_name in _COMPREHENSIONS
        yield from _steps_of(step.argval) if is_inner else [step]


def _names_in(steps: Iterable[dis.Instruction]) -> list[str]:
    return [name for step in steps if "LOAD" in step.opname for name in _operands(step)]


def _operands(step: dis.Instruction) -> list[str]:
    # From Python 3.13 on, one step may name two variables.
    operands = step.argval if "FAST" in step.opname and isinstance(step.argval, tuple) else [step.argval]
    return [each for each in operands if isinstance(each, str)]


def _within(steps: list[dis.Instruction], first: int, last: int) -> list[dis.Instruction]:
    return [step for step in steps if first <= _lines(step)[0] <= last]


def _lines(step: dis.Instruction) -> tuple[int, int]:
    at = step.positions or dis.Positions()
    return at.lineno or -1, at.end_lineno or -1
