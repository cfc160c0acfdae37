"""What the scan of the data adds to `caulk run`.

    python benchmarks/scan.py [--repeats N]

Each script runs under the tracer with the scan, and with its three entry points stubbed out. Times
are CPU seconds, the least of the repeats.
"""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SCRIPT = """
import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split
rows = pd.read_parquet("rows.parquet")
for seed in range({splits}):
    X = rows.filter(like="x_")
    X = X[X.columns[: X.shape[1] - seed]]
    X_train, X_test, y_train, y_test = train_test_split(X, rows.label, random_state=seed)
    print(RidgeClassifier().fit(X_train, y_train).score(X_test, y_test))
"""
CAULK = "from caulk.cli import main; main()"
WITHOUT_SCAN = f"""
from caulk.flow import samples
from caulk.lineage.scans import Scanner
samples.keep_columns = samples.of_training = lambda *_, **__: 0
Scanner.scan = lambda *_: []
{CAULK}
"""
SHAPES = [(1000, 10, 1), (30_000, 30, 1), (3000, 30, 10), (1_000_000, 10, 1), (2000, 2000, 1)]
"""Rows, features, and how many splits with features of their own are scored."""


def table(count, width, is_by_patient):
    """Its patients may be a leak, and its sites, shops and dates have to be ruled out."""
    rng = np.random.default_rng(0)
    patient = np.arange(count) // 10
    features = rng.normal(size=(count // 10, width))[patient] + rng.normal(0, 0.2, (count, width))
    signal = 2 * features[:, 0] + rng.normal(size=count)
    return (
        pd.DataFrame(features)
        .add_prefix("x_")
        .assign(
            patient=pd.Series(patient).astype(str),
            site=patient % 20,
            shop=patient % 50,
            date=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D"),
            label=rng.integers(0, 2, count // 10)[patient] if is_by_patient else signal > 0,
        )
    )


def run(program, folder):
    """The CPU seconds, and whether a shared group was found."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-c", program, "run", "--no-store", "train.py"],
        cwd=folder,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), "warning[shared-group]" in done.stderr


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(
        "| Rows | Features | Splits | Label set by | Warned "
        "| Without the scan | With it | Added | Ratio |"
    )
    print("|---" * 9 + "|")
    for (count, width, splits), is_by_patient in itertools.product(SHAPES, (True, False)):
        with tempfile.TemporaryDirectory() as folder:
            table(count, width, is_by_patient).to_parquet(Path(folder, "rows.parquet"))
            Path(folder, "train.py").write_text(SCRIPT.format(splits=splits), encoding="utf-8")
            pairs = [(run(WITHOUT_SCAN, folder), run(CAULK, folder)) for _ in range(repeats)]
        (plain, _), (scanned, found) = (min(side) for side in zip(*pairs, strict=True))
        answers = (
            f"{splits} | {'patient' if is_by_patient else 'a feature'} | {'yes' if found else 'no'}"
        )
        print(
            f"| {count:,} | {width:,} | {answers} | {plain:.2f} | {scanned:.2f} "
            f"| {scanned - plain:.2f} | {scanned / plain:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
