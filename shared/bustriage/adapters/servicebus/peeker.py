"""Reads messages without locking them, for the app."""

import asyncio
from collections.abc import Callable, Sequence

from azure.servicebus import ServiceBusSubQueue
from azure.servicebus.aio import ServiceBusClient, ServiceBusReceiver

from bustriage.adapters.servicebus.private_calls import open_for_peeking_only
from bustriage.adapters.servicebus.sdk_message import from_received
from bustriage.adapters.settings.connection import service_bus_client
from bustriage.messages.message import Message, Source


def receiver_for(client: ServiceBusClient, entity: Source, *, dead_letters: bool) -> ServiceBusReceiver:
    part = ServiceBusSubQueue.DEAD_LETTER if dead_letters else None
    if entity.subscription:
        return client.get_subscription_receiver(entity.name, entity.subscription, sub_queue=part)
    return client.get_queue_receiver(entity.name, sub_queue=part)


class SdkPeeker:
    def __init__(self, open_client: Callable[[], ServiceBusClient]) -> None:
        self._open_client = open_client
        self._client: ServiceBusClient | None = None
        self._links: dict[tuple[Source, bool], ServiceBusReceiver] = {}
        # A link is not safe for two tasks at once.
        self._turn = asyncio.Lock()

    async def peek(
        self, entity: Source, start: int, count: int, *, dead_letters: bool = False
    ) -> Sequence[tuple[int, Message]]:
        async with self._turn:
            self._client = self._client or self._open_client()
            if not (link := self._links.pop((entity, dead_letters), None)):
                link = receiver_for(self._client, entity, dead_letters=dead_letters)
                open_for_peeking_only(link)
            try:
                page = await link.peek_messages(count, sequence_number=start)
            except BaseException:
                await link.close()
                raise
            self._links[entity, dead_letters] = link
        return [(received.sequence_number or 0, from_received(received)) for received in page]


def peeker_for(connection: str, web_sockets: bool) -> SdkPeeker:
    # The service closes idle links, and only a request finds that out.
    return SdkPeeker(lambda: service_bus_client(connection, web_sockets=web_sockets, retry_total=1))
