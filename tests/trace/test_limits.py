"""What the tracer cannot see. docs/limits.md lists the same, and must change with these."""

import pytest

from tests.trace.scripts import DATA, FIT, FRAME_SCORE, FRAME_SPLIT, SCORE, SPLIT

UNSEEN = {
    "a choice made by eye": """
        for k in (1, 5, 9):
            print(KNN(k).fit(X_train, y_train).score(X_test, y_test))
        model = KNN(9).fit(X_train, y_train)
        """,
    "a statistic typed in": f"X_train, X_test = X_train - 0.02, X_test - 0.02; {FIT}",
    "rows filtered by a statistic": f"""
        keep = np.abs(X_train[:, 0]) < 2 * X[:, 0].std()
        X_train, y_train = X_train[keep], y_train[keep]
        {FIT}
        """,
}


@pytest.mark.parametrize("leak", UNSEEN)
def test_these_leaks_pass_as_clean(trace, leak):
    trace(DATA, SPLIT, UNSEEN[leak], SCORE).assert_honest()


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(
            lambda i: f"{i * 0.37 % 1 + i % 2 / 2},{i // 2},{i % 2}", id="a part of the label"
        ),
        pytest.param(lambda i: f"{i % 50 + i * 1e-9},{i % 50},{i % 2}", id="narrow near-copies"),
        pytest.param(
            lambda i: f"{i * 0.37 % 1},{i // 20},{int(i // 20 % 2 or i % 3 == 0)}", id="five groups"
        ),
    ],
)
def test_what_the_data_does_not_show_clearly_is_unseen(trace, tmp_path, row):
    (tmp_path / "d.csv").write_text("\n".join(["a,b,label", *map(row, range(100))]))
    trace(DATA, "df = pd.read_csv('d.csv')", FRAME_SPLIT, FRAME_SCORE).assert_honest()


def test_out_of_fold_figures_are_accepted_though_the_folds_have_seen_each_other(trace):
    encode = """
    df["f"] = 0.0
    for a, b in KFold(4).split(df):
        df.loc[b, "f"] = df.g[b].map(df.iloc[a].groupby("g").label.mean())
    train, test = df[:150], df[150:]
    """
    trace(DATA, encode, FRAME_SCORE).assert_honest()


def test_a_score_on_some_training_rows_is_no_finding_beside_a_clean_one(trace):
    everything = "print(KNN().fit(X, y).score(X[:50], y[:50]))"
    run = trace(DATA, SPLIT, everything, FIT, SCORE)
    run.assert_honest()
    assert run.verdicts == ["training", "clean"]


LOST = {
    "an object that a manager shares": f"""
        import multiprocessing
        {SPLIT}
        shared = multiprocessing.Manager().dict(model=KNN().fit(X_train, y_train))
        model = shared["model"]
        """,
    "a very long loop over single values": f"""
        from caulk.flow import pacing
        pacing.BUSY_PASSES //= 100
        for i in range(610):
            X[0, 0] = X[i % 200, 1]
        {SPLIT}
        {FIT}
        """,
}


@pytest.mark.parametrize("cause", LOST)
def test_these_scores_are_unchecked(trace, cause):
    run = trace(DATA, LOST[cause], SCORE)
    run.assert_no_fault()
    assert (run.verdicts, run.code) == (["unchecked"], 3)


def test_a_model_that_was_trained_without_caulk_is_unchecked(trace):
    trace(DATA, "pickle.dump(KNN().fit(X, y), open('m', 'wb'))", options=["--no-store"])
    run = trace(DATA, SPLIT, "model = pickle.load(open('m', 'rb'))", SCORE)
    assert (run.verdicts, run.code) == (["unchecked"], 3)


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_running_mean_that_is_collected_in_a_list_is_unchecked(trace, repeats):
    forecast = f"""
    found = []
    for end in range(150, 200, {repeats}):
        mean = df.a[:end].mean()
        found.extend(mean for _ in range({repeats}))
    print(metrics.mean_squared_error(df.a[150:], found))
    """
    run = trace(DATA, forecast)
    run.assert_no_fault()
    assert (run.verdicts, run.alarms) == (["unchecked"], [])


def test_data_that_never_leaves_plain_lists_shows_no_score(trace):
    script = """
    rows = [[i * 0.37 % 1, i % 2] for i in range(50)]
    train, test = rows[:40], rows[30:]
    right = sum(min(train, key=lambda r: abs(r[0] - x))[1] == label for x, label in test)
    print(right / len(test))
    """
    run = trace(script)
    assert (run.verdicts, run.code) == ([], 3)


FALSE_ALARMS = {
    "other clicks of the same users": (
        "no-held-out-score",
        """
        seen, later = (np.random.default_rng(seed).random((60, 30)) < 0.2 for seed in (0, 1))
        found = LinearRegression().fit(seen, seen).predict(seen)
        print(metrics.roc_auc_score(later.ravel(), found.ravel()))
        """,
    ),
    "a split along the second axis": (
        "no-held-out-score",
        """
        hours = np.random.default_rng(0).normal(size=(30, 100))
        model = LinearRegression().fit(hours[:, :5], hours[:, 5])
        print(model.score(hours[:, 90:95], hours[:, 95]))
        """,
    ),
    "cells that are swapped between test rows": (
        "fit-on-test",
        f"""
        {SPLIT}
        X_test[:20, 0] = X_test[np.random.default_rng(0).permutation(50)[:20], 0]
        {FIT}
        {SCORE}
        """,
    ),
}


@pytest.mark.parametrize("name", FALSE_ALARMS)
def test_these_honest_scripts_draw_an_alarm(trace, name):
    rule, source = FALSE_ALARMS[name]
    assert [finding["rule"] for finding in trace(DATA, source).alarms] == [rule]
