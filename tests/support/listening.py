"""An app that runs in real time behind the sandbox's AMQP door, on a thread of its own."""

import asyncio
from contextlib import contextmanager

from bustriage.sandbox.clock import WallClock
from bustriage.sandbox.host import Host
from tests.support.bus import door_in_thread


@contextmanager
def listening(app, monkeypatch, *, running=True):
    host = Host(app, clock=WallClock())
    with door_in_thread(host.broker) as door:
        monkeypatch.setenv("ServiceBus", door.connection_string)
        serving = door.call(lambda: asyncio.create_task(host.serve() if running else asyncio.sleep(0)))
        yield host, door
        door.call(serving.cancel)
