"""`key=`: what makes two messages copies of one piece of work. Part of the inbox's format, version 1."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256
from typing import Any

from pydantic_core import to_jsonable_python

from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.context import Context
from bustriage.handlers.functions.inspection import parameters_to_pass
from bustriage.handlers.functions.signature import Signature
from bustriage.messages.message import Delivery, Source
from bustriage.messages.state import RetryState


class KeyFunction:
    def __init__(self, function: Callable[..., object], signature: Signature) -> None:
        self.signature = signature
        # Without an annotation of its own, it gets the body as the handler does.
        self.reads_body_itself = parameters_to_pass(function)[0].annotation is not inspect.Parameter.empty
        self._function = function

    def of(self, body: Any, context: Callable[[], Context], delivery: Delivery, state: RetryState) -> str:
        arguments, keywords = self.signature.arguments(body, context, delivery, state)
        found = self._function(*arguments, **keywords)
        if isinstance(found, set | frozenset):
            raise TypeError("key= returned a set, whose order differs between processes. Return a tuple")
        value = to_jsonable_python(found, bytes_mode="hex")
        parts = [_text(part) for part in (value if isinstance(value, list) else [value])]
        # All messages without a key would be taken for copies of the first.
        if not any(part.strip() for part in parts):
            raise MessageProcessingError(Category.PERMANENT_VALIDATION, "key= found no key in the message")
        return json.dumps(parts)


def scoped(source: Source, route: str, key: str) -> str:
    """The key as one handler has it, so that no subscriber or route takes another's work for its own."""
    return sha256(json.dumps([str(source).lower(), route, key]).encode()).hexdigest()[:32]


def content_hash(content: bytes) -> str:
    """The same for JSON that differs only in its spacing, its escapes or the order of its keys."""
    with suppress(ValueError, RecursionError, ArithmeticError):
        value = json.loads(content, parse_float=Decimal)
        content = json.dumps(value, sort_keys=True, default=str).encode()
    return sha256(content).hexdigest()[:32]


def _text(part: object) -> str:
    """7 and "7" are one key, as producers do not agree on which to send."""
    return "" if part is None else part if isinstance(part, str) else json.dumps(part, sort_keys=True)
