"""The message bodies in a file for `bustriage run --send`."""

import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bustriage.messages.json_text import DECODER
from bustriage.policy.policy import ConfigurationError

_SEPARATOR = re.compile(r"[\s,]*")


@dataclass(frozen=True, slots=True)
class InputBody:
    unit: Literal["line", "element"]
    number: int
    # Bytes, so that a wrongly encoded body reaches the app as it would in Azure.
    content: bytes


def read_bodies(path: Path) -> list[InputBody]:
    """A body for each non-empty line, unless the whole file is one JSON array or object."""
    content = path.read_bytes()
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise ConfigurationError(f"{path} is UTF-16: save it as UTF-8")
    content = content.removeprefix(BOM_UTF8)
    lines = [
        InputBody("line", n, line) for n, line in enumerate(content.splitlines(), start=1) if line.strip()
    ]
    is_named_json = path.suffix.lower() == ".json"
    if not lines or (len(lines) == 1 and not is_named_json):
        return lines
    first, text = lines[0].content.strip(), _text(content)
    if problem := _json_problem(text):
        # Not only the first line, since a comment or a Markdown fence may stand before the array.
        has_bracket = any(line.content.lstrip().startswith(b"[") for line in lines)
        means_array = first == b"[" or (is_named_json and has_bracket)
        if means_array and (len(lines) == 1 or _json_problem(_text(first))):
            raise ConfigurationError(f"{path} looks like a JSON array, but {problem}")
        return lines
    if first.startswith(b"["):
        return [InputBody("element", n, element) for n, element in enumerate(_elements(text), start=1)]
    return [InputBody("line", lines[0].number, content.strip())]


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _json_problem(text: str) -> str | None:
    try:
        DECODER.decode(text)
    except json.JSONDecodeError as error:
        return f"is not valid at line {error.lineno}, column {error.colno}: {error.msg}"
    except RecursionError:
        return "is nested too deeply to read"
    return None


def _elements(array: str) -> Iterator[bytes]:
    """Each element's own text, cut from a valid array."""
    end = array.index("[") + 1
    while (gap := _SEPARATOR.match(array, end)) and array[gap.end()] != "]":
        _, end = DECODER.raw_decode(array, gap.end())
        yield array[gap.end() : end].encode(errors="surrogateescape")
