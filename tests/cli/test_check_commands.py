"""A command has all that a script has: every format, waivers, defaults, `check` and baselines."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.render import pipelines
from tests.render.pipelines import CENTRE, CHAIN, PREPARE, PYTHON
from tests.render.samples import LEAKY
from tests.render.test_schema import VALIDATOR

pytestmark = pytest.mark.skipif(not shutil.which("sh"), reason="the pipelines are shell scripts")

MAKEFILE = f"""\
score: model.npy ; {PYTHON} evaluate.py
model.npy: features.npy ; {PYTHON} train.py
features.npy: raw.npy prepare.py ; {PYTHON} prepare.py
raw.npy: ; {PYTHON} download.py
"""
# This stage and its worker hold their output open for as long as either lives.
STUBBORN = """\
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.run("echo started; sleep 30; echo survived", shell=True)
"""


def test_every_format_names_the_stage_and_its_line(project, caulk_command):
    pipelines.write(CHAIN)
    reports = [f"--report=r.{suffix}" for suffix in ("json", "md", "sarif")]
    done = caulk_command("exec", *reports, "sh", "run.sh")
    assert (done.returncode, done.stdout) == (1, "accuracy 0.4\n")
    assert f"--> prepare.py:4   {CENTRE}" in done.stderr
    VALIDATOR.validate(json.loads(Path("r.json").read_text()))
    assert f"At prepare.py:4\n\n```python\n{CENTRE}\n" in Path("r.md").read_text()
    (result,) = json.loads(Path("r.sarif").read_text())["runs"][0]["results"]
    places = [it["physicalLocation"] for it in result["locations"] + result["relatedLocations"]]
    assert [(it["artifactLocation"]["uri"], it["region"]["startLine"]) for it in places] == [
        ("prepare.py", 4),
        ("evaluate.py", 2),
        ("evaluate.py", 3),
    ]
    assert caulk_command("exec", *reports, "sh", "run.sh").returncode == 1


def test_a_waiver_holds_in_a_stage_that_runs_in_another_folder(project, monkeypatch):
    os.mkdir("ml")
    monkeypatch.chdir("ml")
    waived = PREPARE.replace(CENTRE, f"{CENTRE}  # caulk: ignore[fit-on-test] transductive")
    pipelines.write({**CHAIN, "prepare.py": waived})
    project.write("../pyproject.toml", "[tool.caulk]\nchecks = [\"exec sh -c 'cd ml; sh run.sh'\"]")
    code, report = project.check("--report", "r.html")
    (waiver,) = report["waived"]
    assert (code, waiver["location"]["file"]) == (0, "ml/prepare.py")
    assert "By way of ml/features.npy, ml/train.py, ml/model.npy." in Path("r.html").read_text()


def test_defaults_come_from_the_table_of_exec(project):
    pipelines.write(CHAIN)
    project.lists("exec sh run.sh", more='[tool.caulk.exec]\nfail-on = "never"\nno-store = true\n')
    code, report = project.check()
    assert (code, len(report["findings"]), os.path.exists(".caulk")) == (0, 1, False)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_baseline_outlives_skipped_stages_moved_lines_and_new_options(project):
    pipelines.write(CHAIN)
    project.write("Makefile", MAKEFILE)
    baseline = '[tool.caulk.check]\nbaseline = "known.json"\n'
    project.lists("exec make score", more=baseline)
    code, report = project.check("--update-baseline")
    VALIDATOR.validate(report)
    (part,) = report["figures"]["parts"]
    assert (code, part["name"]) == (0, "exec make score")
    assert [stage["script"] for stage in part["report"]["figures"]["stages"]] == list(CHAIN)

    code, report = project.check()
    assert (code, len(report["waived"]), "prepare.py\n" in project.err) == (0, 1, False)

    pipelines.write({"prepare.py": "\n\n" + PREPARE})
    project.lists("exec --no-store make score -j2 -B", more=baseline)
    code, report = project.check()
    assert (code, report["waived"][0]["location"]["line"]) == (0, 6)

    pipelines.write({"prepare.py": PREPARE.replace("mean", "max")})
    assert project.check()[0] == 1


@pytest.mark.parametrize(
    ("entry", "code", "reason"),
    [
        ("exec sh -c 'exit 4'", 3, "the command exited with code 4"),
        ("exec sh -c 'kill -9 $$'", 3, "the command was ended by SIGKILL"),
        ("exec true", 3, "no Python code of the project's ran"),
        ("exec no-such-program", 2, "cannot run no-such-program"),
    ],
)
def test_a_command_that_gives_no_score_does_not_pass(entry, code, reason, project):
    project.lists(entry)
    assert project.caulk("check") == code
    assert reason in project.out


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
@pytest.mark.parametrize("name", ["timeout", "SIGTERM", "SIGINT", "SIGKILL"])
def test_a_timeout_or_a_signal_ends_every_stage(name, project, tmp_path):
    os.mkfifo("alive")
    os.mkdir("scratch")
    pipelines.write({"slow.py": STUBBORN}, ["slow.py > alive"])
    timeout = 5 if name == "timeout" else 600
    check = f'{{command = "exec sh run.sh", timeout = {timeout}}}'
    project.write("pyproject.toml", f"[tool.caulk]\nchecks = [{check}]\n")
    with (
        subprocess.Popen(
            [sys.executable, "-m", "caulk", "check"],
            env={**os.environ, "TMPDIR": str(tmp_path / "scratch")},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        open("alive") as pipe,
    ):
        if name != "timeout":
            assert pipe.readline() == "started\n"
            process.send_signal(getattr(signal, name))
        assert "survived" not in pipe.read()
    assert process.returncode == {"SIGTERM": 143, "SIGKILL": -9}.get(name, 3)
    assert name == "SIGKILL" or os.listdir("scratch") == []


@pytest.mark.parametrize(
    ("comment", "code", "note"),
    [
        ("  # caulk: ignore[fit-on-test] it is transductive", 0, None),
        ("  # caulk: ignore[fit-on-test]", 0, "gives no reason"),
        ("  # caulk: ignore[fit-on-tset] why", 1, "did you mean 'fit-on-test'"),
        ("  # caulk: ingore[fit-on-test] why", 1, "is not understood"),
        ("  # Caulk ignore fit-on-test", 1, "is not understood"),
        ("\n# caulk: ignore[fit-on-test] why", 1, "on a line of its own"),
        ("\npass  # caulk: ignore[fit-on-test] why", 1, "no fit-on-test finding on that"),
    ],
)
def test_a_faulty_waiver_draws_one_note(comment, code, note, project):
    leak = "X = X - X.mean(axis=0)"
    project.write("train.py", LEAKY.replace(leak, leak + comment))
    project.lists("run train.py")
    assert project.caulk("check") == code
    notes = [line for line in project.err.splitlines() if "the waiver at train.py:" in line]
    assert [note in line for line in notes] == ([True] if note else [])
