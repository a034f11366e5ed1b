"""Gets text from objects whose `str` may raise or return too much, and tells text from other bytes."""

import json
import re
from enum import Enum
from typing import Any

MASK = "[redacted]"
MAX_TEXT = 8192
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x1f\ufffd]")


def text_of(value: object) -> str:
    """`str(value)`. One character past the limit is kept, to show redaction that it was cut."""
    try:
        if isinstance(value, BaseException):
            # str() would copy the whole of a huge argument.
            parts = (*value.args[:8], value.filename if isinstance(value, OSError) else None)
            if not isinstance(value, UnicodeError) and any(_is_huge(part) for part in parts):
                # A stated category is no part of the text.
                shown = (part for part in parts if part is not None and not isinstance(part, Enum))
                short = (part[: MAX_TEXT + 1] if _is_huge(part) else part for part in shown)
                return " ".join(map(str, short))[: MAX_TEXT + 1]
        return str(value)[: MAX_TEXT + 1]
    except Exception:
        return "(str() failed)"


def _is_huge(part: Any) -> bool:
    return isinstance(part, str | bytes) and len(part) > MAX_TEXT


def is_text(raw: bytes, *, is_cut: bool = False) -> bool:
    """In UTF-8, UTF-16 or UTF-32. If it `is_cut`, its last character may be broken."""
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding, errors="replace")
    # Without a byte order mark, the guess rests on the zeros of a text that begins in ASCII.
    is_guess_sound = not encoding.endswith(("-le", "-be")) or text[:4].isascii()
    return is_guess_sound and not _NOT_TEXT.search(text[:-1] if is_cut else text)
