"""polars, eager and lazy."""

import subprocess
import sys

import pytest

from tests.trace import harness, scenes

harness.preload("polars", "caulk.libraries.polars")

IMPORTS = """
import numpy as np
import polars as pl
import polars.selectors as cs
from polars import col
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
"""
TABLE = """
rng = np.random.default_rng(0)
df = pl.DataFrame({"id": np.arange(200), "g": rng.integers(0, 5, 200)})
df = df.with_columns(**{name: rng.normal(size=200) for name in ("a", "b", "y")})
FEATURES = ["a", "b"]
"""
SPLIT = "train, test = df.head(150), df.tail(50)"
SCORE = """
model = Ridge().fit(train.select(FEATURES), train["y"])
print(r2_score(test.get_column("y"), model.predict(test.select(FEATURES))))  # score
"""

# Each learns from `seen`, which is all the rows or the training rows.
STATISTICS = {
    "literal": "df = df.with_columns(col.a - seen['a'].mean())  # leak",
    "item": """
scale = seen.select(col("a").std()).item()  # leak
df = df.with_columns((cs.float() - cs.by_name("y")) / scale)""",
    "row": """
means = seen.mean().row(0, named=True)  # leak
df = df.with_columns(col(name).fill_null(means[name]) for name in FEATURES)""",
    "filter": """
known = col("id") < len(seen)
df = df.with_columns(col("a", "b") / col("a", "b").filter(known).max())  # leak""",
    "head": "df = df.with_columns(b=col('b') - col('b').head(len(seen)).median())  # leak",
    "when": """
top = seen["a"].quantile(0.9)  # leak
df = df.with_columns(pl.when(col("a") > top).then(1).otherwise("b").alias("b"))""",
    "join": """
means = seen.group_by("g").agg(col("y").mean().alias("rate"))  # leak
df, FEATURES = df.join(means, on="g", how="left").sort("id"), ["a", "rate"]""",
    "mapping": """
counts = seen.group_by("g").len()  # leak
df = df.with_columns(b=col("g").replace_strict(dict(zip(counts["g"], counts["len"]))))""",
    "function": """
middle = seen["a"].median()  # leak
df = df.with_columns(col("a").map_elements(lambda v: v - middle, return_dtype=pl.Float64))""",
    "lazy": """
means = seen.lazy().select(pl.mean("a").alias("m"))  # leak
df = df.lazy().join(means, how="cross").with_columns(col("a") - col("m")).sort("id").collect()""",
    "scan": """
df.write_csv("all.csv")
plan = pl.scan_csv("all.csv")
mean = plan.filter(col("id") < len(seen)).select(col("a").mean()).collect().item()  # leak
plan.with_columns(col("a") - mean).sink_parquet("ready.parquet")
df = pl.read_parquet("ready.parquet")""",
    "pandas": """
table = df.to_pandas()
table["a"] -= seen.to_numpy()[:, 2].mean()  # leak
df = pl.from_pandas(table)""",
    "columns": """
strength = seen.select(pl.corr(name, "y").abs().alias(name) for name in FEATURES)  # leak
ranked = pl.DataFrame({"name": FEATURES, "r": strength.row(0)}).sort("r", descending=True)
FEATURES = ranked.head(1)["name"].to_list()""",
}


AGGREGATES = [
    "df.with_columns(cs.float().rank())",
    "df.fill_null(strategy='mean')",
    "df.with_columns(col('a') - col('a').mean().over('g'))",
    "df.with_columns(b=pl.len().over('g'))",
    "df.lazy().with_columns(pl.exclude('y', 'id') / pl.exclude('y', 'id').std()).collect()",
]

WINDOWS = [
    ("col('y').rolling_mean(3)", "col('y').shift(1).rolling_mean(3)"),
    ("col('y').diff().over('g')", "col('y').shift().over('g')"),
    ("col('y') * col('a')", "col('b') * col('a')"),
]
WINDOW = """
df = df.with_columns(b=<<{}|{}>>).drop_nulls()  # leak
train, test = df[:140], df[140:]"""

METRICS = [
    "table.select(((col('p') - col('y')) ** 2).mean().sqrt()).item()",
    "(table['p'] - table['y']).abs().mean()",
    "table.group_by('g').agg((col('p') - col('y')).abs().mean())",
    "table.filter((col('p') > 0) == (col('y') > 0)).height / table.height",
]
METRIC = """
<<df = df.with_columns(col('a') / col('a').std())  # leak|>>
train, test = df.head(150), df.tail(50)
model = Ridge().fit(train[FEATURES].to_numpy(), train["y"].to_numpy())
table = test.with_columns(pl.Series("p", model.predict(test[FEATURES].to_numpy())))
print({})  # score"""

SELECTIONS = [
    "df.filter(col('a') > 0, g=2)",
    "df.filter(rng.random(200) < 0.5)",
    "df.filter(pl.int_range(pl.len()).shuffle() < 70)",
    "df.sort('g').slice(20, 90)",
    "df.sample(fraction=0.4, shuffle=True)",
    "df.unique('g').vstack(df.top_k(30, by='b'))",
    "df.unique().reverse().gather_every(3)",
    "df[rng.permutation(200)[:80].tolist(), ['id', 'a', 'b', 'y']]",
    "df.join(df.sample(120), on='id', how='anti')",
    "pl.DataFrame({'g': [1, 2]}).join(df, on='g')",
    "pl.concat([df.tail(30), df.partition_by('g')[1].head(9)])",
    "df.group_by('g').head(9)",
    "df.lazy().join(pl.LazyFrame({'g': [3, 1]}), on='g').filter(col('b') < 1).collect()",
    "pl.concat([df.lazy().head(20), df.lazy().sort('a').tail(50)]).collect()",
]
SELECTION = """
train, test = {}, df
print({!r}, train["id"].n_unique())"""

UNFOLLOWED = [
    "df.with_columns(col('a').map_batches(lambda s: s - s.mean(), return_dtype=pl.Float64))",
    "df.with_columns(col('a').shuffle())",
    "df.lazy().filter(pl.int_range(pl.len()).shuffle() >= 0).collect()",
    "df.lazy().with_columns(col('a').map_elements(abs, return_dtype=pl.Float64)).collect()",
    "df.sql('select a - avg(a) over () as a, b, y from self')",
    "pl.concat([part for _, part in df.group_by('g')])",
    "pl.concat([df, df]).sample(200)",
]

PAIRS = {
    **{
        name: ("fit-on-test", scenes.joined("seen = <<df|df.head(150)>>", step, SPLIT, SCORE))
        for name, step in STATISTICS.items()
    },
    **{pair[0]: ("label-in-features", WINDOW.format(*pair) + SCORE) for pair in WINDOWS},
    **{score: ("fit-on-test", METRIC.format(score)) for score in METRICS},
}
OTHERS = {
    **{step: scenes.joined(f"df = {step}  # leak", SPLIT, SCORE) for step in AGGREGATES},
    **{step: scenes.joined(f"df = {step}", SPLIT, SCORE) for step in UNFOLLOWED},
    **{rows: SELECTION.format(rows, rows) + SCORE for rows in SELECTIONS},
}

played = scenes.fixture(IMPORTS, scenes.pairs(PAIRS) | OTHERS, TABLE)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_followed_is_unchecked = scenes.unchecked_test(UNFOLLOWED)


@pytest.mark.parametrize("step", AGGREGATES)
def test_an_aggregate_inside_an_expression_learns_from_the_frame(played, step):
    played[step].assert_leaks("fit-on-test")


@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_rows_that_were_trained_on_are_those_of_a_planted_id(played, selection):
    [finding] = played[selection].alarms
    planted = played[selection].run.stdout.partition(f"\n{selection} ")[2].split()[0]
    assert (finding["rule"], finding["evidence"]["rows"]) == ("test-in-train", int(planted))


def test_work_within_a_row_and_statistics_of_unused_columns_are_honest(trace):
    steps = """
    print(df.describe(), df["g"].value_counts(), df.group_by("g").mean())
    df = df.with_columns(
        (col("a").abs().log1p() * col.b).clip(0, 3).alias("a"),
        pl.sum_horizontal("a", "b").alias("b"),
        col("g").cast(pl.String).str.to_uppercase().cast(pl.Categorical).to_physical().name.suffix("2"),
        (col("a") - col("a").mean()).alias("unused"),
        (pl.int_range(pl.len()) / pl.len()).alias("place"),
    ).fill_null(0).to_dummies("g").rename({"g_1": "one"})
    FEATURES += ["g2", "one", "place"]
    """
    trace(IMPORTS, TABLE, steps, SPLIT, SCORE).assert_honest()


def test_a_random_split_and_its_complement_are_honest(trace):
    split = "train = df.sample(150)\ntest = df.join(train, on='id', how='anti')"
    trace(IMPORTS, TABLE, split, SCORE).assert_honest()


def test_the_top_of_a_table_of_scores_is_a_choice(trace):
    script = """
    results = []
    for alpha in (1.0, 30.0, 900.0):
        model = Ridge(alpha).fit(train[FEATURES], train["y"])
        results.append({"alpha": alpha, "r2": model.score(pick[FEATURES], pick["y"])})
    best = pl.DataFrame(results).sort("r2", descending=True).row(0, named=True)  # leak
    print(Ridge(best["alpha"]).fit(train[FEATURES], train["y"]).score(test[FEATURES], test["y"]))
    """
    split = "train, test = df[:100], df[150:]"
    trace(IMPORTS, TABLE, split, "pick = test", script).assert_leaks("tuned-on-test")
    trace(IMPORTS, TABLE, split, "pick = df[100:150]", script).assert_honest()


def test_a_group_column_is_audited(trace):
    run = trace(IMPORTS, TABLE, SPLIT, SCORE, options=["--group", "g"])
    assert [finding["rule"] for finding in run.alarms] == ["shared-group"]


def test_nothing_random_and_no_function_of_the_users_runs_twice(trace, tmp_path):
    script = """
    pl.set_random_seed(3)
    calls = []
    noted = col("a").map_elements(lambda v: calls.append(v) or v, return_dtype=pl.Float64)
    df = df.sample(fraction=1.0, shuffle=True).filter(col("id").shuffle() > 5, noted < 9)
    df = df.lazy().with_columns(noted, col("b").shuffle()).collect().sort(col("id").rank("random"))
    print(len(calls), df.sample(5)["id"].to_list(), df["b"].head(3).to_list())
    """
    # The plain run would spend seconds on importing scikit-learn.
    run = trace(IMPORTS.partition("from sklearn")[0], TABLE, script)
    run.assert_no_fault()
    plain = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout == plain.stdout != ""
