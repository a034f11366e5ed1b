"""Several processes, concurrent duplicates, and a kill at every step."""

import subprocess
import sys
from collections import defaultdict

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.xdist_group("sql")


@pytest.mark.parametrize("ledger", ["sqlite async", "postgresql sync", "mariadb async"], indirect=True)
def test_each_key_has_one_set_of_rows_and_one_set_of_send_ids(ledger, tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, "-m", "tests.sql.killed", ledger.url, ledger.sync_url, log]
    subprocess.run(command, cwd=ROOT, check=True)
    seen = defaultdict(lambda: defaultdict(set))
    for what, ref, detail in map(str.split, log.read_text().splitlines()):
        seen[what][ref].add(detail)
    refs = sorted(seen["completed"])
    assert len(refs) >= 2 * 15
    assert (set(seen), ledger.charges(), ledger.count("outbox")) == ({"sent", "completed"}, refs, 0)
    assert [(len(seen["sent"][ref]), seen["completed"][ref]) for ref in refs] == [(2, {"0"})] * len(refs)
