"""A stand-in for Document Intelligence. A document's first word tells it how to behave."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from demo.server import Reply, Request

KEY = "demo-key"
_ROUTE = re.compile(r"/documentintelligence/documentModels/([^/:]+)(?::analyze|/analyzeResults/([\w-]+))")


@dataclass
class Analysis:
    text: str
    started_at: datetime
    polls: int = 0


def problem(code: str, inner: str, message: str) -> dict[str, object]:
    return {
        "error": {
            "code": code,
            "message": "The request failed.",
            "innererror": {"code": inner, "message": message},
        }
    }


class DocumentIntelligenceApi:
    """An analysis is finished at its third poll, or once `duration` has passed if that is later."""

    def __init__(self) -> None:
        self.now: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.duration = timedelta(0)
        self.analyses: dict[str, Analysis] = {}

    def __call__(self, request: Request) -> Reply:
        route = _ROUTE.fullmatch(request.path)
        if request.headers.get("Ocp-Apim-Subscription-Key") != KEY:
            return Reply(401, {"error": {"code": "401", "message": "The subscription key is not valid."}})
        if not route or request.query.get("api-version") != "2024-11-30":
            return Reply(404, {"error": {"code": "404", "message": "No such resource."}})
        model, result_id = route.groups()
        if not model.startswith("prebuilt-"):
            return Reply(404, problem("NotFound", "ModelNotFound", "There is no such model."))
        return self._poll(model, result_id) if result_id else self._submit(request, model)

    def _submit(self, request: Request, model: str) -> Reply:
        text, result_id = request.body.decode(errors="replace"), str(uuid4())
        if text.startswith("unsupported") or not text:
            return Reply(
                400, problem("InvalidRequest", "InvalidContent", "The file's format is not supported.")
            )
        self.analyses[result_id] = Analysis(text, self.now())
        path = (
            f"/documentintelligence/documentModels/{model}/analyzeResults/{result_id}?api-version=2024-11-30"
        )
        return Reply(
            202, headers={"Operation-Location": f"http://{request.headers['Host']}{path}", "Retry-After": "1"}
        )

    def _poll(self, model: str, result_id: str) -> Reply:
        if not (analysis := self.analyses.get(result_id)):
            return Reply(404, problem("NotFound", "OperationNotFound", "There is no such operation."))
        analysis.polls += 1
        times = dict.fromkeys(("createdDateTime", "lastUpdatedDateTime"), f"{analysis.started_at:%FT%TZ}")
        if analysis.polls < 3 or self.now() < analysis.started_at + self.duration:
            return Reply(
                200,
                {"status": "running" if analysis.polls > 1 else "notStarted", **times},
                {"Retry-After": "1"},
            )
        return Reply(200, {**times, **self._ending(model, analysis)})

    def _ending(self, model: str, analysis: Analysis) -> dict[str, object]:
        match analysis.text.split(maxsplit=1)[0]:
            case "corrupt":
                return {
                    "status": "failed",
                    **problem("InvalidRequest", "InvalidContent", "The file is corrupt."),
                }
            case "canceled" | "skipped" | "endless" as word:
                return {"status": "running" if word == "endless" else word}
            case "unlucky" | "cursed" as word:
                first = next(other for other in self.analyses.values() if other.text == analysis.text)
                if word == "cursed" or analysis is first:
                    return {
                        "status": "failed",
                        **problem("InternalServerError", "Unknown", "Something broke."),
                    }
        result = {
            "apiVersion": "2024-11-30",
            "modelId": model,
            "stringIndexType": "textElements",
            "pages": [],
        }
        return {"status": "succeeded", "analyzeResult": {**result, "content": analysis.text}}
