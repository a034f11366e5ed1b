"""Finds the words in Latin letters that a handler may have filled into its error as a name."""

import re
from collections.abc import Collection, Iterator

from bustriage.redaction.identifiers import FILE_EXTENSION, is_id
from bustriage.redaction.names import AFTER_AN_ESCAPE, PERSON, name_spans
from bustriage.redaction.values.own_wording import is_own_key
from bustriage.redaction.values.spelling import (
    LATIN,
    MAYBE_GARBLED,
    NOT_LATIN,
    NOT_PLAIN,
    WESTERN_CODE_PAGES,
    readings,
)
from bustriage.redaction.vocabulary import is_common, is_ordinary, is_plain, words_in

# Not a part of a name in a program.
_WHOLE_WORD = re.compile(rf"(?:(?<![\w.-])|{AFTER_AN_ESCAPE}){LATIN}{{3,}}+(?!\w|\.\w)")
# As a database's error has it.
_QUOTES_ITS_NAME = re.compile(r"""(?i)\b(?:column|table|relation|constraint|index|field)(?: name)? ["'`]$""")
_FILE_NAME = re.compile(rf"(?<![\w.-])[\w.-]{{1,200}}?(?={FILE_EXTENSION}\b)")
_WORD = re.compile(rf"{LATIN}{{3,}}+")
# But a class of errors is never made from data.
_JOINED = re.compile(r"(?<![\w.-])(?:[a-z]++[A-Z]|[^\W_]++_)\w*+(?<!Error)(?<!Exception)")
# It has a capital, or follows a word for a person.
_NAME_LIKE_PART = re.compile(rf"(?:\b(?:{PERSON})_|(?![a-z]))({LATIN}(?:(?![A-Z]){LATIN}){{2,}}+)")
_CAPITALISED_RUN = re.compile(rf"\b[A-Z]{LATIN}++(?:[ -][A-Z]{LATIN}++)++")
_ACCENTED = re.compile(rf"(?![A-Za-z]){LATIN}")
_GOES_ON = re.compile(" [a-z]")


def latin_names(text: str, kept: Collection[str]) -> set[tuple[int, int]]:
    in_files = (each for file in _FILE_NAME.finditer(text) for each in _WORD.finditer(text, *file.span()))
    garbled = MAYBE_GARBLED.finditer(text) if NOT_PLAIN.search(text) else ()
    spans = {
        *(span for span in name_spans(text, kept) if not NOT_LATIN.search(text, *span)),
        *(each.span() for each in _WHOLE_WORD.finditer(text) if _is_a_name(each[0], kept)),
        *(each.span() for each in in_files if not _is_harmless(each[0], kept)),
        *_within_joined_names(text, kept),
        *(each.span() for each in garbled if _hides_an_accent(each[0])),
    }
    return {(start, end) for start, end in spans if not _QUOTES_ITS_NAME.search(text, start - 24, start)}


def filled_in(names: set[tuple[int, int]], left: str) -> Iterator[tuple[int, int]]:
    """`left` is the text with spaces in place of the app's own wording."""
    names = {(start, end) for start, end in names if _is_a_value(left, start, end)}
    yield from names
    # Beside a name, a common word with a capital is a part of it.
    starts = {start for start, _ in names}
    for run in _CAPITALISED_RUN.finditer(left):
        if starts.intersection(range(*run.span())):
            yield run.span()


def _within_joined_names(text: str, kept: Collection[str]) -> Iterator[tuple[int, int]]:
    for joined in _JOINED.finditer(text):
        parts = _NAME_LIKE_PART.finditer(text, *joined.span())
        spans = [each.span(1) for each in parts if each[1][1:].islower() and not is_ordinary(each[1])]
        if spans and not (joined[0] in kept or is_id(joined[0]) or is_own_key(joined[0])):
            yield from spans


def _is_a_name(word: str, kept: Collection[str]) -> bool:
    return word[0].isupper() and word[1].islower() and not _is_harmless(word, kept)


def _is_harmless(word: str, kept: Collection[str]) -> bool:
    return word in kept or is_plain(word) or any(map(is_common, words_in(word)))


def _hides_an_accent(token: str) -> bool:
    return any(each != token and _ACCENTED.search(each) for each in readings(token, WESTERN_CODE_PAGES))


def _is_a_value(left: str, start: int, end: int) -> bool:
    """Not if it is the app's, or an ordinary word that begins a sentence from elsewhere."""
    begins_a_sentence = not left[:start].rstrip()[-1:].isalnum() and _GOES_ON.match(left, end)
    return bool(word := left[start:end].strip()) and not (begins_a_sentence and is_ordinary(word))
