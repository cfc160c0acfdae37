import inspect
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

import caulk
from caulk import holdout
from caulk.holdout import LeakError, allow, guard, report
from tests.holdout.conftest import causes


def python(code, cwd):
    (cwd / "script.py").write_text(inspect.cleandoc(code))
    done = subprocess.run([sys.executable, "script.py"], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_first_violation_raises_before_the_fit(d):
    scaler = StandardScaler()
    with pytest.raises(caulk.LeakError, match=r"(?s)fit-on-test.*test_guards.py.*help") as caught:  # noqa: SIM117
        with guard() as g:
            scaler.fit(d.X_te)
    assert not hasattr(scaler, "mean_")
    assert caught.value.violation == g.violations[0]
    assert pickle.loads(pickle.dumps(caught.value)).report.status == "fail"


def test_each_error_of_one_line_names_its_own_cause(d):
    rules = []
    with guard():
        for model in (StandardScaler(), LogisticRegression()):
            with pytest.raises(LeakError) as caught:
                model.fit(d.X_te, d.y_te)
            rules.append(caught.value.violation.rule)
    assert rules == ["fit-on-test", "test-in-train"]


def test_a_selection_among_listed_scores_raises(d):
    with pytest.raises(LeakError, match="SELECT_ON_EVAL"), guard():
        np.argmax([d.X_te.mean(), d.X_te.std()])


def test_nothing_is_checked_outside_a_guard(d):
    with guard() as g:
        pass
    assert d.X_te.mean() < 9
    StandardScaler().fit(d.X_te)
    assert g.status == "pass"


def test_a_guard_with_nothing_marked_is_incomplete():
    with guard() as g:
        StandardScaler().fit(np.eye(3))
    assert (g.status, g.checked) == ("incomplete", [])
    with pytest.raises(LeakError, match="nothing was marked"):
        g.raise_if_failed()


def test_guards_nest(d):
    with guard("record") as outer:
        with pytest.raises(LeakError), guard() as inner:
            bool(d.X_te.mean())
        assert holdout.current_guard() is outer
        StandardScaler().fit(d.X_te)
    assert (causes(inner), causes(outer)) == (["branch"], ["branch", "transformer"])


def test_an_inner_guard_that_records_does_not_disarm_the_outer_one(d):
    with pytest.raises(LeakError), guard(), guard("record") as inner:
        bool(d.X_te.mean())
    assert causes(inner) == ["branch"]


def test_worker_threads_are_watched_and_not_waived_by_another(d):
    with guard("record") as g, ThreadPoolExecutor(4) as pool, allow("this thread only"):
        list(pool.map(lambda _: StandardScaler().fit(d.X_te), range(20)))
        pool.submit(LogisticRegression().fit, d.X_te, d.y_te).result()
    assert [v.count for v in g.violations] == [20, 1]


def test_an_error_left_in_a_worker_is_raised_at_the_end(d):
    with pytest.raises(LeakError), guard(), ThreadPoolExecutor(1) as pool:
        pool.submit(StandardScaler().fit, d.X_te)


def test_each_thread_may_have_its_own_guard(d):
    barrier = threading.Barrier(2, timeout=30)

    def work(data):
        with guard("record") as g:
            barrier.wait()
            StandardScaler().fit(data)
            barrier.wait()
        return len(g.violations)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [d.X_te, d.X_tr])) == [1, 0]


@pytest.mark.filterwarnings("ignore")
def test_an_error_that_a_search_swallows_still_comes_out(d):
    def peeking(model, X, y):
        return 1 if model.score(d.X_te, d.y_te) > 0.5 else 0

    with pytest.raises(LeakError), guard():
        cross_val_score(LogisticRegression(), d.X_tr, d.y_tr, scoring=peeking, cv=2)


def snapshot():
    found = {"finders": list(sys.meta_path)}
    for name, module in list(sys.modules.items()):
        if name.startswith(("sklearn.", "pandas.core.frame", "pandas.core.reshape", "xgboost")):
            for key, value in list(vars(module).items()):
                for inner, member in [
                    (None, value),
                    *(vars(value).items() if type(value) is type else ()),
                ]:
                    state = (
                        (member.__code__, dict(vars(member))) if inspect.isfunction(member) else ()
                    )
                    found[name, key, inner] = id(member), state
    return found


def test_libraries_are_left_as_they_were_even_after_an_error():
    with guard():
        pass
    before = snapshot()
    with pytest.raises(ZeroDivisionError), guard():  # noqa: PT012
        assert snapshot() != before
        raise ZeroDivisionError
    assert snapshot() == before
    assert "__init_subclass__" not in vars(BaseEstimator)


def test_libraries_look_the_same_under_a_guard():
    def looks():
        return (
            inspect.signature(log_loss),
            inspect.signature(SVC().fit),
            has_fit_parameter(SVC(), "sample_weight"),
            hasattr(make_pipeline(SVC()), "predict_proba"),
            str(LogisticRegression().get_metadata_routing()),
            pickle.dumps(log_loss),
        )

    before = looks()
    with guard():
        assert looks() == before


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.float32])
def test_results_are_bit_identical(d, form):
    def run(split, show):
        np.random.seed(0)
        X_tr, X_te, y_tr, y_te = split(form(d.X + 1), d.y)
        steps = make_pipeline(StandardScaler(), RandomForestClassifier(5))
        search = GridSearchCV(steps, {"randomforestclassifier__max_depth": [2, 4]}, cv=2)
        chances = search.fit(X_tr, y_tr).predict_proba(X_te)
        loss = show("loss", log_loss(y_te, chances))
        return (
            chances.tobytes(),
            loss.hex(),
            np.random.rand(),
            pickle.dumps(search.best_estimator_[0]),
        )

    expected = run(train_test_split, lambda _, value: value)
    with guard() as g:
        assert run(holdout.sklearn.tainted_train_test_split, report) == expected
    assert g.status == "pass"


def test_late_imports_and_late_classes(tmp_path):
    code = """
    import sys
    import numpy as np
    from caulk import holdout as fg

    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    with fg.guard("record") as g:
        test = fg.taint(X[40:])
        print([name for name in ("sklearn", "pandas", "scipy") if name in sys.modules])
        from sklearn.base import BaseEstimator, ClassifierMixin
        from sklearn.metrics import max_error
        from sklearn.svm import SVC

        class Mine(ClassifierMixin, BaseEstimator):
            def fit(self, X, y):
                self.classes_ = np.unique(y)
                return self

            def predict(self, X):
                return (X[:, 0] > 0) * 1

        SVC().fit(X, y)
        Mine().fit(test, y[40:])
        print(fg.is_tainted(max_error(y[40:], Mine().predict(test))))
    print([v.message.split()[0] for v in g.violations], hasattr(SVC.fit.__wrapped__, "__wrapped__"))
    """
    assert python(code, tmp_path).splitlines() == ["[]", "True", "['SVC', 'Mine'] False"]


def test_a_watched_method_of_the_users_can_be_sent_to_another_process():
    from joblib.externals.loky.backend.reduction import dumps

    with guard():

        class Mine(BaseEstimator):
            def fit(self, X):
                return len(X)

        assert hasattr(Mine.fit, "__wrapped__")
        sent = bytes(dumps(Mine.fit))
    code = "import pickle, sys\nprint(pickle.load(sys.stdin.buffer)(None, [1, 2]))"
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert done.stdout.strip() == b"2", done.stderr


@pytest.mark.heavy
def test_the_users_estimator_is_cross_validated_in_worker_processes(tmp_path):
    code = """
    import numpy as np
    from sklearn.base import BaseEstimator
    from sklearn.model_selection import cross_val_score
    from caulk.holdout import guard

    class Mine(BaseEstimator):
        def fit(self, X, y):
            self.rows_ = len(X)

        def score(self, X, y):
            return self.rows_

    with guard():
        print(cross_val_score(Mine(), np.eye(6), np.ones(6), n_jobs=2, cv=2))
    """
    assert python(code, tmp_path) == "[3 3]\n"


def test_an_installed_package_that_marks_data_is_the_users_code(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "mine.py").write_text(
        "from caulk.holdout import taint\ndef run(x):\n    return 1 if taint(x).mean() > 0 else 0\n"
    )
    code = """
    import sys, numpy
    sys.path.append(sys.path[0] + "/site-packages")
    import mine
    from caulk.holdout import guard
    with guard("record") as g:
        mine.run(numpy.ones(3))
    print(g.violations[0].location)
    """
    assert python(code, tmp_path) == "site-packages/mine.py:3\n"
