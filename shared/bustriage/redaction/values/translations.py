"""Finds what may be a name from the message, put into another language or script."""

import re
from collections.abc import Iterator

from bustriage.redaction.names import UNSPACED, unlisted_spans
from bustriage.redaction.values.known_values import KnownValues
from bustriage.redaction.values.latin_names import filled_in, latin_names
from bustriage.redaction.values.own_wording import is_own_key, own_wording
from bustriage.redaction.values.spelling import (
    LATIN,
    MAYBE_GARBLED,
    NOT_LATIN,
    NOT_PLAIN,
    WESTERN_CODE_PAGES,
    readings,
)
from bustriage.redaction.vocabulary import is_common, is_ordinary

# Accents, and the vowel signs of the scripts from Hebrew to Burmese.
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u109f"
_LETTER = rf"(?![{UNSPACED}]){NOT_LATIN.pattern}"
_SPACED_WORD = re.compile(rf"{_LETTER}(?:{_LETTER}|[{_MARKS}])++")
_MISSING_KEY = re.compile(rf"'{LATIN}++'")
_WITHIN_A_WORD = re.compile(rf"(?<={LATIN}){LATIN}")


def translation_spans(text: str, known: KnownValues, *, is_stated: bool) -> Iterator[tuple[int, int]]:
    """There are too many ways to spell a name, so any word counts that is neither listed nor the app's.

    Latin letters count only in what the handler `is_stated`, since other text has lost such words already.
    A KeyError's has not.
    """
    if NOT_PLAIN.search(text):
        yield from (token.span() for token in MAYBE_GARBLED.finditer(text) if _hides_a_script(token[0]))
    is_a_key = not is_stated and _MISSING_KEY.fullmatch(text)
    names = latin_names(text, known.harmless) if is_stated or is_a_key else set()
    if names and is_a_key and is_own_key(text[1:-1]):
        return
    if names or (not text.isascii() and any(_unlisted(text))):
        left = _without_own_wording(text, known)
        yield from _unlisted(left)
        yield from filled_in(names, left)


def _hides_a_script(token: str) -> bool:
    """Whether it gives two letters that are not Latin, once it is read as it was meant."""
    return any(len(NOT_LATIN.findall(each)) > 1 for each in readings(token, WESTERN_CODE_PAGES))


def _without_own_wording(text: str, known: KnownValues) -> str:
    # A piece may begin or end with a space that the text has lost.
    left = list(text := f" {text} ")
    for piece in set(own_wording(text, known.may_be_a_name)):
        for found in re.finditer(re.escape(piece), text):
            start, end = found.span()
            if not (_WITHIN_A_WORD.match(text, start) or _WITHIN_A_WORD.match(text, end)):
                left[start:end] = " " * len(piece)
    return "".join(left[1:-1])


def _unlisted(text: str) -> Iterator[tuple[int, int]]:
    yield from unlisted_spans(text)
    for found in _SPACED_WORD.finditer(text):
        # With a capital, an ordinary word may still be a name.
        is_listed = is_common if found[0].istitle() and found.start() else is_ordinary
        if not is_listed(found[0]):
            yield found.span()
