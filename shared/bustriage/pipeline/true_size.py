"""Finds out which of a crowded message's properties are binary, so that what is added to it can fit."""

from typing import NamedTuple

from bustriage.classification.classifier import classify
from bustriage.messages.binary_properties import may_be_inflated, with_bytes_of
from bustriage.messages.message import Delivery
from bustriage.pipeline.attempt import Received

_UNSEEN = "It could not be peeked, so it may be smaller than it seems: {}"


class AsStored(NamedTuple):
    delivery: Delivery
    # If there is one, its binary properties are still in base64.
    problem: str | None = None


async def as_stored(received: Received) -> AsStored:
    """By a peek, which also shows a locked message."""
    delivery, endpoint, runtime = received.delivery, received.endpoint, received.runtime
    if not may_be_inflated(delivery.message):
        return AsStored(delivery)
    try:
        async with runtime.clock.timeout(endpoint.limits.peek_time(received.time_spent)):
            page = await runtime.peeker.peek(endpoint.entity(delivery.entity), delivery.sequence_number, 1)
    except Exception as error:
        return AsStored(delivery, _UNSEEN.format(classify(error).message))
    if not (stored := dict(page).get(delivery.sequence_number)):
        return AsStored(delivery, _UNSEEN.format("the answer did not have it"))
    return AsStored(delivery._replace(message=with_bytes_of(stored, delivery.message)))
