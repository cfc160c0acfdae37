import html.parser
import importlib.util
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from caulk import Finding, Location, Report
from caulk.cli import invoke
from caulk.core.plaintext import printable
from caulk.overlap import check_overlap
from caulk.project.process import run_check
from caulk.render import render
from caulk.render.html import fragment
from caulk.render.html.matches import differences
from caulk.render.html.page import view
from caulk.splits import audit_split
from tests.render.samples import HONEST, MARKUP
from tests.trace.processes import notebook


class Parsed(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(re.sub(r"<style>.*?</style>", "", page, flags=re.S))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def marked(report):
    listings = view(report).sources
    return {line.number: list(line.roles) for it in listings for line in it.lines if line.roles}


def at(file, line, code, cell=None):
    finding = Finding(
        "fit-on-test", "error", "m", locations=[Location("cause", file, line, cell, code)]
    )
    return Report(check="run", findings=[finding], checked=["fit-on-test"])


def test_users_text_stays_text(report):
    page = render(report, "html")
    parsed = Parsed(page)
    assert not {"img", "script", "a", "iframe"} & set(parsed.tags)
    assert "<img src=x></style>&amp;{{7*7}}" in parsed.text
    assert not re.search("[\x1b\u202e]", page)


def test_the_page_opens_with_the_verdict_and_the_findings_and_then_the_scores(sample):
    text = " ".join(Parsed(fragment(sample("run"))).text.split())
    assert text.startswith(
        "caulk run train.py fail The scored rows leaked into the model 1 error Findings error["
    )
    assert re.search(r"Help: .* Do not quote 0\.\d+ leaked accuracy train.py:9 30 rows", text)


def test_a_card_is_a_number_with_the_users_name_for_it_as_text(tmp_path):
    matrix = """
from sklearn.metrics import confusion_matrix
print(confusion_matrix(y_test, X_test @ w > 0))
print(np.mean((X_test @ w > 0) != y_test))
"""
    label = "hits <img src=x> *[a](b)* | &amp;x"
    (tmp_path / "train.py").write_text(HONEST.replace("accuracy", label) + matrix)
    report = run_check(["run", "train.py"], tmp_path).report
    assert len(report.figures()["scores"]) == 3
    assert [card.name for card in view(report).quotable] == [label, matrix.splitlines()[-1]]
    as_markdown = MarkdownIt("commonmark").enable("table").render(render(report, "markdown"))
    for page in (fragment(report), as_markdown):
        assert label in Parsed(page).text
        assert not {"img", "a", "em"} & set(Parsed(page).tags)


def test_a_leak_that_does_not_fail_is_still_called_one(sample):
    page = view(sample("run").replace(fail_on="never"))
    assert (page.report.status, page.quotable) == ("pass", [])
    assert page.verdict == "The scored rows leaked into the model"
    assert not view(sample("guard").replace(fail_on="never")).quotable


def test_a_run_has_its_lines_marked_and_its_path_drawn(sample):
    lines = marked(sample("run"))
    assert [lines[number][0] for number in (6, 7, 9)] == ["cause", "split", "score"]
    (path,) = view(sample("run")).paths
    steps = [(step.role, step.after_leak) for step in path if step.role != "source"]
    assert steps == [("cause", False), ("split", True), ("score", True)]
    assert path[0].role == "source"


@pytest.mark.parametrize(
    "role", ["cause", "caller", "training", "split", "windows", "fit", "score", "report"]
)
def test_a_line_is_marked_whatever_its_part_in_the_finding(role):
    place = Location(role, "gone.py", 2, code="cut(X)")
    finding = Finding("test-in-train", "error", "m", locations=[place])
    assert marked(Report(check="run", findings=[finding])) == {2: [role]}


def test_a_file_that_has_changed_or_gone_shows_only_the_recorded_line(tmp_path):
    (tmp_path / "changed.py").write_text("import a\nimport b\nimport c\n")
    for name in ("changed.py", "gone.py"):
        (listing,) = view(at(str(tmp_path / name), 2, "s.fit(X)")).sources
        assert [(it.number, it.spans) for it in listing.lines] == [(2, [("", "s.fit(X)")])]


def test_lines_are_counted_as_python_counts_them(tmp_path):
    source = '# coding: latin-1\r\n"""é\x0cin\r\nif"""\r\ns.fit(X)\r\n'
    (tmp_path / "a.py").write_bytes(source.encode("latin-1"))
    (listing,) = view(at(str(tmp_path / "a.py"), 4, "s.fit(X)")).sources
    assert [line.spans[-1] for line in listing.lines[2:]] == [("string", 'if"""'), ("", "s.fit(X)")]


def test_a_notebooks_cell_is_shown(tmp_path):
    (tmp_path / "a.ipynb").write_text(notebook("# x", "a\nfit()"))
    (listing,) = view(at(str(tmp_path / "a.ipynb"), 2, "fit()", cell=2)).sources
    assert listing.name.endswith("a.ipynb, cell 2")
    assert [list(line.roles) for line in listing.lines] == [[], ["cause"]]


def test_timelines_show_where_the_sides_overlap(sample):
    lanes = view(sample("split")).chart.lanes
    assert [bool(lane.shapes["overlap"]) for lane in lanes] == [True, True, False, False]
    # Simulated seconds 3000 to 3600, of 0 to 5000.
    assert view(sample("clock")).chart.lanes[0].shapes["overlap"].startswith("M600.0 2h120.0")


def test_one_shared_sample_in_a_billion_is_drawn():
    report = audit_split([0], [1], sample_range=[(0, 10**9), (10**9 - 1, 10**9 + 5)])
    assert view(report).chart.lanes[0].shapes["overlap"] == "M998.0 2h2.0v1h-2.0z"


def test_datetimes_are_labelled_as_dates():
    import numpy as np

    days = np.array([["1960-01-01", "1960-01-03"], ["1960-01-02", "1960-01-04"]], "datetime64[s]")
    assert view(audit_split([0], [1], sample_range=days)).chart.lanes[0].first[:10] == "1960-01-01"


def test_pairs_have_their_differences_marked(sample):
    assert re.findall("<mark>(.*?)</mark>", render(sample("overlap"), "html"))[-2:] == [
        "Anna",
        "Ben",
    ]


@pytest.mark.parametrize(
    ("a", "b", "changed"), [("今天天气很好", "今天天气不好", "很"), ("मैं दिन में", "मैं दान में", "दिन")]
)
def test_differences_suit_the_script(a, b, changed):
    assert [text for differs, text in differences(a, b)[0] if differs] == [changed]


@given(st.text(max_size=40), st.text(max_size=40))
def test_marking_differences_loses_no_text(a, b):
    left, right = differences(a, b)
    assert ["".join(text for _, text in side) for side in (left, right)] == [a, b]
    assert [t for differs, t in left if not differs] == [t for differs, t in right if not differs]


def test_the_page_stays_small_with_100_000_matches():
    texts = [f"message number {n} of the corpus" for n in range(100_000)]
    report = check_overlap({"text": texts}, {"text": texts}, text="text", near=None)
    page = render(report, "html")
    assert len(page) < 150_000
    assert "a sample of 100 from 100,000 rows" in page
    assert "1.00: 100,000 exact" in page


def test_lookahead_shows_the_matrix_and_each_reach(sample):
    bars = [(bar.feature, bar.text, bar.width) for bar in view(sample("features")).reaches]
    assert bars == [("smooth", "6 hours", 100), (MARKUP, "2 hours", 33.33)]
    text = Parsed(render(sample("features"), "html")).text
    assert "lagread" in text
    assert printable(MARKUP) + "future" in text


def test_jupyter_shows_the_same_report(report):
    from IPython.core.formatters import DisplayFormatter

    shown, _ = DisplayFormatter().format(report)
    assert shown["text/html"] in render(report, "html")
    assert shown["text/plain"] == report.summary()


def test_the_style_reaches_nothing_outside_the_report():
    style = re.search("<style>(.*?)</style>", fragment(Report(check="run")), re.S)[1]
    selectors = re.findall(r"([^{}]+)\{", re.sub(r"\([^()]*\)", "", style))
    own = [it for group in selectors if "@media" not in group for it in group.split(",")]
    assert own
    assert all(".caulk" in selector for selector in own)


@pytest.fixture
def no_jinja2(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert importlib.util.find_spec("jinja2") is None


def test_without_jinja2_jupyter_shows_text(no_jinja2):
    from IPython.core.formatters import DisplayFormatter

    report = at("a.py", 1, "x")
    assert DisplayFormatter().format(report)[0] == {"text/plain": report.summary()}


def test_a_missing_jinja2_is_reported_before_the_script_runs(
    no_jinja2, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text("open('ran', 'w')")
    assert invoke(["run", "--report", "r.html", "train.py"]) == 2
    assert "pip install jinja2" in capsys.readouterr().err
    assert not Path("ran").exists()
