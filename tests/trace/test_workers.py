"""Lineage goes to the workers of pools and comes back, and the work stays parallel."""

import textwrap

import pytest

from tests.trace.processes import FIT, LOAD, SCORE
from tests.trace.projects import caulk, project

OPENING = f"""\
import functools, multiprocessing as mp, os, subprocess, sys
from concurrent.futures import ProcessPoolExecutor, as_completed
{LOAD}
def centred(X):
    return X - <<X|X[:40]>>.mean(axis=0)  # leak

def fitted(X, y, penalty=0):
    return np.linalg.solve(X.T @ X + penalty * np.eye(3), X.T @ y)

def error(w, X, y):
    return np.mean((X @ w - y) ** 2)
"""
END = f"{FIT}print({SCORE})"

# Each has what goes at the top of the script, and what goes under its guard.
WORK = {
    "submit": (
        "",
        f"with ProcessPoolExecutor(1, context) as pool:\n"
        f"    X = pool.submit(centred, X=X).result()\n{END}",
    ),
    "map": ("", f"with context.Pool(1) as pool:\n    [X] = pool.map(centred, [X])\n{END}"),
    "apply_async": (
        "",
        f"with context.Pool(1) as pool:\n    X = pool.apply_async(centred, (X,)).get()\n{END}",
    ),
    "a global of the worker's": (
        "def work(_):\n    return centred(X)",
        f"with context.Pool(1) as pool:\n    [X] = pool.imap_unordered(work, [0])\n{END}",
    ),
    "an initializer": (
        "def keep(rows):\n    global kept\n    kept = rows\ndef work():\n    return centred(kept)",
        f"with context.Pool(1, keep, [X + 1]) as pool:\n    X = pool.apply(work)\n{END}",
    ),
    "a queue": (
        "def work(rows, queue):\n    queue.put({'X': centred(rows)})",
        "queue = context.Queue()\n"
        "process = context.Process(target=work, args=(X + 1, queue))\n"
        f"process.start()\nX = queue.get()['X']\nprocess.join()\n{END}",
    ),
    "a file": (
        "def work(rows):\n    np.save('X.npy', centred(rows))",
        "process = context.Process(target=work, args=(X + 1,))\n"
        f"process.start()\nprocess.join()\nX = np.load('X.npy')\n{END}",
    ),
    "a score that the worker prints": (
        f"def work(X):\n    {FIT}    print({SCORE})",
        "process = context.Process(target=work, args=(centred(X),))\n"
        "process.start()\nprocess.join()",
    ),
    "a count of hits": (
        "def hits(X, y):\n"
        "    return int(((X[40:] @ fitted(X[:40], y[:40]) > 0) == (y[40:] > 0)).sum())",
        "with context.Pool(1) as pool:\n    print(pool.starmap(hits, [(centred(X), y)])[0] / 20)",
    ),
    "one row at a time": (
        "def shifted(row, mean):\n    return row - mean",
        "X, y = np.vstack([X, rng.normal(size=(440, 3))]), np.hstack([y, rng.normal(size=440)])\n"
        "work = functools.partial(shifted, mean=<<X|X[:40]>>.mean(axis=0))  # leak\n"
        f"with context.Pool(1) as pool:\n    X = np.array(pool.map(work, X))\n{END}",
    ),
    "a choice among the workers' scores": (
        "def tried(penalty):\n"
        "    rows = slice(<<40, 60|30, 40>>)\n"
        "    return error(fitted(X[:30], y[:30], penalty), X[rows], y[rows])",
        "with ProcessPoolExecutor(2, context) as pool:\n"
        "    errors = list(pool.map(tried, [1, 5, 20]))\n"
        "best = [1, 5, 20][np.argmin(errors)]  # leak\n"
        "print(error(fitted(X[:30], y[:30], best), X[40:], y[40:]))",
    ),
}


def script(top, body):
    return f"{OPENING}\n{top}\nif __name__ == '__main__':\n{textwrap.indent(body, '    ')}\n"


@pytest.mark.parametrize("leaks", [True, False])
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("name", WORK)
def test_multiprocessing_is_followed(tmp_path, name, method, leaks):
    top, body = WORK[name]
    source = script(top, f"context = mp.get_context({method!r})\n{body}")
    caulk(project(tmp_path, {"train.py": source}, leaks), "run", "train.py").assert_verdict(leaks)


JOBS = {
    "an argument": ("", f"[X] = parallel([delayed(centred)(X)])\n{END}"),
    "a global": (
        "",
        f"X = X + 1\n[X] = parallel(delayed(lambda: centred(X))() for _ in 'a')\n{END}",
    ),
    "a number among the globals": (
        "def work(rows):\n    return rows - mean",
        f"mean = float(<<X|X[:40]>>.mean())  # leak\n[X] = parallel([delayed(work)(X)])\n{END}",
    ),
    "a method": (
        "class Step:\n    def apply(self, rows):\n        return centred(rows)",
        f"[X] = parallel([delayed(Step().apply)(rows=X)])\n{END}",
    ),
    "a function of a module": (
        "import steps",
        f"[X] = parallel([delayed(steps.centred)(X)])\n{END}",
    ),
    "folds": (
        "def fold(X, test):\n"
        "    train = np.setdiff1d(np.arange(60), test)\n"
        "    X = X - <<X|X[train]>>.mean(axis=0)  # leak\n"
        "    return error(fitted(X[train], y[train]), X[test], y[test])",
        "print(np.mean(parallel(delayed(fold)(X, test) for test in np.arange(60).reshape(3, 20))))",
    ),
    "a small number that was chosen": (
        "def final(penalty):\n    print(error(fitted(X[:30], y[:30], penalty), X[40:], y[40:]))",
        "rows = slice(<<40, 60|30, 40>>)\n"
        "best = min([1, 5], key=lambda p: error(fitted(X[:30], y[:30], p), X[rows], y[rows]))"
        "  # leak\nparallel([delayed(final)(best)])",
    ),
}


@pytest.mark.parametrize("leaks", [True, False])
@pytest.mark.parametrize("name", JOBS)
def test_joblib_is_followed_into_its_workers(tmp_path, name, leaks):
    top, body = JOBS[name]
    start = """from joblib import Parallel, delayed
parallel = Parallel(n_jobs=2)
assert parallel([delayed(os.getpid)()]) != [os.getpid()]
"""
    files = {"train.py": script(top, start + body), "steps.py": OPENING}
    caulk(project(tmp_path, files, leaks), "run", "train.py").assert_verdict(leaks)


@pytest.mark.parametrize("leaks", [True, False])
def test_a_choice_reaches_a_child_through_its_arguments(tmp_path, leaks):
    final = f"""{OPENING}
print(error(fitted(X[:30], y[:30], int(sys.argv[1])), X[40:], y[40:]))
"""
    sweep = f"""{OPENING}
np.savez("data.npz", X=X, y=y)
rows = slice(<<40, 60|30, 40>>)
best = min([1, 5], key=lambda p: error(fitted(X[:30], y[:30], p), X[rows], y[rows]))  # leak
subprocess.run([sys.executable, "final.py", str(best)], check=True)
"""
    final = final.replace(
        LOAD, "import numpy as np\nd = np.load('data.npz')\nX, y = d['X'], d['y']"
    )
    folder = project(tmp_path, {"sweep.py": sweep, "final.py": final}, leaks)
    caulk(folder, "run", "sweep.py").assert_verdict(leaks)


@pytest.mark.parametrize("leaks", [True, False])
def test_a_label_that_a_fork_leaves_among_the_features_is_found(trace, leaks):
    run = trace(f"""
    import multiprocessing, numpy as np, pandas as pd
    from sklearn.linear_model import LinearRegression
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "y"])
    def features():
        return df[["a", "b"]].assign(c=df.a * df.{"y" if leaks else "b"})  # leak
    with multiprocessing.get_context("fork").Pool(1) as pool:
        X = pool.apply(features)
    print(LinearRegression().fit(X[:40], df.y[:40]).score(X[40:], df.y[40:]))
    """)
    run.assert_leaks("label-in-features") if leaks else run.assert_honest()


def test_a_librarys_own_workers_add_no_score(trace):
    trace("""
    from sklearn.datasets import load_iris
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier
    def scorer(model, X, y):
        print("fold", (model.predict(X) == y).mean())
        return (model.predict(X) == y).mean()
    X, y = load_iris(return_X_y=True)
    print(cross_val_score(KNeighborsClassifier(), X, y, scoring=scorer, n_jobs=2).mean())
    """).assert_honest()
