"""Scored rows that reach a model by a detour: an aggregate, a draw, a splitter, a query."""

import contextlib
import sqlite3

import pytest

from tests.scan import tables
from tests.trace.projects import variant
from tests.trace.scripts import DATA, FIT, FRAME_SCORE, FRAME_SPLIT, SCORE, SPLIT

PAIRS = "df['pair'] = np.arange(200) // 2"
STATISTICS = {
    "before pandas aggregates": f"""
{PAIRS}
df["a"] -= <<df["a"].mean()|df.groupby("pair")["a"].transform("mean")>>  # leak
df = df.groupby("pair").first()
{FRAME_SPLIT}{FRAME_SCORE}""",
    "in a column that is aggregated by name": f"""
{PAIRS}
df["z"] = df["a"] - df["a"].mean()  # leak
df = df.groupby("pair").agg(a=("<<z|a>>", "mean"), label=("label", "max"))
{FRAME_SPLIT}{FRAME_SCORE}""",
    "before polars aggregates": f"""
import polars as pl
{PAIRS}
rows = pl.from_pandas(df)
rows = rows.with_columns(pl.col("a") - pl.col("a").mean()<<|.over("pair")>>)  # leak
df = rows.group_by("pair", maintain_order=True).first().to_pandas()
{FRAME_SPLIT}{FRAME_SCORE}""",
    "drawn into a frame's gaps": f"""
df.loc[::5, "a"] = np.nan
train, test = df[:150].copy(), df[150:].copy()
known = <<df|train>>["a"].dropna()
for side in (train, test):
    gaps = side["a"].isna()
    side.loc[gaps, "a"] = known.sample(gaps.sum(), random_state=0).to_numpy()  # leak
{FRAME_SCORE}""",
    "drawn into an array's gaps": f"""
X[::5, 0] = np.nan
{SPLIT}
known = <<X|X_train>>[~np.isnan(<<X|X_train>>[:, 0]), 0]
for side in (X_train, X_test):
    gaps = np.isnan(side[:, 0])
    side[gaps, 0] = np.random.default_rng(0).choice(known, gaps.sum())  # leak
{FIT}
{SCORE}""",
}


@pytest.mark.parametrize("name", STATISTICS)
def test_a_statistic_of_all_rows_is_found(trace, name):
    trace(DATA, variant(STATISTICS[name], True)).assert_leaks("fit-on-test")
    trace(DATA, variant(STATISTICS[name], False)).assert_honest()


def test_gaps_that_are_filled_from_their_neighbours_are_no_draw(trace):
    filling = """
    gaps = np.arange(200) % 5 == 1
    X[gaps, 0] = X[np.flatnonzero(gaps) - 1, 0]
    """
    trace(DATA, filling, SPLIT, FIT, SCORE).assert_honest()


@pytest.mark.parametrize("slots", ["", "__slots__ = ()"])
def test_the_folds_of_a_splitter_of_ones_own_are_judged(trace, slots):
    script = f"""
class Folds:
    {slots}
    def get_n_splits(self, *_, **__):
        return 1
    def split(self, *_, **__):
        yield np.arange(150), np.arange(<<100|150>>, 200)
print(cross_val_score(KNN(), X, y, cv=Folds()).mean())  # leak
"""
    trace(DATA, variant(script, True)).assert_leaks("test-in-train")
    trace(DATA, variant(script, False)).assert_honest()


def test_two_queries_of_another_database_that_select_the_same_rows_are_found(trace, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "data.db")) as connection:
        tables.plain(300).to_sql("t", connection, index_label="id")
    script = """
import sqlite3, types
def fetch(where):
    server = types.SimpleNamespace(cursor=sqlite3.connect("data.db").cursor)
    return pd.read_sql(f"select a, b, label from t where {where}", server)
train, test = fetch("id < 200"), fetch("id >= <<150|200>>")
"""
    run = trace(DATA, variant(script, True), FRAME_SCORE)
    assert [each["rule"] for each in run.alarms] == ["duplicate-rows"]
    trace(DATA, variant(script, False), FRAME_SCORE).assert_honest()
