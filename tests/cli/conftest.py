import signal
from contextlib import ExitStack
from functools import partial

import pytest

from tests.support.bank import Bank
from tests.support.operating import Desk


@pytest.fixture
def open_desk(monkeypatch, tmp_path):
    """Gives a `Desk` in an empty folder. The commands set signal handlers, which are put back."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    with ExitStack() as stack:
        yield lambda **options: Desk(stack, monkeypatch, **options)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def live(open_desk):
    return open_desk()


@pytest.fixture
def idle(open_desk):
    """The app's queues, with nothing that reads them."""
    return open_desk(running=False)


@pytest.fixture
def open_bank(open_desk, monkeypatch):
    with ExitStack() as stack:
        yield partial(Bank, stack, monkeypatch)
