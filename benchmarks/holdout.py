"""What a guard costs on scikit-learn workloads, and what the plugin costs an unrelated run.

python benchmarks/holdout.py [ROUNDS]
"""

import contextlib
import importlib.metadata
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from caulk import holdout

TARGET = 1.1


def search():
    steps = make_pipeline(StandardScaler(), LogisticRegression())
    return GridSearchCV(steps, {"logisticregression__C": [0.01, 0.1, 1, 10]})


def forest():
    return RandomForestClassifier(30, random_state=0)


def boosting():
    return HistGradientBoostingClassifier(max_iter=50, random_state=0)


def workload(make, X, y, guarded):
    split = holdout.sklearn.tainted_train_test_split if guarded else train_test_split
    with holdout.guard() if guarded else contextlib.nullcontext() as guard:
        X_train, X_test, y_train, y_test = split(X, y, random_state=0)
        scaler = StandardScaler()
        model = make().fit(scaler.fit_transform(X_train), y_train)
        chances = model.predict_proba(scaler.transform(X_test))[:, 1]
        score = holdout.report("auc", roc_auc_score(y_test, chances))
    assert not guarded or (guard.ok and guard.report.fits == 2)
    return chances.tobytes(), score


def timed(function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu, result


def guard_cost(rounds):
    small, large = (make_classification(n, 30, random_state=0) for n in (4_000, 40_000))
    frame = pd.DataFrame(small[0]).add_prefix("x"), pd.Series(small[1])
    workload(LogisticRegression, *small, False)
    opening = [timed(holdout.assert_leakfree, int)[1] for _ in range(2)]
    print(
        f"opening a guard: {opening[0] * 1e3:.0f} ms CPU at first, then {opening[1] * 1e3:.0f} ms"
    )
    print(f"{'workload':<36}{'plain CPU':>10}{'guarded':>11}{'ratio':>12}")
    totals = [0.0, 0.0]
    for name, make, data in (
        ("grid search, 4,000 x 30", search, small),
        ("grid search, 4,000 x 30 in pandas", search, frame),
        ("random forest, 4,000 x 30", forest, small),
        ("gradient boosting, 40,000 x 30", boosting, large),
        ("one linear fit, 40,000 x 30", LogisticRegression, large),
    ):
        runs = [[timed(workload, make, *data, on) for on in (False, True)] for _ in range(rounds)]
        assert all(plain[2] == guarded[2] for plain, guarded in runs), "the results differ"
        plain, guarded = (statistics.median(pair[side][1] for pair in runs) for side in (0, 1))
        totals = [totals[0] + plain, totals[1] + guarded]
        print(f"{name:<36}{plain:>9.2f}s{guarded:>10.2f}s{guarded / plain:>12.2f}")
    print(f"{'all five':<36}{totals[0]:>9.2f}s{totals[1]:>10.2f}s{totals[1] / totals[0]:>12.2f}")
    return totals[1] / totals[0] <= TARGET


def plugin_cost(rounds):
    installed = importlib.metadata.entry_points(group="pytest11").names
    others = [f"-pno:{name}" for name in installed - {"caulk"}]

    def seconds(folder, *plugin):
        def used():
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before, command = used(), [sys.executable, "-m", "pytest", "-q", *others, *plugin]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return used() - before

    with tempfile.TemporaryDirectory() as folder:
        tests = "".join(f"def test_{n}(): pass\n" for n in range(100))
        Path(folder, "test_it.py").write_text(tests)
        runs = [(seconds(folder, "-pno:caulk"), seconds(folder)) for _ in range(rounds * 3)]
    without = statistics.median(plain for plain, _ in runs) * 1e3
    extra = statistics.median(loaded - plain for plain, loaded in runs) * 1e3
    print(f"100 unrelated tests: {without:.0f} ms CPU, {extra:+.0f} ms with the plugin")
    return extra < 50


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 7
    threadpool_limits(1)
    sys.exit(0 if all([guard_cost(rounds), plugin_cost(rounds)]) else 1)
