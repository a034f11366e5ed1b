"""The example app. Each check has its own process, because this repository has a `function_app` too."""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import NODE_MODULES, ROOT, program
from tests.support.docs import blocks, shell

SHOP = ROOT / "examples/shop"


def assert_passes(*command):
    run = subprocess.run(command, cwd=SHOP, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_its_own_tests_pass():
    assert_passes(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")


def test_mypy_accepts_it():
    # An empty name keeps this repository's configuration out, so the types are seen as a user sees them.
    assert_passes(sys.executable, "-m", "mypy", "--strict", "--config-file=", ".")


def test_pyright_accepts_it():
    assert_passes(program("pyright", NODE_MODULES / ".bin"), "--warnings", "--pythonpath", sys.executable)


SIGNATURES = """
from collections.abc import Iterator
import azure.functions as func
from bustriage import Triage

triage = Triage(func.FunctionApp())

@triage.resource(shared=True)
def names() -> list[str]: return []

@triage.around
def timed(size: set[int]) -> Iterator[None]: yield

@triage.queue("orders")
def ship(order: int, known: list[str]) -> None: ...

ship("7", [])
names(1)
timed()
"""


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_sees_through_the_decorators(checker, tmp_path):
    (tmp_path / "app.py").write_text(SIGNATURES)
    command = [sys.executable, "-m", "mypy", "--config-file=", f"--cache-dir={SHOP / '.mypy_cache'}"]
    if checker == "pyright":
        command = [program("pyright", NODE_MODULES / ".bin"), "--pythonpath", sys.executable]
    output = subprocess.run([*command, "app.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"app\.py:(\d+).* error", output) == ["17", "18", "19"], output


def test_the_ledger_books_each_transfer_once(tmp_path):
    shutil.copytree(ROOT / "examples/ledger", tmp_path, dirs_exist_ok=True, ignore=lambda *_: ["ledger.db"])
    (command,) = blocks("examples/ledger/README.md", "sh")
    assert [shell(command, tmp_path).count("as a duplicate") for _ in range(2)] == [1, 2]
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        assert db.execute("select account, cents from entries").fetchall() == [("A-1", -2500), ("A-2", 2500)]
