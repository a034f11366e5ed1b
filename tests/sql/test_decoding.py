"""An inbox with `decode=` and `key=`, whose functions run more than once for a message."""

from uuid import UUID, uuid4

import pytest
import sqlalchemy as sa
from pydantic import BaseModel, Field

from bustriage import Batch, Policy
from bustriage.sql import Inbox
from tests.support import sandbox_for


@pytest.fixture
def inbox(tmp_path):
    inbox = Inbox(engine := sa.create_engine(f"sqlite:///{tmp_path}/inbox.db"))
    inbox.metadata.create_all(engine)
    return inbox


class Order(BaseModel):
    seen_as: UUID = Field(default_factory=uuid4)


def test_a_default_that_changes_with_each_decoding_makes_no_conflict(inbox):
    def handler(order: Order):
        pass

    sandbox = sandbox_for(handler, inbox=inbox, decode=Order.model_validate_json)
    sandbox.crash_after_handler()
    assert sandbox.deliver("jobs", {}).completed


def test_what_key_sent_survives_a_second_call_of_its_batch(inbox):
    def key(number, ctx):
        ctx.send("out", number)
        return number

    def handler(numbers: list[int], batch: Batch):
        if 2 in numbers:
            batch.fail(numbers.index(2), ValueError())

    sandbox = sandbox_for(handler, batch=True, inbox=inbox, key=key, policy=Policy(max_attempts=1))
    for number in (1, 2, 3):
        sandbox.send("jobs", number)
    sandbox.run()
    assert [each.body for each in sandbox.waiting("out")] == [b"1", b"3"]
