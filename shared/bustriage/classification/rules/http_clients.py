"""httpx, requests and urllib."""

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Finding, Raised, Rules
from bustriage.classification.statuses import from_status


def _response(raised: Raised) -> Finding | None:
    return from_status(
        raised.get("response.status_code"),
        now=raised.now,
        headers=raised.get("response.headers"),
        method=raised.get("request.method", "response.request.method"),
        url=raised.get("request.url", "response.url"),
    )


def _urllib(raised: Raised) -> Finding | None:
    return from_status(
        raised.get("code"), now=raised.now, headers=raised.get("headers"), url=raised.get("filename")
    )


RULES: Rules = {
    "httpx.HTTPStatusError": _response,
    "httpx.PoolTimeout": Category.TRANSIENT_RESOURCE,
    "httpx.TimeoutException": Category.TRANSIENT_TIMEOUT,
    "httpx.NetworkError": Category.TRANSIENT_NETWORK,
    "httpx.RemoteProtocolError": Category.TRANSIENT_NETWORK,
    "requests.HTTPError": _response,
    "requests.ConnectTimeout": Category.TRANSIENT_TIMEOUT,
    "requests.Timeout": Category.TRANSIENT_TIMEOUT,
    "requests.ConnectionError": Category.TRANSIENT_NETWORK,
    "requests.JSONDecodeError": Category.UNCLASSIFIED,
    "urllib.HTTPError": _urllib,
}

WRAPS = {"urllib.URLError": ("reason",)}
