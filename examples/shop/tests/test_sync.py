"""Plain tests, with httpx's mock transport in place of the network."""

import asyncio
import json
import logging
from datetime import timedelta

import httpx
import pytest

from bustriage.testing import Sandbox, make_context
from fakes import FakeServices, order
from function_app import app, charge
from models import OrderPlaced


@pytest.fixture
def fake() -> FakeServices:
    fake = FakeServices()

    def answer(request: httpx.Request) -> httpx.Response:
        key = request.headers.get("Idempotency-Key", "")
        return httpx.Response(fake.answer(request.url.path, key, json.loads(request.content)))

    client = httpx.AsyncClient(base_url="http://127.0.0.1", transport=httpx.MockTransport(answer))
    fake.reach_by(client)
    return fake


def test_an_order_is_charged_and_shipped(fake: FakeServices) -> None:
    assert Sandbox(app, resources=fake.resources).deliver("orders", order(), subject="OrderPlaced").completed
    assert list(fake.charges.values()) == [{"order": "o1", "cents": 1250}]
    assert fake.shipments == {"o1": {"items": ["teapot"]}}


def test_a_crash_never_charges_twice(fake: FakeServices) -> None:
    sandbox = Sandbox(app, resources=fake.resources)
    sandbox.crash_after_handler()
    assert sandbox.deliver("orders", order(), subject="OrderPlaced").completed
    assert fake.calls.count("/charges") == 2
    assert len(fake.charges) == 1


def test_the_customer_hears_of_a_refused_payment(fake: FakeServices) -> None:
    fake.failures["/charges"] = [422]
    sandbox = Sandbox(app, resources=fake.resources)
    result = sandbox.deliver("orders", order(), subject="OrderPlaced")
    assert (result.outcome, result.attempts) == ("dead-lettered", 1)
    [notification] = sandbox.waiting("notifications")
    assert json.loads(notification.body) == {"order_id": "o1", "customer_id": "c1"}
    assert fake.shipments == {}


def test_an_unreadable_order_calls_nobody(fake: FakeServices) -> None:
    sandbox = Sandbox(app, resources=fake.resources)
    result = sandbox.deliver("orders", "not JSON", subject="OrderPlaced")
    assert result.dead_letter is not None
    assert result.dead_letter.reason == "PERMANENT_MALFORMED"
    assert "on_dead_letter failed" not in result.dead_letter.description
    assert (fake.calls, sandbox.waiting("notifications")) == ([], [])


def test_a_rush_keeps_to_the_providers_rate(fake: FakeServices) -> None:
    sandbox = Sandbox(app, resources=fake.resources, instances=3)
    for number in range(30):
        sandbox.send("orders", order(f"o{number}"), subject="OrderPlaced")
    sandbox.run(timedelta(seconds=2))
    assert 0 < len(fake.charges) <= 10
    sandbox.run()
    assert len(fake.charges) == 30


def test_the_handler_alone(fake: FakeServices) -> None:
    ctx = make_context(idempotency_key="k1")
    asyncio.run(charge(OrderPlaced.model_validate(order()), ctx, fake.client))
    assert list(fake.charges) == ["k1"]
    assert [message.session_id for message in ctx.sent["shipments"]] == ["c1"]
    assert ctx.annotations == {"orderId": "o1"}


def test_a_bad_page_view_does_not_spoil_its_batch(caplog: pytest.LogCaptureFixture) -> None:
    sandbox = Sandbox(app)
    for path in ("/teapots", "teapots", "/teapots"):
        sandbox.send("page-views", {"path": path})
    with caplog.at_level(logging.INFO):
        assert [result.completed for result in sandbox.run()] == [True, False, True]
    assert "Page views: {'/teapots': 2}" in caplog.messages
