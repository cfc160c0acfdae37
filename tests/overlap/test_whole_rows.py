"""Copies of whole rows that differ in something that is not the data, and their honest twins."""

import numpy as np
import pandas as pd
import pytest

from caulk.overlap import check_overlap, sample


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "fare": random.gamma(2, 30, rows).round(2),
            "sex": random.choice(["m", "f"], rows),
            "port": random.choice(list("CQS"), rows),
            "y": random.integers(0, 2, rows),
        }
    )


def measurements(rows, seed=0):
    scales = [1, 1, 1e-3, 1e3, 1e5]
    values = np.random.default_rng(seed).normal(size=(rows, 5)) * scales
    return pd.DataFrame(values, columns=list("abcde"))


def compare(train, test, **options):
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    return check_overlap("train.csv", "test.csv", **options)


def tokens(frame, seed):
    return [f"{it:x}" for it in np.random.default_rng(seed).integers(1 << 62, size=len(frame))]


def count(frame, start=0):
    return np.arange(start, start + len(frame))


# The column that differs, and what it holds in train and in test.
NEVER_AGREE = {
    "side": ("part", lambda _: "train", lambda _: "test"),
    "fold": ("fold", lambda it: count(it) % 4, lambda _: 4),
    "file": ("file", lambda it: np.where(count(it) % 2, "a", "b"), lambda it: count(it) % 2),
    "label -1": ("y", lambda it: it.y, lambda _: -1),
    "label 0": ("y", lambda it: it.y, lambda _: 0),
    "label ?": ("y", lambda it: it.y, lambda _: "?"),
    "no label": ("y", lambda it: it.y, lambda _: None),
    "label in words": ("y", lambda it: it.y, lambda it: it.y.map({0: "no", 1: "yes"})),
    "numbered on": ("n", count, lambda it: count(it, 1001)),
    "numbered anew": ("n", count, count),
    "named anew": (
        "n",
        lambda it: [f"r{n}" for n in count(it)],
        lambda it: [f"r{n}" for n in count(it)],
    ),
    "token": ("n", lambda it: tokens(it, 1), lambda it: tokens(it, 2)),
    "export time": ("at", lambda _: "2024-01-05 10:00", lambda _: "2024-02-07 11:30"),
}


@pytest.mark.parametrize("case", NEVER_AGREE)
def test_a_column_that_can_never_agree_is_left_out_and_named(folder, case):
    name, ours, theirs = NEVER_AGREE[case]
    train = people(200)
    copies = train.sample(50, random_state=0)
    report = compare(train.assign(**{name: ours}), copies.assign(**{name: theirs}))
    assert [(it.rule, it.count) for it in report.errors] == [("exact-copy", 50)]
    assert f"{name!r} left out of the row" in report.skipped[0].reason
    assert set(report.settings["text"]) == set(train) - {name}

    honest = compare(train.assign(**{name: ours}), people(50, 1).assign(**{name: theirs}))
    assert (honest.status, honest.pairs[0].exact, honest.findings) == ("pass", 0, [])


@pytest.mark.parametrize(("rows", "copied"), [(4, 4), (10, 3), (200, 3), (30_000, 300)])
def test_several_such_columns_and_any_share_of_copies(folder, rows, copied):
    train = people(rows)
    test = pd.concat([train[-copied:], people(rows // 4, 1)]) if copied < rows else train
    report = compare(
        train.assign(n=count, part="train"), test.assign(n=count, part="test", y=None), near=None
    )
    equal = len(test.merge(train.drop(columns="y").drop_duplicates()))
    assert [(it.rule, it.count) for it in report.errors] == [("exact-copy", equal)]


def test_copies_far_into_a_large_split_are_found(folder, monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 500)
    train = people(3000)
    report = compare(
        train.assign(n=count), pd.concat([people(600, 1), train[-40:]]).assign(n=count)
    )
    assert report.status == "fail"
    assert report.pairs[0].exact >= 40


def test_one_file_with_three_splits(folder):
    train = people(200)
    parts = {"train": train, "val": people(50, 1), "test": train[:50].assign(y=-1)}
    table = pd.concat([rows.assign(part=name) for name, rows in parts.items()]).assign(n=count)
    assert [it.exact for it in check_overlap(table, split="part").pairs] == [0, 50, 0]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("columns", [["sex", "port"], ["age", "sex", "port"], "one-hot"])
def test_leaving_a_column_out_makes_no_false_copies(folder, columns, seed):
    if columns == "one-hot":
        rows = pd.get_dummies(
            pd.DataFrame(np.random.default_rng(seed).integers(0, 6, (1000, 6))).astype(str)
        )
    else:
        rows = people(1000, seed)[columns]
    rows = rows.assign(n=count)
    report = compare(rows[:800].assign(part="train"), rows[800:].assign(part="test"), near=None)
    assert (report.status, report.pairs[0].exact, report.findings) == ("pass", 0, [])
    assert "apart from 'n', 'part'" in report.skipped[0].reason


def test_a_later_period_of_the_same_shops_is_no_copy(folder):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40)})
    rows = days.merge(people(30), how="cross")
    assert compare(rows[:900], rows[900:]).findings == []


def test_orders_that_customers_repeat_later_are_no_copies(folder):
    random = np.random.default_rng(0)
    usual = measurements(3000).assign(item=[f"A box of item number {n}" for n in range(3000)])
    orders = usual.iloc[random.integers(0, 3000, 1500)]
    orders = orders.assign(at=pd.date_range("2024-01-01", periods=1500, freq="h"))
    assert compare(orders[:1200], orders[1200:]).errors == []


def test_one_equal_reading_at_a_new_site_is_named_but_no_error(folder):
    train, test = measurements(400), pd.concat([measurements(300, 1), measurements(1)])
    report = compare(train.assign(site="Leeds"), test.assign(site="York"))
    assert report.status == "pass"
    assert "apart from 'site', 1 of 301 rows" in report.skipped[0].reason


def test_a_new_sentence_is_a_new_row(folder):
    rows = measurements(20)
    questions = [[f"{word} is row number {n} here" for n in range(20)] for word in ("What", "Why")]
    assert compare(rows.assign(q=questions[0]), rows.assign(q=questions[1])).pairs[0].exact == 0


def test_equal_rows_that_chance_explains_are_a_warning(folder):
    rows = people(400)[["age", "sex", "port"]]
    (finding,) = compare(rows[:300], rows[300:]).findings
    assert finding.severity == "warning"
    assert finding.evidence["expected_by_chance"] == pytest.approx(finding.count, rel=0.3)
    assert compare(rows[:300], rows[:100]).status == "fail"


def as_json(rows, **options):
    rows.to_json("short.jsonl", orient="records", lines=True, **options)
    return "short.jsonl"


def as_csv(rows, **options):
    rows.to_csv("short.csv", index=False, **options)
    return "short.csv"


SHORTENED = {
    "float32": lambda rows: as_csv(rows.astype("float32")),
    "float32 widened": lambda rows: as_csv(rows.astype("float32").astype(float)),
    "json": as_json,
    "json of float32": lambda rows: as_json(rows.astype("float32")),
    "json, 6": lambda rows: as_json(rows, double_precision=6),
    "round": lambda rows: as_csv(rows.round(4)),
    "%.6f": lambda rows: as_csv(rows, float_format="%.6f"),
    "%.5g": lambda rows: as_csv(rows.drop(columns="e"), float_format="%.5g"),
}


@pytest.mark.parametrize("rows", [3, 200])
@pytest.mark.parametrize("way", SHORTENED)
def test_copies_with_fewer_digits_are_found_on_either_side(folder, way, rows):
    if rows == 3 and way in ("round", "%.5g", "%.6f", "json, 6"):
        rows = 12
    full = measurements(rows)
    full.to_csv("full.csv", index=False)
    short = SHORTENED[way](full)
    for splits in (("full.csv", short), (short, "full.csv")):
        report = check_overlap(*splits)
        assert [(it.rule, it.count) for it in report.errors] == [("exact-copy", rows)]
        assert "compared" in report.notes[0]
    assert check_overlap("full.csv", SHORTENED[way](measurements(rows, 1))).findings == []


def test_a_float32_matches_itself_written_in_full(folder):
    narrow = measurements(50).astype("float32")
    assert compare(narrow, narrow.astype(float)).pairs[0].exact == 50


def test_numbers_that_merely_lie_close_are_no_copies(folder):
    rows = measurements(100)
    assert compare(rows, rows * (1 + 1e-9)).pairs[0].exact == 0
    assert compare(rows, (rows * (1 + 1e-5)).astype("float32")).pairs[0].exact == 0


def test_rounding_makes_no_false_copies(folder):
    assert (
        compare(measurements(500)[["a", "b"]], measurements(99, 1)[["a", "b"]].round(1)).findings
        == []
    )


def test_true_equals_1_in_cells_and_in_labels(folder):
    rows = people(50)
    for options in ({}, {"label": "y"}):
        report = compare(rows.assign(y=rows.y == 1), rows, **options)
        assert [(it.rule, it.count) for it in report.findings] == [("exact-copy", 50)]
        assert report.skipped == []


def test_symbols_count_in_cells(folder):
    train = pd.DataFrame({"income": ["<=50K", ">50K"], "blood": ["A+", "O-"]})
    test = pd.DataFrame({"income": [">50K", ">50K", ">50k"], "blood": ["A+", "O+", "o-"]})
    assert [it.test.row for it in compare(train, test).matches] == [4]


def test_a_near_copy_in_a_table_differs_in_one_cell(folder):
    train, test = measurements(300), measurements(100, 1)
    test.iloc[:3] = train.iloc[10:13].to_numpy()
    test.loc[[0, 2], "a"] = test.loc[[1, 2], "c"] = 0.123456789
    report = compare(train, test)
    found = [(it.kind, it.train.row, it.test.row, it.similarity) for it in report.matches]
    assert found == [("near", 12, 2, 0.8), ("near", 13, 3, 0.8)]


def test_census_rows_are_not_near_copies_of_each_other(folder):
    random = np.random.default_rng(0)
    words = ["Private", "Self-emp", "Government", "Never-married", "United-States", "Bachelors"]
    shares = [0.6, 0.2, 0.1, 0.05, 0.03, 0.02]
    rows = pd.DataFrame({f"c{n}": random.choice(words, 5000, p=shares) for n in range(8)})
    rows = rows.assign(age=random.integers(18, 80, 5000), weight=random.integers(1e4, 1e6, 5000))
    report = compare(rows[:4000], rows[4000:])
    assert (report.findings, report.pairs[0].matching_pairs) == ([], {"exact": 0, "near": 0})


def test_rows_of_text_are_still_searched_by_their_characters(folder):
    lines = [f"The committee will meet again on day {n} of the {n}th month" for n in range(2)]
    train = pd.DataFrame({"text": lines, "y": [0, 1]})
    report = compare(train, train.assign(text=train.text.str.replace("The c", "Our c")))
    assert [(it.rule, it.count) for it in report.findings] == [("near-copy", 2)]
