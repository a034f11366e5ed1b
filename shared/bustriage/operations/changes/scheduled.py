"""Taking scheduled copies off a retry queue, which races with their coming due and with other operators."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import partial

from azure.servicebus.aio import ServiceBusSender
from azure.servicebus.exceptions import MessageNotFoundError, ServiceBusError

from bustriage.adapters.settings.connection import opened_client
from bustriage.operations.changes.plan import Target
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Location
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.progress import Job


async def still_scheduled(
    namespace: Namespace, location: Location, targets: Sequence[Target], job: Job
) -> AsyncGenerator[tuple[Letter, Callable[[], Awaitable[bool]]], None]:
    """Each target as it is now, with a call that cancels it. Those that are gone are counted."""
    wanted, queue = {target.number for target in targets}, location.destination
    passed, refused = min(wanted) - 1, set[int]()
    # The SDK's repeat of a cancel whose answer was lost is refused, as if another had taken the message.
    async with (
        opened_client(namespace.target, retry_total=0) as client,
        client.get_queue_sender(queue.entity.name) as link,
    ):
        while wanted:
            reading = Reading(namespace, [queue], job, after={queue: passed}, every_copy=True)
            async with aclosing(reading.letters()) as copies:
                async for copy in copies:
                    if (passed := copy.sequence_number) in wanted and copy.due_at:
                        wanted.remove(passed)
                        yield copy, partial(_cancel, link, copy, job, refused)
                        # A refusal costs a new connection, and shows that what was peeked is out of date.
                        if passed in refused or not wanted:
                            break
                else:
                    break
    # What a peek did not show of a partitioned queue may still be there.
    job.tally.gone += len(wanted) if reading.is_whole else 0


async def _cancel(link: ServiceBusSender, copy: Letter, job: Job, refused: set[int]) -> bool:
    try:
        await link.cancel_scheduled_messages(copy.sequence_number)
    except ServiceBusError as error:
        if not isinstance(error, MessageNotFoundError) and "already being cancelled" not in str(error):
            raise
        job.tally.gone += 1
        refused.add(copy.sequence_number)
        return False
    return True
