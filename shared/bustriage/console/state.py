"""What one running console remembers."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

from starlette.requests import Request

from bustriage.console.actions import Actions
from bustriage.console.snapshot import Snapshot
from bustriage.console.tasks import Tasks
from bustriage.console.view import View
from bustriage.operations.checks.find import Find
from bustriage.operations.checks.sessions import SessionList
from bustriage.operations.checks.status import HandlerStatus, Survey
from bustriage.operations.namespace.location import Location
from bustriage.operations.problems import OperationError, explained
from bustriage.operations.service import Operations

SURVEY_EVERY = timedelta(seconds=5)
_SNAPSHOTS_KEPT = 16


class Overview:
    """What `bustriage status` says, taken again whenever a page asks. Unwatched, it costs nothing."""

    def __init__(self, operations: Operations, tasks: Tasks) -> None:
        self.survey = Survey(operations.namespace)
        self.handlers: list[HandlerStatus] = []
        self.counted_at: datetime | None = None
        self.problem: OperationError | None = None
        self._clock, self._tasks = operations.clock, tasks
        self._due_at = self._clock.now()
        self._task: asyncio.Task[None] | None = None

    def update(self) -> asyncio.Task[None]:
        if self._task is None or (self._task.done() and self._clock.now() >= self._due_at):
            self._task = self._tasks.start(self._update())
        return self._task

    def expire(self) -> None:
        self.survey.forget()
        self._due_at = self._clock.now()

    async def _update(self) -> None:
        began = self._clock.now()
        try:
            self.handlers, self.counted_at, self.problem = await self.survey.take(), began, None
        except Exception as error:
            self.problem = explained(error)
        self._due_at = self._clock.now() + SURVEY_EVERY


class Console:
    def __init__(
        self, operations: Operations, *, read_only: bool, connection_words: Sequence[str] = ()
    ) -> None:
        self.operations, self.read_only, self.connection_words = operations, read_only, connection_words
        self.tasks = Tasks()
        self.overview = Overview(operations, self.tasks)
        self.actions = Actions(operations, self.tasks, on_change=self._changed)
        # Edited bodies, by the message's entity and sequence number.
        self.drafts: dict[tuple[str, int], str] = {}
        self.find: tuple[Find, asyncio.Task[None]] | None = None
        # By handler: the list, its reading, and when that began.
        self.sessions: dict[str, tuple[SessionList, asyncio.Task[None], datetime]] = {}
        # By address: until when a page that was shown unfinished may ask for itself again.
        self.unfinished_pages: dict[str, datetime] = {}
        # The one that was last looked at comes last.
        self._snapshots: dict[tuple[str, str], Snapshot] = {}

    async def snapshot(self, view: View, *, is_new_visit: bool = False) -> Snapshot:
        key = view.handler, view.state
        if key in self._snapshots and await self._snapshots[key].needs_reading_again(is_new_visit):
            self.forget(key)
        if key not in self._snapshots:
            location = await self.operations.locate(view.handler)
            self.forget(key)
            self._snapshots[key] = Snapshot(self.operations, location, view.state, self.tasks)
        snapshot = self._snapshots[key] = self._snapshots.pop(key)
        if len(self._snapshots) > _SNAPSHOTS_KEPT:
            self.forget(next(iter(self._snapshots)))
        return snapshot

    def forget(self, key: tuple[str, str]) -> None:
        if snapshot := self._snapshots.pop(key, None):
            snapshot.close()

    async def close(self) -> None:
        await self.actions.stop_all()
        await self.tasks.cancel()

    def _changed(self, location: Location) -> None:
        self.overview.expire()
        for snapshot in self._snapshots.values():
            snapshot.is_outdated |= snapshot.location.source == location.source


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console
