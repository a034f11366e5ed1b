"""From a message's body to the type that its handler asks for."""

import json
import re
from collections.abc import Callable
from typing import Any, Self

from pydantic import ConfigDict, PydanticSchemaGenerationError, TypeAdapter, ValidationError

from bustriage.classification.categories import Category
from bustriage.classification.classifier import classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.functions.encodings import describe_encoding
from bustriage.messages.body import text_in
from bustriage.messages.data_contract import without_data_contract
from bustriage.redaction.redact import redact

# The user's `decode=`. It returns bytes or text to read as usual, or an object to validate as it is.
Decode = Callable[[bytes], Any]

# A number with more digits, or a larger exponent, than a float may keep.
_BEYOND_A_FLOAT = re.compile(r"\d[\d.]{15}|\d[eE][+-]?\d{3}")
# Pydantic's errors that rounding can cause.
_ABOUT_A_VALUE = re.compile(r"decimal_(max|whole)|finite_|greater_|less_|multiple_|value_error|assertion_")
_TYPE_NAME = re.compile(r"[\w.:/+`-]{1,200}")


class UnknownTypeError(MessageProcessingError):
    """A message's type is no private data, so unlike its other values it is named."""

    def __init__(self, category: Category, found: object, known: str) -> None:
        text = str(found)
        shown = text if _TYPE_NAME.fullmatch(text) else redact(text, limit=100, doubt=True)
        problem = "The message has no type" if found in (None, "") else f"Unknown message type {shown}"
        super().__init__(category, f"{problem}. Known types: {known}")


class _ExactFloat(float):
    """Pydantic makes a `Decimal` from a float's text, so this one keeps the text that the producer wrote."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


class BodyReader:
    def __init__(self, annotation: Any, *, any_class: bool = False) -> None:
        """`any_class` is for a `decode=`, which may make objects that pydantic does not know."""
        self._annotation = annotation
        try:
            self._adapter = TypeAdapter(annotation)
        except PydanticSchemaGenerationError:
            if not any_class:
                raise
            self._adapter = TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
        self._has_decimals = _has_decimals(self._adapter.core_schema)

    def read(self, content: Any) -> Any:
        """`content` is the body, or what `decode=` made of it."""
        try:
            if self._annotation is bytes or not isinstance(content, bytes | str):
                return self._adapter.validate_python(content)
            if isinstance(content, bytes):
                content = text_in(without_data_contract(content))
            content = content.removeprefix("\ufeff")
            return content if self._annotation is str else self._read_json(content)
        except ValidationError as error:
            raise _explained(error, content) or error from None
        except UnicodeDecodeError as error:
            raise _wrongly_encoded(error.object) or error from None

    def _read_json(self, text: str) -> Any:
        if not text:
            raise MessageProcessingError(Category.PERMANENT_MALFORMED, "The message body is empty")
        if not (self._has_decimals and _has_inexact_float(text)):
            return self._adapter.validate_json(text)
        # Pydantic's parser rounds these numbers, but only it applies a strict model's rules for JSON.
        # So it judges the shape, and a second pass gives the values.
        try:
            self._adapter.validate_json(text)
        except ValidationError as error:
            if not any(_ABOUT_A_VALUE.match(problem["type"]) for problem in error.errors()):
                raise
        return self._adapter.validate_python(json.loads(text, parse_float=_ExactFloat), strict=False)


def decoded(body: bytes, decode: Decode | None) -> Any:
    if decode is None:
        return body
    try:
        content = decode(without_data_contract(body))
    except MessageProcessingError:
        raise
    except Exception as error:
        text = f"The body could not be decoded: {classify(error, body=body).message}"
        raise MessageProcessingError(Category.PERMANENT_MALFORMED, text) from error
    return bytes(content) if isinstance(content, bytearray | memoryview) else content


def _explained(error: ValidationError, content: Any) -> MessageProcessingError | None:
    first = error.errors()[0]
    if first["type"] == "union_tag_invalid":
        tag, known = first["ctx"]["tag"], first["ctx"]["expected_tags"].replace("'", "")
        return UnknownTypeError(Category.PERMANENT_VALIDATION, tag, known)
    is_about_the_whole = not first["loc"] or isinstance(first["input"], str)
    return _wrongly_encoded(content) if is_about_the_whole and isinstance(content, str) else None


def _wrongly_encoded(content: bytes | str) -> MessageProcessingError | None:
    advice = describe_encoding(content)
    return MessageProcessingError(Category.PERMANENT_MALFORMED, advice) if advice else None


def _has_inexact_float(text: str) -> bool:
    if not _BEYOND_A_FLOAT.search(text):
        return False
    floats: list[str] = []
    try:
        json.loads(text, parse_float=floats.append)
    except (ValueError, RecursionError):
        return False
    return any(map(_BEYOND_A_FLOAT.search, floats))


def _has_decimals(schema: object) -> bool:
    if isinstance(schema, dict):
        return schema.get("type") == "decimal" or any(map(_has_decimals, schema.values()))
    return isinstance(schema, list | tuple) and any(map(_has_decimals, schema))


def unreadable_body(form: str) -> MessageProcessingError:
    text = f"The body is an AMQP {form}, and a function can read only data bodies. Send it as bytes"
    return MessageProcessingError(Category.PERMANENT_MALFORMED, text)
