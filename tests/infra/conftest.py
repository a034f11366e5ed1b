import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.infra.deployed import build
from tests.infra.shop import shop_app
from tests.support import ROOT, WHEELS

ALL_THREE = """
module extractor '%s' = {
  name: 'extractor'
  params: { existingEntities: [], alertEmail: 'on-call', registrationApiUrl: 'url' }
}
module whole 'whole/main.bicep' = {
  name: 'whole'
  params: { existingEntities: [], alertEmail: 'on-call', namespaceName: 'shared-bus' }
}
module addOnly 'add-only/main.bicep' = {
  name: 'addOnly'
  params: { existingEntities: [], alertEmail: 'on-call', namespaceName: 'shared-bus'
    functionAppName: 'a', principalId: 'p', workspaceId: 'w' }
}
"""


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A folder with `whole` and `add-only`, written by the wheel from outside the checkout."""
    folder = tmp_path_factory.mktemp("generated")
    wheel = ["build", "--quiet", "--no-index", "--find-links", WHEELS, "--wheel", ROOT, "--out-dir", folder]
    subprocess.run([sys.executable, "-m", "uv", *wheel, "--python", sys.executable], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    script = "import bustriage.cli.main as m, os; assert m.__file__.startswith(os.getcwd()); m.app()"
    app = shop_app(folder)
    for options in (["--out", "whole"], ["--out", "add-only", "--add-only"]):
        environment = {**os.environ, "PYTHONPATH": str(folder / "site")}
        command = [sys.executable, "-c", script, "infra", app, *options]
        subprocess.run(command, cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture(scope="session")
def bicep_build(generated):
    """One build, because Bicep is slow to start. It also lints, but exits with 0 on a warning."""
    (generated / "all.bicep").write_text(ALL_THREE % os.path.relpath(ROOT / "infra/main.bicep", generated))
    return build(generated / "all.bicep")


@pytest.fixture(scope="session")
def compiled(bicep_build):
    """The ARM template of `extractor`, `whole` and `addOnly`."""
    assert bicep_build.returncode == 0, bicep_build.stderr
    modules = json.loads(bicep_build.stdout)["resources"]
    return {module["name"]: module["properties"]["template"] for module in modules}
