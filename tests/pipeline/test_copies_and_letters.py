import json
from base64 import b64encode
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

import azure.functions as func
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bustriage import Category, Context, MessageProcessingError, Policy, PollAgain, Triage
from bustriage.testing import Sandbox
from tests.support import outage, raising, sandbox_for
from tests.support.rig import rig_for

START = datetime(2030, 1, 1, tzinfo=UTC)
SYSTEM = {
    "content_type": "application/x-raw",
    "correlation_id": "c",
    "subject": "s",
    "to": "t",
    "reply_to": "r",
    "reply_to_session_id": "rs",
    "partition_key": "p",
}
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def first_copy(sandbox):
    sandbox.run(timedelta(0))
    (copy,) = sandbox.waiting("jobs.retry")
    return copy


def test_a_copy_keeps_body_properties_trace_and_expiry():
    sandbox, body = sandbox_for(raising(outage())), bytes(range(256))
    properties = {"tenant": "t1", "size": 3, "urgent": True, "Diagnostic-Id": TRACE}
    expiry = sandbox.now + timedelta(hours=3)
    sandbox.send(
        "jobs", body, properties=properties, message_id="m1", time_to_live=timedelta(hours=3), **SYSTEM
    )
    sandbox.run(timedelta(minutes=10))
    (copy,) = sandbox.waiting("jobs.retry")
    assert copy.properties["bustriage.attempts"] > 2
    assert copy.body == body
    assert {name: getattr(copy, name) for name in SYSTEM} == SYSTEM
    assert properties.items() <= copy.properties.items()
    assert abs(copy.scheduled_at + copy.time_to_live - expiry) <= timedelta(seconds=1)


def test_context_is_stable_across_retries_and_differs_between_messages():
    seen = []

    def handler(body: str, ctx: Context):
        seen.append((body, ctx.message_id, ctx.idempotency_key, tuple(ctx.properties)))
        if ctx.attempt < 3:
            raise outage()

    sandbox = sandbox_for(handler)
    for body in "ab":
        sandbox.send("jobs", body, message_id="reused", properties={"tenant": "t"})
    assert [result.attempts for result in sandbox.run()] == [3, 3]
    first, second = sorted(set(seen))
    assert (first[1], first[3]) == (second[1], second[3]) == ("reused", ("tenant",))
    assert first[2] != second[2]


def test_forwarded_retry_properties_spend_no_attempts_elsewhere():
    sandbox = sandbox_for(raising(outage()))
    sandbox.send("jobs", "x", message_id="upstream")
    forwarded = {**first_copy(sandbox).properties, "bustriage.attempts": 9}
    app, seen = func.FunctionApp(), []

    @Triage(app).queue("billing")
    def bill(body: str, ctx: Context):
        seen.append((ctx.attempt, ctx.message_id, ctx.idempotency_key))
        raise outage()

    assert Sandbox(app).deliver("billing", "x", properties=forwarded, message_id="own").attempts == 10
    assert seen[0][:2] == (1, "own")
    assert seen[0][2] != forwarded["bustriage.idempotencyKey"]


@pytest.mark.parametrize("queue", ["jobs", "jobs.retry"])
def test_a_dead_letter_sent_back_by_hand_starts_again_with_its_key(queue):
    sandbox = sandbox_for(raising(outage()))
    first = sandbox.deliver("jobs", "x").dead_letter
    again = sandbox.deliver(queue, "x", properties=first.properties)
    assert [record.attempt for record in again.records] == list(range(1, 11))
    assert again.records[0].idempotency_key == first.properties["bustriage.idempotencyKey"]


def test_a_dead_letter_tells_the_whole_story():
    def handler(body: bytes, ctx: Context):
        ctx.annotate(fileId="f1")
        raise ConnectionResetError(f"reset {ctx.attempt}")

    sandbox = sandbox_for(handler, policy=Policy(max_attempts=30))
    start = sandbox.now
    letter = sandbox.deliver("jobs", b"\xff raw", message_id="m1").dead_letter
    told = {name.removeprefix("bustriage."): value for name, value in letter.properties.items()}
    assert (letter.reason, letter.description, letter.body) == (
        "TRANSIENT_NETWORK",
        "[Attempt 30] reset 30",
        b"\xff raw",
    )
    assert (
        told.items()
        >= {
            "version": 1,
            "category": "TRANSIENT_NETWORK",
            "rule": "type:builtins.ConnectionError",
            "errorType": "ConnectionResetError",
            "attempts": 30,
            "originalMessageId": "m1",
            "source": "jobs",
            "stopReason": "attempts-exhausted",
            "metadata": '{"fileId":"f1"}',
        }.items()
    )
    assert datetime.fromisoformat(told["firstFailureAt"]) == start
    assert [(row["attempt"], row["error"]) for row in json.loads(told["history"])] == [
        (attempt, f"reset {attempt}") for attempt in (1, *range(22, 31))
    ]


@settings(max_examples=40)
@given(
    text=st.text(st.characters(exclude_categories=()), min_size=1, max_size=5),
    padding=st.sampled_from([0, 25_000, 31_000, 32_300]),
)
def test_a_dead_letter_always_fits(text, padding):
    metadata = {f"{text}{number}": text * 500 for number in range(100)}
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, text * 9000, metadata=metadata)
    result = sandbox_for(raising(error)).deliver("jobs", "x", properties=dict.fromkeys("ab", "x" * padding))
    assert result.dead_letter.reason == "PERMANENT_VALIDATION"
    assert len(result.dead_letter.description.encode("utf-16-le")) <= 2 * 4096
    assert padding > 31_000 or result.dead_letter.properties["bustriage.attempts"] == 1


def test_version_1_properties_are_read():
    seen = []
    sandbox = sandbox_for(lambda body, ctx: seen.append((ctx.attempt, ctx.message_id, ctx.idempotency_key)))
    stored = {
        "version": 1,
        "source": "jobs",
        "originalMessageId": "m1",
        "idempotencyKey": "k1",
        "attempts": 4,
    }
    assert sandbox.deliver(
        "jobs.retry", {}, properties={f"bustriage.{k}": v for k, v in stored.items()}
    ).completed
    assert seen == [(5, "m1", "k1")]


@pytest.mark.parametrize(("life", "fault"), [(300, 180), (60, 50), (3600, 3500)])
def test_a_fault_that_ends_within_the_time_to_live_dead_letters_nothing(life, fault):
    app = func.FunctionApp()

    @Triage(app).queue("jobs")
    async def job(body: str, ctx: Context):
        if ctx.delivered_at < START + timedelta(seconds=fault):
            raise outage()

    def outcome(seed):
        sandbox = Sandbox(app, seed=seed, start=START)
        return sandbox.deliver("jobs", "x", time_to_live=timedelta(seconds=life)).outcome

    assert Counter(map(outcome, range(50))) == {"completed": 50}


@pytest.mark.parametrize(
    ("marks", "later"),
    [
        ({"DeadLetterReason": "TTLExpiredException"}, timedelta(0)),
        ({"deadLetterErrorDescription": "expired"}, timedelta(0)),
        ({}, timedelta(days=8)),
    ],
)
@pytest.mark.parametrize("queue", ["jobs", "jobs.retry"])
def test_an_expired_copy_sent_back_by_hand_starts_afresh(queue, marks, later):
    sandbox = sandbox_for(raising(outage()))
    sandbox.send("jobs", "x")
    sandbox.run(timedelta(minutes=10))
    (copy,) = sandbox.waiting("jobs.retry")
    sandbox.run()
    sandbox.run(later)
    again = sandbox.deliver(queue, "x", properties={**copy.properties, **marks})
    assert [record.attempt for record in again.records] == list(range(1, 11))
    assert again.records[0].idempotency_key == copy.properties["bustriage.idempotencyKey"]


def limited_to(limit, handler):
    rig = rig_for(handler)
    for queue in map(rig.host.broker.entity, ("jobs", "jobs.retry")):
        queue.settings = replace(queue.settings, max_message_bytes=limit)
    return rig


@pytest.mark.parametrize("limit", [256 * 1024, 1024 * 1024])
@pytest.mark.parametrize("room", [200, 300, 600, 1500, 3000])
def test_a_body_near_the_limit_is_retried_with_real_delays(limit, room):
    seen = set()

    async def handler(body: bytes, ctx: Context):
        seen.add((len(body), ctx.message_id, ctx.idempotency_key, ctx.properties["tenant"]))
        raise outage()

    sandbox = limited_to(limit, handler)
    result = sandbox.deliver("jobs", bytes(limit - room), message_id="m1", properties={"tenant": "t"})
    assert [record.step for record in result.records] == ["RETRY"] * 9 + ["DEAD_LETTER"]
    assert sum(result.delays, timedelta(0)) >= timedelta(hours=6)
    assert (len(seen), result.dead_letter.reason) == (1, "TRANSIENT_SERVICE")


def test_a_body_near_the_limit_keeps_its_poll_state():
    def handler(body: bytes, ctx: Context):
        count = (ctx.poll_state or {}).get("count", 0)
        assert count == ctx.polls
        return PollAgain(timedelta(minutes=1), state={"count": count + 1}) if count < 3 else None

    result = limited_to(256 * 1024, handler).deliver("jobs", bytes(256 * 1024 - 250))
    assert [record.step for record in result.records] == ["POLL"] * 3 + ["COMPLETE"]


def test_a_body_that_leaves_no_room_for_a_copy_keeps_its_real_reason():
    letter = limited_to(256 * 1024, raising(outage())).deliver("jobs", bytes(256 * 1024 - 10)).dead_letter
    assert (letter.reason, len(letter.body)) == ("TRANSIENT_SERVICE", 256 * 1024 - 10)
    assert "the service is down" in letter.description


@pytest.mark.parametrize(
    ("body", "sizes"), [(1, [30_000]), (1, [20_000] * 3), (1, [1000] * 55), (236_000, [24_000])]
)
def test_binary_properties_that_would_not_fit_as_base64_are_retried(body, sizes):
    sent, seen = {f"p{number}": Random(number).randbytes(size) for number, size in enumerate(sizes)}, []

    def handler(body: bytes, ctx: Context):
        seen.append(dict(ctx.properties))
        raise outage()

    result = sandbox_for(handler).deliver("jobs", bytes(body), properties=sent)
    assert [record.step for record in result.records] == ["RETRY"] * 9 + ["DEAD_LETTER"]
    assert seen == [{name: b64encode(value).decode() for name, value in sent.items()}] * 10
    assert result.dead_letter.properties["bustriage.attempts"] == 10


def test_text_that_looks_like_base64_stays_text():
    sandbox = sandbox_for(raising(outage()))
    sandbox.send("jobs", "x", properties={"proof": "QUJD" * 8000})
    assert first_copy(sandbox).properties["proof"] == "QUJD" * 8000


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_other_kinds_of_bytes_are_binary_too(kind):
    seen = []
    sandbox = sandbox_for(lambda body, ctx: seen.append(ctx.properties["x"]))
    assert sandbox.deliver("jobs", {}, properties={"x": kind(b"\xff")}).completed
    assert seen == ["/w=="]


def test_property_names_may_be_bytes_as_the_sdk_gives_them():
    seen = []
    sandbox = sandbox_for(lambda body, ctx: seen.append(dict(ctx.properties)))
    assert sandbox.deliver("jobs", {}, properties={b"tenant": 7}).completed
    assert seen == [{"tenant": 7}]


@pytest.mark.parametrize("blobs", [[30_000], [15_000] * 2, [100] * 250])
def test_a_copy_of_a_crowded_message_keeps_text_as_text_and_bytes_as_bytes(blobs):
    sandbox = sandbox_for(raising(outage()))
    sent = {"proof": "QUJD" * 7500} | {f"p{number}": bytes(size) for number, size in enumerate(blobs)}
    sandbox.send("jobs", "x", properties=sent)
    assert first_copy(sandbox).properties.items() >= sent.items()


@pytest.mark.parametrize("sessions", [False, True])
def test_a_letter_with_many_binary_properties_has_its_details(sessions):
    sandbox, sent = (
        sandbox_for(raising(outage()), sessions=sessions),
        {f"p{n}": bytes(990) for n in range(50)},
    )
    letter = sandbox.deliver("jobs", "x", properties=sent, session_id="s").dead_letter
    assert (letter.reason, letter.properties["bustriage.category"]) == ("TRANSIENT_SERVICE",) * 2


@pytest.mark.parametrize("hangs", [False, True])
def test_a_message_whose_types_cannot_be_read_comes_again_and_is_then_copied_whole(hangs):
    rig, sent = rig_for(raising(outage())), {"blob": bytes(30_000)}

    async def peek(*args, **options):
        await rig.host.clock.sleep(timedelta(days=hangs))
        raise ConnectionResetError

    broken = SimpleNamespace(peek=peek)
    rig.host.intercept = lambda runtime, stored: (
        runtime if stored.failed_deliveries else replace(runtime, peeker=broken)
    )
    (result,) = rig.send("jobs", "x", properties=sent)
    rig.run(timedelta(minutes=2))
    assert [record.step for record in result.records][:2] == ["ABANDON", "RETRY"]
    assert "could not be peeked" in result.records[0].scheduling_error
    assert [each.message.properties["blob"] for each in rig.host.broker.entity("jobs.retry")] == [
        sent["blob"]
    ]


@pytest.mark.parametrize(
    ("body", "value"),
    [(100_000, "QUJD" * 5000), (250_000, "acme"), (1, "-" * 32_000)],
    ids=lambda v: str(v)[:8],
)
def test_a_message_with_room_or_without_base64_costs_no_peek(body, value):
    rig = rig_for(raising(outage()))
    assert rig.deliver("jobs", bytes(body), properties={"p": value}).attempts == 10
    assert rig.host.broker.operations["peek"] == 0
