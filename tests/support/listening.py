"""An app that runs in real time behind the sandbox's AMQP listener, on a thread of its own."""

import asyncio
from contextlib import contextmanager

from bustriage.sandbox.clock import WallClock
from bustriage.sandbox.host import Host
from tests.support.bus import listener_in_thread


@contextmanager
def listening(app, monkeypatch, *, running=True, instances=1):
    host = Host(app, clock=WallClock(), instances=instances)
    with listener_in_thread(host.broker) as listener:
        monkeypatch.setenv("ServiceBus", listener.connection_string)
        serving = listener.call(lambda: asyncio.create_task(host.serve() if running else asyncio.sleep(0)))
        try:
            yield host, listener
        finally:
            listener.call(serving.cancel)
