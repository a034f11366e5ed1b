"""Reads a message's body as (field name, value) pairs, whatever its format."""

import html
import json
import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress

from bustriage.redaction.vocabulary import common_share

_XML = re.compile(r"""([\w.-]{1,60}+)=(?:"([^"<]*+)"|'([^'<]*+)')|(?:<([\w:.-]{1,60}+))?>([^<]++)""")
_CELL_BREAK = re.compile(r"[,;\t|]|&(?=\w{1,40}=)")
_NAMED = re.compile(r"""[\s{\[]*+"?([A-Za-z_]\w{0,40}+)"?(?:=|: |(?<="):)(.*)""")
_PERSON_AS_KEY = re.compile(r"[ @]|^[A-Z][a-z]+$")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{3,}+(?:\r?\n[ \t]*+[A-Za-z0-9+/_-]++)*+")
_READABLE = re.compile(rb"[ -~]{6,}+")
_MOST_LAYERS = 3
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def fields_of(content: object, outer_name: str | None = None, layers: int = 0) -> Iterator[tuple[str, str]]:
    """JSON or XML in a text is read too, and so is base64. A value with no name has an empty one."""
    for name, value in _plain_fields(outer_name, content):
        yield name, value
        # In plain text, what comes before the padding has been read as a name.
        for text in _texts_in_base64(value.strip("=") or name) if layers < _MOST_LAYERS else ():
            yield from fields_of(text, name, layers + 1)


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


def _texts_in_base64(text: str) -> Iterator[str]:
    """In any dialect. A binary property reaches the handler in this form."""
    runs = _BASE64.findall(text)
    # In a URL, a slash comes before it.
    for run in {*runs, *(run.rpartition("/")[2] for run in runs)}:
        # Encoded text nearly always has a capital.
        if run.islower() or run.isdigit():
            continue
        with suppress(ValueError):
            # Without its zeros, UTF-16 reads as the other encodings do.
            raw = urlsafe_b64decode(run + "==").replace(b"\0", b"")
            try:
                yield raw.decode()
            except UnicodeDecodeError:
                yield from (part.decode() for part in _READABLE.findall(raw))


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
