import functools
import re

import pytest

from caulk.cli import invoke
from caulk.core.rules import all_rules
from caulk.core.rules.example import SIDES, all_examples, stored_scores
from tests.trace.harness import trace
from tools.rule_pages import DOCS, execute, pages

EXAMPLES = all_examples()
TRACED = [name for name, example in EXAMPLES.items() if not example.check]
CALLED = [
    pytest.param(name, marks=[pytest.mark.heavy] * bool(example.needs))
    for name, example in EXAMPLES.items()
    if example.check
]


@functools.cache
def executed(name, side):
    """One run gives both the printed score and the report, unless the check must download."""
    return execute(EXAMPLES[name], side, checked=not EXAMPLES[name].needs)


def test_every_rule_has_an_example_and_two_scores():
    assert set(all_rules()) == set(EXAMPLES) == set(stored_scores())


def test_the_manual_is_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in DOCS.iterdir()}
    assert written == pages(), "run: python tools/rule_pages.py"


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_score_shown_is_the_one_printed(name, side):
    printed, shown = executed(name, side)[0], stored_scores()[name][side]
    (words, value), (shown_words, shown_value) = (it.rsplit(" ", 1) for it in (printed, shown))
    assert words == shown_words
    # Other versions of scikit-learn may break a tie the other way.
    assert float(value) == pytest.approx(float(shown_value), abs=0.025)


@pytest.mark.parametrize("name", CALLED)
def test_the_wrong_side_breaks_the_rule_and_the_right_side_passes(name):
    example = EXAMPLES[name]
    wrong, right = (
        (execute(example, side, checked=True) if example.needs else executed(name, side))[1]
        for side in SIDES
    )
    assert name in [finding.rule for finding in wrong.findings], wrong
    assert (right.status, right.findings) == ("pass", []), right


@pytest.mark.parametrize("name", TRACED)
def test_caulk_run_tells_the_two_sides_apart(name, tmp_path):
    example = EXAMPLES[name]
    wrong = trace(tmp_path, example.setup, example.code("wrong"))
    assert [finding["rule"] for finding in wrong.report["findings"]] == [name], wrong.stderr
    right = trace(tmp_path, example.setup, example.code("right"))
    right.assert_honest()
    assert not right.report["findings"], right.stderr


@pytest.mark.parametrize("name", EXAMPLES)
def test_explain_gives_the_mistake_the_repair_both_scores_and_the_blind_spots(name, capsys):
    assert invoke(["explain", name]) == 0
    text, rule = re.sub(r"\s+", " ", capsys.readouterr().out), all_rules()[name]
    for part in (rule.mistake, rule.repair, rule.blind_spots, *stored_scores()[name].values()):
        assert part in text


def test_explain_alone_lists_every_rule(capsys):
    assert invoke(["explain"]) == 0
    assert set(re.findall(r"^  (\S+)", capsys.readouterr().out, re.M)) == set(all_rules())


def test_explain_lists_the_rules_of_one_check(capsys):
    assert invoke(["explain", "lookahead"]) == 0
    listed = re.findall(r"^  (\S+)", capsys.readouterr().out, re.M)
    assert listed == ["reads-future", "undeclared-source", "clock-bypassed"]


@pytest.mark.parametrize("name", [[], ["fit-on-test"]])
def test_explain_in_colour_has_the_same_text(name, capsys):
    assert invoke(["explain", *name]) == 0
    plain = capsys.readouterr().out
    assert invoke(["explain", "--color", "always", *name]) == 0
    coloured = capsys.readouterr().out
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain != coloured


@pytest.mark.parametrize("typed", ["error[fit-on-test]:", "FIT_ON_TEST", " fit-on-test"])
def test_explain_takes_a_name_as_it_is_pasted(typed, capsys):
    assert invoke(["explain", typed]) == 0
    assert capsys.readouterr().out.startswith("fit-on-test\n")


def test_explain_suggests_the_nearest_name(capsys):
    assert invoke(["explain", "fit-on-tests"]) == 2
    assert "did you mean 'fit-on-test'?" in capsys.readouterr().err
