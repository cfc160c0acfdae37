"""Prices by replay. Each leak is in code that no patch fits, beside its repair."""

import pytest

from tests.fix.harness import OPENING, fix, last_number, source_of, write_visits
from tests.trace.scratch import needs_scratch_copy

pytestmark = needs_scratch_copy

SIDES = "train, test = np.arange(250), np.arange(250, 400)"
SCORE = "print(KNN(1).fit(X[train], y[train]).score(X[test], y[test]))"
SHOPS = """
df = pd.DataFrame({"shop": rng.integers(150, size=400), "y": y, "x": X[:, 0]})
"""
# A repair that changes nothing but the leak gives the very number of the replay.
EXACT = {
    "a selector": """
        def select(X):
            return <<SelectKBest(k=5).fit_transform(X, y)|SelectKBest(k=5).fit(X[train], y[train]).transform(X)>>
        X = select(X)
    """,
    "a statistic": """
        def weights(X, y):
            return (X * (2 * y[:, None] - 1)).mean(axis=0)
        X = X * weights(<<X, y|X[train], y[train]>>) ** 3
    """,
    "a function that scales": """
        X[test, 0] *= 30
        def scaled(X):
            return <<scale(X)|StandardScaler().fit(X[train]).transform(X)>>
        X = scaled(X[:, :4])
    """,
    "a mean by group": SHOPS
    + """
def rate(df):
    <<return df.groupby("shop")["y"].transform("mean")|part = df.iloc[train]>>
    return df["shop"].map(part.groupby("shop")["y"].mean()).fillna(part["y"].mean())
X = np.column_stack([rate(df), df["x"] / 9])
""",
    "a table of means that is mapped": SHOPS
    + """
def rate(df, part):
    return df["shop"].map(part.groupby("shop")["y"].mean()).fillna(df["y"].iloc[train].mean())
X = np.column_stack([rate(df, <<df|df.iloc[train]>>), df["x"] / 9])
""",
    "the label in a column": """
df = pd.DataFrame({"x": rng.normal(size=400), "y": rng.integers(2, size=400)})
def features(df):
    return np.column_stack([df["x"], <<9 * df["y"]|0 * df["x"]>>])
X, y = features(df), df["y"].to_numpy()
""",
}


def assert_priced(folder, *parts, within=1e-9):
    done = fix(folder, OPENING, SIDES, *parts)
    honest = last_number(source_of(OPENING, SIDES, *parts, leaks=False))
    assert done.honest["method"] == "replay", done.stderr
    assert done.honest["value"] == pytest.approx(honest, abs=within), done.stderr
    assert abs(done.score["value"] - honest) > within
    return done


@pytest.mark.parametrize("name", EXACT)
def test_a_replay_gives_what_the_repair_gives(tmp_path, name):
    assert assert_priced(tmp_path, EXACT[name], SCORE).reruns <= 2


def test_a_step_that_is_fitted_on_the_test_rows_takes_the_fit_on_the_training_rows(tmp_path):
    script = """
    X[test, 0] += 2
    def scaled(rows, by):
        return StandardScaler().fit(by).transform(rows)
    model = KNN(9).fit(scaled(X[train, :2], X[train, :2]), y[train])
    print(model.score(scaled(X[test, :2], X[<<test|train>>, :2]), y[test]))
    """
    assert_priced(tmp_path, script)


def test_a_model_that_was_trained_on_the_scored_rows_is_trained_without_them(tmp_path):
    script = """
    model = KNN(1).fit(X[: <<390|250>>], y[: <<390|250>>])
    print(model.score(X[test], y[test]))
    """
    assert_priced(tmp_path, script)


@pytest.mark.parametrize("sampler", ["SMOTE", "RandomOverSampler"])
def test_only_real_rows_are_scored_after_oversampling(tmp_path, sampler):
    script = f"""
    from imblearn.over_sampling import {sampler}
    X, y = rng.random((3000, 6)), (rng.random(3000) < 0.15).astype(int)
    def balanced(X, y):
        return {sampler}(random_state=0).fit_resample(X, y)
    X, y = <<balanced(X, y)|X, y>>
    a, b, c, d = train_test_split(X, y, random_state=0, test_size=0.4)
    a, c = <<a, c|balanced(a, c)>>
    print(balanced_accuracy_score(d, KNN(1).fit(a, c).predict(b)))
    """
    assert_priced(tmp_path, script, within=0.05)


def test_folds_are_withheld_a_few_at_a_time(tmp_path):
    script = """
    X, y = rng.normal(size=(120, 3000)), np.arange(120) % 2
    def select(X):
        return SelectKBest(k=60).fit_transform(X, y)
    from sklearn.pipeline import make_pipeline
    X, model = <<select(X), KNN()|X, make_pipeline(SelectKBest(k=60), KNN())>>
    print(cross_val_score(model, X, y, cv=6).mean())
    """
    assert assert_priced(tmp_path, script, within=0.1).reruns == 3


def test_a_threshold_is_picked_on_half_of_the_rows_and_scored_on_the_rest(tmp_path):
    script = """
    y = rng.integers(2, size=400)
    chance = LogisticRegression().fit(X[train], y[train]).predict_proba(X[test])[:, 1]
    false, true, cuts = roc_curve(y[test], chance)
    print(balanced_accuracy_score(y[test], chance >= cuts[np.argmax(true - false)]))
    """
    done = fix(tmp_path, OPENING, SIDES, script)
    assert (done.honest["method"], done.reruns) == ("replay", 2)
    assert done.honest["low"] < 0.5 < done.honest["high"]
    assert done.honest["value"] < done.score["value"]


@pytest.mark.parametrize("option", ["--group", "--time"])
def test_the_split_is_dealt_again_by_group_or_by_time(tmp_path, option):
    script = """
    df = pd.read_csv("visits.csv")
    def sides(df):
        return train_test_split(df.iloc[:, :3], df["y"], test_size=0.4, random_state=0)
    a, b, c, d = [*sides(df)]
    print(KNN(1).fit(a, c).score(b, d))
    """
    write_visits(tmp_path)
    done = fix(tmp_path, OPENING, script, options=[option, "day"])
    assert done.honest["method"] == "replay"
    assert done.honest["value"] < 0.75 < 0.9 < done.score["value"]


def test_each_leak_has_its_share_and_the_larger_comes_first(tmp_path):
    script = """
    X, y = rng.normal(size=(400, 3000)), rng.integers(2, size=400)
    def prepared(X):
        X = StandardScaler().fit_transform(X)  # small
        return SelectKBest(k=150).fit_transform(X, y)  # large
    X = prepared(X)
    print(LogisticRegression().fit(X[train], y[train]).score(X[test], y[test]))
    """
    done = fix(tmp_path, OPENING, SIDES, script)
    large, small = done.alarms
    assert large["locations"][0]["line"] in done.lines("large")
    gap = done.score["value"] - done.honest["value"]
    assert large["evidence"]["share"] == pytest.approx(gap, abs=0.02)
    assert abs(small["evidence"]["share"]) < 0.02 < 0.2 < gap


def test_the_labels_of_later_rows_get_no_price(tmp_path):
    script = """
    X = df.assign(f=df.y.shift(-1).fillna(0))[["x", "f"]]
    print(KNN(1).fit(X[:250], df.y[:250]).score(X[250:], df.y[250:]))
    """
    done = fix(tmp_path, OPENING, SHOPS, script)
    assert done.score["honest"] is None
    assert "copies labels from row to row" in done.score["honest_reason"]


def test_a_step_that_cannot_be_changed_gets_no_price(tmp_path):
    script = """
    import polars as pl
    table = pl.DataFrame(X[:, :2], orient="row").select(pl.all() - pl.all().mean())
    X = table.to_numpy()
    print(KNN(1).fit(X[:250], y[:250]).score(X[250:], y[250:]))
    """
    score = fix(tmp_path, OPENING, script).score
    assert (score["honest"], "cannot" in score["honest_reason"]) == (None, True)


@pytest.mark.parametrize(
    "draw", ["np.random.default_rng()", "np.random", "np.random.RandomState()"]
)
def test_an_unseeded_script_draws_the_same_in_each_run(tmp_path, draw):
    script = f"""
    import random, torch
    def centred(X):
        return X - X.mean(axis=0)
    X = centred(X + {draw}.normal(size=X.shape) + torch.randn(400, 300).numpy() * random.random())
    a, b, c, d = train_test_split(X, y)
    print(brier_score_loss(d, KNN(9).fit(a, c).predict_proba(b)[:, 1]))
    """
    done = fix(tmp_path, OPENING, script)
    # A shift of all the rows changes no distance between them.
    assert done.honest["value"] == pytest.approx(done.score["value"])
