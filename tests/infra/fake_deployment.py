"""Stands in for `az deployment group create`: applies the compiled template's entities by Azure's rules.

The namespace is a folder, with a JSON file of properties for each entity.
"""

import json
import os
import sys
from pathlib import Path

from tests.infra.deployed import resources_of

FIXED = ("requiresDuplicateDetection", "requiresSession", "enablePartitioning")


def deploy(arguments, namespace, template):
    given = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    given["existingEntities"] = json.loads(given["existingEntities"])
    # Bicep would load the folder's own, which spares a build for each change of it.
    entities = Path(arguments[arguments.index("--template-file") + 1]).with_name("entities.json")
    (name,) = (name for name, value in template["variables"].items() if "queues" in value)
    template["variables"][name] = json.loads(entities.read_text())
    for resource in resources_of(template, "/(queues|topics|subscriptions)", given):
        kind, path = resource["type"].rpartition("/")[2], resource["name"].lower().split("/")[1:]
        file, wanted = namespace.joinpath(kind, *path), resource["properties"]
        before = json.loads(file.read_text()) if file.exists() else wanted
        if changed := [name for name in FIXED if before.get(name, False) != wanted.get(name, False)]:
            sys.exit(f"The value of {changed[0]} of an existing entity cannot be changed")
        file.parent.mkdir(parents=True, exist_ok=True)
        # A PUT resets whatever it does not name.
        file.write_text(json.dumps(wanted))


if __name__ == "__main__":
    deploy(sys.argv[1:], Path(os.environ["BUS"]), json.loads(Path(os.environ["TEMPLATE"]).read_text()))
