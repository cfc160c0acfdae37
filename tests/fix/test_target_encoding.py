"""The plain repair of a target encoding may harm the model, and its patch must say so."""

import pytest

from tests.fix.harness import fix

SCRIPT = """
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
df = pd.DataFrame({"age": rng.normal(size=2000), "zip": rng.integers(700, size=2000)})
df["churn"] = (df["age"] + rng.normal(size=2000) > 0).astype(int)
df["zip_rate"] = df.groupby("zip")["COLUMN"].transform("mean")
X, y = df[["age", "zip_rate"]], df["churn"]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
model = GradientBoostingClassifier(n_estimators=40, random_state=0).fit(X_train, y_train)
print(roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]))
"""


@pytest.mark.parametrize(("column", "warns"), [("churn", True), ("age", False)])
def test_only_a_mean_of_the_label_draws_the_advice(tmp_path, column, warns):
    run = fix(tmp_path, SCRIPT.replace("COLUMN", column))
    [step] = run.report["figures"]["patch"]["steps"]
    assert ("TargetEncoder" in step) == warns, run.stderr
