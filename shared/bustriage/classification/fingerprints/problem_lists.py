"""Takes the values out of an error that joins several of the app's sentences."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from bustriage.classification.fingerprints.bytecode import Template, Wording
from bustriage.classification.fingerprints.explanations import explains, without_data
from bustriage.classification.fingerprints.flow.traced import Traced
from bustriage.classification.fingerprints.held_strings import spans_of
from bustriage.classification.fingerprints.wording_patterns import has_letters, may_be_in, patterns_of

_HOW_MANY_MORE = re.compile(r"(?i)(?:\band |\+ ?)\d+ (?:more|others?)\b(?: \w+)?\W*$")
_PLURAL = re.compile(r"(?<=[a-z]{3})s\b")
_LETTERS = re.compile(r"[^\W\d_]+")
_LINKS = frozenset(["and", "or"])


class _Phrase(NamedTuple):
    wording: Wording
    # Names the variable, if its sentence starts with a value.
    opening: Wording | None = None
    is_last: bool = True
    # The wording before it, in its sentence, may be taken for one.
    follows_a_name: bool = False
    # Wordings of its sentence that redaction has taken for names.
    masked: tuple[str, ...] = ()


def list_in(templates: Iterable[Template]) -> Wording | None:
    """Where one of them takes a list, or an item that ends with its separator."""
    lists = (
        wording
        for template in templates
        for wording in template
        if wording.is_list
        or wording.variable in ("errors", "problems")
        or (wording is template[-1] and wording.text in ("; ", "\n"))
    )
    return next(lists, None)


def list_behind(text: str, traced: Traced) -> Wording | None:
    """Where it is joined, if it has explanations or the text has one of its sentences."""
    if not traced.joins:
        return None
    join = traced.joins[0]
    worded = (each for each in traced.items if _words_of(each) - _LINKS)
    if join.has_explanations or any(_phrases_of(each, text, "", Wording("")) for each in worded):
        return Wording("", is_list=True, separator=join.separator)
    return None


def kinds_of_problem(
    text: str, unredacted: str, received: set[str], traced: Traced, joined: Wording
) -> str | None:
    """A line for each sentence and explanation. `joined` is what precedes the list."""

    def renamed(wording: Wording) -> Wording:
        alike = [each for each in traced.joins if wording.separator in ("", each.separator)]
        joins = [each for each in alike if wording.variable in each.names] or alike
        explains_anyway = wording.is_list and joins and joins[0].has_explanations
        return wording._replace(variable="problems") if explains_anyway else wording

    text, joined = _HOW_MANY_MORE.sub("", text), renamed(joined)
    telling = dict.fromkeys(filter(_is_telling, traced.sentences))
    sentences = [_phrases_of(tuple(map(renamed, each)), text, unredacted, joined) for each in telling]
    phrases: dict[str, _Phrase] = {}
    for phrase in chain(*sentences):
        phrases.setdefault(phrase.wording.text, phrase)
    found = [*_scan(text, phrases.values(), received)]
    if not found and not explains(joined.variable):
        return None
    # The code may change the case of a sentence, and of the first in the list otherwise than of the rest.
    spelling = {each.text.lower(): each.text for each in reversed([*chain(*telling)])}
    kinds = [
        " ".join(sorted({_PLURAL.sub("", spelling[each.lower()].strip()) for each in wordings}))
        for wordings in _wordings_by_sentence(found, sentences, text)
    ]
    # A long list has been cut, perhaps within a sentence.
    if text.endswith("…"):
        ends = [each.start() for each in re.finditer("\n", text)]
        repeats = len(found) > len({phrase for phrase, _, _ in found})
        if found and (repeats or ends) and found[-1][2] > max(ends, default=0):
            kinds.pop()
        text = text[: max([*ends, found[-1][2]] if repeats else ends, default=None)]
    edge = _Phrase(Wording(""))
    for (before, _, start), (after, end, _) in pairwise([(edge, 0, 0), *found, (edge, len(text), 0)]):
        kinds += (
            each for piece in _between(text[start:end], before, after, joined) for each in piece.split(", ")
        )
    # What is put before it, such as the error's class, then has a line of its own.
    return "".join(f"\n{' '.join(each.split())}" for each in sorted(set(kinds)))


def _wordings_by_sentence(
    found: list[tuple[_Phrase, int, int]], sentences: list[list[_Phrase]], text: str
) -> list[list[str]]:
    rows: list[list[str]] = []
    in_a_row = {(one.wording.text, other.wording.text) for each in sentences for one, other in pairwise(each)}
    before, reached = "", 0
    for phrase, start, end in found:
        if (before, phrase.wording.text) not in in_a_row or "\n" in text[reached:start]:
            rows.append([])
        rows[-1].append(phrase.wording.text)
        before, reached = phrase.wording.text, end
    # A mask may have taken a wording from one item, and a list stands between those of its sentence.
    wholes = [
        [text for each in sentence for text in (each.wording.text, *each.masked)] for sentence in sentences
    ]
    return [min((each for each in wholes if {*row} <= {*each}), key=len, default=row) for row in rows]


def _is_telling(sentence: Template) -> bool:
    """Not one that only links two items."""
    words = _words_of(sentence)
    return bool(words - _LINKS) if words else sum(bool(each.variable) for each in sentence) > 1


def _words_of(sentence: Template) -> set[str]:
    return {word for each in sentence for word in _LETTERS.findall(each.text)}


def _phrases_of(sentence: Template, text: str, unredacted: str, joined: Wording) -> list[_Phrase]:
    """Nothing, unless the text has the whole sentence."""
    # A lone "s" makes a plural, and a lone ";" ends an item.
    wordings = [each for each in sentence if each.text.strip() not in ("", "s", ";")]
    masked = tuple(each.text for each in wordings if _is_masked(each, text, unredacted))
    wordings = [each for each in wordings if each.text not in masked]
    if not wordings or not all(_is_in(each, text) for each in wordings):
        return []
    values_first = [each for each in sentence[: sentence.index(wordings[0])] if each.variable]
    opening = values_first[-1] if values_first else Wording("")
    has_an_opening = (values_first or wordings[0].text.startswith(" ")) and not opening.is_list
    phrases = [_Phrase(each, is_last=each.is_list and each.text == joined.text) for each in wordings[:-1]]
    last = wordings[-1]
    # A placeholder may have no name.
    if last is not sentence[-1] and not last.variable:
        last = last._replace(variable=sentence[-1].variable or "data")
    first, *rest = [*phrases, _Phrase(last, masked=masked)]
    if rest and _LETTERS.search(first.wording.text) and may_be_in(first.wording.text, ""):
        rest[0] = rest[0]._replace(follows_a_name=True)
    return [first._replace(opening=opening) if has_an_opening else first, *rest]


def _is_masked(wording: Wording, text: str, unredacted: str) -> bool:
    """Only if it has no word that redaction leaves, since a long text is also cut."""
    return wording.text in unredacted and may_be_in(wording.text, "") and not _is_in(wording, text)


def _is_in(wording: Wording, text: str) -> bool:
    return may_be_in(wording.text, text) and bool(_pattern_of(wording).search(text))


def _pattern_of(wording: Wording) -> re.Pattern[str]:
    whole, masked = patterns_of(wording.text)
    # One that a mask alone would match is found anywhere.
    return whole if masked.search("[] ") else masked


def _scan(text: str, phrases: Iterable[_Phrase], received: set[str]) -> Iterator[tuple[_Phrase, int, int]]:
    """From left to right, but not within what was received. Of two that start together, the longer wins."""
    spans = {at: range(*span) for span in spans_of(received, text) for at in range(*span)}
    found = ((each, *at.span()) for each in phrases for at in _pattern_of(each.wording).finditer(text))
    reached = 0
    for phrase, start, end in sorted(found, key=lambda each: (each[1], -each[2])):
        span, words = spans.get(start, range(0)), text[start:end].strip()
        if end <= span.stop and len(words) < len(span) and has_letters(words):
            continue
        # Two wordings may share the space between them.
        if start >= reached or text[start:reached].isspace():
            yield phrase, max(start, reached), end
            reached = end


def _between(gap: str, before: _Phrase, after: _Phrase, an_item: Wording) -> Iterator[str]:
    """It may hold the end of one sentence, items that the app did not word, and the start of the next."""
    wording, following = before.wording, after.wording.text
    if not before.is_last:
        yield without_data(gap, wording, following)
        return
    items = [each.strip(" ,;|•") for each in gap.split("\n")]
    if after.opening:
        yield without_data(items.pop(), after.opening, following)
    # One mask may have taken the start of the next sentence and a part of its value.
    elif after.follows_a_name and items[-1].startswith("[]"):
        items.pop()
    if items and wording.variable:
        an_item = wording if explains(wording.variable) else an_item
        yield without_data(items.pop(0), wording, "")
    yield from (without_data(item, an_item, following) for item in items)
