import catboost
import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.ensemble import HistGradientBoostingClassifier

from caulk.holdout import LeakError, guard, is_tainted
from tests.holdout.conftest import causes

pytestmark = pytest.mark.filterwarnings("ignore")

XGB = {"nthread": 1}
LGB = {"verbose": -1, "num_threads": 1}
CAT = {"iterations": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def xgb_native(train, watched, stop):
    evals = [(xgb.DMatrix(*watched), "watched")]
    options = {"early_stopping_rounds": 2 if stop else None, "verbose_eval": False}
    booster = xgb.train(XGB, xgb.QuantileDMatrix(*train), 3, evals=evals, **options)
    return lambda X: booster.predict(xgb.DMatrix(X))


def xgb_wrapper(train, watched, stop):
    model = xgb.XGBClassifier(n_estimators=3, early_stopping_rounds=2 if stop else None)
    return model.fit(*train, eval_set=[watched], verbose=False).predict


def lgb_native(train, watched, stop):
    callbacks = [lgb.early_stopping(2, verbose=False)] if stop else []
    data = lgb.Dataset(*train)
    return lgb.train(LGB, data, 3, [data.create_valid(*watched)], callbacks=callbacks).predict


def lgb_wrapper(train, watched, stop):
    model = lgb.LGBMClassifier(n_estimators=3, early_stopping_round=2 * stop, **LGB)
    return model.fit(*train, eval_set=[watched]).predict_proba


def cat_wrapper(train, watched, stop):
    model = catboost.CatBoostClassifier(**CAT, use_best_model=None if stop else False)
    return model.fit(catboost.Pool(*train), eval_set=watched).predict


WAYS = [xgb_native, xgb_wrapper, lgb_native, lgb_wrapper, cat_wrapper]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("lose", [lambda x: x, np.array], ids=["marked", "copied"])
def test_training_and_stopping_are_told_apart(way, lose, d, g):
    train, test = (d.X_tr, d.y_tr), (lose(d.X_te), lose(d.y_te))
    assert is_tainted(way(train, test, stop=False)(d.X_te))
    assert not is_tainted(way(train, train, stop=True)(d.X_tr))
    assert (g.status, g.skipped) == ("pass", [])
    way(train, test, stop=True)
    assert [(v.rule, v.kind) for v in g.violations] == [("tuned-on-test", "FIT_ON_EVAL")]
    way(test, train, stop=False)
    assert causes(g) == ["early-stopping", "predictor"]
    assert [v.count for v in g.violations] == [1, 1]


def test_the_check_comes_before_the_first_round(d):
    rounds = []
    with pytest.raises(LeakError), guard():
        lgb.train(LGB, lgb.Dataset(d.X_te, d.y_te), 3, callbacks=[rounds.append])
    assert not rounds


def test_a_stop_by_the_users_own_callback_is_a_listed_gap(d, g):
    def stop(env):
        raise lgb.EarlyStopException(env.iteration, env.evaluation_result_list)

    def train(watched):
        lgb.train(LGB, lgb.Dataset(d.X_tr, d.y_tr), 3, [lgb.Dataset(*watched)], callbacks=[stop])

    train((d.X_tr[:50], d.y_tr[:50]))
    assert not g.skipped
    train((d.X_te, d.y_te))
    assert [gap.reason for gap in g.skipped] == [
        "a callback may have stopped it by X_test and y_test"
    ]
    assert not g.violations


def test_containers_made_before_the_guard(d):
    matrix, dataset, pool = (
        make(d.X_te, d.y_te) for make in (xgb.DMatrix, lgb.Dataset, catboost.Pool)
    )
    with guard("record") as g:
        xgb.train(XGB, matrix, 1)
        lgb.train(LGB, dataset, 1)
        catboost.train(pool, CAT)
    assert causes(g) == ["predictor"] * 3


def test_rows_that_cannot_be_read_are_a_listed_gap(d):
    matrix = xgb.QuantileDMatrix(d.X, d.y)
    with guard() as g:
        xgb.train(XGB, matrix, 1)
    assert "could not be compared" in g.skipped[0].reason


def test_slices_and_native_cross_validation(d, g):
    matrix, dataset = xgb.DMatrix(d.X, d.y), lgb.Dataset(d.X, d.y)
    xgb.cv(XGB, matrix.slice(range(200)), 1)
    lgb.train(LGB, dataset.subset(list(range(200))), 1)
    assert g.status == "pass"
    xgb.cv(XGB, matrix, 1)
    lgb.cv(LGB, dataset, 1)
    assert causes(g) == ["predictor"] * 2


def test_picking_a_round_from_a_watched_history(d, g):
    model = xgb.XGBClassifier(n_estimators=3)
    model.fit(d.X_tr, d.y_tr, eval_set=[(d.X_te, d.y_te)], verbose=False)
    np.argmin(model.evals_result()["validation_0"]["logloss"])
    assert causes(g) == ["selection"]


def test_scikit_learns_own_validation_rows(d, g):
    model = HistGradientBoostingClassifier(max_iter=2, early_stopping=True)
    model.fit(d.X_tr, d.y_tr, X_val=d.X_te, y_val=d.y_te)
    assert causes(g) == ["early-stopping"]
