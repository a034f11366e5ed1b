"""What becomes of the messages that a resubmit or a release sends. It claims only what it saw."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from azure.core.exceptions import AzureError

from bustriage.messages.properties import PREFIX, read_trail
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Location, Queue
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.problems import explained
from bustriage.operations.progress import Outcome, Tally

_SHORTEST_PAUSE = timedelta(seconds=1)
_LONGEST_PAUSE = timedelta(seconds=10)
_FOR_EVER = timedelta(days=3650)

Chain = tuple[str, str]


class Fate(Enum):
    NOT_SEEN = auto()
    WAITING = auto()
    POLLING = auto()
    FAILED = auto()
    # Gone, with no dead letter. Service Bus does not say who took a message, so no success is ever seen.
    CLEARED = auto()


@dataclass(eq=False)
class Watched:
    # As it was sent, to tell a later failure or poll by.
    failures: tuple[int, object]
    polls: int
    interventions: int
    at: datetime
    expires_at: datetime
    fate: Fate = Fate.NOT_SEEN
    is_followed: bool = True
    missing_since: datetime | None = None
    # When it was last seen to be scheduled for.
    due_at: datetime | None = None

    def could_have_become(self, letter: Letter) -> bool:
        """A message that was once handled twice may have a twin that died before this was sent."""
        is_later = max(letter.time, letter.enqueued_at) >= self.at
        # A letter with no room for its trail has a blank one, and may lack its time too.
        cannot_tell = letter.message.properties.get(PREFIX + "trail") == ""
        return is_later or cannot_tell or _interventions(letter) >= self.interventions


@dataclass
class History:
    """What a plan read of the dead letters, which the watcher then need not read again."""

    highest: dict[Queue, int] = field(default_factory=dict)
    # A rerun after a kill may repeat a send that has died again already.
    resubmitted: set[Chain] = field(default_factory=set)

    def note(self, letter: Letter, place: tuple[Queue, int] | None) -> None:
        if place and place[0].state == "dead":
            self.highest[place[0]] = letter.sequence_number
            if letter.own("resubmitId"):
                self.resubmitted.add(letter.chain)


def why_unwatchable(handler: Location) -> str | None:
    if handler.sessions:
        return f"'{handler}' has sessions, which hide a message's progress"
    if handler.partitioned:
        return f"'{handler}' is partitioned, so a peek does not show all of it"
    if handler.may_retry_elsewhere:
        return (
            f"'{handler}' has no known retry queue, and a message that fails again may go to an unknown one"
        )
    if handler.emptied and any(queue.path in handler.emptied for queue in handler.dead_letters_of_copies):
        return (
            f"a trigger of the app takes the dead letters of '{handler}', so a failure would leave no trace"
        )
    return None


def outcome_of(messages: Iterable[Watched]) -> Outcome:
    fates = Counter(message.fate for message in messages)
    return Outcome(
        fates[Fate.CLEARED],
        fates[Fate.FAILED],
        fates[Fate.WAITING] + fates[Fate.POLLING],
        fates[Fate.NOT_SEEN],
    )


class Watcher:
    def __init__(self, namespace: Namespace, history: History, tally: Tally) -> None:
        self.sent: list[Watched] = []
        self._namespace, self._history, self._tally = namespace, history, tally
        self._followed = defaultdict[Location, dict[Chain, list[Watched]]](dict)
        # For each queue, a sequence number at or below which none of them can be.
        self._passed: dict[Queue, int] = {}
        # The dead letters that the latest look found.
        self._letters = defaultdict[Location, set[str]](set)

    def follow(self, handler: Location, copy: Letter) -> None:
        life = min(filter(None, (copy.message.time_to_live, handler.time_to_live, _FOR_EVER)))
        now = self._namespace.clock.now()
        sent = Watched(_failures(copy), copy.count("polls"), _interventions(copy), now, now + life)
        self.sent.append(sent)
        why = why_unwatchable(handler)
        if why or not copy.own("idempotencyKey"):
            self._give_up(sent, why or "A message that bustriage did not schedule has no key to follow it by")
        elif copy.chain in self._history.resubmitted:
            sent.fate, sent.is_followed = Fate.FAILED, False
        else:
            for chain in {copy.chain, (copy.idempotency_key, str(copy.count("resubmits")))}:
                self._followed[handler].setdefault(chain, []).append(sent)

    async def run(self) -> None:
        """Until it is cancelled. It looks less often while nothing changes."""
        pause, task = _SHORTEST_PAUSE, asyncio.current_task()
        # A cancellation that comes during a look can get lost, and the command would then never end.
        while not (task and task.cancelling()):
            await self._namespace.clock.sleep(pause)
            before = outcome_of(self.sent)
            for handler in list(self._followed):
                try:
                    await self._look(handler)
                except (AzureError, OSError) as error:
                    self._tally.why_not_seen = f"'{handler}' could not be watched. {explained(error)}"
            now = outcome_of(self.sent)
            self._tally.outcome = self._tally.outcome and now
            is_quiet = now == before and now.waiting and not now.not_seen
            pause = min(pause * 1.2, _LONGEST_PAUSE) if is_quiet else _SHORTEST_PAUSE

    async def _look(self, handler: Location) -> None:
        chains, queue = self._followed[handler], handler.destination
        # Only those sent before the look began, since it may pass the place of a later one.
        if not (missing := {sent for each in chains.values() for sent in each if sent.is_followed}):
            return
        reading, first = Reading(self._namespace, [queue], counts={}, after=self._passed), None
        async for copy in reading.letters():
            if first is None and (copy.own("trail") or copy.count("resubmits") or copy.chain in chains):
                first = copy.sequence_number
            for sent in chains.get(copy.chain, ()):
                missing.discard(sent)
                self._saw(sent, copy)
        self._passed[queue] = first - 1 if first else reading.highest.get(queue, 0)
        if missing:
            await self._look_among_the_dead(handler, missing, reading.gaps)

    def _saw(self, sent: Watched, copy: Letter) -> None:
        sent.missing_since, sent.due_at = None, copy.due_at
        sent.expires_at = min(sent.expires_at, copy.expires_at or sent.expires_at)
        attempts, last_failure_at = _failures(copy)
        # A poll forgives the attempts before it.
        if last_failure_at not in (None, sent.failures[1]) or attempts > sent.failures[0]:
            self._fail(sent, copy)
        elif sent.is_followed:
            sent.fate = Fate.POLLING if copy.count("polls") > sent.polls else Fate.WAITING

    async def _look_among_the_dead(self, handler: Location, missing: set[Watched], gaps: list[str]) -> None:
        now = self._namespace.clock.now()
        reading = Reading(self._namespace, handler.dead_letters_of_copies, after=self._history.highest)
        earlier, found = self._letters[handler], set[str]()
        async for letter in reading.letters():
            found.add(letter.identity)
            for sent in missing.intersection(self._followed[handler].get(letter.chain, ())):
                if sent.could_have_become(letter):
                    self._fail(sent, letter)
        self._letters[handler], were_any_removed = found, not earlier <= found
        for sent in (each for each in missing if each.is_followed):
            if were_any_removed:
                self._give_up(sent, "Someone else is removing dead letters, which may have been theirs")
            # It takes two looks, since a message that comes due is enqueued anew and one may fall in between.
            elif sent.missing_since is None:
                sent.missing_since = now
            elif gaps or reading.gaps:
                self._give_up(sent, [*gaps, *reading.gaps][0].rstrip("."))
            elif sent.due_at and now < sent.due_at:
                self._give_up(sent, "Some left the queue before they were due, so someone else took them")
            elif sent.missing_since >= sent.expires_at:
                self._give_up(sent, "Some left the queue, but may have expired instead of being handled")
            else:
                sent.fate, sent.is_followed = Fate.CLEARED, False

    def _fail(self, sent: Watched, letter: Letter) -> None:
        if sent.is_followed:
            sent.fate, sent.is_followed = Fate.FAILED, False
            self._tally.failures.add(letter)

    def _give_up(self, sent: Watched, why: str) -> None:
        sent.fate, sent.is_followed, self._tally.why_not_seen = Fate.NOT_SEEN, False, why


def _interventions(copy: Letter) -> int:
    return len(read_trail(copy.message.properties))


def _failures(copy: Letter) -> tuple[int, object]:
    return copy.count("attempts"), copy.own("lastFailureAt")
