"""Errors with which a handler states the category itself."""

import sys
from collections.abc import Mapping
from datetime import timedelta
from types import CodeType
from typing import Any, NamedTuple

from bustriage.classification.categories import Category

_MAKERS = (".__init__", "HttpProcessingError.from_response", "HttpProcessingError.wrap")


class Place(NamedTuple):
    code: CodeType
    line: int
    module: str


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
        match self.args:
            # A built-in base that is named first only keeps the arguments. Any others may be private.
            case [Category(), message] if not hasattr(self, "message"):
                return str(message)
        return str(self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        """A subclass may take other arguments, so a copy is made without `__init__`."""
        # Code cannot be pickled.
        state = vars(self) | {"_made_at": None}
        # A copy has no cause, so the category that came from one is all that it knows.
        if self.__cause__ is not None and not state.get("finding"):
            state["is_stated"] = True
        return _bare, (type(self), self.args), state


def _bare(kind: type[BaseException], args: tuple[object, ...]) -> BaseException:
    return kind.__new__(kind, *args)


def _place_of_making() -> Place | None:
    """Nothing, if bustriage made it."""
    frame = sys._getframe(1)
    while frame.f_code.co_qualname.endswith(_MAKERS) and frame.f_back:
        frame = frame.f_back
    module = str(frame.f_globals.get("__name__"))
    return None if module.startswith("bustriage.") else Place(frame.f_code, frame.f_lineno, module)
