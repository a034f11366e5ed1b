"""The values in the message being handled, which no error may repeat, and its ids, which any may."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bustriage.redaction.values.message_words import MessageWords


class MessageValues:
    """Reads the message when first asked, so a success costs nothing."""

    def __init__(
        self, body: bytes, properties: Mapping[str, object] | None = None, objects: Sequence[object] = ()
    ) -> None:
        self._body, self._properties, self._objects = body, properties or {}, objects

    @cached_property
    def words(self) -> "MessageWords":
        # Kept out of cold starts.
        from bustriage.redaction.values.message_words import MessageWords
        from bustriage.redaction.values.objects import values_in

        if not self._objects:
            return MessageWords(self._body, self._properties)
        fields, is_whole = values_in(self._objects)
        return MessageWords(self._body, {"": [self._properties, fields]}, is_whole=is_whole)


active_values: ContextVar[MessageValues | None] = ContextVar("active_values", default=None)


@contextmanager
def hiding(values: MessageValues | None) -> Iterator[None]:
    """Within the block, redaction masks these values too."""
    token = active_values.set(values)
    try:
        yield
    finally:
        active_values.reset(token)
