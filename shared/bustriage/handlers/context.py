"""`Context`: what a handler can know about the delivery it is working on."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol, Unpack

from bustriage.handlers.dependency import Dependency, Gate
from bustriage.handlers.outbox import PendingSend
from bustriage.handlers.sending import SendOptions, build_message
from bustriage.messages.message import Delivery, Message
from bustriage.messages.properties import producer_properties
from bustriage.messages.state import RetryState


@dataclass(slots=True)
class Notes:
    """What a handler tells the pipeline through its context."""

    log_fields: dict[str, object] = field(default_factory=dict)
    restarts_polling: bool = False


class Sends(Protocol):
    def send(self, entity: str, message: Message) -> PendingSend: ...


class Context:
    """A handler's optional second parameter."""

    def __init__(
        self,
        delivery: Delivery,
        state: RetryState,
        delivered_at: datetime,
        outbox: Sends,
        gate: Gate,
        notes: Notes,
        time_left: Callable[[], timedelta],
    ) -> None:
        self._time_left = time_left
        self._outbox = outbox
        self._gate = gate
        self._notes = notes
        self._poll_state = state.poll_state
        self._message = delivery.message
        self.attempt = state.attempts + 1
        """Counts from 1. A redelivery after a crash repeats the number."""
        self.message_id = state.message_id
        """The producer's id, on retries too. Producers may reuse or omit it."""
        self.idempotency_key = state.idempotency_key
        """The same across retries and resubmits, and different for every message unless `key=` joins two."""
        self.delivered_at = delivered_at
        """When this attempt began, by the sandbox's clock when running locally."""
        self.enqueued_at = state.enqueued_at or delivery.enqueued_at
        """When the producer's message was enqueued, on retries too."""
        self.sequence_number = state.sequence_number or delivery.sequence_number
        """The broker's number for the producer's message, on retries too."""
        self.delivery_count = delivery.delivery_count
        """How often the broker has delivered this copy. It starts again on each retry; see `attempt`."""
        self.invocation_id = delivery.invocation_id
        """The host's id for this run of the function."""
        self.polls = state.polls
        """How many times the handler has returned `PollAgain`."""

    @property
    def time_left(self) -> timedelta:
        """Until the handler or hook is cut off. A thread cannot be, so a sync one should stop by then."""
        return max(self._time_left(), timedelta(0))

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
        self._notes.log_fields.update(fields)

    def dependency(self, name: str, *, key: object = None, rate: float | None = None) -> Dependency:
        """Wrap the calls to one dependency: `async with`, or `with` in a sync handler.

        Failures inside the block belong to `name` and `key`, such as a tenant. While they have an open
        incident, or are over `rate` calls a second across the whole app, entering ends the handler and
        postpones the message without spending an attempt. The handler later runs again from its start.
        """
        return Dependency(self._gate, name, key, rate)

    def restart_polling(self) -> None:
        """Call this before raising when the polled job itself has failed and must be begun again.

        The next attempt has no `poll_state`, and no later poll gives this attempt back.
        """
        self._notes.restarts_polling = True

    def send(self, entity: str, body: object, **options: Unpack[SendOptions]) -> PendingSend:
        """Send to a queue or topic on the handler's connection, in this message's trace.

        In a sync handler it returns once the message is stored. In an async one, await it for that. Either
        way this message is not completed before the send, and a failure fails the attempt, unless you
        catch it in the handler's own task or thread. With an inbox it is sent after the commit instead.

        A body other than `bytes` or `str` goes as JSON. The default `message_id` is the same on every attempt
        that sends the same message, so duplicate detection drops a repeat.
        """
        options.setdefault("correlation_id", self.correlation_id)
        options.setdefault("content_type", None if isinstance(body, bytes | str) else "application/json")
        return self._outbox.send(entity, build_message(body, options))
