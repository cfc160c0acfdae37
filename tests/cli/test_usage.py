"""The slips of a new user each get one message, with the way out."""

import re
import sys

import pytest

from caulk.cli import COMMANDS, lookahead
from tests.render.samples import HONEST


@pytest.mark.parametrize(
    ("line", "error", "hint"),
    [
        ("train.py", "there is no command named 'train.py'", "write: caulk run train.py"),
        ("sh -c ls", "there is no command named 'sh'", "write: caulk exec sh -c ls"),
        ("all.sh 3", "there is no command named 'all.sh'", "write: caulk exec sh all.sh 3"),
        ("run sh a.sh", "sh is a command, and not a Python script", "caulk exec sh a.sh"),
        ("run a.sh", "a.sh is a command, and not a Python script", "caulk exec sh a.sh"),
        ("run --keep-parallel a.py", "caulk run has no option --keep-parallel", "leave it out"),
        ("exec", "missing argument 'COMMAND...'", "see caulk exec --help"),
        ("overlpa a b", "there is no command named 'overlpa'", "did you mean 'overlap'?"),
        ("xyz", "there is no command named 'xyz'", "see caulk --help"),
        ("--report r.json run a.py", "caulk has no option --report", "go after the command"),
        ("run --reprot r.json a.py", "caulk run has no option --reprot", "mean '--report'?"),
        ("run --hand-ovre r a.py", "caulk run has no option --hand-ovre", "see caulk run --help"),
        ("split a.csv --text a", "caulk split has no option --text", "an option of overlap"),
        ("explain --report r.md", "caulk explain has no option --report", "an option of run"),
        ("run", "missing argument 'SCRIPT'", "see caulk run --help"),
        ("run python3 a.py -n 1", "caulk run takes the place of python", "caulk run a.py -n 1"),
        ("split a.csv b.csv", "unexpected extra argument (b.csv)", "caulk overlap compares"),
        ("check a.py", "there are no checks to run", "[tool.caulk]"),
        ("explain xyz", "there is no rule named 'xyz'", "run: caulk explain"),
    ],
)
def test_a_slip_is_named_with_the_way_out(line, error, hint, project):
    assert project.caulk(*line.split()) == 2
    first, second = project.err.splitlines()
    assert first == f"error: {error}"
    assert hint in second


def test_a_missing_extra_is_one_line_with_the_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert project.caulk("split", "train.csv", "--plot", "a.png") == 2
    assert project.err == "error: --plot needs matplotlib; run: pip install matplotlib\n"


def test_our_option_after_the_script_is_noted_unless_the_script_names_it(project, caulk_command):
    project.write("train.py", HONEST + "\nOWN = '--time'\n")
    done = caulk_command("run", "train.py", "--report=r.json", "--time", "3", "--epochs", "2")
    assert done.returncode == 0
    assert "note: --report went to the script; caulk's own options go before" in done.stderr


def test_our_option_after_a_command_is_noted_unless_its_script_names_it(project, caulk_command):
    project.write("all.sh", "# takes --fail-on\n")
    done = caulk_command("exec", "sh", "all.sh", "--report", "r.json", "--fail-on=x", "--debug")
    assert "note: --report went to the command; caulk's own options go before" in done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_colour_and_debug_and_one_word_for_a_column(name, project):
    assert project.caulk(name, "--help") == 0
    flags = set(re.findall(r"^  (--[a-z-]+)", project.out, re.M))
    assert {"--color", "--debug"} <= flags
    assert ({"--report", "--fail-on"} <= flags) == (name != "explain")
    assert not re.search(r"COLUMN|RANGE", project.out)


def test_overlap_shows_progress_when_asked(project):
    for flags, is_shown in (([], False), (["--progress"], True)):
        assert project.caulk("overlap", "train.csv", "new.csv", *flags) == 0
        assert ("100%" in project.err) == is_shown


@pytest.mark.parametrize("flag", ["--by", "--delay"])
def test_the_delay_of_lookahead_has_two_names(flag):
    words = ["f.py:build", "--source", "a=a.csv", flag, "12h"]
    assert lookahead.command.make_context("lookahead", words).params["by"] == "12h"
