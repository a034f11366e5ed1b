"""Errors of the standard library that are not about the network, and wrappers that only retry."""

import re
from pathlib import PurePath

from bustriage.classification.categories import Category
from bustriage.classification.findings import Finding, Raised, Rules, classes, package_of
from bustriage.redaction.text import text_of

_CONNECTION_STRING = re.compile(r"(?i)(?:from|parse)_conn(?:ection)?_str")


def _missing_setting(raised: Raised) -> Finding | None:
    frames = [frame for frame, _ in raised.frames()]
    if frames and package_of(frames[-1]) == "os":
        return Finding(Category.PERMANENT_CONFIGURATION, "os.environ", f"Missing app setting: {raised.text}")
    return None


def _bad_address(raised: Raised) -> Finding | None:
    """Azure's SDKs and urllib report an unusable setting as a bare ValueError."""
    parsing = any(
        package_of(frame).startswith("azure.") and _CONNECTION_STRING.search(frame.f_code.co_name)
        for frame, _ in raised.frames()
    )
    if parsing or raised.text == "Connection string is either blank or malformed.":
        return Finding(Category.PERMANENT_CONFIGURATION, "connection-string")
    if raised.passed_through("urllib") and raised.text.startswith("unknown url type"):
        return Finding(Category.PERMANENT_CONFIGURATION, "url")
    return None


def _subprocess(raised: Raised) -> Finding:
    """Arguments often hold credentials, so only the program is named."""
    command = raised.get("cmd")
    words = text_of(command[0] if isinstance(command, list | tuple) else command).split(maxsplit=1)
    first = words[0] if words else ""
    program = "The command" if "=" in first else PurePath(first).name
    if (seconds := raised.get("timeout")) is not None:
        return Finding(Category.TRANSIENT_TIMEOUT, "subprocess", f"{program} timed out after {seconds} s")
    code = raised.get("returncode")
    message = f"{program} returned non-zero exit status {code}"
    return Finding(Category.UNCLASSIFIED, "subprocess", message, metadata={"code": code})


RULES: Rules = {
    "builtins.KeyError": _missing_setting,
    "builtins.ValueError": _bad_address,
    "builtins.MemoryError": Category.TRANSIENT_RESOURCE,
    **classes("subprocess", {_subprocess: "CalledProcessError TimeoutExpired"}),
}

WRAPS = {"tenacity.RetryError": ("last_attempt._exception",)}
