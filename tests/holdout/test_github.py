"""Markdown, annotations and the step summary, for any report."""

import html
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from caulk.cli.output import Output
from caulk.core.config import Config
from caulk.core.plaintext import printable
from caulk.core.report import Finding, Location, Report, Skipped, Waiver
from caulk.holdout import HoldoutReport
from caulk.render import github, markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|~&$#@!-+=.:1 aé\n\t", "<b>", "&amp;", "](x)", "```", "1. ", "http://a.b"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip)


def report_with(text):
    place = Location("cause", "a.py", 3, code=text)
    return HoldoutReport(
        findings=[Finding("fit-on-test", "error", text, "help", locations=[place])],
        skipped=[Skipped("x", text)],
        waived=[Waiver(text)],
        reported=[{"name": text, "values": [1], "location": "a.py:1", "count": 1}],
    )


@given(TEXTS)
def test_users_text_stays_text_in_markdown(text):
    def tags(page):
        return re.findall("<[^>]*>", page)

    page = PARSER.render(markdown.render(report_with(text)))
    assert tags(page) == tags(PARSER.render(markdown.render(report_with("plain"))))
    pieces = [html.unescape(piece).strip() for piece in re.split("<[^>]*>", page)]
    assert pieces.count(printable(text).strip()) >= 5


def finish(report, *reports):
    stream = io.StringIO()
    code = Output(Config(), reports, "error", "never", False).finish(report, stream)
    return code, stream.getvalue()


def commands(output):
    """The lines that a runner would obey."""
    obeyed, resume = [], None
    for line in map(str.strip, re.split("[\r\n]", output)):
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.split('::')[2]}::"
        elif line.startswith("::") or "##[" in line:
            obeyed.append(line)
    return obeyed


@pytest.fixture
def job(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return tmp_path / "summary.md"


def test_findings_become_annotations_that_text_cannot_break_out_of(job):
    place = Location("cause", "a,b:100%.py", 3)
    report = report_with("::warning::x").replace(
        findings=[
            Finding("mark-dropped", "note", "later"),
            Finding("fit-on-test", "error", "50%0A\n::add-mask::x", "fix", locations=[place]),
        ]
    )
    job.write_text("earlier\n")
    code, output = finish(report)
    assert code == 1
    assert commands(output) == [
        "::error file=sub/a%2Cb%3A100%25.py,line=3,title=caulk%3A fit-on-test"
        "::50%250A ::add-mask::x%0Ahelp: fix",
        "::notice title=caulk%3A mark-dropped::later",
    ]
    assert job.read_text().startswith("earlier\n## caulk holdout: fail\n")


def test_an_incomplete_check_is_annotated(job):
    assert commands(finish(Report(check="run"))[1]) == [
        "::error title=caulk%3A incomplete::nothing could be checked"
    ]


def test_a_notebook_is_annotated_at_the_line_of_its_file(job, tmp_path):
    book = json.dumps({"cells": [{"source": ["a = 1\n", 'fit("x")']}]}, indent=1)
    (tmp_path / "sub" / "n.ipynb").write_text(book)
    place = Location("cause", "n.ipynb", 2, 1, code='fit("x")')
    report = Report(check="run", findings=[Finding("fit-on-test", "error", "m", locations=[place])])
    assert "file=sub/n.ipynb,line=6," in commands(finish(report)[1])[0]


def test_a_summary_is_cut_to_what_github_accepts(job):
    finish(Report(check="run", skipped=[Skipped("x", "é" * 1000)] * 600))
    assert 900_000 < job.stat().st_size < 2**20
    assert "does not fit" in job.read_text(encoding="utf-8")


def test_an_unwritable_summary_is_a_warning(job):
    job.mkdir()
    code, output = finish(Report(check="run", checked=["x"]))
    assert code == 0
    assert "could not be written" in commands(output)[0]


def test_outside_a_job_only_the_file_is_written(tmp_path):
    _, output = finish(report_with("text"), str(tmp_path / "r.md"))
    assert not github.in_job()
    assert "::" not in output
    assert "| text | 1 | a.py:1 |" in (tmp_path / "r.md").read_text()
