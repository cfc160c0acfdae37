import dataclasses
import datetime
import itertools
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caulk import InputError
from caulk.splits import RunMeta, audit_temporal_split

LEAKY = [
    RunMeta("a", "train", 0, 1800),
    RunMeta("b", "train", 1800, 3600),
    RunMeta("c", "train", 3400, 5200),
    RunMeta("t", "test", 1750, 3550),
]


def two(end=10, start=20, dt=None, clocks=(None, None)):
    runs = [
        RunMeta("a", "train", 0, end, dt, clocks[0]),
        RunMeta("t", "test", start, 9999, dt, clocks[1]),
    ]
    return audit_temporal_split(runs)


@pytest.mark.parametrize(
    "convert", [list, iter, pd.DataFrame, pl.DataFrame, lambda r: map(dataclasses.asdict, r)]
)
def test_overlapping_runs_fail_with_their_figures(convert):
    report = audit_temporal_split(convert(LEAKY))
    assert (report.status, report.rule_a_order_ok) == ("fail", False)
    assert (report.train_max_s, report.test_min_s, report.leak_margin_s) == (5200, 1750, -3450)
    assert report.rule_b_overlaps == [("a", "t"), ("b", "t"), ("c", "t")]
    assert report.wall_clock_consistent is None
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert pickle.loads(pickle.dumps(report)).to_dict() == data
    lanes = {lane["name"]: lane["overlap"] for lane in data["figures"]["timeline"]["lanes"]}
    assert (lanes["all runs"], lanes["a"]) == ([[1750, 3550]], [[1750, 1800]])


def test_intervals_are_closed():
    for report in (two(1800, 1800), two(0.3, 0.1 * 3)):
        assert (report.status, report.rule_b_overlaps) == ("fail", [("a", "t")])
    assert two(1800, 1801).ok


@pytest.mark.parametrize(
    ("interval", "ok"), [((5, 12), False), ((18, 25), False), ((40, 50), False), ((12, 18), True)]
)
def test_the_order_is_train_validation_test(interval, ok):
    runs = [("a", "Train", 0, 10), ("v", "valid", *interval), ("t", " TEST", 20, 30)]
    assert audit_temporal_split(runs).ok == ok


def test_split_names_are_understood_or_refused_by_row():
    runs = [
        RunMeta(n, side, n * 2, n * 2 + 1) for n, side in enumerate(["Train", "dev", "val", "test"])
    ]
    assert audit_temporal_split(runs).sizes == {"train": 1, "validation": 2, "test": 1}
    with pytest.raises(InputError, match=r"row 1: 'trian'.*did you mean 'train'"):
        audit_temporal_split([runs[0], RunMeta("x", "trian", 0, 1)])


@pytest.mark.parametrize("bad", [(np.nan, 5), (0, None), (9, 5), (0, np.inf)])
def test_a_bad_interval_is_refused_in_any_order(bad):
    for runs in itertools.permutations([*LEAKY[2:], RunMeta("x", "train", *bad)]):
        row = [run.run_id for run in runs].index("x")
        with pytest.raises(InputError, match=f"row {row}"):
            audit_temporal_split(runs)


def test_unmatched_runs_are_listed_and_incomplete_unless_a_rule_fails():
    manifest = {"run_id": ["a", "t", "lost"], "split": ["train", "test", "train"]}
    for start, status in ((20, "incomplete"), (5, "fail")):
        times = {
            "run_id": ["t", "a", "stray"],
            "sim_start_s": [start, 0, 0],
            "sim_end_s": [30, 9, 1],
        }
        report = audit_temporal_split(manifest, metadata=times)
        assert report.status == status
        assert [f.evidence["runs"] for f in report.warnings] == [["lost"], ["stray"]]


def test_a_run_in_two_splits_fails_even_if_its_intervals_are_in_order():
    report = audit_temporal_split([("a", "train", 0, 1), ("a", "test", 5, 6)])
    assert [(f.rule, f.evidence["runs"]) for f in report.errors] == [("shared-run", ["a"])]


@pytest.mark.parametrize("runs", [[], pd.DataFrame(LEAKY)[:0], LEAKY[:3], LEAKY[3:]])
def test_an_empty_side_is_incomplete(runs):
    report = audit_temporal_split(runs)
    assert (report.status, report.leak_margin_s, report.rule_a_order_ok) == (
        "incomplete",
        None,
        None,
    )
    assert report.to_dict()["figures"]["rule_b_overlaps"] is None


@pytest.mark.parametrize(
    "clocks",
    [
        ("2024-05-01T09:00+02:00", "2024-05-01T08:00Z"),
        ("09:00+02:00", "08:00Z"),
        ("2024-05-01T08:00:00Z", "2024-05-01T08:00:00.5Z"),
        ("2024-05-01 08:00:00.25", "2024-05-01 08:00:00.5"),
        ("9 May 2024 9:00", "10 May 2024 8:00"),
        (datetime.datetime(2024, 5, 1), pd.Timestamp("2024-05-01 00:00:00.000000001")),
        (999_999_999, 1_000_000_000.5),
    ],
)
def test_wall_clocks_are_compared_as_instants(clocks):
    assert (two(clocks=clocks).wall_clock_consistent, two(clocks=clocks).findings) == (True, [])
    report = two(clocks=clocks[::-1])
    assert (report.status, report.wall_clock_consistent) == ("pass", False)
    assert "review" in report.warnings[0].help


@pytest.mark.parametrize("second", ["soon", "2024-05-01T08:00"])
def test_a_wall_clock_that_cannot_be_placed_is_refused(second):
    with pytest.raises(InputError, match="row 1"):
        two(clocks=("2024-05-01T09:00Z", second))


def test_a_margin_under_one_time_step_is_a_warning():
    assert [finding.rule for finding in two(10, 10.05, dt=0.1).warnings] == ["gap-too-small"]
    assert two(10, 10.1, dt=0.1).findings == []


def test_each_outcome_says_what_to_do_next():
    reports = [two(), two(20, 10), two(10, 10.5, dt=1), audit_temporal_split([])]
    assert len({report.next_step for report in reports}) == 4
    for report in reports:
        advice = report.findings[0].help if report.findings else report.next_step
        assert advice in report.next_step
        assert report.summary().count(advice) == 1


def test_millions_of_pairs_are_counted_and_capped():
    runs = [RunMeta(n, ("train", "test")[n % 2], 0, 1) for n in range(6000)]
    report = audit_temporal_split(runs)
    assert (report.rule_b_overlap_count, len(report.rule_b_overlaps)) == (9_000_000, 10_000)
    assert len(json.dumps(report.to_dict())) < 50_000


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 9)), max_size=9))
def test_both_rules_agree_with_brute_force(rows):
    rows = [(0, 0, 1), *rows, (2, 45, 0)]
    sides = ("train", "validation", "test")
    report = audit_temporal_split([(i, sides[k], s, s + n) for i, (k, s, n) in enumerate(rows)])
    pairs = [(i, a, j, b) for i, a in enumerate(rows) for j, b in enumerate(rows) if a[0] < b[0]]
    assert report.ok == report.rule_a_order_ok == all(a[1] + a[2] < b[1] for _, a, _, b in pairs)
    meeting = [(i, j) for i, a, j, b in pairs if a[1] <= b[1] + b[2] and b[1] <= a[1] + a[2]]
    assert sorted(report.rule_b_overlaps) == meeting
