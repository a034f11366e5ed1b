"""What the app's HTTP clients share."""

from collections.abc import AsyncGenerator
from typing import TypeVar

import httpx
from azure.core.credentials_async import AsyncTokenCredential
from pydantic import BaseModel, ValidationError

from bustriage import Category, HttpProcessingError

M = TypeVar("M", bound=BaseModel)

TIMEOUT = httpx.Timeout(60, connect=10)


class EntraAuth(httpx.Auth):
    def __init__(self, credential: AsyncTokenCredential, scope: str) -> None:
        self._credential = credential
        self._scope = scope

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        request.headers["Authorization"] = f"Bearer {(await self._credential.get_token(self._scope)).token}"
        yield request


def read_reply(model: type[M], response: httpx.Response) -> M:
    try:
        return model.model_validate_json(response.content.decode("utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        # The fault is the service's, not the message's, so it must not count as a validation failure.
        message = f"{response.url.host} sent a reply that does not fit {model.__name__}"
        raise HttpProcessingError(Category.UNCLASSIFIED, message) from error
