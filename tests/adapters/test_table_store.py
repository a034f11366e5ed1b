"""The evidence table, through the real client on Azurite."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from azure.data.tables import TableServiceClient

from bustriage import ConfigurationError
from bustriage.adapters.table_store import TableStore
from tests.support.servers import azurite
from tests.support.traffic import HOUR, Traffic

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("tables")]

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def connection():
    with azurite("table") as connection:
        yield connection


@pytest.fixture
def rows(connection, monkeypatch):
    monkeypatch.setenv("AzureWebJobsStorage", connection)
    with TableServiceClient.from_connection_string(connection) as service:
        service.delete_table("bustriageEvidence")
        yield lambda: list(service.get_table_client("bustriageEvidence").list_entities())


async def test_concurrent_writers_create_the_table_and_lose_nothing(rows):
    def adding(letter):
        return lambda text: "".join(sorted((text or "") + letter))

    await asyncio.gather(*(TableStore().update("files/index", "1", adding(c), NOW) for c in "abcdefghij"))
    assert [row["evidence"] for row in rows()] == ["abcdefghij"]


async def test_entities_with_similar_names_have_rows_of_their_own(rows):
    names = ["a/b", "a_b", "a-b", "a.b", "a/b/c"]
    for name in names:
        await TableStore().update(name, "1", lambda text, name=name: text or name, NOW)
    assert sorted(row["evidence"] for row in rows()) == sorted(names)


async def test_purge_removes_only_old_rows(rows):
    store = TableStore()
    await store.update("jobs", "1", lambda _: "old", NOW - timedelta(days=2))
    await store.update("jobs", "2", lambda _: "new", NOW)
    await asyncio.gather(*(store.purge(NOW - timedelta(days=1)) for _ in range(3)))
    assert [row["evidence"] for row in rows()] == ["new"]


async def test_a_missing_setting_is_named(monkeypatch):
    monkeypatch.delenv("AzureWebJobsStorage", raising=False)
    with pytest.raises(ConfigurationError, match="AzureWebJobsStorage"):
        await TableStore().update("jobs", "1", lambda _: "x", NOW)


def test_a_verdict_passes_from_one_instance_to_another(rows):
    def instance():
        traffic = Traffic(lambda number, second: number % 600 == 0 and KeyError("price"))
        traffic.sandbox.host.store = TableStore()
        return traffic

    first, second = instance(), instance()
    first.send(range(0, 2 * HOUR + 1, 300)).run(2 * HOUR)
    assert second.send(range(2 * HOUR + 590, 2 * HOUR + 620)).run().stops() == {
        2 * HOUR + 600: "confirmed-bug"
    }
    assert len(rows()) == 2
