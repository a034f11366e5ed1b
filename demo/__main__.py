"""`python -m demo`: runs this repository's app on the sample messages. Options go to `bustriage run`."""

import os
import sys
from pathlib import Path

from bustriage.cli.main import app
from demo.registration import RegistrationApi
from demo.server import serve

HERE = Path(__file__).parent

with serve(RegistrationApi()) as registration:
    os.environ |= {"REGISTRATION_API_URL": registration, "NO_PROXY": "127.0.0.1"}
    app(["run", str(HERE.parent), "--send", f"files={HERE / 'files.jsonl'}", "--seed", "1", *sys.argv[1:]])
