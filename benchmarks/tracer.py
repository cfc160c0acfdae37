"""What `caulk run` costs beside plain `python`.

    python benchmarks/tracer.py [--repeats N] [WORKLOAD ...]

Plain and traced runs alternate. Each figure is a median, and each ratio that of the two medians.
Every traced run must print what the plain one printed, and must have judged a clean score.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPTS = Path(__file__).parent / "trace_scripts"
WORKLOADS = {
    "scikit-learn": ["scikit_learn.py"],
    "pandas": ["pandas_million.py"],
    "python": ["pure_python.py"],
    "10-epochs": ["minibatches.py", "4000", "10", "32"],
    "100-epochs": ["minibatches.py", "4000", "100", "32"],
    "collecting": ["minibatches.py", "4000", "30", "32", "collect"],
    "million-rows": ["minibatches.py", "1000000", "1", "512"],
    "resnet": ["networks.py", "resnet"],
    "transformer": ["networks.py", "transformer"],
    "per-user": ["per_user.py"],
}


def measure(command):
    """CPU seconds, wall seconds, peak megabytes, the CPU seconds of the loop alone; the output."""
    began = time.perf_counter()
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=SCRIPTS, env=environment, **options) as process:
        lines = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    loop = sum(float(line.split()[1]) for line in lines if line.startswith("loop"))
    figures = usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024
    return (*figures, loop), [line for line in lines if not line.startswith("loop")]


def compare(arguments, repeats):
    plain, traced = [], []
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        for _ in range(repeats):
            figures, expected = measure([sys.executable, *arguments])
            plain.append(figures)
            run = [sys.executable, "-m", "caulk", "run", "--report", report, *arguments]
            figures, printed = measure(run)
            traced.append(figures)
            outcome = json.loads(report.read_text())
            assert printed == expected
            assert not outcome["skipped"], outcome["skipped"]
            assert "clean" in [score["verdict"] for score in outcome["figures"]["scores"]]
    return [zip(*runs, strict=True) for runs in (plain, traced)]


def cell(plain, traced, digits):
    if not all(plain):
        return ""
    before, after = statistics.median(plain), statistics.median(traced)
    return f"{before:.{digits}f} → {after:.{digits}f} ({after / before:.2f}x)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    options = parser.parse_args()
    print("| Workload | CPU s | Wall s | Peak MB | CPU s of the loop alone |\n" + "|---" * 5 + "|")
    for name in options.workloads:
        cells = map(cell, *compare(WORKLOADS[name], options.repeats), (2, 2, 0, 2))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
