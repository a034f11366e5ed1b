"""host.json, read as the Functions host and its Service Bus extension 5.x read it."""

import json
import os
from collections.abc import Iterator
from datetime import timedelta
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from bustriage.adapters.settings.app_settings import app_setting, read_json, script_file_name, setting_key
from bustriage.adapters.settings.timespan import parse_timespan
from bustriage.policy.deadlines import HostLimits
from bustriage.policy.policy import LONGEST, ConfigurationError

# The extension has one value for all triggers, with or without sessions: the first of these that is set.
_LOCK_RENEWAL = (
    "extensions:serviceBus:maxAutoLockRenewalDuration",
    "extensions:serviceBus:messageHandlerOptions:maxAutoRenewDuration",
    "extensions:serviceBus:sessionHandlerOptions:maxAutoRenewDuration",
)


class HostJson:
    """An app's host.json, under the `AzureFunctionsJobHost__` settings that override it."""

    def __init__(self, directory: Path) -> None:
        self._values = dict(_flatten(read_json(directory / "host.json")))

    @property
    def is_empty(self) -> bool:
        return not self._values

    def get(self, path: str) -> str | None:
        return app_setting(f"AzureFunctionsJobHost:{path}") or self._values.get(setting_key(path)) or None

    def get_list(self, path: str) -> list[str]:
        return list(filter(None, takewhile(bool, (self.get(f"{path}:{index}") for index in count()))))

    @property
    def web_sockets(self) -> bool:
        # .NET reads an enumeration by name or by number.
        return (self.get("extensions:serviceBus:transportType") or "").lower() in ("amqpwebsockets", "1")

    @property
    def limits(self) -> HostLimits:
        on_consumption_plan = (app_setting("WEBSITE_SKU") or "").lower() == "dynamic"
        timeout = self._duration("functionTimeout", least=timedelta(seconds=1), unlimited="-1")
        renewal_path = next(filter(self.get, _LOCK_RENEWAL), _LOCK_RENEWAL[0])
        renewal = self._duration(renewal_path, least=timedelta(0), unlimited="-00:00:00.001")
        size = self.get("extensions:serviceBus:maxMessageBatchSize") or ""
        return HostLimits(
            timeout or timedelta(minutes=5 if on_consumption_plan else 30),
            timedelta(minutes=5) if renewal is None else renewal,
            int(size) if size.isdecimal() and int(size) else 1000,
        )

    def _duration(self, path: str, *, least: timedelta, unlimited: str) -> timedelta | None:
        if (text := self.get(path)) is None:
            return None
        try:
            length = parse_timespan(text)
        except ValueError as error:
            raise ConfigurationError(f"host.json: {path} {error}") from None
        if length == parse_timespan(unlimited):
            return LONGEST
        if length < least:
            raise ConfigurationError(
                f"host.json: {path} must be at least {least}, or {unlimited} for no limit, not {text!r}"
            )
        return min(LONGEST, length)


def app_directory(source_file: str) -> Path:
    """The root of the function app that a source file belongs to."""
    if root := os.environ.get("AzureWebJobsScriptRoot"):  # noqa: SIM112
        return Path(root)
    folders, markers = Path(source_file).resolve().parents, ("host.json", script_file_name())
    return next(
        (folder for folder in folders if any((folder / name).is_file() for name in markers)), folders[0]
    )


def _flatten(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(inner, *path, str(key))
    elif value is not None:
        yield ":".join(path).lower(), value.strip() if isinstance(value, str) else json.dumps(value)
