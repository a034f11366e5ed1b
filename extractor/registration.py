"""The registration API, which knows each application's extractors."""

from urllib.parse import quote

import httpx

from bustriage import Category, MessageProcessingError
from extractor.settings import Settings


class Registration:
    def __init__(self, settings: Settings) -> None:
        self._client = httpx.AsyncClient(base_url=str(settings.registration_api_url))

    async def extractors_for(self, application_id: str) -> list[str]:
        response = await self._client.get(f"applications/{quote(application_id, safe='')}/extractors")
        extractors = [extractor["id"] for extractor in response.raise_for_status().json()["extractors"]]
        if not extractors:
            raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, "No extractors configured")
        return extractors
