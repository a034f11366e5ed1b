"""Resubmitting the letters in an export, whose originals may still be on their queues."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bustriage.messages.sessions import Role, role_of
from bustriage.operations.changes.discard import discard_letters
from bustriage.operations.changes.journal import Journal
from bustriage.operations.changes.plan import Target
from bustriage.operations.changes.resubmit import Resubmit
from bustriage.operations.changes.sending import CopySender
from bustriage.operations.letters import export
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.selection import Selection
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.names import namespace_name
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.namespace.search import Search
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Job
from bustriage.operations.wording import counted


@dataclass(kw_only=True)
class ResubmitExport(Resubmit):
    export_file: Path
    # Whether the originals are saved to `file` and deleted, once their copies have been sent.
    remove_originals: bool = False
    # Those that are still dead letters, each with the digest of its row in the export.
    originals: dict[Target, str] = field(default_factory=dict)
    # Each row with its digest, as it was when the plan was made. A target's number is its place here.
    _rows: list[tuple[str, Letter]] = field(default_factory=list, repr=False)
    _is_undo: bool = False
    _leaves_rows_out: bool = False
    _journal: Journal = field(init=False, repr=False)

    @property
    def saves_originals(self) -> bool:
        return bool(self.originals)

    @property
    def replaced(self) -> list[Target]:
        """The originals whose copies have been sent."""
        return [target for target, digest in self.originals.items() if digest in self._journal.sent]

    @property
    def has_work(self) -> bool:
        # A run that was killed after its last send has yet to be finished.
        return bool(self.targets or (self._journal.sent and not self._is_undo))

    async def prepare(self, namespace: Namespace, selection: Selection, job: Job) -> None:
        # A letter whose lock was lost as it was being discarded is saved twice.
        rows = {export.digest(row): row for row in export.read(self.export_file, self.problems.append)}
        if not rows and not self.problems:
            raise OperationError(f"{self.export_file} holds no dead letters")
        rows = self._without_receipts(rows)
        self._is_undo = any(row.is_backup for row in rows.values())
        self._journal = journal = Journal.of(self.export_file, namespace_name(namespace.target.host))
        on_queues = await self._on_queues(namespace, list(rows.values()), job)
        sources = {
            str(origin.source).lower() for queue in self.location.every_queue for origin in queue.origins
        }
        search, sent_before, never_removed = Search(selection), 0, 0
        for digest, row in rows.items():
            original = on_queues.get(row.identity)
            # A copy that still waits will be handled anyway.
            if original and (row.is_backup or row.due_at):
                never_removed += 1
                continue
            if digest in journal.sent:
                sent_before += 1
            elif search.is_full or not search.takes(row):
                self._leaves_rows_out = True
                continue
            elif original and role_of(row.message, holds=self.location.holds):
                self.refused += 1
                text = f"Message {row.message_id} stays, as it belongs to a held session"
                self.problems.append(OperationError(text, Remedy.RESUME_THE_SESSION))
                continue
            elif row.source.lower() not in sources:
                raise OperationError(
                    f"{self.export_file} holds dead letters of '{row.source}', not of '{self.location}'"
                )
            else:
                self.add(row, Target.of(row, None)._replace(number=len(self._rows)))
                self._rows.append((digest, row))
            if original:
                self.originals[original] = digest
        self.notes += search.notes()
        if never_removed:
            self.notes.append(f"{never_removed:,} were saved but never removed, so they are left out.")
        if sent_before:
            self.notes.append(
                f"{sent_before:,} were sent by an earlier run and are left out. "
                f"To repeat them, delete {journal.path}"
            )
        await self.check(namespace)

    def _without_receipts(self, rows: dict[str, Letter]) -> dict[str, Letter]:
        """No producer sent them, so no handler may get them."""
        kept = {key: row for key, row in rows.items() if role_of(row.message, holds=None) is not Role.RECEIPT}
        if receipts := len(rows) - len(kept):
            self.notes.append(f"{receipts:,} are receipts of a resume and no messages, so they are left out.")
        return kept

    async def _on_queues(self, namespace: Namespace, rows: list[Letter], job: Job) -> dict[str, Target]:
        wanted = {row.identity for row in rows}
        waiting = self.location.queues("waiting") if any(row.due_at for row in rows) else []
        reading, found = Reading(namespace, [*self.location.queues("dead"), *waiting], job), {}
        async for letter in reading.letters():
            self.history.note(letter, reading.place)
            if (identity := letter.identity) in wanted:
                found[identity] = Target.of(letter, reading.place)
        self.notes += reading.gaps
        return found

    async def move(self, sender: CopySender, targets: Sequence[Target]) -> None:
        for target in targets:
            digest, row = self._rows[target.number]
            await sender.wait_turn()
            if sent := await sender.send(row, partial(self.forms, row, self._journal.run)):
                sender.count(sent)
                self._journal.note(digest)

    async def send_all(self, sender: CopySender) -> None:
        def count(removed: int) -> None:
            job.tally.originals_removed += removed
            job.checkpoint(f"Removed {counted(job.tally.originals_removed, 'original')}")

        job = sender.job
        self._journal.begin()
        await super().send_all(sender)
        if self.remove_originals and self.replaced and self.file:
            with export.ExportFile(self.file) as file:
                await discard_letters(sender.namespace, self.replaced, file, job, count)
        # A run for the rest, like a second undo, must repeat nothing.
        if not (job.tally.problems or self._leaves_rows_out or self._is_undo):
            self._journal.finish()
