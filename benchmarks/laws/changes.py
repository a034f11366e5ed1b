"""Checks that the app's receipts would keep a rerun from skipping or repairing a second message."""

from collections.abc import Iterable

from benchmarks.laws.history import Job
from bustriage.messages.message import Message
from bustriage.operations.letters.letter import Letter


class Changes:
    """One handler's skips and repairs whose commands have not ended."""

    def __init__(self) -> None:
        # By session and id, the openings that await a receipt: their jobs, and whether the session was named.
        self._asked: dict[str | None, dict[str | None, tuple[Job, bool]]] = {}
        self._begun_with: dict[str | None, int | None] = {}
        # Those that were allowed though their sessions were not named.
        self._unnamed = set[str | None]()

    def begin(self, opening: Message, job: Job, *, is_named: bool) -> None:
        self._asked.setdefault(opening.session_id, {})[opening.message_id] = job, is_named

    def end(self, session: str) -> None:
        self._asked.pop(session, None)
        self._begun_with.pop(session, None)
        self._unnamed.discard(session)

    def check(self, letters: Iterable[Letter]) -> None:
        for letter in letters:
            session, number = letter.message.session_id, letter.number("changing")
            asked = self._asked.get(session, {}).pop(letter.message.message_id, None)
            if not (asked and letter.own("wasHeld")):
                continue
            job, is_named = asked
            if self._begun_with.setdefault(session, number) != number:
                job.second_changes.append("could be skipped by the rerun of a resume that began with another")
            if not (is_named or letter.own("changingIn")):
                if self._unnamed - {session}:
                    job.second_changes.append("could be skipped by the rerun of another session's resume")
                self._unnamed.add(session)
