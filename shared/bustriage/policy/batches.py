"""What to do when a call for several messages fails as a whole."""

from enum import Enum, auto
from typing import NamedTuple

from bustriage.classification.categories import FailureType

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


class SharedFailure(NamedTuple):
    type: FailureType
    was_cut_off: bool
    # It would dead-letter one of the messages.
    is_final: bool
    # No call of this delivery has succeeded, not even for single messages.
    everything_fails: bool
    # A service that asks for a pause blames no message, and must not be called again now.
    asks_to_wait: bool


def after_shared_failure(failure: SharedFailure) -> Next:
    """No message is dead-lettered for an error that may be another's."""
    if failure.was_cut_off:
        return Next.COME_BACK if failure.is_final else Next.ACCEPT
    if failure.type is FailureType.TRANSIENT:
        is_outage = failure.everything_fails or failure.asks_to_wait
        return Next.HALVE if failure.is_final and not is_outage else Next.ACCEPT
    if not failure.everything_fails:
        return Next.HALVE
    return Next.EACH_ALONE if failure.is_final else Next.ACCEPT


def limit_after_cut_off(size: int) -> int:
    """Quartered, so that a message that hangs stands alone well within its attempts."""
    return max(size // _NARROWING, 1)
