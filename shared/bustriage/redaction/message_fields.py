"""Reads a message as named values, whatever its format."""

import html
import json
import re
import zlib
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress

from bustriage.redaction.vocabulary import common_share

# Only this much of a body is read, and this much more of what is compressed.
MAX_BODY = 1024 * 1024

_XML = re.compile(r"""([\w.-]{1,60}+)=(?:"([^"<]*+)"|'([^'<]*+)')|(?:<([\w:.-]{1,60}+))?>([^<]++)""")
_CELL_BREAK = re.compile(r"[,;\t|]|&(?=\w{1,40}=)")
_NAMED = re.compile(r"""[\s{\[]*+"?([A-Za-z_]\w{0,40}+)"?(?:=|: |(?<="):)(.*)""")
_PERSON_AS_KEY = re.compile(r"[ @]|^[A-Z][a-z]+$")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{3,}+(?:\r?\n[ \t]*+[A-Za-z0-9+/_-]++)*+")
_READABLE = re.compile(rb"[ -~]{6,}+")
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x1f\ufffd]")
# A short name in UTF-16 can happen to be valid ASCII.
_TEXT_BY_CHANCE = 12
# ZIP, bzip2, xz, Zstandard, LZ4, Snappy, Avro and Parquet.
_PACKED_OTHERWISE = re.compile(
    rb'PK\x03\x04|BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|\x04"M\x18|\xff\x06\0\0sNaPpY|Obj\x01|PAR1\x15'
)
_GZIP_OR_ZLIB, _BARE_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_GZIP = b"\x1f\x8b"
_SHORTEST_DEFLATE = 7
_MOST_LAYERS = 3
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


class MessageFields:
    """JSON or XML in a text is read too, and so is base64 and what is compressed."""

    def __init__(self, body: bytes, properties: Mapping[str, object]) -> None:
        # Each with its field's name, which is empty if it has none.
        self.values = set[tuple[str, str]]()
        self.binary = set[tuple[str, bytes]]()
        self.text = {str(properties).encode(errors="replace")}
        self.is_whole = len(body) <= MAX_BODY
        self._room_to_inflate = MAX_BODY
        self._read(None, body[:MAX_BODY], layers=0)
        self._note_bytes(None, body[:MAX_BODY], layers=0)
        self._read(None, properties, layers=0)

    def _read(self, outer_name: str | None, content: object, layers: int) -> None:
        for name, value in _plain_fields(outer_name, content):
            if (name, value) in self.values:
                continue
            self.values.add((name, value))
            # In plain text, what comes before the padding has been read as a name.
            for raw in _from_base64(value.strip("=") or name) if layers < _MOST_LAYERS else ():
                for text in _texts_in(raw):
                    self._read(name, text, layers + 1)
                self._note_bytes(name, raw, layers + 1)

    def _note_bytes(self, name: str | None, raw: bytes, layers: int) -> None:
        if len(raw) > _TEXT_BY_CHANCE and not _NOT_TEXT.search(raw.decode(errors="replace")):
            self.text.add(raw)
            return
        self.binary.add((name or "", raw))
        if _PACKED_OTHERWISE.match(raw):
            self.is_whole = False
        elif layers <= _MOST_LAYERS and (inflated := self._inflated(raw)):
            self._read(name, inflated, layers)
            self._note_bytes(name, inflated, layers + 1)

    def _inflated(self, raw: bytes) -> bytes | None:
        for header in (_GZIP_OR_ZLIB, _BARE_DEFLATE) if len(raw) >= _SHORTEST_DEFLATE else ():
            inflater = zlib.decompressobj(header)
            with suppress(zlib.error):
                content = inflater.decompress(raw, self._room_to_inflate + 1)
                is_too_large = len(content) > self._room_to_inflate
                is_complete = inflater.eof and not inflater.unused_data
                # Other bytes can begin like a stream by chance, but seldom end like one too.
                if is_complete or is_too_large or raw.startswith(_GZIP):
                    self._room_to_inflate = max(self._room_to_inflate - len(content), 0)
                    self.is_whole &= is_complete and not is_too_large
                    return content
        return None


def _plain_fields(outer_name: str | None, content: object) -> Iterator[tuple[str, str]]:
    pending = [(outer_name, content)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, bytes):
            value = value.decode(json.detect_encoding(value), errors="replace")
        if isinstance(value, str):
            if (parsed := _json(value)) is not None:
                pending.append((name or "", parsed))
            elif value.lstrip().startswith("<"):
                yield from _xml_fields(value)
            elif name is None:
                yield from _text_fields(value)
                if _BASE64.fullmatch(value.strip().rstrip("=")):
                    yield "", value
            else:
                yield name, value
        elif isinstance(value, Mapping):
            pending.extend((str(key), inner) for key, inner in value.items())
            # A mapping may be keyed by people.
            yield from (("", str(key)) for key in value if _PERSON_AS_KEY.search(str(key)))
        elif isinstance(value, list | tuple):
            pending.extend((name or "", inner) for inner in value)
        elif value is not None and not isinstance(value, bool):
            yield name or "", str(value)


def _json(text: str) -> object:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _from_base64(text: str) -> Iterator[bytes]:
    """In any dialect. A binary property reaches the handler in this form."""
    runs = _BASE64.findall(text)
    # In a URL, a slash comes before it.
    for run in {*runs, *(run.rpartition("/")[2] for run in runs)}:
        # Encoded text nearly always has a capital.
        if not (run.islower() or run.isdigit()):
            with suppress(ValueError):
                yield urlsafe_b64decode(run + "==")


def _texts_in(raw: bytes) -> list[str]:
    # Without its zeros, UTF-16 reads as the other encodings do.
    raw = raw.replace(b"\0", b"")
    try:
        return [raw.decode()]
    except UnicodeDecodeError:
        return [part.decode() for part in _READABLE.findall(raw)]


def _xml_fields(text: str) -> Iterator[tuple[str, str]]:
    for attribute, double, single, tag, content in _XML.findall(text.replace("<![CDATA[", "")):
        yield attribute or tag, html.unescape(double or single or content).strip()


def _text_fields(text: str) -> Iterator[tuple[str, str]]:
    rows = [_CELL_BREAK.split(line) for line in text.splitlines()]
    heading = " ".join(rows[0]) if len(rows) > 1 and len(rows[0]) > 1 else ""
    names = rows.pop(0) if common_share(heading) > 0.6 and re.fullmatch(r'[A-Za-z_ "]+', heading) else []
    for row in rows:
        for column, cell in enumerate(row):
            if named := _NAMED.match(cell):
                yield named[1], named[2].strip(' "}]')
            else:
                yield names[column].strip('" ') if len(names) == len(row) else "", cell.strip('" ')
