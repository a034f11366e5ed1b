"""Bodies, to and from the types that handlers use."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError


def decoder_for(annotation: Any) -> Callable[[bytes], Any]:
    adapter = None if annotation in (bytes, str) else TypeAdapter(annotation)

    def decode(body: bytes) -> Any:
        if not body or body == BOM_UTF8:
            raise MessageProcessingError(Category.PERMANENT_MALFORMED, "The message body is empty")
        if annotation is bytes:
            return body
        text = body.decode("utf-8-sig")
        return adapter.validate_json(text) if adapter else text

    return decode


def encode(body: object) -> bytes:
    if isinstance(body, bytes):
        return body
    return body.encode() if isinstance(body, str) else to_json(body, by_alias=True)
