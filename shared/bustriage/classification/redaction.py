"""The one gate that error text passes on its way out of the process."""

import re
from collections.abc import Mapping
from itertools import islice

from bustriage.classification.evidence import MAX_TEXT

Scalar = str | int | float | bool

MASK = "[redacted]"
MAX_FIELDS = 32
MAX_FIELD_TEXT = 300

_SECRET_NAME = r"(?:password|pwd|secret|token|sig|signature|authorization|(?:api|access|account)[-_]?key)"
_SECRET_KEY = re.compile(rf"(?i){_SECRET_NAME}$")
_ASSIGNMENT = re.compile(
    rf"""(?i)({_SECRET_NAME}["']?\s?[:=]\s?)(?:"[^"]*"?|'[^']*'?|(?:bearer |basic )?[^\s;,&]+)"""
)
_URL = re.compile(r"""(?<=://)[^\s"'<>]+""")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")


def redact(text: str, *, limit: int = MAX_TEXT) -> str:
    """Mask credentials, put the text on one line and cut it to `limit` characters."""
    if len(text) > MAX_TEXT:
        # The last word may be the first half of a secret.
        text = text[:MAX_TEXT].rpartition(" ")[0] + " …"
    text = _URL.sub(lambda match: safe_url(match[0]), text)
    text = _ASSIGNMENT.sub(rf"\1{MASK}", text)
    return shorten(printable(text), limit)


def safe_url(url: str) -> str:
    """A URL without its user, password, query and fragment."""
    scheme, separator, rest = url[:MAX_TEXT].partition("://")
    if not separator:
        scheme, rest = "", scheme
    authority, slash, path = re.split(r"[?#]", rest, maxsplit=1)[0].partition("/")
    return f"{scheme}{separator}{authority.rpartition('@')[2]}{slash}{path}"


def redact_fields(fields: Mapping[str, object], prefix: str = "") -> dict[str, Scalar]:
    """Flatten nested mappings into dotted names with redacted, bounded values."""
    flat: dict[str, Scalar] = {}
    for key, value in islice(fields.items(), MAX_FIELDS):
        name = prefix + redact(_text(key), limit=64)
        if _SECRET_KEY.search(name):
            flat[name] = MASK
        elif isinstance(value, Mapping) and name.count(".") < 2:
            flat |= redact_fields(value, f"{name}.")
        elif isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 2**63):
            flat[name] = value
        elif value is not None:
            flat[name] = redact(_text(value), limit=MAX_FIELD_TEXT)
    return dict(islice(flat.items(), MAX_FIELDS))


def printable(text: str) -> str:
    """Text that cannot start a new log line, steer a terminal or break a UTF-8 encoder."""
    return _CONTROL.sub(" ", text).strip()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return "(str() failed)"
