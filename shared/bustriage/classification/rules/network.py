"""Sockets, DNS and time-outs, as the standard library reports them."""

import errno

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Finding, Raised, Rules

ERRNOS = (
    "ECONNREFUSED",
    "ETIMEDOUT",
    "ENETUNREACH",
    "ECONNRESET",
    "ECONNABORTED",
    "EHOSTUNREACH",
    "EPIPE",
    "ENETDOWN",
    "ENETRESET",
    "EHOSTDOWN",
)
_NAMES = {getattr(errno, name): name for name in ERRNOS}


def _by_errno(raised: Raised) -> Finding | None:
    name = _NAMES.get(raised.get("errno"))
    return Finding(Category.TRANSIENT_NETWORK, f"errno:{name}") if name else None


def _timeout(raised: Raised) -> Finding:
    return _by_errno(raised) or Finding(Category.TRANSIENT_TIMEOUT, "type:builtins.TimeoutError")


RULES: Rules = {
    "builtins.OSError": _by_errno,
    "builtins.ConnectionError": Category.TRANSIENT_NETWORK,
    "builtins.TimeoutError": _timeout,
    "socket.gaierror": Category.TRANSIENT_NETWORK,
    "socket.herror": Category.TRANSIENT_NETWORK,
}
