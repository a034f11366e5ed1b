"""Azure AI Document Intelligence, over its REST API, since the SDK's poller waits in process."""

import re
from collections.abc import AsyncIterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx
from azure.core.credentials_async import AsyncTokenCredential
from pydantic import BaseModel, ValidationError

from bustriage import Category, HttpProcessingError, quick_retry
from bustriage.classification.statuses import retry_after
from extractor.calls import TIMEOUT, EntraAuth, read_reply
from extractor.settings import Settings

API_VERSION = "2024-11-30"
SCOPE = "https://cognitiveservices.azure.com/.default"

# The inner code is tried before the outer one.
_CODES = {
    "InvalidRequest": Category.PERMANENT_VALIDATION,
    "InvalidArgument": Category.PERMANENT_VALIDATION,
    "UnsupportedMediaType": Category.PERMANENT_VALIDATION,
    "InvalidContent": Category.PERMANENT_VALIDATION,
    "InvalidContentDimensions": Category.PERMANENT_VALIDATION,
    "InvalidContentLength": Category.PERMANENT_VALIDATION,
    "UnsupportedContent": Category.PERMANENT_VALIDATION,
    "ModelNotFound": Category.PERMANENT_CONFIGURATION,
    "NotSupportedApiVersion": Category.PERMANENT_CONFIGURATION,
    "Forbidden": Category.PERMANENT_AUTHORIZATION,
    "NotFound": Category.PERMANENT_NOT_FOUND,
    "Conflict": Category.PERMANENT_BUSINESS_RULE,
    "ContentSourceTimeout": Category.TRANSIENT_TIMEOUT,
    "ModelNotReady": Category.TRANSIENT_RESOURCE,
    "InternalServerError": Category.TRANSIENT_SERVICE,
    "ServiceUnavailable": Category.TRANSIENT_SERVICE,
}
_RESULT_ID = re.compile(r"/analyzeResults/([\w-]+)(?:\?|$)")


class Problem(BaseModel):
    code: str = ""
    message: str = ""
    innererror: "Problem | None" = None

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" + (f" {self.innererror}" if self.innererror else "")

    def as_error(self) -> HttpProcessingError:
        inner = _CODES.get(self.innererror.code) if self.innererror else None
        category = inner or _CODES.get(self.code, Category.UNCLASSIFIED)
        return HttpProcessingError(category, f"The analysis failed. {self}", metadata={"code": self.code})


class Operation(BaseModel):
    status: str = ""
    error: Problem | None = None


@dataclass(frozen=True)
class Running:
    result_id: str
    retry_after: timedelta


class DocumentIntelligence:
    def __init__(self, settings: Settings, credential: AsyncTokenCredential) -> None:
        key = settings.document_intelligence_key
        # httpx follows no redirect unless asked, so credentials stay with this endpoint.
        self._client = httpx.AsyncClient(
            base_url=f"{str(settings.document_intelligence_endpoint).rstrip('/')}/documentintelligence/documentModels",
            params={"api-version": API_VERSION},
            headers={"Ocp-Apim-Subscription-Key": key.get_secret_value()} if key else None,
            auth=None if key else EntraAuth(credential, SCOPE),
            timeout=TIMEOUT,
        )

    async def submit(self, model_id: str, size: int, content: AsyncIterable[bytes]) -> Running:
        """Not repeated in process: each accepted call is billed."""
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        response = await self._client.post(f"/{model_id}:analyze", headers=headers, content=content)
        _require(202, response)
        # Only the id is taken from the reply, so that it cannot send our credentials elsewhere.
        if not (match := _RESULT_ID.search(response.headers.get("Operation-Location", ""))):
            raise HttpProcessingError(Category.UNCLASSIFIED, "The 202 reply has no usable Operation-Location")
        return Running(match[1], _retry_after(response))

    @quick_retry()
    async def check(self, model_id: str, result_id: str) -> Running | HttpProcessingError | bytes:
        """The finished operation's JSON, or why it ended without one. Raises if the question failed."""
        response = await self._client.get(f"/{model_id}/analyzeResults/{quote(result_id, safe='')}")
        _require(200, response)
        operation = read_reply(Operation, response)
        match operation.status.lower():
            case "notstarted" | "running":
                return Running(result_id, _retry_after(response))
            case "succeeded":
                return response.content
            case "failed":
                return (operation.error or Problem(message="No reason was given.")).as_error()
            case "canceled" | "skipped":
                return HttpProcessingError(
                    Category.PERMANENT_BUSINESS_RULE, f"The analysis was {operation.status}"
                )
        raise HttpProcessingError(
            Category.UNCLASSIFIED, f"The analysis has the unknown status '{operation.status}'"
        )


def _require(status: int, response: httpx.Response) -> None:
    if response.status_code == status:
        return
    try:
        problem = Operation.model_validate_json(response.content).error
    except ValidationError:
        problem = None
    error = HttpProcessingError.from_response(response, str(problem) if problem else None)
    if problem and problem.innererror and (category := _CODES.get(problem.innererror.code)):
        raise HttpProcessingError(
            category, error.message, metadata=error.metadata, retry_after=error.retry_after
        )
    raise error


def _retry_after(response: httpx.Response) -> timedelta:
    return retry_after(response.headers, datetime.now(UTC)) or timedelta(0)
