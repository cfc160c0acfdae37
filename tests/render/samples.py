"""A real report of every check. `name` is given wherever a check repeats the user's text."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

from caulk import holdout, lookahead
from caulk.overlap import check_overlap
from caulk.project.process import run_check
from caulk.project.report import Part, join
from caulk.splits import RunMeta, audit_cv, audit_split, audit_temporal_split
from tests.render import pipelines

MARKUP = "<img src=x></style>&amp;{{7*7}}[a](b)\x1b[31m\u202e\"'"

LEAKY = """\
import numpy as np

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 5))
y = rng.integers(0, 2, 100)
X = X - X.mean(axis=0)
X_train, X_test, y_train, y_test = X[:70], X[70:], y[:70], y[70:]
w = np.linalg.solve(X_train.T @ X_train, X_train.T @ (y_train - 0.5))
print("accuracy", np.mean((X_test @ w > 0) == y_test))
"""
HONEST = LEAKY.replace("X = X - X.mean(axis=0)", "X = X * 2")


def run(name):
    Path("train.py").write_text(LEAKY + f"# {name}\n", encoding="utf-8")
    return run_check(["run", "train.py"], Path.cwd()).report


def pipeline(name):
    # A file's name has no slash.
    name = name.replace("/", "")
    scripts = {
        script.replace("prepare", name): text.replace('"features.npy"', repr(f"{name}.npy"))
        + f"# {MARKUP}\n"
        for script, text in pipelines.CHAIN.items()
    }
    # The sample of `run` has a train.py in this folder.
    return pipelines.traced({script.replace("train", "fit"): it for script, it in scripts.items()})


def guard(name):
    from sklearn.preprocessing import StandardScaler

    X = np.random.default_rng(0).normal(size=(30, 3))
    with holdout.guard("record") as guard, holdout.fold(X, X[:, 0]) as test:
        StandardScaler().fit(test[0])
        holdout.report(name, test[0].mean())
    return guard.report


def _windows(name):
    recording = np.repeat([f"{name}-{n}" for n in range(4)], 30)
    start = np.tile(np.arange(30) * 50, 4)
    return {"subject": recording, "recording": recording, "sample_range": np.c_[start, start + 120]}


def split(name):
    test = np.r_[3, 4, 17, 50:60, 90:120]
    train = np.setdiff1d(np.arange(120), test)
    return audit_split(train, test, paradigm="cross-subject", **_windows(name))


def folds(name):
    return audit_cv([(np.arange(100), np.arange(100, 120))], np.zeros((120, 1)), **_windows(name))


def clock(name):
    runs = [("a", "train", 0, 1800), (name, "train", 1800, 3600), ("t", "test", 3000, 5000)]
    return audit_temporal_split([RunMeta(*run, 0.5) for run in runs])


def overlap(name):
    text = "Your parcel is on hold at the depot. Pay the small fee today to release it, {}."
    train = [text.format("Anna"), f"You have won a gift card {name}", "Lunch at noon?"]
    test = [text.format("Ben"), f"YOU HAVE WON a gift card {name}!", "See you on Friday"]
    for file, texts in (("train.csv", train), ("test.csv", test)):
        ids = [f"{name}{n}" for n in range(3)]
        pd.DataFrame({"id": ids, "text": texts}).to_csv(file, index=False)
    return check_overlap("train.csv", "test.csv", text="text", id="id")


def features(name):
    at = pd.date_range("2024-01-01", periods=200, freq="h")
    prices = pd.DataFrame({"at": at, "price": np.random.default_rng(0).normal(size=200)})

    def compute(sources):
        price = sources["prices"].set_index("at").price
        return pd.DataFrame(
            {"lag": price.shift(1), name: price.shift(-2), "smooth": price.shift(-6)}
        )

    return lookahead.check(compute, {"prices": prices}, {"prices": "at"}, row_time="index")


def project(name):
    return join([Part(f"{make.__name__} {name}", [name], make(name)) for make in (run, clock)])


_MAKERS = run, pipeline, guard, split, folds, clock, overlap, features, project
MAKERS = {it.__name__: it for it in _MAKERS}


@functools.cache
def sample(kind):
    return MAKERS[kind](MARKUP)
