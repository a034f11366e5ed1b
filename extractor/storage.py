"""Files and results in Blob Storage."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import ContentSettings
from azure.storage.blob.aio import BlobClient

from bustriage import Category, MessageProcessingError
from extractor.messages import AcceptedFile, Job
from extractor.settings import Settings

# The SDK's own retries wait 15 s and more under the lock. A small first read bounds memory for large files.
_OPTIONS: dict[str, Any] = {"retry_total": 0, "max_single_get_size": 4 * 1024 * 1024}


class Storage:
    def __init__(self, settings: Settings, credential: AsyncTokenCredential) -> None:
        self._settings = settings
        self._credential = credential
        self._blob(settings.results_container, "-")  # fails at start-up if the settings cannot be parsed

    async def require(self, file: AcceptedFile) -> None:
        async with self._blob(file.container, file.blob_name) as blob:
            await blob.get_blob_properties()

    @asynccontextmanager
    async def open(self, file: AcceptedFile) -> AsyncIterator[tuple[int, AsyncIterator[bytes]]]:
        async with self._blob(file.container, file.blob_name) as blob:
            download = await blob.download_blob()
            # The SDK's iterator claims to be a sync one too, which misleads httpx.
            yield download.size, (chunk async for chunk in download.chunks())

    async def has_result(self, job: Job) -> bool:
        async with self._result(job) as blob:
            return await blob.exists()

    async def save_result(self, job: Job, content: bytes) -> None:
        """The first result stays."""
        try:
            async with self._result(job) as blob:
                await blob.upload_blob(
                    content, overwrite=False, content_settings=ContentSettings("application/json")
                )
        except HttpResponseError as error:
            code = getattr(error, "error_code", None)
            if code == "ContainerNotFound":
                message = f"The results container '{self._settings.results_container}' does not exist"
                raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, message) from error
            if code != "BlobAlreadyExists":
                raise

    def _result(self, job: Job) -> BlobClient:
        parts = (quote(part, safe="") for part in (job.application_id, job.file_id, job.extractor_id))
        return self._blob(self._settings.results_container, "/".join(parts) + ".json")

    def _blob(self, container: str, name: str) -> BlobClient:
        if secret := self._settings.blob_connection_string:
            return BlobClient.from_connection_string(secret.get_secret_value(), container, name, **_OPTIONS)
        return BlobClient(
            str(self._settings.blob_account_url), container, name, credential=self._credential, **_OPTIONS
        )
