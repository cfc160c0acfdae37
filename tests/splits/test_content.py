import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler

from caulk import InputError, LeakError
from caulk.data import fingerprints
from caulk.splits import (
    check_duplicates,
    fingerprint_rows,
    guard_fit,
    guarded,
    is_guarded,
    lint_pipeline,
    unguard,
)

COPIES = np.array([[1, 0], [2, 0], [2, 0], [3, 4], [1, 0]])
X = np.random.default_rng(0).normal(size=(20, 3))
y = np.arange(20) % 2
HELD_OUT = fingerprint_rows(X[15:])


def severities(findings):
    return [finding.severity for finding in findings]


@pytest.mark.parametrize(
    "sides",
    [
        ([0, 1, 2], [3, 4]),
        (np.arange(5) < 3, np.arange(5) >= 3),
        ([-5, 1, 2], [-2, -1]),
        (None, [3, 4]),
    ],
)
def test_copies_across_the_split_are_an_error_and_others_a_warning(sides):
    groups, findings = check_duplicates(COPIES, *sides)
    assert list(groups.values()) == [(0, 4), (1, 2)]
    assert set(groups) < fingerprint_rows(COPIES)
    assert severities(findings) == ["error", "warning"]
    assert findings[0].evidence["rows"] == [4]


def test_without_copies_or_without_a_split_there_is_no_error():
    assert check_duplicates(X, range(15), range(15, 20)) == check_duplicates([]) == ({}, [])
    assert severities(check_duplicates(COPIES)[1]) == ["warning"]
    assert severities(check_duplicates(COPIES, [0, 4], [3])[1]) == ["warning"]


MIXED = {"x": [0.5, 0.5, None, None], "on": [True, False, True, True], "s": ["a", "a", "b", "b"]}


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(MIXED),
        pl.DataFrame(MIXED),
        sparse.csr_matrix([[1, 0], [0, 1], [0, 0], [0, 0]]),
        pd.DataFrame({"id": [2**60, 2**60 + 1, 5, 5], "x": 0.5}),
        ["one text", "another", "same", "same"],
    ],
)
def test_duplicates_are_found_by_content_in_any_container(data):
    groups, findings = check_duplicates(data, [0, 2], [1, 3])
    assert (list(groups.values()), severities(findings)) == ([(2, 3)], ["error"])


def test_colliding_hashes_are_not_matches(monkeypatch):
    monkeypatch.setattr(fingerprints, "_mix", np.zeros_like)
    assert len(fingerprint_rows(COPIES)) == 1
    assert list(check_duplicates(COPIES)[0].values()) == [(0, 4), (1, 2)]


def test_fingerprints_follow_the_value():
    nans = np.array([0x7FF8_0000_0000_0001, 0xFFF8_0000_0000_0002], np.uint64).view(float)
    assert fingerprint_rows([[1, 2]]) == fingerprint_rows([[1.0, 2.0]])
    assert fingerprint_rows([[-0.0]]) == fingerprint_rows([[0.0]])
    assert len(fingerprint_rows(nans)) == 1
    assert fingerprint_rows(np.float32([[0.1]])) != fingerprint_rows(np.float64([[0.1]]))


def test_a_guard_is_silent_on_training_rows_and_changes_no_result():
    scaler, findings = guard_fit(StandardScaler(), 15, HELD_OUT, strict=True)
    assert (scaler.fit_transform(X[:15]) == StandardScaler().fit_transform(X[:15])).all()
    scaler.transform(X[15:])
    assert findings == []


def test_one_fit_is_one_finding_of_each_kind_at_the_callers_line():
    scaler, findings = guard_fit(StandardScaler(), 15, HELD_OUT)
    for _ in range(2):
        scaler.fit_transform(pd.DataFrame(X))
    assert [(f.rule, f.severity, f.count) for f in findings] == [
        ("fit-beyond-train", "warning", 2),
        ("fit-on-test", "error", 2),
    ]
    assert findings[1].locations[0].code == "scaler.fit_transform(pd.DataFrame(X))"
    assert findings[1].evidence["matched_rows"] == [15, 16, 17, 18, 19]


def test_strict_raises_on_errors_only_and_before_fitting():
    model, findings = guard_fit(SGDClassifier(), 10, HELD_OUT, strict=True)
    with pytest.raises(LeakError, match="1 of the 5 rows"):
        model.partial_fit(X=X[11:16], y=y[11:16], classes=[0, 1])
    assert not hasattr(model, "coef_")
    model.fit(X[:15], y[:15])
    assert severities(findings) == ["error", "warning"]


def test_a_guard_reads_a_call_as_the_holdout_guard_does():
    booster = HistGradientBoostingClassifier(early_stopping=True, max_iter=2)
    model, findings = guard_fit(booster, test_fingerprints=HELD_OUT)
    model.fit(X[:10], y[:10], X_val=X[10:15], y_val=y[10:15])
    assert findings == []
    model.fit(X[:15], y[:15], X_val=X[15:], y_val=y[15:])
    assert [finding.rule for finding in findings] == ["tuned-on-test"]
    with guarded(Normalizer(), 15, HELD_OUT) as (learns_nothing, findings):
        learns_nothing.fit(X)
    assert findings == []


@pytest.mark.parametrize("model", [LogisticRegression(), make_pipeline(PCA(), SGDClassifier())])
def test_a_guarded_estimator_pickles_and_clones_again_afterwards(model):
    before = pickle.dumps(model)
    with guarded(model, n_train=5) as (same, findings):
        assert same is model
        for duplicate in (pickle.dumps, copy.deepcopy):
            with pytest.raises(TypeError, match="unguard"):
                duplicate(model)
        assert not is_guarded(clone(model))
    assert pickle.dumps(model) == before
    clone(model).fit(X, y)
    model.fit(X, y)
    assert findings == []


def test_guards_nest_and_are_removed_after_an_exception():
    scaler, outer = guard_fit(StandardScaler(), n_train=5)
    with pytest.raises(LeakError), guarded(scaler, None, HELD_OUT, True) as (_, inner):
        scaler.fit(X)
    scaler.fit(X)
    assert (severities(inner), severities(outer)) == (["error"], ["warning", "warning"])
    assert unguard(unguard(scaler)) is scaler
    assert not is_guarded(scaler)


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True, "frozen": True}])
def test_any_object_with_a_fit_method_can_be_guarded(options):
    @dataclasses.dataclass(**options)
    class Mean:
        def fit_rows(self, data):
            return sum(data)

    with guarded(Mean(), test_fingerprints=fingerprint_rows([3])) as (model, findings):
        assert model.fit_rows(data=[1, 3]) == model.fit_rows(iter([1, 3])) == 4
    assert [finding.rule for finding in findings] == ["test-in-train", "unchecked-fit"]
    assert type(model) is Mean
    assert not is_guarded(model)


@pytest.mark.parametrize(
    "arguments", [(object(), 5), (StandardScaler, 5), (PCA(),), (PCA(), -1), (PCA(), 5, X)]
)
def test_a_guard_that_could_see_nothing_is_refused(arguments):
    with pytest.raises(InputError):
        guard_fit(*arguments)


def test_the_lint_lists_every_nested_step():
    union = FeatureUnion([("pca", PCA()), ("log", FunctionTransformer(np.log))])
    columns = [("num", union, [0]), ("cat", OneHotEncoder(), [1]), ("raw", "passthrough", [2])]
    prep = ColumnTransformer(columns, remainder=StandardScaler())
    pipe = Pipeline([("prep", prep), ("unit", Normalizer()), ("knn", KNeighborsClassifier())])
    assert [(step["path"], step["stateful"]) for step in lint_pipeline(pipe)] == [
        ("prep.num.pca", True),
        ("prep.num.log", False),
        ("prep.cat", True),
        ("prep.raw", False),
        ("prep.remainder", True),
        ("unit", False),
        ("knn", True),
    ]
    assert lint_pipeline(PCA()) == [{"path": "PCA", "stateful": True}]
    assert lint_pipeline(GridSearchCV(pipe, {}))[-1]["path"] == "estimator.knn"


class Ignores(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class NotesColumns(Ignores):
    def fit(self, X, y=None):
        self.width_, self.names_ = X.shape[1], list(X.columns)
        self.is_fitted_ = True
        return self


class Validates(Ignores):
    def fit(self, X, y=None):
        self.n_features_in_ = np.asarray(X).shape[1]
        self.is_fitted_ = True
        return self


class Centres(Ignores):
    def fit(self, X, y=None):
        self.means_ = {name: X[name].mean() for name in self.names}
        return self


class Delegates(Ignores):
    def fit(self, X, y=None):
        self.scaler.fit(X)
        return self


class Inherits(StandardScaler):
    pass


class WithoutBase:
    def fit(self, *args, **kwargs):
        return self

    def fit_transform(self, X, y=None):
        return X


@pytest.mark.parametrize(
    ("step", "stateful"),
    [
        (Ignores, False),
        (NotesColumns, False),
        (Validates, None),
        (WithoutBase, None),
        (Centres, True),
        (Delegates, True),
        (Inherits, True),
    ],
)
def test_a_step_of_the_user_is_stateful_only_on_evidence(step, stateful):
    assert lint_pipeline(Pipeline([("own", step())])) == [{"path": "own", "stateful": stateful}]


def test_equal_rows_that_chance_explains_are_no_error():
    X = np.random.default_rng(0).integers(0, (60, 2, 3), (400, 3))
    across = check_duplicates(X, range(300), range(300, 400))[1][0]
    assert (across.severity, across.evidence["straddles_split"]) == ("warning", True)
    assert across.evidence["expected_by_chance"] == pytest.approx(across.count, rel=0.3)
    X[300:] = X[:100]
    assert check_duplicates(X, range(300), range(300, 400))[1][0].severity == "error"
