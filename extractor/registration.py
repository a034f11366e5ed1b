"""The registration API, which knows each application's extractors."""

from urllib.parse import quote

import httpx
from azure.core.credentials_async import AsyncTokenCredential

from bustriage import quick_retry
from extractor.calls import TIMEOUT, EntraAuth, read_reply
from extractor.messages import Contract, Id, ModelId
from extractor.settings import Settings


class Extractor(Contract):
    id: Id
    model_id: ModelId


class Extractors(Contract):
    extractors: list[Extractor]


class Registration:
    def __init__(self, settings: Settings, credential: AsyncTokenCredential) -> None:
        scope = settings.registration_api_scope
        auth = EntraAuth(credential, scope) if scope else None
        self._client = httpx.AsyncClient(
            base_url=str(settings.registration_api_url), auth=auth, timeout=TIMEOUT
        )

    @quick_retry()
    async def extractors_for(self, application_id: str) -> list[Extractor]:
        response = await self._client.get(f"applications/{quote(application_id, safe='')}/extractors")
        return read_reply(Extractors, response.raise_for_status()).extractors
