"""Splits text into words, in any script and with any escapes."""

import re

from bustriage.redaction.values.spelling import folded, in_ascii, in_usual_width, unicode_escapes_undone

ONE_CHARACTER_WORDS = r"\u3040-\u30ff\u3400-\u9fff"
# Accents, and the vowel signs of India's scripts.
_MARKS = r"\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\x[89a-f][0-9a-f]|%[89A-Fa-f][0-9A-Fa-f]"
# The first two alternatives are separators, which must not be read as the start of a word.
WORD = re.compile(
    rf"%[0-7][0-9A-Fa-f]|\\[nrt]|((?:[^\W_{ONE_CHARACTER_WORDS}]++|{_ESCAPE}|[{_MARKS}])++|[{ONE_CHARACTER_WORDS}])"
)
ONE_CHARACTER_WORD = re.compile(f"[{ONE_CHARACTER_WORDS}]")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+")


def folded_words(text: str) -> list[str]:
    if text.isascii() and "%" not in text and "\\" not in text:
        return _PLAIN_WORD.findall(text.lower())
    # Escapes may stand for characters that are words of their own.
    return [folded(word) for word in WORD.findall(in_usual_width(unicode_escapes_undone(text))) if word]


def ascii_words(text: str) -> set[str]:
    return {word for spelling in in_ascii(text) for word in folded_words(spelling) if len(word) > 2}
