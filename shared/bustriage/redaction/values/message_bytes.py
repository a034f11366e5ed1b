"""Finds what an error repeats of a message's binary parts, which a handler may have read in any way."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from bustriage.redaction.names import UNSPEAKABLE
from bustriage.redaction.values.spelling import in_other_width, stem_of, with_special_letters
from bustriage.redaction.vocabulary import is_ordinary

# Those in which even ASCII differs. The last is EBCDIC.
_DISTINCT = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "cp037")
_REGIONAL = (
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, 950, *range(1250, 1258))),
    *("iso8859-2", "koi8-r", "gb18030", "euc_jp", "mac_roman"),
)
_JAPANESE = ("cp932", "euc_jp")
_HEX = re.compile(r"(?i)\b(?:0x)?+([0-9a-f]{2}([-: ]?)[0-9a-f]{2}(?:\2[0-9a-f]{2}){2,})\b")
# A sequence that random bytes would hold more often than this counts only where it looks like a field.
_MOST_CHANCE = 0.001
# A block of random bytes has about 160 different ones.
_BLOCK, _MOST_DIFFERENT = 256, 128
# Once so many bytes have been searched, all else is taken to be there.
_MOST_SEARCHED = 10**9


class MessageBytes:
    def __init__(self, binary: Collection[bytes], text: Collection[bytes]) -> None:
        self._parts, self._binary, self._text = binary, b"\n".join(binary), text
        self._searched = 0

    def hold(self, word: str) -> bool:
        """Whether a binary part has it, in a usual encoding and letter case."""
        if not self._binary:
            return False
        spellings = {word, word.capitalize(), *with_special_letters(word)}
        # English leaves a name as it is. Other languages change its ending.
        if not word.isascii() and len(word) > 3:
            spellings |= {stem_of(word), stem_of(word.capitalize())}
        spellings |= {each(spelling) for spelling in spellings for each in (str.lower, str.upper)}
        forms = {form for spelling in spellings for form in _encoded(spelling)}
        forms |= {form for spelling in spellings for form in _encoded(in_other_width(spelling), _JAPANESE)}
        # To mask a name by chance does less harm than to miss it. In capitals it is more often a code.
        is_no_name = (word.islower() and is_ordinary(word)) or UNSPEAKABLE.fullmatch(word)
        likely = set() if is_no_name else {word.encode(errors="replace")}
        likely |= forms if word.istitle() else set()
        return any(self._hold_form(form, even_by_chance=form in likely) for form in forms)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where any part is written in hex."""
        for found in _HEX.finditer(text):
            raw = bytes.fromhex(re.sub("[-: ]", "", found[1]))
            as_utf8 = (raw.decode(wide, errors="ignore").encode() for wide in ("utf-16", "utf-16-be"))
            if any(self._has(self._everything, form) for form in {raw, *as_utf8} if len(form) > 1):
                yield found.span()

    def _hold_form(self, form: bytes, *, even_by_chance: bool) -> bool:
        if (size := len(form)) < 2:
            return False
        if even_by_chance or len(self._binary) / 256 ** min(size, 8) <= _MOST_CHANCE:
            return self._has(self._binary, form)
        # Its length, as protobuf, Avro, CBOR and MessagePack write it, or the end of a longer length.
        lengths = (size, 2 * size, 0x60 + size, 0xA0 + size, 0)
        framed = (*(bytes([length]) + form for length in lengths), form + b"\0", form + b" ")
        return self._has(self._records, form) or any(self._has(self._binary, each) for each in framed)

    @cached_property
    def _records(self) -> bytes:
        return b"".join(map(_without_noise, self._parts))

    @cached_property
    def _everything(self) -> bytes:
        return b"\n".join([self._binary, *self._text])

    def _has(self, content: bytes, part: bytes) -> bool:
        self._searched += len(content)
        return self._searched > _MOST_SEARCHED or part in content


def _encoded(word: str, encodings: Collection[str] = ()) -> Iterator[bytes]:
    for encoding in encodings or (_DISTINCT if word.isascii() else _DISTINCT + _REGIONAL):
        with suppress(UnicodeError):
            yield word.encode(encoding)


def _without_noise(part: bytes) -> bytes:
    """Leaves out the inside of each stretch that looks random, as what is compressed or encrypted does."""
    blocks = [part[at : at + _BLOCK] for at in range(0, len(part), _BLOCK)]
    is_noise = [False, *(len(set(block)) > _MOST_DIFFERENT for block in blocks), False]
    return b"".join(block for at, block in enumerate(blocks) if not all(is_noise[at : at + 3]))
