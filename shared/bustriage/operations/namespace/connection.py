"""One namespace: its clients, and what the admin API says is in it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from azure.core.exceptions import AzureError, ResourceNotFoundError
from azure.servicebus.aio import ServiceBusClient, ServiceBusReceiver
from azure.servicebus.aio.management import ServiceBusAdministrationClient

from bustriage.adapters.servicebus.peeker import receiver_for
from bustriage.adapters.servicebus.private_calls import let_close_at_once, open_for_peeking_only
from bustriage.adapters.settings.connection import ConnectionTarget
from bustriage.handlers.endpoint import Endpoint
from bustriage.messages.message import Source
from bustriage.operations.namespace.location import Count, Counts, Queue
from bustriage.operations.namespace.names import EntityName
from bustriage.operations.namespace.peeking import STANDARD_SHARE, Pacer
from bustriage.operations.problems import OperationError, explained
from bustriage.ports import Clock

T = TypeVar("T")

# Each link has a connection of its own, and the emulator allows ten, of which the app needs some.
_AT_ONCE = 5
_CREDITS_FOR_A_REQUEST = 10
_ENTITIES_ON_A_PAGE = 100


@dataclass(frozen=True)
class EntityInfo:
    """A queue or a subscription."""

    source: Source
    sessions: bool = False
    partitioned: bool = False
    detects_duplicates: bool = False
    forwards_dead_letters_to: str | None = None
    time_to_live: timedelta | None = None

    @property
    def hides_letters(self) -> bool:
        """From the app, which then holds no session there."""
        return self.partitioned or bool(self.forwards_dead_letters_to)


class Namespace:
    def __init__(
        self,
        target: ConnectionTarget,
        client: ServiceBusClient,
        admin: ServiceBusAdministrationClient,
        clock: Clock,
        endpoints: Sequence[Endpoint],
        triggers: Sequence[Source] = (),
    ) -> None:
        """`endpoints` are an app's handlers. They name its retry queues, and stand in for the admin API."""
        self.target, self.client, self.clock, self.endpoints = target, client, clock, endpoints
        # The paths that the app's triggers read, in lower case.
        self.read_by_app = {str(source).lower() for source in triggers}
        # Until the admin API says Premium, the namespace is taken to be Standard.
        self.pacer = Pacer(clock, credits_per_second=None if target.is_emulator else STANDARD_SHARE)
        # Why the latest request to the admin API failed. Most work goes on without it.
        self.admin_problem: OperationError | None = None
        self._admin = admin
        self._knows_tier = target.is_emulator

    @asynccontextmanager
    async def receiver(self, queue: Queue) -> AsyncIterator[ServiceBusReceiver]:
        link = receiver_for(self.client, queue.entity, dead_letters=queue.is_dead_letter_queue)
        if queue.state != "dead":
            open_for_peeking_only(link)
        async with link:
            let_close_at_once(link)
            yield link

    async def entity(self, source: Source) -> EntityInfo | None:
        """None if it is not there, or the admin API does not say."""
        with self._asking():
            found = await self._get(source, self._admin.get_queue, self._admin.get_subscription)
            inlet = (
                found and source.subscription and await self._get(Source(source.name), self._admin.get_topic)
            )
            await self._learn_tier()
            return _entity(source, found, inlet or found) if found else None
        return None

    async def entities(self) -> list[EntityInfo] | None:
        with self._asking():
            found = await self._list(self._admin.list_queues, self._admin.list_subscriptions)
            await self._learn_tier()
            return [_entity(*each) for each in found]
        return None

    async def counts(self, of: Sequence[Queue] | None = None) -> Counts:
        """Of some queues' entities, or of all. Empty if the admin API does not say."""
        admin = self._admin
        if of is not None and self.admin_problem:
            return {}
        with self._asking():
            if of is None:
                listings = admin.list_queues_runtime_properties, admin.list_subscriptions_runtime_properties
                return {str(source).lower(): _count(each) for source, each, _ in await self._list(*listings)}
            getters = admin.get_queue_runtime_properties, admin.get_subscription_runtime_properties
            found = {source: await self._get(source, *getters) for source in {queue.entity for queue in of}}
            return {str(source).lower(): _count(each) for source, each in found.items() if each}
        return {}

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
            self.admin_problem = None
        except AzureError as error:
            self.admin_problem = explained(error, "the Reader role on the namespace or a Manage key")

    async def _learn_tier(self) -> None:
        if not self._knows_tier:
            self._knows_tier = True
            with suppress(AzureError):
                await self.pacer.spend(_CREDITS_FOR_A_REQUEST)
                if (await self._admin.get_namespace_properties()).messaging_sku == "Premium":
                    self.pacer.credits_per_second = None

    async def _get(self, source: Source, *getters: Callable[..., Awaitable[Any]]) -> Any:
        await self.pacer.spend(_CREDITS_FOR_A_REQUEST)
        # The SDK fails on an attribute if what it is asked for as a queue is a topic.
        with suppress(ResourceNotFoundError, AttributeError):
            return await getters[bool(source.subscription)](*filter(None, (source.name, source.subscription)))
        return None

    async def _list(
        self, queues: Callable[[], Any], subscriptions: Callable[[str], Any]
    ) -> list[tuple[Any, ...]]:
        """Each queue and subscription: its source, itself, and the entity that it is sent to through."""
        found = [(Source(queue.name), queue, queue) for queue in await self._all(queues())]
        topics = await self._all(self._admin.list_topics())
        lists = await side_by_side(self._all, (subscriptions(topic.name) for topic in topics))
        for topic, listed in zip(topics, lists, strict=True):
            found += ((Source(topic.name, each.name), each, topic) for each in listed)
        return found

    async def _all(self, pages: AsyncIterator[Any]) -> list[Any]:
        items = []
        await self.pacer.spend(_CREDITS_FOR_A_REQUEST)
        async for item in pages:
            items.append(item)
            if len(items) % _ENTITIES_ON_A_PAGE == 0:
                await self.pacer.spend(_CREDITS_FOR_A_REQUEST)
        return items


async def side_by_side(work: Callable[[Any], Awaitable[T]], items: Iterable[Any]) -> list[T]:
    """A few at a time. After a failure nothing is left running."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(item: object) -> T:
        async with turns:
            return await work(item)

    tasks = [asyncio.create_task(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _count(properties: Any) -> Count:
    scheduled = getattr(properties, "scheduled_message_count", 0)  # a subscription has none
    return Count(
        properties.active_message_count or 0, scheduled or 0, properties.dead_letter_message_count or 0
    )


def _entity(source: Source, settings: Any, inlet: Any) -> EntityInfo:
    # Azure gives the target as a URL.
    target = settings.forward_dead_lettered_messages_to
    return EntityInfo(
        source,
        sessions=bool(settings.requires_session),
        partitioned=bool(inlet.enable_partitioning),
        detects_duplicates=bool(getattr(settings, "requires_duplicate_detection", False)),
        forwards_dead_letters_to=str(EntityName.parse(target)) if target else None,
        time_to_live=settings.default_message_time_to_live,
    )
