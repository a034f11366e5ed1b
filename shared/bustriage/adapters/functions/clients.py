"""The pipeline's ports in Azure. Clients are opened when first needed, on the worker's event loop."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import lru_cache
from importlib import import_module
from random import Random
from typing import Any

from bustriage.adapters.functions.invocation import observe
from bustriage.adapters.functions.settlement import HostSettler
from bustriage.adapters.telemetry.monitor import export_logs_unless_the_app_does
from bustriage.handlers.resources.shared import SharedResources
from bustriage.health.tracker import Trackers
from bustriage.pipeline.runtime import Runtime
from bustriage.ports import SystemClock


class Clients:
    def __init__(self, connection: str, *, web_sockets: bool) -> None:
        self._connection = connection
        self._web_sockets = web_sockets
        self._loop: asyncio.AbstractEventLoop | None = None

    def runtime(self) -> Runtime:
        if (loop := asyncio.get_running_loop()) is not self._loop:
            # Not at start-up, where a Blueprint's Triage may come before the app's own set-up.
            export_logs_unless_the_app_does()
            # Every Azure SDK shares it, so a handler's thread could be importing it while a port does.
            import_module("azure.core")
            self._loop, clock, random, tasks = loop, SystemClock(), Random(), _Tasks()
            self._runtime = Runtime(
                clock=clock,
                random=random,
                background=tasks,
                settler=HostSettler(),
                sender=_Lazy("servicebus.sender", "sender_for", self._connection, self._web_sockets),
                peeker=_Lazy("servicebus.peeker", "peeker_for", self._connection, self._web_sockets),
                trackers=Trackers(
                    _Lazy("storage.table_store", "TableStore", clock.now), clock, tasks, random
                ),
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


class _Lazy:
    """A port that is imported at its first call, since the Azure SDKs load slowly.

    That is done on the event loop. Their modules import each other, so two threads at once can both fail.
    """

    def __init__(self, module: str, maker: str, *arguments: object) -> None:
        self._module, self._maker, self._arguments = f"bustriage.adapters.{module}", maker, arguments
        self._port: object = None

    def __getattr__(self, method: str) -> Callable[..., Any]:
        async def call(*arguments: object, **options: object) -> Any:
            if self._port is None:
                self._port = getattr(import_module(self._module), self._maker)(*self._arguments)
            return await getattr(self._port, method)(*arguments, **options)

        return call
