from unittest.mock import Mock

import pytest
import typer

from bustriage import Context
from bustriage.testing import HandlerAssertionWarning, make_context
from tests.support import raising, sandbox_for


@pytest.mark.parametrize("outcome", [pytest.fail, pytest.skip, pytest.xfail])
@pytest.mark.parametrize("place", ["sync", "async", "decode"])
def test_an_outcome_of_pytest_stops_the_run_and_reaches_the_test(outcome, place):
    def check(body: bytes):
        outcome("from inside")

    async def check_async(body: bytes):
        check(body)

    options = {"decode": check} if place == "decode" else {}
    sandbox = sandbox_for(check_async if place == "async" else check, **options)
    start = sandbox.now
    with pytest.raises(outcome.Exception, match="from inside"):
        sandbox.deliver("jobs", "x")
    assert sandbox.now == start


def test_another_library_s_exit_is_an_ordinary_error():
    assert sandbox_for(raising(typer.Exit())).deliver("jobs", "x").dead_letter


def test_a_failed_mock_assertion_warns_once_at_the_user_s_line():
    charge = Mock()

    def handler(body: bytes):
        charge()
        charge.assert_not_called()

    with pytest.warns(HandlerAssertionWarning, match="Called 1 times") as caught:
        result = sandbox_for(handler).deliver("jobs", "x")
    # Another test's garbage may warn meanwhile, when it is collected.
    places = [(w.filename, w.lineno) for w in caught if w.category is HandlerAssertionWarning]
    assert places == [(__file__, handler.__code__.co_firstlineno + 2)]
    assert [type(error) for error in result.errors] == [AssertionError] * result.attempts


def test_a_made_up_context_keeps_what_the_handler_did():
    def handler(ctx: Context):
        with ctx.dependency("api", rate=1):
            ctx.send("out", {"attempt": ctx.attempt, **ctx.poll_state})
        ctx.annotate(tenant=ctx.properties["tenant"])

    handler(ctx := make_context(attempt=3, poll_state={"job": 7}, properties={"tenant": "t"}))
    assert [message.body for message in ctx.sent["out"]] == [b'{"attempt":3,"job":7}']
    assert ctx.annotations == {"tenant": "t"}
    with pytest.raises(ValueError, match="counts from 1"):
        make_context(attempt=0)
