"""Who the console answers, and how the command starts."""

import sys

import pytest
from typer.testing import CliRunner

from bustriage.cli.main import app
from tests.support.bus import MovableBroker
from tests.support.console import ORIGIN, links, visiting, words
from tests.support.operating import add_handler, bury

pytestmark = pytest.mark.anyio


async def test_the_token_is_exchanged_for_a_cookie_and_nothing_answers_without_it(monkeypatch):
    async with visiting(MovableBroker(), monkeypatch) as visitor:
        client = visitor.client
        client.cookies.clear()
        for url in (
            "/",
            "/static/console.css",
            "/handler?handler=jobs",
            "/?token=wrong",
            "/?token=é",
            "/?token=",
        ):
            assert (await client.get(url)).status_code == 403
        response = await client.get(visitor.guard.url)
        cookie = response.headers["set-cookie"]
        assert (response.status_code, response.headers["location"]) == (303, "/")
        assert cookie.startswith("bustriage-8123=") and "HttpOnly" in cookie and "SameSite=strict" in cookie
        for url, status in (("/static/console.css", 200), ("/nowhere", 404), ("/?token=wrong", 403)):
            response = await client.get(url)
            assert (response.status_code, response.headers["cache-control"]) == (status, "no-store")
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert "unsafe" not in response.headers["content-security-policy"]


async def test_other_hosts_origins_and_forms_are_refused(monkeypatch):
    async with visiting(MovableBroker(), monkeypatch) as visitor:
        client, form = visitor.client, {"csrf": visitor.guard.csrf}
        for headers in (
            {"Host": "rebound.example:8123"},
            {"Host": "127.0.0.1:8124"},
            {"Origin": "http://127.0.0.1:8124"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert (await client.get("/", headers=headers)).status_code == 403
        for headers in ({}, {"Origin": "null"}, {"Origin": "http://other.example"}):
            assert (await client.post("/refresh", data=form, headers=headers)).status_code == 403
        assert (await visitor.post("/refresh", csrf="wrong")).status_code == 403
        assert (await visitor.post("/refresh", more="x" * 5_000_000)).status_code == 413
        assert (await client.get("/action/any/confirm")).status_code == 405
        assert (await client.post("/refresh", data=form, headers={"Origin": ORIGIN})).status_code == 303


async def test_read_only_has_no_actions_on_its_pages_or_its_server(monkeypatch):
    broker = MovableBroker()
    bury(broker, add_handler(broker, "jobs")[0], b"{}")
    async with visiting(broker, monkeypatch, read_only=True) as visitor:
        table = await visitor.settled("/handler?handler=jobs")
        message = await visitor.settled(links(table, "/message")[0])
        assert "/action" not in table + message and "<textarea" not in message
        for url in ("/action?handler=jobs", "/action/any/confirm", "/message?handler=jobs"):
            response = await visitor.post(url, kind="discard")
            assert response.status_code == 403 and "read-only" in words(response.text)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    result = CliRunner().invoke(app, ["console"])
    assert result.exit_code == 2 and "pip install '.[console]'" in result.output
