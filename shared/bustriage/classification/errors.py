"""Errors with which a handler states the category itself."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from types import CodeType

from bustriage.classification.categories import Category


@dataclass
class Place:
    code: CodeType
    line: int
    # Those of its module.
    names: Mapping[str, object] = field(repr=False)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Code cannot be pickled, and an error must be."""
        return tuple, ()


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
        # The code there tells the message's wording from its data, also if the error is never raised.
        self._made_at = _place_of_making()

    def __str__(self) -> str:
        return str(self.message)


def _place_of_making() -> Place | None:
    """Nothing, if bustriage made it."""
    frame = sys._getframe(1)
    while frame.f_code.co_name == "__init__" and frame.f_back:
        frame = frame.f_back
    is_ours = str(frame.f_globals.get("__name__")).startswith("bustriage.")
    return None if is_ours else Place(frame.f_code, frame.f_lineno, frame.f_globals)
