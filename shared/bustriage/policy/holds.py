"""Whether a session's message may run, given the hold that the session's dead letters have put on it.

Letters are known by their sequence numbers. A copy from a resume says which was the latest that the resume
saw, and may run only if no message of the session has failed, or been turned back, since that one.
"""

from enum import Enum, auto
from typing import NamedTuple

from bustriage.messages.state import ENDING, OPENING, Replay, Unsent

# A resume removes this many letters at a time, so a rerun can repeat the copies of so many.
REMOVED_AT_ONCE = 20


class Position(NamedTuple):
    """A message on a broker's entity. A queue's copies come on the queue, a subscription's on another."""

    number: int
    is_own: bool
    takes_copies: bool


class Running(NamedTuple):
    """A message that may have become a dead letter by the time that another is delivered."""

    place: Position
    message_id: str
    # So that each delivery writes the row, and one that has lost its lock cannot.
    delivery_count: int
    # The sequence number of the producer's message, of which it may be a copy.
    first_number: int = 0


class Hold(NamedTuple):
    is_held: bool = False
    # The message that failed: its id, and its first sequence number, since ids can be reused.
    waits_for: str = ""
    waits_for_number: int = 0
    running: Running | None = None
    # The latest letter that copies must not pass, and the latest of any kind on the handler's own entity.
    barrier: int = 0
    last: int = 0
    # What the resume that last lifted it had seen.
    lifted: Replay = Replay(0, 0)
    # The idempotency keys of the latest copies that took effect.
    replayed: tuple[str, ...] = ()
    # In POSIX seconds: none of the messages that it speaks of was enqueued later.
    as_of: float = 0
    # The first sequence number of the message that a resume which has not ended set out to skip or repair.
    changing: int = 0

    @property
    def awaited(self) -> tuple[str, int]:
        """What reaches a subscription's retry queue cannot tell whether the running message has ended."""
        if running := self.running:
            return running.message_id, running.first_number
        return self.waits_for, self.waits_for_number

    @property
    def last_own(self) -> int:
        """On the handler's own entity: the latest message that is a letter, or may have become one."""
        return max(self.last, self.running.place.number if self.running and self.running.place.is_own else 0)

    def waiting_for(self, message_id: str, first_number: int) -> "Hold":
        return self._replace(waits_for=message_id, waits_for_number=first_number)

    def about_to_be_changed(self, planned: int) -> "Hold":
        """`planned` is the message that the resume takes for the one that failed."""
        return self._replace(changing=self.changing or self.awaited[1] or planned)

    def stopped_at(self, unsent: Unsent) -> "Hold":
        """A copy that went ahead of it and has failed comes first."""
        is_in_turn = unsent.saw >= self.barrier
        return self.waiting_for(unsent.message_id, unsent.first_number) if is_in_turn else self

    def with_failed_letter(self, place: Position, message_id: str, first_number: int) -> "Hold":
        """For one that was found among the dead. The session goes on waiting for an earlier one."""
        is_new = place.number > (self.last if place.is_own else self.barrier)
        hold = self.waiting_for(message_id, first_number) if is_new and not self.waits_for_number else self
        return hold.with_letter(place)

    def with_letter(self, place: Position, *, blocks: bool = True) -> "Hold":
        return self._replace(
            is_held=True,
            barrier=max(self.barrier, place.number * (blocks and place.takes_copies)),
            last=max(self.last, place.number * place.is_own),
        )

    def is_of_an_earlier_entity(self, place: Position, enqueued_at: float) -> bool:
        """Numbers begin again when an entity is made anew, as on each start of the emulator."""
        return place.is_own and place.number <= self.last_own and enqueued_at > self.as_of

    def was_lifted_after(self, place: Position) -> bool:
        return place.number <= (self.lifted.saw_own if place.is_own else self.lifted.saw)

    def after_success(self, key: str | None) -> "Hold":
        """`key` is given for a copy."""
        if key is None:
            return self._replace(running=None)
        replayed = (*self.replayed, key)[-2 * REMOVED_AT_ONCE :]
        return self._replace(running=None, replayed=replayed)


class Verdict(Enum):
    RUN = auto()
    PARK = auto()
    # A copy that has taken effect already.
    REPEAT = auto()
    # A resume says that it has ended, and waits for no answer.
    NOTED = auto()
    # For a closing message.
    LIFTED = auto()
    NOT_HELD = auto()
    STILL_HELD = auto()


def arrive(hold: Hold, place: Position, key: str, replay: Replay | None) -> tuple[Hold, Verdict]:
    """With the hold as it must be stored before the verdict is carried out."""
    if (running := hold.running) and _has_ended(running.place, place, replay):
        hold = hold._replace(running=None).with_letter(running.place)
        hold = hold.waiting_for(running.message_id, running.first_number)
    if replay is None:
        if hold.is_held or not place.is_own:
            return hold.with_letter(place, blocks=False), Verdict.PARK
        return hold, Verdict.RUN
    if replay == ENDING:
        return hold._replace(changing=0), Verdict.NOTED
    if replay == OPENING:
        return hold._replace(is_held=True), Verdict.STILL_HELD
    is_in_turn = replay.saw >= hold.barrier
    if replay.is_closing:
        if hold.is_held and not (is_in_turn and replay.saw_own >= hold.last):
            return hold, Verdict.STILL_HELD
        lifted = hold._replace(is_held=False, barrier=0, last=0, lifted=max(hold.lifted, replay))
        return lifted.waiting_for("", 0), Verdict.LIFTED if hold.is_held else Verdict.NOT_HELD
    if key in hold.replayed:
        return hold, Verdict.REPEAT
    if not is_in_turn:
        return hold.with_letter(place), Verdict.PARK
    # A resume has got as far as the message that failed, or past it.
    return hold._replace(is_held=True).waiting_for("", 0), Verdict.RUN


def _has_ended(running: Position, arriving: Position, replay: Replay | None) -> bool:
    """An entity gives out a session's messages one at a time. Another entity may not wait for that."""
    if running.is_own == arriving.is_own:
        return running != arriving
    return running.is_own and replay is not None and replay.saw_own >= running.number
