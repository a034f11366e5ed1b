"""The reference pages against the code: nothing is missing, left over, or listed with another default."""

import ast
import inspect
import re
from dataclasses import fields, is_dataclass
from datetime import timedelta
from fnmatch import fnmatch
from typing import get_args, get_type_hints

import pytest
import typer

import bustriage
from bustriage import Category, Classification, Context, Policy, Router, Triage, sql, testing
from bustriage.adapters.functions.triage import EntityOptions
from bustriage.classification import fingerprint, rules
from bustriage.classification.categories import STATUSES
from bustriage.cli.main import app
from bustriage.handlers.sending import SendOptions
from bustriage.health import holds, rate_rows, rows
from bustriage.infra import entities, folder
from bustriage.messages import properties, send_ids
from bustriage.messages.message import Message
from bustriage.messages.state import RetryState
from bustriage.operations.changes import journal
from bustriage.operations.changes.repairs.repair import Repair, RepairError
from bustriage.operations.letters import export
from bustriage.pipeline.records.logs import log_event
from bustriage.pipeline.records.record import Record
from bustriage.policy.policy import OPTION_TYPES
from tests.support import ROOT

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


def test_message_properties():
    sources = (path.read_text() for path in PACKAGE.rglob("*.py"))
    written = {
        keyword.arg
        for source in sources
        if "prefixed(" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("prefixed")
        for keyword in node.keywords
        if keyword.arg
    }
    written |= {"waitsFor", "wasHeld"}
    written |= properties._essential_values(RetryState(message_id="", idempotency_key="")).keys()
    assert listed("formats.md", "Message properties, version 1") == written
    packed = next(row for row in table("formats.md", "Message properties, version 1") if row[0] == "`packed`")
    assert tuple(code_in(packed[1])) == properties._PACKED


def literal_keys(function):
    """From the source, since a call leaves out the keys that have no value."""
    tree = ast.parse(inspect.getsource(function).strip())
    keys = (key for node in ast.walk(tree) if isinstance(node, ast.Dict) for key in node.keys)
    return {key.value for key in keys if isinstance(key, ast.Constant)}


def test_log_fields_and_events():
    assert listed("formats.md", "Fields") == literal_keys(Record.fields) | {"metadata.<name>", "<name>"}
    actions = next(meaning for name, meaning in table("formats.md", "Fields") if name == "`action`")
    assert set(code_in(actions)) == set(testing.Step)
    assert listed("formats.md", "Events") == set(
        re.findall(r'"event": "(\w+)"', inspect.getsource(log_event))
    )
    assert set(testing.Status) <= set(code_in(sections("formats.md")["Events"]))


def test_the_keys_of_files():
    assert listed("formats.md", "Exports, version 1") == literal_keys(export.to_row)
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


def test_metrics():
    source = (PACKAGE / "adapters/telemetry/spans.py").read_text()
    assert listed("monitoring.md", "Metrics") == set(re.findall(r'_meter\.create_\w+\(\s*"([\w.]+)"', source))


def test_the_architecture_names_every_package():
    packages = {f"{path.parent.name}/" for path in PACKAGE.glob("*/__init__.py")}
    assert listed("../explanation/architecture.md", "The packages") == packages | {"ports.py"}
