"""Bytes and times in properties. A handler gets them as text, and so a retry copy has them as text.

One dead letter may thus have a value in its own type and the next as text. Commands treat both alike.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from bustriage.messages.binary_properties import as_given, given_as
from bustriage.messages.json_text import as_text

# By AMQP type: the time that the number counts from, and its steps in a millisecond.
_TIMES = {
    "timestamp": (datetime(1970, 1, 1, tzinfo=UTC), 1),
    "com.microsoft:datetime-offset": (datetime(1, 1, 1, tzinfo=UTC), 10_000),
}
_MICROSECOND = timedelta(microseconds=1)


def shown(value: Any) -> Any:
    """Bytes as base64, a time in ISO form, and any other value as it is."""
    return time.isoformat() if is_time(value) and (time := time_in(value)) else as_given(value)


def spellings(value: Any) -> list[str]:
    """The texts by which a search finds it. Bytes are also found by their UTF-8."""
    text = as_text(shown(value))
    raw = given_as(text) if isinstance(value, str | bytes) else None
    with suppress(UnicodeDecodeError):
        return [text, raw.decode()] if raw else [text]
    return [text]


def is_time(value: Any) -> bool:
    return getattr(value, "amqp_type", None) in _TIMES


def time_in(value: Any) -> datetime | None:
    """Of a time property, or of ISO text with a time of day. Without a zone it is UTC."""
    with suppress(ValueError, OverflowError):
        if is_time(value):
            start, steps = _TIMES[value.amqp_type]
            return start + int(value) * 1000 // steps * _MICROSECOND
        if isinstance(value, str) and ":" in value:
            time = datetime.fromisoformat(value.strip().upper())
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def time_like(old: Any, time: datetime) -> int:
    """The number that stands for `time` in the type of `old`."""
    start, steps = _TIMES[old.amqp_type]
    return (time - start) // _MICROSECOND * steps // 1000
