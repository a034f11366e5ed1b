"""`python -m demo`: runs this repository's app on the sample messages. Options go to `bustriage run`."""

import os
import sys
from pathlib import Path

from bustriage.cli.main import app
from demo.services import services

HERE = Path(__file__).parent

with services() as (settings, storage):
    os.environ |= settings
    try:
        app(
            ["run", str(HERE.parent), "--send", f"files={HERE / 'files.jsonl'}", "--seed", "1", *sys.argv[1:]]
        )
    finally:
        for name in sorted(name for name in storage.blobs if name.startswith("results/")):
            print(f"Stored {name}")
