"""Reads the sentences that a piece of code puts together. Unlike source, bytecode is always there."""

import dis
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise, takewhile
from types import CodeType
from typing import NamedTuple

from bustriage.redaction.values.source_strings import PLACEHOLDER

# Such a string ends where a value begins. In Chinese, say, nothing marks that.
_LEAVES_ROOM = re.compile(r"^[^A-Za-z0-9_]|[^A-Za-z0-9_.]$")
_PLACEHOLDERS_NAME = re.compile(r"(?<![%!:])\b[^\W\d]\w*")
_SAY_NOTHING = frozenset(dir(str)) - {"title"} | {"get"}
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<genexpr>")
_GIVES_AN_ITEM = ("LIST_APPEND", "SET_ADD", "YIELD_VALUE")


class Wording(NamedTuple):
    text: str
    # The last name in the code between it and the next, such as `detail` of `reply["detail"]`, or
    # `reason_value` of `reason.value`.
    variable: str = ""
    # If a list is joined there: what stands between its items, and how they may be worded.
    separator: str = ""
    items: tuple["Template", ...] = ()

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
    assignments = _assignments(steps, _names_in(own))
    template, *assigned = (_with_items(_template_of(each), steps) for each in (own, *assignments))
    return Statement(template, assigned, _names_in(chain(own, *assignments)))


def _assignments(steps: list[dis.Instruction], names: list[str]) -> list[list[dis.Instruction]]:
    assignments: list[list[dis.Instruction]] = []
    for value, store in pairwise(steps):
        if store.opname.startswith("STORE") and not set(names).isdisjoint(_operands(store)[:1]):
            earlier = assignments[-1] if assignments and value.argrepr == "+=" else []
            assignments.append(earlier + _within(steps, _lines(store)[0], _lines(value)[1]))
    return assignments


def _additions(steps: list[dis.Instruction], name: str) -> Iterator[Iterable[dis.Instruction]]:
    for at, (holder, method) in enumerate(pairwise(steps)):
        if _names_in([holder])[-1:] == [name] and _names_in([method]) in (["append"], ["extend"], ["add"]):
            yield takewhile(lambda step: step.opname != "POP_TOP", steps[at + 2 :])


def _with_items(template: Template, steps: list[dis.Instruction]) -> Template:
    """Adds what the function puts into each list that the template joins."""

    def given_to(name: str) -> list[Template]:
        return [*map(_template_of, chain(_assignments(steps, [name]), _additions(steps, name)))]

    def completed(wording: Wording) -> Wording:
        # The list may have been joined in an earlier statement.
        earlier = (each[0] for each in given_to(wording.variable) if len(each) == 1)
        joined = next((each for each in chain([wording], earlier) if each.separator), None)
        if joined is None:
            return wording
        return wording._replace(separator=joined.separator, items=(*joined.items, *given_to(joined.variable)))

    return tuple(map(completed, template)) if "join" in _names_in(steps) else template


@lru_cache(maxsize=256)
def template_in(code: CodeType) -> Template:
    steps = list(_steps_of(code))
    return _with_items(_template_of(steps), steps)


def template_from(text: str) -> Template:
    names = [["", *_PLACEHOLDERS_NAME.findall(each)][-1] for each in PLACEHOLDER.findall(text)]
    return tuple(map(Wording, PLACEHOLDER.split(text), [*names, ""]))


def _template_of(steps: Iterable[dis.Instruction]) -> Template:
    wordings = [Wording("")]
    # The operations that end the text, so that what follows them is not filled into it.
    closing: tuple[str, ...] | None = ()
    previous = ""
    pairs = pairwise(steps)
    for step, following in pairs:
        is_key = previous == "get" or following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if step.opcode in dis.hasconst and isinstance(step.argval, str) and not is_key:
            if following.argval != "join":
                wordings += (pieces := template_from(step.argval))
                closing = ("BUILD_STRING", "BINARY_OP", *(("CALL",) if len(pieces) > 1 else ()))
            elif closing is not None:
                wordings[-1] = wordings[-1]._replace(separator=step.argval)
        elif closing is not None and step.opname == "FOR_ITER" and wordings[-1].separator:
            item = _template_of(_rest_of_the_item(pairs))
            # With no wording of its own, an item is known by its variable.
            variable = item[0].variable if len(item) == 1 else wordings[-1].variable
            wordings[-1] = wordings[-1]._replace(variable=variable, items=(item,))
        elif closing is not None and step.opname.startswith(closing) and step.argrepr != "[]":
            closing = None
        elif closing is not None:
            for name in _names_in([step]):
                if not name[:1].isupper() and name not in _SAY_NOTHING:
                    whose = f"{previous}_" if name in ("name", "value") and "ATTR" in step.opname else ""
                    wordings[-1] = wordings[-1]._replace(variable=whose + name)
        previous = "".join(_names_in([step])[-1:])
    return tuple(wordings)


def _rest_of_the_item(pairs: Iterator[tuple[dis.Instruction, dis.Instruction]]) -> Iterator[dis.Instruction]:
    for step, _ in pairs:
        yield step
        if step.opname in _GIVES_AN_ITEM:
            return


def _steps_of(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of its comprehensions, of which some are compiled apart, by the version of Python."""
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
