"""pandas, numpy and scipy: calls through which a statistic or its rows could get lost."""

import pytest

from tests.trace import scenes

OPENING = """
import pathlib
import numpy as np
import pandas as pd
import scipy.stats
from sklearn.linear_model import Ridge

rng = np.random.default_rng(0)

def table():
    return pd.DataFrame(rng.normal(size=(100, 3)), columns=["a", "b", "y"])
"""
SPLIT = "train, test = df[:70], df[70:]"
SCORE = """
model = Ridge().fit(train[["a", "b"]], train["y"])
print(model.score(test[["a", "b"]], test["y"]))  # score
"""
MEAN = "mean = <<df|df[:70]>>.a.mean()  # leak"

USES = [
    "df = pd.DataFrame(df.assign(a=df.a - mean).to_dict('list'))",
    "df = pd.DataFrame(df.assign(a=df.a - mean).to_dict())",
    "df = df.assign(c=df.a - mean).eval('a = c >= b')",
    "df = df.assign(c=df.a - mean).eval('a = c + 1\\nd = b')",
    "df = df.assign(c=df.a - mean).rename(columns={'c': 'c 2'}).eval('a = `c 2`')",
    "df = df.assign(m=lambda d: mean, a=lambda d: d.a - d.m)",
    "df = df.assign(c=lambda d: d.a - mean, a=lambda d: d['c'] * 2)",
    "df['a'] = df.a - np.full_like(df.a, mean)",
    "df['a'] = scipy.stats.norm(mean).cdf(df.a)",
    "df['a'] = df.a + rng.laplace(mean, size=100)",
]
if hasattr(pytest.importorskip("pandas"), "col"):
    USES.append("df = df.assign(a=pd.col('a') - mean)")
PAIRS = {use: ("fit-on-test", scenes.joined(MEAN, use, SPLIT, SCORE)) for use in USES}
PAIRS["rank"] = (
    "fit-on-test",
    scenes.joined("df['a'] = df.a.transform(<<'rank'|'abs'>>)  # leak", SPLIT, SCORE),
)

CENTRE = "df['a'] = df.a - df.a.mean()"
UNFOLLOWED = [
    "df = df.eval('a = a - a.mean()')",
    "mean = df.a.mean(); df['a'] = df.eval('a - @mean')",
    f"{CENTRE}; df = df.stack().unstack()",
]
UNSEEN = {step: scenes.joined(step, SPLIT, SCORE) for step in UNFOLLOWED}
UNSEEN["sheets that the run wrote"] = scenes.joined(
    """
    with pd.ExcelWriter("d.xlsx") as writer:
        df.to_excel(writer, sheet_name="train")
        table().to_excel(writer, sheet_name="test")
    train, test = pd.read_excel("d.xlsx", "train"), pd.read_excel("d.xlsx", "test")
    """,
    SCORE,
)

HONEST = {
    "halves of a file": """
        pathlib.Path("d.csv").write_text(df.to_csv(index=False))
        train, test = pd.read_csv("d.csv", nrows=50), pd.read_csv("d.csv", skiprows=range(1, 51))
        """,
    "an unused column of an assignment": f"""
        df = df.assign(c=lambda d: d.a - d.a.mean(), b=lambda d: d.b * 2)
        {SPLIT}
        """,
    "an expression within the row": f"df = df.eval('a = a.abs() * 0.5 + b'); {SPLIT}",
}

OTHERS = {name: scenes.joined(source, SCORE) for name, source in HONEST.items()}
played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNSEEN | OTHERS, "df = table()")
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_seen_is_unchecked = scenes.unchecked_test(UNSEEN)


@pytest.mark.parametrize("name", HONEST)
def test_these_are_clean(played, name):
    played[name].assert_honest()
