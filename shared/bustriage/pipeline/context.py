"""`Context`: what a handler can know about the delivery it is working on."""

import json
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import Any

from bustriage.classification.errors import MessageProcessingError
from bustriage.pipeline.body import encode
from bustriage.pipeline.message import Delivery, Message
from bustriage.pipeline.ports import SendError, SendProblem
from bustriage.pipeline.runtime import Runtime
from bustriage.pipeline.state import RetryState, producer_properties


class Context:
    """A handler's optional second parameter."""

    def __init__(
        self, delivery: Delivery, state: RetryState, delivered_at: datetime, runtime: Runtime
    ) -> None:
        self._delivery = delivery
        self._runtime = runtime
        self._poll_state = state.poll_state
        self._message = delivery.message
        self.attempt = state.attempts + 1
        """Counts from 1. A redelivery after a crash repeats the number."""
        self.message_id = state.message_id
        """The producer's id, on retries too. Producers may reuse or omit it."""
        self.idempotency_key = state.idempotency_key
        """The same across retries and resubmits, and different for every message."""
        self.delivered_at = delivered_at
        """When this attempt began, by the sandbox's clock when running locally."""
        self.polls = state.polls
        """How many times the handler has returned `PollAgain`."""
        self.log_fields: dict[str, object] = {}
        self.restarts_polling = False

    @property
    def poll_state(self) -> dict[str, Any] | None:
        """The `state` of the latest `PollAgain`, or None before the first."""
        return None if self._poll_state is None else dict(json.loads(self._poll_state))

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

    def restart_polling(self) -> None:
        """Call this before raising when the polled job itself has failed and must be begun again.

        The next attempt has no `poll_state`, and no later poll gives this attempt back.
        """
        self.restarts_polling = True

    async def send(
        self, entity: str, body: object, *, properties: Mapping[str, Any] | None = None, **system: Any
    ) -> None:
        """Send to a queue or topic on the handler's connection, in this message's trace.

        A body other than `bytes` or `str` goes as JSON. `system` takes the SDK's names, such as `session_id`.
        The default `message_id` is the same on every attempt, so duplicate detection drops a repeat.
        """
        content = encode(body)
        defaults: dict[str, Any] = {
            "message_id": sha256(f"{self.idempotency_key}|{entity}|".encode() + content).hexdigest()[:32],
            "correlation_id": self.correlation_id,
            "content_type": None if isinstance(body, bytes | str) else "application/json",
        }
        message = Message(
            body=content,
            properties={**self._delivery.trace_properties(), **(properties or {})},
            **(defaults | system),
        )
        # The service closes idle links, and only a send finds that out.
        for last_try in (False, True):
            try:
                await self._runtime.sender.send(entity, message)
                break
            except SendError as error:
                if last_try or error.problem is not SendProblem.UNAVAILABLE:
                    raise MessageProcessingError(
                        error.problem.category, f"Could not send: {error}"
                    ) from error
