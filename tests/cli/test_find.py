"""`bustriage find`."""

import json
import os
import subprocess

import pytest

from tests.support import NODE_MODULES, ROOT, program, unavailable
from tests.support.operating import DAY, numbered

HOSTILE = [
    'a" or 1 == 1 //',
    "ends in \\",
    "x\n| take 1",
    "'; ```",
    "\x1b[2J\u202e\u2028",
    "é\xa0😀",
    "[bold]x",
]


@pytest.mark.parametrize("admin", [True, False])
def test_it_finds_dead_waiting_and_active_messages_and_takes_none(idle, admin, monkeypatch):
    order = {"order": "A-77"}
    idle.bury([numbered(0, order), numbered(1)])
    idle.call(idle.broker.send, "jobs.retry", numbered(2, order, scheduled_at=idle.broker.now() + DAY))
    idle.call(idle.broker.send, "jobs", numbered(3, order))
    if not admin:
        idle.listener.allows_admin = False
        monkeypatch.setenv("ServiceBus", idle.listener.connection_string + ";EntityPath=jobs")
    received = idle.broker.operations["receive"]
    found = idle.run("find --json", " a-77 ").json
    expected = {("dead", "m0"), ("active", "m3"), *[("waiting", "m2")] * admin}
    assert {(row["state"], row["messageId"]) for row in found["matches"]} == expected
    assert (found["query"], idle.broker.operations["receive"]) == (None, received)


def test_it_searches_every_handler_and_by_idempotency_key(idle):
    idle.add_queue("mail")
    idle.bury([numbered(7)], "mail")
    idle.schedule(3)
    assert idle.run("find m7").stdout.split()[:2] == ["dead", "mail"]
    assert "Found 1 in 4 messages." in idle.run("find key-2").stdout


def test_it_reads_no_more_than_its_bound_and_says_what_it_left(idle):
    idle.bury(200)
    idle.schedule(5)
    result = idle.run("find m100 --most 50 --json", code=1).json
    assert (result["read"], idle.broker.operations["peeked message"] < 65) == (50, True)
    (note,) = result["notes"]
    assert "45 dead messages were read in 'jobs', of the 200" in note


def test_active_messages_in_sessions_are_searched(idle):
    idle.add_queue("ordered", sessions=True)
    idle.call(idle.broker.send, "ordered", numbered(1, session_id="s"))
    assert [match["state"] for match in idle.run("find m1 --json").json["matches"]] == ["active"]


def test_an_empty_text_is_refused_without_naming_a_flag(idle):
    problem = idle.run("find", " ", code=2).stderr
    assert ("empty" in problem, "--" in problem) == (True, False)


def test_microsofts_parser_accepts_the_query_whatever_the_text(idle):
    if not (NODE_MODULES / "@kusto").exists():
        unavailable("@kusto/language-service-next")
    queries = {text: idle.run("find", text, code=1).stdout.partition("\n\n")[2] for text in HOSTILE}
    for query in queries.values():
        assert [line.split()[:2][-1] for line in query.splitlines()] == [
            "AppTraces",
            "where",
            "project",
            "order",
        ]
    assert 'contains "a\\" or 1 == 1 //" or' in queries[HOSTILE[0]]
    output = subprocess.check_output(
        [program("node"), ROOT / "tests/infra/check_kql.js"],
        input=json.dumps({**queries, "control": 'AppTraces | where Message contains "a"b"'}),
        text=True,
        env={**os.environ, "NODE_PATH": str(NODE_MODULES)},
    )
    assert list(json.loads(output)) == ["control"], output
