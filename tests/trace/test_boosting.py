"""XGBoost, LightGBM and CatBoost under the tracer: wrappers and native calls."""

import pytest

from tests.trace import harness

harness.preload("xgboost", "lightgbm", "catboost")

DATA = """
import numpy as np
import catboost as cb, lightgbm as lgb, xgboost as xgb
from sklearn.datasets import make_regression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

X, y = make_regression(240, 4, noise=30, random_state=0)
X_rest, X_test, y_rest, y_test = train_test_split(X, y, random_state=0)
X_fit, X_val, y_fit, y_val = train_test_split(X_rest, y_rest, random_state=0)
XGB, LGB = {"nthread": 1, "eta": 0.9}, {"num_threads": 1, "verbose": -1, "learning_rate": 0.9}
CB = {"iterations": 9, "thread_count": 1, "depth": 2, "allow_writing_files": False}
predict = lambda model: model.predict(xgb.DMatrix(X_test) if type(model) is xgb.Booster else X_test)
"""
ON_TEST, ON_VALIDATION = "seen = X_test, y_test", "seen = X_val, y_val"
SCORE = "print(r2_score(y_test, predict(model)))"

TRAINING = {
    "XGBRegressor": """
model = xgb.XGBRegressor(n_estimators=9, n_jobs=1, early_stopping_rounds=2 if STOP else None)
model.fit(X_fit, y_fit, eval_set=[(X_fit, y_fit), seen])  # leak""",
    "xgboost.train": """
data, sets = xgb.DMatrix(X_fit, y_fit), [(xgb.DMatrix(*seen), "eval")]
rounds = 2 if STOP else None
model = xgb.train(XGB, data, 9, evals=sets, early_stopping_rounds=rounds)  # leak""",
    "LGBMRegressor": """
model, calls = lgb.LGBMRegressor(n_estimators=9, **LGB), [lgb.early_stopping(2)] if STOP else []
model.fit(X_fit, y_fit, eval_set=[seen], callbacks=calls)  # leak""",
    "lightgbm.train": """
calls = [lgb.early_stopping(2) if STOP else lgb.log_evaluation()]
data = lgb.Dataset(X_fit, y_fit)
model = lgb.train(LGB, data, 9, [lgb.Dataset(*seen)], callbacks=calls)  # leak""",
    "CatBoostRegressor": """
model = cb.CatBoostRegressor(**CB, use_best_model=None if STOP else False)
model.fit(X_fit, y_fit, eval_set=seen)  # leak""",
    "catboost.train": """
params = {**CB, "use_best_model": STOP}
model = cb.train(cb.Pool(X_fit, y_fit), params, eval_set=cb.Pool(*seen))  # leak""",
}
BEST = {
    "XGBRegressor": ("model.best_iteration", "model.best_score"),
    "xgboost.train": ("model.best_iteration", "model.best_score"),
    "LGBMRegressor": ("model.best_iteration_", "model.best_score_['valid_0']['l2']"),
    "lightgbm.train": ("model.best_iteration", "model.best_score['valid_0']['l2']"),
    "CatBoostRegressor": ("model.get_best_iteration()", "model.best_score_['validation']['RMSE']"),
}


@pytest.mark.parametrize("call", TRAINING)
def test_an_eval_set_leaks_only_where_it_stops_training(trace, call):
    trace(DATA, ON_TEST, "STOP = True", TRAINING[call], SCORE).assert_leaks("tuned-on-test")
    trace(DATA, ON_TEST, "STOP = False", TRAINING[call], SCORE).assert_honest()


@pytest.mark.parametrize("call", BEST)
def test_the_best_iteration_carries_its_choice_into_a_refit(trace, call):
    iteration, score = BEST[call]
    refit = f"""
    print({score})
    model = xgb.XGBRegressor(n_estimators={iteration} + 1, n_jobs=1).fit(X_rest, y_rest)
    """
    leaky = trace(DATA, ON_TEST, "STOP = True", TRAINING[call], refit, SCORE)
    leaky.assert_leaks("tuned-on-test")
    assert leaky.verdicts[-2:] == ["leaked", "leaked"]
    honest = trace(DATA, ON_VALIDATION, "STOP = True", TRAINING[call], refit, SCORE)
    honest.assert_honest()
    assert honest.verdicts[-2:] == ["superseded", "clean"]


def test_a_log_of_every_round_is_no_chosen_score(trace):
    trace(DATA, ON_VALIDATION, "STOP = True", TRAINING["XGBRegressor"]).assert_honest()


CHOICES = {
    "history": """
model = xgb.XGBRegressor(n_estimators=9, n_jobs=1).fit(X_fit, y_fit, eval_set=[seen], verbose=False)
best = int(np.argmin(model.evals_result()["validation_0"]["rmse"]))  # leak
print(r2_score(y_test, model.predict(X_test, iteration_range=(0, best + 1))))""",
    "recorded history": """
history = {}
calls = [lgb.record_evaluation(history)]
model = lgb.train(LGB, lgb.Dataset(X_fit, y_fit), 9, [lgb.Dataset(*seen)], callbacks=calls)
best = np.argmin(history["valid_0"]["l2"]) + 1  # leak
print(r2_score(y_test, model.predict(X_test, num_iteration=best)))""",
    "xgboost.cv": """
rounds = xgb.cv(XGB, xgb.DMatrix(*seen), 9, early_stopping_rounds=3)  # leak
model = xgb.train(XGB, xgb.DMatrix(X_fit, y_fit), rounds.shape[0])
print(r2_score(y_test, predict(model)))""",
    "lightgbm.cv": """
calls = [lgb.early_stopping(3, verbose=False)]
small = {**LGB, "min_data_in_leaf": 3}
rounds = lgb.cv(small, lgb.Dataset(*seen), 9, stratified=False, callbacks=calls)  # leak
model = lgb.train(LGB, lgb.Dataset(X_fit, y_fit), len(rounds["valid l2-mean"]))
print(r2_score(y_test, predict(model)))""",
}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_number_of_rounds_that_is_read_from_scores_is_a_choice(trace, choice):
    trace(DATA, ON_TEST, CHOICES[choice]).assert_leaks("tuned-on-test")
    trace(DATA, ON_VALIDATION, CHOICES[choice]).assert_honest()


CALLBACKS = {
    "XGBRegressor": """
class Own(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, log):
        return STOP and epoch > 2 and log["validation_0"]["rmse"][-1] > 0

model = xgb.XGBRegressor(n_estimators=9, n_jobs=1, callbacks=[Own()])
model.fit(X_fit, y_fit, eval_set=[seen], verbose=False)""",
    "xgboost.train": """
class Own(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, log):
        return STOP and epoch > 2 and log["eval"]["rmse"][-1] > 0

data, sets = xgb.DMatrix(X_fit, y_fit), [(xgb.DMatrix(*seen), "eval")]
model = xgb.train(XGB, data, evals=sets, callbacks=[Own()], verbose_eval=False)""",
    "LGBMRegressor": """
def own(env):
    if STOP and env.iteration > 2 and env.evaluation_result_list[0][2] > 0:
        raise lgb.EarlyStopException(env.iteration, env.evaluation_result_list)

model = lgb.LGBMRegressor(n_estimators=9, **LGB).fit(X_fit, y_fit, eval_set=[seen], callbacks=[own])
""",
    "lightgbm.train": """
def own(env):
    if STOP and env.iteration > 2 and env.evaluation_result_list[0][2] > 0:
        raise lgb.EarlyStopException(env.iteration, env.evaluation_result_list)

model = lgb.train(LGB, lgb.Dataset(X_fit, y_fit), 9, [lgb.Dataset(*seen)], callbacks=[own])""",
    "CatBoostRegressor": """
class Own:
    def after_iteration(self, info):
        return not (STOP and info.iteration > 2 and info.metrics["validation"]["RMSE"][-1] > 0)

model = cb.CatBoostRegressor(**CB, use_best_model=False, verbose=False)
model.fit(X_fit, y_fit, eval_set=seen, callbacks=[Own()])""",
}


@pytest.mark.parametrize("call", CALLBACKS)
def test_a_score_on_rows_that_the_users_own_callback_may_have_stopped_by_is_unchecked(trace, call):
    run = trace(DATA, ON_TEST, "STOP = True", CALLBACKS[call], SCORE)
    run.assert_no_fault()
    assert (run.verdicts, run.alarms, run.code) == (["unchecked"], [], 3)
    assert "a callback that may have stopped the training" in run.stderr
    trace(DATA, ON_TEST, "STOP = False", CALLBACKS[call], SCORE).assert_honest()
    trace(DATA, ON_VALIDATION, "STOP = True", CALLBACKS[call], SCORE).assert_honest()
