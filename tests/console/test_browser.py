"""An on-call engineer's night in a real browser, on `make demo-console`'s app and messages."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from tests.support import ROOT, cli
from tests.support.browser import STILL, chromium, running_console
from tests.support.bus import require_proton

pytestmark = pytest.mark.xdist_group("browser-demo")

FILES = "files/extractor-accepted-file"
PATIENCE = 120_000


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(browser):
    require_proton()
    with running_console(sys.executable, "-m", "demo", "--console", "--no-browser", cwd=ROOT) as console:
        yield console


@pytest.fixture
def page(browser, demo):
    with browser.new_page(**STILL) as page:
        page.goto(demo.url)
        yield page


@pytest.fixture
def listed(demo, tmp_path, monkeypatch):
    """How many messages a command finds, without the console's help."""
    monkeypatch.setenv("ServiceBus", re.search(r"ServiceBus='(.+)'", demo.output)[1])

    def count(queue, *filters):
        result = cli(queue, "list", FILES, *filters, "--json", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return len(json.loads(result.stdout))

    return count


def confirm(page, name):
    page.get_by_role("button", name="Show plan").click()
    page.get_by_role("button", name=name).click()


def expect_progress(page, pattern):
    expect(page.get_by_role("region", name="Progress")).to_contain_text(re.compile(pattern), timeout=PATIENCE)


def test_canaries_that_fail_again_hold_back_their_group(page, listed):
    page.get_by_role("link", name="PERMANENT_AUTHORIZATION").click()
    page.get_by_role("link", name="Resubmit", exact=True).click()
    confirm(page, "Resubmit 46 messages")
    expect_progress(page, r"Failed again\s*3\D")
    expect_progress(page, "43 were not moved")
    assert listed("dlq", "--category", "PERMANENT_AUTHORIZATION") == 46


def test_a_repaired_group_completes(page, listed):
    page.get_by_role("link", name="PERMANENT_NOT_FOUND").click()
    page.get_by_role("link", name="Resubmit", exact=True).click()
    page.get_by_role("textbox", name="Repairs").fill("body.container=files")
    confirm(page, "Resubmit 120 messages")
    expect_progress(page, "Finished")
    expect_progress(page, r"Cleared\s*120\D")
    expect(page.get_by_role("main")).to_contain_text("--set body.container=files")
    assert listed("dlq", "--category", "PERMANENT_NOT_FOUND") == 0


def test_a_released_backlog_drains(page, listed):
    page.get_by_role("link", name="TRANSIENT_SERVICE").click()
    page.get_by_role("link", name="Release", exact=True).click()
    confirm(page, re.compile(r"Release \d\d messages"))
    # On its way to 80 the count passes 79, with one message still to go.
    expect_progress(page, "Finished")
    expect_progress(page, r"Cleared\s*(79|80)\D")
    assert listed("retries", "--category", "TRANSIENT_SERVICE") == 0
    assert listed("dlq", "--where", "body.applicationId=claims") == 0
