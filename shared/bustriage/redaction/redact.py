"""The one gate that error text passes on its way out of the process."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from importlib import import_module
from itertools import islice
from types import ModuleType

from bustriage.redaction.message_values import active_values
from bustriage.redaction.text import MASK, MAX_TEXT, text_of

Scalar = str | int | float | bool

MAX_FIELDS = 32
MAX_FIELD_TEXT = 300
# Where text had to be cut, this much before the cut may be the first part of a secret.
_UNSAFE_TAIL = 1024
_SHORT = 500

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")
# A byte of UTF-8 that was read as Latin-1. As a space it would hide that a garbled name is one.
_MISREAD = re.compile("(?<=[\x80-\xf4])[\x80-\x9f]")
# UTF-16 that was read a byte at a time. It ends before a longer word, which joining would hide.
_SPACED_OUT = re.compile(r"(?<![A-Za-z0-9])(?:[^\0](?:\0|\\x00))+[^\0](?![.,-]?[^\W_])")
_own_patterns: list[re.Pattern[str]] = []


def redact(text: str, *, limit: int = MAX_TEXT, doubt: bool = False) -> str:
    """Mask credentials and personal data, put the text on one line and cut it to `limit` characters.

    Pass `doubt` for text that someone else wrote. Whatever may be data is then masked too.
    """
    return _redacted(text, limit, doubt=doubt)


def redact_stated(text: str, *, limit: int) -> str:
    """For a handler's own words, into which it may have filled a name."""
    return _redacted(text, limit, is_stated=True)


def _redacted(text: str, limit: int, *, doubt: bool = False, is_stated: bool = False) -> str:
    values = active_values.get()
    kept = values.words.vouched_for(text[:MAX_TEXT]) if values else frozenset()
    # In an outage the same few short texts come again and again.
    text = (_remembered if len(text) <= _SHORT else _scrubbed)(text, kept, doubt)
    return shorten(values.words.mask(text, is_stated=is_stated) if values else text, limit)


def _scrubbed(text: str, kept: frozenset[str], doubt: bool) -> str:
    was_cut, text = len(text) > MAX_TEXT, text[:MAX_TEXT]
    text = _SPACED_OUT.sub(lambda run: re.sub(r"\0|\\x00", "", run[0]), text)
    for secret in _configured_secrets():
        text = text.replace(secret, MASK)
    for pattern in _own_patterns:
        text = pattern.sub(MASK, text)
    text = _patterns().masked(text, kept, doubt=doubt)
    if was_cut:
        before_tail, mask, _ = text.rpartition(MASK)
        text = max(text[:-_UNSAFE_TAIL], before_tail + mask, key=len) + "…"
    text = _MISREAD.sub(lambda found: found[0].encode("latin-1").decode("cp1252", errors="replace"), text)
    return printable(text)


_remembered = lru_cache(maxsize=512)(_scrubbed)


def redact_also(*patterns: str | re.Pattern[str]) -> None:
    """Mask these regular expressions too, throughout the process. Call it once, at start-up.

    They run on text that outsiders can shape, so avoid nested repeats, which can backtrack for ever.
    """
    _own_patterns.extend(map(re.compile, patterns))
    _remembered.cache_clear()


def safe_url(url: str) -> str:
    """A URL without its user, password, query and fragment."""
    url = url[:MAX_TEXT]
    scheme = match[0] if (match := re.match(r"[\w+.-]+://", url)) else ""
    return scheme + str(_patterns().without_credentials(url.removeprefix(scheme)))


def is_secret_field(name: str) -> bool:
    from bustriage.redaction.identifiers import SECRET_FIELD  # kept out of cold starts

    return bool(SECRET_FIELD.search(name[-64:]))


def redact_fields(fields: Mapping[str, object], stated: Collection[str] = ()) -> dict[str, Scalar]:
    """Flatten nested mappings into dotted names with redacted, bounded values.

    `stated` names the fields that a handler gave to its error.
    """
    return dict(islice(_flattened(fields, "", stated), MAX_FIELDS))


def redact_field(name: str, value: object, limit: int = MAX_FIELD_TEXT, *, is_stated: bool = False) -> Scalar:
    # A number of tokens is a count.
    if is_secret_field(name) or (name.lower().endswith("tokens") and not text_of(value).isdigit()):
        return MASK
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 10**12):
        values = active_values.get()
        return MASK if values and MASK in values.words.mask(str(+value)) else value
    if is_stated:
        from bustriage.redaction.identifiers import holds_a_code  # kept out of cold starts

        is_stated = not holds_a_code(name, text_of(value))
    text = _redacted(text_of(value), limit, doubt=name.endswith(("url", "path")), is_stated=is_stated)
    # A long number may be a card's.
    return value if isinstance(value, int) and abs(value) < 2**63 and text == str(value) else text


def printable(text: str) -> str:
    """Text that cannot start a new log line, steer a terminal or break a UTF-8 encoder."""
    return (text if text.isprintable() else _CONTROL.sub(" ", text)).strip()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _is_a_field_name(key: str) -> bool:
    from bustriage.redaction.values.own_wording import is_own_key  # kept out of cold starts

    return key.islower() and is_own_key(key)


def _flattened(
    fields: Mapping[str, object], prefix: str, stated: Collection[str]
) -> Iterator[tuple[str, Scalar]]:
    for key, value in islice(fields.items(), MAX_FIELDS):
        is_stated = key in stated
        name = prefix + _redacted(text_of(key), 64, is_stated=is_stated)
        if MASK in name and not prefix and _is_a_field_name(text_of(key)):
            name = _redacted(text_of(key), 64)
        # By its whole name, of which `name` may have lost the part that tells.
        if value is not None and is_secret_field(text_of(key)) and not is_secret_field(name):
            yield name, MASK
        elif isinstance(value, Mapping) and name.count(".") < 2 and not is_secret_field(name):
            yield from _flattened(value, f"{name}.", value if is_stated else ())
        elif value is not None:
            yield name, redact_field(name, value, is_stated=is_stated)


@cache
def _configured_secrets() -> list[str]:
    """The app's own keys and passwords, which a server may echo with no label at all."""
    secrets = set()
    for name, value in os.environ.items():
        if is_secret_field(name) and not (value.startswith("http") or os.access(value, os.F_OK)):
            secrets.add(value.strip())
        secrets.update(re.findall(r"(?i)(?:key|password|pwd)=([^;]+)", value))
    # A short or wordlike value would mask ordinary text.
    return sorted((s for s in secrets if len(s) >= 12 and re.search(r"\d", s)), key=len, reverse=True)


@cache
def _patterns() -> ModuleType:
    """Compiled when first needed, to keep cold starts short."""
    return import_module("bustriage.redaction.patterns")
