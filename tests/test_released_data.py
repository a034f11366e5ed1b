"""What earlier releases stored still opens whole. Each one's own code wrote its folder in `data`."""

import asyncio
import json
import shutil
from datetime import UTC, datetime, timedelta

import azure.functions as func
import pytest
from azure.data.tables import TableServiceClient

from bustriage import Category, Context, MessageProcessingError, PollAgain, Triage
from bustriage.adapters.storage.table_store import TableStore
from bustriage.health import rate_rows, rows
from bustriage.operations.letters import export
from bustriage.policy.incidents import Health, Status
from bustriage.ports import StoredRow
from bustriage.testing import Sandbox
from tests.support import ROOT, app_for, cli, outage
from tests.support.bus import MovableBroker, listener_in_thread
from tests.support.rig import Rig
from tests.support.scene import http_error, set_host_limits
from tests.support.servers import azurite
from tests.support.traffic import START

DATA = ROOT / "tests/data"


def load(name):
    return json.loads((DATA / name).read_text())


COPIES = {
    f"{release} {name}": copy
    for release in ("0.1.0", "0.2.0")
    for name, copy in load(f"{release}/copies.json").items()
}
UNPACKED = [name for name in COPIES if name != "0.2.0 packed"]
EXPORTS = [DATA / release / "export.jsonl" for release in ("0.1.0", "0.2.0")]
SECOND, MINUTE, HOUR = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1)


def rows_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def ours(properties):
    return {name.removeprefix("bustriage."): value for name, value in properties.items()}


def resume(copy, behave):
    """The copy's result, and the context of each call."""
    app, calls = func.FunctionApp(), []
    sent = copy["body"].ljust(copy.get("paddedTo", 0))

    @Triage(app).queue("jobs")
    async def job(body: str, ctx: Context):
        assert body == sent
        calls.append(ctx)
        return behave(ctx)

    sandbox = Sandbox(app, start=datetime.fromisoformat(copy["now"]))
    result = sandbox.deliver("jobs.retry", sent, message_id=copy["messageId"], properties=copy["properties"])
    assert [record.warning for record in result.records if record.warning] == []
    return result, calls


@pytest.mark.parametrize("name", UNPACKED)
def test_a_copy_resumes_where_it_was(name):
    stored = ours(COPIES[name]["properties"])
    result, (ctx,) = resume(COPIES[name], lambda ctx: None)
    assert result.completed
    assert (ctx.message_id, ctx.idempotency_key) == ("m1", stored["idempotencyKey"])
    assert (ctx.attempt, ctx.properties) == (stored["attempts"] + 1, {"tenant": "t1"})
    assert (ctx.polls, ctx.poll_state) == (
        stored.get("polls", 0),
        json.loads(stored.get("pollState", "null")),
    )


@pytest.mark.parametrize("name", UNPACKED)
def test_a_copys_past_reaches_its_dead_letter(name):
    def behave(ctx):
        raise MessageProcessingError(Category.PERMANENT_NOT_FOUND, "gone")

    stored = ours(COPIES[name]["properties"])
    told = ours(resume(COPIES[name], behave)[0].dead_letter.properties)
    kept = {"originalMessageId", "idempotencyKey", "firstFailureAt", "expiresAt", "tenant"}
    kept |= {
        "polls",
        "pollingSince",
        "pollState",
        "restarts",
        "enqueuedAt",
        "sequenceNumber",
        "postponedSince",
    }
    assert {key: told.get(key) for key in kept & stored.keys()} == {
        k: stored[k] for k in kept & stored.keys()
    }
    *earlier, latest = json.loads(told["history"])
    assert earlier == json.loads(stored.get("history", "[]"))
    assert (latest["attempt"], latest["error"]) == (stored["attempts"] + 1, "gone")


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("0.1.0 retry", 5),
        ("0.1.0 ambiguous", 5),
        ("0.2.0 retry", 3),
        ("0.2.0 suspected bug", 3),
        ("0.2.0 packed", 3),
    ],
)
def test_a_failing_copy_gets_only_the_attempts_that_it_had_left(name, first):
    _, calls = resume(COPIES[name], lambda ctx: outage())
    assert [ctx.attempt for ctx in calls] == list(range(first, 11))


@pytest.mark.parametrize("name", ["0.1.0 poll", "0.2.0 poll"])
def test_a_polling_copy_keeps_its_deadline(name):
    result, calls = resume(COPIES[name], lambda ctx: PollAgain(timedelta(hours=1), state=ctx.poll_state))
    assert (result.outcome, calls[-1].poll_state) == ("dead-lettered", {"job": 7})
    assert abs(calls[-1].delivered_at - datetime(2030, 1, 2, tzinfo=UTC)) <= timedelta(hours=1)


@pytest.mark.parametrize("file", EXPORTS)
def test_an_export_opens_whole(file):
    assert [export.to_row(letter) for letter in export.read(file, pytest.fail)] == rows_of(file)


def test_a_resubmit_that_was_left_unfinished_sends_only_the_rest(monkeypatch, tmp_path):
    file, broker = shutil.copy(EXPORTS[1], tmp_path), MovableBroker()
    shutil.copy(DATA / "0.2.0/journal.txt", f"{file}.127.unfinished")
    queues = broker.add_queue("jobs"), broker.add_queue("jobs.retry")
    with listener_in_thread(broker) as listener:
        monkeypatch.setenv("ServiceBus", listener.connection_string)
        cli("dlq", "resubmit", "jobs", "--yes", "--from", file, check=True)
    assert [stored.message.body for queue in queues for stored in queue] == [b'{"n": "two"}']


def test_an_infra_folder_keeps_its_options_and_its_entities(tmp_path):
    out = shutil.copytree(DATA / "0.2.0/infra", tmp_path / "infra")
    lines = ["import azure.functions as func, bustriage", "app = func.FunctionApp()"]
    lines += ['@bustriage.Triage(app).queue("jobs")', "def job(body): ..."]
    (tmp_path / "function_app.py").write_text("\n".join(lines))
    cli("infra", tmp_path, "--out", out, check=True)
    assert json.loads((out / "entities.json").read_text()) == load("0.2.0/infra/entities.json")


@pytest.mark.parametrize("file", EXPORTS)
def test_an_export_is_resubmitted_with_its_identity_and_fresh_attempts(monkeypatch, tmp_path, file):
    broker = MovableBroker()
    queues = broker.add_queue("jobs"), broker.add_queue("jobs.retry")
    with listener_in_thread(broker) as listener:
        monkeypatch.setenv("ServiceBus", listener.connection_string)
        run = cli("dlq", "resubmit", "jobs", "--yes", "--from", shutil.copy(file, tmp_path))
    assert run.returncode == 0, run.stdout + run.stderr
    app, seen = func.FunctionApp(), []

    @Triage(app).queue("jobs")
    def job(body: str, ctx: Context):
        seen.append((body, ctx.message_id, ctx.idempotency_key, ctx.attempt))

    sandbox = Sandbox(app)
    for queue in queues:
        for stored in queue:
            sandbox.deliver(queue.path, stored.message.body, properties=stored.message.properties)
    written = [(row["body"]["text"], ours(row["properties"])) for row in rows_of(file)]
    assert seen == [(body, told["originalMessageId"], told["idempotencyKey"], 1) for body, told in written]


def test_table_rows_open_and_then_expire(monkeypatch):
    stored = load("0.1.0/table_rows.json")

    def read(now):
        async def read_and_close():
            store = TableStore(lambda: now)
            try:
                return {key: row.text for key, row in (await store.read("jobs")).content.items()}
            finally:
                await store.close()

        return asyncio.run(read_and_close())

    with azurite("table") as connection, TableServiceClient.from_connection_string(connection) as service:
        monkeypatch.setenv("AzureWebJobsStorage", connection)
        table = service.create_table("bustriageEvidence")
        for row in stored:
            table.create_entity(row | {"updatedAt": datetime.fromisoformat(row["updatedAt"])})
        texts = read(datetime(2030, 1, 1, 2, tzinfo=UTC))
        assert (read(datetime(2030, 1, 3, tzinfo=UTC)), list(table.list_entities())) == ({}, [])

    (incident,), evidence = rows.decode(texts["174"]).incidents, json.loads(stored[0]["evidence"])
    assert (incident.cause, incident.ambiguous, incident.recovered_at) == ("v1-26d91a2a1916", True, None)
    assert incident.last_seen == datetime(2030, 1, 1, 1, 56, 30, tzinfo=UTC)
    assert (set(incident.failing), set(incident.outlasted)) == (
        set(evidence["failing"]),
        set(evidence["exhausted"]),
    )
    assert rows.decode(texts["successes"]).successes[""].latest == datetime(2030, 1, 1, 1, 59, tzinfo=UTC)


def test_a_packed_copy_keeps_its_identity_and_its_times():
    result, calls = resume(COPIES["0.2.0 packed"], lambda ctx: fail(503))
    assert {(ctx.message_id, ctx.idempotency_key) for ctx in calls} == {
        ("m1", "df6f523384be94ac5a6c4fdcadcd61e3")
    }
    told = ours(result.dead_letter.properties)
    assert (told["tenant"], told["firstFailureAt"], told["expiresAt"]) == (
        "t1",
        "2030-01-01T00:00:00.000Z",
        "2030-01-08T00:00:00.000Z",
    )


def test_a_postponed_copy_ends_with_its_own_window():
    result, calls = resume(COPIES["0.2.0 postponed"], lambda ctx: fail(503))
    assert result.dead_letter.properties["bustriage.stopReason"] == "postponed-too-long"
    assert calls[-1].delivered_at - (START + 90 * SECOND) == 6 * HOUR + SECOND


def fail(status):
    raise http_error(status)


def rig_with(handler, now, rows_of=None, **options):
    """`rows_of` is a namespace and a sample of its rows."""
    rig = Rig(app_for(handler, **options), start=datetime.fromisoformat(now))
    if rows_of:
        namespace, stored = rows_of
        for row in stored["rows"]:
            expires_at = datetime.fromisoformat(row["expiresAt"])
            rig.host.table.rows[namespace][row["key"]] = StoredRow(row["value"], "0"), expires_at
    return rig


def send_copy(rig, copy):
    after = datetime.fromisoformat(copy["now"]) - rig.now
    options = {"message_id": copy["messageId"], "properties": copy["properties"]}
    return rig.send("jobs.retry", copy["body"], after=after, **options)[0]


def test_a_suspected_bug_keeps_its_bug_window():
    async def job(body: str):
        if body != "ok":
            fail(500)

    rig = rig_with(job, START.isoformat())
    for minute in range(60):
        rig.send("jobs", "ok", after=minute * MINUTE)
    result = send_copy(rig, COPIES["0.2.0 suspected bug"])
    rig.run()
    assert "Taken for a bug" in result.dead_letter.description
    assert 45 * MINUTE <= result.records[-1].started_at - START <= 50 * MINUTE


def test_a_booked_copy_keeps_its_turn_and_a_newcomer_goes_behind_the_stored_line():
    stored, calls = load("0.2.0/rate_rows.json"), {}

    async def job(body: str, ctx: Context):
        async with ctx.dependency("api", rate=0.1):
            calls[body] = (rig.now - START).total_seconds()

    rig = rig_with(job, stored["now"], (rate_rows.NAMESPACE, stored))
    rig.send("jobs", "new")
    send_copy(rig, COPIES["0.2.0 booked"])
    rig.run()
    assert calls == {"rated": 51, "new": pytest.approx(61.2, abs=1.1)}


def test_an_abandoned_session_message_goes_on_where_it_was():
    set_host_limits(timeout_minutes=30, lock_renewal_minutes=5)
    held, calls = load("0.2.0/session.json"), []
    stored = ours(held["properties"])

    async def job(body: str, ctx: Context):
        calls.append(ctx)
        fail(503)

    rig = rig_with(job, held["sentAt"], sessions=True)
    (result,) = rig.send("jobs", held["body"], message_id="m1", session_id="s", properties={"tenant": "t1"})
    broker = rig.host.broker
    broker.abandon(broker.receive(broker.entity("jobs"), "s").lock_token, held["properties"])
    rig.host.clock.skip_to(datetime.fromisoformat(held["now"]))
    rig.run()
    assert [ctx.attempt for ctx in calls] == [7, 8, 9, 10]
    assert calls[0].delivered_at == datetime.fromisoformat(stored["dueAt"])
    assert (calls[0].idempotency_key, calls[0].properties) == (stored["idempotencyKey"], {"tenant": "t1"})
    assert json.loads(result.dead_letter.properties["bustriage.history"])[:6] == json.loads(stored["history"])


@pytest.mark.parametrize("row", load("0.2.0/table_rows.json")["rows"], ids=lambda row: row["key"])
def test_a_row_of_version_2_opens_whole(row):
    stored, written = json.loads(row["value"]), json.loads(rows.encode(rows.decode(row["value"])))
    assert written["successes"] == stored["successes"]
    for before, after in zip(stored["incidents"], written["incidents"], strict=True):
        assert before.items() <= after.items()


def test_a_stored_bug_is_still_suspected():
    stored = load("0.2.0/table_rows.json")
    opened = {row["key"]: rows.decode(row["value"]) for row in stored["rows"]}
    (bug,) = opened[rows.key_for("v2-d9a81f3f3b0a")].incidents
    health = Health(bug, successes=opened[rows.SUCCESSES_KEY].successes[""])
    assert health.status(datetime.fromisoformat(stored["now"])) is Status.SUSPECTED_BUG


def test_a_stored_incident_still_holds_back_its_own_key():
    stored, entered = load("0.2.0/table_rows.json"), []

    async def job(body: str, ctx: Context):
        async with ctx.dependency("crm", key=body):
            entered.append(body)

    rig = rig_with(job, stored["now"], ("jobs", stored))
    for body in ("t1", "t2"):
        rig.send("jobs", body)
    firsts = [(result.records[0].step, result.records[0].incident) for result in rig.run(SECOND)]
    assert firsts == [("POSTPONE", "open"), ("COMPLETE", "closed")]
    assert entered == ["t2"]
