"""The model-labelled pairs of scripts whose leak lies in the data."""

import re
import shutil
from pathlib import Path

import pytest

from tests.trace import harness

CASES = Path(__file__).parent / "cases"
_EXPECTED = re.compile(r'"""Expect ([a-z-]+)(?:, column (\w+))?')


def scripts(name):
    return [pytest.param(path, id=path.parent.name) for path in sorted(CASES.glob(f"*/{name}"))]


@pytest.fixture
def trace(tmp_path, request):
    def run(path):
        source = path.read_text()
        if "DATA =" in source:
            folder = request.getfixturevalue("shared_data")
            source = re.sub("DATA =.*", lambda _: f"DATA = Path({str(folder)!r})", source)
        for table in path.parent.glob("*.csv"):
            shutil.copy(table, tmp_path)
        return harness.trace(tmp_path, source)

    return run


@pytest.mark.parametrize("path", scripts("leaky.py"))
def test_a_leak_is_found_with_its_column_and_the_score_is_not_quoted(trace, path):
    rule, column = _EXPECTED.match(path.read_text()).groups()
    run = trace(path)
    run.assert_no_fault()
    (finding,) = run.alarms
    is_proved = rule in ("fit-on-test", "test-in-train")
    assert (finding["rule"], finding["severity"]) == (rule, "error" if is_proved else "warning")
    assert column in finding["evidence"].get("columns", [finding["evidence"].get("column")])
    assert {place["line"] for place in finding["locations"]} & run.lines("leak"), run.stderr
    assert "Safe to quote" not in run.stderr


@pytest.mark.parametrize("path", scripts("fixed.py"))
def test_an_honest_script_is_scanned_and_passes(trace, path):
    run = trace(path)
    run.assert_honest()
    assert "scan" in run.report["checked"]
