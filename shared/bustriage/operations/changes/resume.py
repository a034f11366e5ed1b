"""The plan for resuming held sessions: which they are, and what is done to the message that failed."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import timedelta

from azure.servicebus.exceptions import MessageLockLostError

from bustriage.messages.sessions import STOPPED, Role, role_of
from bustriage.messages.state import ENDING, OPENING
from bustriage.operations.changes.one_change import ForTheFirst
from bustriage.operations.changes.plan import Target
from bustriage.operations.changes.repairs.readable import SENT_AS_BYTES, holds_text_or_bytes
from bustriage.operations.changes.repairs.repair import Repair
from bustriage.operations.changes.rounds import Rounds
from bustriage.operations.changes.sending import HOOK_HAS_RUN, CopySender, SendingPlan
from bustriage.operations.letters.display import diff
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.selection import Selection
from bustriage.operations.letters.sessions import Session, Sessions
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.locks import Locks
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.namespace.session_letters import SessionLetters
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Job

# Of the messages that wait for the app.
_MOST_READ = 2000
# A plan changes nothing, so it cannot ask. An unfinished resume may have left no sign among the letters.
_APP_DECIDES = (
    "This plan has not asked the app. "
    "If the app knows of an unfinished skip or repair of another message in this session, {}."
)


@dataclass(kw_only=True)
class Resume(SendingPlan):
    # All that are held, if None.
    session: str | None = None
    # For the message that failed: new values, or that it is saved and dropped.
    change: Repair | None = None
    skip: bool = False
    # How long to wait for the app: before the first copy, and again from the end of the first round.
    timeout: timedelta = timedelta(minutes=10)
    sessions: list[Session] = field(default_factory=list)
    diffs: list[tuple[str, list[str]]] = field(default_factory=list)
    changed: int = 0
    # The identity of the letter to skip or change.
    _first: str | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.sessions)

    async def prepare(self, namespace: Namespace, selection: Selection, job: Job) -> None:
        if self.skip and self.change:
            raise OperationError("The message that failed is either skipped or repaired, not both")
        if self.change and any(each.field.chooses_the_session for each in self.change.assignments):
            raise OperationError("A resume keeps each message in its session", option="set")
        # Before the letters, since a copy may become one meanwhile.
        at_work = await self._sessions_at_work(namespace)
        found, reading = Sessions(holds=True), Reading(namespace, self.location.queues("dead"), job)
        receipts, seen, repeated = list[Letter](), set[str](), 0
        # Whatever is said here of its handler, only the running app can say that it holds nothing.
        holds = self.location.sessions or None
        async for letter in reading.letters():
            role, name = role_of(letter.message, holds=holds), letter.message.session_id or ""
            if role and self.session in (None, name):
                found.add_dead(letter)
                if role is Role.RECEIPT:
                    receipts.append(letter)
                elif letter.idempotency_key not in seen:
                    seen.add(letter.idempotency_key)
                    self.add(letter, Target.of(letter, reading.place))
                else:
                    repeated += 1
        if reading.gaps:
            raise OperationError(
                f"A letter that is missed would lose its place. {reading.gaps[0].rstrip('.')}"
            )
        if repeated:
            self.notes.append(
                f"{repeated:,} letters repeat another's message. Only the latest of each is replayed."
            )
        self.sessions = found.troubled()
        # A hold may have outlived its letters, and a receipt the command that waited for it.
        named = {self.session, *at_work, *(each.message.session_id for each in receipts)}
        others = set(filter(None, named)) - {each.id for each in self.sessions}
        self.sessions += (Session(name, is_being_resumed=name in at_work) for name in sorted(others))
        for queue in self.location.queues("dead") if self.sessions else ():
            if queue.why_unreadable or queue.partitioned:
                why = "forwards its dead letters" if queue.why_unreadable else "is partitioned"
                raise OperationError(
                    f"'{queue.entity}' {why}, so no session can be resumed", Remedy.RESUBMIT_INSTEAD
                )
        self.handlers[str(self.location)] = self.location
        _ = self.location.destination
        openings = [each for each in receipts if each.replay == OPENING and each.message.subject != STOPPED]
        self._plan_for_the_first(namespace, openings, at_work)

    async def _sessions_at_work(self, namespace: Namespace) -> set[str]:
        """Those in which the app has yet to take what a resume sent. Their receipts may be gone."""
        if not self.location.has_destination:
            return set()
        reading = Reading(namespace, [self.location.destination], sample=_MOST_READ)
        sent = (each async for each in reading.letters() if each.replay not in (None, ENDING))
        names = {each.message.session_id or "" async for each in sent}
        return names & {self.session} if self.session else names

    def _plan_for_the_first(self, namespace: Namespace, openings: list[Letter], at_work: set[str]) -> None:
        """`openings` are those of the resumes that were not finished."""
        failed = [each.first for each in self.sessions if each.first]
        self.notes += (
            f"Session {each.id}: {each.cause}" for each in self.sessions[:10] if each.awaits_a_message
        )
        if hooked := sum(letter.has_had_hook for letter in failed):
            self.notes.append(HOOK_HAS_RUN.format(hooked))
        if not self.skip and (unreadable := sum(map(holds_text_or_bytes, failed))):
            self.notes.append(SENT_AS_BYTES.format(unreadable))
        if openings or at_work:
            self.notes.append("An earlier resume was not finished. What it has sent is not in these counts.")
        goes_on_anyway = self.skip and len(self.sessions) == 1
        if not goes_on_anyway and any(each.may_wait_for_one_that_is_gone for each in self.sessions):
            self.notes.append("A session that waits for a message whose letter is gone is left as it is.")
        if not (self.skip or self.change):
            return
        # One whose letter is gone counts too, since that may be the one that is meant.
        if failed and (held := sum(each.awaits_a_message for each in self.sessions)) > 1:
            raise OperationError(f"{held:,} sessions are held", Remedy.CHOOSE_ONE_SESSION)
        if not failed:
            self.file = None
            self.notes.append("No message that failed is left, so none is skipped or changed.")
            if goes_on_anyway:
                self.notes.append("If the session waits for one that is gone, it goes on without it.")
                self._note_that_the_app_decides("the session goes on waiting")
            return
        session, name = failed[0].message.session_id, failed[0].identity
        began_with = {_first_of(each, failed[0]) for each in openings if each.message.session_id == session}
        unfinished = [] if began_with else [each.message.session_id for each in openings]
        if others := [each for each in (*unfinished, *sorted(at_work)) if each != session]:
            text = f"A resume of session {others[0]} was not finished, and {session} is held too"
            raise OperationError(text, Remedy.CHOOSE_ONE_SESSION)
        if openings and began_with != {name}:
            # The same command, run again, must not drop a message that its user has not heard of.
            self.change, self.file = None, None
            self.notes.append(
                "That resume began with another message. This run finishes it, and skips or changes nothing."
            )
            return
        self._first = name
        self._note_that_the_app_decides(f"message {failed[0].message_id} is not saved, dropped or changed")
        # One that the handler was called for had nothing before it.
        if not (failed[0].own("stopReason") or any(each.is_stuck for each in self.sessions)):
            self.notes.append(
                f"Message {failed[0].message_id} is the earliest that failed among the letters. "
                "If the app waits for an earlier one that is gone, it is neither dropped nor changed."
            )
        self.file_for("skipped" if self.skip else "originals", namespace)
        if self.change:
            self.changed = 1
            self.diffs.append(
                (failed[0].message_id, diff(failed[0].message, self.change.apply_to(failed[0].message)))
            )

    def _note_that_the_app_decides(self, otherwise: str) -> None:
        self.notes.append(_APP_DECIDES.format(otherwise))
        if not self.session:
            self.notes.append("If one that named no session is unfinished in another, nothing is moved.")

    async def move(self, sender: CopySender, targets: Sequence[Target]) -> None:
        async with AsyncExitStack() as stack:
            namespace, names, queues = sender.namespace, [each.id for each in self.sessions], []
            for queue in self.location.queues("dead"):
                locks = await stack.enter_async_context(Locks.on(namespace, queue))
                queues.append(SessionLetters(namespace, queue, locks, sender.job, names))
            try:
                first = ForTheFirst(self._first, self.file, self.change, self.skip, bool(self.session))
                await Rounds(sender, queues, self.sessions, first).run(self.timeout)
            except MessageLockLostError:
                raise OperationError("The lock on a letter was lost", Remedy.DO_THE_REST) from None

    async def carry_out(self, namespace: Namespace, job: Job) -> None:
        sender = CopySender(namespace, self, job)
        try:
            await self.move(sender, self.targets)
        finally:
            # The app may have ruled out the repair that was planned.
            if not job.tally.originals_removed:
                self.changed, self.diffs = 0, []
                if (self.skip or self.change) and job.tally.moved:
                    job.tally.notes.append(f"This run {'dropped' if self.skip else 'changed'} no letter.")
            await sender.link.close()


def _first_of(opening: Letter, failed: Letter) -> str | None:
    """The identity of the letter that its resume began with. If that was gone, it may be back as `failed`."""
    is_back = opening.awaited_number == failed.first_sequence_number
    return opening.message.correlation_id or (failed.identity if is_back else None)
