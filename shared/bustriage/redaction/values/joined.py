"""Finds a message's words where they do not stand alone, in the message or in the error."""

import re
from collections.abc import Iterator, Set
from functools import cached_property

from bustriage.redaction.values.spelling import folded
from bustriage.redaction.vocabulary import is_common, is_ordinary, words_in

_BESIDE_A_DIGIT = re.compile(r"(?<=\d)[^\W\d_]{2,}+|(?<![^\W\d_])[^\W\d_]{2,}+(?=\d)")
_DIGIT = re.compile(r"\d")
_AFTER_A_WORD = re.compile(r"(?<=[a-z]{4})[A-Z][a-z]++")
_CAPITALS = re.compile(r"[A-Z]{6,}+")
# A longer value without a space is encoded data.
_LONGEST_RECORD = 1000
_LONGEST_ENDING = 4
_SHORTEST_STEM = 4


class JoinedWords:
    def __init__(self, words: Set[str], personal: Set[str]) -> None:
        """The message's words, and those of them that describe a person. Both are folded."""
        self._words, self._personal = words, personal
        self._parts, self._capitals = set[str](), set[str]()

    def add(self, name: str, value: str) -> None:
        if " " in value or len(value) <= _LONGEST_RECORD:
            self._parts.update(_words_beside_digits(value))
            # Only in a line of plain text can one name fill its field and touch the next.
            if not name:
                self._parts.update(map(folded, _AFTER_A_WORD.findall(value)))
                self._capitals.update(_CAPITALS.findall(value))

    def are_in(self, written: str) -> bool:
        word = folded(written)
        if word in self._parts or (not written.islower() and self._is_a_piece(word)):
            return True
        is_english = written.islower() and is_ordinary(word)
        return not is_english and any(not is_common(each) for each in self._words_inside(written, word))

    def _is_a_piece(self, word: str) -> bool:
        """Databases and parsers cut what they quote, and the fields of a fixed-width record touch."""
        is_long = len(word) >= (7 if word.isdigit() else 5)
        return word in self._all_capitals or (is_long and word in self._all_words)

    def _words_inside(self, written: str, word: str) -> Iterator[str]:
        # Kim2024
        for part in _words_beside_digits(written):
            if part in (self._words if len(part) > 2 else self._personal):
                yield part
        # JanKim, Kims
        yield from (each for each in map(folded, [*words_in(written), written[:-1]]) if self._is_a_name(each))
        # Kowalczykiem
        stems = (folded(written[:-cut]) for cut in range(1, _LONGEST_ENDING + 1) if not word.isdigit())
        yield from (stem for stem in stems if len(stem) >= _SHORTEST_STEM and stem in self._words)
        # aokafor, and Virtaselle for Virtanen
        for start in range(len(word) - _SHORTEST_STEM + 1):
            for name in self._names_by_start.get(word[start : start + _SHORTEST_STEM], ()):
                if word.startswith(name[: 1 - _LONGEST_ENDING], start) and not is_ordinary(name):
                    yield name

    def _is_a_name(self, word: str) -> bool:
        return len(word) > 2 and word in self._personal

    @cached_property
    def _all_words(self) -> str:
        return " ".join(self._words)

    @cached_property
    def _all_capitals(self) -> str:
        return " ".join(self._capitals).lower()

    @cached_property
    def _names_by_start(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._personal:
            names.setdefault(name[:_SHORTEST_STEM], []).append(name)
        return names


def _words_beside_digits(text: str) -> list[str]:
    # Most values have no digit, and that is much quicker to see.
    return [folded(word) for word in _BESIDE_A_DIGIT.findall(text)] if _DIGIT.search(text) else []
