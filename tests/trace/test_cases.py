"""The model-labelled pairs of leaky and honest scripts."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


def scripts(name, *folders):
    paths = (path for folder in folders for path in sorted((HERE / folder).glob(f"*/{name}")))
    return [pytest.param(path, id=path.parent.name) for path in paths]


@pytest.mark.parametrize("path", scripts("leaky.py", "cases", "library-calls"))
def test_a_leaky_script_gets_a_finding_on_a_marked_line(trace, path):
    run = trace(path.read_text())
    run.assert_no_fault()
    assert len(run.alarms) == 1, run.stderr
    assert {place["line"] for place in run.alarms[0]["locations"]} & run.lines("leak"), run.stderr
    assert run.code != 0


@pytest.mark.parametrize("path", scripts("fixed.py", "cases", "library-calls"))
def test_an_honest_script_passes_with_a_clean_score(trace, path):
    trace(path.read_text()).assert_honest()


# In these the leak lies in code that caulk cannot follow, so it can only refuse to pass.
UNSEEN = (
    "unknown-library-changes-in-place",
    "unknown-library-returns-an-integer",
)


@pytest.mark.parametrize("path", scripts("leaky.py", "out-of-sight"))
def test_a_leak_out_of_sight_is_found_or_does_not_pass(trace, path):
    run = trace(path.read_text())
    run.assert_no_fault()
    if path.parent.name in UNSEEN:
        assert (run.code, run.verdicts[-1]) == (3, "unchecked"), run.stderr
    else:
        assert run.code == 1, run.stderr
        assert {place["line"] for place in run.alarms[0]["locations"]} & run.lines("leak")


@pytest.mark.parametrize("path", scripts("fixed.py", "out-of-sight"))
def test_its_honest_twin_is_never_accused(trace, path):
    trace(path.read_text()).assert_honest()
