"""Looks words up in words.txt. Any word that is not there may be somebody's data."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from importlib.resources import files

# Searched where it lies: as a set it would take ten times the memory.
_LINES = files(__package__).joinpath("words.txt").read_bytes()
_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_PREFIX = re.compile("^(?:un|re|de|non|pre|sub|mis)(?=.{5})")


@lru_cache(maxsize=4096)
def is_common(word: str) -> bool:
    """Whether errors are made of this word, so that it is harmless in any case and in quotes."""
    # Two joined are one too, as in maxmemory. Shorter ones, such as newton, are too often names.
    cuts = range(3, len(word) - 3) if 9 <= len(word) <= 20 else ()
    return _has(f"{word}*") or any(_has(f"{word[:at]}*") and _has(f"{word[at:]}*") for at in cuts)


@lru_cache(maxsize=4096)
def is_ordinary(word: str) -> bool:
    """Whether it is harmless in running text. With a capital or in quotes it may still be a name."""
    return is_common(word) or _has(word) or is_common(_PREFIX.sub("", word.lower()))


def is_plain(word: str) -> bool:
    """Whether it is harmless as it is written: common, or ordinary and in lower case."""
    return is_common(word) or (word.islower() and is_ordinary(word))


def words_in(text: str) -> list[str]:
    """Split also where a name changes case: `firstName` is two words."""
    return _PART.findall(text)


def common_share(text: str, is_known: Callable[[str], bool] = is_common) -> float:
    words = words_in(text[:400])
    return sum(len(word) == 1 or is_known(word) for word in words) / len(words) if words else 0


def is_prose(text: str) -> bool:
    """Whether it reads like an error's sentence, and not like a value of several words."""
    is_worded = text.count(" ") > 2 and common_share(text, is_ordinary) == 1
    return " " in text and common_share(text) > (0.3 if is_worded else 0.6)


def begins_a_word(letters: str) -> bool:
    wanted = letters.lower().encode(errors="replace")
    return _first_from(wanted).startswith(wanted)


def _has(entry: str) -> bool:
    wanted = entry.lower().encode(errors="replace")
    return _first_from(wanted) == wanted != b""


def _first_from(wanted: bytes) -> bytes:
    return _line_at(bisect_left(range(len(_LINES)), wanted, key=_line_at))


def _line_at(offset: int) -> bytes:
    return _LINES[_LINES.rfind(b"\n", 0, offset) + 1 : _LINES.find(b"\n", offset)].rstrip()
