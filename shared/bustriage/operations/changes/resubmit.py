"""Resubmitting dead letters. A letter is removed only once its copy has been sent."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from azure.core.exceptions import AzureError

from bustriage.messages.message import Message
from bustriage.messages.sessions import role_of
from bustriage.operations.changes.copies import resubmitted
from bustriage.operations.changes.plan import Target, locked
from bustriage.operations.changes.repairs.readable import SENT_AS_BYTES, holds_text_or_bytes, readable
from bustriage.operations.changes.repairs.repair import Repair, RepairError
from bustriage.operations.changes.repairs.replacement import Replacement
from bustriage.operations.changes.sending import HOOK_HAS_RUN, CopySender, SendingPlan
from bustriage.operations.letters.display import diff
from bustriage.operations.letters.export import ExportFile, digest
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.sweep import Sweep
from bustriage.operations.problems import OperationError, Remedy

_DIFFS_SHOWN = 3


@dataclass(kw_only=True)
class Resubmit(SendingPlan):
    change: Repair | Replacement | None = None
    # For the first few messages that change: the id, and the lines of the diff.
    diffs: list[tuple[str, list[str]]] = field(default_factory=list)
    changed: int = 0
    _hooked: int = 0
    _resubmitted: int = 0
    _made_readable: int = 0
    _unheld: int = 0
    # By identity, the number by which a resume sorts a forwarded letter. By session, the latest of those.
    _numbers: dict[str, int] = field(default_factory=dict, repr=False)
    _latest_numbers: dict[str, int] = field(default_factory=dict, repr=False)

    def add(self, letter: Letter, target: Target) -> None:
        try:
            # A replacement is checked once it is known to be for one message.
            is_surplus = isinstance(self.change, Replacement) and self.targets
            message = letter.message if is_surplus else self._changed(letter)
        except RepairError as error:
            self.refused += 1
            self.problems.append(OperationError(f"Message {letter.message_id} stays: {error}"))
            return
        super().add(letter, target)
        self._hooked += letter.has_had_hook
        if target.queue and target.queue.is_central and (session := letter.message.session_id):
            # Forwarding gave it a new number. Unless it carries its own, it follows the letter before it.
            number = letter.number("sequenceNumber") or self._latest_numbers.get(session, 1)
            self._numbers[letter.identity] = self._latest_numbers[session] = number
        self._unheld += self.location.sessions and not role_of(letter.message, holds=None)
        self._resubmitted += bool(letter.count("resubmits"))
        self._made_readable += bool(self.location.retry_queue) and holds_text_or_bytes(letter)
        if self.change and message is not letter.message and (lines := diff(letter.message, message)):
            self.changed += 1
            if len(self.diffs) < _DIFFS_SHOWN:
                self.diffs.append((letter.message_id, lines))

    async def check(self, namespace: Namespace) -> None:
        if isinstance(self.change, Replacement) and self.matched != 1:
            text = f"A new body is for exactly one message, but {self.matched} match"
            raise OperationError(text, Remedy.CHOOSE_ONE_MESSAGE)
        await super().check(namespace)
        self.file = self.file_for("originals", namespace) if self.saves_originals else None
        if self._hooked:
            self.notes.append(HOOK_HAS_RUN.format(self._hooked))
        if self._made_readable:
            self.notes.append(SENT_AS_BYTES.format(self._made_readable))
        if self._unheld:
            self.notes.append(
                f"{self._unheld:,} died with no hold on their sessions, so later messages may go before them."
            )
        if self._resubmitted:
            self.notes.append(f"{self._resubmitted:,} have been resubmitted before, and died again.")

    @property
    def saves_originals(self) -> bool:
        return self.change is not None

    async def move(self, sender: CopySender, targets: Sequence[Target]) -> None:
        with ExportFile(self.file) if self.file else nullcontext() as file:
            async with aclosing(locked(sender.namespace, targets, sender.job)) as batches:
                async for sweep, letters in batches:
                    for letter in letters:
                        await sender.wait_turn(sweep.locks)
                        if sent := await self._send(sender, letter, file):
                            await _remove(letter, sent, sweep, sender)

    async def _send(self, sender: CopySender, letter: Letter, file: ExportFile | None) -> Letter | None:
        sent = None
        if file:
            file.back_up([letter])
        try:
            return (sent := await sender.send(letter, partial(self.forms, letter, "")))
        finally:
            if file and not sent:
                file.take_back()

    def forms(self, letter: Letter, run: str, now: datetime) -> Iterator[Message]:
        message = self._changed(letter)
        # The producer's id could be dropped as a duplicate. This one is, only if this very send is repeated.
        content = digest(replace(letter, message=message)) if self.change or run else ""
        message = replace(message, message_id=letter.derive_id(f"resubmit{run}{content}"))
        return resubmitted(letter, message, self.sending, now, number=self._numbers.get(letter.identity))

    def _changed(self, letter: Letter) -> Message:
        message = self.change.apply_to(letter.message) if self.change else letter.message
        # Without a retry queue, its reader may be no function at all.
        return readable(letter, message) if self.location.retry_queue else message


async def _remove(letter: Letter, sent: Letter, sweep: Sweep, sender: CopySender) -> None:
    try:
        if await sweep.remove([letter]):
            sender.count(sent)
    except AzureError:
        sender.job.tally.may_be_gone = 1
        sender.job.tally.problems.append(OperationError("1 more was sent, and its letter may still be there"))
        raise
