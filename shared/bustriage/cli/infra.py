"""`bustriage infra`."""

import os
import re
import sys
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import typer

from bustriage.adapters.settings.app_settings import app_setting, resolve
from bustriage.adapters.settings.host_json import HostJson
from bustriage.cli import terminal
from bustriage.handlers.endpoint import Endpoint
from bustriage.infra import folder
from bustriage.infra.entities import Choices, Json, PlainTrigger, describe
from bustriage.infra.files import render
from bustriage.policy.policy import ConfigurationError
from bustriage.sandbox.indexing import (
    endpoints_of,
    functions_of,
    load_app,
    output_connections,
    plain_triggers,
)


def infra(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that holds function_app.py.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write. It remembers the options.")],
    name: Annotated[str | None, typer.Option(help="The service's name, by default that of DIR.")] = None,
    add_only: Annotated[
        bool | None,
        typer.Option(
            "--add-only/--whole", help="For a deployed app: add only retry queues, roles and alerts."
        ),
    ] = None,
    sends_to_queue: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A queue that ctx.send sends to. Repeatable.")
    ] = None,
    sends_to_topic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A topic that ctx.send sends to. Repeatable.")
    ] = None,
    connection: Annotated[
        str | None, typer.Option(metavar="SETTING", help="Only the handlers that use this connection.")
    ] = None,
    bicep: Annotated[
        bool | None, typer.Option("--bicep/--no-bicep", help="--no-bicep writes only the JSON files.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that were edited.")] = False,
) -> None:
    """Write the Bicep, deploy script and emulator config that an app's handlers need."""
    with terminal.one_line_errors(ConfigurationError, OSError):
        app = load_app(directory)
        given: dict[str, Any] = {
            "name": name,
            "add_only": add_only,
            "bicep": bicep,
            "connection": connection,
            "sends_to_queue": sends_to_queue and [resolve(queue) for queue in sends_to_queue],
            "sends_to_topic": sends_to_topic and [resolve(topic) for topic in sends_to_topic],
        }
        # Forgetting --add-only on a later run must not take over the user's own entities.
        record = folder.read_record(out)
        # Each connection's folder needs a name of its own, or their alerts would replace each other.
        choices = (
            record.choices
            if record
            else Choices(name=f"{directory.resolve().name} {connection or ''}".strip())
        )
        for key in ("sends_to_queue", "sends_to_topic"):
            given[key] = list(dict.fromkeys([*getattr(choices, key), *(given[key] or ())]))
        choices = replace(choices, **{key: value for key, value in given.items() if value not in (None, [])})
        choices = replace(choices, name=_resource_name(choices.name))

        code = _own_code(directory)
        bindings = "\n".join(str(function.get_trigger().get_dict_repr()) for function in functions_of(app))
        endpoints = endpoints_of(app)
        plain = [
            PlainTrigger(each.dead_letters_of or each.source, each.sessions, each.connection)
            for each in plain_triggers(app, terminal.err.print)
        ]
        names = [f"{each.source} {each.retry_queue or ''}" for each in endpoints]
        names += [*(str(each.source) for each in plain), *choices.sends_to_queue, *choices.sends_to_topic]
        settings = _naming_settings(f"{bindings}\n{code}", names)
        plain = [e for e in plain if (choices.connection or e.connection).lower() == e.connection.lower()]
        entities = describe(_chosen(endpoints, choices.connection), plain, settings, choices)
        if not choices.connection:
            entities["connections"] += sorted(output_connections(app) - set(entities["connections"]))
        earlier = folder.earlier_settings(out)
        app_from_folder = Path(os.path.relpath(directory.resolve(), out.resolve()))
        folder.write(out, render(entities, choices, app_from_folder), choices, force=force)
        exports = "configure_telemetry" in code and HostJson(directory).get("telemetryMode") is not None
    for setting, value in earlier.items():
        if settings.get(setting, value) != value:
            terminal.out.print(
                f"%{setting}% was {value} before, so this names another entity.", style="yellow"
            )
    _report(entities, choices, out, exports_telemetry=exports)


def _resource_name(name: str) -> str:
    """In the characters that every kind of Azure resource accepts."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return plain if len(plain) >= 3 else f"service-{sha256(os.fsencode(name)).hexdigest()[:6]}"


def _chosen(endpoints: list[Endpoint], connection: str | None) -> list[Endpoint]:
    chosen = [e for e in endpoints if not connection or e.connection.lower() == connection.lower()]
    if not chosen:
        where = f" on the connection {connection}" if connection else ""
        raise ConfigurationError(f"The app has no bustriage handler{where}")
    return chosen


def _own_code(directory: Path) -> str:
    """The source of the app's modules that loading it imported."""
    root = directory.resolve()
    paths = [Path(str(getattr(module, "__file__", ""))) for module in list(sys.modules.values())]
    return "\n".join(
        path.read_text(encoding="utf-8", errors="replace")
        for path in paths
        if path.suffix == ".py"
        and path.is_relative_to(root)
        and not {"site-packages", "bustriage"} & set(path.relative_to(root).parts)
    )


def _naming_settings(text: str, names: list[str]) -> dict[str, str]:
    """Each `%Setting%` in `text` whose value is part of an entity's name, and so is no secret."""
    # Azure on Linux refuses a colon in a setting's name, and the host reads __ as one.
    return {
        setting.replace(":", "__"): value
        for setting in sorted(set(re.findall(r"%([\w.:-]+)(?=%)", text)))
        if (value := app_setting(setting)) and any(value in name for name in names)
    }


def _report(entities: Json, choices: Choices, out: Path, *, exports_telemetry: bool) -> None:
    say = terminal.out.print
    for handler in entities["handlers"]:
        say(f"{handler['entity']}: retries {handler['retryQueue'] or 'under the session lock'}")
    for setting, value in entities["appSettings"].items():
        say(f"%{setting}% is {value}. If Azure needs another name, set the variable and run this again.")
    sent_to = ", ".join([*choices.sends_to_queue, *choices.sends_to_topic])
    say(f"ctx.send may send to: {sent_to or 'nothing. See --sends-to-queue and --sends-to-topic'}.")
    if len(entities["connections"]) > 1:
        connections = ", ".join(entities["connections"])
        say(f"The connections {connections} will share one namespace. To keep them apart, use --connection.")
    if not exports_telemetry:
        say(
            "Log alerts will stay silent until the app calls configure_telemetry() and host.json has "
            '"telemetryMode": "OpenTelemetry".',
            style="yellow",
        )
    say(
        f"Wrote {out} for {choices.name}."
        + (f" Next: {out / 'deploy.sh'}, or azd up in that folder" if choices.bicep else "")
    )
