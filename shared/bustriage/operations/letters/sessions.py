"""Sessions that are held or failing, as their messages show them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.message import REASON
from bustriage.messages.sessions import PARKED, STOPPED, Role, role_of
from bustriage.messages.state import OPENING
from bustriage.operations.letters.causes import without_secrets
from bustriage.operations.letters.letter import Letter
from bustriage.redaction.redact import redact


@dataclass
class Session:
    id: str
    is_held: bool = False
    # The earliest dead letter that failed, or the message that is being retried.
    failed: Letter | None = None
    # Its dead and active messages, by their idempotency keys, since a copy may stand beside its letter.
    keys: set[str] = field(default_factory=set)

    has_letters: bool = False
    # Its earliest parked letter, which names the message that it waits for.
    parked: Letter | None = None
    # The latest receipt for a letter that a resume could not send.
    stop: Letter | None = None
    # The latest receipt of any kind, if it names a message that the session waits for.
    receipt: Letter | None = None
    # A resume is running or was interrupted, or the app is still at work on what it sent.
    is_being_resumed: bool = False

    @property
    def first(self) -> Letter | None:
        """The message that it waits for. None if that was not read, even though a later one has died too."""
        failed, parked = self.failed, self.parked
        if not parked or (failed and failed.first_sequence_number <= parked.first_sequence_number):
            return failed
        if self._has_stopped_at(parked):
            return parked
        return failed if failed and parked.awaited_number in (None, 0, failed.first_sequence_number) else None

    @property
    def is_stuck(self) -> bool:
        """A resume got past the message that failed, and came to a later one that it cannot send."""
        return self.first is not None and self._has_stopped_at(self.first)

    def _has_stopped_at(self, letter: Letter) -> bool:
        """Not if the app waits for a copy that went ahead of it and has failed."""
        stop, named = self.stop, (letter.identity, letter.first_sequence_number)
        return stop is not None and (stop.message.correlation_id, stop.awaited_number) == named

    @property
    def awaits_a_message(self) -> bool:
        """Whose letter may be gone."""
        return self.has_letters or self.receipt is not None

    @property
    def may_wait_for_one_that_is_gone(self) -> bool:
        return self.awaits_a_message and (not self.first or self._may_wait_for_another_than(self.first))

    @property
    def state(self) -> str:
        return "held" if self.is_held else "failing"

    @property
    def behind(self) -> int:
        return len(self.keys) - bool(self.first)

    @property
    def since(self) -> datetime | None:
        return self.first.time if self.first else None

    @property
    def cause(self) -> str:
        """Only the app's table has the hold, so it begins with any doubt that the letters leave."""
        if not ((first := self.first) or self.awaits_a_message):
            return "A resume was not finished"
        said = self._what_happened_to(first) if first else self._what_is_missing
        if self.is_being_resumed and not (first and first.is_ready):
            return f"A resume is not finished, so this may be old. {said}"
        if not first or self._may_wait_for_another_than(first):
            return f"What it waits for is not known until a resume asks the app. {said}"
        return said

    def _may_wait_for_another_than(self, first: Letter) -> bool:
        if self.is_stuck or first.is_ready:
            return False
        number, parked, witness = first.first_sequence_number, self.parked, self.receipt or self.parked
        named = witness.awaited_number if witness else None
        if named == number:
            return False
        if parked and parked.first_sequence_number < number:
            return not parked.awaited_number
        # One that the handler was called for had nothing before it. One with no reason may be parked.
        return not first.is_classified and bool(named or not first.message.properties.get(REASON))

    @property
    def _what_is_missing(self) -> str:
        witness = self.receipt or self.stop or self.parked
        if not (witness and witness.awaited_number):
            return "None of its letters says which message failed"
        name = f"Message {witness.own('waitsFor')}" if witness.own("waitsFor") else "The message"
        return f"{name} that failed is not among its letters: it was sent again, skipped or moved"

    def _what_happened_to(self, first: Letter) -> str:
        if self.is_stuck:
            return f"Message {first.message_id} could not be sent again, so it has to be repaired or skipped"
        if first.category == PARKED:
            return f"Message {first.message_id} was sent back, and waits for a resume"
        if first.is_ready and not first.description:
            return f"Message {first.message_id} has been delivered {first.failed_deliveries + 1} times"
        error = redact(first.description, limit=MAX_MESSAGE)
        return f"Message {first.message_id}: {without_secrets(first.category)}  {error}".rstrip()


class Sessions:
    def __init__(self, *, holds: bool | None) -> None:
        self._holds = holds
        self._by_id: dict[str, Session] = {}

    def add_dead(self, letter: Letter) -> None:
        role = role_of(letter.message, holds=self._holds)
        if role is None:
            return
        session = self._session(letter)
        if role is not Role.RECEIPT:
            session.keys.add(letter.idempotency_key)
            session.has_letters = True
        else:
            session.receipt = letter if letter.awaited_number else None
            if letter.message.subject == STOPPED:
                session.stop = letter
            elif letter.replay == OPENING:
                session.is_being_resumed = True
        # Of the receipts, only the latest still holds.
        session.is_held = session.has_letters or letter.own("holds") is not False
        # The message that failed may have been sent back, and parked since.
        if role is Role.FAILED or (
            role is Role.PARKED and letter.awaited_number == letter.first_sequence_number
        ):
            session.failed = _earlier(session.failed, letter)
        elif role is Role.PARKED:
            session.parked = _earlier(session.parked, letter)

    def add_active(self, letter: Letter) -> None:
        asks_for_a_receipt = letter.replay and letter.replay.is_closing
        if letter.message.session_id and letter.is_ready and not asks_for_a_receipt:
            (session := self._session(letter)).keys.add(letter.idempotency_key)
            session.is_being_resumed |= letter.replay is not None
            if letter.failed_deliveries and not session.failed:
                session.failed = letter

    def troubled(self) -> list[Session]:
        """Those with the most behind them first."""
        found = (each for each in self._by_id.values() if each.is_held or each.first)
        return sorted(found, key=lambda each: (-each.behind, each.id))

    def _session(self, letter: Letter) -> Session:
        name = letter.message.session_id or ""
        return self._by_id.setdefault(name, Session(name))

    @classmethod
    def among(cls, dead: Iterable[Letter], active: Iterable[Letter], *, holds: bool | None) -> list[Session]:
        sessions = cls(holds=holds)
        for letter in dead:
            sessions.add_dead(letter)
        for letter in active:
            sessions.add_active(letter)
        return sessions.troubled()


def _earlier(one: Letter | None, other: Letter) -> Letter:
    return one if one and one.first_sequence_number < other.first_sequence_number else other
