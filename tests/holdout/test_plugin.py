import inspect
import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.trace.processes import FIT, LEAK, LOAD, SCORE

TESTS = """
import numpy as np
import pytest
from caulk.holdout import allow, guard, report, taint
from caulk.libraries import Fit, summary
import tiny

summary("tiny.fit")(lambda call: [Fit(call.result, call.argument(0))])
X = np.random.default_rng(0).normal(size=(90, 4))
KEPT = []


@pytest.fixture(scope="module")
def shared():
    return taint(X[:30])


@pytest.fixture
def fitted_on_test():
    tiny.fit(taint(X[30:60]))


@pytest.mark.leakfree
def test_clean():
    KEPT.append(taint(X[60:]))
    tiny.fit(X[:60])
    with allow("shape check"):
        assert KEPT[0].any()
    assert report("mean", KEPT[0].mean()) < 1


@pytest.mark.leakfree
def test_clean_though_another_test_still_holds_these_rows():
    held = taint(X[:30])
    tiny.fit(X[30:])


@pytest.mark.leakfree
def test_leaks_twice():
    held = taint(X[60:])
    tiny.fit(X)
    held[:, 0].argmax()


@pytest.mark.leakfree
@pytest.mark.parametrize("turn", [1, 2])
def test_leaks_rows_of_a_shared_fixture(shared, turn):
    tiny.fit(X)


@pytest.mark.leakfree
def test_leaks_in_a_fixture(fitted_on_test):
    pass


@pytest.mark.leakfree
def test_marks_nothing():
    tiny.fit(X)


def test_clean_under_its_own_guard():
    with guard() as g:
        tiny.fit(X)
    assert g.status == "incomplete"


def test_clean_without_the_marker():
    tiny.fit(taint(X))


@pytest.mark.leakfree
def test_skipped():
    pytest.skip("no data")


@pytest.mark.leakfree
@pytest.mark.xfail(strict=True)
def test_known_leak():
    tiny.fit(taint(X))
"""

CONFTEST = """
import json, os

def pytest_runtest_logreport(report):
    if report.when == "call" and "PYTEST_XDIST_WORKER" not in os.environ:
        with open("log.jsonl", "a") as log:
            entry = [report.nodeid.split("::")[-1], report.outcome, getattr(report, "caulk", None)]
            print(json.dumps(entry), file=log)
"""

UNRELATED = ["-pno:anyio", "-pno:hypothesispytest", "-pno:cacheprovider"]
WORKERS = [
    pytest.param([], id="serial"),
    pytest.param(["-n", "2"], id="xdist", marks=pytest.mark.heavy),
]


def run_pytest(folder, files, *arguments, **environment):
    for name, text in {"conftest.py": CONFTEST, **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(inspect.cleandoc(text) + "\n")
    plain = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--strict-markers", *UNRELATED, *arguments],
        cwd=folder,
        env={**plain, **environment},
        capture_output=True,
        text=True,
    )
    assert (folder / "log.jsonl").exists(), done.stdout + done.stderr
    entries = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return done.stdout, {name: (outcome, report) for name, outcome, report in entries}


@pytest.mark.parametrize("workers", WORKERS)
def test_marked_tests_fail_with_their_findings(tmp_path, workers):
    files = {"test_it.py": TESTS, "tiny.py": "def fit(X): pass"}
    job = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    output, results = run_pytest(tmp_path, files, *workers, **job)
    assert len(results) == 11
    for name, (outcome, _) in results.items():
        fails = name.startswith(("test_leaks", "test_marks"))
        assert outcome == ("passed" if "clean" in name else "failed" if fails else "skipped"), name
    rules = [finding["rule"] for finding in results["test_leaks_twice"][1]["findings"]]
    assert rules == ["test-in-train", "tuned-on-test"]
    assert results["test_marks_nothing"][1]["status"] == "incomplete"
    assert len(re.findall("^(?:incomplete: )?nothing was marked", output, re.MULTILINE)) == 1
    assert "--> test_it.py:40   tiny.fit(X)" in output
    assert "waived at test_it.py:26: shape check" in output
    assert "\n::error file=test_it.py,line=40,title=caulk%3A test-in-train::" in output
    assert "test_leaks_twice: fail" in (tmp_path / "summary.md").read_text()


def test_the_configuration_applies(tmp_path):
    files = {"test_it.py": TESTS, "tiny.py": "def fit(X): pass"}
    files["pyproject.toml"] = '[tool.caulk.rules]\ntest-in-train = "warning"'
    output, results = run_pytest(tmp_path, files, "-k", "in_a_fixture")
    assert results["test_leaks_in_a_fixture"][0] == "passed"
    assert "warning[test-in-train] at test_it.py:19" in output


def test_an_unrelated_run_imports_next_to_nothing(tmp_path):
    test = """
    import sys
    def test_it(pytestconfig):
        assert pytestconfig.getoption("--caulk") is False
        ours = sorted(name for name in sys.modules if name.startswith(("caulk", "numpy", "wrapt")))
        assert [name.rpartition(".")[2] for name in ours] == [
            "caulk", "core", "declared", "errors", "integrations", "pytest_plugin"
        ]
    """
    output, results = run_pytest(tmp_path, {"test_it.py": test})
    assert results["test_it"] == ("passed", None)
    assert "caulk" not in output


def test_faulty_waivers_are_listed_and_one_that_any_parameter_needs_is_not_stale(tmp_path):
    tests = """
    import numpy as np, pytest
    from caulk.holdout import taint

    @pytest.mark.leakfree
    @pytest.mark.parametrize("is_marked", [True, False])
    def test_one(is_marked):
        held = taint(np.arange(30.0))
        (held if is_marked else np.ones(3)).argmax()  # caulk: ignore[tuned-on-test] a demo
        len(held)  # caulk: ignore[tuned-on-test] stale
        len(held)  # caulk: ignore[tuned-on-tset] misspelt

    @pytest.mark.leakfree
    def test_two():
        taint(np.arange(40.0)).argmax()  # caulk: ignore[tuned-on-test]
    """
    output, results = run_pytest(tmp_path, {"test_it.py": tests})
    assert {outcome for outcome, _ in results.values()} == {"passed"}
    notes = re.findall(r"note: the waiver at test_it.py:(\d+) (\w+ \w+ \w+)", output)
    assert notes == [("10", "names the unknown"), ("14", "gives no reason"), ("9", "is not needed")]


def test_a_traced_test_accepts_the_leaks_that_the_baseline_does(tmp_path, caulk_command):
    body = textwrap.indent(f"{LOAD}{LEAK}{FIT}return {SCORE}\n", "    ")
    model = f"def error():\n{body}\nif __name__ == '__main__':\n    print(error())\n"
    (tmp_path / "model.py").write_text(model)
    listed = '[tool.caulk]\nchecks = ["run model.py"]\n[tool.caulk.check]\nbaseline = "known.json"'
    test = "import model, pytest\n\n@pytest.mark.leakfree\ndef test_it(): assert model.error() < 9"
    files = {"test_it.py": f"\n{test}", "pyproject.toml": listed}
    assert run_pytest(tmp_path, files, "--caulk")[1]["test_it"][0] == "failed"
    assert caulk_command("check", "--update-baseline").returncode == 0
    output, results = run_pytest(tmp_path, files, "--caulk")
    assert results["test_it"][0] == "passed"
    assert "waived at model.py:6: accepted in known.json" in output
