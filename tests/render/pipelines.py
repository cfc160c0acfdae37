"""Small pipelines on numpy alone, written to the current folder."""

import shlex
import sys
from pathlib import Path

from caulk.project.process import run_check

PYTHON = shlex.quote(sys.executable)
DOWNLOAD = """\
rng = np.random.default_rng(0)
np.save("raw.npy", np.c_[rng.normal(size=(100, 5)), rng.integers(0, 2, 100)])
"""
CENTRE = "X = X - X.mean(axis=0)"
PREPARE = f"""\
raw = np.load("raw.npy")
X = raw[:, :5]
{CENTRE}
np.save("features.npy", X)
"""
TRAIN = """\
X, y = np.load("features.npy")[:70], np.load("raw.npy")[:70, 5]
np.save("model.npy", np.linalg.solve(X.T @ X, X.T @ (y - 0.5)))
"""
EVALUATE = """\
X, y = np.load("features.npy")[70:], np.load("raw.npy")[70:, 5]
print("accuracy", np.mean((X @ np.load("model.npy") > 0) == y))
"""
CHAIN = {"download.py": DOWNLOAD, "prepare.py": PREPARE, "train.py": TRAIN, "evaluate.py": EVALUATE}
HONEST_CHAIN = {**CHAIN, "prepare.py": PREPARE.replace(CENTRE, "X = X * 2")}
DIAMOND = {
    "download.py": DOWNLOAD,
    "centre.py": PREPARE.replace("features", "centred"),
    "square.py": 'np.save("squared.npy", np.load("raw.npy")[:, :5] ** 2)\n',
    "join.py": 'np.save("features.npy", np.load("centred.npy") + np.load("squared.npy"))\n',
    "train.py": TRAIN,
    "evaluate.py": EVALUATE,
}
SWEEP = {
    "download.py": DOWNLOAD,
    "train.py": """\
import json, sys
raw, ridge = np.load("raw.npy"), float(sys.argv[1])
X, y = raw[:70, :5], raw[:70, 5]
w = np.linalg.solve(X.T @ X + ridge * np.eye(5), X.T @ (y - 0.5))
with open(f"run-{sys.argv[1]}.json", "w") as file:
    json.dump({"test": float(np.mean((raw[70:, :5] @ w > 0) == raw[70:, 5]))}, file)
""",
    "pick.py": """\
import glob, json
runs = [json.load(open(name)) for name in sorted(glob.glob("run-*.json"))]
print("accuracy", max(runs, key=lambda run: run["test"])["test"])
""",
}
SWEEP_RUNS = ["download.py", *(f"train.py {10**n}" for n in range(4)), "pick.py"]


def write(scripts, runs=None):
    """Write the scripts, and a `run.sh` that runs each once, or as `runs` lists."""
    for name, text in scripts.items():
        Path(name).write_text("import numpy as np\n" + text, encoding="utf-8")
    lines = [f"{PYTHON} {line}\n" for line in runs or map(shlex.quote, scripts)]
    Path("run.sh").write_text("set -e\n" + "".join(lines), encoding="utf-8")


def traced(scripts, runs=None):
    write(scripts, runs)
    return run_check(["exec", "sh", "run.sh"], Path.cwd()).report
