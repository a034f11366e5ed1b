"""What the app and `bustriage sessions resume` tell each other, on messages alone.

A resume sends an opening message, a copy of each of a session's letters, and then a closing message. The app
dead-letters the first and the last as receipts, which say whether the session is held.
"""

import json
from enum import Enum, auto
from typing import NamedTuple

from bustriage.messages.message import MAX_ID_LENGTH, REASON, Message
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


class Unsent(NamedTuple):
    """A message that a resume cannot send, and that its session is to wait for."""

    message_id: str
    first_number: int
    # The latest letter that the resume saw where copies go.
    saw: int


def unsent_in(message: Message) -> Unsent | None:
    try:
        message_id, first_number, saw = json.loads(message.properties[PREFIX + "unsent"])
        return Unsent(str(message_id)[:MAX_ID_LENGTH], int(first_number), int(saw))
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        return None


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
