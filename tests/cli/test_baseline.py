import json
import os
import sys
from pathlib import Path

import pytest

from caulk import Finding, Location, Report
from caulk.core.files import BASELINE, OutputFile
from caulk.core.findings import column_evidence
from caulk.project import baseline
from caulk.project.report import Part
from tests.cli.test_check import COPIES
from tests.render.samples import HONEST, LEAKY

KNOWN = ("--baseline", "known.json")
ACCEPT = (*KNOWN, "--update-baseline")
CUT = """\
import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
rng = np.random.default_rng(0)
X, y = rng.normal(size=(1200, 12)), rng.integers(0, 2, 1200)
step, end = {}, {}
X = step.fit_transform(X, y)
print(DecisionTreeClassifier().fit(X[:end], y[:end]).score(X[1000:], y[1000:]))
"""


def leak(code="s.fit(X, 'a b')", line=3, file="a.py", severity="error", cell=None, **evidence):
    place = Location("cause", file, line, cell, code)
    return Finding("fit-on-test", severity, f"at {place}", "", line, [place], evidence)


def part(*findings, incomplete=None):
    report = Report(check="run", findings=findings, checked=["x"], incomplete=incomplete)
    return [Part("run a.py", [], report)]


def new(before, after):
    (judged,), _ = baseline.apply(baseline.updated([], part(*before)), part(*after), "known.json")
    return judged.report.findings


def test_an_old_leak_is_accepted_wherever_it_moves_and_a_new_one_fails(project):
    project.write("train.py", LEAKY)
    project.lists("run train.py")
    code, report = project.check(*ACCEPT)
    assert (code, report["findings"], len(report["waived"])) == (0, [], 1)
    assert "were written to known.json" in project.err
    stored = Path("known.json").read_bytes()

    project.write("train.py", "# A header.\n\n" + LEAKY.replace("X - X.", "X-X."))
    project.lists("run train.py --epochs 2")
    code, report = project.check(*KNOWN)
    assert (code, report["waived"][0]["location"]["line"]) == (0, 8)
    assert "No score is safe to quote" in project.err

    project.write("train.py", LEAKY.replace("\nX_train,", "\nX = X / X.std(axis=0)\nX_train,"))
    code, report = project.check(*KNOWN)
    assert (code, [it["locations"][0]["line"] for it in report["findings"]]) == (1, [7])
    assert Path("known.json").read_bytes() == stored

    project.write("train.py", HONEST)
    assert project.check(*KNOWN)[0] == 0
    assert "no longer found: 1" in project.err
    assert project.check(*KNOWN, "--update-baseline")[0] == 0
    assert json.loads(Path("known.json").read_text())["findings"] == []


def test_more_copies_than_were_accepted_fail(project):
    project.lists(COPIES)
    assert project.check(*ACCEPT)[0] == 0
    project.write("test.csv", "text\nnothing like those\nthe first message\n")
    assert project.check(*KNOWN)[0] == 0
    project.write("test.csv", "text\nanother one entirely\nthe first message\n")
    assert project.check(*KNOWN)[0] == 1
    assert "known.json accepts 1 case, and there are 2" in project.err


@pytest.mark.parametrize(
    "after",
    [leak(line=90), leak(cell=7), leak('\ts.fit( X,"a b" )  # why'), leak(severity="warning")],
)
def test_these_are_the_same_finding(after):
    assert not new([leak()], [after])


@pytest.mark.parametrize(
    "after",
    [leak("s.fit(Z, 'a b')"), leak("s.fit(X, 'ab')"), leak(file="b.py"), leak(feature="other")],
)
def test_these_are_new(after):
    assert new([leak()], [after]) == [after]


def test_one_entry_accepts_one_finding():
    assert len(new([leak()], [leak(), leak(line=9)])) == 1


def test_a_warning_that_became_an_error_is_new():
    (finding,) = new([leak(severity="warning")], [leak()])
    assert finding.evidence["notes"] == ["known.json accepts this only as a warning"]


def test_a_check_that_stopped_early_keeps_its_entries_and_stays_incomplete():
    entries, stopped = baseline.updated([], part(leak())), part(incomplete="it raised")
    assert baseline.updated(entries, stopped) == entries
    (judged,), gone = baseline.apply(entries, stopped, "known.json")
    assert (judged.report.status, gone) == ("incomplete", 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_that_windows_saved_again_reads_the_same(encoding, tmp_path):
    entries, file = baseline.updated([], part(leak("fit('é')"))), tmp_path / "known.json"
    baseline.write(OutputFile(file, BASELINE), entries)
    file.write_text(file.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert baseline.read(file, "known.json") == entries
    baseline.write(OutputFile(file, BASELINE), [])
    assert baseline.read(file, "known.json") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "merge conflict"),
        ("", "not JSON"),
        ('{"schema": 1, "findings": []}', "not a caulk baseline"),
        ('{"format": "caulk-baseline", "version": 3}', "upgrade caulk"),
        (
            '{"format": "caulk-baseline", "version": 1, "findings": [{}]}',
            "1 in known.json has no check",
        ),
    ],
)
def test_a_file_that_is_no_baseline_is_refused_and_kept(text, message, project):
    project.lists(COPIES)
    project.write("known.json", text)
    assert project.caulk("check", *KNOWN, "--update-baseline") == 2
    assert message in project.err
    assert Path("known.json").read_text() == text


@pytest.mark.parametrize("arguments", [(), KNOWN])
def test_a_missing_baseline_is_not_made_unasked(arguments, project):
    project.lists(COPIES, more='[tool.caulk.check]\nbaseline = "known.json"\n')
    assert project.caulk("check", *arguments) == 2
    assert "--update-baseline" in project.err
    assert not os.path.exists("known.json")


def test_a_baseline_that_is_sought_from_a_subfolder_is_pointed_to(project, monkeypatch):
    project.lists(COPIES)
    assert project.caulk("check", *ACCEPT) == 0
    os.mkdir("sub")
    monkeypatch.chdir("sub")
    assert project.caulk("check", *KNOWN) == 2
    assert f"did you mean {os.path.join('..', 'known.json')}?" in project.err
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        (("Normalizer()", 1002), ("Normalizer()", 1160), "2 leaked rows, and there are 160"),
        (("StandardScaler()", 1000), ("SelectKBest()", 1000), "this only without the labels"),
        (
            ("StandardScaler()", 1000),
            ("MinMaxScaler()", 1000),
            "this for StandardScaler, not for MinMaxScaler",
        ),
    ],
)
def test_a_leak_that_gets_worse_on_its_accepted_line_is_new(before, after, note, project):
    project.lists("run train.py")
    project.write("train.py", CUT.format(*before))
    assert project.check(*ACCEPT)[0] == 0
    project.write("train.py", CUT.format(*after))
    assert project.check(*KNOWN)[0] == 1
    assert f"known.json accepts {note}" in project.err


def test_a_feature_that_reads_further_ahead_is_new(project):
    source = (
        'AHEAD = {}\ndef build(s):\n    return s["p"].set_index("day")[["price"]].shift(-AHEAD)\n'
    )
    project.write("p.csv", "day,price\n" + "".join(f"{n},{n * n % 17}\n" for n in range(60)))
    project.lists("lookahead features.py:build --source p=p.csv:day --row-time index")
    for ahead, arguments, code in [("3", ACCEPT, 0), ("2 ", KNOWN, 0), ("9  ", KNOWN, 1)]:
        project.write("features.py", source.format(ahead))
        assert project.check(*arguments)[0] == code
    assert "accepts reading 3" in project.err


def test_a_leak_that_shrinks_stays_accepted():
    assert not new([leak(rows=160, used_labels=True)], [leak(rows=2, used_labels=False)])


@pytest.mark.parametrize(
    ("arguments", "more", "message"),
    [
        (["--update-baseline"], "", "add --baseline FILE"),
        ([*KNOWN, "--report", "known.json"], "", "the same file"),
        (KNOWN, "[tool.caulk.check]\nupdate-baseline = true", "command line only"),
    ],
)
def test_options_that_would_do_harm_are_refused(arguments, more, message, project):
    project.lists(COPIES, more=more)
    assert project.caulk("check", *arguments) == 2
    assert message in project.err


def test_a_check_that_is_run_by_name_leaves_the_others_and_their_baseline_alone(project):
    project.write("again.csv", Path("test.csv").read_text())
    project.lists(COPIES, "overlap train.csv again.csv --text text")
    assert project.check(*ACCEPT)[0] == 0
    before = Path("known.json").read_text()
    for options in (KNOWN, ACCEPT):
        code, report = project.check(*options, "overlap train.csv again.csv")
        assert code == 0
        assert [it["name"] for it in report["figures"]["parts"]] == ["overlap train.csv again.csv"]
        assert "not run: overlap train.csv test.csv" in project.err
        assert "no longer found" not in project.err
        assert Path("known.json").read_text() == before
    assert project.caulk("check", "overlap train.csv agian.csv") == 2
    assert "did you mean 'overlap train.csv again.csv'" in project.err


CONFIGURED = '[tool.caulk.check]\nbaseline = "known.json"\n'


def test_run_and_exec_agree_with_check_from_any_folder(project, caulk_command, tmp_path):
    project.write("src/train.py", LEAKY)
    project.lists("run src/train.py", more=CONFIGURED)
    before = caulk_command("run", "src/train.py")
    assert (before.returncode, "known.json does not exist" in before.stderr) == (1, True)
    assert project.check("--update-baseline")[0] == 0
    for words, folder in [
        (["run", "src/train.py", "--epochs", "1"], "."),
        (["run", "train.py"], "src"),
        (["exec", sys.executable, "src/train.py"], "."),
    ]:
        done = caulk_command(*words, cwd=tmp_path / folder)
        assert (done.returncode, "accepted in known.json" in done.stderr) == (0, True), done.stderr
    project.write("src/train.py", LEAKY.replace("70", "60"))
    grown = caulk_command("run", "src/train.py")
    assert (grown.returncode, project.check()[0]) == (1, 1)
    assert "accepts 30 leaked rows, and there are 40" in grown.stderr


def test_a_listed_check_gets_no_other_checks_findings_accepted(project, caulk_command):
    project.write("model.py", LEAKY)
    project.write("old.py", "import model")
    project.write("new.py", "import model")
    project.lists("run old.py", more=CONFIGURED)
    assert project.check("--update-baseline")[0] == 0
    project.lists("run old.py", "run new.py", more=CONFIGURED)
    codes = [caulk_command("run", script).returncode for script in ("old.py", "new.py")]
    assert (codes, project.check()[0]) == ([0, 1], 1)


def test_a_damaged_baseline_is_refused_before_the_script_runs(project, caulk_command):
    project.write("train.py", "print('trained')")
    project.write("known.json", "<<<<<<< HEAD")
    project.lists("run train.py", more=CONFIGURED)
    done = caulk_command("run", "train.py")
    assert (done.returncode, done.stdout, "is not a baseline" in done.stderr) == (2, "", True)


def test_a_leak_that_was_accepted_without_the_name_of_its_column_stays_accepted():
    assert not new([leak()], [leak(**column_evidence(["age"]))])
