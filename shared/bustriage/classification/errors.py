"""Errors with which a handler states the category itself."""

from collections.abc import Mapping
from datetime import timedelta

from bustriage.classification.categories import Category


class MessageProcessingError(Exception):
    """A failure whose category the handler knows. It outranks every rule.

    `message` and `metadata` are redacted on their way to logs and dead letters.
    `retry_after` is the least time to wait before the next attempt.
    """

    # False when the category was worked out from a response or a cause, so that a policy may still change it.
    is_stated = True
    # True for bustriage's own, when a call ran out of time.
    is_cut_off = False

    def __init__(
        self,
        category: Category,
        message: str,
        *,
        metadata: Mapping[str, object] | None = None,
        retry_after: timedelta | None = None,
    ) -> None:
        if retry_after is not None and not isinstance(retry_after, timedelta):
            raise TypeError("retry_after must be a timedelta")
        super().__init__(category, message)
        self.category = Category(category)
        self.message = message
        self.metadata = dict(metadata or {})
        self.retry_after = retry_after

    def __str__(self) -> str:
        return str(self.message)
