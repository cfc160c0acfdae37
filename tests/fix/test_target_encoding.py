"""The honest score of a target encoding is not that of a model which the repair has harmed."""

from tests.fix.harness import fix, last_number, source_of

SCRIPT = """
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
df = pd.DataFrame({"age": rng.normal(size=2000), "zip": rng.integers(700, size=2000)})
df["churn"] = (df["age"] + rng.normal(size=2000) > 0).astype(int)
df["zip_rate"] = <<df.groupby("zip")["churn"].transform("mean")|0.0>>
X, y = df[["age", "zip_rate"]], df["churn"]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
model = GradientBoostingClassifier(n_estimators=40, random_state=0).fit(X_train, y_train)
print(roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]))
"""


def test_an_encoding_of_pure_noise_is_priced_as_if_it_were_not_there(tmp_path):
    run = fix(tmp_path, SCRIPT)
    [score] = run.report["figures"]["scores"]
    without = last_number(source_of(SCRIPT, leaks=False))
    assert abs(score["honest"]["value"] - without) < 0.02, run.stderr
    assert run.report["figures"]["patch"]["steps"] == ["Leave zip_rate out of the features"]
