"""The tutorial's files, commands and buttons, taken from the page. test_install.py covers installing."""

import html
import re
import shlex

import httpx
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.support.browser import running_console
from tests.support.console import links, words
from tests.support.docs import activated, blocks, listening_app, shell, text_of, write_examples

TUTORIAL = "docs/tutorial.md"


def commands(having):
    return next(block for block in blocks(TUTORIAL, "sh") if having in block)


def showing(client, url, text):
    for attempt in Retrying(stop=stop_after_delay(30), wait=wait_fixed(0.1), reraise=True):
        with attempt:
            page = client.get(url)
            assert text in words(page.text)
    return page


def press(client, page, label, **typed):
    """Submits the form of a button that the tutorial names."""
    assert f"**{label}**" in text_of(TUTORIAL)
    form = next(form for form in re.findall(r"<form.*?</form>", page.text, re.DOTALL) if label in form)
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
    button = dict(re.findall(rf'name="(\w+)" value="(\w+)">{label}', form))
    target = html.unescape(re.search(r' action="([^"]*)"', form)[1])
    return client.post(target, data=hidden | button | typed).raise_for_status()


def repair_the_lamp(console):
    headers = {"Origin": console.origin}
    with httpx.Client(base_url=console.origin, headers=headers, follow_redirects=True) as client:
        client.get(console.url)
        overview = showing(client, "/", "PERMANENT_VALIDATION")
        handler = showing(client, links(overview.text, "/handler")[0], "1 dead letter")
        page = showing(client, links(handler.text, "/message")[0], "New body")
        body = html.unescape(re.search(r"<textarea.*?>\n(.*?)</textarea>", page.text, re.DOTALL)[1])
        for label in ("Show diff", "Resubmit with this body"):
            page = press(client, page, label, body=body.replace('"qty"', '"quantity"'))
        page = press(client, page, "Show plan")
        press(client, showing(client, page.url, "Plan:"), "Resubmit 1 message")
        showing(client, page.url, "Cleared 1")


@pytest.fixture
def first_run(tmp_path):
    write_examples(tmp_path, TUTORIAL)
    return shell(commands("cat > orders.jsonl"), tmp_path)


def test_the_first_run_prints_what_the_page_shows(first_run):
    # Lines of one instant come in another order on Python 3.11, which starts no task at once.
    printed, shown = (text.strip().splitlines() for text in (first_run, blocks(TUTORIAL, "text")[0]))
    assert sorted(map(str.split, printed)) == sorted(map(str.split, shown))


@pytest.mark.usefixtures("first_run")
def test_the_dead_letter_is_found_and_repaired(tmp_path):
    with listening_app(shlex.split(commands("--listen")), tmp_path) as (app, connection):
        assert any("Dead-lettered" in line for line in app.stdout)
        second_terminal = commands("dlq groups").removeprefix(". .venv/bin/activate\n")
        groups = shell(re.sub("PASTE[A-Z ]+", connection, second_terminal), tmp_path)
        assert "1  PERMANENT_VALIDATION" in groups
        start = shlex.split(commands("bustriage console"))
        with running_console(*start, cwd=tmp_path, **activated() | {"ServiceBus": connection}) as console:
            repair_the_lamp(console)
        app.terminate()
        assert "Shipped 3 x lamp" in app.stdout.read()
