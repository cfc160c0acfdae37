import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from caulk import Finding, Location, Report, Skipped, Waiver
from caulk.core.report import Section
from caulk.render import terminal
from tests.render.samples import LEAKY

COPIES = ("overlap", "train.csv", "test.csv")
TEXT = "df[train] [bold]x[/] :smile: \x1b[2J\x07\x9b\u202e\udc80 a\r\nb"


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Tabled(Report):
    def sections(self):
        return [Section(TEXT, ("a", "b"), [("日本語", "1"), ("e\u0301", "2"), ("c", TEXT)], [TEXT])]


def full_of(text):
    place = Location("cause", text, 1, code=text)
    finding = Finding("a-rule", "error", text, text, 1, [place, place], {"notes": [text]})
    return Tabled(
        check="run",
        findings=[finding],
        skipped=[Skipped(text, text)],
        waived=[Waiver(text, place, finding)],
        incomplete=text,
    )


@pytest.mark.parametrize(
    ("flag", "environment", "stream", "is_coloured"),
    [
        ("auto", {}, Terminal, True),
        ("auto", {}, io.StringIO, False),
        ("auto", {"FORCE_COLOR": "1"}, io.StringIO, True),
        ("auto", {"FORCE_COLOR": "1", "NO_COLOR": "1"}, Terminal, False),
        ("auto", {"NO_COLOR": ""}, Terminal, True),
        ("always", {"NO_COLOR": "1", "TERM": "dumb"}, io.StringIO, True),
        ("never", {"FORCE_COLOR": "1"}, Terminal, False),
    ],
)
def test_colour_precedence(flag, environment, stream, is_coloured, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    terminal.show(full_of("a"), shown := stream(), flag)
    assert ("\x1b[1;31m" in shown.getvalue()) == is_coloured


@pytest.mark.parametrize("color", ["always", "never"])
def test_users_text_is_not_markup_and_cannot_steer_the_terminal(color):
    terminal.show(full_of(TEXT), shown := io.StringIO(), color)
    text = re.sub(r"\x1b\[[\d;]+m", "", shown.getvalue())
    assert text == full_of(TEXT).summary() + "\n"
    assert text.count("df[train] [bold]x[/] :smile: [2J a  b") == 14
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("color", ["always", "never"])
def test_a_console_that_lacks_a_character_gets_an_escape(color):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    terminal.show(full_of("é"), stream, color)
    assert b"\\xe9" in stream.buffer.getvalue()


def test_columns_line_up_with_wide_and_combining_characters():
    assert "  日本語  1\n  e\u0301       2\n" in full_of("a").summary()


def test_a_dash_puts_json_and_nothing_else_on_standard_output(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert project.caulk(*COPIES, "--report", "-", "--report", "r.json", "--color", "always") == 1
    assert json.loads(project.out) == json.loads(Path("r.json").read_text())
    assert "exact-copy" in project.err


@pytest.mark.parametrize("more", [[], ["--report", "-"], ["--color", "always"]])
def test_a_reader_that_leaves_costs_neither_the_file_nor_the_exit_code(more, project):
    read, write = os.pipe()
    os.close(read)
    arguments = ["overlap", "train.csv", "new.csv", "--report", "r.json", *more]
    command = [sys.executable, "-m", "caulk", *arguments]
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, Path("r.json").exists()) == (0, True), done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("streams", [">/dev/full", ">&-", ">/dev/full 2>&1", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", ["overlap train.csv test.csv", "run train.py", "check"])
def test_a_full_or_closed_stream_costs_neither_the_file_nor_the_verdict(streams, command, project):
    project.write("train.py", LEAKY)
    project.lists("overlap train.csv test.csv --text text")
    project.write("test.csv", "text\nthe first message\n")
    name, _, rest = command.partition(" ")
    line = f"'{sys.executable}' -m caulk {name} --report r.json {rest} {streams}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (done.returncode, json.loads(Path("r.json").read_text())["status"]) == (1, "fail")
    assert ("No space left" in done.stderr) == (streams == ">/dev/full")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_json_that_standard_output_did_not_take_is_an_error(project):
    command = [sys.executable, "-m", "caulk", *COPIES, "--report", "-", "--report", "r.md"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, Path("r.md").exists()) == (2, True)
    assert "cannot write the report to standard output" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["nonsense"],
        ["overlap"],
        [*COPIES, "--nonsense"],
        [*COPIES, "extra\x1b[2J.csv"],
        ["split", "train.csv", "extra\x1b]0;title\x07"],
        [*COPIES, "--text", "\x1b[2Jbody"],
        ["clock", "gone.csv"],
    ],
)
def test_bad_usage_is_exit_code_2_without_a_traceback(arguments, project):
    assert project.caulk(*arguments) == 2
    assert "error: " in project.err
    assert "Traceback" not in project.err
    assert project.err.replace("\n", "").isprintable()


@pytest.mark.parametrize("debug", [[], ["--debug"]])
def test_a_fault_of_ours_shows_its_traceback_only_when_asked(debug, project, monkeypatch):
    monkeypatch.setattr("caulk.overlap.check_overlap", lambda *_, **__: 1 / 0)
    assert project.caulk(*COPIES, *debug) == 2
    assert "caulk itself failed: ZeroDivisionError" in project.err
    assert ("Traceback" in project.err) == bool(debug)
