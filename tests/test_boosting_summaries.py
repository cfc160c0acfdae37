"""The summaries say that a set chose the model exactly when changing that set changes the model."""

import numpy as np
import pytest

from caulk.flow.calls import identify
from caulk.flow.events import StandIn
from caulk.libraries import SUMMARIES, Call, Choice, Fit, Score

xgb = pytest.importorskip("xgboost")
lgb = pytest.importorskip("lightgbm")
cat = pytest.importorskip("catboost")

RNG = np.random.default_rng(0)
X, A, B = (RNG.normal(size=(200, 3)) for _ in range(3))
ROUNDS = 40


def events(function, *args, **kwargs):
    callee, receiver = identify(function)
    call = Call(function, args, kwargs, name=callee.name, receiver=receiver)
    summary = SUMMARIES.find(callee)
    before = list(summary(call))
    call.result, call.finished = function(*args, **kwargs), True
    after = list(summary(call))
    assert any(isinstance(e, Fit) for e in before)
    # CatBoost finds its best round even where it keeps them all, and that is a choice of its own.
    after = [e for e in after if not (isinstance(e, Choice) and isinstance(e.model, StandIn))]
    assert sum(isinstance(e, Choice) for e in before) == sum(isinstance(e, Choice) for e in after)
    return after


def xgb_model(**params):
    return xgb.XGBRegressor(n_estimators=ROUNDS, learning_rate=0.05, n_jobs=1, **params)


def lgb_model(**params):
    return lgb.LGBMRegressor(n_estimators=ROUNDS, n_jobs=1, verbose=-1, **params)


def cat_model(**params):
    fixed = {"learning_rate": 0.05, "depth": 2, "thread_count": 1, "allow_writing_files": False}
    return cat.CatBoostRegressor(iterations=ROUNDS, **fixed, **params)


CASES = {
    "xgb watched": lambda: (xgb_model(), {}),
    "xgb quiet": lambda: (xgb_model(early_stopping_rounds=2), {"verbose": False}),
    "xgb callback": lambda: (xgb_model(callbacks=[xgb.callback.EarlyStopping(rounds=2)]), {}),
    "xgb named": lambda: (
        xgb_model(callbacks=[xgb.callback.EarlyStopping(rounds=2, data_name="validation_0")]),
        {},
    ),
    "lgb watched": lambda: (lgb_model(), {}),
    "lgb logged": lambda: (lgb_model(), {"callbacks": [lgb.log_evaluation()]}),
    "lgb callback": lambda: (lgb_model(), {"callbacks": [lgb.early_stopping(2)]}),
    "lgb alias": lambda: (lgb_model(n_iter_no_change=2), {}),
    "lgb zero": lambda: (lgb_model(early_stopping_round=0), {}),
    "lgb dart": lambda: (lgb_model(boosting_type="dart", early_stopping_round=2), {}),
    "cat default": lambda: (cat_model(), {}),
    "cat watched": lambda: (cat_model(use_best_model=False, silent=True), {}),
    "cat override": lambda: (cat_model(verbose=0), {"use_best_model": False, "verbose": 9}),
    "cat rounds": lambda: (cat_model(use_best_model=False), {"early_stopping_rounds": 2}),
    "cat wait": lambda: (cat_model(use_best_model=False, od_wait=2, verbose=False), {}),
    "cat iter": lambda: (cat_model(use_best_model=False, od_type="Iter"), {}),
    "cat inc": lambda: (cat_model(use_best_model=False, od_type="IncToDec", od_wait=2), {}),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_choices_and_printed_scores_match_what_the_library_does(case, capfd):
    def fitted(sign_a, sign_b):
        model, options = CASES[case]()
        sets = [(A, sign_a * A[:, 0]), (B, sign_b * B[:, 0])]
        found = events(model.fit, X, X[:, 0], eval_set=sets, **options)
        return model.predict(X), found

    base, found = fitted(1, 1)
    output = capfd.readouterr().out
    steering = [not np.array_equal(base, fitted(*signs)[0]) for signs in ((-1, 1), (1, -1))]
    chose = [any(isinstance(e, Choice) and e.by is data for e in found) for data in (A, B)]
    assert chose == steering
    reported = any(isinstance(e, Score) and e.reported for e in found)
    assert reported == any(word in output for word in ("valid", "test"))


@pytest.mark.filterwarnings("ignore")
def test_an_eval_set_is_followed_through_a_search_and_a_pipeline():
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline

    pipeline = Pipeline([("model", xgb_model(early_stopping_rounds=2))])
    search = GridSearchCV(pipeline, {"model__max_depth": [2]}, cv=2)
    found = events(search.fit, X, X[:, 0], model__eval_set=[(A, A[:, 0])], model__verbose=False)
    assert [e.model for e in found if isinstance(e, Choice) and e.by is A] == [search]


def test_native_training_gives_its_history_as_scores():
    train, watched = xgb.DMatrix(X, X[:, 0]), xgb.DMatrix(A, A[:, 0])
    history = {}
    options = {"evals": [(watched, "a")], "evals_result": history, "verbose_eval": False}
    found = events(xgb.train, {"nthread": 1}, train, 3, **options)
    (score,) = (e for e in found if isinstance(e, Score))
    assert score.into is history["a"]["rmse"]
    assert score.on is watched

    train, watched = lgb.Dataset(X, X[:, 0]), lgb.Dataset(A, A[:, 0])
    params = {"verbose": -1, "num_threads": 1, "early_stopping": 2}
    found = events(lgb.train, params, train, 3, [train, watched])
    assert [e.by for e in found if isinstance(e, Choice)] == [watched]
    assert [e.on for e in found if isinstance(e, Score)] == [train, watched]
