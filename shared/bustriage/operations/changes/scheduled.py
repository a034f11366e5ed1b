"""Taking scheduled copies off a retry queue, which races with their coming due and with other operators."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial

from azure.servicebus.aio import ServiceBusSender
from azure.servicebus.exceptions import MessageNotFoundError, ServiceBusError

from bustriage.adapters.servicebus.private_calls import let_close_at_once
from bustriage.adapters.settings.connection import opened_client
from bustriage.messages.message import PARTITION_SHIFT
from bustriage.operations.changes.plan import Target
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Location
from bustriage.operations.namespace.peeking import number_of
from bustriage.operations.namespace.reading import letter_in
from bustriage.operations.progress import Job


async def still_scheduled(
    namespace: Namespace,
    location: Location,
    targets: Sequence[Target],
    job: Job,
    wait_turn: Callable[[], Awaitable[None]] | None = None,
) -> AsyncGenerator[tuple[Letter, Callable[[], Awaitable[bool]]], None]:
    """Each target as it is at its turn, with a call that cancels it. Those that are gone are counted."""
    queue, has_turn = location.destination, False
    # The SDK's repeat of a cancel whose answer was lost is refused, as if another had taken the message.
    async with (
        opened_client(namespace.target, retry_total=0) as client,
        client.get_queue_sender(queue.entity.name) as link,
        namespace.receiver(queue) as receiver,
    ):
        let_close_at_once(link)
        for number in sorted(target.number for target in targets):
            if wait_turn and not has_turn:
                await wait_turn()
            page = await namespace.pacer.peek(receiver, number, 1)
            found = number_of(page[0]) if page else number
            copy = letter_in(queue, page[0]) if page and found == number else None
            if copy and copy.due_at:
                has_turn = False
                yield copy, partial(_cancel, link, copy, job)
            else:
                has_turn = True
                # A peek that another partition answered shows nothing of this one.
                job.tally.gone += found >> PARTITION_SHIFT == number >> PARTITION_SHIFT


async def _cancel(link: ServiceBusSender, copy: Letter, job: Job) -> bool:
    try:
        await link.cancel_scheduled_messages(copy.sequence_number)
    except ServiceBusError as error:
        if not isinstance(error, MessageNotFoundError) and "already being cancelled" not in str(error):
            raise
        job.tally.gone += 1
        return False
    return True
