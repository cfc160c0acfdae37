"""The boosting summaries, as `caulk run` reads them."""

from tests.trace import harness

harness.preload("xgboost", "lightgbm", "catboost")

SCRIPT = """
import catboost, lightgbm, xgboost
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

def split(seed):
    return train_test_split(*make_classification(200, 5, random_state=seed), random_state=0)

def cat():
    return catboost.CatBoostClassifier(iterations=3, verbose=0, allow_writing_files=False)

A, B, a, b = split(0)
model = xgboost.XGBClassifier(n_estimators=3, early_stopping_rounds=2)
model.fit(A, a, eval_set=[(B, b)], verbose=False)
print(model.best_score)  # leaked

A, B, a, b = split(1)
test = xgboost.DMatrix(B, b)
booster = xgboost.train({}, xgboost.DMatrix(A, a), 3, evals=[(test, "t")])  # clean
print(roc_auc_score(test.get_label(), booster.predict(test)))  # clean

A, B, a, b = split(2)
whole = xgboost.DMatrix(A, a)
booster = xgboost.train({}, whole.slice(list(range(100))), 3)
print(roc_auc_score(a[100:], booster.predict(whole.slice(list(range(100, 150))))))  # clean
print(xgboost.cv({}, whole, 3))  # clean

A, B, a, b = split(3)
params = {"verbose": -1, "early_stopping": 2}
booster = lightgbm.train(params, lightgbm.Dataset(A, a), 5, [lightgbm.Dataset(B, b)])  # leaked
print(booster.best_score["valid_0"]["l2"])

A, B, a, b = split(4)
model = cat().fit(A, a, eval_set=(B, b))
print(model.best_score_["validation"])  # leaked

A, B, a, b = split(5)
model = cat()
model.grid_search({"depth": [2, 3]}, catboost.Pool(A, a), verbose=False)
model.save_model("model.cbm")
loaded = cat()
loaded.load_model("model.cbm")
print(loaded.score(B, b))  # clean
"""


def test_each_score_gets_its_verdict(tmp_path):
    done = harness.trace(tmp_path, SCRIPT)
    scores = done.report["figures"]["scores"]
    lines = enumerate(done.source.splitlines(), 1)
    expected = {number: line.split("# ")[1] for number, line in lines if "# " in line}
    found = {score["line"]: score["verdict"] for score in scores if score["verdict"] != "training"}
    assert found == expected, done.stderr
