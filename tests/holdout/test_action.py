import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.conftest import ROOT
from tests.render import pipelines

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
(STEP,) = ACTION["runs"]["steps"]

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the action runs in bash")


def run_step(folder, source=ROOT, **given):
    """Run the step as a runner does: expressions are pasted in, then bash reads the script."""
    inputs = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
    inputs |= {"python": sys.executable, **given}
    context = {f"inputs.{k}": v for k, v in inputs.items()} | {"github.action_path": str(source)}

    def pasted(text):
        return context[text[4:-3]] if text.startswith("${{ ") else text

    assert "${{" not in STEP["run"]
    files = {name: folder / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    environment = {name: pasted(value) for name, value in STEP["env"].items()}
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEP["run"]],
        cwd=folder / pasted(STEP["working-directory"]),
        env={**os.environ, **environment, **files, "GITHUB_WORKSPACE": folder},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done, *(path.read_text() if path.exists() else "" for path in files.values())


def test_a_leak_is_annotated_and_summarised(tmp_path):
    (tmp_path / "my project").mkdir()
    (tmp_path / "my project" / "a b.py").write_text(
        "import sys, numpy\n"
        "from caulk import holdout\n"
        "print(sys.argv[1:])\n"
        "holdout.taint(numpy.arange(9.0)).argmax()\n"
    )
    hostile = "$(touch one) `touch two`; touch three * $HOME"
    given = {"args": f"run \\\n 'a b.py' {hostile}", "working-directory": "my project"}
    done, outputs, summary = run_step(tmp_path, **given)
    assert (done.returncode, outputs) == (1, "status=fail\nexit-code=1\n"), done.stdout
    assert "\n::error file=my project/a b.py,line=4,title=caulk%3A tuned-on-test::" in done.stdout
    assert str(hostile.split()) in done.stdout
    assert os.listdir(tmp_path / "my project") == ["a b.py"]
    assert summary.startswith("## caulk run: fail")


def test_a_command_is_annotated_in_the_stage_that_leaks(tmp_path, monkeypatch):
    (tmp_path / "ml").mkdir()
    monkeypatch.chdir(tmp_path / "ml")
    pipelines.write(pipelines.CHAIN)
    given = {"args": "exec sh -c 'true && sh run.sh'", "working-directory": "ml"}
    done, outputs, summary = run_step(tmp_path, **given)
    assert (done.returncode, outputs) == (1, "status=fail\nexit-code=1\n"), done.stdout
    assert done.stdout.count("\n::error file=ml/prepare.py,line=4,title=caulk%3A fit-on-test") == 1
    assert summary.startswith("## caulk exec: fail")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"args": ""}, "args input is empty"),
        ({"args": "run 'a.py"}, "No closing quotation"),
        ({"args": "rnu a.py"}, "could not do the check"),
        ({"args": "--version", "install": "yes"}, "must be true or false"),
    ],
)
def test_bad_input_is_an_error_annotation(tmp_path, given, message):
    done, outputs, _ = run_step(tmp_path, **given)
    assert (done.returncode, outputs) == (2, "status=error\nexit-code=2\n")
    assert message in done.stdout.partition("::error title=caulk::")[2]


def test_the_python_input_is_a_name_and_no_code(tmp_path):
    done, *_ = run_step(tmp_path, args="--version", python='"; touch one; "')
    assert done.returncode == 127
    assert not (tmp_path / "one").exists()


@pytest.mark.heavy
def test_caulk_is_installed_where_it_is_missing(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    python = str(tmp_path / "env" / "bin" / "python")
    done, *_ = run_step(tmp_path, args="--version", python=python, install="false")
    assert "caulk is not installed" in done.stdout
    # pip builds inside the folder that it installs from.
    left_out = shutil.ignore_patterns(".*", "build", "tests", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "action", ignore=left_out)
    done, *_ = run_step(tmp_path, source, args="--version", python=python)
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[-1].startswith("caulk ")


@pytest.mark.heavy
def test_actionlint_accepts_the_action(tmp_path):
    """actionlint reads workflows, so one uses the action and another holds its step."""
    assert shutil.which("actionlint"), "actionlint is not on PATH; .ci/run installs it"
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: spec["value"] for name, spec in ACTION["outputs"].items()}
    use = {"uses": "./", "with": dict.fromkeys(inputs, "x")}
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {
            "uses": {"runs-on": "ubuntu-latest", "steps": [use]},
            "holds": {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": [STEP]},
        },
    }
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github" / "workflows").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)

    def lint():
        (tmp_path / ".github" / "workflows" / "w.yml").write_text(yaml.safe_dump(workflow))
        return subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)

    done = lint()
    assert done.returncode == 0, done.stdout + done.stderr
    del use["with"]["args"]
    assert 'missing input "args"' in lint().stdout
