"""Collects the sentences, joins and strings that can get into an error's text."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.bytecode import Template
from bustriage.classification.fingerprints.explanations import (
    WORD,
    explains,
    is_punctuation,
    lists_explanations,
)
from bustriage.classification.fingerprints.flow.cells import Cell
from bustriage.classification.fingerprints.flow.live import attributes_of, strings_in
from bustriage.classification.fingerprints.flow.received import received_strings
from bustriage.classification.fingerprints.flow.sentences import sentences_at
from bustriage.classification.fingerprints.flow.trace import Origin, origins_of
from bustriage.classification.fingerprints.templates import templates_in
from bustriage.classification.fingerprints.wording_patterns import has_letters, may_be_in

_ENDS_AN_ITEM = re.compile(r"[;\n] ?\Z")
_CASES = ("lower", "upper", "title", "capitalize")

# From each cell to those that are one step from it.
_Steps = Mapping[Cell, Iterable[Cell]]


class Join(NamedTuple):
    separator: str
    # It makes an item of another list.
    is_inner: bool
    # Its items come from something like `reply["detail"]` or `errors`, whatever its own list is named.
    has_explanations: bool
    # The names in its code.
    names: frozenset[str]


@dataclass
class Traced:
    # The nearest first, as are the joins.
    sentences: list[Template] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    # The sentences that go into one.
    items: list[Template] = field(default_factory=list)
    # What the variables on the way hold, and of that what has gone into a `join`.
    strings: set[str] = field(default_factory=set)
    joined_strings: set[str] = field(default_factory=set)
    # Those that none of the sentences has made.
    received: set[str] = field(default_factory=set)


def traced(errors: list[Raised], text: str) -> Traced:
    found = Traced()
    for raised in errors:
        # Code that cannot be read must not cost the error its category.
        with suppress(Exception):
            _trace(raised, text, found)
    return found


def _trace(raised: Raised, text: str, found: Traced) -> None:
    origins = origins_of(raised)
    made_from = {each.cell: each.cell.sources for each in origins}
    passed_on_to = defaultdict[Cell, list[Cell]](list)
    for cell in made_from:
        for source in cell.sources:
            passed_on_to[source].append(cell)
    recased = _reached_from(filter(_changes_case, made_from), made_from)
    explained = _reached_from(filter(_explains, made_from), passed_on_to, _passes_on)
    lists = _reached_from((each for each in explained if each.separator), passed_on_to, _passes_on)
    wording = list[Cell]()
    for origin in origins:
        cell = origin.cell
        fills = [each for each in cell.sources if each in explained]
        sentences = [_with_explanations(each, fills, lists) for each in _sentences_of(origin, text)]
        sentences += _in_other_cases(sentences) if cell in recased else ()
        wording += [cell] if _may_word(sentences, text, raised.text) else ()
        strings = {each for each in cell.held if type(each) is str} | strings_in(cell.last_value)
        found.sentences += sentences
        found.strings |= strings
        if origin.is_joined:
            found.items += sentences
            found.joined_strings |= strings
    found.joins += _joins_among(origins, explained)
    found.received |= received_strings(raised, made_from, _reached_from(wording, passed_on_to))
    kept = strings_in([each for each in attributes_of(raised.error).values() if type(each) in (list, tuple)])
    found.strings |= kept
    found.joined_strings |= kept


def _reached_from(starts: Iterable[Cell], steps: _Steps, allows: Callable[[Cell], bool] = bool) -> set[Cell]:
    cells = [*starts]
    reached = {*cells}
    # The list grows as it is read.
    for cell in cells:
        further = [each for each in steps.get(cell, ()) if each not in reached and allows(each)]
        reached.update(further)
        cells += further
    return reached


def _joins_among(origins: list[Origin], explained: set[Cell]) -> list[Join]:
    """One for each place in the code."""
    joins: dict[ast.AST, Join] = {}
    # A real `join` comes before a text that only ends like an item.
    for cell, _, is_joined, _ in sorted(origins, key=lambda each: not each.cell.separator):
        if cell.node and (separator := _separator_of(cell)):
            _, is_inner, has_explanations, _ = joins.get(cell.node, (None, False, False, None))
            is_inner, has_explanations = is_inner or is_joined, has_explanations or cell in explained
            joins[cell.node] = Join(separator, is_inner, has_explanations, _names_in(cell.node))
    return [*joins.values()]


def _separator_of(cell: Cell) -> str:
    match cell.node:
        # As in `text += f"no stock of {product}; "`.
        case ast.Constant(str(text)) | ast.JoinedStr([*_, ast.Constant(str(text))]):
            return "".join(_ENDS_AN_ITEM.findall(text))
    cells = [cell.separator] if cell.separator else []
    # The list grows as it is read.
    for each in cells:
        values = [*each.held, each.node.value if isinstance(each.node, ast.Constant) else None]
        if texts := [value for value in values if type(value) is str]:
            return texts[0]
        cells += (source for source, is_same in each.sources.items() if is_same and source not in cells)
    return ""


def _sentences_of(origin: Origin, text: str) -> list[Template]:
    node, templates = origin.cell.node, origin.cell.held if origin.is_a_template else ()
    own = sentences_at(node, is_an_item=origin.is_an_item) if node else []
    return [*own, *(each for template in templates for each in templates_in(template, text))]


def _may_word(sentences: list[Template], *texts: str) -> bool:
    wordings = [each.text for each in chain(*sentences) if has_letters(each.text)]
    return any(may_be_in(wording, text) for wording in wordings for text in texts)


def _with_explanations(sentence: Template, fills: list[Cell], lists: set[Cell]) -> Template:
    """After a word, as in `f"no stock of {each}"`, one from a list of `failures` is still a value."""
    singles = {each.name for each in fills} - {""}
    joined = {
        name
        for each in lists.intersection(fills)
        for name in (_names_in(each.node) if each.node else [each.name])
    } - {""}
    return tuple(
        each._replace(variable="error")
        if (each.variable in singles and is_punctuation(each.text[-2:]))
        or (each.variable in joined and not each.is_list)
        else each
        for each in sentence
    )


def _changes_case(cell: Cell) -> bool:
    return isinstance(cell.node, ast.Call) and getattr(cell.node.func, "attr", "") in _CASES


def _in_other_cases(sentences: list[Template]) -> list[Template]:
    return [
        tuple(each._replace(text=getattr(each.text, case)()) for each in sentence)
        for sentence in sentences
        for case in _CASES
    ]


def _names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(getattr(each, "id", getattr(each, "attr", "")) for each in ast.walk(node))


def _explains(cell: Cell) -> bool:
    """A variable counts only if it is filled, and not if it is named `message`, which is often the input."""
    return explains(_field_of(cell)) or (lists_explanations(cell.name) and bool(cell.sources))


def _passes_on(cell: Cell) -> bool:
    """As it is: not a field of it, or a sentence around it."""
    sentences = sentences_at(cell.node, is_an_item=False) if cell.node else []
    return not _field_of(cell) and not any(WORD.search(each.text) for each in chain(*sentences))


def _field_of(cell: Cell) -> str:
    # Of a pair, such as a number or key with its item, the explanation is the second.
    return "" if cell.key in (None, 1) else str(cell.key)
