"""From what a handler or a test passes to `send`, to a message."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict

from pydantic_core import to_json

from bustriage.messages.json_text import as_text
from bustriage.messages.message import Message


class SendOptions(TypedDict, total=False):
    """What can be set on a message to send, by the SDK's names."""

    properties: Mapping[str, Any] | None
    message_id: str | None
    content_type: str | None
    correlation_id: str | None
    subject: str | None
    to: str | None
    reply_to: str | None
    reply_to_session_id: str | None
    session_id: str | None
    partition_key: str | None
    time_to_live: timedelta | None
    scheduled_enqueue_time_utc: datetime | None


def build_message(body: object, options: SendOptions) -> Message:
    fields: dict[str, Any] = dict(options)
    if at := fields.pop("scheduled_enqueue_time_utc", None):
        # The SDK reads a time without a zone as UTC.
        fields["scheduled_at"] = at if at.tzinfo else at.replace(tzinfo=UTC)
    # The SDK gives the names of received properties as bytes.
    given = fields.get("properties") or {}
    fields["properties"] = {
        as_text(name): bytes(v) if isinstance(v, bytearray | memoryview) else v for name, v in given.items()
    }
    return Message(body=encode(body), **fields)


def encode(body: object) -> bytes:
    if isinstance(body, bytes):
        return body
    return body.encode() if isinstance(body, str) else to_json(body, by_alias=True)
