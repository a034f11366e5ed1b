"""A running app with sessions, and the commands that act on it."""

import asyncio
from contextlib import contextmanager
from unittest.mock import AsyncMock

import azure.functions as func

from bustriage import Policy, Triage
from bustriage.health.holds import Holds
from bustriage.health.table import TableDownError
from bustriage.pipeline.attempt import Received
from tests.support.listening import listening
from tests.support.operating import Desk, invalid, numbered


class Bank(Desk):
    """`applied` has each session's numbers. Those in `broken` fail, unless their body is marked as fixed."""

    def __init__(self, stack, monkeypatch, kind="queue", instances=1):
        self.applied, self.broken, self.error, self.sent = {}, set(), invalid, 0
        # The handler is at work on these until it may go on.
        self.slow, self.may_go_on = set(), asyncio.Event()
        self.inlet, self.name = ("events", "events/jobs") if kind == "subscription" else ("jobs", "jobs")
        app = self.app = func.FunctionApp()
        register = Triage(app).subscription if kind == "subscription" else Triage(app).queue
        register(*self.name.split("/"), sessions=True, policy=Policy(max_attempts=3))(self.apply)
        self.host, self.listener = stack.enter_context(listening(app, monkeypatch, instances=instances))
        self.broker, self.call, self._monkeypatch = self.host.broker, self.listener.call, monkeypatch
        self.jobs = self.broker.entity(self.name)
        self.retry = self.broker.entity("events.jobs.retry") if kind == "subscription" else self.jobs

    async def apply(self, body: dict):
        if body["n"] in self.slow:
            await self.may_go_on.wait()
        if body["n"] in self.broken and not body.get("fixed"):
            raise self.error(body)
        self.applied.setdefault(body["session"], []).append(body["n"])

    @property
    def letters(self):
        return self.call(lambda: {*self.jobs.dead_letters, *self.retry.dead_letters})

    def arrive(self, session="a"):
        """On the broker's thread."""
        self.sent += 1
        self.broker.send(self.inlet, numbered(self.sent, {"session": session}, session_id=session))

    def feed(self, count, session="a"):
        self.call(lambda: [self.arrive(session) for _ in range(count)])
        self.settle()

    def resume(self, options="", code=0):
        return self.run(f"sessions resume {self.name} --yes {options}", code=code)


@contextmanager
def table_down(monkeypatch):
    """For longer than a message's deliveries last."""
    with monkeypatch.context() as outage:
        outage.setattr(Received, "is_last_wait", True)
        outage.setattr(Received, "waits_until", property(Received.now))
        outage.setattr(Holds, "read", AsyncMock(side_effect=TableDownError))
        yield
