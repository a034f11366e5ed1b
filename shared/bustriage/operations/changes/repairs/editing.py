"""A body as text for a person to edit, and back, so that only what was edited changes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher

from bustriage.messages.body import Body
from bustriage.messages.json_text import TOKEN, BodyError, indented
from bustriage.messages.message import Message
from bustriage.messages.sizes import MAX_MESSAGE_BYTES
from bustriage.operations.changes.repairs.replacement import Replacement
from bustriage.operations.wording import escaped

_LINE = re.compile(r"(?:^|\r?\n)[^\r\n]*")


def editable(body: Body) -> str | None:
    """None if an editor would hide or alter some of it, or it is too long."""
    with suppress(BodyError):
        if len(body.text) > MAX_MESSAGE_BYTES:
            return None
        if _is_json(body):
            return "\n".join("".join(map(_visible, line)) for line in indented(body.text))
        plain = re.sub(r"\r?\n|\t", "", body.text)
        return body.text if escaped(plain) == plain else None
    return None


def edited(message: Message, text: str) -> Replacement:
    """In the layout, line ends, encoding and wrappers of the original."""
    body, text = Body.of(message), text.replace("\r\n", "\n")
    Replacement(text.encode(errors="replace")).apply_to(message)
    if _is_json(body):
        # Each token with the space before it.
        old = re.findall(rf"\s*+(?:{TOKEN.pattern})", body.text)
        shown, new = TOKEN.findall(editable(body) or ""), TOKEN.findall(text)
        ending = body.text[len(body.text.rstrip()) :]
    else:
        old, ending = _LINE.findall(body.text), ""
        line_end = "\r\n" if "\r\n" in body.text else "\n"
        shown, new = (
            _LINE.findall(each.replace("\r\n", "\n").replace("\n", line_end)) for each in (body.text, text)
        )
    merged = "".join(_merged(old, shown, new, is_json=_is_json(body)))
    return Replacement(body.with_text(merged + ending), True)


def _merged(old: list[str], shown: list[str], new: list[str], *, is_json: bool) -> Iterator[str]:
    """`old` and `shown` are the same pieces, as they were written and as the editor had them."""
    steps = [("replace", 0, len(old), 0, len(new))]
    if len(new) != len(old):
        steps = [*SequenceMatcher(None, shown, new).get_opcodes()]
    for _, start, end, new_start, new_end in steps:
        if end - start != new_end - new_start:
            yield from new[new_start:new_end]
            continue
        for written, before, after in zip(
            old[start:end], shown[start:end], new[new_start:new_end], strict=True
        ):
            yield written if before == after else _in_the_style_of(written, after, is_json)


def _in_the_style_of(written: str, piece: str, is_json: bool) -> str:
    """With the same space or line end before it, and escaped if that was."""
    if not is_json:
        return written.removesuffix(written.lstrip("\r\n")) + piece.lstrip("\r\n")
    if written.isascii() and "\\u" in written:
        piece = "".join(char if char.isascii() else json.dumps(char)[1:-1] for char in piece)
    return written.removesuffix(written.lstrip()) + piece


def _is_json(body: Body) -> bool:
    with suppress(BodyError):
        return isinstance(body.value, dict | list)
    return False


def _visible(char: str) -> str:
    return char if escaped(char) == char else "\\u007f" if char == "\x7f" else json.dumps(char)[1:-1]
