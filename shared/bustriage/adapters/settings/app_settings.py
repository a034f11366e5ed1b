"""App settings, looked up as the Functions host looks them up."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bustriage.adapters.settings.lenient_json import parse_lenient_json
from bustriage.policy.policy import ConfigurationError

_TOKEN = re.compile(r"%([^%]*)(%?)")
# App Service passes its "connection strings" to the app under these prefixes.
_CONNECTION_STRING_PREFIX = re.compile(r"^(custom|sql|sqlazure|mysql)connstr_")


def setting_key(name: str) -> str:
    """Names ignore letter case, and `:` and `__` are the same separator."""
    return _CONNECTION_STRING_PREFIX.sub("connectionstrings:", name.replace("__", ":").lower())


def app_setting(name: str) -> str | None:
    wanted = setting_key(name)
    value = os.environ.get(name) or next((v for k, v in os.environ.items() if setting_key(k) == wanted), "")
    return value.strip() or None


@dataclass(frozen=True)
class Section:
    """A setting and those below it, such as `Bus` and `Bus__clientId`."""

    name: str

    @property
    def value(self) -> str | None:
        return app_setting(self.name)

    @property
    def exists(self) -> bool:
        """True for an empty setting too, which therefore hides a later section."""
        prefix = f"{setting_key(self.name)}:"
        return any(f"{setting_key(name)}:".startswith(prefix) for name in os.environ)

    def get(self, key: str) -> str | None:
        return app_setting(f"{self.name}__{key}")


def connection_section(*names: str) -> Section:
    """The first that exists. The host never mixes the settings of two sections."""
    sections = (Section(prefix + name) for name in names for prefix in ("ConnectionStrings__", ""))
    return next((section for section in sections if section.exists), Section(names[0]))


def is_disabled(function: str) -> bool | None:
    """None if no setting says either way."""
    values = (app_setting(separator.join(("AzureWebJobs", function, "Disabled"))) for separator in "._")
    value = next(filter(None, values), None)
    return None if value is None else value.lower() in ("true", "1")


def resolve(name: str) -> str:
    """Replace each `%Setting%` in the name of an entity or a connection."""

    def value(token: re.Match[str]) -> str:
        if not token[2]:
            raise ConfigurationError(f"The name {name} has a % that is not closed")
        if not (found := app_setting(token[1])):
            raise ConfigurationError(f"The name {name} needs the app setting {token[1]}, which is not set")
        if "=" in found:  # names are printed and logged
            raise ConfigurationError(
                f"The app setting {token[1]} must hold a name, not a connection string. "
                "To connect by it, leave out the % signs"
            )
        return found

    return _TOKEN.sub(value, name)


def script_file_name() -> str:
    """The file that the Python worker imports."""
    name = os.environ.get("PYTHON_SCRIPT_FILE_NAME") or "function_app.py"
    if not re.fullmatch(r"\w[\w-]*\.py", name, re.ASCII):
        raise ConfigurationError(f"PYTHON_SCRIPT_FILE_NAME must be a file name such as main.py, not {name!r}")
    return name


def read_json(path: Path) -> dict[str, Any]:
    """A settings file. Missing means empty."""
    if not path.is_file():
        return {}
    try:
        content = parse_lenient_json(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ConfigurationError(f"{path} must hold a JSON object")
    return content


def load_local_settings(directory: Path) -> None:
    """Add `local.settings.json` to the environment as `func start` does: what already has a value wins."""
    path = directory / "local.settings.json"
    content = {key.lower(): value for key, value in read_json(path).items()}
    if str(content.get("isencrypted") or False).strip().lower() != "false":
        raise ConfigurationError(f"{path} is encrypted: run 'func settings decrypt'")
    values, connections = content.get("values") or {}, content.get("connectionstrings") or {}
    if not (isinstance(values, dict) and isinstance(connections, dict)):
        raise ConfigurationError(f"{path}: Values and ConnectionStrings must be JSON objects")
    for name, entry in connections.items():
        secret = entry.get("ConnectionString") if isinstance(entry, dict) else entry
        values[f"ConnectionStrings:{name}"] = secret
    for name, value in values.items():
        if isinstance(value, dict | list):
            raise ConfigurationError(f"{path}: func refuses the nested value {name}. Write {name}__Key")
        if name and value is not None and not os.environ.get(name):
            try:
                os.environ[name] = value if isinstance(value, str) else json.dumps(value)
            except ValueError as error:
                raise ConfigurationError(f"{path}: {name.partition('=')[0]!r}: {error}") from None
