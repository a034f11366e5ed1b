"""Keeps a skip or a repair to one message, however often its command is run.

The plan knows of an unfinished resume by its receipts, which another tool may have removed. So the app
records it too, and says on each receipt which message it began with.
"""

from pathlib import Path
from typing import NamedTuple

from bustriage.messages.message import Message, Source
from bustriage.operations.changes.copies import opening
from bustriage.operations.changes.repairs.repair import Repair
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.sessions import Session
from bustriage.operations.problems import OperationError, Remedy


class ForTheFirst(NamedTuple):
    """What is done to the message that failed. If anything is, it is saved to the file."""

    # The letter's identity, if there is one to skip or change.
    letter: str | None
    file: Path | None
    change: Repair | None
    # It also lets a resume go on without a failed message that is gone.
    skip: bool
    # Whether its user named the session. If not, a rerun may come to another.
    is_named: bool


class OneChange:
    def __init__(self, planned: ForTheFirst, sessions: list[Session], notes: list[str]) -> None:
        self.planned, self._notes = planned, notes
        # The identity of the letter to skip or repair, unless the app has ruled that out.
        self.letter = planned.letter
        self._may_go_on_without = planned.skip and len(sessions) == 1
        # The sessions whose holds say that a skip or a repair has not ended.
        self.unended = set[str]()

    def opening(self, source: Source, session: Session) -> Message:
        is_changing = self._may_go_on_without or bool(self.letter and session.first)
        return opening(
            source, session.id, session.first, is_changing=is_changing, is_named=self.planned.is_named
        )

    def keep_to_the_earlier(self, session: Session, receipt: Letter) -> None:
        """`receipt` is that of the session's opening."""
        if not (begun_with := receipt.number("changing")):
            return
        self.unended.add(session.id)
        if begun_with == (receipt.awaited_number or (session.first and session.first.first_sequence_number)):
            return
        if (self.letter and session.first) or (self._may_go_on_without and receipt.awaited_number):
            self._spare()
        self._may_go_on_without = False

    def goes_on_without_the_awaited(self) -> bool:
        """If so, that one is what is skipped, though the plan may have taken a later letter for it."""
        if self._may_go_on_without:
            self.letter = None
        return self._may_go_on_without

    def spares_the_awaited(self, session: str, receipt: Letter) -> bool:
        """For a session with no letters, and so no opening. `receipt` is that of its closing message."""
        begun_with, awaited = receipt.number("changing"), receipt.awaited_number
        if (
            not ((self.planned.skip or self.planned.change) and begun_with and awaited)
            or awaited == begun_with
        ):
            return False
        self.unended.add(session)
        self._spare()
        return True

    def _spare(self) -> None:
        self.letter = None
        self._notes.append(
            "An earlier resume began with another message and was not finished, "
            "so this run skipped or changed nothing."
        )


def refusal_of_another_session(receipts: list[Letter]) -> OperationError | None:
    for receipt in receipts:
        if other := receipt.own("changingIn"):
            text = (
                f"Session {receipt.message.session_id} is held, but the app has not heard the end of a skip "
                f"or repair in session {other}. Resuming {other} ends it"
            )
            return OperationError(text, Remedy.CHOOSE_ONE_SESSION)
    return None
