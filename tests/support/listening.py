"""An app that runs in real time behind the sandbox's AMQP listener, on a thread of its own."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

from bustriage.sandbox.clock import WallClock
from bustriage.sandbox.host import Host
from tests.support.bus import listener_in_thread


def open_links_without_pauses(monkeypatch):
    """The SDK sleeps for 50 ms after each step of opening a link, which is most of a command's time here."""
    hurried = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(0)})
    for kind in "sender", "receiver":
        monkeypatch.setattr(f"azure.servicebus.aio._servicebus_{kind}_async.asyncio", hurried)


@contextmanager
def listening(app, monkeypatch, *, running=True, instances=1):
    open_links_without_pauses(monkeypatch)
    host = Host(app, clock=WallClock(), instances=instances)
    with listener_in_thread(host.broker) as listener:
        monkeypatch.setenv("ServiceBus", listener.connection_string)
        serving = listener.call(lambda: asyncio.create_task(host.serve() if running else asyncio.sleep(0)))
        try:
            yield host, listener
        finally:
            listener.call(serving.cancel)
