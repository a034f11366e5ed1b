"""Mistakes that people make by habit either work, or fail where they are seen."""

import asyncio
import sys
import warnings
from concurrent.futures import Future
from datetime import timedelta
from functools import wraps
from runpy import run_path

import azure.durable_functions as df
import azure.functions as func
import msgspec
import pytest

from bustriage import ConfigurationError, Context, Policy, Triage
from bustriage.sandbox.indexing import functions_of
from bustriage.testing import Sandbox, load_app
from tests.support import app_for, raising, sandbox_for


async def pay(paid):
    await asyncio.sleep(0)
    paid.append(True)


async def forward(paid):
    return pay(paid)


@pytest.mark.parametrize("work", [pay, forward, lambda paid: asyncio.ensure_future(pay(paid))])
def test_returned_work_is_awaited(work):
    paid = []

    async def handler(body: str):
        return work(paid)

    assert (sandbox_for(handler).deliver("jobs", "x").completed, paid) == (True, [True])


async def stream():
    yield


@pytest.mark.parametrize(
    "work",
    [
        lambda: (n for n in [1]),
        stream,
        lambda: [pay([])],
        lambda: {1: pay([])},
        lambda: map(str, [1]),
        lambda: [Future()],
    ],
)
def test_work_that_never_ran_fails_the_attempt(work):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = sandbox_for(lambda body: work(), policy=Policy(max_attempts=1)).deliver("jobs", 1)
    assert "work that never ran" in result.dead_letter.description


class Service:
    def handle(self, body: int): ...


def ship(msg):
    msg.get_body()


@pytest.mark.parametrize(
    ("handler", "advice"),
    [
        (Service.handle, "Register it on an object"),
        (lambda *arguments, **keywords: None, "functools.wraps"),
        (ship, "Annotate 'msg: func.ServiceBusMessage'"),
    ],
)
def test_a_handler_that_cannot_work_is_refused(handler, advice):
    with pytest.raises(ConfigurationError, match=advice):
        sandbox_for(handler)


def test_a_decorator_without_parentheses_is_refused():
    with pytest.raises(ConfigurationError, match="the name of its entity"):
        Triage(func.FunctionApp()).queue(ship)


def by_keyword(function):
    return wraps(function)(lambda *arguments, **keywords: function(*arguments, db=Service(), **keywords))


def by_position(function):
    return wraps(function)(lambda body, ctx: function(body, Service(), ctx))


@pytest.mark.parametrize("decorator", [by_keyword, by_position])
def test_a_decorator_may_supply_an_argument(decorator):
    seen = []

    @decorator
    def handler(body: int, db: Service, ctx: Context):
        seen.append((body, type(db), ctx.attempt))

    sandbox = sandbox_for(handler)
    assert sandbox.deliver("jobs", "[]").dead_letter.reason == "PERMANENT_VALIDATION"
    assert (sandbox.deliver("jobs", 7).completed, seen) == (True, [(7, Service, 1)])


class Order(msgspec.Struct):
    id: int


def test_a_decoders_own_object_is_accepted():
    seen = []

    def handler(order: Order):
        seen.append(order)

    sandbox_for(handler, decode=msgspec.json.Decoder(Order).decode).deliver("jobs", {"id": 7})
    assert seen == [Order(7)]


APP = """
import azure.durable_functions as df
from bustriage import Triage

app, times = df.DFApp(), []
Triage(app).queue("jobs")(lambda body, ctx: times.append(ctx.time_left))
"""


def test_a_durable_functions_app_is_an_app(tmp_path, monkeypatch):
    (tmp_path / "durable_app.py").write_text(APP)
    monkeypatch.setenv("PYTHON_SCRIPT_FILE_NAME", "durable_app.py")
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert Sandbox(load_app(tmp_path)).deliver("jobs", 1).completed


def test_the_current_folders_host_json_is_not_the_apps(tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    (other / "host.json").write_text('{"functionTimeout": "00:01:00"}')
    (tmp_path / "service.py").write_text(APP)
    monkeypatch.chdir(other)
    module = run_path(str(tmp_path / "service.py"))
    Sandbox(module["app"]).deliver("jobs", 1)
    assert module["times"][0] > timedelta(minutes=1)


def test_the_sandboxs_message_has_what_the_host_gives():
    seen = []

    def handler(msg: func.ServiceBusMessage):
        seen.append((msg.label, msg.metadata["MessageId"], msg.metadata["DeliveryCount"], msg.time_to_live))

    sandbox_for(handler).deliver("jobs", 1, subject="Placed", message_id="m1", time_to_live=timedelta(1))
    # The host's binding data has the expiry, but no time to live.
    assert seen == [("Placed", "m1", 1, None)]


def test_a_test_gives_the_durable_client():
    app, started = df.DFApp(), []

    @Triage(app).queue("jobs")
    @app.durable_client_input(client_name="client", task_hub="shop")
    async def start(body: int, client):
        client.append(body)

    assert "Sandbox(resources=)" in Sandbox(app).deliver("jobs", 1).dead_letter.description
    assert Sandbox(app, resources={df.DurableOrchestrationClient: started}).deliver("jobs", 2).completed
    hubs = [each.get_bindings()[1].get_dict_repr()["taskHub"] for each in functions_of(app)]
    assert (started, hubs) == ([2], ["shop", "shop"])


@pytest.mark.parametrize(("retry", "names"), [(None, ["work"]), ("false", ["work", "work_retry"])])
def test_disabling_a_handler_stops_its_retries_unless_they_are_asked_for(monkeypatch, retry, names):
    monkeypatch.setenv("AzureWebJobs_work_Disabled", "True")
    if retry:
        monkeypatch.setenv("AzureWebJobs.work_retry.Disabled", retry)
    app = app_for(raising(ConnectionResetError()), name="work", policy=Policy.hot(max_attempts=2))
    assert [each.get_function_name() for each in functions_of(app)] == names
    assert Sandbox(app).deliver("jobs", 1).attempts == 2


@pytest.mark.parametrize(("fails", "calls", "left"), [(False, 1, 0), (True, 10, 1)])
def test_a_plain_trigger_on_a_dead_letter_queue_runs(fails, calls, left):
    app, reasons = app_for(lambda body: None), []

    @app.service_bus_queue_trigger("letter", "ServiceBus", "jobs/$deadletterqueue")
    def mourn(letter):
        reasons.append(letter.dead_letter_reason)
        if fails:
            raise ConnectionResetError

    sandbox = Sandbox(app)
    assert sandbox.deliver("jobs", "{").dead_letter.reason == "PERMANENT_MALFORMED"
    assert (reasons, len(sandbox.waiting("jobs/$DeadLetterQueue"))) == (["PERMANENT_MALFORMED"] * calls, left)
