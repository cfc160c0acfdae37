import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score, roc_curve
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, Normalizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from caulk import holdout
from caulk.holdout import allow, allow_metric, fold, guard, is_tainted, release, report, taint
from tests.holdout.conftest import causes, line

KEPT_BEFORE_ANY_GUARD = {"auc": roc_auc_score}


class Centre(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.inner_ = StandardScaler(with_std=False).fit(X)
        return self

    def transform(self, X):
        return self.inner_.transform(X)


@pytest.fixture
def model(d):
    return LogisticRegression().fit(d.X_tr, d.y_tr)


@pytest.mark.parametrize(
    ("estimator", "rule"),
    [
        (LogisticRegression(), "test-in-train"),
        (RandomForestClassifier(4, n_jobs=2), "test-in-train"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "test-in-train"),
        (GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2), "test-in-train"),
        (StandardScaler(), "fit-on-test"),
        (SelectKBest(k=2), "fit-on-test"),
        (Centre(), "fit-on-test"),
        (CalibratedClassifierCV(LogisticRegression(), cv=2), "tuned-on-test"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_fit_is_one_violation_at_its_line(d, g, estimator, rule):
    estimator.fit(d.X_tr, d.y_tr)
    assert g.status == "pass"
    _, at = estimator.fit(d.X_te, d.y_te), line()
    (found,) = g.violations
    assert (found.rule, found.kind, found.count) == (rule, "FIT_ON_EVAL", 1)
    assert found.location.endswith(f"test_violations.py:{at}")
    assert [place.role for place in found.locations] == ["cause", "split"]


def test_other_ways_to_fit(d, g):
    StandardScaler().fit_transform(X=d.X_te)
    SGDClassifier().partial_fit(d.X_te, d.y_te, classes=[0, 1])
    cross_val_score(LogisticRegression(), d.X_te, d.y_te, cv=2)
    LogisticRegression().fit(d.X_tr - d.X_te.mean(axis=0), d.y_tr)
    LogisticRegression().fit(d.X_tr[:100], d.y_te)
    OneHotEncoder().fit(d.X_te > 0)
    LogisticRegression(C=d.X_te.std()).fit(d.X_tr, d.y_tr)
    assert len(g.violations) == 7
    Normalizer().fit_transform(d.X_te)
    LabelEncoder().fit(d.y)
    assert len(g.violations) == 7


def test_each_way_of_tuning_has_its_own_advice(d, g, model):
    scores = model.predict_proba(d.X_te)[:, 1]
    IsotonicRegression().fit(scores, d.y_te)
    LogisticRegression().fit(scores.reshape(-1, 1), d.y_te)
    for _ in range(3):
        if roc_auc_score(d.y_te, scores) > 0.5:
            pass
    precision, recall, thresholds = precision_recall_curve(d.y_te, scores)
    thresholds[np.argmax(precision * recall)]
    assert causes(g) == ["calibrator", "calibrator", "branch", "selection"]
    assert [v.kind[:3] for v in g.violations] == ["FIT", "FIT", "DEC", "SEL"]
    assert [v.count for v in g.violations] == [1, 1, 3, 1]
    assert {v.rule for v in g.violations} == {"tuned-on-test"}
    assert len({v.help for v in g.violations}) == 3
    assert pickle.loads(pickle.dumps(g.report)) == g.report


@pytest.mark.parametrize(
    "case",
    [
        *("p[:, 1].argmax()", "np.argmin(p)", "np.argsort(p[:, 1])", "p.argmax(axis=0)"),
        *("np.nanargmax(p[:, 1])", "np.argpartition(p[:, 1], 2)", "np.lexsort((p[:, 0],))"),
        *("pd.Series(p[:, 1]).idxmax()", "pd.DataFrame(p).nlargest(2, 1)"),
        "np.argmax([metrics.f1_score(y, p[:, 1] > t) for t in (0.3, 0.5, 0.7)])",
        "np.argsort([metrics.f1_score(y, p[:, 1] > t) for t in (0.3, 0.5, 0.7)])",
        "((p[:, 1] > np.array([[0.3], [0.5]])) == y).mean(axis=1).argmax()",
    ],
)
def test_a_selection(case, d, g, model):
    eval(case, {**globals(), "p": model.predict_proba(d.X_te), "y": d.y_te})
    assert [(v.kind, v.count) for v in g.violations] == [("SELECT_ON_EVAL", 1)]


@pytest.mark.parametrize(
    "case",
    [
        *("p.argmax(axis=1)", "p.argmax(1)", "np.argmax(p, axis=-1)", "np.argsort(p)[:, -1]"),
        *("[np.argmax(row) for row in p]", "p[3].argmax()", "p.T.argmax(axis=0)"),
        *("pd.DataFrame(p).idxmax(axis=1)", "pd.DataFrame(p).iloc[0].idxmax()"),
        "model.predict_proba(X[:1]).argmax()",
        "model.predict_proba(X[:7])[2].argmax()",
    ],
)
def test_the_likeliest_class_of_each_row_is_no_selection(case, d, g, model):
    names = {"p": model.predict_proba(d.X_te), "model": model, "X": d.X_te}
    assert is_tainted(eval(case, {**globals(), **names}))
    assert g.status == "pass"


@pytest.mark.parametrize(
    "case", ["max(a, b)", "sorted([a, b])", "1 if a else 0", "a > b and 1", "max([(a, 1), (b, 2)])"]
)
def test_a_branch(case, d, g):
    eval(case, {"a": d.X_te.mean(), "b": d.X_te.std()})
    assert causes(g) == ["branch"]


def test_estimators_and_metrics_return_marked_values(d, g, model):
    predicted, scores = model.predict(d.X_te), model.decision_function(d.X_te)
    texts = pd.Series(["a cat", "the dog", "one hen"])
    for value in (
        predicted,
        model.score(d.X_te, d.y_te),
        model.score(np.asarray(d.X_te), np.asarray(d.y_te)),
        StandardScaler().set_output(transform="pandas").fit(d.X_tr).transform(d.X_te),
        TfidfVectorizer().fit(texts).transform(taint(texts.iloc[:2] + " too")),
        KEPT_BEFORE_ANY_GUARD["auc"](d.y_te, np.asarray(scores)),
        metrics.confusion_matrix(d.y_te, predicted),
        metrics.classification_report(d.y_te, predicted, output_dict=True)["accuracy"],
        metrics.get_scorer("f1")(model, d.X_te, d.y_te),
        metrics.pairwise_distances(d.X_tr, d.X_te),
        metrics.silhouette_score(d.X_te, predicted),
        auc(*roc_curve(d.y_te, scores)[:2]),
        roc_curve(d.y_te, scores)[2],
    ):
        assert is_tainted(value)
    assert not is_tainted([model.predict(d.X_tr), model.score(d.X_tr, d.y_tr)])
    assert g.status == "pass"


def test_libraries_may_check_and_sort_marked_data(d, g):
    stats.spearmanr(d.X_te[:, 0], d.y_te)
    stats.ttest_ind(d.X_te[:, 0], d.X_tr[:, 0])
    np.testing.assert_allclose(d.X_te, d.X[200:])
    train_test_split(d.X_te, d.y_te, stratify=d.y_te)
    assert g.status == "pass"


def test_honest_model_selection_is_silent(d, g):
    X_fit, X_val, y_fit, y_val = train_test_split(d.X_tr, d.y_tr, random_state=0)
    search = GridSearchCV(make_pipeline(Centre(), LogisticRegression()), {}, cv=2)
    cross_val_score(search, d.X_tr, d.y_tr, cv=2)
    stack = StackingClassifier([("tree", DecisionTreeClassifier()), ("search", search)], cv=2)
    rivals = [stack.fit(X_fit, y_fit), LogisticRegression().fit(X_fit, y_fit)]
    best = max(rivals, key=lambda rival: rival.score(X_val, y_val))
    IsotonicRegression().fit(best.predict_proba(X_val)[:, 1], y_val)
    assert report("accuracy", best.score(d.X_te, d.y_te)) > 0.5
    assert (g.status, g.findings, g.report.fits) == ("pass", [], 4)


def copied_into_a_buffer(d):
    buffer = np.zeros((300, 6), np.float32)
    buffer[:200], buffer[200:] = d.X_tr, d.X_te
    return buffer


@pytest.mark.parametrize(
    "lose",
    [
        lambda d: np.asarray(d.X_te),
        lambda d: d.X,
        lambda d: np.vstack([d.X_tr, np.array(d.X_te)[:1]]),
        lambda d: np.array(d.X_te[:, 1:4]),
        lambda d: pickle.loads(pickle.dumps(d.X_te))[::-1],
        lambda d: pd.DataFrame(d.X),
        lambda d: d.X.tolist(),
        lambda d: Normalizer().transform(d.X)[150:],
        copied_into_a_buffer,
    ],
)
def test_a_fit_recognises_rows_that_lost_their_mark(lose, d, g):
    rows = lose(d)
    assert not is_tainted(rows)
    DecisionTreeClassifier().fit(rows, np.arange(len(rows)) % 2)
    assert causes(g) == ["predictor"]


def test_a_buffer_is_read_again_after_it_changes(d, g):
    buffer = d.X_tr.copy()
    StandardScaler().fit(buffer)
    buffer[5] = d.X_te[0]
    StandardScaler().fit(buffer)
    assert [v.evidence["rows"] for v in g.violations] == [1]


def test_columns_of_a_marked_frame_are_recognised(d, g):
    frame = pd.DataFrame(d.X * 2, columns=list("abcdef")).assign(label=d.y)
    test = taint(frame.iloc[200:])
    LogisticRegression().fit(frame[["b", "a"]], frame.label)
    LogisticRegression().fit(np.asarray(test.drop(columns="label")), d.y_tr[:100])
    assert [v.evidence["rows"] for v in g.violations] == [100, 100]


def test_the_training_part_of_a_stack_is_not_held_out(d, g):
    stack, labels = np.vstack([d.X_tr, d.X_te]), np.concatenate([d.y_tr, d.y_te])
    LogisticRegression().fit(stack[:200], labels[:200])
    frame = pd.DataFrame(d.X).assign(kind=np.where(d.y, "a", "b")).rename(columns=str)
    both = pd.get_dummies(pd.concat([frame[:200], taint(frame[200:])]))
    LogisticRegression().fit(both[:200].drop(columns="kind_a"), both[:200]["kind_a"])
    assert g.status == "pass"
    LogisticRegression().fit(stack[:201], labels[:201])
    scaled = StandardScaler().fit_transform(stack)
    LogisticRegression().fit(scaled[:200], d.y_tr)
    assert causes(g) == ["predictor", "transformer"]


def coarse(seed, rows, columns, levels):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(levels) * 2)
    return rng.choice(levels, (rows, columns), p=weights), rng.integers(0, 2, rows)


@pytest.mark.parametrize("shape", [(60, 1, 2), (400, 3, 3), (400, 6, 4), (90, 8, 3), (2000, 2, 90)])
def test_matches_by_chance_are_no_violation(shape, g):
    for seed in range(6):
        X, y = coarse(seed, *shape)
        one_hot = np.eye(shape[2])[X].reshape(len(X), -1)
        for data in (X, one_hot, X * np.pi):
            with fold():
                X_tr, X_te, y_tr, _ = holdout.sklearn.tainted_train_test_split(
                    data, y, random_state=seed
                )
                StandardScaler().fit(X_tr, y_tr)
                StandardScaler().fit(np.unique(X_tr, axis=0))
                StandardScaler().fit(np.repeat(X_tr, 2, axis=0))
                assert len(X_te)
    assert g.status == "pass"


@pytest.mark.parametrize(("shape", "shuffled"), [((400, 3, 2), False), ((400, 6, 4), True)])
def test_a_copy_in_coarse_data_is_still_found(shape, shuffled, g):
    X, _ = coarse(0, *shape)
    held = taint(X[300:])
    StandardScaler().fit(np.random.default_rng(0).permutation(X) if shuffled else X)
    assert causes(g) == ["transformer"]
    assert len(held)


def test_a_few_copied_rows_are_told_from_a_natural_duplicate(g):
    X, _ = load_iris(return_X_y=True)
    for seed in range(20):
        with fold():
            train, test = holdout.sklearn.tainted_train_test_split(X, random_state=seed)
            StandardScaler().fit(train)
            assert len(g.violations) == bool(seed)
            StandardScaler().fit(np.vstack([train, np.asarray(test)[:12]]))
    assert [v.count for v in g.violations] == [20]


def test_a_whole_copy_of_a_tiny_set(g):
    with fold(np.arange(6).reshape(3, 2)) as held:
        StandardScaler().fit(np.asarray(held))
    assert causes(g) == ["transformer"]


def test_an_earlier_fit_whose_output_was_given_a_label_column(d, g):
    frame = pd.DataFrame(StandardScaler().fit_transform(d.X + 1), columns=list("abcdef"))
    frame["label"] = d.y
    test = taint(frame[200:])
    model = LogisticRegression().fit(frame[:200].drop(columns="label"), d.y_tr)
    model.predict(test.drop(columns="label"))
    assert causes(g) == ["transformer"]


def test_sorted_and_cyclic_values_are_not_a_copy(g):
    for values in (np.repeat([0, 1], 200), np.arange(400) % 7):
        with fold(values[::4]), fold(values[:70]):
            StandardScaler().fit(values[:, None])
    assert g.status == "pass"


@pytest.mark.parametrize("steps", [[StandardScaler()], [SelectKBest(k=2)], [PCA(3), Normalizer()]])
def test_a_transformer_fitted_before_the_mark(steps, d):
    X = d.X + 1
    with guard("record") as g:
        for step in steps:
            X, at = step.fit_transform(X, d.y), line()
        X_tr, X_te, y_tr, y_te = holdout.sklearn.tainted_train_test_split(X, d.y, test_size=60)
        LogisticRegression().fit(X_tr, y_tr).score(X_te, y_te)
    (found,) = g.violations
    assert (found.rule, found.locations[0].line) == ("fit-on-test", at)
    assert (found.evidence["rows"], found.evidence["of"], found.count) == (60, 300, 1)


def test_an_earlier_fit_counts_only_once_it_reaches_a_model(d, g):
    X = d.X + 1
    scaler = StandardScaler().fit(X)
    PCA(2).fit_transform(X)
    early = LogisticRegression().fit(X, d.y)
    X_te = taint(X[200:])
    LogisticRegression().fit(X[:200], d.y_tr).predict(X_te)
    assert g.status == "pass"
    LogisticRegression().fit(scaler.transform(X[:200]), d.y_tr)
    early.predict(X_te)
    assert [v.message.split()[0] for v in g.violations] == ["StandardScaler", "LogisticRegression"]


@pytest.mark.parametrize("step", [StandardScaler(), SimpleImputer(), SelectKBest(k=2)], ids=type)
@pytest.mark.parametrize("ending", ["fold", "release", "del"])
def test_an_honest_loop_and_a_final_refit_are_silent(step, ending, d, g):
    X, y = d.X + 1, d.y
    for train, test in KFold(3).split(X):
        model = LogisticRegression().fit(step.fit_transform(X[train], y[train]), y[train])
        if ending == "fold":
            with fold(X[test], y[test]) as (X_te, y_te):
                assert is_tainted(model.score(step.transform(X_te), y_te))
            continue
        X_te = taint(step.transform(X[test]))
        model.predict(X_te)
        if ending == "release":
            release(X_te)
        else:
            del X_te
    model.fit(step.fit_transform(X, y), y)
    assert g.status == "pass"


def test_a_leak_inside_a_fold_is_found(d, g):
    X = d.X + 1
    for _, test in KFold(3).split(X):
        with fold(X[test]):
            StandardScaler().fit(X)
    assert [v.count for v in g.violations] == [3]


def test_a_marked_frame_left_in_a_cycle_is_gone(d, g):
    gc.disable()
    try:
        cycle = [taint(pd.DataFrame(d.X_tr + 1))]
        cycle.append(cycle)
        del cycle
        StandardScaler().fit(d.X_tr + 1)
    finally:
        gc.enable()
    assert g.status == "pass"


def test_waivers_are_listed_with_reason_and_place(d, g, model):
    @allow_metric
    def top_share(y, scores):
        hits = sum(1 for label in y[np.argsort(scores)][-10:] if label == 1)
        return hits / 10

    with allow("labels are checked"):
        at = line() - 1
        assert d.y_te.max() == 1
    share = top_share(d.y_te, model.decision_function(d.X_te))
    StandardScaler().fit(d.X_te)  # caulk: ignore[fit-on-test] drift report
    assert (g.status, g.findings) == ("pass", [])
    assert [(w.reason, w.location.line) for w in g.waived] == [
        ("labels are checked", at),
        ("declared metric: top_share", at - 5),
        ("drift report", at + 4),
    ]
    assert "labels are checked" in g.summary()
    assert share > 0.5
    assert causes(g) == ["branch"]


def test_a_metric_may_not_fit(d, g):
    allow_metric(name="slope")(lambda X: StandardScaler().fit(X).scale_)(d.X_te)
    assert causes(g) == ["transformer"]


def test_report_records_and_unmarks(d, g, model):
    accuracy = report("accuracy", model.score(d.X_te, d.y_te))
    assert type(accuracy) is float
    assert g.to_dict()["figures"]["reported"][0]["value"] == accuracy
    assert not g.findings


def test_a_figure_that_is_reported_once_a_fold_keeps_every_value(d, g):
    scores = []
    for train, test in KFold(3).split(d.X_tr):
        with fold(d.X_tr[test], d.y_tr[test]) as held:
            model = LogisticRegression().fit(d.X_tr[train], d.y_tr[train])
            scores.append(report("accuracy", model.score(*held)))
    (figure,) = g.to_dict()["figures"]["reported"]
    assert (figure["values"], figure["value"], figure["count"]) == (scores, scores[-1], 3)
    assert len(set(scores)) > 1
    assert all(f"{score:.6g}" in g.summary() for score in scores)


def test_a_vocabulary_from_all_rows_is_a_warning_as_under_the_tracer():
    texts = [f"message number {n} says something of its own, at length" for n in range(40)]
    with guard() as g, fold(texts[30:]) as held:
        CountVectorizer().fit(texts)
        assert [(v.rule, v.severity) for v in g.violations] == [("fit-on-test", "warning")]
        with pytest.raises(holdout.LeakError):
            CountVectorizer().fit(held)


@pytest.mark.parametrize(
    "case",
    [
        *("float(s)", "int(s)", "s.item()", "x.tolist()", "f'{s:.2f}'", "repr(s)", "str(s)"),
        *("np.array([s, s])", "np.mean([s, s])", "np.array([s > 0])", "np.array([(x > 0).sum()])"),
        *("pd.Series([s, s])", "pd.DataFrame([{'a': s}])", "pd.Series(x[0]).tolist()"),
        "report('plain', 0.5)",
    ],
)
def test_a_dropped_mark_is_one_note(case, d, g):
    for _ in range(3):
        assert not is_tainted(eval(case, {**globals(), "s": d.X_te.mean(), "x": d.X_te}))
    assert [(f.rule, f.severity) for f in g.findings] == [("mark-dropped", "note")]
    assert g.status == "pass"


def test_a_discarded_mark_is_noted(d, g):
    taint(d.X)
    assert "throws it away" in g.findings[0].message


@pytest.mark.parametrize(
    "case",
    [
        "np.asarray(x).mean()",
        "np.array([x, x]).mean()",
        "np.random.default_rng(0).permutation(x).mean()",
        "np.ma.masked_invalid(x).mean()",
        "x.flat[0]",
        "__import__('math').sqrt(abs(s))",
        "float('%f' % s)",
        "np.arange(100.0)[x[:, 0] > 0].mean()",
        "pickle.loads(pickle.dumps(s))",
        "np.mean([word == 'a' for word in taint(np.array(['a', 'b']))])",
        "__import__('scipy.spatial').spatial.distance.cdist(x, x).mean()",
    ],
)
def test_blind_spots_lose_the_mark_without_a_note(case, d, g):
    """Each is listed in docs/holdout.md."""
    assert eval(case, {**globals(), "s": d.X_te.mean(), "x": d.X_te}) > -9
    assert not g.findings


def test_blind_spots_of_matching_by_content(d, g):
    StandardScaler().fit(d.X * 2)
    X, _ = coarse(0, 400, 3, 2)
    with fold(X[300:]):
        StandardScaler().fit(np.random.default_rng(0).permutation(X))
    assert g.status == "pass"


def test_blind_spot_of_a_fit_before_the_guard(d):
    X = StandardScaler().fit_transform(d.X)
    with guard() as g, fold(X[200:]) as X_te:
        LogisticRegression().fit(X[:200], d.y_tr).predict(X_te)
    assert g.status == "pass"


def test_blind_spot_of_sorting_a_table(d, g):
    assert is_tainted(pd.DataFrame({"f1": d.X_te[0]}).sort_values("f1").iloc[-1])
    assert not g.findings
