"""Turns one trigger invocation into one run of the pipeline."""

import asyncio
import contextvars
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import UTC, datetime
from importlib import import_module
from random import Random
from typing import Any

import azure.functions as func

from bustriage.adapters.settlement import HostSettler
from bustriage.pipeline.handler import Handler, prepare_thread
from bustriage.pipeline.message import SYSTEM_PROPERTIES, TRACE, Delivery, Message
from bustriage.pipeline.ports import Sender, Store, SystemClock
from bustriage.pipeline.processing import Processing
from bustriage.pipeline.runtime import Runtime, Tracing, local_runtime, untraced

# The attribute under which a trigger function shows its handler to the sandbox.
HANDLER = "bustriage_handler"
_TRACE_PARENT = re.compile(r"00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


class Connection:
    """The Azure side of one `Triage`: clients are opened when first needed, on the worker's event loop."""

    def __init__(self, name: str, *, web_sockets: bool) -> None:
        self.name = name
        self._web_sockets = web_sockets
        self._loop: asyncio.AbstractEventLoop | None = None
        self._background: set[asyncio.Task[None]] = set()

    def runtime(self) -> Runtime:
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop = loop
            self._runtime = Runtime(
                clock=SystemClock(),
                random=Random(),
                settler=HostSettler(),
                sender=_LazySender(self.name, self._web_sockets),
                store=_LazyStore(),
                spawn=self._spawn,
                watches={},
            )
        return self._runtime

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        # In an empty context, so that it is not taken for part of the invocation that began it.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._background.add(task)
        task.add_done_callback(self._background.discard)


# The Azure SDKs are slow to import, so these two keep them out of cold starts and off the event loop.
class _LazySender:
    def __init__(self, connection: str, web_sockets: bool) -> None:
        self._options = {"connection": connection, "web_sockets": web_sockets}
        self._sender: Sender | None = None

    async def send(self, queue: str, message: Message) -> None:
        if self._sender is None:
            module = await asyncio.to_thread(import_module, "bustriage.adapters.sender")
            self._sender = self._sender or module.sender_for(**self._options)
        await self._sender.send(queue, message)


class _LazyStore:
    _store: Store | None = None

    async def update(
        self, partition: str, row: str, change: Callable[[str | None], str], now: datetime
    ) -> str:
        return await (await self._opened()).update(partition, row, change, now)

    async def purge(self, before: datetime) -> None:
        await (await self._opened()).purge(before)

    async def _opened(self) -> Store:
        if self._store is None:
            self._store = (
                await asyncio.to_thread(import_module, "bustriage.adapters.table_store")
            ).TableStore()
        return self._store


def trigger_function(handler: Handler, entity: str, connection: Connection) -> Callable[..., Awaitable[None]]:
    async def trigger(message: func.ServiceBusMessage, context: func.Context) -> None:
        prepare_thread.set(
            lambda: setattr(context.thread_local_storage, "invocation_id", context.invocation_id)
        )
        runtime = local_runtime.get() or connection.runtime()
        await Processing(handler, _delivery(message, entity, context), runtime, _tracing()).run()

    setattr(trigger, HANDLER, handler)
    return trigger


def _delivery(received: func.ServiceBusMessage, entity: str, context: func.Context) -> Delivery:
    system = {name: getattr(received, name) or None for name in SYSTEM_PROPERTIES}
    system["subject"] = received.subject or received.label or None
    properties = received.application_properties or received.user_properties or {}
    expires_at = received.expires_at_utc
    return Delivery(
        message=Message(body=received.get_body(), properties=properties, **system),
        entity=entity,
        lock_token=received.lock_token or "",
        delivery_count=received.delivery_count or 1,
        sequence_number=received.sequence_number or 0,
        enqueued_at=_utc(received.enqueued_time_utc or datetime.fromtimestamp(0, UTC)),
        # .NET says "never" with its first or last possible date.
        expires_at=_utc(expires_at) if expires_at and 1 < expires_at.year < 9999 else None,
        trace_parent=_trace_parent(properties, context.trace_context.trace_parent),
    )


def _trace_parent(properties: Mapping[str, Any], invocation: str | None) -> str | None:
    """The invocation's span, unless the host began a new trace instead of continuing the producer's."""
    producer = _TRACE_PARENT.fullmatch(str(properties.get(TRACE) or properties.get("traceparent")))
    return producer[0] if producer and producer[1] not in (invocation or "") else invocation or None


def _tracing() -> Tracing:
    # Where nothing has imported OpenTelemetry, nothing is listening.
    if "opentelemetry.trace" not in sys.modules:
        return untraced
    from bustriage.adapters.telemetry import traced

    return traced


def _utc(time: datetime) -> datetime:
    """The host sends UTC times, but without a zone."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)
