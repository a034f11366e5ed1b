"""Inflates what is compressed anywhere in a message's binary parts, within a limit."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from bustriage.redaction.text import is_text

_WITH_HEADER, _BARE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_GZIP = b"\x1f\x8b\x08"
# Of gzip, zlib, or an entry of a ZIP.
_START = re.compile(rb"(?s)\x1f\x8b\x08|x[\x01^\x9c\xda]|PK\x03\x04.{4}(?P<method>..).{16}(?P<sizes>.{4})")
# Of bzip2, xz, Zstandard, LZ4 and Snappy.
_OTHER_STREAMS = (b"1AY&SY", b"\xfd7zXZ", b"(\xb5/\xfd", b'\x04"M\x18', b"\0sNaPpY")
# Of Avro, Parquet and LZMA, which show only in a file's first bytes.
_OTHER_FILES = (b"Obj\x01", b"PAR1\x15", b"]\0\0")
_STORED = b"\0\0"
_SHORTEST_STREAM = 7
_MOST_STREAMS = 500


class Inflater:
    def __init__(self, room: int) -> None:
        self._room, self._streams_left = room, _MOST_STREAMS
        self.has_read_all = True

    def contents_of(self, raw: bytes) -> Iterator[bytes]:
        if len(raw) < _SHORTEST_STREAM:
            return
        if raw.startswith(_OTHER_FILES) or any(mark in raw for mark in _OTHER_STREAMS):
            self.has_read_all = False
        # Without a header, only an end at the very last byte shows that it was compressed.
        content, end = self._inflate(raw, 0, _BARE)
        yield from self._taken(content, is_complete=end == len(raw), is_certain=False)
        position = 0
        while found := _START.search(raw, position):
            self._streams_left -= 1
            if self._streams_left < 0:
                self.has_read_all = False
                return
            position = found.start() + 2
            if found["method"] == _STORED:
                continue
            if found["sizes"]:
                # In a ZIP, the entry's name and extra field come first.
                start = found.end() + sum(struct.unpack("<HH", found["sizes"]))
                content, end = self._inflate(raw, start, _BARE)
            else:
                content, end = self._inflate(raw, found.start(), _WITH_HEADER)
            # The few bytes that begin gzip and zlib also turn up by chance.
            is_certain = bool(found["sizes"] or (found[0] == _GZIP and content))
            yield from self._taken(content, is_complete=bool(end), is_certain=is_certain)
            position = end or position

    def _inflate(self, raw: bytes, start: int, form: int) -> tuple[bytes, int | None]:
        """With the place where the stream ends, if it does so within the room."""
        stream = zlib.decompressobj(form)
        with suppress(zlib.error):
            content = stream.decompress(memoryview(raw)[start:], self._room + 1)
            return content, len(raw) - len(stream.unused_data) if stream.eof else None
        return b"", None

    def _taken(self, content: bytes, *, is_complete: bool, is_certain: bool) -> Iterator[bytes]:
        """A stream that is too long and no text, as an image's pixels are, is passed over."""
        is_long_text = len(content) > self._room and is_text(content[:1024], is_cut=True)
        if is_complete or is_certain or is_long_text:
            self.has_read_all &= is_complete
            self._room = max(self._room - len(content), 0)
            yield content
