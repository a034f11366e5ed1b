"""What an app does not import until a message fails."""

import subprocess
import sys

START = """
import sys, azure.functions as func, pydantic, bustriage
class Order(pydantic.BaseModel): id: int
app = func.FunctionApp()
@bustriage.Triage(app).queue("orders")
def ship(order: Order): ...
"""
SUCCEED = """
from bustriage.testing import Sandbox
with Sandbox(app) as sandbox:
    assert sandbox.deliver("orders", {"id": 1}).completed
"""
LIGHT = {
    "classification.attributes",
    "classification.categories",
    "classification.classifier",
    "classification.description",
    "classification.errors",
    "classification.http_error",
    "redaction.message_values",
    "redaction.redact",
    "redaction.text",
}


def printed(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def loaded_by(script):
    return printed(f"{script}print(*sys.modules)")


def test_a_start_imports_no_tooling_and_no_slow_package():
    unwanted = (
        "bustriage.cli",
        "bustriage.sandbox",
        "bustriage.operations",
        "azure.servicebus",
        "azure.identity",
        "azure.data",
        "opentelemetry",
        "tenacity",
        "typer",
    )
    assert [name for name in loaded_by(START) if name.startswith(unwanted)] == []


def test_a_success_loads_no_rule_table_and_no_pattern():
    loaded = (name.removeprefix("bustriage.") for name in loaded_by(START + SUCCEED))
    assert {name for name in loaded if name.startswith(("classification.", "redaction."))} <= LIGHT


def test_a_first_failure_is_retried_even_if_nothing_more_can_be_imported():
    script = """
from bustriage.classification.description import failing_frame, safe_stack
for name in ("verdict", "error_text"):
    sys.modules[f"bustriage.classification.{name}"] = None
error = OSError(24, "Too many open files")
print(bustriage.classify(error).action, failing_frame(error), bool(safe_stack(error)))
"""
    assert printed(START + script) == ["Retry", "None", "True"]
