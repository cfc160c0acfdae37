import csv
import json
import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from caulk import InputError
from caulk.core.rules import all_rules
from caulk.overlap import check_overlap
from caulk.tables import stream
from tests.overlap import brute

SENTENCE = "The committee will meet again on the first Monday of March"


def texts(train, test, **options):
    return check_overlap({"text": train}, {"text": test}, text="text", **options)


def rules(report):
    assert {finding.rule for finding in report.findings} <= all_rules().keys()
    return [(finding.rule, finding.severity) for finding in report.findings]


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("Hello,   World!", "hello world", True),
        ("Straße", "STRASSE", True),
        ("ΟΔΟΣ", "οδος", True),
        ("ﬁne １２", "fine 12", True),
        ("cafe\u0301", "café", True),
        ("snake_case", "snake case", True),
        ("🎉", " 🎉", True),
        ("🎉", "😢", False),
        ("❤\ufe0f", "☀\ufe0f", False),
        ("?", "!", False),
        ("कि", "का", False),
        ("café", "cafe", False),
        ("a b", "ab", False),
        ("007", "7", False),
        ("What is 12 + 4?", "what is 12+4", True),
        ("12 − 4", "12-4", True),
        ("A well-known e-mail -- on covid-19!", "a well known e mail on covid 19", True),
        ("Wait - I know (really)...", "wait, I know: really", True),
        ("`code` and “quotes”", "code and 'quotes'", True),
        ("Call 12345!", "call 12345", True),
        ("so good ❤", "So good❤", True),
        ("What is 12 + 4?", "What is 12 - 4?", False),
        ("What is 12 - 4?", "What is 12 4?", False),
        ("What is 12 * 4?", "What is 12 / 4?", False),
        ("Solve x > -3", "Solve x > 3", False),
        ("x - y", "x, y", False),
        ("f(-x)", "f(x)", False),
        ("Is C++ compiled?", "Is C# compiled?", False),
        ("Is C compiled?", "Is C# compiled?", False),
        ("a != b", "a = b", False),
        ("if (!done)", "if (done)", False),
        ("Compute 5!", "Compute 5", False),
        ("(1 + 2) * 3", "1 + 2 * 3", False),
        ("add .5 kg", "add 5 kg", False),
        ("1.5 to 1", "1:5 to 1", False),
        ("10² m", "102 m", False),
        ("type O-", "type O", False),
        ("up 5%", "up $5", False),
        ("nice 😀", "nice 😢", False),
    ],
)
def test_exact_copies_are_equal_after_normalisation(kernel, one, other, equal):
    report = texts([one], [other])
    assert (report.pairs[0].exact, report.pairs[0].near, report.kernel) == (equal, equal, kernel)
    assert report.status == ("fail" if equal else "pass")


def test_ascii_still_drops_symbols():
    assert texts(["What is 12 + 4?"], ["what is 12 - 4"], normalize="ascii").pairs[0].exact == 1


def test_texts_that_differ_in_a_symbol_are_told_apart_on_both_sides(kernel):
    sums = [f"{SENTENCE}, 12 {sign} 4" for sign in "+-*"]
    report = texts([sums[1], f"Minutes: {sums[2]}. Agreed, by all of those who were there."], sums)
    found = [(it.kind, it.test.row, it.train.row) for it in report.matches if it.kind != "near"]
    assert found == [("exact", 1, 0), *(("contained", row, 1) for row in range(3))]
    assert report.errors[1].evidence["edited"] == 2
    assert all(0.8 < it.similarity < 1 for it in report.matches if it.kind == "near")


@pytest.mark.parametrize(
    ("ours", "theirs"), [("0001", "1"), ("S01", "s1"), ("sub-01", "sub_01"), ("1.00", "1")]
)
def test_groups_that_differ_only_in_spelling_do_not_pass(ours, theirs):
    train, test = {"t": ["a", "b"], "g": [ours, "8"]}, {"t": ["c", "d"], "g": [theirs, "9"]}
    report = check_overlap(train, test, text="t", group="g")
    assert (report.status, rules(report)) == ("incomplete", [("look-alike-ids", "warning")])
    assert report.findings[0].evidence["ids"] == [[ours, theirs]]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("1.1", "1.10"), ("-1", "1"), ("1-23", "12-3"), ("10", "100"), ("A+", "A")]
)
def test_other_groups_pass(ours, theirs):
    report = check_overlap(
        {"t": ["a"], "g": [ours]}, {"t": ["b"], "g": [theirs]}, text="t", group="g"
    )
    assert (report.status, report.findings) == ("pass", [])


def test_empty_text_never_matches_and_is_counted():
    report = texts(["", None, "a"], [" ", "b"])
    assert (report.status, report.pairs[0].exact) == ("pass", 0)
    assert [split.empty for split in report.splits] == [2, 1]
    assert "2 of the 3 rows of train" in report.summary()


@pytest.mark.parametrize(("train", "test"), [([""], ["a"]), (["a"], [None])])
def test_a_side_without_any_text_is_incomplete(train, test):
    report = texts(train, test, contained=True)
    assert (report.status, report.pairs[0].exact) == ("incomplete", None)


def test_the_other_normalisations():
    train, test = ["Hello!", "order 12 注文", "日本"], ["hello", "order 12 取消", "中国", "Hello!"]
    assert texts(train, test, normalize="none").pairs[0].exact == 1
    lossy = texts(train, test, normalize="ascii")
    assert lossy.pairs[0].exact == 3
    assert [it.count for it in lossy.warnings if it.rule == "text-discarded"] == [2, 2]
    assert rules(texts(["a — b"], ["c"], normalize="ascii")) == []


def test_several_text_columns_must_all_be_equal():
    train = {"q": ["a b", "x"], "a": ["c", "y"]}
    report = check_overlap(train, {"a": ["b c", "Y", "z"], "q": ["a", "X", "x"]}, text=["q", "a"])
    assert [(it.kind, it.test.row) for it in report.matches] == [("exact", 1), ("near", 0)]


def test_whole_rows_are_compared_less_the_id_and_numbers_keep_their_sign():
    train = {"id": [1, 2, 3], "x": ["1.50", "-2.5", "1e3"], "y": ["A", "b", "c"]}
    test = {"y": ["a", "b", "c"], "X": [1.5, 2.5, 1000], "id": [4, 5, 6]}
    report = check_overlap(train, test, id="id", near=None)
    assert [(it.train.id, it.test.id) for it in report.matches] == [("1", "4"), ("3", "6")]
    without = check_overlap(train, test, near=None)
    assert without.pairs[0].exact == 0
    assert "give --id id" in without.summary()


def test_a_column_on_one_side_only_is_listed_as_skipped():
    report = check_overlap({"x": ["a"], "target": [1]}, {"x": ["a"]})
    assert report.pairs[0].exact == 1
    assert "'target' of train" in report.skipped[0].reason


def test_near_copies_warn_and_near_includes_exact():
    train, test = [SENTENCE, "other"], [SENTENCE + " too", "Other", "unrelated"]
    report = texts(train, test)
    assert rules(report) == [("exact-copy", "error"), ("near-copy", "warning")]
    assert (report.pairs[0].exact, report.pairs[0].near) == (1, 2)
    assert texts(train[:1], test).status == "pass"
    assert texts(train, test, near=0.99).pairs[0].near == 1
    assert texts(train, test, near=None).pairs[0].near is None


@pytest.mark.parametrize("seed", range(6))
def test_every_pair_is_written_in_the_same_order_on_any_number_of_threads(
    kernel, folder, monkeypatch, seed
):
    monkeypatch.setattr(stream, "BATCH_ROWS", 3)
    monkeypatch.setattr("caulk.overlap.texts._HITS_AT_ONCE", 2)
    train, test = brute.related_texts(seed)
    train, test = ([it.replace("😀", "c") for it in side] for side in (train, test))
    reports = [
        texts(
            train,
            test,
            near=0.5,
            contained=False,
            discount_template=False,
            jobs=it,
            matches=f"{it}.jsonl",
        )
        for it in (1, 4)
    ]
    assert reports[0].to_dict() == reports[1].to_dict()
    assert (folder / "1.jsonl").read_bytes() == (folder / "4.jsonl").read_bytes()
    with open("1.jsonl", encoding="utf-8") as file:
        written = [
            (it["train_row"], it["test_row"], it["similarity"]) for it in map(json.loads, file)
        ]
    sides = ([brute.normalised(it) or it.strip() for it in side] for side in (train, test))
    expected = brute.near(*sides, 0.5)
    assert sorted(written) == sorted((row, key, round(it, 6)) for row, key, it in expected)
    (pair,) = reports[0].pairs
    assert pair.near == len({key for _, key, _ in expected})
    assert sum(it["pairs"] for it in pair.histogram) == len(expected)


def test_the_report_stays_small_however_many_pairs_match():
    train = [f"{SENTENCE} {at}" for at in range(300)]
    report = texts(train, [f"{SENTENCE} {at}" for at in range(300, 1300)], discount_template=False)
    assert report.pairs[0].matching_pairs == {"exact": 0, "near": 300_000, "contained": 0}
    assert (len(report.matches), report.matches_total) == (200, 1000)
    assert report.to_dict()["figures"]["matches_capped"]


def test_a_text_inside_a_document_is_found_and_shown(kernel):
    page = "Menu | Home -- About. " * 300 + SENTENCE.upper() + "! Footer text. " * 300
    train, test = {"page": [page]}, {"question": [SENTENCE, "Home", SENTENCE + " or April"]}
    options = {"text": "question", "train_text": "page"}
    assert check_overlap(train, test, contained=False, **options).pairs[0].contained is None
    report = check_overlap(train, test, **options)
    assert rules(report) == [("contained-text", "error")]
    assert SENTENCE.upper() in report.matches[0].train.excerpt
    assert "1 row of test with fewer than 20 characters" in report.summary()


@pytest.mark.parametrize(
    ("text", "document", "inside"),
    [
        ("the total comes to 12", "the total comes to 125", False),
        ("the total comes to 12", "the total comes to 125 or the total comes to 12.", True),
        ("草地の上で牛と男性が立っている", "写真では草地の上で牛と男性が立っているようです", True),
    ],
)
def test_a_contained_text_does_not_end_inside_a_word(kernel, text, document, inside):
    report = texts([document], [text], contained=True, near=None)
    assert rules(report) == [("contained-text", "warning")] * inside


def test_groups_are_sorted_counted_and_missing_ones_warn():
    train = {"text": list("abcdef"), "site": ["b", "b", "a ", "007", None, "NA"], "ward": [1.0] * 6}
    test = {"text": list("ghijk"), "site": ["a", "b", "7", "", "NA"], "ward": ["1", *"2222"]}
    report = check_overlap(train, test, text="text", group=["site", "ward"])
    assert report.pairs[0].shared_groups == 4
    assert [tuple(it.values()) for it in report.errors[0].evidence["groups"]] == [
        ("NA", 1, 1),
        ("a", 1, 1),
        ("b", 2, 1),
    ]
    assert [(it.rule, it.count) for it in report.warnings] == [
        ("look-alike-ids", 1),
        ("missing-group", 1),
        ("missing-group", 1),
    ]


def test_a_group_column_without_values_is_not_counted_as_checked():
    report = check_overlap({"t": ["a"], "g": [None]}, {"t": ["b"], "g": ["x"]}, text="t", group="g")
    assert "shared-group" not in report.checked
    assert report.pairs[0].shared_groups is None


def test_copies_whose_labels_conflict_are_counted():
    train = {"text": ["a", "b", "b", "c", SENTENCE], "y": ["1.0", "1", "0", "", "other"]}
    test = {"text": ["a", "a", "b", "c", SENTENCE + " too"], "y": [1, 0, 1, 1, 1]}
    report = check_overlap(train, test, text="text", label="y")
    assert report.pairs[0].label_conflicts == 3
    assert (report.warnings[-1].evidence["exact"], report.warnings[-1].evidence["near"]) == (2, 1)


def test_every_earlier_split_meets_every_later_one_whatever_its_library():
    train = pd.DataFrame({"text": ["a", "b", "c"]})
    val, test = pl.DataFrame({"text": ["a", "d"]}), pa.table({"text": ["b", "c", "d", "e"]})
    report = check_overlap(train, val, test, text="text")
    assert [(it.train, it.test, it.train_rows, it.test_rows, it.exact) for it in report.pairs] == [
        ("train", "val", 3, 2, 1),
        ("train", "test", 3, 4, 2),
        ("val", "test", 2, 4, 1),
    ]
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()
    json.dumps(report.replace(fail_on="never").to_dict(), allow_nan=False)


def test_formulas_stay_text_in_the_csv_of_matches(folder):
    cells = ["=1+1", "+1", "-2", "@SUM(A1)", "  =cmd", "a;=b"]
    data = {"id": ["=" + it for it in cells], "text": cells}
    for name in ("m.csv", "m.jsonl"):
        check_overlap(data, data, text="text", id="id", matches=name, normalize="none")
    with open("m.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["test_excerpt"] for row in rows] == [*("'" + it for it in cells[:-1]), "a;=b"]
    assert all(row["train_id"].startswith("'=") for row in rows)
    with open("m.jsonl") as file:
        assert [json.loads(line)["test_excerpt"] for line in file] == cells


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"near": 80}, "at most 1"),
        ({"near": 0}, "above 0"),
        ({"near": float("nan")}, "above 0"),
        ({"normalize": "asci"}, "did you mean 'ascii'"),
        ({"group": "txet"}, "group column 'txet' is not in train"),
        ({"matches": "m.xlsx"}, ".csv or .jsonl"),
        ({"master": "local"}, "--engine spark"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        texts(["a"], ["b"], **options)


@pytest.mark.parametrize(
    "kernel", ["c", pytest.param("python", marks=pytest.mark.heavy)], indirect=True
)
@pytest.mark.parametrize(
    ("train", "test", "column", "counts"),
    [
        ("banking77/train.csv", "banking77/test.csv", "text", (25, 151)),
        ("jsts/train-v1.3.json", "jsts/test-v1.3.json", "sentence1", (81, 89)),
        ("gsm8k/train.jsonl", "gsm8k/test.jsonl", "question", (0, 0)),
    ],
)
def test_public_data_sets_give_the_counts_of_a_brute_force(
    shared_data, kernel, train, test, column, counts
):
    report = check_overlap(shared_data / "text" / train, shared_data / "text" / test, text=column)
    assert (report.pairs[0].exact, report.pairs[0].near) == counts
    assert report.settings["template"] is None


@pytest.mark.parametrize("normalize", ["unicode", "ascii", "none"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_copies_alone_are_those_that_the_full_search_finds(normalize, columns):
    cells = [
        "Fine day",
        "fine, DAY",
        "ﬁne day",
        "day fine",
        "1 + 2",
        "1 - 2",
        "café",
        "caf",
        "?",
        "",
    ]
    rows = [{"a": a, "b": b, "y": a[:1]} for a in cells for b in cells]
    options = {"text": columns, "label": "y", "normalize": normalize, "contained": False}
    for step in (7, 23, 31):
        quick, full = (
            check_overlap(rows, rows[::step], near=it, **options).to_dict() for it in (None, 0.99)
        )
        assert quick["figures"]["splits"] == full["figures"]["splits"]
        ours, theirs = (
            [it for it in report["findings"] if it["rule"] == "exact-copy"]
            for report in (quick, full)
        )
        assert ours == theirs != []
