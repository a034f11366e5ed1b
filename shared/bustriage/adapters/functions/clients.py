"""The pipeline's ports in Azure. Clients are opened when first needed, on the worker's event loop."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from importlib import import_module
from random import Random

from bustriage.adapters.functions.invocation import observe
from bustriage.adapters.functions.settlement import HostSettler
from bustriage.adapters.settings.app_settings import resolve
from bustriage.adapters.telemetry.monitor import export_logs_unless_the_app_does
from bustriage.handlers.resources.shared import SharedResources
from bustriage.health.tracker import Trackers
from bustriage.messages.message import Message, Source
from bustriage.pipeline.runtime import Runtime
from bustriage.ports import Peeker, Reply, Sender, StoredRow, SystemClock, Table


class Clients:
    def __init__(self, connection: str, *, web_sockets: bool) -> None:
        self._connection = connection
        self._web_sockets = web_sockets
        self._loop: asyncio.AbstractEventLoop | None = None

    def runtime(self) -> Runtime:
        if (loop := asyncio.get_running_loop()) is not self._loop:
            # Not at start-up, where a Blueprint's Triage may come before the app's own set-up.
            export_logs_unless_the_app_does()
            self._loop, clock, random, tasks = loop, SystemClock(), Random(), _Tasks()
            self._runtime = Runtime(
                clock=clock,
                random=random,
                background=tasks,
                settler=HostSettler(),
                sender=_LazySender(self._connection, self._web_sockets),
                peeker=_LazyPeeker(self._connection, self._web_sockets),
                trackers=Trackers(_LazyTable(clock.now), clock, tasks, random),
                observe=observe,
                shared_resources=_shared_resources(loop),
            )
        return self._runtime


@lru_cache(maxsize=1)
def _shared_resources(loop: asyncio.AbstractEventLoop) -> SharedResources:
    """One for all `Triage` objects. The host gives no chance to close them."""
    return SharedResources()


class _Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Future[None]] = set()

    def start(self, work: Callable[[], Awaitable[None]], after: timedelta) -> None:
        def begin() -> None:
            task = asyncio.ensure_future(work())
            self._running.add(task)
            task.add_done_callback(self._running.discard)

        # In an empty context, so that it is not taken for part of the invocation that began it.
        asyncio.get_running_loop().call_later(after.total_seconds(), begin, context=contextvars.Context())


# The Azure SDKs are slow to import, so these keep them out of cold starts and off the event loop.
class _LazySender:
    def __init__(self, connection: str, web_sockets: bool) -> None:
        self._options = {"connection": connection, "web_sockets": web_sockets}
        self._sender: Sender | None = None

    async def send(self, queue: str, message: Message) -> None:
        if self._sender is None:
            module = await asyncio.to_thread(import_module, "bustriage.adapters.servicebus.sender")
            self._sender = self._sender or module.sender_for(**self._options)
        await self._sender.send(resolve(queue), message)


class _LazyPeeker:
    def __init__(self, connection: str, web_sockets: bool) -> None:
        self._options = {"connection": connection, "web_sockets": web_sockets}
        self._peeker: Peeker | None = None

    async def peek(
        self, entity: Source, start: int, count: int, *, dead_letters: bool = False
    ) -> Sequence[tuple[int, Message]]:
        if self._peeker is None:
            module = await asyncio.to_thread(import_module, "bustriage.adapters.servicebus.peeker")
            self._peeker = self._peeker or module.peeker_for(**self._options)
        return await self._peeker.peek(entity, start, count, dead_letters=dead_letters)


class _LazyTable:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._table: Table | None = None

    async def read(self, namespace: str) -> Reply[Mapping[str, StoredRow]]:
        return await (await self._opened()).read(namespace)

    async def get(self, namespace: str, key: str) -> Reply[StoredRow | None]:
        return await (await self._opened()).get(namespace, key)

    async def put(
        self, namespace: str, key: str, text: str, replaces: StoredRow | None, expires_at: datetime
    ) -> Reply[StoredRow | None]:
        return await (await self._opened()).put(namespace, key, text, replaces, expires_at)

    async def _opened(self) -> Table:
        if self._table is None:
            module = await asyncio.to_thread(import_module, "bustriage.adapters.storage.table_store")
            self._table = self._table or module.TableStore(self._now)
        return self._table
