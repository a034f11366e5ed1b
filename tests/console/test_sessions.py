import asyncio
from contextlib import ExitStack
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from bustriage.operations.changes.asking import Asking
from bustriage.operations.checks.sessions import SessionList
from bustriage.operations.problems import OperationError, Remedy
from tests.support.bank import Bank
from tests.support.console import links, visiting_at, words

pytestmark = pytest.mark.anyio


async def test_a_held_session_is_found_from_the_overview_and_resumed_with_a_skip(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        bank = Bank(stack, monkeypatch)
        bank.broken = {2}
        bank.feed(4)
        async with visiting_at(bank.listener, monkeypatch) as visitor:
            overview = await visitor.showing("/", lambda page: "a is held, with 2 behind" in words(page))
            listed = await visitor.settled(links(overview, "/sessions")[0])
            assert "Message m2: PERMANENT_VALIDATION" in words(listed)
            assert (
                "Skip the message that failed" in (await visitor.client.get(links(listed, "/action")[0])).text
            )
            url, plan = await visitor.plan("handler=jobs", kind="resume", session="a", skip="true")
            assert "bustriage sessions resume jobs --skip --session a" in plan
            await visitor.post(f"{url}/confirm")
            done = await visitor.saying(url, "Resumed 1 of 1 session")
            assert "Cleared 2" in done and "The message that failed is saved in" in done
            # Sent again, it would take effect out of its order.
            assert "can send them back" not in done
        assert bank.applied == {"a": [1, 3, 4]}


async def test_a_resume_that_sent_everything_but_had_no_answer_can_go_on(monkeypatch):
    async def no_answer(asking, deadline, answered=Asking.answered):
        if not asking._job.tally.moved:
            return await answered(asking, deadline)
        raise OperationError("No answer came", Remedy.DO_THE_REST)

    with ExitStack() as stack:
        bank = Bank(stack, monkeypatch)
        bank.broken = {1}
        bank.feed(2)
        monkeypatch.setattr(Asking, "answered", no_answer)
        async with visiting_at(bank.listener, monkeypatch) as visitor:
            url = await visitor.carry_out("handler=jobs", kind="resume", session="a")
            page = await visitor.showing(url, lambda page: "Ended early" in page)
    assert "Sent 2 of 2" in words(page) and ">Do the rest</a>" in page


async def test_without_its_script_the_page_shows_a_slow_reading_once_it_ends(monkeypatch):
    may_end, readings = asyncio.Event(), []

    async def read(listed, namespace):
        readings.append(listed)
        await may_end.wait()

    monkeypatch.setattr(SessionList, "read", read)
    with ExitStack() as stack:
        async with visiting_at(Bank(stack, monkeypatch).listener, monkeypatch) as visitor:
            monkeypatch.setattr(visitor.console.operations.clock, "now", Mock(return_value=datetime.now(UTC)))
            url = "/sessions?handler=jobs"
            assert "Reading the queues" in (await visitor.client.get(url)).text
            may_end.set()
            await visitor.console.sessions["jobs"][1]
            assert ("Read at" in (await visitor.client.get(url)).text, len(readings)) == (True, 1)
            await visitor.client.get(url)
            assert len(readings) == 2
