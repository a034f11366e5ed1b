"""A reading holds each message once, and says what it missed."""

import csv
import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

import pytest

from bustriage import Policy
from bustriage.messages.message import Message
from bustriage.sandbox.entity import Refusal
from tests.support import outage
from tests.support.operating import DAY, invalid, numbered, numbers, throttled


def ids(desk, options):
    return [row["messageId"] for row in desk.run(f"dlq list jobs --json {options}").json]


def age(messages, by):
    for stored in messages:
        stored.enqueued_at -= by


def test_an_id_that_is_missing_and_a_limit_that_was_reached_are_named(idle):
    idle.bury(5)
    text = idle.run("dlq resubmit jobs --yes --message-id m1 --message-id typo").stdout
    assert ("None has the id 'typo'." in text, numbers(idle.retry)) == (True, [1])
    assert "stopped at the limit of 2, so there may be more" in idle.run("dlq groups jobs --limit 2").stdout


def test_json_has_the_same_keys_in_every_case_and_names_a_mistyped_field(idle):
    idle.bury(3)
    idle.schedule(1)
    assert "None has the field 'body.m'." in idle.run("dlq list jobs --json --where body.m=1").stderr
    commands = [
        "dlq resubmit jobs --where body.m=1",
        "dlq resubmit jobs --dry-run",
        "dlq resubmit jobs --limit 1 --set body.n=9",
        "dlq discard jobs",
        "dlq discard jobs",
        "retries release jobs",
    ]
    results = [idle.run(f"{command} --yes --json").json for command in commands]
    assert "None has the field 'body.m'." in results[0]["notes"]
    assert ([each["moved"] for each in results], len({tuple(each) for each in results})) == (
        [0, 0, 1, 2, 0, 1],
        1,
    )


def test_messages_that_are_retried_while_they_are_listed_appear_once(idle):
    def retry_some(start, limit):
        passed = [number for number in range(1, min(start, 500)) if idle.retry.get(number)]
        for stored in map(idle.retry.get, passed):
            idle.broker.cancel_scheduled(idle.retry, stored.sequence_number)
            idle.broker.send("jobs.retry", replace(stored.message, message_id=None))

    idle.schedule(1500)
    idle.before(idle.retry, "peek", retry_some)
    keys = [row["idempotencyKey"] for row in idle.run("retries list jobs --json").json]
    assert (len(keys), len(set(keys)), idle.broker.operations["peeked message"]) == (1500, 1500, 1999)


def test_letters_that_a_full_forwarding_target_left_at_home_are_counted(idle):
    errors = idle.add_queue("errors")
    idle.add_queue("mail", forward_dead_letters_to="errors")
    idle.bury(2, "mail")
    errors.refusal = Refusal.FULL
    idle.bury(3, "mail")
    (mail,) = idle.run("status mail --json", code=1).json
    assert (mail["dead"], mail["problems"][0].endswith("Is the target full?")) == (5, True)
    assert "'mail' has 3 messages in its own dead-letter queue" in idle.run("dlq groups mail").stdout


@pytest.mark.parametrize("fresh", [0, 50])
def test_scheduled_messages_in_front_do_not_hide_a_stall(idle, fresh):
    idle.schedule(5, "jobs")
    for n in range(100 + fresh):
        idle.call(idle.broker.send, "jobs", numbered(n))
    assert not idle.run("status --json").json[0]["stalled"]
    age(list(idle.jobs)[:105], timedelta(hours=1))
    assert idle.run("status --json").json[0]["stalled"]


@pytest.mark.parametrize(("scheduled", "stalled"), [(700, True), (2100, None)])
def test_a_stall_behind_many_scheduled_messages_is_found_or_said_to_be_unseen(idle, scheduled, stalled):
    idle.schedule(scheduled, "jobs")
    for n in range(600):
        idle.call(idle.broker.send, "jobs", numbered(n))
    age(list(idle.jobs)[: scheduled + 1], timedelta(hours=1))
    assert idle.run("status --json").json[0]["stalled"] is stalled
    assert ("was not seen in: jobs" in idle.run("status").stdout) is (stalled is None)


def test_groups_tell_null_from_a_missing_field(idle):
    idle.bury([numbered(1, {"tenant": None}), numbered(2), numbered(3)])
    groups = idle.run("dlq groups jobs --by body.tenant --json").json
    assert [(each["value"], each["count"]) for each in groups] == [(None, 2), ("null", 1)]


def test_a_stray_space_hides_no_match(idle):
    idle.bury([numbered(1, {"order": "A-77"})], reason="Bad order ")
    (group,) = idle.run("dlq groups jobs --json").json
    for options in (
        "--category 'Bad order'",
        "--category 'Bad order '",
        f"--fingerprint '{group['fingerprint']}'",
        "--contains ' A-77 '",
        "--message-id 'm1 '",
        "--where 'body.order=A-77 '",
    ):
        assert ids(idle, options) == ["m1"], options


def test_no_break_and_ideographic_spaces_are_kept(idle):
    name = "Zoë\xa0山田\u3000太郎"
    idle.bury([numbered(1, {"name": name})], description=f"Unknown {name}")
    (row,) = csv.DictReader(io.StringIO(idle.run("dlq list jobs --csv --column body.name").stdout))
    assert (row["body.name"], row["error"]) == (name, f"Unknown {name}")
    assert f'"name": "{name}"' in idle.run("dlq show jobs").stdout


def test_nan_in_a_new_body_is_named_with_its_place(idle):
    idle.bury(1)
    Path("body").write_text('{"note": "NaN",\n "n": NaN}')
    assert "it has NaN: line 2, column 7" in idle.run("dlq resubmit jobs --yes --body body", code=2).stderr
    assert (len(idle.dead), len(idle.retry)) == (1, 0)


def test_replays_reset_neither_the_first_enqueue_time_nor_their_count(live):
    live.bury([numbered(0)])
    age(live.dead, 40 * DAY)
    live.bury([numbered(1)])
    for options in ("", "--message-id m0"):
        live.run(f"dlq resubmit jobs --yes {options}")
        live.settle()
    assert (sorted(live.calls), ids(live, "--until 30d")) == ([0, 0, 1], [])
    assert ids(live, "--min-resubmits 2") == ["m0"]
    assert ids(live, "--max-resubmits 1") == ids(live, "--enqueued-since 30d") == ["m1"]
    live.run("dlq discard jobs --yes --enqueued-until 30d")
    assert numbers(live.dead) == [1]


def test_unequal_matches_only_messages_that_have_the_field(idle):
    idle.bury([numbered(0, {"to": "a"}), numbered(1, {"to": "b"}), numbered(2)])
    assert ids(idle, "--where body.to!=a") == ids(idle, "--where 'body.to != a'") == ["m1"]


def test_groups_split_by_a_field(idle):
    idle.bury([numbered(n, {"to": to} if to else {}) for n, to in enumerate(["a", "b", "a", "a", "b", None])])
    groups = idle.run("dlq groups jobs --by body.to --json").json
    assert [(group["value"], group["count"]) for group in groups] == [('"a"', 3), ('"b"', 2), (None, 1)]
    assert "body.to: (none)" in idle.run("dlq groups jobs --by body.to").stdout


def test_setting_the_subject_and_properties_keeps_their_amqp_types(idle):
    import proton

    def typed(small, large, ratio, flag, number, text):
        return {
            "small": proton.int32(small),
            "large": large,
            "ratio": proton.float32(ratio),
            "flag": flag,
            "id": UUID(int=number),
            "text": text,
            "symbol": proton.symbol(text),
            "binary": text.encode(),
            "other": proton.ubyte(3),
        }

    idle.bury([Message(body=b"\xff", subject="old", properties=typed(1, 1, 0.5, True, 1, "a"))])
    for wrong in ("small=x", "small=1.5", "small=3000000000", "other=-1", "id=7"):
        result = idle.run(f"dlq resubmit jobs --dry-run --set properties.{wrong}", code=1)
        assert "Cannot set" in result.stderr
    values = f"small=2 large=3 ratio=4 flag=false id={UUID(int=5)} text=6 symbol=6 binary=Ng==".split()
    idle.run("dlq resubmit jobs --yes --set system.subject=12", *(f"--set=properties.{v}" for v in values))
    (sent,) = (stored.message for stored in idle.retry)
    expected = typed(2, 3, 4, False, 5, "6")
    assert (sent.subject, sent.body) == ("12", b"\xff")
    assert [(type(v), v) for v in map(sent.properties.get, expected)] == [
        (type(v), v) for v in expected.values()
    ]


def test_a_waiting_message_shows_its_whole_error(live):
    error = "The warehouse is busy with other orders. " * 10 + "Come back later"
    live.fault = lambda body: throttled(body, error)
    live.feed(1)
    text = live.run("retries show jobs").stdout
    assert (text.count(error), "Due for its next attempt" in text) == (2, True)


@pytest.mark.parametrize(("attempts", "kept"), [(10, range(1, 11)), (12, [1, "gap", *range(4, 13)])])
def test_the_timeline_has_ten_attempts_any_gap_and_the_edit(open_desk, attempts, kept):
    soon = timedelta(milliseconds=1)
    desk = open_desk(policy=Policy.hot(max_attempts=attempts, base_delay=soon, max_delay=soon))
    desk.fault = lambda body: outage()
    desk.call(desk.broker.send, "jobs", numbered(0))
    desk.settle(lambda: len(desk.retry.dead_letters))
    desk.fault = invalid
    desk.run("dlq resubmit jobs --yes --set body.n=1 --by ann --reason typo")
    desk.settle()
    events = desk.run("dlq show jobs --json").json["timeline"]
    steps = [int(each["text"].split()[1]) if each["kind"] == "attempt" else each["kind"] for each in events]
    assert (steps, len(desk.calls)) == (["enqueued", *kept, "resubmit", 1, "dead-letter"], attempts + 1)
    text = desk.run("dlq show jobs").stdout
    assert "Resubmitted by ann, with a change to body.n: typo" in text
    assert ("Attempts with no details kept: 2" in text) == (attempts == 12)


@pytest.mark.parametrize("admin", [True, False])
@pytest.mark.xdist_group("partitioned")
def test_partitioned_dead_letters_are_listed_resubmitted_and_discarded(idle, admin):
    wide, retry = idle.add_queue("wide", partitioned=True), idle.add_queue("wide.retry", partitioned=True)
    idle.bury([numbered(n, {"odd": n % 2}) for n in range(40)], "wide")
    idle.listener.allows_admin = admin
    listed = idle.run("dlq list wide --json")
    assert sorted(row["messageId"] for row in listed.json) == sorted(f"m{n}" for n in range(40))
    assert ("there may be more" in listed.stderr) != admin
    assert "Sent 20 of 20." in idle.run("dlq resubmit wide --yes --where body.odd=1").stdout
    assert (numbers(retry), numbers(wide.dead_letters)) == (list(range(1, 40, 2)), list(range(0, 40, 2)))
    assert not any(stored.lock_token for stored in wide.dead_letters)
    assert "Discarded 20 of 20." in idle.run("dlq discard wide --yes -o saved").stdout
    assert (len(wide.dead_letters), len(Path("saved").read_text().splitlines())) == (0, 20)


def test_a_partitioned_total_below_the_brokers_count_is_noted(idle):
    wide = idle.add_queue("wide", partitioned=True)
    idle.bury(10, "wide")
    idle.call(idle.broker.receive, wide.dead_letters)
    assert "9 dead messages were read in 'wide', of the 10" in idle.run("dlq list wide").stderr


@pytest.mark.parametrize("size", [31_750, 32_200, 32_550])
def test_a_retried_message_with_nearly_full_properties_keeps_its_id_and_key(open_desk, size):
    desk, errors = open_desk(), [invalid, throttled]
    desk.fault = lambda body: errors.pop()(body)
    desk.call(desk.broker.send, "jobs", numbered(0, properties=dict.fromkeys("ab", "-" * size)))
    desk.settle()
    (waiting,) = desk.run("retries list jobs --json").json
    desk.run("retries release jobs --yes")
    desk.settle()
    (letter,) = desk.run("dlq list jobs --message-id m0 --json").json
    assert (letter["idempotencyKey"], letter["category"]) == (
        waiting["idempotencyKey"],
        "PERMANENT_VALIDATION",
    )


def test_a_binary_property_is_also_found_by_the_base64_that_its_handler_saw(idle):
    idle.bury(
        [numbered(0, properties={"proof": b"\xff\xfeproof"}), numbered(1, properties={"proof": "other"})]
    )
    filters = {
        "--where properties.proof=//5wcm9vZg==": "m0",
        "--where properties.proof!=//5wcm9vZg==": "m1",
        "--contains 5wcm9v": "m0",
    }
    for options, wanted in filters.items():
        found = idle.run(f"dlq list jobs --json {options}").json
        assert [each["messageId"] for each in found] == [wanted]


@pytest.mark.parametrize("proof", [b"\xff\xfeproof", "//5wcm9vZg=="], ids=["as sent", "as a copy has it"])
def test_commands_take_and_show_a_binary_property_as_its_handler_sees_it(idle, proof):
    idle.bury([numbered(0, properties={"proof": proof})])
    exact = """--where 'properties.proof:="//5wcm9vZg=="'"""
    (row,) = idle.run(f"dlq list jobs --json {exact} --column properties.proof").json
    assert row["properties.proof"] == "//5wcm9vZg=="
    assert "//5wcm9vZg==" in idle.run("dlq groups jobs --by properties.proof").stdout
    plan = idle.run("dlq resubmit jobs --yes --set properties.proof=/wAB").stdout
    assert '- properties.proof: "//5wcm9vZg=="' in plan
    assert '+ properties.proof: "/wAB"' in plan
    (copy,) = idle.retry
    assert copy.message.properties["proof"] == (b"\xff\x00\x01" if isinstance(proof, bytes) else "/wAB")


@pytest.mark.parametrize("value", ["hello", "QUJ=", "QU JD", "é"])
def test_a_binary_property_is_set_only_to_base64_that_its_handler_would_see_again(idle, value):
    idle.bury([numbered(0, properties={"proof": b"old"})])
    result = idle.run(f"dlq resubmit jobs --yes --set 'properties.proof={value}'", code=1)
    assert "Give base64" in " ".join((result.stdout + result.stderr).split())
    assert (len(idle.retry), len(idle.jobs.dead_letters)) == (0, 1)


@pytest.mark.parametrize("size", [31_500, 32_200, 32_400])
def test_a_crowded_message_that_dies_again_is_not_reported_as_cleared(live, size):
    live.call(live.broker.send, "jobs", numbered(0, properties=dict.fromkeys("ab", "-" * size)))
    live.settle()
    assert "0 cleared, 1 failed again" in live.run("dlq resubmit jobs --yes --wait", code=1).stdout


def test_a_resubmit_never_takes_the_room_that_a_reason_needs(live):
    sizes = range(32_380, 32_560, 12)
    for number, size in enumerate(sizes):
        live.call(live.broker.send, "jobs", numbered(number, properties=dict.fromkeys("ab", "-" * size)))
    live.settle()
    assert "cannot take a message this large" in live.run("dlq resubmit jobs --yes", code=1).stderr
    live.settle()
    assert len(live.retry.dead_letters)
    reasons = [each["category"] for each in live.run("dlq list jobs --json").json]
    assert reasons == ["PERMANENT_VALIDATION"] * len(sizes)


AT = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
AS_DOTNET = 639029198450000000


def as_sent(value):
    """.NET sends a TimeSpan in tenths of a microsecond, and a DateTimeOffset in those since the year 1."""
    import proton

    if isinstance(value, timedelta):
        return proton.Described(
            proton.symbol("com.microsoft:timespan"), value // timedelta(microseconds=1) * 10
        )
    if isinstance(value, float):
        return proton.float32(value)
    is_offset = isinstance(value, int)
    return proton.Described(proton.symbol("com.microsoft:datetime-offset"), value) if is_offset else value


@pytest.mark.parametrize(
    ("stored", "in_a_copy", "written"),
    [
        (b"ABC", "QUJD", "QUJD"),
        (0.1, 0.1, "0.1"),
        (timedelta(seconds=90), "00:01:30", "00:01:30"),
        (-timedelta(days=1, milliseconds=5), "-1.00:00:00.0050000", "-1.00:00:00.0050000"),
        (UUID(int=10), str(UUID(int=10)), str(UUID(int=10)).upper()),
        (AT, "2026-01-02T03:04:05Z", "2026-01-02T05:04:05+02:00"),
        (AS_DOTNET, "2026-01-02T03:04:05+00:00", "2026-01-02T03:04:05Z"),
    ],
)
def test_a_filter_treats_a_property_alike_before_and_after_a_retry(idle, stored, in_a_copy, written):
    idle.bury(
        [
            numbered(n, properties={"x": value})
            for n, value in enumerate((as_sent(stored), in_a_copy, "other"))
        ]
    )
    for sign, wanted in ("=", ["m0", "m1"]), ("!=", ["m2"]):
        found = idle.run(f"dlq list jobs --json --where properties.x{sign}{written}").json
        assert sorted(each["messageId"] for each in found) == wanted


@pytest.mark.parametrize("stored", [AT, AS_DOTNET], ids=["timestamp", "DateTimeOffset"])
def test_a_time_property_is_shown_and_set_as_a_time(idle, stored):
    idle.bury([numbered(0, properties={"x": as_sent(stored)})])
    (row,) = idle.run("dlq list jobs --json --column properties.x").json
    assert row["properties.x"] == "2026-01-02T03:04:05+00:00"
    assert "has a time there" in idle.run("dlq resubmit jobs --yes --set properties.x=7", code=1).stderr
    plan = idle.run("dlq resubmit jobs --yes --set properties.x=2026-01-02T05:04:06+02:00").stdout
    assert '+ properties.x: "2026-01-02T03:04:06+00:00"' in plan
    (copy,) = idle.retry
    later = AT.replace(second=6) if stored is AT else as_sent(stored + 10**7)
    assert copy.message.properties["x"] == later


def test_a_time_span_is_shown_and_set_as_dotnet_writes_it(idle):
    idle.bury([numbered(0, properties={"x": as_sent(timedelta(seconds=90))})])
    assert "has a time span" in idle.run("dlq resubmit jobs --yes --set properties.x=7", code=1).stderr
    plan = idle.run("dlq resubmit jobs --yes --set properties.x=1.02:00:00").stdout
    assert ('- properties.x: "00:01:30"' in plan, '+ properties.x: "1.02:00:00"' in plan) == (True, True)
    assert [copy.message.properties["x"] for copy in idle.retry] == [as_sent(timedelta(hours=26))]


def test_a_retry_in_the_sandbox_keeps_dotnets_values_as_the_host_would_give_them(open_desk):
    desk, sent = open_desk(), {"span": as_sent(timedelta(seconds=90)), "at": as_sent(AS_DOTNET)}
    desk.fault = throttled
    desk.call(desk.broker.send, "jobs", numbered(0, properties=sent))
    desk.settle()
    (copy,) = desk.retry
    assert [copy.message.properties[name] for name in sent] == ["00:01:30", "2026-01-02T03:04:05+00:00"]


def test_text_that_happens_to_be_base64_is_not_found_by_what_it_would_decode_to(idle):
    idle.bury([numbered(n, properties={"x": value}) for n, value in enumerate(("MTIz", "123"))])
    assert ids(idle, "--where properties.x=123") == ids(idle, "--contains 123") == ["m1"]
