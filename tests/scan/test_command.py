"""`caulk scan`, and through it each probe."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from caulk.cli import invoke
from tests.scan import tables


@pytest.fixture
def scan(tmp_path, monkeypatch, capfd):
    """Scan a table, whose last `test` rows are a file of their own. Gives the report."""
    monkeypatch.chdir(tmp_path)

    def run(table, *options, test=0):
        sides = (
            {"train.csv": table[:-test], "test.csv": table[-test:]} if test else {"t.csv": table}
        )
        for name, side in sides.items():
            side.to_csv(name, index=False)
        code = invoke(["scan", *sides, "--label", "label", "--report", "-", *options])
        out, err = capfd.readouterr()
        return {**json.loads(out or "{}"), "code": code, "stderr": err}

    return run


def found(report):
    return [
        (
            f["severity"],
            f["rule"],
            *sorted(f["evidence"].get("columns") or [f["evidence"].get("column")]),
        )
        for f in report["findings"]
    ]


def assert_silent(report):
    assert (found(report), report["code"], len(report["checked"])) == ([], 0, 6), report["stderr"]


@pytest.mark.parametrize(
    ("make", "finding"),
    [
        (tables.patients, ("shared-group", "patient")),
        (lambda leaks: tables.patients(leaks, 12, 50), ("shared-group", "patient")),
        (lambda leaks: tables.patients(leaks, 400, 2, 0.1), ("shared-group", "patient")),
        (tables.speakers, ("shared-group", "speaker")),
        (tables.days, ("train-on-future", "date")),
        (tables.refunds, ("label-in-features", "refund")),
        *(
            (lambda leaks, f=formula: tables.totals(leaks, f), ("label-in-features", "a", "b"))
            for formula in ("a + b", "b - a", "a * b", "100 * a / b", "a - b - 6")
        ),
        (lambda leaks: tables.totals(leaks, "a + b - c"), ("label-in-features", *"abc")),
    ],
)
def test_a_doubt_is_a_warning_with_its_column_and_both_figures(scan, make, finding):
    report = scan(make(True))
    assert (found(report), report["code"]) == ([("warning", *finding)], 0)
    evidence = report["findings"][0]["evidence"]
    assert evidence["stand_in"] > evidence["stand_in_without_leak"]
    assert report == scan(make(True))
    assert_silent(scan(make(False)))


@pytest.mark.parametrize("kind", ["plain", "smoothed", "sigmoid", "leave-one-out"])
def test_label_means_are_an_error_only_if_the_test_rows_are_in_them(scan, kind):
    report = scan(tables.shops(True, kind), test=150)
    assert (found(report), report["code"]) == ([("error", "fit-on-test", "rate")], 1)
    honest = scan(tables.shops(False, kind), "--drop", "shop", test=150)
    assert "fit-on-test" not in [each["rule"] for each in honest["findings"]]
    assert honest["code"] == 0


def test_plain_label_means_are_found_without_their_key(scan):
    table = tables.shops(True).drop(columns="shop")
    assert found(scan(table)) == [("error", "fit-on-test", "rate")]


def test_oversampling_is_an_error_only_if_it_came_before_the_split(scan):
    assert found(scan(tables.balanced(True), test=300)) == [("error", "test-in-train", None)]
    assert_silent(scan(tables.balanced(False), test=150))


def test_near_copies_are_a_warning_only_if_they_lie_on_both_sides(scan):
    assert found(scan(tables.augmented(True), test=150)) == [("warning", "duplicate-rows", None)]
    assert_silent(scan(tables.augmented(False), test=150))


def test_a_few_tight_clusters_are_no_near_copies(scan):
    features, cluster = datasets.make_blobs(600, 4, centers=30, cluster_std=0.05, random_state=0)
    assert_silent(scan(pd.DataFrame(features).add_prefix("x").assign(label=cluster % 3)))


@pytest.mark.parametrize("over", [600, 450])
def test_scaling_over_both_sides_is_a_note(scan, over):
    table = tables.plain()
    table["a"] = ((table.a - table.a[:over].mean()) / table.a[:over].std()).round(5)
    assert found(scan(table, test=150)) == [("note", "fit-on-test", "a")] * (over == 600)


def test_a_split_by_group_or_by_time_is_silent(scan):
    assert_silent(scan(tables.patients(True), test=160))
    assert_silent(scan(tables.days(True), test=150))


def test_a_split_by_recording_may_still_share_patients(scan):
    table = tables.patients(True).assign(recording=np.arange(640) // 2)
    table = table.sort_values("recording", key=lambda each: each % 4, kind="stable")
    report = scan(table, "--drop", "recording", test=160)
    assert found(report) == [("warning", "shared-group", "patient")]


def test_a_part_of_a_path_is_a_group_and_the_folder_of_a_class_is_not(scan):
    def with_paths(table):
        paths = "scans/" + table.label.astype(str) + "/" + table.pop("patient") + "_"
        return table.assign(path=paths + table.index.astype(str) + ".png")

    report = scan(with_paths(tables.patients(True)))
    assert found(report) == [("warning", "shared-group", "path")]
    assert_silent(scan(with_paths(tables.patients(False))))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_easy_data_is_no_leak(scan, name):
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    assert_silent(scan(table.rename(columns={"target": "label"})))


@pytest.mark.parametrize("levels", [2, 12, 30])
def test_a_category_that_matters_is_no_group(scan, levels):
    rng, table = np.random.default_rng(0), tables.plain(2000)
    job = rng.integers(0, levels, 2000)
    table = table.assign(job=[f"j{each}" for each in job], code=job)
    assert_silent(scan(table.assign(label=table.a + rng.normal(size=levels)[job] * 2)))


def test_a_few_values_are_groups_only_if_the_rows_were_collected_by_them(scan):
    table = tables.patients(True, 16, 100)
    number = table.patient.str[1:].astype(int)
    uneven = table[table.index % 100 < 100 / (1 + number / 2)]
    assert found(scan(uneven)) == [("warning", "shared-group", "patient")]
    assert "shared-group" not in str(found(scan(uneven.sample(frac=1, random_state=0))))


@pytest.mark.parametrize("mark", ["", "?"])
def test_a_measurement_that_repeats_is_no_group(scan, mark):
    table = tables.patients(True)
    power = np.random.default_rng(0).lognormal(5, 0.8, 80).astype(int).repeat(8).astype(str)
    power[::50] = mark
    assert "shared-group" not in str(found(scan(table.drop(columns="patient").assign(hp=power))))


def test_a_count_of_days_in_no_order_is_time_only_if_it_is_no_feature(scan):
    table = tables.days(True).drop(columns="date").assign(day=np.arange(600))
    table = table.sample(frac=1, random_state=0)
    assert found(scan(table, "--drop", "day")) == [("warning", "train-on-future", "day")]
    assert "train-on-future" not in str(found(scan(table)))


def test_a_group_that_few_rows_have_does_not_hide_time(scan):
    table = tables.days(True)
    firm = np.where(table.index % 40 < 12, table.index // 40, np.nan)
    table = table.assign(firm=firm, label=table.label + np.nan_to_num(firm % 2 * 8 - 4))
    rules = [each[1] for each in found(scan(table))]
    assert "train-on-future" in rules


def test_a_month_is_no_group_beside_its_dates(scan):
    table = tables.days(True).assign(month=np.arange(600) // 30)
    assert found(scan(table, "--drop", "month")) == [("warning", "train-on-future", "date")]


def test_yesterdays_value_and_rows_along_a_curve_are_no_leak(scan):
    walk = pd.Series(np.random.default_rng(0).normal(size=601).cumsum())
    assert_silent(scan(tables.plain().assign(before=walk[:600], label=walk.shift(-1)), test=150))
    line = pd.DataFrame(np.random.default_rng(0).random((600, 1)) * [1, 2, 3, 4, 5])
    assert_silent(scan(line.add_prefix("x").assign(label=tables.plain().label)))


def test_a_function_of_a_label_with_outliers_is_found_in_a_small_table(scan):
    table = tables.plain(90).assign(label=lambda t: np.exp(t.a + t.b).round(3))
    report = scan(table.assign(rank=-np.log(table.label)))
    assert found(report) == [("warning", "label-in-features", "rank")]
    assert_silent(scan(table))


@pytest.mark.parametrize("every", [125, 65])
def test_a_giveaway_with_a_few_exceptions_is_found_among_weak_columns(scan, every):
    table = tables.plain(3000).assign(label=lambda rows: (rows.index % 10 == 0).astype(int))
    is_severe = (table.label == 1) ^ (table.index % every == 7)
    table["severity"] = np.where(is_severe, 4, table.index % 4)
    assert found(scan(table)) == [("warning", "label-in-features", "severity")]


def test_a_dropped_column_gives_nothing_away(scan):
    assert_silent(scan(tables.refunds(True), "--drop", "refund"))


def test_a_test_file_without_labels_is_scanned_as_far_as_it_can_be(scan, tmp_path, capfd):
    table = tables.patients(True).sample(frac=1, random_state=0)
    table[:500].to_csv("train.csv", index=False)
    table[500:].drop(columns="label").to_csv("test.csv", index=False)
    assert (
        invoke(["scan", "train.csv", "test.csv", "--label", "label", "--fail-on", "warning"]) == 1
    )
    assert "skipped fit-on-test: test.csv has no column 'label'" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("table", "options", "code", "message"),
    [
        (tables.plain().rename(columns={"label": "labels"}), [], 2, "did you mean 'labels'"),
        (tables.plain(), ["--drop", "label"], 2, "is the label"),
        (tables.plain(), ["--drop", "z"], 2, "'z' is not in"),
        (
            tables.plain().assign(a=lambda t: "(" + t.a.abs().astype(str) + ")"),
            [],
            2,
            "not a number",
        ),
        (tables.plain(40), [], 3, "60 training rows"),
        (tables.plain().assign(label=1), [], 3, "only one value"),
        (tables.plain()[["label"]], [], 3, "no column holds"),
    ],
)
def test_what_cannot_be_scanned_does_not_pass(scan, table, options, code, message):
    report = scan(table, *options)
    assert report["code"] == code
    assert message in report["stderr"]
