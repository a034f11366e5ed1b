"""Everything that an operator can do to a namespace. It returns data and prints nothing."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from bustriage.adapters.servicebus.administration import opened_async_admin
from bustriage.adapters.servicebus.amqp_values import keep_exact_types
from bustriage.adapters.settings.connection import ConnectionTarget, opened_client
from bustriage.handlers.endpoint import Endpoint
from bustriage.messages.message import Source
from bustriage.operations.changes.plan import Plan
from bustriage.operations.letters.selection import Selection
from bustriage.operations.namespace import locating
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Location, State
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.problems import OperationError
from bustriage.operations.progress import Job, Report, StopSignal, Tally
from bustriage.ports import Clock, SystemClock

P = TypeVar("P", bound=Plan)

EVERYTHING = Selection()


@dataclass(frozen=True)
class Operations:
    """A change takes two steps: `plan`, which changes nothing, and then `carry_out`."""

    namespace: Namespace

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        target: ConnectionTarget,
        *,
        clock: Clock | None = None,
        endpoints: Sequence[Endpoint] = (),
        triggers: Sequence[Source] = (),
    ) -> AsyncIterator["Operations"]:
        keep_exact_types()
        async with opened_client(target, retry_total=1) as client, opened_async_admin(target) as admin:
            yield cls(Namespace(target, client, admin, clock or SystemClock(), endpoints, triggers))

    @property
    def clock(self) -> Clock:
        return self.namespace.clock

    async def locate(self, name: str, *, retry_queue: str | None = None) -> Location:
        return await locating.locate(self.namespace, name, retry_queue=retry_queue)

    async def locations(self, name: str | None = None, *, retry_queue: str | None = None) -> list[Location]:
        return await locating.locations(self.namespace, name, retry_queue=retry_queue)

    def read(self, location: Location, state: State, report: Report | None = None) -> Reading:
        return Reading(self.namespace, location.queues(state), Job(report))

    async def plan(self, plan: P, selection: Selection = EVERYTHING, report: Report | None = None) -> P:
        await plan.prepare(self.namespace, selection, Job(report))
        return plan

    async def carry_out(
        self, plan: Plan, report: Report | None = None, stop: StopSignal | None = None
    ) -> Tally:
        """Once `stop` is set, it finishes the current message and unlocks the rest.

        An error of the broker or the disk ends up in the tally, beside what had been done until then.
        """
        tally = Tally(matched=plan.matched, problems=list(plan.problems))
        job = Job(report, stop, tally)
        with job.noting_the_end():
            job.checkpoint("Starting")
            if plan.has_work:
                await plan.carry_out(self.namespace, job)
        tally.has_ended = True
        if tally.left > plan.refused and tally.problems == plan.problems:
            tally.problems.append(OperationError(f"{tally.left - plan.refused:,} were no longer found there"))
        return tally
