"""What HTTP statuses and `Retry-After` mean, whichever client reports them."""

import math
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any

from bustriage.classification.categories import Category, FailureType
from bustriage.classification.evidence import Finding
from bustriage.classification.redaction import safe_url

_BY_CATEGORY = {
    Category.TRANSIENT_TIMEOUT: (408,),
    Category.TRANSIENT_THROTTLING: (429, 509),
    Category.TRANSIENT_SERVICE: (500, 502, 503, 504, 507),
    Category.PERMANENT_VALIDATION: (400, 405, 406, 411, 413, 414, 415, 422, 426, 428, 431, 501, 505),
    Category.PERMANENT_AUTHORIZATION: (401, 403, 451),
    Category.PERMANENT_NOT_FOUND: (404, 410),
    Category.PERMANENT_BUSINESS_RULE: (409, 412, 424),
}
STATUSES = {status: category for category, statuses in _BY_CATEGORY.items() for status in statuses}
TRANSIENT_STATUSES = frozenset(
    s for s, category in STATUSES.items() if category.type is FailureType.TRANSIENT
)

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_LONGEST_HINT = timedelta(days=3650).total_seconds()


def from_status(
    status: object,
    *,
    now: datetime,
    headers: Any = None,
    method: object = None,
    url: object = None,
    detail: str | None = None,
) -> Finding | None:
    """The finding for an HTTP reply. `detail` is the server's own explanation."""
    if not isinstance(status, int) or not 100 <= status <= 599:
        return None
    status = int(status)
    message = f"HTTP {status} {_PHRASES.get(status, '')}".rstrip()
    metadata: dict[str, object] = {"status": status}
    if isinstance(method, str):
        metadata["method"] = method
    if url:
        metadata["url"] = safe_url(str(url))
        message += f" from {metadata.get('method', 'request to')} {metadata['url']}"
    return Finding(
        STATUSES.get(status, Category.UNCLASSIFIED),
        f"http-status:{status}",
        message=f"{message}: {detail}" if detail else message,
        retry_after=retry_after(headers, now),
        metadata=metadata,
        status=status,
    )


def retry_after(headers: Any, now: datetime) -> timedelta | None:
    """The wait that a reply's headers ask for, if they ask for a usable one."""
    try:
        values = {str(name).lower(): str(value).strip() for name, value in headers.items()}
    except Exception:
        return None
    value = values.get("retry-after", "")
    seconds = _number(value)
    if seconds is None and (date := _date(value)):
        seconds = max((date - now).total_seconds(), 0)
    return None if seconds is None else timedelta(seconds=min(seconds, _LONGEST_HINT))


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None


def _date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    try:
        date = parsedate_to_datetime(text[:64])
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
