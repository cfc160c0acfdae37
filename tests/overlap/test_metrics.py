import numpy as np
import pytest
from scipy import stats

from caulk.overlap import check_overlap

TRAIN = "t\na\nb\n"


def test_accuracy_is_given_with_and_without_the_matches(run):
    test = "id,t,y,p\n1,a,1,1.0\n2,B,true,1\n3,c,0,1\n4,d,0,0\n5,e,1,\n6,f,,1\n"
    code, figures, text = run("a.csv b.csv --id id --label y --predictions p", a=TRAIN, b=test)
    (metric,) = figures["metrics"]
    parts = [(metric[it]["rows"], metric[it]["value"]) for it in ("all", "matched", "unmatched")]
    assert (code, parts) == (1, [(5, 3 / 5), (2, 1), (3, 1 / 3)])
    interval = stats.binomtest(1, 3).proportion_ci(method="wilson")
    assert (metric["unmatched"]["low"], metric["unmatched"]["high"]) == pytest.approx(interval)
    assert "without a match:  0.333 (0.061 to 0.792), 3 rows" in text
    assert "1 row of b.csv: no label" in text
    assert figures["settings"]["text"] == ["t"]


@pytest.mark.parametrize("rows", [2, 3, 5, 6, 8, 30, 500])
def test_a_score_gets_students_interval(rows):
    values = np.random.default_rng(rows).normal(size=rows)
    test = {"t": ["a", *map(str, range(rows))], "f1": [9, *values]}
    (metric,) = check_overlap({"t": ["a"]}, test, text="t", score="f1").metrics
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (metric.unmatched.low, metric.unmatched.high) == pytest.approx(expected, rel=2e-3)
    assert (metric.matched.rows, metric.matched.value, metric.matched.low) == (1, 9, None)


def test_a_row_is_matched_by_any_earlier_split_or_by_its_group(run):
    content = (
        "t;g;part;ok\na;1;train;\nb;2;val;\na;3;test;true\nb;4;test;1\nc;1;test;0,5\nd;5;test;0"
    )
    _, figures, _ = run("all.csv --split part --text t --group g --score ok", all=content)
    (metric,) = figures["metrics"]
    assert (metric["matched"]["value"], metric["unmatched"]["rows"]) == (2.5 / 3, 1)


def test_a_few_rows_may_all_be_wrong():
    test = {"t": ["b"], "y": ["cat"], "p": ["dog"]}
    (metric,) = check_overlap({"t": ["a"]}, test, label="y", predictions="p").metrics
    assert metric.all.value == 0


def test_without_matches_their_figure_is_not_zero():
    (metric,) = check_overlap({"t": ["a"]}, {"t": ["b"], "s": [1]}, score="s").metrics
    assert (metric.matched.rows, metric.matched.value) == (0, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--predictions p", "add --label"),
        ("--predictions p --label y", "no prediction in b.csv is one of its labels"),
        ("--predictions q --label y", "predictions column 'q' is not in b.csv"),
        ("--predictions p --label z", "label column 'z' is not in b.csv"),
        ("--predictions none --label y", "both a label and a prediction"),
        ("--score y", "b.csv, row 2"),
        ("--score loss", "b.csv, row 2"),
        ("--score none", "no row of b.csv has a score"),
    ],
)
def test_results_that_cannot_be_scored_are_refused(run, options, message):
    test = "t,y,p,none,loss\na,cat,0.9,,inf\n"
    code, _, text = run(f"a.csv b.csv --text t {options}", a=TRAIN, b=test)
    assert (code, message in text) == (2, True), text


def test_the_id_may_be_on_one_side_only_but_not_on_none(run):
    _, figures, _ = run("a.csv b.csv --text t --id id", a="id,t\nx,a\n", b=TRAIN)
    assert [figures["matches"][0][it]["id"] for it in ("train", "test")] == ["x", None]
    assert "id column 'key' is not in a.csv" in run("a.csv b.csv --text t --id key")[2]
