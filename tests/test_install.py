"""The README's app, run by a copy of bustriage that is installed outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, WHEELS, unavailable
from tests.support.docs import write_examples

UV = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]
OFFLINE = ["--no-index", "--find-links", WHEELS]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "shared", folder / "shared", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        run("git", *command.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_readme_app_runs_from_an_installed_copy(repository, tmp_path, source, version):
    if subprocess.run([*UV, "venv", "--python", version, "venv"], cwd=tmp_path).returncode:
        unavailable(f"Python {version}")
    if source == "wheel":
        run(*UV, "build", *OFFLINE, "--wheel", repository, "--out-dir", tmp_path)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{repository.as_uri()}"
    run(*UV, "pip", "install", *OFFLINE, "--python", tmp_path / "venv/bin/python", package)
    write_examples(tmp_path, "README.md")
    (tmp_path / "orders.jsonl").write_text(
        '{"id": "o1", "quantity": 2}\n{"id": "o2", "quantity": 0}\n{"id": "o3"}\n'
    )
    run(
        "venv/bin/bustriage",
        "run",
        ".",
        "--send",
        "orders=orders.jsonl",
        "--report",
        "out.json",
        cwd=tmp_path,
    )
    reasons = [row.get("reason") for row in json.loads((tmp_path / "out.json").read_text())]
    assert reasons == [None, "PERMANENT_BUSINESS_RULE", "PERMANENT_VALIDATION"]
