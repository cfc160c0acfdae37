"""What `caulk exec` costs: for a process that touches no data, and for a pipeline.

    python benchmarks/pipeline.py [--repeats N]

Plain and traced runs alternate, each in a fresh copy of the project.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, COLUMNS, STARTS = 1_000_000, 10, 40
STAGES = {
    "prepare.py": """
import pandas as pd
from sklearn.model_selection import train_test_split
rows = pd.read_csv("raw.csv")
rows["ratio"] = rows.x0 / (1 + rows.x1.abs())
train, test = train_test_split(rows, random_state=0)
train.to_parquet("train.parquet")
test.to_parquet("test.parquet")
""",
    "train.py": """
import joblib, pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
train = pd.read_parquet("train.parquet")
model = make_pipeline(StandardScaler(), LogisticRegression())
joblib.dump(model.fit(train.drop(columns="label"), train.label), "model.joblib")
""",
    "evaluate.py": """
import joblib, pandas as pd
test = pd.read_parquet("test.parquet")
print(joblib.load("model.joblib").score(test.drop(columns="label"), test.label))
""",
}
IDLE = {
    "A tool that runs none of the project's code": ["-c", "pass"],
    "A script that can reach no data": ["idle.py"],
    "A script that could, and so loads the tracer": ["able.py"],
}
TIMER = f"""
import statistics, subprocess, sys, time
def once():
    began = time.perf_counter()
    subprocess.run([sys.executable, *sys.argv[1:]], check=True)
    return time.perf_counter() - began
print(1000 * statistics.median(once() for _ in range({STARTS})))
"""
CAULK = [sys.executable, "-m", "caulk", "exec"]


def run(command, folder):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return time.perf_counter() - began, done.stdout


def start_up(folder):
    (folder / "idle.py").write_text("import sys, time\nstarted = time.time()\n")
    (folder / "able.py").write_text("import json, pathlib\n")
    print("| Process | Milliseconds | Later by |\n|---|---|---|")
    for name, words in IDLE.items():
        command = [sys.executable, "-c", TIMER, *words]
        plain, traced = (float(run([*start, *command], folder)[1]) for start in ([], CAULK))
        print(f"| {name} | {plain:.0f} → {traced:.0f} | {traced - plain:.0f} |")


def size_of(paths):
    return sum(path.stat().st_size for path in paths if path.is_file())


def pipeline(folder, repeats):
    made, rng = folder / "made", np.random.default_rng(0)
    made.mkdir()
    rows = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS)).round(6)).add_prefix("x")
    rows.assign(label=rows.x0 + rng.normal(size=ROWS) > 0).to_csv(made / "raw.csv", index=False)
    for name, source in STAGES.items():
        (made / name).write_text(source)
    command = ["sh", "-c", " && ".join(f'"$0" {name}' for name in STAGES), sys.executable]
    seconds, work, report = [], folder / "work", folder / "report.json"
    for _ in range(repeats):
        pair = []
        for start in ([], [*CAULK, "--report", report]):
            shutil.rmtree(work, ignore_errors=True)
            pair.append(run([*start, *command], shutil.copytree(made, work)))
        assert pair[0][1] == pair[1][1]
        assert json.loads(report.read_text())["status"] == "pass"
        seconds.append([each[0] for each in pair])
    plain, traced = (statistics.median(each) for each in zip(*seconds, strict=True))
    print(f"\nThe pipeline: {plain:.2f} s → {traced:.2f} s ({traced / plain:.2f}x)")
    store, raw = size_of((work / ".caulk").rglob("*")), size_of([work / "raw.csv"])
    print(f"Its store: {store / 1e6:.1f} MB, {store / raw:.1%} of raw.csv ({raw / 1e6:.0f} MB)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        pipeline(Path(folder), parser.parse_args().repeats)


if __name__ == "__main__":
    main()
