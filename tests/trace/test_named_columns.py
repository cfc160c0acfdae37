"""`--group` and `--time` on columns of awkward types."""

import pytest

TABLES = """
import numpy as np, pandas as pd
from sklearn.linear_model import Ridge

def table(seed, named):
    a, b, y = np.random.default_rng(seed).normal(size=(3, 30))
    return pd.DataFrame({"a": a, "b": b, "y": y, "named": named})

days = pd.date_range("2020-01-01", periods=30)
"""
SCORE = """
model = Ridge().fit(train[["a", "b"]], train.y)
print(model.score(test[["a", "b"]], test.y))
"""
LISTS = "train, test = table(0, [[1]] * 30), table(1, [[2]] * 30)"
MIXED = "train, test = pd.concat([table(0, days), table(1, np.arange(30.0))]), table(2, days)"


@pytest.mark.parametrize(
    ("option", "rule", "split"),
    [("--group", "shared-group", LISTS), ("--time", "train-on-future", MIXED)],
    ids=["lists", "dates and numbers"],
)
def test_a_column_that_cannot_be_compared_leaves_the_run_incomplete(trace, option, rule, split):
    run = trace(TABLES, split, SCORE, options=[option, "named"])
    assert (run.code, run.alarms) == (3, [])
    assert rule not in run.report["checked"]
    assert [gap["check"] for gap in run.report["skipped"]] == [rule]


def test_equal_dates_in_different_units_are_one_group(trace):
    split = "train, test = table(0, days.as_unit('ns')), table(1, days.as_unit('s'))"
    run = trace(TABLES, split, SCORE, options=["--group", "named"])
    assert [(each["rule"], each["evidence"]["rows"]) for each in run.alarms] == [
        ("shared-group", 30)
    ]


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%m/%d/%Y", "%d %b %Y %H:%M"])
def test_times_are_read_from_text_as_in_a_file(trace, form):
    rows = f"rows = table(0, days.strftime({form!r}))"
    options = ["--time", "named"]
    run = trace(TABLES, rows, "train, test = rows[6:12], rows[:6]", SCORE, options=options)
    assert [(each["rule"], each["evidence"]["rows"]) for each in run.alarms] == [
        ("train-on-future", 6)
    ]
    run = trace(TABLES, rows, "train, test = rows[:6], rows[6:12]", SCORE, options=options)
    run.assert_honest()
    assert "train-on-future" in run.report["checked"]
