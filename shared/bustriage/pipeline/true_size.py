"""Finds out which of a crowded message's properties are binary, so that what is added to it can fit."""

from contextlib import suppress

from bustriage.messages.binary_properties import may_be_inflated, with_bytes_of
from bustriage.messages.message import Delivery
from bustriage.pipeline.attempt import Received


async def as_stored(received: Received) -> Delivery:
    """By a peek, which also shows a locked message."""
    delivery, endpoint, runtime = received.delivery, received.endpoint, received.runtime
    if may_be_inflated(delivery.message):
        # Without an answer it only seems larger: a copy that does not fit leaves the message where it is.
        with suppress(Exception):
            async with runtime.clock.timeout(endpoint.limits.peek_time(received.time_spent)):
                page = await runtime.peeker.peek(
                    endpoint.entity(delivery.entity), delivery.sequence_number, 1
                )
            if stored := dict(page).get(delivery.sequence_number):
                return delivery._replace(message=with_bytes_of(stored, delivery.message))
    return delivery
