"""How large Service Bus lets a message be, and how much of that its properties take."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

# The message size is the Standard tier's, and includes the properties.
MAX_MESSAGE_BYTES = 256 * 1024
MAX_PROPERTIES_BYTES = 64 * 1024
MAX_PROPERTY_BYTES = 32 * 1024
MAX_REASON_UNITS = 4096
# Left free for system properties and the broker's annotations.
HEADROOM = 2048
# What a dead letter's reason takes, with the first few words of its description.
REASON_BYTES = 128


def properties_size(properties: Mapping[str, Any]) -> int:
    """An upper estimate of the bytes that properties take on the wire."""
    size = 0
    for part in chain(properties, properties.values()):
        if isinstance(part, str):
            size += 5 + (len(part) if part.isascii() else len(part.encode(errors="replace")))
        else:
            size += 5 + len(part) if isinstance(part, bytes) else 17
    return size


def are_too_large(properties: Mapping[str, Any], *, beside: int = 0) -> bool:
    """Whether one is over its limit, or all are over theirs with so many bytes more."""
    each = (properties_size({name: value}) for name, value in properties.items())
    size = properties_size(properties)
    return size + beside > MAX_PROPERTIES_BYTES or (
        size > MAX_PROPERTY_BYTES and max(each) > MAX_PROPERTY_BYTES
    )


def leave_less_than(room: int, properties: Mapping[str, Any]) -> bool:
    """Whether the broker would take them, and then refuse so many bytes more."""
    return MAX_PROPERTIES_BYTES - room < properties_size(properties) <= MAX_PROPERTIES_BYTES
