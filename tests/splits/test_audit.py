import datetime
import itertools
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caulk
from caulk import InputError, LeakError, splits
from caulk.core.rules import all_rules
from caulk.splits import audit_split as A
from caulk.splits import plot

HALF = [[0, 10], [5, 15]]
NOON = datetime.datetime(2024, 3, 31, 12)
DATED = [[NOON + datetime.timedelta(seconds=s) for s in pair] for pair in HALF]


def rules(findings):
    return [finding.rule for finding in findings]


def test_leakfence_names_are_ours():
    report = A([0, 1], [1, 2])
    assert splits.LeakageError is LeakError
    assert splits.Violation is caulk.Finding
    assert report.violations == report.findings != []


def test_no_ml_library_is_imported():
    code = (
        "import sys; from caulk.splits import *; audit_split([0], [1], 'a b'.split());"
        "print({'pandas', 'sklearn', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("paradigm", "given", "needs"),
    [("cross-subject", {}, "subjects"), ("cross-session", {"subject": [1, 1, 2, 2]}, "sessions")],
)
def test_a_paradigm_needs_its_groups(paradigm, given, needs):
    with pytest.raises(InputError, match=f"needs {needs}"):
        A([0, 1], [2, 3], paradigm=paradigm, **given)


def test_indices_alone_pass_and_the_rest_is_skipped():
    report = A([0, 1], [2, 3])
    assert (report.status, report.checked, report.index_overlap_count) == (
        "pass",
        ["shared-row"],
        0,
    )
    assert [skip.check for skip in report.skipped] == ["shared-group", "window-overlap"]
    for name in ("subject_overlap_count", "temporal_overlap_rate", "max_window_overlap"):
        assert getattr(report, name) is None
        assert report.to_dict()["figures"][name] is None


@pytest.mark.parametrize("sides", [([], [0, 1]), ([0, 1], []), ([False, False], [True, True])])
def test_an_empty_side_is_incomplete(sides):
    report = A(*sides, subject=["a", "b"], sample_range=HALF)
    assert report.status == "incomplete"
    assert "side is empty" in report.summary()
    assert report.to_dict()["figures"]["temporal_overlap_rate"] is None
    with pytest.raises(LeakError):
        A(*sides, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda p: A([0], [1], [1, 2], paradigm=p),
        lambda p: splits.audit_cv([([0], [1])], paradigm=p),
        lambda p: splits.permutation_test_group_overlap([0], [1], [1, 2], paradigm=p),
        lambda p: splits.split_windowed([1, 2], paradigm=p),
        lambda p: splits.WindowedKFold(paradigm=p),
        lambda p: splits.experiment_report(A([0], [1]), paradigm=p),
        lambda p: splits.experiment_report_dict(A([0], [1]), paradigm=p),
    ],
)
@pytest.mark.parametrize("paradigm", ["cross_session", "Cross-Subject", ""])
def test_an_unknown_paradigm_lists_the_choices(call, paradigm):
    with pytest.raises(InputError, match="'within-session', 'cross-session', 'cross-subject'"):
        call(paradigm)


@pytest.mark.parametrize(
    "ranges",
    [
        np.array(HALF, np.uint32),
        np.array(HALF, np.uint64) + np.uint64(2**62),
        np.array([[-100, 20], [-40, 80]], np.int8),
        np.array(HALF, np.float32) / 10,
        pd.DataFrame(HALF, index=["x", "y"], columns=["start", "end"]),
        pd.Series([(0, 10), (5, 15)], index=[7, 3]),
        pd.Series([(0, 10), (5, 15)], index=[1, 0]),
        pd.IntervalIndex.from_tuples([(0, 10), (5, 15)], closed="left"),
        pl.DataFrame(HALF, orient="row"),
        pl.Series(HALF),
        pa.table({"start": [0, 5], "end": [10, 15]}),
        DATED,
        np.array(DATED, "datetime64[s]"),
        np.array(HALF, "timedelta64[ms]"),
        pd.DataFrame(DATED).apply(lambda column: column.dt.tz_localize("Europe/Berlin")),
        pl.DataFrame(DATED, orient="row"),
        [
            ("2024-01-01T02:00+02:00", "2024-01-01T00:10Z"),
            ("2024-01-01T00:05Z", "2024-01-01T00:15Z"),
        ],
    ],
)
def test_ranges_are_read_by_position_from_any_container(ranges):
    report = A([0], [1], sample_range=ranges)
    assert (report.status, report.temporal_overlap_rate) == ("fail", 1)
    assert report.max_window_overlap == pytest.approx(0.5)
    json.dumps(report.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "bad",
    [(np.nan, 5), (0, np.inf), (None, 5), (pd.NA, 5), (100, 50), (5, 5), (1, 2, 3), ("a", 1), 7],
)
def test_a_bad_window_names_its_row(bad):
    with pytest.raises(InputError, match="row 1"):
        A([0], [2], sample_range=[(0, 1), bad, (2, 3)])


def test_unsigned_and_dated_windows_are_checked_too():
    for ranges in (np.uint32([[0, 1], [100, 50]]), [DATED[0], [pd.NaT, NOON]]):
        with pytest.raises(InputError, match="row 1"):
            A([0], [1], sample_range=ranges)


@pytest.mark.parametrize(
    ("offset", "dtype"), [(0, float), (-50, float), (1.7e9, float), (0, np.float32)]
)
@pytest.mark.parametrize("steps", [np.arange(1000) * 0.1, np.cumsum(np.full(1000, 0.1))])
def test_rounding_is_not_overlap_but_a_millisecond_is(offset, dtype, steps):
    start, rows = (offset + steps).astype(dtype), np.arange(1000)
    report = A(rows[::2], rows[1::2], sample_range=np.c_[start, start + dtype(0.1)])
    assert (report.status, report.max_window_overlap) == ("pass", 0)
    assert not report.temporal_stats.coverage.any()
    assert report.timeline["lanes"][0]["overlap"] == []
    longer = A(rows[::2], rows[1::2], sample_range=np.c_[start, start + dtype(0.101)])
    assert longer.temporal_overlap_rate == 1


def test_subject_and_session_scope_the_clock_and_the_report_says_so():
    report = A([0], [1], ["a", "b"], sample_range=HALF, paradigm="cross-subject")
    assert (report.findings, report.clock_scope, report.temporal_overlap_rate) == ([], "subject", 0)
    report = A([0], [1], ["a", "a"], [1, 2], HALF, paradigm="cross-session")
    assert report.ok
    assert "compared within each subject and session" in report.summary()
    assert not A([0], [1], ["a", "a"], [1, 2], HALF, ["r", "r"], "cross-session").ok


def test_recording_ids_shared_by_subjects_are_pointed_out():
    report = A([0], [1], ["a", "b"], None, HALF, ["run1", "run1"])
    assert "make the ids unique" in report.summary()


@pytest.mark.parametrize(
    "ids",
    [
        ["a", None, "b", None],
        ["a", np.nan, "b", np.nan],
        ["a", "", "b", " "],
        np.array([1, np.nan, 2, np.nan]),
        pd.Series([2**60, pd.NA, 2**60 + 1, pd.NA], dtype="Int64"),
        pd.Series(["a", None, "b", None], dtype="string"),
        pd.Categorical(["a", None, "b", None]),
        pl.Series([2**60, None, 2**60 + 1, None]),
        pa.array([2**60, None, 2**60 + 1, None]),
        np.array(["2020-01-01", "NaT", "2021-01-01", "NaT"], "M8[D]"),
        np.ma.masked_equal([1, 0, 2, 0], 0),
    ],
)
def test_missing_ids_are_counted_and_never_equal(ids):
    by_subject = A([0, 1], [2, 3], ids, paradigm="cross-subject")
    by_recording = A([0, 1], [2, 3], sample_range=[(0, 9)] * 4, recording=ids)
    for report in (by_subject, by_recording):
        assert [(f.rule, f.severity, f.count) for f in report.findings] == [
            ("missing-id", "warning", 2)
        ]
    assert by_subject.subject_overlap_count == by_recording.temporal_overlap_rate == 0


def test_a_side_with_only_missing_ids_is_incomplete():
    assert A([0], [1], ["a", None], paradigm="cross-subject").status == "incomplete"
    report = A([0], [1], sample_range=HALF, recording=[None, None])
    assert (report.status, report.temporal_overlap_rate) == ("incomplete", None)
    assert report.timeline is None


def test_text_that_looks_missing_is_an_id_with_a_warning():
    report = A([0, 1], [2], ["a", "NA", "NA"], paradigm="cross-subject")
    assert rules(report.findings) == ["shared-group", "missing-id"]


@pytest.mark.parametrize(
    "given",
    [
        {"subject": ["1", "01"], "paradigm": "cross-subject"},
        {"groups": {"site": ["1", "01"]}},
        {"subject": ["a", "a"], "session": ["1", "01"], "paradigm": "cross-session"},
        {"recording": ["1", "01"], "sample_range": [(0, 10), (5, 15)]},
    ],
)
def test_sides_whose_ids_differ_only_in_spelling_do_not_pass(given):
    assert A([0], [1], **given).status == "incomplete"


def test_two_spellings_within_one_side_only_warn():
    report = A([0, 1], [2], ["1", "01", "2"], paradigm="cross-subject")
    assert (report.status, rules(report.findings)) == ("pass", ["look-alike-ids"])


@pytest.mark.parametrize(
    "ids",
    [
        ["S1", "s1"],
        ["s1", "s1 "],
        [7, "7"],
        ["7", "7.0"],
        ["07", 7.0],
        ["é", "e\u0301"],
        ["sub-01", "sub_1"],
    ],
)
def test_look_alike_ids_are_named(ids):
    report = A([0], [1], ids, paradigm="cross-subject")
    (finding,) = report.findings
    assert report.status == "incomplete"
    assert (finding.rule, finding.severity) == ("look-alike-ids", "warning")
    assert all(repr(name) in finding.message for name in ids)


@pytest.mark.parametrize(
    ("sides", "given", "message"),
    [
        (([0], [1]), {"subject": [1, 2, 3], "sample_range": HALF}, "length 3 and .* length 2"),
        (([0], [1]), {"subject": [1, 2], "n_rows": 3}, "n_rows"),
        (([0.0], [1.0]), {}, "integer positions"),
        (([0, 1.5], [2]), {}, "integer positions"),
        (([0], [2]), {"n_rows": 2}, "out of range"),
        (([0], [-3]), {"n_rows": 2}, "out of range"),
        (([0], [-1]), {}, "n_rows"),
        (([True], [False, True]), {}, "mask of length"),
        (([[0, 1]], [2]), {}, "train_idx"),
        ((None, [2]), {}, "train_idx"),
        (([0], [1]), {"subject": "ab"}, "value for each row"),
        (([0], [1]), {"sample_range": np.zeros((2, 3))}, "pair for each row"),
        (([0], [1]), {"gap": 1}, "needs times"),
        (([0], [1]), {"sample_range": HALF, "gap": -1}, "gap must be"),
        (([0], [1]), {"sample_range": DATED, "gap": 5}, "give a timedelta"),
    ],
)
def test_bad_arguments_are_refused(sides, given, message):
    with pytest.raises(InputError, match=message):
        A(*sides, **given)


def test_masks_and_negative_indices_are_positions():
    assert A([0, 3], [-1], n_rows=4).index_overlap_count == 1
    assert A(np.array([True, False, True]), [-1]).index_overlap_count == 1
    assert A(np.where([1, 0, 1]), range(1, 3), [5, 6, 7]).clean_test_idx() == [1]
    assert A([0, 10**12], {10**12}).index_overlap_count == 1


def test_allowed_reuse_is_listed_as_waived():
    report = A([0, 1, 1], [1, 2], allow_index_reuse=True)
    assert (report.ok, report.findings, len(report.waived)) == (True, [], 1)
    assert report.clean_test_idx() == [1, 2]


def test_labels_of_a_resorted_frame_never_pass_in_silence():
    frame = pd.DataFrame({"s": list("abab")})
    train, test = frame.index[:2], frame.index[2:]
    resorted = frame.sort_values("s")
    with pytest.raises(InputError, match="labels and positions differ"):
        A(train, test, resorted.s, paradigm="cross-subject")
    for sides in ((list(train), list(test)), (frame.index.to_series() < 2, frame.index >= 2)):
        (finding,) = A(*sides, resorted.s, paradigm="cross-subject").findings
        assert "labels and positions differ" in finding.message
    with pytest.raises(InputError, match="labels and positions differ"):
        A([0, 1], [3], frame.drop(index=2).s)
    assert not A([0, 1], [2, 3], resorted.s.to_numpy(), paradigm="cross-subject").findings
    assert rules(A(train, test, frame.s, paradigm="cross-subject").findings) == ["shared-group"]


@pytest.mark.parametrize(
    ("paradigm", "sessions", "severities"),
    [
        ("cross-subject", [1, 1, 2, 1], ["error"]),
        ("cross-session", [1, 2, 2, 1], []),
        ("cross-session", [1, 1, 1, 1], ["error"]),
        ("within-session", [1, 1, 1, 1], []),
        (None, [1, 1, 1, 1], ["warning"]),
    ],
)
def test_the_paradigm_decides_what_may_be_shared(paradigm, sessions, severities):
    report = A([0, 1], [2, 3], list("abac"), sessions, paradigm=paradigm)
    assert [finding.severity for finding in report.findings] == severities
    assert (report.subject_overlap_count, report.group_stats.shared_subjects) == (1, {"a"})
    assert report.group_stats.session_pairs == ({("a", 1)} if sessions[2] == 1 else set())
    assert report.clean_test_idx() == ([3] if "error" in severities else [2, 3])
    assert report.clean_train_idx() == ([1] if "error" in severities else [0, 1])


def test_two_halves_cover_a_window_wholly():
    report = A([0, 2], [1], sample_range=[(0, 10), (5, 15), (10, 20)])
    assert report.max_window_overlap == 0.5
    assert report.temporal_stats.coverage.tolist() == [1.0]
    assert report.temporal_stats.pairs == ((0, 1, 0.5), (2, 1, 0.5))


def test_a_validation_side_is_compared_with_both_others():
    for subjects, sides in (("aab", ["train", "validation"]), ("abb", ["validation", "test"])):
        report = A([0], [2], list(subjects), paradigm="cross-subject", val_idx=[1])
        assert [finding.evidence["sides"] for finding in report.errors] == [sides]
        assert report.clean_val_idx() == []
    assert A([0], [2], list("abc"), paradigm="cross-subject", val_idx=[1]).ok


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_any_group_level_can_be_kept_apart(container):
    report = A([0, 1], [2, 3], groups=container({"site": list("xyyz"), "trial": [1, 2, 3, 4]}))
    assert [finding.evidence["level"] for finding in report.errors] == ["site"]
    assert report.comparisons[0].shared_groups == {"site": 1, "trial": 0}


def test_a_gap_of_just_the_required_size_is_enough():
    seconds = datetime.timedelta(seconds=1)
    ranges = np.array([(0, 10), (15, 25)])
    for windows, unit in ((ranges, 1), (ranges * 0.07, 0.07), (ranges.astype("M8[s]"), seconds)):
        assert A([0], [1], sample_range=windows, gap=5 * unit).ok
        assert rules(A([0], [1], sample_range=windows, gap=5.5 * unit).errors) == ["gap-too-small"]
    assert rules(A([0], [1], time=[0, 3], gap=4).errors) == ["gap-too-small"]


def test_time_order_holds_within_recordings_or_on_a_common_clock():
    ranges = [(0, 1), (1, 2), (5, 6), (6, 7)]
    given = {"sample_range": ranges, "recording": list("aabb"), "time_order": True}
    assert A([0, 2], [1, 3], **given).ok
    assert A([0, 3], [1, 2], **given).errors[0].evidence["rows"] == [3]
    assert A([0, 1], [2, 3], **given).skipped[-1].check == "train-on-future"
    days = pd.date_range("2024-01-01", periods=4)
    assert rules(A([0, 2], [1, 3], time=days).errors) == ["train-on-future"]
    assert A([0, 1], [2, 3], time=days).ok


def test_a_label_that_is_constant_in_a_shared_recording_is_a_warning():
    given = {"sample_range": [(0, 1), (1, 2)] * 2, "recording": list("aabb")}
    (finding,) = A([0, 2], [1, 3], labels=[0, 0, 1, 1], **given).findings
    assert (finding.rule, finding.severity, finding.count) == ("constant-label", "warning", 2)
    for honest in (
        A([0, 2], [1, 3], labels=np.eye(2)[[0, 1, 0, 1]], **given),
        A([0, 1], [2, 3], labels=[0, 0, 1, 1], **given),
    ):
        assert not honest.findings
        assert "constant-label" in honest.checked


def test_reports_are_bounded_plain_data_apart_from_the_users_arrays():
    n = 30_000
    start, recording = np.arange(n) % 100 * 5, np.arange(n) // 100
    ranges, rows = np.c_[start, start + 10], np.arange(n)
    report = A(rows[::2], rows[1::2], recording, None, ranges, recording, labels=recording, gap=1)
    ranges[:] = rows[:] = recording[:] = 0
    data = report.to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert pickle.loads(pickle.dumps(report)).to_dict() == data
    assert report.replace(fail_on="never").clean_train_idx() == []
    assert set(rules(report.findings) + report.checked) <= set(all_rules())
    stats = data["figures"]["temporal_stats"]
    assert (len(stats["pairs"]), stats["n_pairs"], stats["pairs_truncated"]) == (1000, 29_700, True)
    everything = report.to_dict(max_pairs=None)["figures"]["temporal_stats"]["pairs"]
    assert (len(everything), everything[:1000]) == (29_700, stats["pairs"])
    timeline = data["figures"]["timeline"]
    assert (len(timeline["lanes"]), timeline["lanes_total"]) == (200, 300)
    assert timeline["lanes"][0]["overlap"] == [[5, 500]]


def test_a_long_timeline_is_drawn_coarsely():
    start = np.arange(10_000) * 3
    report = A(range(0, 10_000, 2), range(1, 10_000, 2), sample_range=np.c_[start, start + 4])
    (lane,) = report.timeline["lanes"]
    assert (lane["coarse"], lane["overlap"]) == (True, [[3, 29_998]])


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["train", "test", "both", "neither"]),
        st.sampled_from(["a", "b", "c", None]),
        st.integers(0, 1),
        st.integers(0, 30),
        st.integers(1, 12),
    ),
    max_size=14,
).map(lambda rows: [("train", "a", 0, 9, 3), *rows, ("test", "b", 0, 10, 3)])


@settings(max_examples=150)
@given(ROWS, st.sampled_from([1, 0.1]), st.booleans(), st.integers(0, 4), st.booleans())
def test_the_audit_agrees_with_brute_force(rows, scale, recorded, gap, ordered):
    side, subject, session, start, length = zip(*rows, strict=True)
    train, test = ([i for i, s in enumerate(side) if s in (n, "both")] for n in ("train", "test"))
    test.reverse()
    end = np.add(start, length)
    ranges = [(s * scale, s * scale + n * scale) for s, n in zip(start, length, strict=True)]
    given = (subject, session, ranges, session if recorded else None, "cross-session")
    report = A(train, test, *given, gap=gap * scale, time_order=ordered)

    def same_session(i, j):
        return subject[i] is not None and (subject[i], session[i]) == (subject[j], session[j])

    def same_clock(i, j):
        return session[i] == session[j] if recorded else same_session(i, j)

    def shared(i, j):
        return min(end[i], end[j]) - max(start[i], start[j]) if same_clock(i, j) else -99

    def conflict(i, j):
        late = ordered and same_clock(i, j) and start[i] > start[j]
        return i == j or same_session(i, j) or shared(i, j) > -gap or late

    pairs = [(i, j) for i in train for j in sorted(test) if shared(i, j) > 0]
    fractions = [shared(i, j) / min(length[i], length[j]) for i, j in pairs]
    compared = [j for j in test if same_clock(j, j)]
    stats = report.temporal_stats
    assert [pair[:2] for pair in stats.pairs] == pairs
    assert [pair[2] for pair in stats.pairs] == pytest.approx(fractions)
    assert stats.n_pairs == len(pairs)
    assert report.max_window_overlap == pytest.approx(max(fractions, default=0))
    assert report.temporal_overlap_rate == len({j for _, j in pairs}) / len(compared)
    coverage = [
        np.mean(
            [
                any(same_clock(i, j) and start[i] <= t < end[i] for i in train)
                for t in range(start[j], end[j])
            ]
        )
        if j in compared
        else np.nan
        for j in test
    ]
    assert stats.coverage.tolist() == pytest.approx(coverage, nan_ok=True)
    assert report.index_overlap_count == side.count("both")
    subjects = {subject[i] for i in train} & {subject[j] for j in test} - {None}
    assert report.group_stats.shared_subjects == subjects
    assert report.clean_test_idx() == [j for j in test if not any(conflict(i, j) for i in train)]
    assert report.clean_train_idx() == [i for i in train if not any(conflict(i, j) for j in test)]
    assert report.ok == (report.clean_test_idx() == test)


def test_the_plot_shows_severity_where_it_is_with_a_readable_row_for_each_recording():
    from matplotlib import pyplot

    names = np.repeat([f"$rec_{n}^$" for n in range(140)], 3)
    ranges = [(0, 100), (50, 150), (200, 300)] * 140
    rows = np.arange(420)
    ax = plot.plot_temporal_leakage(rows % 3 == 0, rows % 3 > 0, ranges, names, fs=50)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) == 140
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    assert (ax.get_xlim(), ax.get_xlabel()) == ((0, 6), "time (s)")
    severity = ax.images[0].get_array().filled(0)[0]
    assert severity.tolist() == [0] * 250 + [0.5] * 500 + [0] * 750
    pyplot.close(ax.figure)


@pytest.mark.parametrize(("step", "ok"), [(999, False), (1000, True)])
def test_large_whole_bounds_stay_exact_when_stored_as_objects(step, ok):
    start = 1_700_000_000_000_000_000
    ranges = np.array([(start, start + 1000), (start + step, start + step + 1000)], dtype=object)
    assert A([0], [1], sample_range=ranges).ok == ok
