"""The real exporter's output, caught on loopback, and the shipped queries run over it."""

import asyncio
import gzip
import json
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest

from bustriage import ConfigurationError, configure_telemetry
from bustriage.messages.message import Message
from demo.server import Reply, serve
from tests.infra.deployed import TEMPLATES
from tests.infra.queries import ROLE, deployed_queries, run_query
from tests.support.bus import MovableBroker, open_listener
from tests.support.servers import azurite
from tests.support.worker import running_worker, settlement_service

pytestmark = pytest.mark.xdist_group("monitoring")

HERE = Path(__file__).parent
SECRET = "opensesame"
FLOOD = 100
# Marked as not sampled, and not the trace that the host is in.
PRODUCER_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRIGGERS = {
    "watched": "files/watched",
    "watched_retry": "files.watched.retry",
    "stranded": "stranded",
    "down": "down",
    "down_retry": "down.retry",
    "ordered": "ordered",
    # Its copies are left waiting.
    "patient": "patient",
}
# For an app that exists, what the deploy guide asks for. Azure itself sets the site's name.
EXISTING_APP = {"PYTHON_ENABLE_OPENTELEMETRY": "true", "WEBSITE_SITE_NAME": ROLE}


def new_app():
    """What its Bicep sets, but for the settings that name a resource or an identity in Azure."""
    found = re.findall(
        r"^ +([A-Z_]+): (?:'(\w+)'|name)$", (TEMPLATES / "function-app.bicep").read_text(), re.M
    )
    return {"WEBSITE_SITE_NAME": ROLE} | {name: value or ROLE for name, value in found}


class Insights:
    """An ingestion endpoint that keeps rows by table."""

    def __init__(self):
        self.raw, self.tables = "", defaultdict(list)

    def __call__(self, request):
        body = (
            gzip.decompress(request.body) if request.headers["Content-Encoding"] else request.body
        ).decode()
        self.raw += body
        items = json.loads(body)
        for item in items:
            data = item["data"]["baseData"]
            row = {**data, "time": item["time"], "trace": item["tags"].get("ai.operation.id")}
            row["role"] = item["tags"].get("ai.cloud.role")
            self.tables[item["data"]["baseType"]].append({"properties": {}, **row})
        return Reply(200, {"itemsReceived": len(items), "itemsAccepted": len(items), "errors": []})

    def rows(self, table, **wanted):
        return [row for row in self.tables[table] if wanted.items() <= row["properties"].items()]

    def query(self, name, now=None, **changes):
        def common(row):
            return datetime.fromisoformat(row["time"]), row["role"], row["trace"], row["properties"]

        traces = [(*common(r), r["message"]) for r in self.tables["MessageData"]]
        points = [
            (*common(r), m["name"], m["value"]) for r in self.tables["MetricData"] for m in r["metrics"]
        ]
        return run_query(
            name, now or datetime.now(UTC), {"AppTraces": traces, "AppMetrics": points}, **changes
        )


async def run_app(orders, endpoint, http, folder, deployment):
    broker = MovableBroker()
    broker.add_subscription("files", "watched")
    for queue in (
        "files.watched.retry",
        "stranded",
        "down",
        "down.retry",
        "patient",
        "patient.retry",
        "ordered",
    ):
        broker.add_queue(queue)
    for order in orders:
        properties = {"Diagnostic-Id": f"00-{PRODUCER_TRACE}-00f067aa0ba902b7-00"} if order == "503" else {}
        broker.send(
            order if order in TRIGGERS else "files",
            Message(
                body=order.encode(),
                message_id=order,
                properties=properties,
                session_id="a" * (order == "ordered") or None,
            ),
        )
    endpoints = f"IngestionEndpoint={endpoint};LiveEndpoint={endpoint}"
    async with open_listener(broker) as listener, settlement_service(broker) as service:
        settings = {
            "APPLICATIONINSIGHTS_CONNECTION_STRING": f"InstrumentationKey={uuid4()};{endpoints}",
            **deployment,
            "BUSTRIAGE_STRANDED__SCHEDULE_TIMEOUT": "0.01",
            "ServiceBus": listener.connection_string,
            "STATUS_SERVER": http,
            "LEAKED": SECRET,
            "TMPDIR": str(folder),
        }
        async with running_worker(HERE / "monitored_app", service, **settings) as worker:
            while any(len(broker.entity(path)) for path in TRIGGERS.values()):
                for function, path in TRIGGERS.items():
                    while stored := broker.receive(broker.entity(path)):
                        await worker.deliver(function, stored)
                broker.skip(timedelta(minutes=1))
            await worker.stop()


def monitored(orders, http, folder, deployment=EXISTING_APP):
    with serve(insights := Insights()) as endpoint, azurite("table") as storage:
        deployment = deployment | {"AzureWebJobsStorage": storage}
        asyncio.run(run_app(orders, endpoint, http, folder, deployment))
    return insights


@pytest.fixture(scope="module")
def healthy(http, tmp_path_factory):
    return monitored(["200", "flaky", "404"], http, tmp_path_factory.mktemp("healthy"))


@pytest.fixture(scope="module")
def troubled(http, tmp_path_factory):
    return monitored(TROUBLE, http, tmp_path_factory.mktemp("troubled"))


TROUBLE = [
    "200",
    "401",
    "503",
    "unconfigured",
    "leak",
    "stranded",
    "ordered",
    "patient",
    *["flood"] * FLOOD,
    # Its recovery falls among the flood's failures, which makes those a bug.
    "flaky",
    *["down"] * 25,
]


def test_each_field_is_its_own_dimension_on_one_row(troubled):
    (row,) = troubled.rows("MessageData", messageId="401")
    assert row["severityLevel"] in (3, "Error")
    assert (
        row["properties"].items()
        >= {
            "source": "files",
            "subscription": "watched",
            "deliveryCount": "1",
            "category": "PERMANENT_AUTHORIZATION",
            "retryable": "False",
            "action": "DEAD_LETTER",
            "metadata.status": "401",
            "fileId": "f1",
        }.items()
    )
    assert row["properties"]["metadata.url"] in row["properties"]["error"]


def test_no_failure_is_sampled_away(troubled):
    assert [len(troubled.rows(table, messageId="flood")) for table in ("MessageData", "RequestData")] == [
        FLOOD * 3
    ] * 2


def test_one_trace_links_the_producer_each_failed_attempt_and_the_dead_letter(troubled):
    attempts, logs = (
        troubled.rows("RequestData", messageId="503"),
        troubled.rows("MessageData", messageId="503"),
    )
    assert [(row["success"], row["properties"]["action"]) for row in attempts] == [
        (False, "RETRY"),
        (False, "RETRY"),
        (False, "DEAD_LETTER"),
    ]
    assert {row["trace"] for row in attempts + logs} == {PRODUCER_TRACE}
    stacks = [
        row["exceptions"][0]["stack"]
        for row in troubled.rows("ExceptionData")
        if row["trace"] == PRODUCER_TRACE
    ]
    assert [("in watched" in stack, "HTTP 503" in stack) for stack in stacks] == [(True, True)] * 3
    assert [row["success"] for row in troubled.rows("RequestData", messageId="flaky")] == [False, True]


def test_a_sync_handlers_logs_stay_in_its_trace(troubled):
    traces = {row["trace"] for row in troubled.tables["MessageData"] if row["message"] == "From a thread"}
    assert traces == {row["trace"] for row in troubled.rows("RequestData", messageId="stranded")}


def test_no_secret_leaves_by_any_route(troubled):
    assert SECRET not in troubled.raw
    # Each route did carry something.
    for kept in (
        "Calling http://127.0.0.1",
        "It failed",
        "in leak_everywhere",
        "GET /a",
        "GET /500",
        "GET /401",
        "SELECT ?",
    ):
        assert kept in troubled.raw


def test_metrics_have_bounded_dimensions(troubled):
    points = [(m["name"], row["properties"]) for row in troubled.tables["MetricData"] for m in row["metrics"]]
    ours = {(name, *sorted(dimensions)) for name, dimensions in points if name.startswith("bustriage")}
    names = ("outcomes", "attempts", "delay", "handler.duration")
    assert ours == {(f"bustriage.{name}", "action", "category", "entity") for name in names}


@pytest.mark.parametrize("kind", ["existing app", "new app"])
def test_every_alert_fires_with_only_the_settings_that_a_deployment_has(troubled, http, tmp_path, kind):
    if kind == "new app":
        troubled = monitored(TROUBLE, http, tmp_path, new_app())
    waits = troubled.rows("MessageData", entity="down", action="RETRY", incident="open")
    times = {
        "alerts/outage": datetime.fromisoformat(waits[-1]["time"]),
        "alerts/stuck": datetime.now(UTC) + timedelta(hours=1),
    }
    # The workspace itself reports its cap.
    names = [name for name in deployed_queries() if name.startswith("alerts/") and "daily-cap" not in name]
    firing = {name[7:]: {row[0] for row in troubled.query(name, times.get(name))} for name in names}
    assert "down" in firing.pop("outage")
    assert firing == {
        "configuration": {"files/watched"},
        "faults": {"files/watched", "stranded", "ordered"},
        "exhausted": {"files/watched", "stranded", "down"},
        "stuck": {"patient"},
        "bug": {"files/watched"},
        "session-held": {"ordered"},
    }
    assert {row[:2] for row in troubled.query("alerts/faults")} == {
        ("files/watched", "authorization"),
        ("stranded", "broker"),
        ("ordered", "hook"),
    }


def test_no_alert_fires_on_a_healthy_run_or_once_nothing_waits(healthy, troubled):
    assert [name for name in deployed_queries() if name.startswith("alerts/") and healthy.query(name)] == []
    assert troubled.query("alerts/outage") == []


def test_the_workbook(healthy):
    outcomes = Counter()
    for _, action, count in healthy.query("workbook/outcomes"):
        outcomes[action] += count
    assert outcomes == {"COMPLETE": 2, "RETRY": 1, "DEAD_LETTER": 1}
    assert healthy.query("workbook/categories") == [
        ("PERMANENT_NOT_FOUND", "files/watched", 0, 1),
        ("TRANSIENT_SERVICE", "files/watched", 1, 0),
    ]
    assert sorted(row[1:4] for row in healthy.query("workbook/fingerprints")) == [
        ("PERMANENT_NOT_FOUND", 1, 1),
        ("TRANSIENT_SERVICE", 1, 1),
    ]
    assert healthy.query("workbook/recovery") == [(2, 1)]
    assert [row[2:4] for row in healthy.query("workbook/history")] == [(1, "RETRY"), (2, "COMPLETE")]


def test_incidents_show_with_their_causes(troubled):
    states = {row[1:4] for row in troubled.query("workbook/events")}
    assert states >= {("down", "incident", "open"), ("files/watched", "incident", "suspected-bug")}
    assert {row[0] for row in troubled.query("workbook/incidents")} == {"down", "files/watched"}
    waits = troubled.rows("MessageData", entity="down", action="RETRY", incident="open")
    meanwhile = datetime.fromisoformat(waits[-1]["time"])
    ((*_, example),) = (row for row in troubled.query("alerts/outage", meanwhile) if row[0] == "down")
    assert "The ledger is away" in example
    assert ("down", "ConnectionResetError") in [
        row[:2] for row in troubled.query("workbook/waiting", meanwhile)
    ]
    fingerprint, category, failures, *_ = troubled.query("workbook/fingerprints")[0]
    assert (category, failures) == ("UNCLASSIFIED", FLOOD * 3)
    assert {row[2] for row in troubled.query("alerts/bug")} == {fingerprint}
    assert all(row[1] for row in troubled.query("workbook/fingerprints"))


@pytest.mark.parametrize("other", [{"entities": ("files/other",)}, {"roleName": "other-app"}])
def test_another_service_in_the_workspace_sees_none_of_it(troubled, other):
    waits = troubled.rows("MessageData", entity="down", action="RETRY", incident="open")
    assert troubled.query("alerts/outage", datetime.fromisoformat(waits[-1]["time"]), **other) == []
    assert [name for name in deployed_queries() if troubled.query(name, **other)] == []


@pytest.mark.parametrize(
    "same", [{"roleName": ""}, {"roleName": ROLE.upper(), "entities": ("Files/Watched",)}]
)
def test_the_app_may_be_unnamed_and_letter_case_is_ignored(troubled, same):
    assert [row[0] for row in troubled.query("alerts/configuration", **same)] == ["files/watched"]


def test_the_workers_unredacted_export_is_refused(monkeypatch):
    monkeypatch.setenv("PYTHON_APPLICATIONINSIGHTS_ENABLE_TELEMETRY", "true")
    with pytest.raises(ConfigurationError, match="without redaction"):
        configure_telemetry.__wrapped__()
