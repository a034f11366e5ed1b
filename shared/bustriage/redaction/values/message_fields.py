"""Reads a message as named values, whatever its format."""

import json
import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from bustriage.redaction.text import is_text
from bustriage.redaction.values.compressed import Inflater
from bustriage.redaction.values.spelling import entities_undone
from bustriage.redaction.vocabulary import common_share

# Only this much of a body is read, and this much more of what is compressed.
MAX_BODY = 1024 * 1024

_XML = re.compile(r"""([\w.-]{1,60}+)=(?:"([^"<]*+)"|'([^'<]*+)')|(?:<([\w:.-]{1,60}+))?>([^<]++)""")
_XML_START = re.compile(r"\s*+<[\w?!]")
_CELL_BREAK = re.compile(r"[,;\t|]|&(?=\w{1,40}=)")
_NAMED = re.compile(r"""[\s{\[]*+"?([A-Za-z_]\w{0,40}+)"?(?:=|: |(?<="):)(.*)""")
_NO_FIELD_NAME = re.compile(r"[ @]|^[+\d]")
_ENCODED_KEY = re.compile(r"[\w+/-]++=++|[\w+/-]{16,}+")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{3,}+(?:\r?\n[ \t]*+[A-Za-z0-9+/_-]++)*+")
_READABLE = re.compile(rb"[ -~]{6,}+")
# The start of an object, also of one that was serialised a second time.
_OBJECT = re.compile(r'\{\s*+"|"[\[{](?:[\[{\s]|\\[nrt]){0,80}+\\"')
_OBJECT_IN_UTF16 = re.compile(rb'\{\0(?:\s\0)*+"\0')
_HEX = re.compile(r"(?i)(?:[0-9a-f]{2}){4,}+")
# A short name in UTF-16 can happen to be valid ASCII.
_TEXT_BY_CHANCE = 12
_MOST_LAYERS = 6
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


class MessageFields:
    """JSON or XML in a text is read too, and so is base64, hex and what is compressed."""

    def __init__(self, body: bytes, properties: Mapping[str, object]) -> None:
        # Each with its field's name, which is empty if it has none.
        self.values = set[tuple[str, str]]()
        self.binary = set[tuple[str, bytes]]()
        self.text = {str(properties).encode(errors="replace")}
        self._inflater = Inflater(MAX_BODY)
        self._read_bytes(None, body[:MAX_BODY], layers=0)
        self._read(None, properties, layers=0)
        self.is_whole = len(body) <= MAX_BODY and self._inflater.has_read_all

    def _read(self, outer_name: str | None, content: object, layers: int) -> None:
        for name, value in _plain_fields(outer_name, content):
            if (name, value) in self.values:
                continue
            self.values.add((name, value))
            # In plain text, what comes before the padding has been read as a name.
            for raw in _decoded(value.strip("=") or name):
                self._read_bytes(name, raw, layers + 1)

    def _read_bytes(self, name: str | None, raw: bytes, layers: int) -> None:
        if layers > _MOST_LAYERS:
            return
        if is_text(raw):
            self._read(name, raw, layers)
            self.text.add(raw)
            # A header, such as a length, can happen to be text.
            if name is None and raw.lstrip()[:1] not in b"{[<":
                self._read(name, _split_off_json(raw)[0], layers)
            if len(raw) > _TEXT_BY_CHANCE:
                return
        else:
            objects, rest = _split_off_json(raw)
            # The body itself may be CSV or XML in a code page, whose structure still shows.
            whole = [] if layers else [rest.decode(errors="replace")]
            for part in *objects, *_objects_in_utf16(rest), *whole, *map(entities_undone, _texts_in(rest)):
                self._read(name, part, layers)
        self.binary.add((name or "", raw))
        for content in self._inflater.contents_of(raw):
            self._read_bytes(name, content, layers + 1)


def _plain_fields(outer_name: str | None, content: object) -> Iterator[tuple[str, str]]:
    pending = [(outer_name, content)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, bytes):
            value = value.decode(json.detect_encoding(value), errors="replace")
        if isinstance(value, str):
            if (parsed := _json(value)) is not None:
                pending.append((name or "", parsed))
            elif _XML_START.match(value):
                yield from _xml_fields(value)
            elif name is None:
                yield from _text_fields(value)
                if _BASE64.fullmatch(value.strip().rstrip("=")):
                    yield "", value
            else:
                yield name, value
        elif isinstance(value, Mapping):
            pending.extend((str(key), inner) for key, inner in value.items())
            yield from (("", key) for key in map(str, value) if _may_be_data(key))
            # Or by encoded data, which is looked for in a name that has no value.
            yield from ((str(key), "") for key in value if _ENCODED_KEY.fullmatch(str(key)))
        elif isinstance(value, list | tuple):
            pending.extend((name or "", inner) for inner in value)
        elif value is not None and not isinstance(value, bool):
            yield name or "", str(value)


def _may_be_data(key: str) -> bool:
    """A mapping may be keyed by people, accounts or dates."""
    return bool(_NO_FIELD_NAME.search(key)) or (key.istitle() and key.isalpha())


def _json(text: str) -> object:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _decoded(text: str) -> Iterator[bytes]:
    """From hex, or from base64 in any dialect, in which a binary property reaches the handler."""
    if _HEX.fullmatch(text) and not text.isdigit():
        yield bytes.fromhex(text)
    runs = _BASE64.findall(unquote(text))
    # In a URL, a slash comes before it.
    for run in {*runs, *(run.rpartition("/")[2] for run in runs)}:
        # Encoded text nearly always has a capital.
        if not (run.islower() or run.isdigit()):
            with suppress(ValueError):
                yield urlsafe_b64decode(run + "==")


def _split_off_json(raw: bytes) -> tuple[list[bytes], bytes]:
    """The JSON objects that stand among other bytes, as behind a header, and those bytes."""
    # One character for each byte.
    text, objects, rest, done = raw.decode("latin-1"), list[bytes](), list[bytes](), 0
    while found := _OBJECT.search(text, done):
        try:
            _, end = _DECODER.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            break
        objects.append(raw[found.start() : end])
        rest.append(raw[done : found.start()])
        done = end
    return objects, b"\n".join([*rest, raw[done:]])


def _objects_in_utf16(raw: bytes) -> Iterator[bytes]:
    if found := _OBJECT_IN_UTF16.search(raw):
        # The two byte orders look alike, but for where they begin.
        for encoding, start in ("utf-16-le", found.start()), ("utf-16-be", max(found.start() - 1, 0)):
            yield from _split_off_json(raw[start:].decode(encoding, errors="replace").encode())[0]


def _texts_in(raw: bytes) -> list[str]:
    # Without its zeros, UTF-16 reads as the other encodings do.
    raw = raw.replace(b"\0", b"")
    try:
        return [raw.decode()]
    except UnicodeDecodeError:
        return [part.decode() for part in _READABLE.findall(raw)]


def _xml_fields(text: str) -> Iterator[tuple[str, str]]:
    # A comment is read as text with no name.
    text = text.replace("<![CDATA[", "").replace("<!--", "</>")
    for attribute, double, single, tag, content in _XML.findall(text):
        yield attribute or tag, entities_undone(double or single or content).strip()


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
