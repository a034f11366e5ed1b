"""Errors that are no fault of the message's, so that it waits whatever they are."""

from bustriage.classification.categories import Category, FailureType
from bustriage.classification.classifier import classify
from bustriage.classification.errors import MessageProcessingError


def as_outage(what: str, error: BaseException) -> MessageProcessingError:
    """A permanent one would otherwise dead-letter every message at once."""
    found = classify(error)
    category = found.category if found.type is FailureType.TRANSIENT else Category.TRANSIENT_RESOURCE
    failure = MessageProcessingError(category, f"{what}: {found.message}", retry_after=found.retry_after)
    failure.__cause__ = error
    return failure
