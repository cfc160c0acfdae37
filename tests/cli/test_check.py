import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.render.samples import HONEST, LEAKY
from tests.render.test_schema import VALIDATOR

COPIES = "overlap train.csv test.csv --text text"
APART = "overlap train.csv new.csv --text text"
FEATURES = """\
def build(sources):
    return sources["prices"].set_index("day")[["price"]].shift(-1)
"""


def statuses(report):
    return {part["name"]: part["report"]["status"] for part in report["figures"]["parts"]}


def test_every_kind_of_check_goes_into_one_report(project):
    project.write("train.py", LEAKY)
    project.write("features.py", FEATURES)
    project.write("prices.csv", "day,price\n" + "".join(f"{n},{n * n % 17}\n" for n in range(60)))
    for name in ("windows.csv", "runs.csv", "run_times.csv"):
        project.write(name, (ROOT / "examples" / "splits" / name).read_text())
    project.lists(
        "run train.py --report mine.txt",
        APART,
        "caulk split windows.csv",
        ["clock", "runs.csv", "run_times.csv"],
        "lookahead features.py:build --source prices=prices.csv:day --row-time index",
    )
    files = [word for it in ("html", "md", "sarif") for word in ("--report", f"all.{it}")]
    code, report = project.check(*files)
    VALIDATOR.validate(report)
    assert (code, report["status"]) == (1, "fail")
    assert list(statuses(report)) == [
        "run train.py",
        "overlap train.csv new.csv",
        "split windows.csv",
        "clock runs.csv run_times.csv",
        "lookahead features.py:build",
    ]
    assert "incomplete" not in statuses(report).values()
    found = {finding["rule"]: finding["evidence"]["part"] for finding in report["findings"]}
    assert found["fit-on-test"] == "run train.py"
    assert found["reads-future"] == "lookahead features.py:build"
    assert "accuracy" in project.err
    assert "X = X - X.mean(axis=0)" in project.err
    assert all(finding["locations"] for finding in report["findings"])
    for name in ("all.html", "all.md", "all.sarif"):
        assert "reads-future" in Path(name).read_text(encoding="utf-8")


def test_it_runs_in_the_projects_folder_from_anywhere_below(project, monkeypatch):
    project.write("src/train.py", "open('train.csv').close()\n" + HONEST)
    project.write("click.py", "raise SystemExit('the wrong click')")
    project.lists("run src/train.py")
    monkeypatch.chdir("src")
    assert project.caulk("check", "--report", "here.json") == 0
    assert "Safe to quote: src/train.py:10" in project.out
    assert os.path.exists("here.json")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("raise ValueError", "the script raised ValueError"),
        ("import os; os.execlp('true', 'true')", "ended with code 0, without a report"),
        ("import os; os.kill(os.getpid(), 9)", "killed by signal 9"),
    ],
)
def test_a_script_that_dies_is_incomplete_and_the_rest_still_run(script, reason, project):
    project.write("train.py", script)
    project.lists("run train.py", APART)
    code, report = project.check()
    assert (code, list(statuses(report).values())) == (3, ["incomplete", "pass"])
    assert reason in project.err


def test_a_timeout_stops_a_check_and_a_leak_elsewhere_still_fails(project):
    project.write("slow.py", "import time; time.sleep(600)")
    tables = '[[tool.caulk.checks]]\ncommand = "run slow.py"\nname = "slow"\ntimeout = 0.5\n'
    project.write("pyproject.toml", f'{tables}[[tool.caulk.checks]]\ncommand = "{COPIES}"\n')
    code, report = project.check()
    assert (code, statuses(report)["slow"]) == (1, "incomplete")
    assert "stopped after 0.5 s" in project.err


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGKILL", "SIGUSR1"])
def test_ending_the_command_ends_the_script_and_its_workers(name, project):
    # The script and its worker hold this pipe open for as long as either lives.
    os.mkfifo("alive")
    script = """\
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pipe = open("alive", "w")
subprocess.run("echo started; sleep 30; echo survived", shell=True, stdout=pipe)
"""
    project.write("train.py", script)
    project.lists("run train.py")
    command = [sys.executable, "-m", "caulk", "check"]

    def interruptible():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(command, preexec_fn=interruptible) as process, open("alive") as pipe:
        assert pipe.readline() == "started\n"
        process.send_signal(getattr(signal, name))
        assert pipe.read() == ""
    assert process.returncode != 0


def test_a_reader_that_leaves_changes_no_checks_verdict(project):
    project.write("train.py", "print('.' * 100_000)\n" + HONEST)
    project.lists("run train.py", APART)
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "caulk", "check", "--report", "r.md"]
    done = subprocess.run(command, stdout=write, stderr=write)
    os.close(write)
    assert done.returncode == 0
    assert Path("r.md").read_text().startswith("## caulk check: pass")


def test_bad_input_in_one_check_gives_2_after_the_others(project):
    project.lists("overlap train.csv gone.csv", COPIES)
    code, report = project.check("--baseline", "known.json", "--update-baseline")
    assert (code, list(statuses(report).values())) == (2, ["incomplete", "fail"])
    assert "gone.csv" in report["figures"]["parts"][0]["report"]["incomplete"]
    assert "Traceback" not in project.err
    assert not os.path.exists("known.json")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('"overlap train.csv test.csv --txet a"', "check 2: caulk overlap has no option --txet"),
        ('"overlap"', "check 2: missing argument"),
        ('"train.py"', "write: run train.py"),
        ('"sh all.sh"', "write: exec sh all.sh"),
        ('"exec"', "check 2: missing argument"),
        ('"overlpa a b"', "did you mean 'overlap'?"),
        ('"check"', "'check' is not a check"),
        ('""', "the command is empty"),
        ('"run \'a.py"', "a quote is not closed"),
        ("3", "not 3"),
        ('"run --report r.json a.py"', "--report cannot go in a listed check"),
        ('"run --help"', "check 2: caulk run has no option --help"),
        ('{command = "run a.py", tiemout = 3}', "did you mean 'timeout'?"),
        ('{command = "run a.py", timeout = "1h"}', "number of seconds"),
        ('{command = "run a.py", name = "run first.py"}', "another check is named"),
    ],
)
def test_a_slip_in_the_list_is_found_before_anything_runs(entry, message, project):
    project.write("pyproject.toml", f'[tool.caulk]\nchecks = ["run first.py", {entry}]\n')
    assert project.caulk("check") == 2
    assert message in project.err
    assert "checking:" not in project.err


def test_no_checks_is_an_error_that_shows_how_to_list_them(project):
    assert project.caulk("check") == 2
    assert 'checks = ["run train.py"' in project.err


def test_each_check_keeps_its_own_threshold_unless_one_is_given(project):
    project.lists(COPIES, more='[tool.caulk.overlap]\nfail-on = "never"\n')
    assert project.caulk("check") == 0
    assert project.caulk("check", "--fail-on", "error") == 1


def test_configured_reports_and_annotations_are_made_once(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    project.lists(COPIES, more='report = "r.md"\n[tool.caulk.overlap]\nreport = "own.md"\n')
    assert project.caulk("check") == 1
    assert (project.out + project.err).count("::error ") == 1
    assert Path("r.md").read_text().startswith("## caulk check: fail")
    assert not os.path.exists("own.md")


def test_the_report_is_not_written_over_a_file_that_a_check_read(project):
    project.write("data/a.json", '[{"text": "one"}]')
    project.lists("overlap data new.csv --text text")
    assert project.caulk("check", "--report", "data/a.json") == 2
    assert Path("data/a.json").read_text() == '[{"text": "one"}]'
