"""Run `caulk fix` as the tracer's tests run `caulk run`."""

import contextlib
import io
import re
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd

from tests.trace import harness
from tests.trace.projects import variant

harness.preload("caulk.cli.fix", "caulk.fix.fixing", "imblearn.over_sampling")

OPENING = """
import numpy as np, pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import *
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier as KNN
from sklearn.preprocessing import StandardScaler, scale
rng = np.random.default_rng(0)
X = rng.normal(size=(400, 300))
y = (X[:, 0] + 2 * rng.normal(size=400) > 0).astype(int)
"""


class Fixed(harness.Run):
    @property
    def score(self):
        """The last one that leaked."""
        return [s for s in self.report["figures"]["scores"] if s["verdict"] == "leaked"][-1]

    @property
    def honest(self):
        assert self.score["honest"], self.stderr
        return self.score["honest"]

    @property
    def patch(self):
        return self.report["figures"]["patch"]

    @property
    def reruns(self):
        return self.stderr.count("caulk: rerun")


def source_of(*parts, leaks=True):
    return "".join(variant(textwrap.dedent(part), leaks).strip("\n") + "\n" for part in parts)


def fix(folder, *parts, options=(), command="fix", name="train.py"):
    source = source_of(*parts)
    if parts:
        Path(folder, name).write_text(source, encoding="utf-8")
    return Fixed(source, *harness.run_in(folder, *options, name, command=command))


def last_number(source):
    """That which the code prints, without caulk."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(source, {"__name__": "__main__"})
    return float(re.findall(r"-?\d+\.\d+", printed.getvalue())[-1])


def write_visits(folder):
    """The eight rows of a day are alike, and say nothing about any other day."""
    rng, day = np.random.default_rng(0), np.arange(400) // 8
    features = rng.normal(size=(50, 3))[day] + rng.normal(size=(400, 3)) / 9
    table = pd.DataFrame(features, columns=list("abc"))
    table.assign(day=day, y=rng.integers(2, size=50)[day]).to_csv(
        folder / "visits.csv", index=False
    )
