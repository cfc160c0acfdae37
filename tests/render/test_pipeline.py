"""The picture of a pipeline, as the HTML report has it."""

import itertools
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caulk.project import stored
from caulk.project.process import run_check
from caulk.project.report import Part, join
from caulk.render import render
from caulk.render.html.layout import lay_out
from caulk.render.html.page import view
from tests.render import pipelines
from tests.render.pipelines import CENTRE, CHAIN, traced
from tests.render.test_html import Parsed


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def boxes(report):
    """The classes and the lines of each box in the SVG, by its first line."""
    (svg,) = re.findall("<svg.*?</svg>", render(report, "html"), re.S)
    found = [
        (set(group.get("class").split()), [text.text for text in group.iter("text")])
        for group in ET.fromstring(svg).findall("g[rect]")
    ]
    return {lines[0]: (classes, lines[1:]) for classes, lines in found}


def marked(report):
    return {name for name, (classes, _) in boxes(report).items() if "fail" in classes}


def words(report):
    return " ".join(Parsed(render(report, "html")).text.split())


def test_a_chain_is_marked_from_the_cause_to_the_score():
    report = traced(CHAIN)
    drawn = boxes(report)
    assert set(drawn) == {*CHAIN, "raw.npy", "features.npy", "model.npy"}
    assert set(drawn) - marked(report) == {"download.py", "raw.npy"}
    assert drawn["prepare.py"][1][-1] == "cause at line 4: fit-on-test"
    assert drawn["evaluate.py"][1][-1].startswith("leaked at line 3: ")
    text = words(report)
    assert "caulk exec sh run.sh fail The scored rows leaked into the model" in text
    assert "from the cause at prepare.py:4 to the score at evaluate.py:3." in text
    assert "By way of features.npy, train.py, model.npy." in text
    assert [it.name for it in view(report).sources] == ["download.py", "prepare.py", "evaluate.py"]
    assert text.index(" Source ") < text.index(" Scores ")
    assert boxes(join([Part("all", ["exec"], report)])) == drawn


def test_an_honest_chain_has_no_mark_but_its_clean_score():
    report = traced(pipelines.HONEST_CHAIN)
    assert (report.status, marked(report)) == ("pass", set())
    assert boxes(report)["evaluate.py"][1][-1].startswith("clean at line 3: ")


def test_only_the_leaking_arm_of_a_diamond_is_marked_and_no_later_rewrite():
    later = {"halve.py": 'np.save("model.npy", np.load("model.npy") / 2)\n'}
    report = traced({**pipelines.DIAMOND, **later})
    unmarked = {"download.py", "raw.npy", "square.py", "squared.npy", "halve.py"}
    assert set(boxes(report)) - marked(report) == unmarked


def test_a_sweep_is_folded_and_its_choice_follows_its_scores():
    report = traced(pipelines.SWEEP, pipelines.SWEEP_RUNS)
    drawn = boxes(report)
    assert marked(report) == {"train.py", "run-1.json", "pick.py"}
    assert drawn["train.py"][1][0].startswith("4 ")
    assert drawn["run-1.json"][1] == ["run-10.json", "and 2 more files"]
    assert [step.role for step in view(report).paths[0]] == ["source", "split", "cause", "score"]


def test_stages_of_earlier_runs_are_told_apart_and_their_edited_lines_are_not_shown():
    traced(CHAIN)
    Path("prepare.py").write_text("rewritten = True\n" * 9)
    report = run_check(["run", "evaluate.py"], Path.cwd()).report
    earlier = {name for name, (classes, _) in boxes(report).items() if "earlier" in classes}
    assert earlier == {"download.py", "prepare.py", "train.py"}
    assert "prepare.py 4" + CENTRE in words(report)
    assert "rewritten" not in words(report)


@pytest.mark.parametrize("function", ["centre", "outer"])
def test_a_cause_in_a_module_is_placed_only_by_a_call_from_the_stage(function):
    module = "def centre(X):\n    return X - X.mean(axis=0)\ndef outer(X):\n    return centre(X)\n"
    Path("steps.py").write_text(module)
    prepare = pipelines.PREPARE.replace(CENTRE, f"import steps; X = steps.{function}(X)")
    report = traced({**CHAIN, "prepare.py": prepare})
    assert "steps.py" in [it.name for it in view(report).sources]
    if function == "centre":
        assert boxes(report)["prepare.py"][1][-1] == "cause at steps.py:2: fit-on-test"
    else:
        assert marked(report) == {"evaluate.py"}
        assert "it is not known which stage ran steps.py" in words(report)


def test_a_single_script_has_no_picture(sample):
    assert "<svg" not in render(sample("run"), "html")


def test_names_of_scripts_and_files_stay_text(sample):
    assert sum(name.startswith("<img src=x>") for name in boxes(sample("pipeline"))) == 2


def test_a_huge_pipeline_is_cut_around_the_path():
    data = stored.dump(traced(CHAIN))
    data["figures"]["stages"][1:1] = [
        {"script": f"{n}.py", "reads": ["raw.npy"], "writes": [f"{n}.npy"], "earlier": False}
        for n in range(400)
    ]
    report = stored.load(data)
    assert (len(boxes(report)), len(marked(report))) == (80, 5)
    assert "727 more boxes" in words(report)


@given(st.data())
def test_in_any_graph_the_boxes_lie_apart_and_within_the_picture(data):
    size = st.tuples(st.integers(30, 420), st.integers(20, 110))
    sizes = data.draw(st.lists(size, min_size=2, max_size=16))
    pairs = list(itertools.permutations(range(len(sizes)), 2))
    edges = data.draw(st.lists(st.sampled_from(pairs), unique=True, max_size=30))
    layout = lay_out(sizes, edges)
    assert list(layout.arrows) == edges
    frames = [(x, y, x + w, y + h) for (x, y), (w, h) in zip(layout.corners, sizes, strict=True)]
    assert all(min(it) >= 0 and it[2] <= layout.width and it[3] <= layout.height for it in frames)
    for a, b in itertools.combinations(frames, 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
