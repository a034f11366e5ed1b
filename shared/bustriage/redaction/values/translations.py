"""Finds what may be a name from the message, put into a script other than Latin."""

import re
from collections.abc import Iterator

from bustriage.redaction.names import UNSPACED, unlisted_spans
from bustriage.redaction.values.own_wording import own_wording
from bustriage.redaction.vocabulary import is_common, is_ordinary

_LATIN = r"\0-\u02ff\u1e00-\u1eff"
# Accents, and the vowel signs of the scripts from Hebrew to Burmese.
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u109f"
_ESCAPED = r"\\u(?!0[0-2]|1e|2)[0-9a-fA-F]{4}"
_LETTER = rf"[^\W\d_{_LATIN}{UNSPACED}]"
_SPACED_WORD = re.compile(rf"(?:{_LETTER}|{_ESCAPED})(?:{_LETTER}|{_ESCAPED}|[{_MARKS}])++")


def translation_spans(text: str, *, is_value: bool) -> Iterator[tuple[int, int]]:
    """There are too many ways to spell a name, so any word counts that is neither listed nor the app's."""
    if not any(_unlisted(text)):
        return
    wording, rest = own_wording(), f" {text} "
    # Any text of the source may be a whole error, but as a value it may be a name from a table.
    if not is_value and any(text in each.texts for each in wording):
        return
    # Single letters could spell the name itself.
    pieces = {piece for each in wording for piece in each.pieces if len(piece) > 1 and piece in rest}
    shown = list(rest)
    for found in (found for piece in pieces for found in re.finditer(re.escape(piece), rest)):
        shown[found.start() : found.end()] = " " * len(found[0])
    yield from _unlisted("".join(shown[1:-1]))


def _unlisted(text: str) -> Iterator[tuple[int, int]]:
    yield from unlisted_spans(text)
    for found in _SPACED_WORD.finditer(text):
        # With a capital, an ordinary word may still be a name.
        is_listed = is_common if found[0].istitle() and found.start() else is_ordinary
        if not is_listed(found[0]):
            yield found.span()
