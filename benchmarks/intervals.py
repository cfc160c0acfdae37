"""How often the interval of an honest score covers the truth, on generated data.

The truth is the score of the same model on 100,000 new rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

OPENING = """
import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, mean_squared_error, r2_score, roc_auc_score

def data(seed, count):
    rng = np.random.default_rng([seed, count])
    X = rng.normal(size=(count, 20))
    amount = X @ np.linspace(0.5, 0.1, 20) + rng.normal(size=count)
    return X, (amount > 0.5).astype(int), amount
"""
MODELS = {
    "y": "model = LogisticRegression().fit(X[:200], y[:200])",
    "amount": "model = LinearRegression().fit(X[:200], amount[:200])",
}
METRICS = {
    "accuracy": ("y", "accuracy_score(y[rows], model.predict(X[rows]))"),
    "AUC": ("y", "roc_auc_score(y[rows], model.decision_function(X[rows]))"),
    "F1": ("y", "f1_score(y[rows], model.predict(X[rows]))"),
    "squared error": ("amount", "mean_squared_error(amount[rows], model.predict(X[rows]))"),
    "R2": ("amount", "r2_score(amount[rows], model.predict(X[rows]))"),
}
CHOICE = """
best = 0
for at in range(20):
    rival = LinearRegression().fit(X[:200, [at]], y[:200])
    now = np.mean((rival.predict(X[200:, [at]]) > 0.5) == y[200:])
    if now > best:
        best, winner, column = now, rival, at
"""
# Each is the code that leaks, its score, and the score on new rows.
KINDS = {
    f"{name}, on the untouched rows": (MODELS[label] + "\nrows = slice(100, None)", score, score)
    for name, (label, score) in METRICS.items()
} | {
    "accuracy, the best of 20": (
        CHOICE,
        "best",
        "np.mean((winner.predict(X[:, [column]]) > 0.5) == y)",
    )
}


def priced(leak, score, repeats):
    trials = (
        f"def trial():\n    X, y, amount = data({seed}, 400)\n"
        + textwrap.indent(f"{leak}\nprint({score})\n", "    ")
        + "trial()\n"
        for seed in range(repeats)
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trials.py").write_text(OPENING + "".join(trials))
        command = [sys.executable, "-m", "caulk", "run", "--report", "-", "trials.py"]
        report = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    scores = [each for each in report["figures"]["scores"] if each["verdict"] == "leaked"]
    assert len(scores) == repeats
    return scores


def truths(leak, on_new_rows, repeats):
    names = {}
    exec(OPENING, names)
    new = dict(zip(("X", "y", "amount"), names["data"](0, 100_000), strict=True))
    for seed in range(repeats):
        exec(f"X, y, amount = data({seed}, 400)\n{leak}", names)
        yield eval(on_new_rows, {**names, **new, "rows": slice(None)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    print("| Score | Covered | Bias as reported | Bias of the honest score |\n|---|---|---|---|")
    for name, (leak, score, on_new_rows) in KINDS.items():
        pairs = [
            *zip(priced(leak, score, repeats), truths(leak, on_new_rows, repeats), strict=True)
        ]
        covered = sum(s["honest"]["low"] <= truth <= s["honest"]["high"] for s, truth in pairs)
        reported = sum(s["value"] - truth for s, truth in pairs) / repeats
        honest = sum(s["honest"]["value"] - truth for s, truth in pairs) / repeats
        print(f"| {name} | {covered / repeats:.1%} | {reported:+.3f} | {honest:+.3f} |", flush=True)


if __name__ == "__main__":
    main()
