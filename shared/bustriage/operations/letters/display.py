"""A body, or a change to one, in a bounded number of lines. Callers escape control characters."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest
from operator import eq
from typing import Any

from bustriage.messages.body import Body
from bustriage.messages.json_text import BodyError, as_json, indented
from bustriage.messages.message import SYSTEM_PROPERTIES, Message
from bustriage.operations.letters.property_values import shown
from bustriage.operations.wording import cut

MAX_LINES = 100
MAX_CHARACTERS = 6000
_LONGEST_LINE = 1000
_BYTES_SHOWN = 256
_BYTES_IN_A_ROW = 16
_CHANGES_SHOWN = 20
_LONGEST_CHANGE = 200
_CONTEXT = 40
_ABSENT = object()
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


@dataclass(frozen=True)
class FormattedBody:
    # Such as "gzip, JSON, 1,204 bytes".
    summary: str
    lines: list[str]
    is_whole: bool


def formatted(body: Body, *, whole: bool = False) -> FormattedBody:
    size = f"{len(body.raw):,} bytes"
    try:
        forms = body.forms
    except BodyError as error:
        return _binary(body.raw, f"{size}; it {error}", whole)
    try:
        is_text = not _CONTROL.search(body.text)
    except BodyError:
        is_text = False
    if not is_text:
        wrappers = [form for form in forms if not form.startswith("UTF")]
        return _binary(body.content, ", ".join([*wrappers, "binary", size]), whole)
    try:
        _ = body.value
        summary, lines = ", ".join([*forms, "JSON", size]), indented(body.text)
    except BodyError as error:
        problem = f"; it {error}" if body.text.lstrip().startswith(("{", "[")) else ""
        summary = ", ".join([*forms, "text", size]) + problem
        lines = iter(re.split(r"\r?\n", body.text))
    if whole:
        return FormattedBody(summary, list(lines), is_whole=True)
    kept, room, is_whole = list[str](), MAX_CHARACTERS, True
    for line in lines:
        if room <= 0 or len(kept) == MAX_LINES:
            return FormattedBody(summary, kept, is_whole=False)
        kept.append(cut(line, _LONGEST_LINE))
        room, is_whole = room - len(kept[-1]), is_whole and kept[-1] == line
    return FormattedBody(summary, kept, is_whole)


def diff(before: Message, after: Message) -> list[str]:
    """Lines such as `- body.total: 1` and `+ body.total: 2`. Empty if the messages are the same."""
    changes = list(islice(differences(before, after), _CHANGES_SHOWN + 1))
    lines = [line for change in changes[:_CHANGES_SHOWN] for line in _lines(*change)]
    if not lines and before != after:
        return ["  The values are the same, but they are written differently."]
    return [*lines, "  and more"] if changes[_CHANGES_SHOWN:] else lines


def differences(before: Message, after: Message) -> Iterator[tuple[str, Any, Any]]:
    """Each place that differs, with its old and its new value."""
    for name in SYSTEM_PROPERTIES:
        yield from _changes(f"system.{name}", getattr(before, name), getattr(after, name))
    yield from _changes("properties", dict(before.properties), dict(after.properties))
    if (old := Body.of(before)) != (new := Body.of(after)):
        try:
            yield from _changes("body", old.value, new.value)
        except BodyError:
            old_lines, new_lines = (formatted(body, whole=True).lines for body in (old, new))
            yield from ((f"line {at + 1}", a, b) for at, a, b in _unlike_items(old_lines, new_lines))


def _changes(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            is_plain = path == "properties" or re.fullmatch(r"[^.\[\]=]+", str(key))
            place = f"{path}.{key}" if is_plain else f"{path}[{json.dumps(key)}]"
            yield from _changes(place, old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        for index, old_item, new_item in _unlike_items(old, new):
            yield from _changes(f"{path}[{index}]", old_item, new_item)
    elif old is not new and (type(old) is not type(new) or old != new):
        yield path, old, new


def _unlike_items(old: list[Any], new: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Leaves out a common end, so that one item more or less does not change all that follow it."""
    old_texts, new_texts = list(map(as_json, old)), list(map(as_json, new))
    start = _common_start(old_texts, new_texts)
    end = _common_start(old_texts[start:][::-1], new_texts[start:][::-1])
    pairs = zip_longest(old[start : len(old) - end], new[start : len(new) - end], fillvalue=_ABSENT)
    for index, (a, b) in enumerate(pairs, start):
        if _ABSENT in (a, b) or old_texts[index] != new_texts[index]:
            yield index, a, b


def _common_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _lines(place: str, old: Any, new: Any) -> list[str]:
    texts = {sign: as_json(shown(value)) for sign, value in (("-", old), ("+", new)) if value is not _ABSENT}
    # A long value is shown from just before where it differs.
    same = _common_start(*texts.values()) if len(texts) == 2 else 0
    skip = same - _CONTEXT if same > _LONGEST_CHANGE - _CONTEXT else 0
    return [
        f"{sign} {cut(place, _LONGEST_CHANGE)}: {'…' * bool(skip)}{cut(text[skip:], _LONGEST_CHANGE)}"
        for sign, text in texts.items()
    ]


def _binary(content: bytes, summary: str, whole: bool) -> FormattedBody:
    lines, end = [], len(content) if whole else min(len(content), _BYTES_SHOWN)
    for start in range(0, end, _BYTES_IN_A_ROW):
        row = content[start : start + _BYTES_IN_A_ROW]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{start:04x}  {row.hex(' '):47}  {letters}")
    return FormattedBody(summary, lines, end == len(content))
