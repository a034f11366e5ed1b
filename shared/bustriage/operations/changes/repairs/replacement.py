"""A whole new body, checked before it takes the place of the old one."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from bustriage.messages.body import Body
from bustriage.messages.json_text import BodyError, parse_strict_json
from bustriage.messages.message import Message
from bustriage.operations.problems import OperationError, Remedy


@dataclass(frozen=True)
class Replacement:
    content: bytes
    # Send these very bytes, unchecked.
    force: bool = False

    def apply_to(self, message: Message) -> Message:
        return replace(message, body=self.content if self.force else self._checked(message), amqp_body=None)

    def _checked(self, original: Message) -> bytes:
        try:
            text = Body(self.content).text
        except BodyError as error:
            if _is_meant_as_json(original):
                raise OperationError(
                    f"The new body {error}, but the old one is JSON", Remedy.SEND_UNCHECKED
                ) from None
            text = None
        if not (self.content if text is None else text.strip()):
            raise OperationError("The new body is empty", Remedy.SEND_UNCHECKED)
        if text is None or not (_opens_like_json(text) or _is_meant_as_json(original)):
            return self.content
        try:
            parse_strict_json(text)
        except BodyError as error:
            raise OperationError(f"The new body {error}", Remedy.SEND_UNCHECKED) from None
        # A byte order mark, or UTF-16, is the editor's doing and not the producer's.
        is_plain_utf8 = json.detect_encoding(self.content) == "utf-8"
        return self.content if is_plain_utf8 else text.encode()


def _is_meant_as_json(message: Message) -> bool:
    with suppress(BodyError):
        if _opens_like_json(Body.of(message).text):
            return True
    return "json" in (message.content_type or "").lower()


def _opens_like_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))
