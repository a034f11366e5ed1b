"""Finds a message's words where they do not stand alone, in the message or in the error."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import cached_property

from bustriage.redaction.values.spelling import folded, stem_of
from bustriage.redaction.vocabulary import is_common, is_ordinary, words_in

_BESIDE_A_DIGIT = re.compile(r"(?<=\d)[^\W\d_]{2,}+|(?<![^\W\d_])[^\W\d_]{2,}+(?=\d)")
_DIGITS = re.compile(r"\d+")
_AFTER_A_WORD = re.compile(r"(?<=[a-z]{4})[A-Z][a-z]++")
_CAPITALS = re.compile(r"[A-Z]{6,}+")
# A longer value without a space is encoded data.
_LONGEST_RECORD = 1000
_LONGEST_USER_NAME = 40
_LONGEST_STEM = 20
_LONGEST_ENDING = 4
# Fewer letters than these stand in many words by chance.
_TELLING = 4


class JoinedWords:
    def __init__(self, words: Set[str], personal: Set[str]) -> None:
        """The message's words, and those of them that describe a person. Both are folded."""
        self._words, self._personal = words, personal
        self._parts, self._capitals, self._short_values = set[str](), set[str](), list[str]()
        # The words that are no part of encoded data.
        self._readable = set[str]()

    def add(self, name: str, value: str, words: Iterable[str]) -> None:
        if len(value) <= _LONGEST_USER_NAME:
            self._short_values.append(value)
        if " " in value or len(value) <= _LONGEST_RECORD:
            self._readable.update(words)
            self._parts.update(_words_beside_digits(value))
            # Only in a line of plain text can one name fill its field and touch the next.
            if not name:
                self._parts.update(map(folded, _AFTER_A_WORD.findall(value)))
                self._capitals.update(_CAPITALS.findall(value))

    def add_user_names(self, names: Iterable[str]) -> None:
        self._readable.update(names)

    def are_in(self, written: str) -> bool:
        word = folded(written)
        if word in self._parts:
            return True
        if written.islower() and is_ordinary(word):
            return False
        if not written.islower() and word in self._all_capitals:
            return True
        is_code = written.isupper() and len(word) < _TELLING
        return not is_code and (self._is_a_piece(word) or self._is_built_on_one(written, word))

    def _is_a_piece(self, word: str) -> bool:
        """Databases and parsers cut what they quote, and a user name is made of names."""
        if len(word) >= (7 if word.isdigit() else _TELLING + 1):
            return word in self._all_words
        return not all(map(is_ordinary, self._words_by_edge.get(word, ())))

    def _is_built_on_one(self, written: str, word: str) -> bool:
        # JanKim
        if any(part in self._personal and not is_common(part) for part in map(folded, words_in(written))):
            return True
        # Kim2024 is judged by its letters.
        return any(
            self._is_a_form_of(source, letters, start)
            for letters in _DIGITS.split(word)
            for source, start in self._stems_in(letters)
        )

    def _stems_in(self, word: str) -> Iterator[tuple[str, int]]:
        for start in range(len(word)):
            for end in range(start + 2, min(start + _LONGEST_STEM, len(word)) + 1):
                yield from ((source, start) for source in self._words_by_stem.get(word[start:end], ()))

    def _is_a_form_of(self, source: str, word: str, start: int) -> bool:
        """`source` is a word of the message, whose stem stands in `word` at `start`."""
        is_personal, is_whole = source in self._personal, word.startswith(source, start)
        ending = len(word) - start - len(source)
        # Bakers, but not Redis for red
        if is_ordinary(word) or not (is_personal or (len(source) > 2 and not is_ordinary(source))):
            return is_whole and not start and ending <= 1 and not is_common(source)
        # aokafor, and Virtaselle for Virtanen
        if len(source) >= _TELLING and word.startswith(source[:_TELLING], start) and not is_ordinary(source):
            return is_personal or ending <= _LONGEST_ENDING
        # wpage, and Anny for Anna
        is_changed_name = not (start or is_ordinary(source))
        return ending <= _LONGEST_ENDING and (is_changed_name or (is_whole and start <= 1))

    @cached_property
    def _all_words(self) -> str:
        return " ".join(self._words)

    @cached_property
    def _all_capitals(self) -> str:
        return " ".join(self._capitals).lower()

    @cached_property
    def _words_by_edge(self) -> dict[str, set[str]]:
        found = defaultdict[str, set[str]](set)
        for word in set(map(folded, words_in(" ".join(self._short_values)))):
            for size in range(2, _TELLING + 1) if len(word) >= _TELLING else ():
                found[word[:size]].add(word)
                found[word[-size:]].add(word)
        return found

    @cached_property
    def _words_by_stem(self) -> dict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for word in self._readable | {part for part in self._parts if len(part) >= _TELLING}:
            if not word.isdigit():
                found[stem_of(word)].append(word)
        return found


def _words_beside_digits(text: str) -> list[str]:
    # Most values have no digit, and that is much quicker to see.
    return [folded(word) for word in _BESIDE_A_DIGIT.findall(text)] if _DIGITS.search(text) else []
