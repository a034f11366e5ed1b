"""Resumes held sessions, with interruptions. It sends what `sessions resume` sends, but past the SDK."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from random import Random

from benchmarks.laws.changes import Changes
from benchmarks.laws.history import History, Job
from benchmarks.laws.listing import note_listing
from bustriage.messages.message import Source
from bustriage.messages.properties import PREFIX, read_replay
from bustriage.messages.sessions import STOPPED, Role, role_of
from bustriage.messages.sizes import are_too_large
from bustriage.messages.state import ENDING, OPENING, Replay
from bustriage.operations.changes.copies import opening, resubmitted, signal_to_the_app, stopping_at
from bustriage.operations.changes.plan import Sending
from bustriage.operations.changes.rounds import sight_of
from bustriage.operations.letters.letter import Letter
from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import Entity, Stored


class Operator:
    def __init__(self, history: History, broker: Broker, random: Random, second: Callable[[], float]) -> None:
        self._history, self._broker, self._random, self._second = history, broker, random, second
        # Drawing from these leaves the rest of a seed's run as it is.
        self._aside = Random(f"receipts {history.scenario.seed}")
        self._changes = Random(f"changes {history.scenario.seed}")
        self._naming = Random(f"naming {history.scenario.seed}")
        self._unended = defaultdict[Source, Changes](Changes)

    def resume(self, *, may_stop: bool) -> bool:
        """One round for every held session. False if there was none."""
        found, scenario = False, self._history.scenario
        held = (n for n, queue in enumerate(scenario.queues) if queue.is_held and not queue.is_refused)
        for source in map(scenario.source, held):
            for session, letters in self._letters(source).items():
                self._list(source, session, letters)
                if self._aside.random() < 0.3 and self._lose_the_receipt_of_a_stop(letters):
                    self._list(source, session, letters)
                found |= self._replay(source, session, letters, may_stop=may_stop)
        return found

    def _letters(self, source: Source) -> dict[str, dict[Stored, Letter]]:
        sessions = defaultdict[str, dict[Stored, Letter]](dict)
        for entity in _entities(source):
            for each in self._dead(entity):
                sessions[each.message.session_id or ""][each] = _letter(source, entity, each)
        return sessions

    def _dead(self, entity: str) -> Entity:
        return self._broker.entity(f"{entity}/$DeadLetterQueue")

    def _list(self, source: Source, session: str, letters: dict[Stored, Letter]) -> None:
        active = [
            replace(_letter(source, entity, each), is_ready=True, failed_deliveries=each.failed_deliveries)
            for entity in _entities(source)
            for each in self._broker.entity(entity)
            if each.message.session_id == session and not each.is_scheduled
        ]
        note_listing(self._history, letters.values(), active, self._second())

    def _go_on(self, source: Source, session: str, may_stop: bool) -> None:
        if any(map(_is_opened, letters := self._letters(source)[session])):
            self._replay(source, session, letters, may_stop=may_stop)

    def _remove_by_another_tool(self, stored: Stored, letters: dict[Stored, Letter]) -> bool:
        """The app hears nothing of it, and a later resume has to go on without that letter."""
        job = self._history.jobs[stored.message.properties["number"]]
        if not (job.wave.flaw and role_of(stored.message, holds=True) is Role.FAILED):
            return False
        job.was_held, job.skipped_at = True, self._second()
        self._tamper(job, stored, letters)
        return True

    def _lose_the_receipt_of_a_stop(self, letters: dict[Stored, Letter]) -> bool:
        stop = next((each for each in letters if each.message.subject == STOPPED), None)
        numbers = [
            each.message.properties["number"] for each in letters if "number" in each.message.properties
        ]
        if stop and numbers:
            self._tamper(self._history.jobs[numbers[0]], stop, letters)
        return bool(stop and numbers)

    def _tamper(self, job: Job, stored: Stored, letters: dict[Stored, Letter]) -> None:
        self._history.tampered_at.setdefault((job.place[0], job.session), self._second())
        self._dead(letters.pop(stored).entity).remove(stored)

    def _replay(self, source: Source, session: str, letters: dict[Stored, Letter], *, may_stop: bool) -> bool:
        broker, queue = self._broker, _destination(source)
        messages = [each for each in letters if role_of(each.message, holds=True) is not Role.RECEIPT]
        self._unended[source].check(letters.values())
        if not messages and [*letters.values()][-1].own("holds") is False:
            return False
        if messages and not any(map(_is_opened, letters)):
            if (
                may_stop
                and self._random.random() < 0.2
                and self._remove_by_another_tool(messages[0], letters)
            ):
                return True
            is_changing = self._changes.random() < 0.5
            is_named, first = self._naming.random() < 0.3, letters[messages[0]]
            asks = opening(source, session, first, is_changing=is_changing, is_named=is_named)
            broker.send(queue, asks)
            if is_changing:
                job = self._history.jobs[first.message.properties["number"]]
                self._unended[source].begin(asks, job, is_named=is_named)
            # The command waits for the receipt. If that is quick, this round goes on.
            broker.timers.add(
                broker.now() + timedelta(seconds=1), partial(self._go_on, source, session, may_stop)
            )
            return True
        saw = sight_of(letters.values(), source, queue, Replay(0, 0))
        messages.sort(key=lambda each: letters[each].first_sequence_number)
        for each in messages:
            job = self._history.jobs[each.message.properties["number"]]
            job.was_held = True
            has_failed = role_of(each.message, holds=True) is Role.FAILED
            copy = replace(each.message, message_id=letters[each].derive_id("resume"), time_to_live=None)
            forms = resubmitted(letters[each], copy, Sending(by=""), broker.now(), saw)
            fitting = next((one for one in forms if not are_too_large(one.properties)), None)
            if not fitting and each is not messages[0]:
                # The command stops here, and the next run skips this one.
                job.stopped_at = job.stopped_at or self._second()
                broker.send(queue, stopping_at(letters[each], source, saw))
                for receipt in [one for one in letters if one not in messages]:
                    self._dead(letters[receipt].entity).remove(receipt)
                return True
            if not fitting or (has_failed and (job.wave.flaw or job.is_unreadable or job.resumes > 1)):
                job.skipped_at = self._second()
            else:
                job.resumes += has_failed
                broker.send(queue, fitting, each.tag)
            if may_stop and self._random.random() < 0.1 and job.skipped_at is None:
                return True
            if each is not messages[-1] or job.skipped_at is not None:
                self._dead(letters.pop(each).entity).remove(each)
        broker.send(queue, signal_to_the_app(source, session, saw._replace(is_closing=True)))
        if self._changes.random() < 0.5:
            # As after a skip or a repair, whether or not the hold is lifted.
            broker.send(queue, signal_to_the_app(source, session, ENDING))
            self._unended[source].end(session)
        for each, letter in letters.items():
            self._dead(letter.entity).remove(each)
        return True


def _destination(source: Source) -> str:
    return source.retry_queue if source.subscription else source.name


def _entities(source: Source) -> list[str]:
    return list(dict.fromkeys((str(source), _destination(source))))


def _letter(source: Source, entity: str, stored: Stored) -> Letter:
    return Letter(str(source), entity, stored.sequence_number, stored.enqueued_at, stored.message)


def _is_opened(letter: Stored) -> bool:
    properties = letter.message.properties
    return read_replay(properties) == OPENING and bool(properties.get(PREFIX + "wasHeld"))
