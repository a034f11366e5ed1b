import azure.functions as func
import pytest

from bustriage import ConfigurationError, Context, Triage
from bustriage.testing import Sandbox


@pytest.fixture
def sandbox():
    app = func.FunctionApp()

    @Triage(app).subscription("orders", "ship")
    def ship(body: str, ctx: Context):
        ctx.send("audit", body)

    @app.service_bus_topic_trigger("messages", "ServiceBus", "orders", "totals")
    @app.blob_output("blob", "totals", "Storage")
    def totals(messages, blob): ...

    @app.service_bus_queue_trigger("messages", "ServiceBus", "audit")
    @app.blob_output("blob", "audit", "Storage")
    def audit(messages, blob): ...

    @app.service_bus_queue_trigger("message", "ServiceBus", "%NOT_SET%")
    @app.blob_output("blob", "copies/latest", "Storage")
    def archive(message, blob): ...

    return Sandbox(app)


def test_the_rest_runs_and_messages_for_skipped_functions_wait(sandbox, caplog):
    assert sandbox.deliver("orders", "x").completed
    assert [[m.body for m in sandbox.waiting(path)] for path in ("orders/totals", "audit")] == [[b"x"]] * 2
    assert [result.entity for result in sandbox.run()] == ["orders/ship"]
    assert sum("Skipped the function" in record.message for record in caplog.get_records("setup")) == 3


@pytest.mark.parametrize(("entity", "function"), [("audit", "audit"), ("orders/totals", "totals")])
def test_delivering_to_a_skipped_function_says_why_not_and_sends_nothing(sandbox, entity, function):
    with pytest.raises(
        ConfigurationError, match=f"Skipped the function {function}: .* no input or output bindings"
    ):
        sandbox.deliver(entity, "x")
    assert sandbox.run() == []
