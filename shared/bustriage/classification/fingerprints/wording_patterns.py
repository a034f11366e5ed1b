"""Finds a wording in an error's text, which redaction may have changed."""

import re
from functools import lru_cache

from bustriage.redaction.vocabulary import is_plain

_PIECE = re.compile(r"\s+|\w[\w.@-]*\w|.")
_BETWEEN_WORDS = "(?!(?<=[A-Za-z])[A-Za-z]){}(?!(?<=[A-Za-z])[A-Za-z])"


@lru_cache(maxsize=1024)
def patterns_of(text: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """As it is, and with masks, each of which may stand for several words."""
    whole, masked = "", ""
    for piece in _PIECE.findall(text):
        # Spaces may have been joined or trimmed.
        pattern = r"\s++|^|$" if piece.isspace() else re.escape(piece)
        whole += f"(?>{pattern})"
        if piece.isspace():
            pattern += r"|(?<=\[\] )"
        elif len(piece) > 1 and not _is_never_masked(piece):
            pattern += r"|\[\]|(?<=\[\] )"
        masked += f"(?>{pattern})"
    # A count may have made the last word a plural.
    around = _BETWEEN_WORDS.format("{}s?" if text[-1:].isalpha() else "{}")
    return re.compile(around.format(whole)), re.compile(around.format(masked))


def may_be_in(wording: str, text: str) -> bool:
    """Far quicker than making its patterns."""
    return all(piece in text or not _is_never_masked(piece) for piece in _PIECE.findall(wording))


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def _is_never_masked(word: str) -> bool:
    return word.islower() and is_plain(word)
