"""Turns one trigger invocation into one run of the pipeline."""

import re
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import Any, List  # noqa: UP035

import azure.functions as func

from bustriage.adapters.functions.batch_fields import with_own_fields
from bustriage.adapters.functions.host_objects import Invocation
from bustriage.adapters.functions.settlement import session_in_flight
from bustriage.adapters.functions.whole_messages import WholeBatch, properties_of
from bustriage.handlers.endpoint import Endpoint
from bustriage.handlers.functions.user_function import prepare_thread
from bustriage.messages.message import SYSTEM_PROPERTIES, TRACE, Delivery, Message, Source
from bustriage.pipeline.delivery import process, process_batch
from bustriage.pipeline.records.record import Record
from bustriage.pipeline.runtime import Runtime

# The attribute under which a trigger function shows its endpoint to the tools that read an app.
ENDPOINT = "bustriage_endpoint"
_TRACE_PARENT = re.compile(r"00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


def trigger_function(
    endpoint: Endpoint, entity: str, runtime: Callable[[], Runtime]
) -> Callable[..., Awaitable[None]]:
    async def trigger(message: func.ServiceBusMessage, context: func.Context) -> None:
        with nullcontext() if endpoint.retry_queue else session_in_flight(message.session_id or ""):
            await invoke(endpoint, entity, message, context, runtime())

    # The worker refuses the built-in `list` here.
    async def batch_trigger(message: List[func.ServiceBusMessage], context: func.Context) -> None:  # noqa: UP006
        await invoke_batch(endpoint, entity, message, context, [runtime()] * len(message))

    function = batch_trigger if endpoint.is_batch else trigger
    setattr(function, ENDPOINT, endpoint)
    return function


async def invoke(
    endpoint: Endpoint, entity: str, message: func.ServiceBusMessage, context: func.Context, runtime: Runtime
) -> None:
    _tie_threads_to(context)
    await process(endpoint, _delivery(message, _content(message), entity, context), runtime)


async def invoke_batch(
    endpoint: Endpoint,
    entity: str,
    messages: Sequence[func.ServiceBusMessage],
    context: func.Context,
    runtimes: Sequence[Runtime],
) -> None:
    """Each message has its ports."""
    _tie_threads_to(context)
    whole = messages.own if isinstance(messages, WholeBatch) else None
    given = [
        _delivery(message, content, entity, context, is_in_batch=True)
        for message, content in zip(messages, whole or map(_content, messages), strict=True)
    ]

    async def read() -> Sequence[Delivery | None]:
        return given if whole else await with_own_fields(given, endpoint.entity(entity), runtimes[0])

    if given:
        await process_batch(endpoint, read, runtimes)


def _tie_threads_to(context: func.Context) -> None:
    prepare_thread.set(lambda: setattr(context.thread_local_storage, "invocation_id", context.invocation_id))


def observe(source: Source, trace_parent: str | None) -> AbstractContextManager[Callable[[Record], None]]:
    # Where nothing has imported OpenTelemetry, nothing is listening.
    if "opentelemetry.trace" not in sys.modules:
        return nullcontext(lambda record: None)
    from bustriage.adapters.telemetry.spans import traced

    return traced(source, trace_parent)


def _content(received: func.ServiceBusMessage) -> Message:
    system = {name: getattr(received, name) or None for name in SYSTEM_PROPERTIES}
    system["subject"] = received.subject or received.label or None
    return Message(body=received.get_body() or b"", properties=properties_of(received), **system)


def _delivery(
    received: func.ServiceBusMessage,
    content: Message,
    entity: str,
    context: func.Context,
    *,
    is_in_batch: bool = False,
) -> Delivery:
    expires_at = received.expires_at_utc
    return Delivery(
        message=content,
        entity=entity,
        lock_token=received.lock_token or "",
        delivery_count=received.delivery_count or 1,
        sequence_number=received.sequence_number or 0,
        enqueued_at=_utc(received.enqueued_time_utc or datetime.fromtimestamp(0, UTC)),
        # .NET says "never" with its first or last possible date.
        expires_at=_utc(expires_at) if expires_at and 1 < expires_at.year < 9999 else None,
        locked_until=_utc(received.locked_until) if is_in_batch and received.locked_until else None,
        trace_parent=_trace_parent(content.properties, context.trace_context.trace_parent),
        invocation_id=context.invocation_id,
        invocation=Invocation(received, context, is_in_batch),
    )


def _trace_parent(properties: Mapping[str, Any], invocation: str | None) -> str | None:
    """The invocation's span, unless the host began a new trace instead of continuing the producer's."""
    producer = _TRACE_PARENT.fullmatch(str(properties.get(TRACE) or properties.get("traceparent")))
    return producer[0] if producer and producer[1] not in (invocation or "") else invocation or None


def _utc(time: datetime) -> datetime:
    """The host sends UTC times, but without a zone."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)
