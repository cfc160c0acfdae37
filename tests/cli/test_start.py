import os
import subprocess
import sys
from pathlib import Path

import pytest

from caulk.cli import COMMANDS


def test_the_demo_finds_its_leak_with_numpy_alone(project, monkeypatch, tmp_path_factory):
    absent = tmp_path_factory.mktemp("absent")
    for name in ("sklearn", "pandas", "scipy", "polars", "pyarrow", "IPython"):
        (absent / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    monkeypatch.setenv("PYTHONPATH", str(absent))
    project.write("pyproject.toml", '[tool.caulk.rules]\nfit-on-test = "off"')
    before = set(os.listdir())
    assert project.caulk("demo", "--report", "demo.html", "--fail-on", "never") == 0
    leaky, repaired = project.out.split("$ caulk run repaired.py")
    assert "error[fit-on-test]" in leaky
    assert "pass: 1 error" in leaky
    assert "pass: no findings" in repaired
    assert set(os.listdir()) - before == {"demo.html"}
    assert "is-cause" in Path("demo.html").read_text(encoding="utf-8").split("</style>")[-1]


def test_help_imports_nothing_slow():
    code = "import sys, caulk.cli; caulk.cli.invoke(['--help']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "caulk.cli.check" in loaded
    assert not loaded & {"numpy", "narwhals", "rich", "jinja2", "wrapt", "caulk.core.report"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_there_even_when_the_configuration_is_wrong(name, project):
    project.write("pyproject.toml", "[tool.caulk]\nwrong = 1")
    assert project.caulk(name, "--help") == 0
    assert f"Usage: caulk {name}" in project.out
    assert "hand-over" not in project.out
