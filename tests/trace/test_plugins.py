"""`caulk run --plugin`, with the plugin of the manual and a library in a site-packages folder."""

import re
import sys
from pathlib import Path

import pytest

import caulk.libraries
from caulk.tracer.launch.plugins import load_plugins
from tests.trace import harness

MANUAL = (Path(__file__).parents[2] / "docs" / "libraries.md").read_text(encoding="utf-8")
PLUGIN = next(
    block for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "@summary" in block
)
LIBRARY = """
import numpy as np

class Model:
    def apply(self, rows):
        return rows @ self.weights

def train(rows, labels, stop_on=None):
    model = Model()
    model.weights = np.linalg.lstsq(rows, labels, rcond=None)[0]
    return model

def error(truth, guess):
    return float(np.abs(truth - guess).mean())
"""
SCRIPT = """
import sys
sys.path.append("env/lib/site-packages")
import forest
from sklearn.datasets import make_regression

X, y = make_regression(100, 3, noise=5, random_state=0)
model = forest.train(X[:60], y[:60], X[{}])  # leak
print(forest.error(y[80:], model.apply(X[80:])))
"""
LEAKY, HONEST = SCRIPT.format("80:"), SCRIPT.format("60:80")


@pytest.fixture(autouse=True)
def installed(tmp_path):
    package = tmp_path / "env" / "lib" / "site-packages" / "forest"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from forest.core import Model, error, train\n")
    (package / "core.py").write_text(LIBRARY)
    (tmp_path / "forest_plugin.py").write_text(PLUGIN)


def test_a_library_without_a_description_is_unchecked(trace):
    run = trace(LEAKY)
    assert run.report["status"] == "incomplete"
    assert set(run.verdicts) <= {"unchecked"}
    assert not run.alarms


@pytest.mark.parametrize("name", ["forest_plugin.py", "forest_plugin"])
def test_a_described_library_is_checked(trace, name):
    trace(LEAKY, options=["--plugin", name]).assert_leaks("tuned-on-test")
    trace(HONEST, options=["--plugin", name]).assert_honest()


def test_a_description_that_raises_leaves_the_script_running_and_unchecked(trace, tmp_path):
    (tmp_path / "forest_plugin.py").write_text(
        PLUGIN.replace('on=call.argument("rows")', "on=1 / 0")
    )
    run = trace(LEAKY, options=["--plugin", "forest_plugin.py"])
    assert float(run.stdout) > 0
    assert run.verdicts == ["unchecked"]
    assert any("ZeroDivisionError" in gap["reason"] for gap in run.report["skipped"])


@pytest.mark.parametrize("name", ["missing.py", "missing"])
def test_a_plugin_that_does_not_load_stops_the_command(tmp_path, name):
    (tmp_path / "train.py").write_text("print('ran')")
    code, stdout, stderr, _ = harness.run_in(tmp_path, "--plugin", name, "train.py")
    assert code == 2
    assert not stdout
    assert f"the plugin {name} did not load" in stderr


def test_a_plugin_keeps_the_folders_that_it_adds_to_the_path_and_ours_goes(tmp_path, monkeypatch):
    (tmp_path / "adding.py").write_text("import sys\nsys.path.append('theirs')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", before := sys.path[:])
    expected = [*before, "theirs"]
    load_plugins(["adding.py"], str(tmp_path))
    assert sys.path == expected


def test_the_manual_names_every_event_and_field():
    for event in caulk.libraries.Event.__args__:
        row = next(line for line in MANUAL.splitlines() if f"`{event.__name__}(" in line)
        assert [name for name in event._fields if not re.search(rf"\b{name}\b", row)] == []
