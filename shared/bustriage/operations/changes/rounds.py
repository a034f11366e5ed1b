"""Carries out a resume: a copy of each letter in its order, until the app says that none is left."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from bustriage.messages.message import Message, Source
from bustriage.messages.sessions import STOPPED, Role, role_of
from bustriage.messages.state import ENDING, Replay
from bustriage.operations.changes.asking import Asking
from bustriage.operations.changes.copies import resubmitted, signal_to_the_app, stopping_at
from bustriage.operations.changes.one_change import ForTheFirst, OneChange, refusal_of_another_session
from bustriage.operations.changes.repairs.readable import readable
from bustriage.operations.changes.repairs.repair import RepairError
from bustriage.operations.changes.sending import CopySender
from bustriage.operations.letters.export import ExportFile, digest
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.sessions import Session
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.namespace.session_letters import SessionLetters
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Outcome, StoppedError
from bustriage.policy.holds import REMOVED_AT_ONCE

# Rounds in which the app turns the closing message back, though no letter is new.
_MOST_IDLE_ROUNDS = 3


class Rounds:
    """Messages that arrive meanwhile are parked, and go in the next round."""

    def __init__(
        self, sender: CopySender, queues: list[SessionLetters], sessions: list[Session], first: ForTheFirst
    ) -> None:
        self._sender, self._queues, self._job = sender, queues, sender.job
        self._sessions = {each.id: each for each in sessions}
        self._change = OneChange(first, sessions, self._job.tally.notes)
        self._locks = queues[0].locks
        for queue in queues:
            queue.locks.kept_together = [each.locks for each in queues]
        self._source, self._destination = sender.plan.location.source, sender.plan.location.destination.entity
        self._saw = {each.id: Replay(0, 0) for each in sessions}
        self._app = Asking(sender, queues)
        # By session: the messages that were sent.
        self._sent: dict[str, set[str]] = {each.id: set() for each in sessions}
        self._openings: dict[str | None, Letter] = {}
        self._not_active: dict[str, int] = {}
        # In this run, it has come to a message that it cannot send.
        self._cut_short = set[str]()
        self._known_as_held = {each.id for each in sessions if each.is_being_resumed}
        self._idle_rounds = dict.fromkeys(self._sent, 0)
        self._counted = {key for each in sessions for key in each.keys}
        self._outcome = self._job.tally.outcome = Outcome()

    async def run(self, timeout: timedelta) -> None:
        ready, clock = list(self._sent), self._sender.namespace.clock
        self._job.tally.matched = len(self._counted)
        await self._open(timeout)
        deadline: datetime | None = None
        while ready or self._app.awaited:
            if ready:
                taken = [await queue.take(ready) for queue in self._queues]
                for session in ready:
                    await self._next_round(session, [letter for each in taken for letter in each[session]])
            deadline = deadline or clock.now() + timeout
            ready = await self._app.answered(deadline) if self._app.awaited else []
        for session in self._change.unended:
            # It may wait behind new messages, but it comes before the opening of any later resume.
            ending = signal_to_the_app(self._source, session, ENDING)
            await self._sender.link.send(str(self._destination), ending)

    async def _open(self, timeout: timedelta) -> None:
        """The app may know of a hold only by its letter, so none is removed until the hold is stored.

        The receipts stay until the end, and so tell a rerun which message this run began with.
        """
        for session in self._sessions.values():
            if session.awaits_a_message:
                await self._app.ask(self._change.opening(self._source, session))
        receipts = await self._app.all_answers(timeout)
        self._openings = {each.message.session_id: each for each in receipts}
        if ignored := [each for each in receipts if each.own("wasHeld") is False]:
            await self._remove(ignored)
            raise OperationError("The app does not hold these sessions", Remedy.RESUBMIT_INSTEAD)
        if unstored := [each.message.session_id for each in receipts if not each.own("wasHeld")]:
            raise OperationError(f"The app could not store the hold of {unstored[0]}", Remedy.DO_THE_REST)
        if refusal := refusal_of_another_session(receipts):
            await self._remove(receipts)
            raise refusal
        for receipt in receipts:
            self._change.keep_to_the_earlier(self._sessions[receipt.message.session_id or ""], receipt)

    async def _next_round(self, session: str, letters: list[Letter]) -> None:
        closing_id = self._app.awaited.pop(session, None)
        receipt = next((each for each in letters if each.message.message_id == closing_id), None)
        # The latest letter of each message, in the producer's order.
        in_order = sorted((e for e in letters if _role(e) is not Role.RECEIPT), key=self._position)
        messages = list({letter.idempotency_key: letter for letter in in_order}.values())
        failed = [each for each in messages if _role(each) is Role.FAILED]
        if not closing_id and self._is_gone_unasked(session, letters):
            await self._leave_waiting(session, self._openings[session], letters)
            return
        if closing_id:
            back = [each for each in messages if each.idempotency_key in self._sent[session]]
            if session in self._cut_short:
                again = [each for each in back if _role(each) is Role.FAILED]
                self._end(session, back, again, receipt)
                # A message that has failed again comes first, so then it does not matter where this stopped.
                await self._remove([each for each in _receipts(letters) if again or each is not receipt])
                return
            self._idle_rounds[session] += not messages
            last = (receipt and receipt.number("lastLetter")) or 0
            if receipt and not messages and (last or not _says_lifted(receipt)):
                # A subscription's message may still be running.
                is_gone = not _says_lifted(receipt) or self._not_active.get(session) == last
                if (
                    is_gone
                    and session not in self._openings
                    and self._change.spares_the_awaited(session, receipt)
                ):
                    await self._leave_waiting(session, receipt, letters)
                    return
                await self._pass_over_what_is_gone(session, last)
            # A subscription's message whose letter is gone would hold the session again.
            has_to_tell_the_app = last and self._not_active.get(session) == last
            is_over = failed or (_says_lifted(receipt) and not has_to_tell_the_app)
            if is_over or self._idle_rounds[session] > _MOST_IDLE_ROUNDS:
                self._end(session, back, failed, receipt)
                # If nothing else shows that it is held, its last receipt stays.
                witness = None if _says_lifted(receipt) or messages else receipt
                await self._remove([each for each in _receipts(letters) if each is not witness])
                return
        if messages or any(each.own("wasHeld") is not False for each in letters):
            self._known_as_held.add(session)
        await self._replay(session, letters, messages)

    async def _leave_waiting(self, session: str, answer: Letter, letters: list[Letter]) -> None:
        gone = answer.own("waitsFor") or answer.awaited_number
        text = f"Session {session} waits for message {gone}, which is not among its letters"
        self._job.tally.problems.append(OperationError(text, Remedy.BRING_IT_BACK))
        # That of a stop is all that names the message. Without letters, one has to show the hold.
        receipts = _receipts(letters)
        kept = [each for each in receipts if each.message.subject == STOPPED] or (
            receipts[-1:] if receipts == letters else []
        )
        await self._remove([each for each in receipts if each not in kept])

    async def _pass_over_what_is_gone(self, session: str, last: int) -> None:
        """`last` is the latest letter that the app waits for a resume to see. It may still be on its way."""
        if self._not_active.get(session) == last:
            self._saw[session] = self._saw[session]._replace(saw_own=max(self._saw[session].saw_own, last))
            return
        (own,) = self._sender.plan.location.queues("active")
        reading = Reading(
            self._sender.namespace, [own], sample=1, oldest_only=True, counts={}, after={own: last - 1}
        )
        if last not in [each.sequence_number async for each in reading.letters()]:
            # If it is a letter by now, the next round has it.
            self._not_active[session] = last

    def _is_gone_unasked(self, session: str, letters: list[Letter]) -> bool:
        """Whether a replay would pass unasked over the message that the app waits for."""
        answer = self._openings.get(session)
        if not (answer and answer.awaited_number):
            return False
        there = (each.first_sequence_number for each in letters if _role(each) is not Role.RECEIPT)
        return answer.awaited_number not in there and not self._change.goes_on_without_the_awaited()

    async def _replay(self, session: str, letters: list[Letter], messages: list[Letter]) -> None:
        saw = self._saw[session] = sight_of(letters, self._source, str(self._destination), self._saw[session])
        newest = set(map(id, messages))
        to_remove = [each for each in letters if id(each) not in newest and _role(each) is not Role.RECEIPT]
        for letter in messages:
            # The last few stay until the closing message is sent, so that a rerun can say that it saw them.
            if len(to_remove) >= REMOVED_AT_ONCE or self._is_first(to_remove):
                await self._remove(to_remove)
                to_remove = []
            try:
                await self._send(session, letter, saw)
            except StoppedError:
                await self._remove(to_remove)
                raise
            except RepairError as error:
                text = f"Session {session} cannot go on past message {letter.message_id}. {error}"
                self._job.tally.problems.append(OperationError(text))
                if self._sent[session] or not self._is_the_one_that_failed(session, letter):
                    # Its receipt comes after the copies end, and tells the next run where this stopped.
                    await self._app.ask(stopping_at(letter, self._source, saw))
                    self._cut_short.add(session)
                else:
                    to_remove += _receipts(letters)
                await self._remove(to_remove)
                return
            to_remove.append(letter)
        await self._app.ask(signal_to_the_app(self._source, session, saw._replace(is_closing=True)))
        await self._remove(to_remove)

    def _is_the_one_that_failed(self, session: str, letter: Letter) -> bool:
        """Not if it is only the one that a resume has got as far as."""
        answer = self._openings.get(session)
        is_awaited = answer is not None and answer.awaited_number == letter.first_sequence_number
        return is_awaited and _role(letter) is Role.FAILED and not self._sessions[session].is_stuck

    def _is_first(self, letters: list[Letter]) -> bool:
        """One that is skipped or repaired goes at once, so that a rerun cannot send it as it was."""
        return bool(letters) and letters[-1].identity == self._change.letter

    async def _send(self, session: str, letter: Letter, saw: Replay) -> None:
        _, path, change, skip, _ = self._change.planned
        tally, key = self._job.tally, letter.idempotency_key
        await self._sender.wait_turn(self._locks)
        is_first = letter.identity == self._change.letter
        with ExportFile(path) if path and is_first else nullcontext() as file:
            if file:
                file.back_up([letter])
                tally.originals_removed += 1
        if is_first and skip:
            tally.matched -= 1
            return
        message = change.apply_to(letter.message) if change and is_first else letter.message
        if not await self._sender.send(letter, partial(self._forms, letter, readable(letter, message), saw)):
            raise RepairError("It cannot be sent, so it has to be repaired or skipped")
        tally.matched += key not in self._counted
        self._counted.add(key)
        if key not in self._sent[session]:
            self._sent[session].add(key)
            tally.moved += 1
            self._count()

    def _forms(self, letter: Letter, message: Message, saw: Replay, now: datetime) -> Iterator[Message]:
        content = "" if message is letter.message else digest(replace(letter, message=message))
        message = replace(
            message, message_id=letter.derive_id(f"resume{content}"), session_id=letter.message.session_id
        )
        return resubmitted(letter, message, self._sender.plan.sending, now, saw)

    def _end(self, session: str, back: list[Letter], failed: list[Letter], receipt: Letter | None) -> None:
        is_lifted = _says_lifted(receipt)
        if receipt and receipt.number("changing"):
            self._change.unended.add(session)
            self._known_as_held.add(session)
        was_held = session in self._known_as_held or not (receipt and receipt.own("wasHeld") is False)
        if not (was_held or failed):
            self._job.tally.problems.append(OperationError(f"Session {session} was not held"))
            return
        tally, again = self._job.tally, [each for each in back if _role(each) is Role.FAILED]
        cleared, failed_again, waiting, _ = self._outcome
        self._outcome = Outcome(
            cleared + len(self._sent[session]) - len(back),
            failed_again + len(again),
            waiting + len(back) - len(again),
        )
        self._count()
        tally.sessions_resumed += is_lifted and not failed
        for letter in again:
            tally.failures.add(letter)
        if failed:
            why = f"by message {failed[0].message_id} ({failed[0].category})"
            # Its first failure can come while this runs.
            held = "held again" if session in self._known_as_held else "now held"
            tally.problems.append(OperationError(f"Session {session} is {held}, {why}"))
        elif not is_lifted and session not in self._cut_short:
            text = f"Session {session} waits for a message that the app has not parked yet"
            tally.problems.append(OperationError(text, Remedy.DO_THE_REST))

    def _count(self) -> None:
        tally = self._job.tally
        tally.outcome = self._outcome._replace(not_seen=tally.moved - sum(self._outcome))

    async def _remove(self, letters: list[Letter]) -> None:
        for queue in self._queues:
            await queue.remove(letters)

    def _position(self, letter: Letter) -> tuple[int, bool, int]:
        return letter.first_sequence_number, letter.entity == str(self._destination), letter.sequence_number


def sight_of(letters: Collection[Letter], source: Source, destination: str, before: Replay) -> Replay:
    """The latest letters that a resume has seen, which its copies tell the app."""

    def latest(entity: str) -> int:
        return max((each.sequence_number for each in letters if each.entity == entity), default=0)

    # The letters that an earlier resume moved are gone, but its copies say what it saw.
    sights = [before, Replay(latest(destination), latest(str(source)))]
    sights += filter(None, (each.replay for each in letters))
    return Replay(max(each.saw for each in sights), max(each.saw_own for each in sights))


def _receipts(letters: list[Letter]) -> list[Letter]:
    return [each for each in letters if _role(each) is Role.RECEIPT]


def _says_lifted(receipt: Letter | None) -> bool:
    return receipt is not None and receipt.own("holds") is False


def _role(letter: Letter) -> Role | None:
    return role_of(letter.message, holds=True)
