"""Shares evidence between instances through Table Storage, in the app's own storage account."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from azure.core import MatchConditions
from azure.core.exceptions import ResourceExistsError, ResourceModifiedError, ResourceNotFoundError
from azure.data.tables.aio import TableClient

from bustriage.adapters.connection import credential
from bustriage.adapters.settings import app_setting
from bustriage.policy.policy import ConfigurationError

TABLE = "bustriageEvidence"
STORAGE = "AzureWebJobsStorage"


class TableStore:
    async def update(
        self, partition: str, row: str, change: Callable[[str | None], str], now: datetime
    ) -> str:
        """Optimistic: whoever loses a race reads again. The caller limits the time."""
        keys = {"PartitionKey": quote(partition, safe="").replace("%", "~"), "RowKey": row}
        async with self._client() as table:
            while True:
                try:
                    stored = await table.get_entity(*keys.values())
                except ResourceNotFoundError:
                    stored = None
                text = change(stored.get("evidence") if stored else None)
                entity = {**keys, "evidence": text, "updatedAt": now}
                try:
                    if stored is None:
                        await table.create_entity(entity)
                    elif text != stored.get("evidence"):
                        await table.update_entity(
                            entity,
                            etag=stored.metadata["etag"],
                            match_condition=MatchConditions.IfNotModified,
                        )
                    return text
                except (ResourceExistsError, ResourceModifiedError):
                    continue
                except ResourceNotFoundError:
                    with suppress(ResourceExistsError):
                        await table.create_table()

    async def purge(self, before: datetime) -> None:
        """Table Storage has no expiry of its own."""
        async with self._client() as table:
            async for stored in table.query_entities("updatedAt lt @before", parameters={"before": before}):
                with suppress(ResourceModifiedError):
                    await table.delete_entity(stored, match_condition=MatchConditions.IfNotModified)

    def _client(self) -> TableClient:
        if secret := app_setting(STORAGE):
            return TableClient.from_connection_string(secret, TABLE, retry_total=0)
        account = app_setting(f"{STORAGE}__accountName")
        url = app_setting(f"{STORAGE}__tableServiceUri") or (
            account and f"https://{account}.table.core.windows.net"
        )
        if not url:
            raise ConfigurationError(f"Neither {STORAGE} nor {STORAGE}__tableServiceUri is set")
        return TableClient(url, TABLE, credential=self._credential, retry_total=0)

    @cached_property
    def _credential(self) -> Any:
        return credential(STORAGE)
