"""Discarding. A message is deleted only once it is on disk, and is saved only as it is about to go."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import ClassVar

from azure.core.exceptions import AzureError

from bustriage.classification.classifier import classify
from bustriage.operations.changes.plan import Plan, Target, locked
from bustriage.operations.changes.scheduled import still_scheduled
from bustriage.operations.letters.export import ExportFile
from bustriage.operations.letters.selection import Selection
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.problems import OperationError
from bustriage.operations.progress import Job


@dataclass(kw_only=True)
class Discard(Plan):
    takes_every_copy: ClassVar = True

    async def prepare(self, namespace: Namespace, selection: Selection, job: Job) -> None:
        await super().prepare(namespace, selection, job)
        self.file_for("discarded", namespace)

    async def carry_out(self, namespace: Namespace, job: Job) -> None:
        def count(removed: int) -> None:
            job.tally.moved += removed
            job.checkpoint(f"Discarded {job.tally.moved:,} of {self.matched:,}")

        with ExportFile(self.file_for("discarded", namespace)) as file:
            if self.state == "dead":
                await discard_letters(namespace, self.targets, file, job, count)
                return
            async with aclosing(still_scheduled(namespace, self.location, self.targets, job)) as copies:
                async for copy, cancel in copies:
                    file.back_up([copy])
                    try:
                        is_cancelled = await cancel()
                    except AzureError:
                        job.tally.may_be_gone = 1
                        job.tally.problems.append(OperationError("1 more is saved, and may be gone"))
                        raise
                    if not is_cancelled:
                        file.take_back()
                    count(is_cancelled)


async def discard_letters(
    namespace: Namespace, targets: Sequence[Target], file: ExportFile, job: Job, count: Callable[[int], None]
) -> None:
    async with aclosing(locked(namespace, targets, job)) as batches:
        async for sweep, letters in batches:
            file.back_up(letters)
            try:
                count(await sweep.remove(letters))
            except AzureError as error:
                gone = await sweep.gone(letters)
                # Without the broker's refusal, the request may yet be carried out.
                if gone is None or classify(error).retryable:
                    job.tally.may_be_gone = unsure = len(letters) - sum(gone or ())
                    job.tally.problems.append(OperationError(f"{unsure:,} more are saved, and may be gone"))
                else:
                    file.take_back(
                        keep=max((at + 1 for at, is_gone in enumerate(gone) if is_gone), default=0)
                    )
                count(sum(gone or ()))
                raise
