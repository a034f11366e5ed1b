"""Clients built on azure-core."""

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Finding, Raised, Rules, unless_cause_says
from bustriage.classification.statuses import from_status


def _response(raised: Raised) -> Finding | None:
    return from_status(
        raised.get("status_code"),
        now=raised.now,
        headers=raised.get("response.headers"),
        method=raised.get("response.request.method"),
        url=raised.get("response.request.url"),
        detail=raised.text.partition("\n")[0],
    )


RULES: Rules = {
    "azure.core.HttpResponseError": _response,
    "azure.core.ServiceRequestError": unless_cause_says(Category.TRANSIENT_NETWORK),
    "azure.core.ServiceResponseError": unless_cause_says(Category.TRANSIENT_NETWORK),
}

WRAPS = {"azure.core.AzureError": ("inner_exception",)}
