"""The idioms of research code, in the model-labelled pairs of scripts."""

from pathlib import Path

import pytest

CASES = sorted(path.name for path in (Path(__file__).parent / "research").iterdir())


def traced(trace, name, file):
    return trace((Path(__file__).parent / "research" / name / file).read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_leak_is_found_on_a_marked_line(trace, name):
    run = traced(trace, name, "leaky.py")
    run.assert_no_fault()
    assert len(run.alarms) == 1, run.stderr
    assert run.alarms[0]["locations"][0]["line"] in run.lines("leak"), run.stderr


@pytest.mark.parametrize("name", CASES)
def test_its_honest_twin_passes(trace, name):
    traced(trace, name, "fixed.py").assert_honest()
