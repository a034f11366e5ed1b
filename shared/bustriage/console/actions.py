"""Actions, which run on the server: a page only starts one, stops it, or shows where it stands."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Literal

from bustriage.console.action_request import ActionRequest
from bustriage.console.tasks import Tasks
from bustriage.operations.changes.plan import Plan
from bustriage.operations.changes.resume import Resume
from bustriage.operations.changes.sending import SendingPlan
from bustriage.operations.namespace.location import Location
from bustriage.operations.problems import explained
from bustriage.operations.progress import Tally
from bustriage.operations.service import Operations

Stage = Literal["planning", "planned", "refused", "cancelled", "running", "watching", "finished"]

# A plan names each of its messages, so few are kept.
_PLANS_KEPT = 4
_ENDED_KEPT = 50


class PlannedAction:
    def __init__(self, request: ActionRequest, plan: Plan, operations: Operations, tasks: Tasks) -> None:
        self.id = secrets.token_urlsafe(12)
        self.request, self.plan, self.location = request, plan, plan.location
        self.stage: Stage = "planning"
        self.tally = Tally()
        # These stay when the plan's targets have been let go.
        self.count = self.canaries = 0
        self.at = operations.clock.now()
        self.stop = asyncio.Event()
        self._operations, self._tasks = operations, tasks
        # The planning, and later the change.
        self.task = tasks.start(self._prepare())

    @property
    def has_started(self) -> bool:
        return self.stage in ("running", "watching", "finished")

    @property
    def done_so_far(self) -> str:
        verb = "Sent" if isinstance(self.plan, SendingPlan) else "Discarded"
        return f"{verb} {self.tally.moved:,} of {self.tally.matched:,}"

    def start(self, on_change: Callable[[Location], None]) -> None:
        def report(tally: Tally) -> None:
            self.tally = tally
            if tally.has_ended and self.stage == "running":
                # Stop is for the sending. What was sent is still watched.
                self.stage = "watching"
                self.stop.clear()
                on_change(self.location)

        async def carry_out() -> None:
            try:
                self.tally = await self._operations.carry_out(self.plan, report, self.stop)
            except Exception as error:
                self.tally.problems.append(explained(error))
            self.stage, self.plan.targets = "finished", []
            on_change(self.location)

        self.stage, self.at = "running", self._operations.clock.now()
        self.task = self._tasks.start(carry_out())

    def cancel(self) -> None:
        if self.stage in ("planning", "planned"):
            self.task.cancel()
            self.stage, self.plan.targets = "cancelled", []

    async def _prepare(self) -> None:
        try:
            await self._operations.plan(
                self.plan, self.request.selection, lambda t: setattr(self, "tally", t)
            )
        except Exception as error:
            self.stage, self.tally = "refused", Tally(problems=[explained(error)])
            return
        self.count = len(self.plan.sessions if isinstance(self.plan, Resume) else self.plan.targets)
        self.canaries = self.plan.canaries if isinstance(self.plan, SendingPlan) else 0
        self.stage, self.tally = "planned", Tally(matched=self.plan.matched, problems=[*self.plan.problems])


class Actions:
    def __init__(
        self, operations: Operations, tasks: Tasks, *, on_change: Callable[[Location], None]
    ) -> None:
        self._operations, self._tasks, self._on_change = operations, tasks, on_change
        self.by_id: dict[str, PlannedAction] = {}

    def at(self, *stages: Stage) -> list[PlannedAction]:
        return [action for action in self.by_id.values() if action.stage in stages]

    def plan(self, request: ActionRequest, location: Location) -> PlannedAction:
        for action in self.at("planning"):
            if action.request == request:
                return action
        action = PlannedAction(request, request.new_plan(location), self._operations, self._tasks)
        self.by_id[action.id] = action
        for old in self.at("planning", "planned")[:-_PLANS_KEPT]:
            old.cancel()
        for old in self.at("refused", "cancelled")[:-_PLANS_KEPT] + self.at("finished")[:-_ENDED_KEPT]:
            del self.by_id[old.id]
        return action

    def in_the_way_of(self, action: PlannedAction) -> PlannedAction | None:
        """Two at once would each hold locks on the letters that the other wants."""
        return next(
            (each for each in self.at("running") if each.location.source == action.location.source), None
        )

    def confirm(self, action: PlannedAction) -> None:
        """A plan can be taken only once, so a second confirmation does nothing."""
        if action.stage == "planned" and action.count and not self.in_the_way_of(action):
            action.start(self._on_change)

    async def stop_all(self) -> None:
        while running := self.at("running"):
            for action in running:
                action.stop.set()
            await asyncio.wait([running[0].task], timeout=0.1)
