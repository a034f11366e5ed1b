"""Pipelines, the emulator's set-up, and the published package."""

import asyncio
import fnmatch
import json
import runpy
import shutil
import subprocess
import sys
from uuid import uuid4

import pytest

from bustriage.adapters.settings import read_json
from bustriage.sandbox.indexing import load_app, triggers_of
from demo.services import services
from tests.support import ROOT, WHEELS, program
from tests.support.bus import MovableBroker
from tests.support.worker import running_worker, settlement_service

EMULATOR = json.loads((ROOT / "infra/emulator/config.json").read_text())


def test_the_workflow_passes_actionlint():
    run = subprocess.run(
        [program("actionlint"), ".github/workflows/deploy.yml"], cwd=ROOT, capture_output=True
    )
    assert (run.returncode, run.stdout) == (0, b"")


@pytest.mark.parametrize(
    ("schema", "file"),
    [("azure-pipelines", "azure-pipelines.yml"), ("compose-spec", "infra/emulator/compose.yaml")],
)
def test_definitions_fit_their_vendors_schemas(schema, file):
    options = (
        ["--data-transform", schema, "--regex-variant", "nonunicode"] if schema == "azure-pipelines" else []
    )
    command = [
        sys.executable,
        "-m",
        "check_jsonschema",
        "--builtin-schema",
        f"vendor.{schema}",
        *options,
        file,
    ]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_one_list_of_entities_matches_the_emulator_and_the_triggers(monkeypatch):
    handlers = json.loads((ROOT / "infra/entities.json").read_text())["handlers"]
    generated = runpy.run_path(ROOT / "infra/emulator/generate.py")["config"](handlers)
    assert generated == EMULATOR, "run: python infra/emulator/generate.py > infra/emulator/config.json"
    (namespace,) = EMULATOR["UserConfig"]["Namespaces"]
    entities = {queue["Name"]: queue for queue in namespace["Queues"]}
    entities |= {f"{t['Name']}/{s['Name']}": s for t in namespace["Topics"] for s in t["Subscriptions"]}
    with services() as (settings, _):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        triggers = triggers_of(load_app(ROOT))
    assert {str(t.source): t.sessions for t in triggers} == {
        n: e["Properties"]["RequiresSession"] for n, e in entities.items()
    }
    assert all(
        entities[str(t.source)]["Properties"]["RequiresDuplicateDetection"] for t in triggers if t.is_retry
    )


def test_the_emulator_config_is_within_its_documented_limits():
    (namespace,) = EMULATOR["UserConfig"]["Namespaces"]
    entities = [*namespace["Queues"], *namespace["Topics"]]
    assert (namespace["Name"], len(entities) <= 50) == ("sbemulatorns", True)
    for entity in (*entities, *(s for topic in namespace["Topics"] for s in topic["Subscriptions"])):
        settings = entity["Properties"]
        assert settings["DefaultMessageTimeToLive"] == "PT1H"
        assert settings.get("DuplicateDetectionHistoryTimeWindow", "PT5M") == "PT5M"
        assert settings.get("MaxDeliveryCount", 1) <= 10


def test_the_published_package_is_indexed_from_its_own_folder(tmp_path):
    patterns, app = (ROOT / ".funcignore").read_text().split(), tmp_path / "app"
    shutil.copytree(
        ROOT, app, ignore=lambda _, names: {n for p in patterns for n in fnmatch.filter(names, p)}
    )
    assert not {"tests", "infra", "local.settings.json"} & {path.name for path in app.iterdir()}
    packages = app / ".python_packages/lib/site-packages"
    install = ["install", "-q", "--no-index", "--find-links", WHEELS, "--no-compile"]
    subprocess.run(
        [sys.executable, "-m", "pip", *install, "-r", "requirements.txt", "--target", packages],
        cwd=app,
        check=True,
    )
    # As in Azure, the worker brings its own packages and the app's come first. Nothing else is on the path.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    worker_own = tmp_path / "worker"
    for name in ("azure_functions_runtime", "azurefunctions", "google/protobuf"):
        for found in WHEELS.parent.glob(f"lib/*/site-packages/{name}"):
            shutil.copytree(found, worker_own / name)
    settings = read_json(ROOT / "local.settings.sample.json")["Values"] | {
        "PYTHONPATH": f"{packages}:{worker_own}"
    }
    closed = "http://127.0.0.1:1"
    settings["APPLICATIONINSIGHTS_CONNECTION_STRING"] = (
        f"InstrumentationKey={uuid4()};IngestionEndpoint={closed};LiveEndpoint={closed}"
    )

    async def index():
        async with (
            settlement_service(MovableBroker()) as service,
            running_worker(
                app, service, tmp_path / "bare/bin/python", TMPDIR=str(tmp_path), **settings
            ) as worker,
        ):
            return set(worker.functions)

    assert asyncio.run(index()) == {"accept_file", "accept_file_retry", "run_job", "run_job_retry"}


def test_a_deployed_function_imports_no_tooling_and_no_slow_package():
    script = "import sys, bustriage; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unwanted = (
        "bustriage.cli",
        "bustriage.sandbox",
        "bustriage.operations",
        "azure.servicebus",
        "azure.identity",
        "typer",
    )
    assert [name for name in loaded if name.startswith(unwanted)] == []
