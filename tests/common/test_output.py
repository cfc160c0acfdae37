import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from caulk import Finding, InputError, Location, Report, Skipped, Waiver
from caulk.core.files import check_output, replacing, write_text
from caulk.core.report import Section
from caulk.render import terminal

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


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("r.txt", "cannot tell the report format"),
        ("no/r.json", "does not exist"),
        (".git", "folder"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_first(name, message, project):
    assert project.caulk(*COPIES, "--report", name) == 2
    assert message in project.err
    assert not project.out


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_report_is_never_written_over_an_input(link, project):
    project.write("rows.json", '[{"text": "one"}]')
    if link:
        link("rows.json", "other.json")
    name = "other.json" if link else "./rows.json"
    assert project.caulk("overlap", "rows.json", "test.csv", "--report", name) == 2
    assert "is an input" in project.err
    assert Path("rows.json").read_text() == '[{"text": "one"}]'


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    file = tmp_path / "r.json"
    file.write_text("old")

    def interrupted():
        with replacing(file) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], "old")
    with pytest.raises(InputError, match="cannot write"):
        write_text(tmp_path / "gone" / "r.json", "new")


def test_a_private_file_stays_private(tmp_path):
    (file := tmp_path / "r.json").touch(0o600)
    write_text(file, "new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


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


def test_any_failure_to_write_names_the_file(tmp_path):
    refused = pytest.raises(InputError, match=r"cannot write .*out\.png: Is a directory")
    with refused, replacing(tmp_path / "out.png"):
        tmp_path.write_text("")
    with pytest.raises(InputError, match="cannot write"):
        write_text(check_output(tmp_path / ("long" * 100)), "")
