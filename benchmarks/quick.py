"""How much sooner `caulk run --quick` answers than `caulk run`.

    python benchmarks/quick.py [--epochs N] [--leaky]

A small convolutional network trains, is scored on validation rows after each epoch, and keeps its
best checkpoint. Both runs must give the same verdicts. The times include start-up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = Path(__file__).parent / "trace_scripts" / "images.py"


def timed(options, arguments):
    """Wall seconds, CPU seconds, and the verdicts."""
    command = [sys.executable, "-m", "caulk", "run", "--report", "-", *options, SCRIPT, *arguments]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        began, used = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        seconds = time.perf_counter() - began, sum(os.times()[2:4]) - used
    report = json.loads(done.stdout)
    assert report["status"] != "incomplete", report["incomplete"]
    verdicts = {(score["line"], score["verdict"]) for score in report["figures"]["scores"]}
    return *seconds, (verdicts, [finding["rule"] for finding in report["findings"]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", default="100")
    parser.add_argument("--leaky", action="store_true", help="choose the epoch on the test rows")
    options = parser.parse_args()
    arguments = [options.epochs, *["leaky"] * options.leaky]
    quick, full = timed(["--quick"], arguments), timed([], arguments)
    assert quick[2] == full[2], (quick[2], full[2])
    print("| | Full | `--quick` | Ratio |\n|---|---|---|---|")
    for name, long, short in zip(("Wall s", "CPU s"), full, quick, strict=False):
        print(f"| {name} | {long:.1f} | {short:.1f} | {long / short:.1f}x |")


if __name__ == "__main__":
    main()
