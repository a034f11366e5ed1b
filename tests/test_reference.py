"""The reference pages against the code: nothing is missing, left over, or listed with another default."""

import inspect
import re
import runpy
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatch
from typing import get_args, get_type_hints

import pytest
import typer
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import bustriage
from bustriage import Category, Classification, Context, Policy, Router, Triage, classify, sql, testing
from bustriage.adapters.functions.triage import EntityOptions
from bustriage.adapters.telemetry import spans
from bustriage.classification import rules
from bustriage.classification.categories import STATUSES
from bustriage.classification.fingerprints import fingerprint
from bustriage.cli.main import app
from bustriage.handlers.sending import SendOptions
from bustriage.health import holds, rate_rows, rows
from bustriage.infra import entities, folder
from bustriage.messages import properties, send_ids
from bustriage.messages.message import Message, Source
from bustriage.messages.state import Booking, Intervention, LastFailure, PastAttempt, Replay, RetryState
from bustriage.operations.changes import journal
from bustriage.operations.changes.repairs.repair import Repair, RepairError
from bustriage.operations.letters import export
from bustriage.operations.letters.letter import Letter
from bustriage.pipeline.records.logs import log_event
from bustriage.pipeline.records.record import Record
from bustriage.policy.incidents import Incident
from bustriage.policy.policy import OPTION_TYPES
from tests.support import ROOT, outage, sandbox_for
from tests.support.traffic import START

PACKAGE = ROOT / "shared/bustriage"
DOCS = ROOT / "docs/reference"


def sections(page):
    """The text under each heading, up to the next heading of any level."""
    _, *parts = re.split(r"(?m)^#+ (.*)\n", (DOCS / page).read_text())
    return dict(zip(parts[::2], parts[1::2], strict=True))


def rows_in(text):
    """The cells of the text's first table, without its header."""
    lines = re.search(r"(?m)(^\|.*\n)+", text)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def table(page, heading):
    return rows_in(sections(page)[heading])


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def listed(page, heading):
    return {name for row in table(page, heading) for name in code_in(row[0])}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def written_signature(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("'", '"').replace("datetime.", "")


@pytest.mark.parametrize(
    ("heading", "owner", "names"),
    [
        ("`bustriage`", bustriage, bustriage.__all__),
        ("`bustriage.testing`", testing, testing.__all__),
        ("`bustriage.sql`", sql, sql.__all__),
        ("Registering", Triage, public(Triage)),
        ("Batch", bustriage.Batch, public(bustriage.Batch)),
        ("Routers", Router, public(Router)),
        ("Context", Context, public(testing.make_context()) - {"sent", "annotations"}),
        ("Classification", Classification, public(Classification)),
        ("Sandbox", testing.Sandbox, public(testing.Sandbox)),
        ("Sandbox", testing.AsyncSandbox, public(testing.AsyncSandbox)),
        ("Result", testing.Result, public(testing.Result)),
    ],
)
def test_exports_and_members_with_their_signatures(heading, owner, names):
    documented = {text.partition("(")[0]: text for text in listed("api.md", heading)}
    assert documented.keys() == set(names)
    for name, text in documented.items():
        member = getattr(owner, name, None)
        if "(" in text or inspect.isfunction(member):
            assert text == written_signature(name, member)


def test_every_type_that_a_public_call_returns_is_exported():
    def returned_by(thing):
        if inspect.isfunction(thing):
            yield get_type_hints(thing).get("return")
        elif isinstance(thing, property):
            yield from returned_by(thing.fget)
        elif inspect.isclass(thing):
            yield from (field.type for field in fields(thing)) if is_dataclass(thing) else ()
            yield from get_type_hints(thing).values() if issubclass(thing, tuple) else ()
            for name in public(thing):
                yield from returned_by(getattr(thing, name))

    def own_types(hint):
        if inspect.isclass(hint) and hint.__module__.startswith("bustriage"):
            yield hint
        for argument in get_args(hint):
            yield from own_types(argument)

    exports = {getattr(module, name) for module in (bustriage, testing) for name in module.__all__}
    assert {kind for one in exports for hint in returned_by(one) for kind in own_types(hint)} <= exports


def test_handler_and_send_options():
    assert listed("api.md", "Handler options") == EntityOptions.__annotations__.keys()
    keywords = re.search(r"(?s)The keywords are (.*?)\. ", sections("api.md")["Sending"])[1]
    assert set(code_in(keywords)) == SendOptions.__annotations__.keys()


def test_policy_options_with_their_defaults():
    def value_of(text):
        units = {"s": "seconds", "min": "minutes", "h": "hours", "day": "days"}
        if duration := re.fullmatch(r"(\d+) (\w+)", text):
            return timedelta(**{units[duration[2]]: int(duration[1])})
        if "," in text:
            return set(map(int, text.split(",")))
        return (
            int(text) if text.isdigit() else {"true": True, "false": False, "`None`": None, "empty": {}}[text]
        )

    documented = {name.strip("`"): value_of(text) for name, text, _ in table("policy.md", "Options")}
    assert documented == {name: getattr(Policy(), name) for name in OPTION_TYPES}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands(typer.main.get_command(app)))


def test_commands():
    assert {re.match(r"[a-z ]+", usage)[0].strip() for usage in listed("commands.md", "The commands")} == set(
        COMMANDS
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_command_options_with_their_defaults(name):
    documented = {}
    for heading, text in sections("commands.md").items():
        # A section is for the command in its heading, or for those in its first line.
        patterns = code_in(heading) or code_in(text.strip().partition("\n")[0])
        if "| Option | Default |" in text and any(fnmatch(name, pattern) for pattern in patterns):
            for options, default, _ in rows_in(text):
                documented |= {option.split()[0]: default.strip("`") for option in code_in(options)}
    assert documented == {
        option: str(parameter.default or "")
        for parameter in COMMANDS[name].params
        for option in (*parameter.opts, *parameter.secondary_opts)
        if option.startswith("-")
    }


def test_the_examples_of_set():
    text = sections("commands.md")["`dlq resubmit`"]
    for row in rows_in(text[text.index("| Old value") :]):
        old, assignment, new = (cell.strip("`") for cell in row)
        try:
            repaired = (
                Repair.parse([assignment]).apply_to(Message(body=f'{{"n":{old}}}'.encode())).body.decode()
            )
        except RepairError:
            repaired = '{"n":refused}'
        assert repaired == f'{{"n":{new}}}'


def test_categories_with_their_statuses():
    documented = {
        name.strip("`"): set(map(int, re.findall(r"\d+", statuses)))
        for name, _, statuses in table("categories.md", "The categories")
    }
    assert documented == {
        category: {status for status, found in STATUSES.items() if found is category} for category in Category
    }


def test_libraries_with_rules():
    packages = {name.rpartition(".")[0].removesuffix("_core") for name in rules.table("RULES")}
    text = sections("categories.md")["What is recognised"].replace("-", ".")
    assert {package for package in packages if package not in text} <= {"*", "builtins", "bustriage"}


def test_stop_reasons():
    assert listed("formats.md", "Stop reasons") == set(testing.Stop)


NOW, MINUTE, JOBS = START, timedelta(minutes=1), Source("jobs")
FAILURE = classify(outage(metadata={"<name>": 1}))
RESUBMIT = Intervention("resubmit", "then", "ann", "fixed")


def filled(kind, **values):
    """With no field left empty, so that one that is added later shows up too."""
    samples = {str: "x", int: 1, float: 1.0, bool: True, datetime: NOW, timedelta: MINUTE}
    for name, hint in get_type_hints(kind).items():
        if name not in values:
            values[name] = samples[next(iter(get_args(hint)), hint)]
    return kind(**values)


def full_record(**changes):
    values = {"source": Source("files", "index"), "step": testing.Step.COMPLETE, "failure": FAILURE}
    values |= {"stop": testing.Stop.PERMANENT, "incident": testing.Status.OPEN, "intervention": RESUBMIT}
    return filled(Record, annotations={"<name>": 1}, **values, **changes)


def properties_of_any_state():
    state = filled(
        RetryState,
        failing_since=NOW + MINUTE,
        history=(filled(PastAttempt),),
        last_failure=filled(LastFailure),
        booking=Booking("api", NOW),
        trail=(RESUBMIT,),
        replay=filled(Replay),
    )
    return properties.essentials(state, JOBS, b"") | properties.details(state) | properties.packed(state)


def properties_of_dead_letters():
    def handler(body: bytes):
        raise outage(metadata={"file": 1})

    def broken_hook(body, ctx, failure):
        raise KeyError

    letters = [sandbox_for(handler, on_dead_letter=broken_hook).deliver("jobs", "x").dead_letter]
    sandbox = sandbox_for(handler, sessions=True)
    for body in ("dies", "waits"):
        sandbox.send("jobs", body, session_id="s")
    letters += [result.dead_letter for result in sandbox.run()]
    return {name for letter in letters for name in letter.properties if name.startswith(properties.PREFIX)}


def test_message_properties():
    written = {*properties_of_any_state(), *properties_of_dead_letters()}
    of_a_resume = {"wasHeld", "lastLetter", "unsent", "changing", "anySession", "changingIn"}
    names = {name.removeprefix(properties.PREFIX) for name in written} | of_a_resume
    assert listed("formats.md", "Message properties, version 1") == names


def test_the_order_of_packed_properties():
    row = next(row for row in table("formats.md", "Message properties, version 1") if row[0] == "`packed`")
    read = properties.unpacked(properties.prefixed(packed=str([1] * 100)))
    assert [name.removeprefix(properties.PREFIX) for name in read] == ["version", *code_in(row[1]), "packed"]


def test_log_fields():
    assert listed("formats.md", "Fields") == full_record().fields().keys()
    actions = next(meaning for name, meaning in table("formats.md", "Fields") if name == "`action`")
    assert set(code_in(actions)) == set(testing.Step)


def test_log_events(caplog):
    for event in get_args(get_type_hints(log_event)["event"]):
        known = {"incident": Incident("api", NOW), "status": testing.Status.OPEN}
        log_event(JOBS, filled(event, **{name: known[name] for name in known.keys() & event._fields}))
    assert listed("formats.md", "Events") == {record.event for record in caplog.records}
    assert set(testing.Status) <= set(code_in(sections("formats.md")["Events"]))


def test_the_keys_of_files():
    row = export.to_row(filled(Letter, message=Message(body=b"")))
    assert listed("formats.md", "Exports, version 1") == row.keys()
    described = entities.describe([], [], {}, entities.Choices(name="app"))
    assert listed("formats.md", "`entities.json`, version 1") == described.keys()


def test_format_versions():
    assert {name.strip("`"): int(version) for name, version, _ in table("formats.md", "Versions")} == {
        "Message properties": properties.VERSION,
        "Exports": export.VERSION,
        "Resubmit journal": int(journal._HEADER.rpartition("v")[2]),
        "Table rows": rows.VERSION,
        "Rate rows": rate_rows.VERSION,
        "Session holds": holds.VERSION,
        "Send ids": send_ids.VERSION,
        "Inbox tables": sql.tables.VERSION,
        "Fingerprints": int(fingerprint.VERSION.removeprefix("v")),
        "entities.json": entities.VERSION,
        folder.RECORD: folder.FolderRecord.model_fields["version"].default,
    }


def test_alerts_with_their_severities():
    bicep = (PACKAGE / "infra/templates/alerts.bicep").read_text()
    documented = {name.split("`")[1]: severity[0] for name, severity, _ in table("monitoring.md", "Alerts")}
    rules = re.findall(r"name: '(?:\S+}-)?([a-z-]+?)(?:-\$\S+)?'\n(?:.*\n){,4}? +severity: (\d)", bicep)
    assert documented == dict(rules)


def test_metrics(monkeypatch):
    reader = InMemoryMetricReader()
    # A copy of the module, since a process can set its global provider only once.
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([reader]).get_meter)
    with runpy.run_path(spans.__file__)["traced"](JOBS, None) as report:
        report(full_record(is_probe=False))
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    assert listed("monitoring.md", "Metrics") == {metric.name for metric in scope.metrics}


def test_the_architecture_names_every_package():
    packages = {f"{path.parent.name}/" for path in PACKAGE.glob("*/__init__.py")}
    modules = {path.name for path in PACKAGE.glob("[!_]*.py")}
    assert listed("../explanation/architecture.md", "The packages") == packages | modules
