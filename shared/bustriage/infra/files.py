"""The text of every file that `bustriage infra` writes."""

import json
import re
import shlex
from pathlib import Path, PurePath

from bustriage.infra.emulator import emulator_config
from bustriage.infra.entities import Choices, Json

TEMPLATES = Path(__file__).with_name("templates")


def render(entities: Json, choices: Choices, app_from_folder: PurePath) -> dict[str, str]:
    """By path within the output folder."""
    files = {
        "entities.json": _json_file(entities),
        "emulator/config.json": _json_file(emulator_config(entities)),
    }
    if not choices.bicep:
        return files
    for path in sorted([*TEMPLATES.rglob("*.bicep"), *TEMPLATES.rglob("*.kql")]):
        files[f"modules/{path.relative_to(TEMPLATES).as_posix()}"] = path.read_text(encoding="utf-8")
    files["modules/steps.sh"] = (TEMPLATES / "steps.sh").read_text(encoding="utf-8")
    check = '--namespace "$(output serviceBusHost)"'
    if choices.connection:
        check += f" --handlers-on {shlex.quote(choices.connection)}"
    values = {
        "CHECK_OPTIONS": " ".join([check, *(f"--sends-to-queue {name}" for name in choices.sends_to_queue)]),
        # So that it looks at the entities that were deployed, whatever local.settings.json names.
        "SETTINGS": "".join(
            f"{name}={shlex.quote(value)} "
            for name, value in entities["appSettings"].items()
            if name.isidentifier()
        ),
        "SERVICE": choices.name,
        "APP": shlex.quote(app_from_folder.as_posix()),
        "PROJECT": json.dumps(app_from_folder.as_posix()),
    }
    for path in sorted((TEMPLATES / ("add-only" if choices.add_only else "whole")).glob("*.in")):
        files[path.stem] = re.sub(
            r"@([A-Z_]+)@", lambda name: values[name[1]], path.read_text(encoding="utf-8")
        )
    return files


def _json_file(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
