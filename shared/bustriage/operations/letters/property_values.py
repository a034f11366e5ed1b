"""Properties as a handler gets them: bytes, times and time spans as text, which a retry copy then keeps.

One dead letter may thus have a value in its own type and the next as text. Commands treat both alike.
"""

import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from bustriage.adapters.servicebus.amqp_values import type_of
from bustriage.messages.binary_properties import as_given

TIME_SPAN = "com.microsoft:timespan"
# .NET counts in ticks.
_TICKS_A_SECOND = 10**7
# By AMQP type: the time that the number counts from, and its steps in a millisecond.
_TIMES = {
    "timestamp": (datetime(1970, 1, 1, tzinfo=UTC), 1),
    "com.microsoft:datetime-offset": (datetime(1, 1, 1, tzinfo=UTC), _TICKS_A_SECOND // 1000),
}
_MICROSECOND = timedelta(microseconds=1)


def shown(value: Any) -> Any:
    """Bytes as base64, a time in ISO form, and a time span or a 32-bit float as .NET writes it."""
    if type_of(value) == TIME_SPAN:
        return _time_span(value)
    if type_of(value) == "float":
        return _shortest(value)
    return time.isoformat() if is_time(value) and (time := time_in(value)) else as_given(value)


def is_time(value: Any) -> bool:
    return type_of(value) in _TIMES


def time_in(value: Any) -> datetime | None:
    """Of a time property, or of ISO text with a time of day."""
    with suppress(ValueError, OverflowError):
        if is_time(value):
            start, steps = _TIMES[value.amqp_type]
            return start + int(value) * 1000 // steps * _MICROSECOND
        if isinstance(value, str) and ":" in value:
            return iso_time(value)
    return None


def iso_time(text: str) -> datetime:
    """Without a zone it is UTC."""
    time = datetime.fromisoformat(text.strip().upper())
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def time_like(old: Any, time: datetime) -> int:
    """The number that stands for `time` in the type of `old`."""
    start, steps = _TIMES[old.amqp_type]
    return (time - start) // _MICROSECOND * steps // 1000


def ticks_in(span: timedelta) -> int:
    return span // _MICROSECOND * _TICKS_A_SECOND // 10**6


def _time_span(ticks: int) -> str:
    seconds, fraction = divmod(abs(ticks), _TICKS_A_SECOND)
    span = timedelta(seconds=seconds)
    sign, days = "-" if ticks < 0 else "", f"{span.days}." if span.days else ""
    clock = f"{span.seconds // 3600:02}:{span.seconds // 60 % 60:02}:{span.seconds % 60:02}"
    return sign + days + clock + (f".{fraction:07}" if fraction else "")


def _shortest(number: float) -> float:
    """With the fewest digits that stand for the same 32 bits."""
    for digits in range(1, 10):
        with suppress(OverflowError):
            if struct.pack("f", short := float(f"{number:.{digits}g}")) == struct.pack("f", number):
                return short
    return number
