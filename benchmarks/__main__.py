"""`python -m benchmarks`: runs every benchmark. `--long` adds more outages and many more seeds."""

import argparse
import subprocess
import sys
import time

_AS_THEY_ARE = "overhead batches inbox sending sessions dead_letters status console large_results classifying"
_HEADLINE_OUTAGES = ["503, 3 h, 100%, 1/s", "503, 3 h, 10%, 1/s", "A bug fails"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    is_long, failed = parser.parse_args().long, []
    runs: dict[str, list[str]] = {name: [] for name in (*_AS_THEY_ARE.split(), "unseen_errors")}
    runs["dependencies"] = ["--long"] if is_long else []
    runs["outages"] = [] if is_long else _HEADLINE_OUTAGES
    runs["laws"] = [] if is_long else ["--seeds", "1500"]
    for name, arguments in runs.items():
        print(f"== {name}", flush=True)
        began = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(name)
        print(f"({time.monotonic() - began:.0f} s)", flush=True)
    sys.exit(f"Failed, or missed a target: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
