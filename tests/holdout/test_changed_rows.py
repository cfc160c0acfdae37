"""Fits on held-out rows that had been changed, or that reach a model by another way."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from caulk import holdout
from tests.holdout.conftest import causes, line

CHANGES = {
    "some columns": lambda X: X.to_numpy()[:, :10],
    "dummies": pd.get_dummies,
    "logarithms": lambda X: np.log1p(X.drop(columns="size")),
    "a new column": lambda X: X.drop(columns="size").assign(ratio=X.iloc[:, 0] / X.iloc[:, 1]),
}


@pytest.fixture
def cancer():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X["size"] = np.where(X["mean radius"] > 14, "big", "small")
    return X, y, *holdout.sklearn.tainted_train_test_split(X, y, random_state=0)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_fit_on_changed_rows_is_found_when_the_model_meets_them(change, in_pipeline, cancer, g):
    X, y, X_train, X_test, y_train, y_test = cancer
    model = DecisionTreeClassifier(max_depth=2)
    model = make_pipeline(StandardScaler(), model) if in_pipeline else model
    model.fit(change(X_train), y_train).score(change(X_test), y_test)
    assert (g.status, g.skipped) == ("pass", [])
    _, at = model.fit(change(X), y), line()
    for _ in range(2):
        model.score(change(X_test), y_test)
    (found,) = g.violations
    assert (found.rule, found.locations[0].line, found.count) == ("test-in-train", at, 1)
    assert (found.evidence["rows"], found.evidence["of"]) == (143, 569)


def test_so_is_a_transformers(d, g):
    StandardScaler().fit(d.X_tr[:, :3] ** 2).transform(d.X_te[:, :3] ** 2)
    assert g.status == "pass"
    StandardScaler().fit(d.X[:, :3] ** 2).transform(d.X_te[:, :3] ** 2)
    assert causes(g) == ["transformer"]


def test_marked_labels_say_which_rows_are_scored(d, g):
    X = d.X * 2
    LogisticRegression().fit(X[:200], d.y_tr).score(X[200:], d.y_te)
    assert g.status == "pass"
    LogisticRegression().fit(X, d.y).score(X[200:], d.y_te)
    assert causes(g) == ["predictor"]


def test_a_model_that_was_refitted_between_two_guards_has_lost_its_past(d):
    leaky, repaired = LogisticRegression(), LogisticRegression()
    with holdout.guard():
        for model in (leaky, repaired):
            model.fit(d.X * 2, d.y)
    repaired.fit(d.X_tr * 2, d.y_tr)
    with holdout.guard("record") as g:
        repaired.predict(d.X_te * 2)
        assert g.status == "pass"
        leaky.predict(d.X_te * 2)
    assert causes(g) == ["predictor"]


def test_features_that_recur_by_their_nature_are_no_copies(g):
    rng = np.random.default_rng(0)
    days = np.arange(4 * 365)
    table = np.c_[np.sin(days % 365 / 58), np.cos(days % 365 / 58), rng.normal(size=len(days))]
    train, test = table[:-365], holdout.taint(table[-365:])
    Ridge().fit(train[:, :2], train[:, 2]).score(test[:, :2], test[:, 2])

    scaler = StandardScaler().fit(train[:, 2:])
    nearest = KNeighborsRegressor(1).fit(train[:, 2:], train[:, 2:])
    scaler.transform(nearest.predict(test[:, 2:]))
    assert g.status == "pass"


def test_a_timetable_that_mostly_repeats_is_no_copy(g):
    rng = np.random.default_rng(0)
    today, tomorrow = np.arange(500), np.r_[np.arange(400), np.arange(600, 700)]
    earlier = np.arange(1000, 5000)
    slots = np.r_[earlier, earlier[:50], today, tomorrow]
    table = np.c_[slots, rng.normal(size=len(slots))]
    train, test = table[:-500], holdout.taint(table[-500:])
    Ridge().fit(train[:, :1] * 60, train[:, 1]).predict(test[:, :1] * 60)
    assert g.status == "pass"


def test_a_few_changed_rows_are_enough_where_no_row_recurs(d, g):
    LogisticRegression().fit(d.X[:220] * 2, d.y[:220]).predict(d.X_te * 2)
    assert [violation.evidence["rows"] for violation in g.violations] == [20]


@pytest.mark.parametrize("seed", range(5))
def test_a_few_coarse_columns_match_by_chance_only(seed, g):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(0, [2, 5, 60], (600, 3)), rng.normal(size=600)]
    train, test = holdout.sklearn.tainted_train_test_split(X, random_state=seed)
    for width in (1, 2, 3):
        model = Ridge().fit(train[:, :width], train[:, 3])
        for rows in (1, 5, 150):
            model.predict(test[:rows, :width])
    assert g.status == "pass"


class Stopping(BaseEstimator):
    def __init__(self, stops=True):
        self.stops = stops

    def fit(self, X, y, eval_set=(), X_val=None, y_val=None):
        self.errors_ = []
        for penalty in (100, 10, 1):
            self.coef_ = np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ y)
            for rows, labels in eval_set if X_val is None else [(X_val, y_val)]:
                self.errors_.append(((rows @ self.coef_ - labels) ** 2).mean())
            if self.stops and self.errors_[-1] > self.errors_[0]:
                break
        return self

    def predict(self, X):
        return X @ self.coef_


@pytest.mark.parametrize(
    ("fit", "is_judged"),
    [
        (lambda d, X, y: Stopping().fit(*d, eval_set=[(X, y)]), True),
        (lambda d, X, y: Stopping().fit(*d, [(X, y)]), True),
        (lambda d, X, y: Stopping().fit(*d, X_val=X, y_val=y), True),
        (lambda d, X, y: Stopping(stops=False).fit(*d, eval_set=[(X, y)]), False),
        (lambda d, X, y: Stopping().fit(*d, eval_set=[(np.array(X), np.array(y))]), False),
        (lambda d, X, y: make_pipeline(Stopping()).fit(*d, stopping__eval_set=[(X, y)]), False),
    ],
)
def test_held_out_rows_beside_the_fit_of_ones_own_estimator_are_never_passed_over(
    fit, is_judged, d, g
):
    training = d.X[:150], d.y[:150]
    fit(training, d.X[150:200], d.y[150:200])
    assert (g.findings, g.skipped) == ([], [])
    fit(training, d.X_te, d.y_te)
    assert causes(g) == ["branch"] * is_judged
    assert "holds rows of" in g.skipped[0].reason


def test_nor_are_those_in_an_argument_that_a_librarys_description_does_not_read(d, g):
    SGDClassifier().fit(d.X_tr, d.y_tr, coef_init=d.X_tr.mean(axis=0))
    assert g.skipped == []
    SGDClassifier().fit(d.X_tr, d.y_tr, coef_init=d.X_te.mean(axis=0))
    assert [gap.reason.split()[0] for gap in g.skipped] == ["coef_init="]


@pytest.mark.parametrize("way", ["arrays", "constant", "formula"])
def test_statsmodels(way, d, g):
    sm = pytest.importorskip("statsmodels.api")
    frame = pd.DataFrame(d.X[:, :3], columns=list("abc")).assign(y=d.y)
    held = holdout.taint(frame[200:])

    def features(rows):
        return {"arrays": rows[["a", "b"]], "formula": rows}.get(way, sm.add_constant(rows.a))

    def fitted_on(rows):
        if way == "formula":
            return sm.formula.ols("y ~ a + b", rows).fit()
        return sm.OLS(rows.y, features(rows)).fit()

    assert holdout.is_tainted(fitted_on(frame[:200]).predict(features(held)))
    assert (g.status, g.skipped) == ("pass", [])
    for rows in (held, frame):
        fitted_on(rows).predict(features(held))
    assert [(v.rule, v.message.split()[0]) for v in g.violations] == [("test-in-train", "OLS")]
    assert g.violations[0].count == 2
