"""A `Context` for calling a handler directly, in a unit test."""

import json
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any, Unpack

from bustriage.handlers.context import Context, Notes
from bustriage.handlers.dependency import Block, Entry
from bustriage.handlers.outbox import PendingSend
from bustriage.handlers.sending import SendOptions, build_message
from bustriage.messages.message import Delivery, Message
from bustriage.messages.state import RetryState


class _Recorder:
    def __init__(self) -> None:
        self.sent: defaultdict[str, list[Message]] = defaultdict(list)

    def send(self, entity: str, message: Message) -> PendingSend:
        self.sent[entity].append(message)
        done: Any = Future()
        done.set_result(None)
        return PendingSend(done, lambda send: None)


class _OpenGate:
    is_one_of_many = False

    async def enter(self, entry: Entry) -> Block:
        return nullcontext()

    def enter_from_thread(self, entry: Entry) -> Block:
        return nullcontext()

    def leave(self, dependency: str, error: BaseException | None) -> None:
        pass


class FakeContext(Context):
    """It keeps what the handler sends, and every dependency lets it in at once."""

    def __init__(self, delivery: Delivery, state: RetryState, time_left: timedelta) -> None:
        recorder, notes = _Recorder(), Notes()
        super().__init__(
            delivery, state, delivery.enqueued_at, recorder, _OpenGate(), notes, lambda: time_left
        )
        self.sent: Mapping[str, list[Message]] = recorder.sent
        """The messages of `send`, by entity."""
        self.annotations: Mapping[str, object] = notes.log_fields
        """The fields of `annotate`."""


def make_context(
    *,
    attempt: int = 1,
    idempotency_key: str = "test-key",
    poll_state: Mapping[str, Any] | None = None,
    now: datetime | None = None,
    time_left: timedelta | None = None,
    **message: Unpack[SendOptions],
) -> FakeContext:
    """The other options describe the message, as in `Sandbox.send`."""
    if attempt < 1:
        raise ValueError(f"attempt counts from 1, so it cannot be {attempt}")
    sent, now = build_message(b"", message), now or datetime.now(UTC)
    delivery = Delivery(
        message=sent,
        entity="test",
        lock_token="",
        delivery_count=1,
        sequence_number=1,
        enqueued_at=now,
        invocation_id="test-invocation",
    )
    state = RetryState(
        message_id=sent.message_id or "test-message",
        idempotency_key=idempotency_key,
        attempts=attempt - 1,
        polls=0 if poll_state is None else 1,
        poll_state=None if poll_state is None else json.dumps(dict(poll_state)),
    )
    return FakeContext(delivery, state, timedelta(minutes=5) if time_left is None else time_left)
