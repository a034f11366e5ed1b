"""`Context`: what a handler can know about the delivery it is working on."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from bustriage.pipeline.message import Delivery
from bustriage.pipeline.state import RetryState, producer_properties


class Context:
    """A handler's optional second parameter."""

    def __init__(self, delivery: Delivery, state: RetryState, delivered_at: datetime) -> None:
        self._message = delivery.message
        self.attempt = state.attempts + 1
        """Counts from 1. A redelivery after a crash repeats the number."""
        self.message_id = state.message_id
        """The producer's id, on retries too. Producers may reuse or omit it."""
        self.idempotency_key = state.idempotency_key
        """The same across retries and resubmits, and different for every message."""
        self.delivered_at = delivered_at
        """When this attempt began, by the sandbox's clock when running locally."""
        self.log_fields: dict[str, object] = {}
        """What `annotate` has collected."""

    @property
    def properties(self) -> Mapping[str, Any]:
        """The producer's application properties. They hold no retry state, so they are safe to forward."""
        return producer_properties(self._message.properties)

    @property
    def correlation_id(self) -> str | None:
        return self._message.correlation_id

    @property
    def content_type(self) -> str | None:
        return self._message.content_type

    @property
    def subject(self) -> str | None:
        return self._message.subject

    @property
    def reply_to(self) -> str | None:
        return self._message.reply_to

    @property
    def session_id(self) -> str | None:
        return self._message.session_id

    def annotate(self, **fields: object) -> None:
        """Add fields, such as `fileId=...`, to this delivery's log record and dead letter."""
        self.log_fields.update(fields)
