"""Sends through azure-servicebus, in batches over a small pool of connections.

The SDK's sender is a connection to one queue, and carries one transfer at a time. A message leaves at once
if its queue has a free connection. Otherwise it joins the batch that the next free one takes.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property

from azure.servicebus.aio import ServiceBusClient, ServiceBusSender
from azure.servicebus.exceptions import ServiceBusError

from bustriage.adapters.servicebus.private_calls import let_close_at_once
from bustriage.adapters.servicebus.send_backlog import SendBacklog, may_blame_one_message
from bustriage.adapters.settings.app_settings import resolve
from bustriage.adapters.settings.connection import service_bus_client
from bustriage.classification.classifier import classify
from bustriage.messages.message import Message
from bustriage.messages.sizes import HEADROOM, are_too_large
from bustriage.policy.policy import Policy
from bustriage.ports import SendError, SendProblem

_CONNECTIONS_PER_QUEUE = 4
# The emulator allows ten in all, and the Functions host and the command line need some.
_CONNECTIONS_LOCALLY = 6
# Azure allows thousands, and an app with many queues should not have to reconnect for each send.
_CONNECTIONS_IN_AZURE = 32
_IDLE_SECONDS = 120
_GROWTH_PAUSE_SECONDS = 10
_SEND_SECONDS = 15
_CLOSE_SECONDS = 5

# The one documented sign that tells this quota from that on properties.
_QUEUE_IS_FULL = "maximum entity size"
_PROBLEMS = {problem.category: problem for problem in SendProblem}


@dataclass(eq=False)
class _Connection:
    queue: str
    task: asyncio.Task[None] = field(init=False)
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    is_open: bool = False
    # When it last ran out of work. None while it opens or sends.
    idle_since: float | None = None
    # It takes no more messages, but counts towards the limit until it has closed.
    is_closing: bool = False

    def retire(self) -> None:
        self.is_closing = True
        self.wake.set()


class SdkSender:
    def __init__(self, open_client: Callable[[], ServiceBusClient]) -> None:
        self._open_client = open_client
        self._backlogs: dict[str, SendBacklog] = {}
        self._connections: list[_Connection] = []

    async def send(self, queue: str, message: Message) -> None:
        queue = resolve(queue)
        try:
            _ = self._client  # a bad setting is reported here, to the caller
            if queue not in self._backlogs:
                self._backlogs[queue] = SendBacklog()
            answer = self._backlogs[queue].add(message)
        except Exception as error:
            raise _refusal(queue, message, error) from error
        finally:
            self._assign_connections()
        if failure := await answer:
            raise _refusal(queue, message, failure) from failure

    async def close(self) -> None:
        """Sends that have no answer yet fail."""
        for backlog in self._backlogs.values():
            backlog.fail(ConnectionAbortedError("The sender was closed"))
        self._backlogs.clear()
        for connection in self._connections:
            if not connection.is_closing:
                connection.is_closing = True
                connection.task.cancel()
        await asyncio.gather(*(each.task for each in self._connections), return_exceptions=True)

    @cached_property
    def _client(self) -> ServiceBusClient:
        return self._open_client()

    @cached_property
    def _limit(self) -> int:
        in_azure = ".servicebus." in self._client.fully_qualified_namespace.lower()
        return _CONNECTIONS_IN_AZURE if in_azure else _CONNECTIONS_LOCALLY

    def _serving(self, queue: str) -> list[_Connection]:
        return [each for each in self._connections if each.queue == queue and not each.is_closing]

    def _assign_connections(self) -> None:
        """Queues with no connection come first. Busy queues get more from what is left."""
        unserved = 0
        for queue, backlog in list(self._backlogs.items()):
            if self._serving(queue):
                continue
            if not backlog.is_ready():
                if not any(each.queue == queue for each in self._connections):
                    del self._backlogs[queue]
            elif len(self._connections) < self._limit:
                self._connect(queue)
            else:
                unserved += 1
        self._make_room(unserved)
        for queue, backlog in list(self._backlogs.items()):
            if not backlog.is_ready() or not (serving := self._serving(queue)):
                continue
            # Always the first that is free, so that the others fall idle when the load drops.
            if free := next((each for each in serving if each.idle_since is not None), None):
                free.wake.set()
            elif self._has_room_beside(serving) and backlog.grow_after <= asyncio.get_running_loop().time():
                self._connect(queue)

    def _has_room_beside(self, serving: list[_Connection]) -> bool:
        return (
            len(self._connections) < self._limit
            and len(serving) < _CONNECTIONS_PER_QUEUE
            and any(each.is_open for each in serving)
        )

    def _make_room(self, wanted: int) -> None:
        """Close spare connections first, then those that have been idle longest."""
        for _ in range(wanted - sum(each.is_closing for each in self._connections)):
            idle = [each for each in self._connections if each.idle_since is not None and not each.is_closing]
            if not idle:
                return
            min(idle, key=lambda each: (len(self._serving(each.queue)) == 1, each.idle_since)).retire()

    def _connect(self, queue: str) -> None:
        connection = _Connection(queue)
        # To the back of the line, so that queues take turns when there are more of them than connections.
        backlog = self._backlogs[queue] = self._backlogs.pop(queue)
        # In an empty context, so that it is not taken for part of the invocation that began it.
        connection.task = asyncio.create_task(self._run(connection, backlog), context=Context())
        connection.task.add_done_callback(lambda _: self._forget(connection))
        self._connections.append(connection)

    def _forget(self, connection: _Connection) -> None:
        self._connections.remove(connection)
        if not connection.task.cancelled():
            self._assign_connections()

    async def _run(self, connection: _Connection, backlog: SendBacklog) -> None:
        link = None
        try:
            link = self._client.get_queue_sender(connection.queue)
            async with asyncio.timeout(_SEND_SECONDS):
                await link.create_message_batch()  # opens the connection
            let_close_at_once(link)
            connection.is_open = True
            await self._carry(connection, link, backlog)
        except Exception as error:
            # After a failure the link's state is unknown, so it is never reused.
            connection.is_closing = True
            self._after_failure(connection, backlog, error)
            self._assign_connections()
        finally:
            connection.is_closing = True
            if link:
                with suppress(Exception):
                    async with asyncio.timeout(_CLOSE_SECONDS):
                        await link.close()

    def _after_failure(self, connection: _Connection, backlog: SendBacklog, error: Exception) -> None:
        others = self._serving(connection.queue)
        if not connection.is_open:
            if others:
                # The broker may only be out of connections, so the messages wait for those it has.
                backlog.grow_after = asyncio.get_running_loop().time() + _GROWTH_PAUSE_SECONDS
            else:
                backlog.fail(error)
        elif not may_blame_one_message(error):
            # What broke this one has probably broken them, and each would fail a send to find out.
            for other in others:
                if other.idle_since is not None:
                    other.retire()

    async def _carry(self, connection: _Connection, link: ServiceBusSender, backlog: SendBacklog) -> None:
        while not connection.is_closing:
            if backlog.is_ready():
                connection.idle_since = None
                # Runs once this connection has taken its share, to find another for the rest.
                asyncio.get_running_loop().call_soon(self._assign_connections)
                async with asyncio.timeout(_SEND_SECONDS):
                    await backlog.send_next(link)
            connection.idle_since = asyncio.get_running_loop().time()
            connection.wake.clear()
            self._assign_connections()
            if not backlog.is_ready():
                try:
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await connection.wake.wait()
                except TimeoutError:
                    return


def sender_for(connection: str, web_sockets: bool) -> SdkSender:
    # The pipeline does the retrying, within its own time limit.
    return SdkSender(lambda: service_bus_client(connection, web_sockets=web_sockets, retry_total=0))


def _refusal(queue: str, message: Message, error: Exception) -> SendError:
    failure = classify(error, policy=Policy())
    # Azure refuses oversized properties with a quota error or a general one, and not as a matter of size.
    is_vague = may_blame_one_message(error) and _QUEUE_IS_FULL not in str(error)
    if is_vague and are_too_large(message.properties, beside=HEADROOM):
        return SendError(queue, SendProblem.TOO_LARGE, failure.message)
    # Only the SDK's own errors speak of the queue. Others come from the settings or the message.
    problem = _PROBLEMS.get(failure.category) if isinstance(error, ServiceBusError) else None
    return SendError(queue, problem or SendProblem.UNAVAILABLE, failure.message)
