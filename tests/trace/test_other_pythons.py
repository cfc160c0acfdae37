"""The tracer rewrites syntax trees and reads frames, and both change with each Python."""

import pytest

from tests.environments import passed

TESTS = ["tests/trace/test_fidelity.py", "tests/trace/test_tuned_on_test.py"]


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_the_tracer_passes_its_tests(version, python_for, tmp_path):
    assert passed(python_for(version), tmp_path, *TESTS) > 40


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["oldest", "3.12", "3.13"])
def test_other_processes_are_followed(version, python_for, tmp_path):
    files = ["tests/trace/test_workers.py", "tests/trace/test_pipelines.py"]
    some = "((multiprocessing or joblib or usual or database) and True) or behaves"
    assert passed(python_for(version), tmp_path, *files, "-k", some) > 30
