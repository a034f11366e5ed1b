"""The operations service and the commands in this process, through the real SDK, on the sandbox's broker."""

import json
import shlex
import threading
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta

from typer.testing import CliRunner

from bustriage import Category, Context, MessageProcessingError
from bustriage.adapters.settings.connection import ConnectionTarget
from bustriage.cli.main import app
from bustriage.messages.message import DESCRIPTION, REASON, Message
from bustriage.messages.properties import prefixed
from bustriage.operations.letters.export import ExportFile
from bustriage.operations.service import Operations
from bustriage.sandbox.entity import EntitySettings
from tests.support import app_for
from tests.support.bus import open_listener
from tests.support.listening import listening

DAY = timedelta(days=1)


@asynccontextmanager
async def operating(broker, monkeypatch):
    async with open_listener(broker) as listener:
        monkeypatch.setenv("ServiceBus", listener.connection_string)
        async with Operations.open(ConnectionTarget()) as operations:
            yield operations


def add_handler(broker, name, **settings):
    return (
        broker.add_queue(name, EntitySettings(**settings)),
        broker.add_queue(f"{name}.retry", EntitySettings(duplicate_window=DAY)),
    )


def bury(broker, queue, *bodies, reason="Bad"):
    for body in bodies:
        broker.send(queue.path, Message(body=body))
        broker.dead_letter(broker.receive(queue).lock_token, {REASON: reason, DESCRIPTION: "why"})


def bodies(entity):
    return [stored.message.body for stored in entity]


async def export_to(path, operations, location):
    with ExportFile(path) as file:
        file.add([letter async for letter in operations.read(location, "dead").letters()])


def invalid(body):
    return MessageProcessingError(Category.PERMANENT_VALIDATION, "No such customer")


def throttled(body, text="Slow down"):
    return MessageProcessingError(Category.TRANSIENT_THROTTLING, text, retry_after=timedelta(minutes=10))


def mended(body):
    return None


class Desk:
    """The command line, and an app on the queue `jobs` that raises whatever `fault(body)` gives."""

    def __init__(self, stack, monkeypatch, *, running=True, key=None, **options):
        # The handler's own log: each body's `n`, for every call and for those that succeeded.
        self.fault, self.calls, self.handled = invalid, [], []

        async def work(body: dict, ctx: Context):
            self.calls.append(body["n"])
            async with ctx.dependency("crm", key=body[key]) if key else nullcontext():
                if error := self.fault(body):
                    raise error
            self.handled.append(body["n"])

        handler = app_for(work, **options)
        self.host, self.listener = stack.enter_context(listening(handler, monkeypatch, running=running))
        self.broker, self.call, self._monkeypatch = self.host.broker, self.listener.call, monkeypatch
        self.jobs, self.retry = map(self.broker.entity, ("jobs", options.get("retry_queue", "jobs.retry")))

    @property
    def dead(self):
        return self.call(lambda: [*self.jobs.dead_letters, *self.retry.dead_letters])

    def run(self, command, *more, code=0):
        """With `--json`, what it printed is also parsed, as `json`."""
        arguments = [*shlex.split(command), *map(str, more)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert code in (None, result.exit_code), result.output
        result.json = json.loads(result.stdout) if "--json" in arguments else None
        return result

    def undo(self, result):
        """Runs the command that `result` gave for it."""
        return self.run(result.stdout.partition("To send them back: bustriage ")[2].splitlines()[0], "--yes")

    def settle(self, also=lambda: True):
        """Waits until the app has nothing to do now."""
        self.wait_until(lambda: all(s.is_scheduled for s in (*self.jobs, *self.retry)) and also())

    def wait_until(self, condition):
        while not self.call(condition):
            threading.Event().wait(0.01)

    def feed(self, count, fields=lambda n: {}):
        """Through the app."""
        for n in range(count):
            self.call(self.broker.send, "jobs", numbered(n, fields(n)))
        self.settle()
        self.calls.clear()

    def bury(self, messages, path="jobs", reason="Bad", description="why"):
        """Past the app, as another program would. A number stands for that many."""

        def bury():
            for message in map(numbered, range(messages)) if isinstance(messages, int) else messages:
                self.broker.send(path, message)
                token = self.broker.receive(self.broker.entity(path)).lock_token
                self.broker.dead_letter(token, {REASON: reason, DESCRIPTION: description})

        self.call(bury)

    def schedule(self, count, path="jobs.retry"):
        due = self.broker.now() + DAY
        for n in range(count):
            properties = prefixed(version=1, source="jobs", attempts=1, idempotencyKey=f"key-{n}")
            self.call(self.broker.send, path, numbered(n, properties=properties, scheduled_at=due))

    def add_queue(self, path, **settings):
        return self.call(self.broker.add_queue, path, EntitySettings(**settings))

    def before(self, owner, method, action, *, on=None):
        """Calls `action` with the same arguments before each call, or only before call number `on`."""
        original, calls = getattr(owner, method), []

        def wrapper(*arguments):
            calls.append(arguments)
            if on in (None, len(calls)):
                action(*arguments)
            return original(*arguments)

        self._monkeypatch.setattr(owner, method, wrapper)


def numbered(n, fields=None, **options):
    return Message(body=json.dumps({"n": n, **(fields or {})}).encode(), **{"message_id": f"m{n}", **options})


def numbers(messages):
    return sorted(json.loads(stored.message.body)["n"] for stored in messages)
