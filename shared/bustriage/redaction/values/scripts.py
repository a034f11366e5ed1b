"""Finds what may be a message's text, put into Latin letters or garbled."""

import re
from collections.abc import Collection, Iterator

from bustriage.redaction.names import name_spans
from bustriage.redaction.values.spelling import CODE_PAGES, MAYBE_GARBLED, NOT_LATIN, UNREADABLE, readings

_EAST_ASIAN = re.compile(r"[\u1100-\u11ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f]")
# No Chinese, Japanese or Korean syllable is spelt so.
_NOT_EAST_ASIAN = re.compile(r"(?i)c(?![aehiu]|ong|ou)|[bdf][lr]|tr|s[cpt]|[bdfsvxz]$")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")


class OtherScripts:
    def __init__(self, body: bytes) -> None:
        text = body.decode(errors="replace")
        # Text in a code page that is not Latin has whole words that UTF-8 cannot read.
        self._has_alphabet = UNREADABLE * 3 in text and not _CONTROL.search(text)
        self._has_syllables = False
        in_a_code_page = body if UNREADABLE in text else b""
        self._letters = _special_letters(in_a_code_page.decode("cp1252", errors="ignore"))

    def add(self, value: str, *, is_personal: bool) -> None:
        self._letters |= _special_letters(value)
        letters = NOT_LATIN.findall(value)
        # Binary data reads as a few such letters by chance.
        is_text = len(letters) > 1 and UNREADABLE not in value and not _CONTROL.search(value)
        if letters and (is_personal or is_text):
            self._has_syllables = True
            self._has_alphabet |= not all(map(_EAST_ASIAN.match, letters))

    def spans(self, text: str, kept: Collection[str]) -> Iterator[tuple[int, int]]:
        """There are too many ways to spell a name, so any that could be one of the message's counts."""
        for start, end in name_spans(text, kept) if self._has_syllables or self._has_alphabet else ():
            name = text[start:end]
            if not NOT_LATIN.search(name) and (self._has_alphabet or not _NOT_EAST_ASIAN.search(name)):
                yield start, end
        if self._letters:
            yield from (token.span() for token in MAYBE_GARBLED.finditer(text) if self._is_garbled(token[0]))

    def _is_garbled(self, token: str) -> bool:
        """Whether it gives one of the message's letters, once it is read as it was meant."""
        return not self._letters.isdisjoint("".join(readings(token, CODE_PAGES)).lower())


def _special_letters(text: str) -> set[str]:
    return {letter for letter in set(text.lower()) if letter.isalpha() and not letter.isascii()}
