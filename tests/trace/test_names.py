"""A report calls scores and columns what the user calls them."""

import pytest

from tests.trace import harness
from tests.trace.processes import write

OPENING = """
import json, logging
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import accuracy_score, confusion_matrix, mean_squared_error, roc_auc_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier as KNN
df = load_breast_cancer(as_frame=True).frame.iloc[:, [0, 1, 2, 3, -1]].copy()
"""
SPLIT = """
X, y = df.drop(columns="target"), df["target"]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = GaussianNB().fit(X_train, y_train)
guess = model.predict(X_test)
"""
# Each line gets scores of its own: ACC and AUC on the test rows, and TRAIN on the others.
SHOWN = {
    'print(f"Test AUC: {AUC:.3f}")': ["Test AUC"],
    'print("Accuracy (test) =", ACC)': ["Accuracy (test)"],
    'print("Hit rate {:.1%}".format(ACC))': ["Hit rate"],
    'print("Top-1 is %d%%" % round(100 * ACC))': ["Top-1"],
    'print("Recall@10: " + str(round(ACC, 2)))': ["Recall@10"],
    'print(f"Fold 1 | train {TRAIN:.3f} | test {ACC:.3f}")': ["train", "test"],
    'print(f"acc {ACC:.4f} (AUC {AUC:.4f})")': ["acc", "AUC"],
    'print(f"Results\\n  first: {ACC:.3f}\\n  second: {ACC:.3f}")': ["second"],
    'print(f"\\x1b[1mTreffer, größer\\x1b[0m\\u202e: {ACC:.2e}")': ["Treffer, größer"],
    'logging.warning("epoch %d, held-out %s %.3f", 1, "accuracy", ACC)': ["held-out accuracy"],
    'print({"bayes": {"auc": AUC, "acc": ACC}})': ["bayes auc", "bayes acc"],
    'print(json.dumps({"n": 3, "test_auc": AUC}))': ["test_auc"],
    'print(pd.DataFrame({"model": ["bayes"], "Test accuracy": [ACC]}))': ["Test accuracy"],
    'print("RMSE", np.sqrt(mean_squared_error(y_test, guess)))': ["RMSE"],
    'print("Folds:", cross_val_score(GaussianNB(), X, y))': ["Folds"],
    'print("Confusion matrix:\\n", confusion_matrix(y_test, guess))': ["Confusion matrix"],
    'plt.title(f"ROC (area = {AUC:.2f})")': ["ROC area"],
    "print(ACC)": [None],
    'print(f"Fold 1: {ACC:.0f}")': [None],
}
METRICS = {
    "{AUC": "{roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])",
    " AUC}": " roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])}",
    " AUC,": " roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]),",
    "ACC": "accuracy_score(y_test, guess)",
    "TRAIN": "model.score(X_train, y_train)",
}
CHOICE = """
X_fit, X_val, y_fit, y_val = train_test_split(X_train, y_train, random_state=0)
best, best_k = 0, None
for k in (1, 5, 15):
    value = roc_auc_score(y_val, KNN(k).fit(X_fit, y_fit).predict_proba(X_val)[:, 1])
    if value > best:
        best, best_k = value, k
print(f"Best validation AUC: {best:.3f}")
final = KNN(best_k).fit(X_train, y_train)
"""
AFTERWARDS = """
print(confusion_matrix(y_test, final.predict(X_test)))
plt.bar([0], [roc_auc_score(y_test, final.predict(X_test))])
"""


def spelt_out(line):
    for short, call in METRICS.items():
        line = line.replace(short, call)
    return line


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return harness.trace(tmp_path_factory.mktemp("names"), OPENING, SPLIT, *map(spelt_out, SHOWN))


@pytest.mark.parametrize("line", SHOWN)
def test_a_score_has_the_words_that_it_was_shown_with_or_else_its_code(shown, line):
    shown.assert_no_fault()
    number = shown.source.split("\n").index(spelt_out(line)) + 1
    scores = [score for score in shown.report["figures"]["scores"] if score["line"] == number]
    assert [score["label"] for score in scores] == SHOWN[line]
    assert [score["name"] for score in scores] == [each or spelt_out(line) for each in SHOWN[line]]


def test_a_validation_score_points_at_the_same_metric_on_the_test_rows(trace):
    tests = """
    print("Test AUC:", roc_auc_score(y_test, final.predict_proba(X_test)[:, 1]))  # like
    print("Test accuracy:", final.score(X_test, y_test))
    """
    run = trace(OPENING, SPLIT, CHOICE, tests, AFTERWARDS)
    (line,) = run.lines("like")
    assert f"superseded  quote Test AUC at train.py:{line} instead" in run.stderr
    assert f"Safe to quote: train.py:{line} (Test AUC), train.py:{line + 1} (Test" in run.stderr


def test_a_matrix_or_a_plot_is_never_the_score_to_quote_instead(trace):
    run = trace(OPENING, SPLIT, CHOICE, AFTERWARDS)
    assert run.verdicts == ["superseded", "clean", "clean"]
    assert "instead" not in run.stderr


@pytest.mark.parametrize(
    ("step", "rule", "column", "words"),
    [
        (
            'for name in ["stay"]:\n    df[name] = df["target"] * 2 + df["mean area"]',
            "label-in-features",
            "stay",
            "through the column 'stay'",
        ),
        (
            'df = df.assign(size=df["mean area"] * 2, stay=df["target"] + df["mean area"])',
            "label-in-features",
            "stay",
            "drop the column 'stay'",
        ),
        (
            'df["mean area"] -= df["mean area"].median()',
            "fit-on-test",
            "mean area",
            "it learned from the column 'mean area'",
        ),
    ],
    ids=["in a loop", "beside another", "a statistic"],
)
def test_a_finding_about_a_feature_names_its_column(trace, step, rule, column, words):
    run = trace(OPENING, step, SPLIT, "print(accuracy_score(y_test, guess))")
    assert [(each["rule"], each["evidence"]["column"]) for each in run.alarms] == [(rule, column)]
    assert words in run.stderr


def test_names_come_through_from_other_processes(tmp_path):
    prepare = OPENING + 'df["stay"] = df["target"] + df["mean area"]\ndf.to_pickle("df.pkl")'
    score = 'print("Test accuracy", accuracy_score(y_test, guess))'
    train = OPENING + 'df = pd.read_pickle("df.pkl")' + SPLIT + score
    stages = """
    import subprocess, sys
    for stage in ("prepare.py", "train.py"):
        subprocess.run([sys.executable, stage], check=True)
    """
    write(tmp_path, {"prepare.py": prepare, "train.py": train, "all.py": stages})
    *_, report = harness.run_in(tmp_path, "all.py")
    assert [each["evidence"]["column"] for each in report["findings"]] == ["stay"]
    assert [score["name"] for score in report["figures"]["scores"]] == ["Test accuracy"]
