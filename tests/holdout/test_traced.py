"""Declared marks under `caulk run` and `pytest --caulk`."""

import inspect
import re

import pytest

from tests.holdout.test_plugin import WORKERS, run_pytest
from tests.trace import harness
from tests.trace.processes import notebook

START = """
import math, pickle
import numpy as np, pandas as pd
from sklearn.datasets import make_classification
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import LabelEncoder, StandardScaler
from caulk import holdout as fg

X, y = make_classification(300, 6, flip_y=0.2, random_state=0)
X_tr, X_te, y_tr, y_te = fg.sklearn.tainted_train_test_split(X, y, random_state=0)
model = LogisticRegression().fit(X_tr, y_tr)
p = model.predict_proba(X_te)[:, 1]

@fg.allow_metric
def top_share(y, p):
    hits = 0
    for label in y[np.argsort(p)][-10:]:
        if label == 1:
            hits += 1
    return hits / 10
"""

LEAKY = """
best, kept = 0, None
for C in (0.01, 1, 100):
    rival = LogisticRegression(C=C).fit(X_tr, y_tr)
    score = float(rival.score(X_te, y_te))
    if score > best:  # tuned-on-test DECISION
        best, kept = score, rival
print(kept.score(X_te, y_te))

cuts = [0.3, 0.5, 0.7]
f1 = np.array([f1_score(y_te, p > cut) for cut in cuts])
cut = cuts[f1.argmax()]  # tuned-on-test SELECT
print(f1_score(y_te, p > cut))

calibrated = IsotonicRegression().fit(p, y_te)  # tuned-on-test FIT
print(roc_auc_score(y_te, calibrated.predict(p)))

scaler = StandardScaler().fit(X)  # fit-on-test FIT
print(LogisticRegression().fit(scaler.transform(X_tr), y_tr).score(scaler.transform(X_te), y_te))

centre = X_te.mean(axis=0)  # fit-on-test FIT
print(LogisticRegression().fit(X_tr - centre, y_tr).score(X_te - centre, y_te))

LogisticRegression().fit(X * 2, y)  # test-in-train FIT
assert model.score(X_te, y_te) > 0.5  # tuned-on-test DECISION
a = 1 if math.sqrt(roc_auc_score(y_te, p)) > 0.5 else 0  # tuned-on-test DECISION
b = 1 if np.asarray(X_te).mean() > 0 else 0  # tuned-on-test DECISION
c = 1 if top_share(y_te, p) > 0.5 else 0  # tuned-on-test DECISION
d = max(cuts, key=lambda cut: f1_score(y_te, p > cut))  # tuned-on-test DECISION
e = pd.Series(f1).idxmax()  # tuned-on-test SELECT
f = 1 if y_te[0] == 1 else 0  # tuned-on-test DECISION
with fg.guard("record") as g:
    order = np.argsort(p)  # tuned-on-test SELECT
assert len(g.violations) == 1
"""

HONEST = """
with fg.guard() as g:
    accuracy = fg.report("accuracy", model.score(X_te, y_te))
    assert accuracy > 0.5
    figures = fg.report("both", {"auc": roc_auc_score(y_te, p), "top": top_share(y_te, p)})
    if figures["auc"] > 0.5 and figures["top"] > 0.1 and len(X_te) and X_te is not None:
        print(figures)
    classes = model.predict_proba(X_te).argmax(axis=1)
    classes = [np.argmax(row) for row in model.predict_proba(X_te)]
    signs = [1 if row[0] > 0 else 0 for row in X]
    signs = pd.DataFrame(X_te)[0].apply(lambda value: 1 if value > 0 else 0)
    LabelEncoder().fit(y)
    with fg.allow("a known choice"):
        rivals = [LogisticRegression(C=C).fit(X_tr, y_tr) for C in (0.001, 1)]
        kept = rivals[np.argmax([rival.score(X_te, y_te) for rival in rivals])]
    print(kept.score(X_te, y_te))
    assert fg.is_tainted(p * 2) and not fg.is_tainted(X_tr) and not fg.is_tainted(accuracy)
    fg.release(X_te)
    for train, test in KFold(3).split(X):
        fitted = LogisticRegression().fit(X[train], y[train])
        with fg.fold(X[test], y[test]) as (X_fold, y_fold):
            fg.report("fold", fitted.score(X_fold, y_fold))
    LogisticRegression().fit(X, y)
"""


def test_each_leak_is_one_finding_wherever_the_mark_was_lost(tmp_path):
    done = harness.trace(tmp_path, START, LEAKY)
    report = done.report
    expected = [
        (number, *match.groups())
        for number, line in enumerate(done.source.splitlines(), 1)
        if (match := re.search(r"# (\S+) (\w+)$", line))
    ]
    found = [
        (f["locations"][0]["line"], f["rule"], f["evidence"].get("kind", "").partition("_")[0])
        for f in report["findings"]
    ]
    assert sorted(found) == expected, done.stderr
    assert (done.code, report["figures"]["exit_code"]) == (1, 0)


def test_honest_use_passes_with_its_waivers_listed(tmp_path):
    done = harness.trace(tmp_path, START, HONEST)
    report = done.report
    assert (done.code, report["findings"]) == (0, []), done.stderr
    reasons = {waiver["reason"] for waiver in report["waived"]}
    assert reasons == {"declared metric: top_share", "a known choice"}
    assert report["figures"]["holdout"]["reported"][0]["name"] == "accuracy"
    assert report["figures"]["scores"][0]["verdict"] == "clean"


def test_a_raising_guard_still_stops_the_script(tmp_path):
    body = "with fg.guard():\n    if p.mean() > 0:\n        print('went on')\n"
    done = harness.trace(tmp_path, START, body)
    assert (done.code, len(done.report["findings"])) == (1, 1)
    assert "LeakError" in done.stderr
    assert "went on" not in done.stdout


def test_a_notebooks_violation_names_its_cell(tmp_path):
    sources = [
        "import numpy\nfrom caulk.holdout import taint\nx = taint(numpy.arange(9.0))",
        "\n\nif x.mean() > 0:\n    pass",
    ]
    (tmp_path / "n.ipynb").write_text(notebook(*sources))
    (finding,) = harness.run_in(tmp_path, "n.ipynb")[-1]["findings"]
    assert finding["locations"][0] == {"role": "cause", "file": "n.ipynb", "cell": 2, "line": 3}


PROJECT = """
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

def train(scale_first):
    X, y = load_iris(return_X_y=True)
    if scale_first:
        X = StandardScaler().fit_transform(X)
    X_tr, X_te, y_tr, y_te = train_test_split(X, y, random_state=0)
    return LogisticRegression(max_iter=500).fit(X_tr, y_tr), X_te, y_te
"""

TESTS = """
import pytest
from caulk import holdout
from project import *

leakfree = pytest.mark.leakfree

@pytest.fixture(scope="module")
def trained():
    return train(False)

def test_clean_unmarked(trained):
    model, X, y = train(True)
    assert model.score(X, y) > 0.5

@leakfree
def test_leaks_in_the_project():
    model, X, y = train(True)
    assert model.score(X, y) > 0.5

@leakfree
@pytest.mark.parametrize("turn", [1, 2])
def test_clean_with_a_shared_model(trained, turn):
    model, X, y = trained
    score = model.score(X, y)
    assert score > 0.5 and score == pytest.approx(0.95, abs=0.2)

class TestInAClass:
    @leakfree
    def test_leaks_in_the_test(self):
        X, y = load_iris(return_X_y=True)
        model = LogisticRegression(max_iter=500).fit(X[::2], y[::2])
        assert model.score(X[:100], y[:100]) > 0.5

@leakfree
def test_leaks_by_a_declared_branch(trained):
    assert holdout.taint(trained[1]).mean() > 0

@leakfree
def test_clean_with_marks_and_no_score():
    X, _ = load_iris(return_X_y=True)
    held = holdout.taint(X[100:])
    StandardScaler().fit(X[:100]).transform(held)

@leakfree
def test_leaks_by_a_choice():
    X_tr, X_te, y_tr, y_te = train_test_split(*load_iris(return_X_y=True), random_state=0)
    rivals = [LogisticRegression(C=C, max_iter=500).fit(X_tr, y_tr) for C in (0.001, 1)]
    best = max(rivals, key=lambda rival: rival.score(X_te, y_te))
    assert best.score(X_te, y_te) > 0.5

@leakfree
def test_does_nothing():
    pass

@leakfree
def test_fails_on_its_own():
    assert len([1, 2]) == 3
"""


@pytest.mark.parametrize("workers", WORKERS)
def test_pytest_traces_marked_tests(tmp_path, workers):
    files = {"project.py": PROJECT, "test_it.py": TESTS}
    output, results = run_pytest(tmp_path, files, "--caulk", *workers)
    assert len(results) == 10
    for name, (outcome, _) in results.items():
        assert outcome == ("passed" if "clean" in name else "failed"), output

    def causes(name):
        found = results[name][1]["findings"]
        return [(f["rule"], f["locations"][0]["file"], f["locations"][0]["line"]) for f in found]

    def line_of(text):
        lines = inspect.cleandoc(TESTS).splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    assert causes("test_leaks_in_the_project") == [("fit-on-test", "project.py", 9)]
    assert causes("test_leaks_in_the_test") == [("test-in-train", "test_it.py", line_of("::2"))]
    assert [rule for rule, *_ in causes("test_leaks_by_a_declared_branch")] == ["tuned-on-test"]
    assert causes("test_leaks_by_a_choice") == [("tuned-on-test", "test_it.py", line_of("max("))]
    assert results["test_does_nothing"][1]["status"] == "incomplete"
    assert "assert 2 == 3" in output
