"""The host gives a binary property as base64, which is a third larger and cannot be told from text."""

from base64 import b64decode, b64encode
from dataclasses import replace
from typing import Any

from bustriage.messages.json_text import as_text
from bustriage.messages.message import Message
from bustriage.messages.properties import producer_properties
from bustriage.messages.sizes import MAX_MESSAGE_BYTES, MAX_PROPERTY_BYTES, properties_size

# A word or an id is often valid base64 by chance, and so little gains almost no room as bytes.
_LEAST_BASE64 = 128


def as_given(value: Any) -> Any:
    """A property's value as a handler sees it, if it is binary. Any other is left as it is."""
    return b64encode(value).decode() if isinstance(value, bytes) else value


def given_as(text: str) -> bytes | None:
    """The bytes that a handler would see as this very text."""
    try:
        raw = b64decode(text)
    except ValueError:
        return None
    return raw if as_given(raw) == text else None


def may_be_inflated(message: Message) -> bool:
    """Whether it is near a limit on size, and may be smaller in the broker than it seems."""
    theirs = producer_properties(message.properties)
    size = properties_size(theirs)
    if size <= MAX_PROPERTY_BYTES and len(message.body) + size <= MAX_MESSAGE_BYTES - MAX_PROPERTY_BYTES:
        return False
    return sum(len(v) for v in theirs.values() if isinstance(v, str) and given_as(v)) >= _LEAST_BASE64


def with_bytes_of(stored: Message, given: Message) -> Message:
    """The SDK reads text and bytes alike. So one is binary if `stored` has what its base64 stands for."""
    properties = dict(given.properties)
    for name, value in given.properties.items():
        raw = given_as(value) if isinstance(value, str) else None
        if raw and name in stored.properties and as_text(stored.properties[name]) == as_text(raw):
            properties[name] = raw
    return replace(given, properties=properties)
