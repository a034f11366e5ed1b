"""Finds the words in Latin letters that a handler may have filled into its error as a name."""

import re
from collections.abc import Collection, Iterator

from bustriage.redaction.names import name_spans, names_a_thing
from bustriage.redaction.values.spelling import (
    LATIN,
    MAYBE_GARBLED,
    NOT_LATIN,
    WESTERN_CODE_PAGES,
    readings,
)
from bustriage.redaction.vocabulary import is_common, is_ordinary, words_in

# Joined too, but not as a part of a name in a program.
_CAPITALISED = re.compile(r"(?<![\w.-])(?:[A-Z][a-z]{2,}+){1,3}+(?!\w|\.\w)")
_CAPITALISED_RUN = re.compile(rf"\b[A-Z]{LATIN}++(?:[ -][A-Z]{LATIN}++)++")
_ACCENTED = re.compile(rf"(?![A-Za-z]){LATIN}")
_NO_QUOTES = str.maketrans("\"'`", "   ")
_GOES_ON = re.compile(" [a-z]")


def latin_names(text: str, kept: Collection[str]) -> set[tuple[int, int]]:
    bare = text.translate(_NO_QUOTES)
    return {
        *(span for span in name_spans(text, kept) if not NOT_LATIN.search(text, *span)),
        *(each.span() for each in _CAPITALISED.finditer(bare) if _is_a_name(each, kept)),
        *(each.span() for each in MAYBE_GARBLED.finditer(text) if _hides_an_accent(each[0])),
    }


def filled_in(names: set[tuple[int, int]], left: str) -> Iterator[tuple[int, int]]:
    """`left` is the text with spaces in place of the app's own wording."""
    names = {(start, end) for start, end in names if _is_a_value(left, start, end)}
    yield from names
    # Beside a name, a common word with a capital is a part of it.
    starts = {start for start, _ in names}
    for run in _CAPITALISED_RUN.finditer(left):
        if starts.intersection(range(*run.span())):
            yield run.span()


def _is_a_name(found: re.Match[str], kept: Collection[str]) -> bool:
    is_harmless = found[0] in kept or any(map(is_common, [found[0], *words_in(found[0])]))
    return not (is_harmless or names_a_thing(found.string, *found.span()))


def _hides_an_accent(token: str) -> bool:
    return any(each != token and _ACCENTED.search(each) for each in readings(token, WESTERN_CODE_PAGES))


def _is_a_value(left: str, start: int, end: int) -> bool:
    """Not if it is the app's, or an ordinary word that begins a sentence from elsewhere."""
    begins_a_sentence = not left[:start].rstrip()[-1:].isalnum() and _GOES_ON.match(left, end)
    return bool(word := left[start:end].strip()) and not (begins_a_sentence and is_ordinary(word))
