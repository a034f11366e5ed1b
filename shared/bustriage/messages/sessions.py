"""What the app and `bustriage sessions resume` tell each other, on messages alone.

A resume sends an opening message, a copy of each of a session's letters, and then a closing message. The app
dead-letters the first and the last as receipts, which say whether the session is held. After a skip or a
repair it also sends an ending message, which gets no receipt.
"""

from enum import Enum, auto

from bustriage.messages.message import REASON, Message
from bustriage.messages.properties import PREFIX, read_replay

PARKED = "SESSION_HELD"
RECEIPT = "SESSION_RECEIPT"
# The subject with which a resume says that it cannot send a message.
STOPPED = "stopped"
# Of the reasons that only the broker gives, those that a session's message can get.
_BROKERS = ("MaxDeliveryCountExceeded", "TTLExpiredException", "HeaderSizeExceeded")


class Role(Enum):
    """Of a dead letter in its session's hold."""

    FAILED = auto()
    PARKED = auto()
    RECEIPT = auto()


def role_of(letter: Message, *, holds: bool | None) -> Role | None:
    """`holds` is whether its handler holds sessions. If that is not known, only the app's marks count."""
    reason = letter.properties.get(REASON)
    if not letter.session_id:
        return None
    replay = read_replay(letter.properties) if reason in _BROKERS else None
    if reason == RECEIPT or (replay and replay.is_closing):
        return Role.RECEIPT
    if holds is False:
        return None
    if reason == PARKED:
        return Role.PARKED
    is_marked = letter.properties.get(PREFIX + "holds") is True
    # A letter that was too full for its properties has no mark either.
    is_unmarked = reason in _BROKERS or not letter.properties.get(PREFIX + "stopReason")
    return Role.FAILED if is_marked or (holds and is_unmarked) else None
