"""What to do when a call for several messages fails as a whole."""

from enum import Enum, auto
from typing import NamedTuple

from bustriage.classification.categories import Category, FailureType
from bustriage.classification.classifier import Classification

# After three rounds of halving with no success, a few messages are tried alone.
FAILURES_BEFORE_PROBING, PROBES = 7, 5
_NARROWING = 4


class Next(Enum):
    # Each message gets that failure, as it would alone.
    ACCEPT = auto()
    HALVE = auto()
    EACH_ALONE = auto()
    # No time is left to tell them apart, so they come back in smaller calls.
    COME_BACK = auto()
    # The search's own calls may have caused it, as with a quota. The part waits, and spends no attempt.
    PAUSE_THE_SEARCH = auto()


class SharedFailure(NamedTuple):
    failure: Classification
    was_cut_off: bool
    # One of the messages has failed before.
    is_repeated: bool
    # It would dead-letter one of the messages.
    is_final: bool
    # No call of this delivery has succeeded, not even for single messages.
    everything_fails: bool
    # The call was for a part of one that failed in this delivery.
    is_in_search: bool


def after_shared_failure(shared: SharedFailure) -> Next:
    """No message is dead-lettered for an error that may be another's."""
    failure = shared.failure
    if shared.was_cut_off:
        return Next.COME_BACK if shared.is_final else Next.ACCEPT
    accept = Next.PAUSE_THE_SEARCH if shared.is_in_search and not shared.everything_fails else Next.ACCEPT
    # A service that asks for a pause blames no message, and must not be called again now.
    if failure.retry_after and failure.type is FailureType.TRANSIENT:
        return accept
    # One bad body can cause an HTTP 500, and too many a time-out. If either comes again, that is looked into.
    is_suspect = failure.ambiguous or failure.category is Category.TRANSIENT_TIMEOUT
    if failure.type is FailureType.TRANSIENT and not (is_suspect and (shared.is_repeated or shared.is_final)):
        return Next.HALVE if shared.is_final and not shared.everything_fails else accept
    if not shared.everything_fails:
        return Next.HALVE
    return Next.EACH_ALONE if shared.is_final else Next.ACCEPT


def limit_after_cut_off(size: int) -> int:
    """Quartered, so that a message that hangs stands alone well within its attempts."""
    return max(size // _NARROWING, 1)
