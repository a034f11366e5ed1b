"""`HttpProcessingError`: one contract for the failure of any outbound call."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from bustriage.classification.categories import Action, Category, FailureType
from bustriage.classification.classifier import classify
from bustriage.classification.errors import MessageProcessingError

if TYPE_CHECKING:
    from bustriage.classification.findings import Finding


class HttpProcessingError(MessageProcessingError):
    """A failed HTTP call or poll, with `type`, `action` and `message`.

    Given a category, it always wins. Built by `from_response` or `wrap`, it is classified like the client's
    own error would be, under the policy of the handler that raises it.
    """

    finding: "Finding | None" = None

    @classmethod
    def from_response(
        cls, response: Any, detail: str | None = None, *, metadata: Mapping[str, object] | None = None
    ) -> Self:
        """From a response of httpx, requests, aiohttp, urllib or azure-core. Its body is never downloaded."""
        # Kept out of cold starts.
        from bustriage.classification.error_text import metadata_without_credentials, without_sent_credentials
        from bustriage.classification.reading.general import read_response

        finding = read_response(response, detail, datetime.now(UTC))
        if finding is None:
            raise TypeError(f"{type(response).__name__} is not an HTTP response")
        error = cls(Category.UNCLASSIFIED, "", metadata=metadata)
        error.finding = replace(
            finding,
            message=finding.message and without_sent_credentials(finding.message, response),
            metadata=metadata_without_credentials(finding.metadata, response),
        )
        return error._derived()

    @classmethod
    def wrap(
        cls, cause: BaseException, message: str = "", *, metadata: Mapping[str, object] | None = None
    ) -> Self:
        """From any exception, which becomes the cause. `message` says what was being done."""
        error = cls(Category.UNCLASSIFIED, message, metadata=metadata)
        error.__cause__ = cause
        return error._derived()

    @property
    def type(self) -> FailureType:
        return self.category.type

    @property
    def action(self) -> Action:
        return classify(self).action

    def _derived(self) -> Self:
        self.is_stated = False
        result = classify(self)
        self.category, self.message, self.retry_after = result.category, result.message, result.retry_after
        self.metadata = dict(result.metadata)
        return self
