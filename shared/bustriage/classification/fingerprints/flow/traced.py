"""Collects the sentences, joins and strings that can get into an error's text."""

import ast
import re
import string
from collections import defaultdict
from collections.abc import Callable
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
from bustriage.classification.fingerprints.flow.frames import attributes_of, part_of
from bustriage.classification.fingerprints.flow.origins import Origin
from bustriage.classification.fingerprints.flow.reach import Expression, strings_in
from bustriage.classification.fingerprints.flow.received import received_strings
from bustriage.classification.fingerprints.flow.sentences import sentences_at
from bustriage.classification.fingerprints.flow.trace import Trace, separator_in
from bustriage.classification.fingerprints.flow.variables import Variable, key_in
from bustriage.classification.fingerprints.templates import templates_in
from bustriage.classification.fingerprints.wording_patterns import has_letters, may_be_in

_ENDS_AN_ITEM = re.compile(r"[;\n] ?\Z")
_CASES = ("lower", "upper", "title", "capitalize")

# From each place to those that are one step from it.
_Steps = defaultdict[object, list[object]]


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
    trace = Trace(raised)
    origins, passed_on_to, made_from = list[Origin](), _Steps(list), _Steps(list)
    for origin, earlier in trace.steps():
        origins.append(origin)
        for each in earlier:
            passed_on_to[each.place].append(origin.place)
            made_from[origin.place].append(each.place)
    recased = _reached_from([each for each in made_from if _changes_case(each)], made_from)
    explained = _reached_from(_explanations_among(passed_on_to), passed_on_to, _passes_on)
    lists = _reached_from([each for each in explained if separator_in(each)], passed_on_to, _passes_on)
    is_inner: dict[Expression, bool] = {}
    wording = list[object]()
    for origin in origins:
        place = origin.place
        fills = [each for each in made_from.get(place, ()) if each in explained]
        sentences = [_with_explanations(each, fills, lists) for each in _sentences_of(origin, text)]
        sentences += _in_other_cases(sentences) if place in recased else ()
        wording += [place] if _may_word(f"{raised.text} {text}", sentences) else ()
        held = trace.frames.value_of(place.name, place.scope) if isinstance(place, Variable) else None
        strings = strings_in(part_of(held, origin.part))
        found.sentences += sentences
        found.strings |= strings
        if origin.is_joined:
            found.items += sentences
            found.joined_strings |= strings
        if isinstance(place, Expression) and _separator_of(place):
            is_inner[place] = is_inner.get(place) or origin.is_joined
    found.joins += (
        Join(_separator_of(each), inner, each in explained, _names_in(each.node))
        for each, inner in is_inner.items()
    )
    found.received |= received_strings(raised, origins, _reached_from(wording, passed_on_to), trace.frames)
    kept = strings_in([each for each in attributes_of(raised.error).values() if type(each) in (list, tuple)])
    found.strings |= kept
    found.joined_strings |= kept


def _reached_from(
    places: list[object], steps: _Steps, allows: Callable[[object], bool] = bool
) -> set[object]:
    reached = set(places)
    # The list grows as it is read.
    for place in places:
        further = [each for each in steps.get(place, ()) if each not in reached and allows(each)]
        reached.update(further)
        places += further
    return reached


def _sentences_of(origin: Origin, text: str) -> list[Template]:
    if isinstance(origin.place, Expression):
        return [*sentences_at(origin.place.node, is_an_item=origin.is_an_item)]
    return [*templates_in(origin.place, text)] if isinstance(origin.place, str | string.Template) else []


def _may_word(text: str, sentences: list[Template]) -> bool:
    return any(has_letters(each.text) and may_be_in(each.text, text) for each in chain(*sentences))


def _name_of(place: object) -> str | None:
    return getattr(place.node, "id", None) if isinstance(place, Expression) else None


def _with_explanations(sentence: Template, fills: list[object], lists: set[object]) -> Template:
    """After a word, as in `f"no stock of {each}"`, one from a list of `failures` is still a value."""
    singles = {*map(_name_of, fills)}
    joined = {
        name
        for each in fills
        if each in lists and isinstance(each, Expression)
        for name in _names_in(each.node)
        if name
    }
    return tuple(
        each._replace(variable="error")
        if (each.variable in singles and is_punctuation(each.text[-2:]))
        or (each.variable in joined and not each.is_list)
        else each
        for each in sentence
    )


def _changes_case(place: object) -> bool:
    return isinstance(place, Expression) and getattr(place.node, "attr", "") in _CASES


def _in_other_cases(sentences: list[Template]) -> list[Template]:
    return [
        tuple(each._replace(text=getattr(each.text, case)()) for each in sentence)
        for sentence in sentences
        for case in _CASES
    ]


def _names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(getattr(each, "id", getattr(each, "attr", "")) for each in ast.walk(node))


def _separator_of(place: Expression) -> str:
    match place.node:
        # As in `text += f"no stock of {product}; "`.
        case ast.Constant(str(text)) | ast.JoinedStr([*_, ast.Constant(str(text))]):
            return "".join(_ENDS_AN_ITEM.findall(text))
    return separator_in(place) or ""


def _explanations_among(passed_on_to: _Steps) -> list[object]:
    places = [each for each in passed_on_to if explains(_field_of(each))]
    # A variable counts only if it is filled, and not if it is named `message`, which is often the input.
    filled = (
        each for place, later in passed_on_to.items() if isinstance(place, Expression) for each in later
    )
    return places + [each for each in filled if isinstance(each, Variable) and lists_explanations(each.name)]


def _passes_on(place: object) -> bool:
    """As it is: not a field of it, or a sentence around it."""
    sentences = sentences_at(place.node, is_an_item=False) if isinstance(place, Expression) else []
    has_words = any(WORD.search(each.text) for sentence in sentences for each in sentence)
    return not has_words and not _field_of(place)


def _field_of(place: object) -> str:
    """The key or attribute that it reads."""
    if not isinstance(place, Expression):
        return ""
    if isinstance(place.node, ast.Attribute):
        return "" if place.node in place.scope.source.called else place.node.attr
    # Of a pair, such as a number or key with its item, the explanation is the second.
    return "" if (key := key_in(place.node)) in (None, 1) else str(key)
