"""Why another framework or hand-written code gave up on a message, without that one message's data."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.sessions import PARKED, RECEIPT
from bustriage.redaction.redact import redact
from bustriage.redaction.text import MASK

BROKER_REASONS = (
    "MaxDeliveryCountExceeded",
    "TTLExpiredException",
    "HeaderSizeExceeded",
    "MaxTransferHopCountExceeded",
    "Session id is null",
)

# Where NServiceBus and MassTransit put the exception's type, message and stack.
_FAULT_PROPERTIES = (
    tuple(f"NServiceBus.ExceptionInfo.{name}" for name in ("ExceptionType", "Message", "StackTrace")),
    tuple(f"MT-Fault-{name}" for name in ("ExceptionType", "Message", "StackTrace")),
)


_LOOKED_AT = 400
_DATA = re.compile(
    r"""(?P<status>(?i:\b(?:http|status|code|returned|success)\W{1,3})[1-5]\d\d\b)
    | (?P<owner>\b(?i:customer|user|tenant|account|employee|patient|supplier)\ )(?:[A-Z][^\W\d_]+\b\ ?){1,3}
      (?<!\ )(?![\w@-])
    | (?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|\{.*\})
    | (?P<host>\b\w+://[^/\s]*)\S*
    | (?<![\w.+/\\-])[\w.+/\\-]*(?:[\d@\\]|\b[a-fA-F]{8,}\b)(?:[\w.+:@/\\-]*\w)?
    | \b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec|[AP]M)\b""",
    re.VERBOSE,
)
_RUN_OF_DATA = re.compile(r"#(?:[\s,;:]*#)+")
# A reason such as E1001 or Utf8Error is a name, although it has digits.
_CODE = re.compile(r"[A-Za-z_.]+\d{0,4}[A-Za-z_.]*|[1-5]\d\d")
_FRAME = re.compile(r"(?m)^[ \t]*at (\S.*)")
_LIBRARIES = ("System.", "Microsoft.", "Azure.", "Newtonsoft.", "NServiceBus.", "MassTransit.", "java.")


class Fault(NamedTuple):
    error_type: str = ""
    message: str = ""
    stack: str = ""


def fault_of(properties: Mapping[str, Any]) -> Fault:
    for names in _FAULT_PROPERTIES:
        if names[0] in properties or names[1] in properties:
            return Fault(*(str(properties.get(name) or "") for name in names))
    return Fault()


def foreign_frame(stack: str) -> str | None:
    """Of a .NET or Java stack, the innermost frame that is not a library's."""
    frames = [frame.strip() for frame in _FRAME.findall(stack)]
    return next((frame for frame in frames if not frame.startswith(_LIBRARIES)), next(iter(frames), None))


def reason_shape(reason: str) -> str:
    """`Invoice 7001 failed` gives `Invoice # failed`."""
    return reason if _CODE.fullmatch(reason[:_LOOKED_AT]) else _shape(reason[:_LOOKED_AT])


def foreign_fingerprint(reason: str, description: str, fault: Fault) -> str:
    if reason in (*BROKER_REASONS, PARKED, RECEIPT):
        return reason
    parts = [
        reason_shape(reason),
        fault.error_type,
        _shape((fault.message or description).lstrip()[:_LOOKED_AT].partition("\n")[0]),
        # Without the file and line, which change with each build.
        (foreign_frame(fault.stack) or "").partition("(")[0],
    ]
    return "x1-" + sha256("\0".join(parts).casefold().encode(errors="replace")).hexdigest()[:12]


@lru_cache(maxsize=256)
def without_secrets(reason: str) -> str:
    """Unchanged if it has none, so that it can be given back to `--category`."""
    redacted = redact(reason, limit=MAX_MESSAGE)
    return redacted if MASK in redacted or len(reason) > MAX_MESSAGE else reason


@lru_cache(maxsize=256)
def _shape(text: str) -> str:
    masked = _DATA.sub(lambda data: data["status"] or (data["owner"] or data["host"] or "") + "#", text)
    return " ".join(_RUN_OF_DATA.sub("#", masked).split())
