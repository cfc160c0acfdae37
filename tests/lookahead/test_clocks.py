"""Clocks of every type, in both libraries, through the check and the public perturbations."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from caulk import InputError, lookahead

DAY = dt.timedelta(days=1)
DAYS = pd.Series(pd.date_range("2024-02-01", periods=90))
CLOCKS = {
    "seconds": DAYS.astype("datetime64[s]"),
    "nanoseconds": DAYS.astype("datetime64[ns]"),
    "zoned": DAYS.dt.tz_localize("Europe/Berlin"),
    "dates": DAYS.dt.date,
    "objects": DAYS.astype(object),
    "categories": DAYS.astype(pd.CategoricalDtype(DAYS, ordered=True)),
    "arrow": DAYS.astype(pd.ArrowDtype(pa.timestamp("us", "UTC"))),
    "arrow dates": DAYS.dt.date.astype(pd.ArrowDtype(pa.date32())),
    "text": DAYS.dt.strftime("%Y-%m-%d"),
    "text with Z": DAYS.dt.strftime("%Y-%m-%dT%H:%M:%S.250Z"),
    "text with offsets": DAYS.dt.tz_localize("Europe/Berlin").map(pd.Timestamp.isoformat),
    "compact text": DAYS.dt.strftime("%Y%m%d"),
    "months as text": pd.Series(pd.period_range("2010-01", periods=90, freq="M")).astype(str),
    "days": DAYS.dt.to_period("D"),
    "months": pd.Series(pd.period_range("2010-01", periods=90, freq="M")),
    "integers": pd.Series(range(90), dtype="int16"),
    "nullable integers": pd.Series(range(90), dtype="Int64"),
    "dates as integers": DAYS.dt.strftime("%Y%m%d").astype(int),
    "epoch seconds": pd.Series(1_700_000_000 + 3600 * np.arange(90)),
    "floats": pd.Series(np.arange(90) / 4),
    "durations": DAYS - DAYS[0],
}
IN_POLARS = ["nanoseconds", "zoned", "dates", "text", "integers", "floats", "durations"]


def table(clock):
    return pd.DataFrame({"t": clock, "y": np.random.default_rng(0).normal(size=len(clock))})


def verdicts(report):
    return {feature: cells["s"] for feature, cells in report.matrix.items()}


@pytest.mark.parametrize("kind", CLOCKS)
def test_a_row_per_moment(kind):
    def compute(s):
        y = s["s"].set_index("t").y
        return pd.DataFrame({"past": y.shift(1), "next": y.shift(-1)})

    report = lookahead.check(compute, {"s": table(CLOCKS[kind])}, {"s": "t"}, row_time="index")
    assert verdicts(report) == {"past": "read", "next": "future"}
    assert not report.skipped


@pytest.mark.parametrize("kind", sorted(set(CLOCKS) - {"categories"}))
def test_one_cutoff(kind):
    cutoff = CLOCKS[kind][60]

    def compute(s):
        rows = s["s"]
        return pd.DataFrame({"past": [rows.y[rows.t <= cutoff].sum()], "all": [rows.y.sum()]})

    report = lookahead.check(compute, {"s": table(CLOCKS[kind])}, {"s": "t"}, cutoff=cutoff)
    assert verdicts(report) == {"past": "read", "all": "future"}
    assert not report.skipped


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("kind", IN_POLARS)
def test_polars(kind, lazy):
    frame = pl.from_pandas(table(CLOCKS[kind]))

    def compute(s):
        assert isinstance(s["s"], pl.LazyFrame) == lazy
        assert s["s"].collect_schema() == frame.schema
        return s["s"].select("t", past=pl.col("y").shift(1), next=pl.col("y").shift(-1))

    sources = {"s": frame.lazy() if lazy else frame}
    report = lookahead.check(compute, sources, {"s": "t"}, row_time="t")
    assert verdicts(report) == {"past": "read", "next": "future"}
    assert not report.skipped


@pytest.mark.parametrize("kind", sorted(set(CLOCKS) - {"categories", "text with offsets"}))
def test_advance_undoes_delay_and_the_type_is_kept(kind):
    frame = table(CLOCKS[kind])
    by = 3 if frame.t.dtype.kind in "if" else 30 * DAY
    later = lookahead.delay(frame, "t", by)
    assert (later.t > frame.t).all()
    assert later.t.dtype == frame.t.dtype
    assert_frame_equal(lookahead.advance(later, "t", by), frame)
    assert_frame_equal(frame, table(CLOCKS[kind]))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("2024-01-31", "2024-02-02"),
        ("2024-01-31 09:30", "2024-02-02 09:30"),
        ("2024-01-31T09:30:00.125+05:30", "2024-02-02T09:30:00.125+05:30"),
        ("31/01/2024", "02/02/2024"),
        ("01/31/2024 09:30", "02/02/2024 09:30"),
        ("31 Jan 2024", "02 Feb 2024"),
        ("30.1.24 9:05", "01.2.24 9:05"),
        ("Wed, January 31st, 2024 12:05 am", "Fri, February 02nd, 2024 12:05 am"),
        ("31-DEC-23", "02-JAN-24"),
        ("2020-W53-7", "2021-W01-2"),
        ("Dec 2023", "Jan 2024"),
    ],
)
@pytest.mark.parametrize("library", [pd, pl])
def test_delayed_text_keeps_its_form(library, before, after):
    moved = lookahead.delay(library.DataFrame({"t": [before, "", None]}), "t", "2d")
    assert list(moved["t"])[:2] == [after, ""]
    assert pd.isna(moved["t"][2])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day or the month"),
        (["2024-01-01", "soon"], "'soon', which is not a date or time"),
        (["2024-01-01 10:00", "2024-01-01 11:00Z"], "no offset from UTC"),
        ([True, False], "not a time"),
    ],
)
def test_a_clock_that_cannot_be_read_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        lookahead.truncate(pd.DataFrame({"t": cells}), "t", "2024-01-01")


@pytest.mark.parametrize("word", ["NA", "#N/A", "<NA>", "\\N", "-"])
def test_a_missing_time_may_be_spelled_as_in_a_file(word):
    frame = pd.DataFrame({"t": [word, "2024-01-31"]})
    assert list(lookahead.delay(frame, "t", "1d").t) == [word, "2024-02-01"]


@pytest.mark.parametrize("by", ["500ms", ".5 s", "0.5 Seconds", "5e2 milliseconds"])
def test_by_is_spelled_as_the_gap_of_a_split_is(sales, by):
    assert lookahead.delay(sales, "ts", by).ts[0] == pd.Timestamp("2024-01-01 00:00:00.5")


@pytest.mark.parametrize("first", ["2024-01-01", "", "NA"])
def test_an_event_time_in_text_is_aimed_at_even_if_its_first_cell_is_missing(sales, first):
    happened = sales.ts.mask(sales.index == 60, sales.ts - 5 * DAY).dt.strftime("%Y-%m-%d")
    frame = sales[["ts", "price"]].assign(happened=happened.mask(sales.index == 0, first))
    report = lookahead.check(
        lambda s: s["s"].set_index("ts").price.shift(1), {"s": frame}, {"s": "ts"}, row_time="index"
    )
    assert "a late-published row in s.happened" in [cut["aim"] for cut in report.cuts]


def test_a_clock_in_the_index_keeps_its_frequency(sales):
    frame = sales.set_index(pd.date_range("2024-01-01", periods=120, name="when"))
    assert lookahead.delay(frame, "when", DAY).index.freq == "D"
    assert lookahead.truncate(frame, "index", "2024-01-10").index.freq == "D"
    nested = sales.set_index(["shop", "ts"])
    assert lookahead.delay(nested, "ts", DAY).index[0] == ("north", pd.Timestamp("2024-01-02"))


def test_a_calendar_offset_moves_a_pandas_clock(sales):
    assert lookahead.delay(sales, "ts", pd.DateOffset(months=1)).ts[0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas])
def test_truncate_use_column_and_shuffle(sales, convert):
    sales.loc[3, "ts"] = pd.NaT
    frame = convert(sales.assign(seen=sales.ts + DAY))
    assert list(lookahead.truncate(frame, "ts", "2024-01-05")["units"]) == list(
        sales.units[[0, 1, 2, 4]]
    )
    assert lookahead.use_column(frame, "ts", "seen")["ts"][0] == dt.datetime(2024, 1, 2)
    mixed = lookahead.shuffle(frame, "ts", seed=1)
    assert mixed["ts"].equals(frame["ts"])
    assert list(mixed["price"]) != list(frame["price"])
    assert sorted(mixed["price"]) == sorted(frame["price"])
    assert mixed.equals(lookahead.shuffle(frame, "ts", seed=1))
    assert frame["ts"][0] == dt.datetime(2024, 1, 1)


def test_by_must_suit_the_clock(sales):
    with pytest.raises(InputError, match="give by as a number"):
        lookahead.delay(sales, "units", DAY)
    with pytest.raises(InputError, match="give by as a timedelta"):
        lookahead.delay(sales, "ts", 3)


@pytest.mark.parametrize("strip", [lambda t: t.tz_localize(None), lambda t: t.tz_convert(None)])
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_an_output_that_drops_the_zone_is_still_lined_up(zone, strip):
    frame = table(pd.date_range("2024-01-01", periods=200, freq="h", tz=zone))

    def compute(s):
        y = s["s"].set_index("t").y
        return pd.DataFrame({"past": y.cumsum(), "next": y.shift(-1)}).set_axis(strip(y.index))

    report = lookahead.check(compute, {"s": frame}, {"s": "t"}, row_time="index")
    assert verdicts(report) == {"past": "read", "next": "future"}
    assert "has no time zone" in report.notes[0]


def test_a_monthly_row_may_read_its_own_month(sales):
    def compute(s):
        total = s["s"].groupby(s["s"].ts.dt.to_period("M")).units.sum()
        return pd.DataFrame({"past": total, "next": total.shift(-1)})

    report = lookahead.check(compute, {"s": sales}, {"s": "ts"}, row_time="index")
    assert [finding.feature for finding in report.errors] == ["next"]


def test_rows_with_no_time_are_left_alone_and_listed(sales):
    sales.loc[[5, 100], "ts"] = pd.NaT
    cutoff = pd.Timestamp("2024-03-01")

    def compute(s):
        return s["s"][~(s["s"].ts > cutoff)].groupby("shop")[["units"]].sum()

    report = lookahead.check(compute, {"s": sales}, {"s": "ts"}, cutoff=cutoff)
    assert report.ok
    assert ["2 of 120 rows of s have no ts" in str(gap) for gap in report.skipped] == [True]


@pytest.mark.parametrize(("step", "leaks"), [(1, ["x"]), (-1, [])])
def test_in_a_newest_first_source_shift_runs_the_other_way(sales, step, leaks):
    def compute(s):
        return s["s"].set_index("ts").price.shift(step).to_frame("x")

    newest_first = sales[::-1].reset_index(drop=True)
    report = lookahead.check(compute, {"s": newest_first}, {"s": "ts"}, row_time="index")
    assert "reads-future" in report.checked
    assert [finding.feature for finding in report.findings] == leaks
