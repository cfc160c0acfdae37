import json
from pathlib import Path

import pytest

from caulk import Report

COPIES = ("overlap", "train.csv", "test.csv")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[tool.caulk]\nfail_on = 'never'", "did you mean 'fail-on'?"),
        ("[tool.caulk]\nfail-on = 'warn'", "bad value for fail-on"),
        ("[tool.caulk]\nfail-on = ['error']", "takes a single value"),
        ("[tool.caulk]\nreport = true", "report must name a file"),
        ("[tool.caulk]\nversion = 2", "upgrade caulk"),
        ("[tool.caulk]\nrules = 'off'", "must be a table"),
        ("[tool.caulk]\ncheck = ['run a.py']", "is named checks"),
        ("[tool.caulk.rules]\nexact-copies = 'off'", "did you mean 'exact-copy'?"),
        ("[tool.caulk.rules]\nexact-copy = false", "is not a severity"),
        ("[tool.caulk.overlap]\ntxet = 'a'", "did you mean 'text'?"),
        ("[tool.caulk.overlap]\nnear = 'high'", "bad value for near"),
        ("[tool.caulk.overlap]\nhand-over = 'a'", "unknown key"),
        ("[tool.caulk.split]\nparadign = 'a'", "did you mean 'paradigm'?"),
        ("[tool]\ncaulk = 3", "must be a table"),
        ("[tool.caulk\n", "line 1"),
    ],
)
def test_a_mistake_is_named_with_its_file(toml, message, project):
    project.write("pyproject.toml", toml)
    assert project.caulk(*COPIES) == 2
    assert message in project.err
    assert "pyproject.toml" in project.err


def test_the_command_line_outranks_the_commands_table_which_outranks_the_top(project):
    project.write("pyproject.toml", "[tool.caulk]\nfail-on = 'never'")
    assert project.caulk(*COPIES) == 0
    project.write("pyproject.toml", "[tool.caulk]\nfail-on = 'never'\noverlap.fail-on = 'error'")
    assert project.caulk(*COPIES) == 1
    assert project.caulk(*COPIES, "--fail-on", "never") == 0


@pytest.mark.parametrize(("severity", "found", "waived"), [("warning", 1, 0), ("off", 0, 1)])
def test_a_rules_severity(severity, found, waived, project):
    project.write("pyproject.toml", f"[tool.caulk.rules]\nexact-copy = '{severity}'")
    assert project.caulk(*COPIES, "--report", "-") == 0
    report = json.loads(project.out)
    assert (len(report["findings"]), len(report["waived"])) == (found, waived)


@pytest.mark.parametrize(("toml", "model"), [("true", True), ("false", None), ("'mine'", "mine")])
def test_an_option_with_an_optional_value_is_also_a_flag(toml, model, project, monkeypatch):
    asked = []

    def check_overlap(*splits, semantic=None, **options):
        asked.append(semantic)
        return Report(check="overlap", checked=["exact-copy"])

    monkeypatch.setattr("caulk.overlap.check_overlap", check_overlap)
    project.write("pyproject.toml", f"[tool.caulk.overlap]\nsemantic = {toml}")
    assert (project.caulk(*COPIES), asked) == (0, [model])


def test_the_nearest_table_in_the_repository_counts(project, monkeypatch):
    project.write("pyproject.toml", "[tool.caulk]\nfail-on = 'never'\nreport = 'r.json'")
    project.write("sub/pyproject.toml", "[project]\ndependencies = ['caulk']")
    monkeypatch.chdir("sub")
    arguments = ("overlap", "../train.csv", "../test.csv")
    assert project.caulk(*arguments) == 0
    assert Path("../r.json").exists()
    Path(".git").mkdir()
    assert project.caulk(*arguments) == 1


@pytest.mark.parametrize(("encoding", "code"), [("utf-8-sig", 0), ("utf-16", 2)])
def test_a_file_saved_on_windows_is_read_or_refused_by_name(encoding, code, project):
    toml = "[tool.caulk]\nfail-on = 'never'\n"
    Path("pyproject.toml").write_text(toml, encoding=encoding, newline="\r\n")
    assert project.caulk(*COPIES) == code
    assert ("not UTF-8" in project.err) == bool(code)
