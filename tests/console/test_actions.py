"""Planning, confirming, stopping and watching, over HTTP."""

import asyncio
import gzip
import html
import json
import re
import shlex
from datetime import timedelta
from urllib.parse import parse_qsl

import pytest
from typer.testing import CliRunner

from bustriage.cli import connecting
from bustriage.cli.main import app
from bustriage.messages.message import REASON, Message
from bustriage.messages.properties import prefixed
from bustriage.operations.letters import export
from tests.support.bus import MovableBroker
from tests.support.console import links, visiting, words
from tests.support.operating import add_handler, bodies, bury

pytestmark = pytest.mark.anyio


@pytest.fixture
def broker(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return MovableBroker()


async def test_a_resubmit_runs_once_and_counts_only_the_fates_that_it_saw(broker, monkeypatch):
    jobs, retry = add_handler(broker, "jobs")
    bury(broker, jobs, b"a", b"b", b"c", b"d")
    async with visiting(broker, monkeypatch) as visitor:
        url, plan = await visitor.plan("handler=jobs", kind="resubmit")
        assert "Resubmit 4 messages" in plan and len(jobs.dead_letters) == 4
        await asyncio.gather(visitor.post(f"{url}/confirm"), visitor.post(f"{url}/confirm"))
        page = await visitor.showing(url, lambda page: "Waiting 4" in words(page))
        assert "Cleared 0" in words(page) and bodies(retry) == [b"a", b"b", b"c", b"d"]
        broker.complete(broker.receive(retry).lock_token)
        broker.complete(broker.receive(retry).lock_token)
        broker.dead_letter(broker.receive(retry).lock_token, {REASON: "StillBad"})
        page = words(await visitor.showing(url, lambda page: "Cleared 2" in words(page)))
        assert "Failed again 1" in page and "Waiting 1" in page and "StillBad" in page
        await visitor.post(f"{url}/confirm")
        assert url in await visitor.settled("/")
        assert (bodies(retry), bodies(retry.dead_letters)) == ([b"d"], [b"c"])


@pytest.mark.parametrize("by_closing", [False, True])
async def test_stopping_loses_nothing_and_leaves_nothing_locked(broker, monkeypatch, by_closing):
    jobs, retry = add_handler(broker, "jobs")
    bury(broker, jobs, b"a", b"b", b"c")
    async with visiting(broker, monkeypatch) as visitor:
        url, _ = await visitor.plan("handler=jobs", kind="resubmit", rate="0.01")
        other, _ = await visitor.plan("handler=jobs", kind="discard")
        await visitor.post(f"{url}/confirm")
        await visitor.showing(url, lambda page: "Sent 1 of 3" in page)
        assert "Another action is running" in (await visitor.client.get(other)).text
        await visitor.post(f"{other}/confirm")
        await (visitor.console.close() if by_closing else visitor.post(f"{url}/stop"))
        await visitor.showing(url, lambda page: "Stopped" in page)
        assert (bodies(retry), bodies(jobs.dead_letters)) == ([b"a"], [b"b", b"c"])
        assert broker.receive(jobs.dead_letters).message.body == b"b"


async def test_a_discard_saves_first_and_a_cancelled_plan_cannot_run(broker, monkeypatch, tmp_path):
    jobs, _ = add_handler(broker, "jobs")
    bury(broker, jobs, b"apple", b"pear")
    async with visiting(broker, monkeypatch) as visitor:
        cancelled, _ = await visitor.plan("handler=jobs", kind="discard")
        await visitor.post(f"{cancelled}/cancel")
        await visitor.post(f"{cancelled}/confirm")
        url, _ = await visitor.plan("handler=jobs&contains=pear", kind="discard")
        await visitor.post(f"{url}/confirm")
        page = await visitor.settled(url)
    (file,) = tmp_path.glob("*.jsonl")
    assert f"saved in {file}" in words(page)
    assert [letter.message.body for letter in export.read(file, pytest.fail)] == [b"pear"]
    assert bodies(jobs.dead_letters) == [b"apple"]


async def test_the_command_that_is_shown_makes_the_same_plan(broker, monkeypatch):
    jobs, _ = add_handler(broker, "jobs")
    bury(broker, jobs, *[b'{"who": "-it\'s $HOME", "n": 1}'] * 3, b'{"who": "other", "n": 1}')
    monkeypatch.setattr(connecting, "stop_on_sigterm", lambda: None)  # the command runs on a thread
    async with visiting(broker, monkeypatch) as visitor:
        query = "handler=jobs&contains=-it's $HOME&since=1h"
        _, plan = await visitor.plan(query, kind="resubmit", repairs="body.n=2\r\n\r\nbody.x=a; b", limit="2")
        command = shlex.split(html.unescape(re.search(r"<code>(bustriage .*?)</code>", plan)[1]))
        result = await asyncio.to_thread(CliRunner().invoke, app, [*command[1:], "--dry-run", "--json"])
        refused = await visitor.post("/action?handler=jobs", kind="resubmit", rate="nan", reason="kept")
    same = json.loads(result.stdout)
    assert same["matched"] == 2 and "Resubmit 2 messages" in plan and "1h" not in command
    assert same["diffs"][0]["diff"] == ["- body.n: 1", "+ body.n: 2", '+ body.x: "a; b"']
    assert all(line in words(plan) for line in same["diffs"][0]["diff"])
    assert refused.status_code == 400 and 'value="kept"' in refused.text


async def test_the_editor_shows_a_diff_and_keeps_the_wrapper(broker, monkeypatch):
    jobs, retry = add_handler(broker, "jobs")
    bury(broker, jobs, gzip.compress(b'{"n": 1}'), b"other")
    async with visiting(broker, monkeypatch) as visitor:
        message = links(await visitor.settled("/handler?handler=jobs"), "/message")[0]
        await visitor.post(message, body="{")
        assert "is not JSON" in await visitor.settled(message)
        saved = await visitor.post(message, body='{\r\n"n": 2}', then="resubmit")
        assert "- body.n: 1 + body.n: 2" in words(await visitor.settled(message))
        query = saved.headers["location"].partition("?")[2]
        url, _ = await visitor.plan(query, **dict(parse_qsl(query)))
        await visitor.post(f"{url}/confirm")
        await visitor.showing(url, lambda page: "Sent 1 of 1" in page)
        assert bodies(retry) == [(await visitor.client.get(f"{url}/body")).content]
        assert gzip.decompress(bodies(retry)[0]) == b'{"n": 2}'


async def test_a_release_brings_waiting_messages_back(broker, monkeypatch):
    _, retry = add_handler(broker, "jobs")
    async with visiting(broker, monkeypatch) as visitor:
        later = visitor.console.operations.clock.now() + timedelta(hours=1)
        for name, properties in (("own", prefixed(version=1, idempotencyKey="k")), ("foreign", {})):
            message = Message(body=b"late", message_id=name, properties=properties, scheduled_at=later)
            broker.send("jobs.retry", message)
        table = await visitor.settled("/handler?handler=jobs&state=waiting")
        assert "Due for its next attempt" in await visitor.settled(links(table, "/message")[0])
        url, plan = await visitor.plan("handler=jobs&state=waiting", kind="release")
        assert "bustriage retries release jobs" in plan
        await visitor.post(f"{url}/confirm")
        page = await visitor.showing(url, lambda page: "Waiting 1" in words(page) or "Finished" in page)
        assert "Cleared 0" in words(page) and "Not seen 1" in words(page)
        assert broker.receive(retry).message.body == b"late"
