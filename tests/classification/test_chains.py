"""Wrappers, groups, traps and hostile exceptions."""

import asyncio
import json
import os
import subprocess
import sys

import httpx
import pytest
import requests
import tenacity
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator

from bustriage import Category, Classification, MessageProcessingError, classify
from bustriage.classification import rules, search
from bustriage.classification.description import safe_stack
from tests.support import free_port, sandbox_for
from tests.support.expect import expect, failure


@pytest.fixture
def status(http):
    return lambda code: failure(requests.get(f"{http}/{code}").raise_for_status)


def caused(error, cause=None, context=None):
    error.__cause__, error.__context__ = cause, context or cause
    return error


def test_an_explicit_cause_decides_and_the_wrapper_keeps_its_words(status):
    expect(
        caused(RuntimeError("could not process job"), status(401)),
        "AUTHORIZATION",
        keeps=["process job", "401"],
    )
    expect(RuntimeError(status(503)), "SERVICE")


@pytest.mark.parametrize("handled", [404, 503])
def test_a_handled_error_is_not_blamed(status, handled):
    expect(caused(KeyError("default"), context=status(handled)), "UNCLASSIFIED")


def test_a_fallback_that_fails_after_a_handled_404(status):
    def fall_back():
        try:
            raise status(404)
        except requests.HTTPError:
            requests.get(f"http://127.0.0.1:{free_port()}")

    expect(fall_back, "NETWORK")


def test_a_stated_category_keeps_its_causes_retry_after(status):
    error = MessageProcessingError(Category.TRANSIENT_RESOURCE, "busy")
    assert expect(caused(error, status("404?Retry-After=5")), "RESOURCE", wait=5).metadata["status"] == 404


@pytest.mark.parametrize(
    ("statuses", "category", "wait"),
    [
        ([503], "SERVICE", None),
        ([400, 503], "SERVICE", None),
        ([400, 418], "UNCLASSIFIED", None),
        ([404, 400], "NOT_FOUND", None),
        (["429?Retry-After=1", "429?Retry-After=9"], "THROTTLING", 9),
    ],
)
def test_a_group_is_permanent_only_if_every_member_is(status, statuses, category, wait):
    async def fail(error):
        raise error

    async def run():
        async with asyncio.TaskGroup() as group:
            for code in statuses:
                group.create_task(fail(status(code)))

    expect(run, category, wait=wait)


def test_tenacity_reports_its_last_attempt(http):
    twice = {"stop": tenacity.stop_after_attempt(2)}
    expect(tenacity.retry(**twice)(lambda: requests.get(f"{http}/403").raise_for_status()), "AUTHORIZATION")
    expect(
        tenacity.retry(retry=tenacity.retry_if_result(lambda r: True), **twice)(
            lambda: requests.get(f"{http}/503")
        ),
        "SERVICE",
    )


@pytest.mark.parametrize(
    "trap",
    [
        ValueError("invalid timeout value"),
        lambda: json.JSONDecoder(timeout=1),
        lambda: subprocess.run(["sh", "-c", "exit 111", "--timeout=503"], check=True),
        RuntimeError("invoice 429 totals 503.00, expected 404.00"),
        RuntimeError("deadlock detected: connection refused"),
        FileNotFoundError(2, "No such file"),
        lambda: {}["PATH"],
    ],
)
def test_text_and_numbers_do_not_decide(trap):
    expect(trap, "UNCLASSIFIED")


def test_a_missing_setting():
    expect(lambda: os.environ["UNSET_CONNECTION"], "CONFIGURATION", keeps=["UNSET_CONNECTION"])


class Job(BaseModel):
    application_id: str
    owner: str = ""

    @field_validator("owner")
    @classmethod
    def known(cls, owner):
        raise ValueError(f"{owner} is not on the team")


def test_payload_errors_do_not_echo_the_payload():
    expect(lambda: Job(timeout="Private"), "VALIDATION", hides=["Private"], keeps=["application_id"])
    expect(
        lambda: Job(application_id="a", owner="Private"),
        "VALIDATION",
        hides=["Private"],
        keeps=["on the team"],
    )
    expect(lambda: Job.model_validate_json(b"{Private"), "MALFORMED", hides=["Private"])
    expect(b"\x8bPrivate".decode, "MALFORMED", hides=["Private"])
    inner = failure(lambda: Job(application_id="a", owner="Private"))
    expect(caused(RuntimeError(f"rejected: {inner}"), context=inner), "UNCLASSIFIED", hides=["Private"])


@pytest.mark.parametrize("parse", [json.loads, Job.model_validate_json])
@pytest.mark.parametrize(
    ("reply", "reason"),
    [(None, "PERMANENT_MALFORMED"), ("", "UNCLASSIFIED"), ("Bad Gateway", "UNCLASSIFIED")],
)
def test_only_the_messages_own_body_can_be_malformed(parse, reply, reason):
    def handler(body: str):
        parse(body if reply is None else reply)

    assert sandbox_for(handler).deliver("jobs", "{oops").dead_letter.reason == reason


class Hostile(Exception):
    def __getattribute__(self, name):
        raise RuntimeError(name)

    def __str__(self):
        raise RuntimeError


def test_hostile_attributes_and_cycles():
    assert classify(Hostile()).category == "UNCLASSIFIED"
    first, second = RuntimeError(), ConnectionResetError()
    expect(caused(first, caused(second, first)), "NETWORK")
    expect(caused(first, first), "UNCLASSIFIED")


def test_a_long_chain_and_a_wide_group_are_read_to_the_end():
    error = ConnectionResetError()
    for _ in range(10_000):
        error = caused(RuntimeError(), error)
    expect(error, "NETWORK")
    permanent = [httpx.UnsupportedProtocol("") for _ in range(10_000)]
    expect(ExceptionGroup("many", [*permanent, TimeoutError()]), "TIMEOUT")


def test_past_the_limits_nothing_is_called_permanent(monkeypatch):
    monkeypatch.setattr(search, "MAX_ERRORS", 50)
    expect(ExceptionGroup("many", [httpx.UnsupportedProtocol("") for _ in range(100)]), "UNCLASSIFIED")
    nested = httpx.UnsupportedProtocol("")
    for _ in range(2000):
        nested = ExceptionGroup("deep", [nested])
    assert classify(nested).category == "UNCLASSIFIED"


ATTRIBUTES = (
    "response status status_code code errno headers request args details reason orig sqlstate errors doc"
)
values = st.recursive(
    st.none() | st.integers() | st.floats() | st.binary() | st.text(st.characters(exclude_categories=())),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(ATTRIBUTES.split()), inner, max_size=3)
    ),
    max_leaves=6,
)


@st.composite
def impostors(draw):
    """Named like any class that a rule reads, with arbitrary contents."""
    module, _, name = draw(st.sampled_from(sorted(rules.table("RULES")))).rpartition(".")
    error = type(name, (Exception,), {"__module__": module})(*draw(st.lists(values, max_size=2)))
    vars(error).update(draw(st.dictionaries(st.sampled_from(ATTRIBUTES.split()), values, max_size=4)))
    return error


@given(
    st.recursive(
        impostors(),
        lambda e: (
            st.builds(caused, impostors(), e) | st.lists(e, min_size=1).map(lambda m: ExceptionGroup("", m))
        ),
        max_leaves=4,
    )
)
def test_no_exception_breaks_classify(error):
    result = classify(error)
    assert isinstance(result, Classification)
    assert result.error_type != "unknown"
    assert 0 < len(result.message.encode().decode()) <= 1000
    assert safe_stack(error).encode()


def test_classifying_imports_no_client_library():
    script = """
import sys, bustriage
before = set(sys.modules)
bustriage.classify(ConnectionResetError("https://a/?b=c"))
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["bustriage"]
