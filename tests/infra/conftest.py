import json
import os
import subprocess

import pytest

from tests.support import ROOT, program


@pytest.fixture(scope="session")
def bicep_build():
    """Building also lints. Bicep exits with 0 on a warning, so its output is kept."""
    command = [program("bicep"), "build-params", ROOT / "infra/main.bicepparam", "--stdout", "--no-restore"]
    settings = {
        "REGISTRATION_API_URL": "https://registration.example.com",
        "ALERT_EMAIL": "on-call@example.com",
    }
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **settings})


@pytest.fixture(scope="session")
def templates(bicep_build):
    """The compiled ARM template and every one nested in it."""

    def walk(template):
        yield template
        for resource in template["resources"]:
            if resource["type"] == "Microsoft.Resources/deployments":
                yield from walk(resource["properties"]["template"])

    assert bicep_build.returncode == 0, bicep_build.stderr
    return list(walk(json.loads(json.loads(bicep_build.stdout)["templateJson"])))
