"""Gets text from objects whose `str` may raise or return too much, and tells text from other bytes."""

import json
import re
from typing import Any

MASK = "[redacted]"
MAX_TEXT = 8192
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x1f\ufffd]")


def text_of(value: object) -> str:
    """`str(value)`. One character past the limit is kept, to show redaction that it was cut."""
    try:
        return str(_shortened(value))[: MAX_TEXT + 1]
    except Exception:
        return "(str() failed)"


def _shortened(value: Any) -> object:
    """Something whose text starts alike, since `str` would copy the whole of an error's huge argument."""
    base = built_in_that_words(value)
    if base in (BaseException, KeyError):
        # A subclass may have a field of its own named `args`.
        return base(*map(_start_of, vars(BaseException)["args"].__get__(value)))
    if base is OSError and _start_of(value.filename) is not value.filename:
        return OSError(value.errno, value.strerror, _start_of(value.filename))
    return value


def built_in_that_words(value: object) -> Any:
    """The class whose `__str__` it has, or None if that is written in Python."""
    return getattr(type(value).__str__, "__objclass__", None)


def _start_of(part: Any) -> object:
    """A subclass of `str` may hide its text, which a slice of it would not."""
    return part[: MAX_TEXT + 1] if type(part) in (str, bytes) and len(part) > MAX_TEXT else part


def is_text(raw: bytes, *, is_cut: bool = False) -> bool:
    """In UTF-8, UTF-16 or UTF-32. If it `is_cut`, its last character may be broken."""
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding, errors="replace")
    # Without a byte order mark, the guess rests on the zeros of a text that begins in ASCII.
    is_guess_sound = not encoding.endswith(("-le", "-be")) or text[:4].isascii()
    return is_guess_sound and not _NOT_TEXT.search(text[:-1] if is_cut else text)
