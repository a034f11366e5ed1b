"""Finds what an error repeats of a message's binary parts, which a handler may have read in any way."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

# Those in which even ASCII differs. The last is EBCDIC.
_DISTINCT = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "cp037")
_REGIONAL = (
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, 950, *range(1250, 1258))),
    *("iso8859-2", "koi8-r", "gb18030", "euc_jp", "mac_roman"),
)
_HEX = re.compile(r"(?i)\b(?:0x)?+([0-9a-f]{2}([-: ]?)[0-9a-f]{2}(?:\2[0-9a-f]{2}){2,})\b")
# A sequence that random bytes would hold more often than this shows nothing.
_MOST_CHANCE = 0.001
_SHORTEST = 3
# Once so many bytes have been searched, all else is taken to be there.
_MOST_SEARCHED = 10**9


class MessageBytes:
    def __init__(self, binary: Collection[bytes], text: Collection[bytes]) -> None:
        self._binary, self._text = b"\n".join(binary), text
        self._searched = 0

    def hold(self, word: str) -> bool:
        """Whether a binary part has it, in a usual encoding and letter case."""
        if not self._binary:
            return False
        forms = set[bytes]()
        for spelling in {
            word,
            word.lower(),
            word.upper(),
            word.capitalize(),
            word.capitalize().replace("ss", "ß"),
        }:
            for encoding in _DISTINCT if spelling.isascii() else _DISTINCT + _REGIONAL:
                with suppress(UnicodeError):
                    forms.add(spelling.encode(encoding))
        return any(self._has(self._binary, form) for form in forms)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where any part is written in hex."""
        for found in _HEX.finditer(text):
            raw = bytes.fromhex(re.sub("[-: ]", "", found[1]))
            as_utf8 = (raw.decode(wide, errors="ignore").encode() for wide in ("utf-16", "utf-16-be"))
            if any(self._has(self._everything, form) for form in {raw, *as_utf8}):
                yield found.span()

    @cached_property
    def _everything(self) -> bytes:
        return b"\n".join([self._binary, *self._text])

    def _has(self, content: bytes, part: bytes) -> bool:
        if len(part) < _SHORTEST or len(content) / 256 ** min(len(part), 8) > _MOST_CHANCE:
            return False
        self._searched += len(content)
        return self._searched > _MOST_SEARCHED or part in content
