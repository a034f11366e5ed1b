"""Bringing waiting messages back now: send a copy that is due, then cancel the scheduled one.

If the scheduled one comes due in between, or a kill leaves it, the message is handled twice. Both copies
then derive the same id for their next one, so duplicate detection leaves a single chain of retries.
"""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from bustriage.operations.changes.copies import released
from bustriage.operations.changes.plan import Target
from bustriage.operations.changes.scheduled import still_scheduled
from bustriage.operations.changes.sending import CopySender, SendingPlan
from bustriage.operations.namespace.location import State


@dataclass(kw_only=True)
class Release(SendingPlan):
    state: State = "waiting"

    async def move(self, sender: CopySender, targets: Sequence[Target]) -> None:
        namespace, job = sender.namespace, sender.job
        waiting = still_scheduled(namespace, self.location, targets, job, sender.wait_turn)
        async with aclosing(waiting) as copies:
            async for copy, cancel in copies:
                if copy.due_at and copy.due_at <= namespace.clock.now():
                    job.tally.gone += 1
                elif sent := await sender.send(copy, partial(released, copy, self.sending)):
                    if await cancel():
                        sender.count(sent)
                    else:
                        job.tally.sent_though_gone += 1
