"""The check's arguments, its evidence, and what it says when it cannot look."""

import datetime as dt
import decimal
import itertools
import json
import pickle
import random
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from caulk import InputError, LeakError, lookahead
from caulk.core.rules import all_rules

CUT = pd.Timestamp("2024-03-01")
CLOCKS = {"a": "ts", "b": "ts"}
DECLARED = {"honest": ["a"], "unfiltered": ["a"], "borrowed": ["a"]}


def total(frame, column="units"):
    return frame[frame.ts <= CUT].groupby("shop")[column].sum()


def mixed(s):
    return pd.DataFrame(
        {
            "honest": total(s["a"]),
            "unfiltered": s["a"].groupby("shop").price.mean(),
            "borrowed": total(s["a"]) + total(s["b"], "price"),
        }
    )


def honest(s):
    return total(s["a"]).to_frame("honest")


@pytest.fixture
def check(sales):
    def run(compute, declared=None, **options):
        return lookahead.check(compute, {"a": sales, "b": sales}, CLOCKS, declared, **options)

    return run


def series(frame, feature, **options):
    def compute(s):
        return feature(s["s"].set_index("ts")).to_frame("x")

    return lookahead.check(compute, {"s": frame}, {"s": "ts"}, row_time="index", **options)


def pairs(findings):
    return [(finding.feature, finding.source) for finding in findings]


def test_each_kind_of_finding_and_the_matrix(check):
    report = check(mixed, DECLARED, cutoff=CUT)
    assert pairs(report.leaks) == [("borrowed", "b")]
    assert pairs(report.future) == pairs(report.bypassed) == [("unfiltered", "a")]
    assert report.warnings == report.bypassed
    assert {finding.rule for finding in report.findings} <= set(all_rules())
    printed = [line.split() for line in str(report).splitlines()]
    assert ["honest", "read", "untouched"] in printed
    assert ["unfiltered", "future", "untouched"] in printed
    assert ["borrowed", "read", "leak"] in printed
    with pytest.raises(LeakError, match="borrowed"):
        report.raise_for_leaks()


def test_evidence_holds_the_largest_change_and_an_example(check, sales):
    (leak,) = check(mixed, DECLARED, cutoff=CUT).leaks
    before = mixed({"a": sales, "b": sales}).borrowed
    after = mixed({"a": sales, "b": sales.assign(ts=sales.ts + dt.timedelta(30))}).borrowed
    shop = (before - after).abs().idxmax()
    assert leak.max_abs_change == pytest.approx(before[shop] - after[shop])
    example = {"row": {"shop": shop}, "before": before[shop], "after": after[shop]}
    assert leak.evidence["example"] == example
    assert leak.evidence["columns"] == ["shop", "price"]
    assert '"borrowed":' in leak.locations[0].code


def test_the_report_is_plain_data(check):
    report = check(mixed, DECLARED, cutoff=CUT)
    figures = json.loads(json.dumps(report.to_dict(), allow_nan=False))["figures"]
    assert figures["matrix"]["borrowed"] == {"a": "read", "b": "leak"}
    assert [(r["feature"], r["columns"], r["text"], r["to_the_end"]) for r in figures["reach"]] == [
        ("unfiltered", ["price"], "59 days", True)
    ]
    assert pickle.loads(pickle.dumps(report)) == report
    assert report.replace(fail_on="never").leaks == report.leaks
    assert len(set(report.findings)) == 3


@settings(max_examples=12)
@given(ahead=st.integers(1, 25), column=st.sampled_from(["u", "v", "w"]), seed=st.integers(0, 99))
def test_bisection_finds_the_reach_and_the_column(ahead, column, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).random((600, 3)), columns=["u", "v", "w"])
    frame["ts"] = pd.date_range("2024-01-01", periods=600, freq="h")
    report = series(
        frame, lambda f: f[column].rolling(2 * ahead + 1, center=True).mean(), seed=seed
    )
    hours = f"{ahead} hour{'s' * (ahead > 1)}"
    assert [f.message for f in report.findings] == [f"`x` reads `s.{column}` up to {hours} ahead"]
    assert report.reach[0]["amount"] == ahead * 3600


def test_calls_are_counted_and_explaining_can_be_turned_off(sales):
    calls = []

    def feature(frame):
        calls.append(1)
        return frame.price.shift(-5)

    brief = series(sales, feature, explain=False)
    assert len(calls) == brief.calls <= 15
    assert not brief.reach
    full = series(sales, feature)
    assert len(calls) == 2 * brief.calls + full.explain_calls > 2 * brief.calls
    assert len(series(sales, lambda f: f.price, cuts=30).cuts) == 30


def test_a_bypass_is_a_warning_until_the_future_probes_clear_it(check):
    def first_price(s):
        return s["a"].groupby("shop").price.first().to_frame("x")

    doubtful = check(first_price, {"x": ["a"]})
    assert (doubtful.status, pairs(doubtful.bypassed)) == ("incomplete", [("x", "a")])
    assert doubtful.matrix["x"]["a"] == "bypass"
    assert "or drop it from the declaration" in doubtful.bypassed[0].help
    assert "a cutoff (--cutoff) or a row time (--row-time)" in doubtful.bypassed[0].help
    assert "declaration" not in check(first_price, None).bypassed[0].help
    assert not check(first_price, {"x": ["a"]}, cutoff=CUT).findings


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "give a cutoff (--cutoff) or a row time (--row-time)"),
        ({"cutoff": "2030-01-01"}, "outside the data"),
        ({"cutoff": "1999-01-01"}, "outside the data"),
    ],
)
def test_an_unprobed_future_is_said_plainly(check, options, reason):
    report = check(honest, {"honest": ["a"]}, **options)
    assert (report.status, report.clean) == ("incomplete", False)
    assert "reads-future" not in report.checked
    assert "the future was not probed" in str(report)
    assert reason in report.skipped[0].reason


@pytest.mark.parametrize("declared", [None, {"honest": ["a"]}])
def test_a_cutoff_without_a_clock_is_incomplete(sales, declared):
    report = lookahead.check(honest, {"a": sales}, {"a": None}, declared, cutoff=CUT)
    assert report.status == "incomplete"
    assert "no source has a clock" in report.incomplete


@pytest.mark.parametrize("declared", [None, {"honest": ["a"], "unfiltered": ["a"]}])
def test_a_function_that_reads_no_source_is_incomplete(check, sales, declared):
    report = check(
        lambda _: mixed({"a": sales, "b": sales})[["honest", "unfiltered"]], declared, cutoff=CUT
    )
    assert (report.status, report.errors) == ("incomplete", [])
    assert "reads-future" not in report.checked
    assert "the output did not change with any source" in report.incomplete


def test_one_feature_from_elsewhere_is_incomplete(check, sales):
    report = check(
        lambda s: honest(s).assign(own=mixed({"a": sales, "b": sales}).unfiltered), cutoff=CUT
    )
    assert report.status == "incomplete"
    assert "`own` did not change with any source" in report.incomplete


def test_a_feature_of_the_calendar_alone_still_passes(sales):
    def daily(s):
        totals = s["a"].set_index("ts").select_dtypes("float").resample("D").sum().shift(1)
        return totals.assign(season=np.sin(totals.index.day_of_year / 58))

    report = lookahead.check(daily, {"a": sales}, {"a": "ts"}, row_time="index")
    assert report.status == "pass"
    assert "`season` did not change" in report.skipped[-1].reason


def test_nothing_checked_is_not_a_pass(check):
    empty = check(lambda s: honest(s).iloc[:0], cutoff=CUT)
    for report in (empty, check(honest, cutoff="2030-01-01")):
        assert report.status == "incomplete"
        assert "the future was not probed" in str(report)
        with pytest.raises(LeakError):
            report.raise_for_leaks()


def test_a_probe_that_raises_is_skipped_and_the_others_go_on(check):
    def fussy(s):
        if len(s["a"]) < 120:
            raise RuntimeError("too few rows")
        return mixed(s)

    report = check(fussy, cutoff=CUT)
    assert [gap.check for gap in report.skipped] == ["truncate"]
    assert "RuntimeError: too few rows" in report.skipped[0].reason
    assert pairs(report.future) == [("unfiltered", "a")]


def test_a_pipeline_that_refuses_every_probe_is_incomplete(sales):
    def frozen(s):
        assert s["a"].equals(sales)
        return honest(s)

    report = lookahead.check(frozen, {"a": sales}, {"a": "ts"}, {"honest": ["a"]}, cutoff=CUT)
    assert (report.status, report.matrix) == ("incomplete", {"honest": {"a": "unchecked"}})


def test_an_error_on_untouched_sources_is_the_users_own(check):
    with pytest.raises(ZeroDivisionError):
        check(lambda s: 1 / 0)


def test_a_random_pipeline_is_refused_by_name(check):
    with pytest.raises(InputError, match=r"not deterministic: 'dice' differed"):
        check(lambda s: honest(s).assign(dice=random.random()))


def test_a_pipeline_that_drifts_is_not_accused_of_a_leak(check):
    counter = itertools.count()
    with pytest.raises(InputError, match="'drift' differed when run again"):
        check(lambda s: honest(s).assign(drift=next(counter) > 3), cutoff=CUT)


def test_tolerance(sales):
    def faint(size):
        return lambda f: f.price + size * f.price.shift(-1).fillna(0)

    assert not series(sales, faint(1e-13)).findings
    assert series(sales, faint(1e-13), tolerance=0).future
    assert series(sales, faint(1e-7)).future
    assert not series(sales, faint(1e-7), tolerance=1e-3).findings


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "feature",
    [
        lambda y: y > 5,
        lambda y: (y > 5).astype("boolean").mask(y.isna()),
        lambda y: y.map("{:.1f} units".format),
        lambda y: pd.cut(y, [0, 3, 6, 99]),
        lambda y: (y > 5) / 0.0,
        lambda y: y.round().astype("Int64"),
        lambda y: y.astype("float32[pyarrow]"),
        lambda y: pd.to_timedelta(y, "h"),
        lambda y: y.map(lambda value: {"value": [value]}),
        lambda y: y * 1e-30,
    ],
)
def test_features_of_every_type(sales, feature, step):
    report = series(sales, lambda f: feature(f.price.shift(step)), explain=False)
    assert not report.skipped
    assert report.matrix["x"]["s"] == ("future" if step < 0 else "read")
    json.dumps(report.to_dict(), allow_nan=False)


@pytest.mark.parametrize("in_polars", [False, True])
def test_disturbed_sources_keep_their_types_categories_and_keys(sales, in_polars):
    sales = sales.assign(
        size=pd.Categorical(["s", "m"] * 60, ["s", "m", "l"], ordered=True),
        small=np.arange(120, dtype="uint8")[::-1] * 2,
        maybe=pd.array([3, None, 7] * 40, "Int32"),
        flag=[True, False, False] * 40,
        narrow=sales.price.astype("float32"),
        money=[decimal.Decimal(n) / 4 + decimal.Decimal("0.00") for n in sales.units],
        wait=pd.to_timedelta(sales.units, "h"),
        due=(sales.ts + pd.to_timedelta(sales.units, "D")).dt.date,
        tags=[["x"], ["y", "z"]] * 60,
        nothing=np.nan,
    )
    shops = pd.DataFrame({"shop": ["north", "south", "west"], "area": [10.0, 20.0, 35.0]})
    sources = {"a": sales, "shops": shops}
    if in_polars:
        sources = {name: pl.from_pandas(frame) for name, frame in sources.items()}
    seen = []

    def compute(s):
        seen.append(s)
        return pd.DataFrame({"area": [s["shops"]["area"].sum()], "one": [1]})

    report = lookahead.check(compute, sources, {"a": "ts", "shops": None}, cutoff=CUT)
    assert not report.skipped
    for s in seen:
        assert list(s["a"].dtypes) == list(sources["a"].dtypes)
        assert set(s["a"]["shop"]) <= set(s["shops"]["shop"]) == set(shops.shop)
        assert s["a"]["price"].min() > 0
    for figure in ("mean", "min", "max", "median"):
        assert len({getattr(s["shops"]["area"], figure)() for s in seen}) > 1


def test_the_callers_data_and_random_state_stay_intact(sales):
    sales["tags"] = [[n] for n in range(120)]
    original = sales.assign(tags=[[n] for n in range(120)])
    state = np.random.get_state()[1].copy(), random.getstate()

    def vandal(s):
        frame = s.pop("a")
        frame.tags[0].append("mine")
        frame.loc[:, "units"] *= 2
        frame.index.name = "mine"
        return total(frame).to_frame("x")

    sources = {"a": sales}
    assert lookahead.check(vandal, sources, {"a": "ts"}, cutoff=CUT).ok
    assert_frame_equal(sources["a"], original)
    assert (np.random.get_state()[1] == state[0]).all()
    assert random.getstate() == state[1]


def test_a_duckdb_relation_is_a_result(check):
    def query(s):
        with duckdb.connect() as database:
            database.register("a", s["a"])
            sql = (
                f"select shop, sum(price) filter (ts <= '{CUT}') ok, sum(price) x from a group by 1"
            )
            return database.sql(sql).to_arrow_table()

    assert pairs(check(query, cutoff=CUT).errors) == [("x", "a")]


def test_discover_gives_a_map_that_passes(sales, check):
    found = lookahead.discover(mixed, {"a": sales, "b": sales}, CLOCKS)
    assert found == {"honest": ["a"], "unfiltered": ["a"], "borrowed": ["a", "b"]}
    assert not check(mixed, found).leaks


def test_perturb_takes_the_public_ones_and_the_users_own(sales):
    frame = sales.assign(sent=sales.ts - dt.timedelta(9))
    received = []

    def own(frame, column, by):
        received.append((column, by))
        frame[column] += by
        return frame

    for perturb, by in [
        (lookahead.advance, "9d"),
        (lookahead.use_column, "sent"),
        (own, CUT - CUT.replace(month=2)),
    ]:
        report = lookahead.check(
            mixed, {"a": frame, "b": frame}, CLOCKS, DECLARED, perturb=perturb, by=by
        )
        assert [leak.evidence["probe"] for leak in report.leaks] == [perturb.__name__]
    assert received == [("ts", dt.timedelta(29))] * 2
    assert frame.ts.equals(sales.ts)


def test_what_leakprobe_users_rely_on(check):
    report = check(mixed, {"honest": ["a"], "unfiltered": ["a"]}, probe_undeclared=False)
    assert not report.clean
    assert report.sources == ["a", "b"]
    assert [(f.feature, f.source, f.kind, f.declared, f.moved) for f in report.findings] == [
        ("borrowed", "a", "leak", False, True),
        ("borrowed", "b", "leak", False, True),
        ("unfiltered", "a", "bypass", True, False),
    ]
    with pytest.raises(RuntimeError):
        check(lambda s: honest(s) * random.random())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"declared": {"honset": ["a"]}}, "did you mean 'honest'"),
        ({"declared": {"honest": ["aa"]}}, "'aa', which is not a source"),
        ({"timestamps": {"a": "tss", "b": None}}, "did you mean 'ts'"),
        ({"timestamps": {"a": "ts"}}, "does not name the source 'b'"),
        ({"timestamps": {**CLOCKS, "c": None}}, "'c', which is not a source"),
        ({"sources": {"a": [1], "b": [2]}}, "pandas or polars"),
        ({"compute": lambda s: None}, "output of compute is None"),
        ({"compute": 3}, "pass the function"),
        ({"compute": lambda s: honest(s)[["honest", "honest"]]}, "two columns"),
        ({"compute": lambda s: s["a"], "row_time": "index"}, "only numbers its rows"),
        ({"compute": lambda s: s["a"], "row_time": "units"}, "holds numbers"),
        ({"keys": ["shpo"]}, "did you mean 'shop'"),
        ({"row_time": "when"}, "row_time 'when' is not in"),
        ({"cutoff": 5}, "holds dates or times"),
        ({"cutoff": pd.NaT}, "cutoff is NaT"),
        ({"cutoff": CUT.tz_localize("Asia/Tokyo")}, "has a time zone"),
        ({"by": dt.timedelta(0)}, "by is zero"),
        ({"by": 3}, "as a timedelta"),
        ({"perturb": lookahead.shuffle}, "perturb cannot be 'shuffle'"),
        ({"perturb": lookahead.use_column, "by": "sent"}, "'sent' is not in any source"),
        ({"tolerance": float("nan")}, "tolerance is nan"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_arguments(sales, arguments, message):
    usual = {"compute": honest, "sources": {"a": sales, "b": sales}, "timestamps": CLOCKS}
    with pytest.raises(InputError, match=message):
        lookahead.check(**usual | arguments)


def test_the_progress_bar_shows_on_long_runs_in_a_terminal(check, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr("caulk.lookahead.runner.LONG_RUN", 0)
    check(honest, cutoff=CUT)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    check(honest, cutoff=CUT)
    assert "lookahead [####" in capsys.readouterr().err
    check(honest, cutoff=CUT, progress=False)
    assert capsys.readouterr() == ("", "")


class TestBlindSpots:
    def test_whole_numbers_from_outside_the_sources(self, sales):
        def closure(s):
            return honest(s).assign(x=sales.groupby("shop").units.sum())

        report = lookahead.check(closure, {"a": sales}, {"a": "ts"}, cutoff=CUT)
        assert report.ok
        assert "`x` did not change with any source" in report.skipped[0].reason

    def test_the_size_of_a_clockless_table_that_others_read(self, sales):
        areas = pd.DataFrame({"shop": ["north", "south", "west"], "area": [1.0, 2.0, 4.0]})

        def compute(s):
            return s["areas"].set_index("shop").assign(x=total(s["a"]) / len(s["areas"]))

        sources, clocks = {"a": sales, "areas": areas}, {"a": "ts", "areas": None}
        declared = {"area": ["areas"], "x": ["a"]}
        assert lookahead.check(compute, sources, clocks, declared, cutoff=CUT).ok

    def test_a_leak_in_one_ordinary_row_needs_a_cut_on_it(self, sales):
        def feature(f):
            return f.price.mask(f.index == "2024-02-14", f.price.shift(-1))

        assert not series(sales, feature).future
        assert series(sales, feature, cuts=120, explain=False).future
