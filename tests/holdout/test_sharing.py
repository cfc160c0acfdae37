"""A leakfree test answers for the imports and fixtures that it shares, in any order."""

import pytest

from tests.holdout.test_plugin import CONFTEST, run_pytest

COMMON = """
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

def data(seed):
    X = np.random.default_rng(seed).normal(size=(90, 4))
    return X, X.sum(axis=1)
"""
START = """
import pytest
from common import *
from caulk.holdout import report, taint
leakfree = pytest.mark.leakfree
"""
FIXTURES = """
@pytest.fixture(scope="module", params=[90, 60], ids=["leaks", "clean"])
def trained(request):
    X, y = data(0)
    held = taint(X[60:])
    return Ridge().fit(X[: request.param], y[: request.param]), held

@pytest.fixture(scope="session")
def chosen():
    held = taint(data(1)[0])
    return held[:, 0].argmax()

@pytest.fixture(scope="session")
def fitted_first():
    return Ridge().fit(*data(2))

@pytest.fixture(scope="session")
def marked_later():
    return taint(data(2)[0][60:])

@pytest.fixture(scope="session")
def to_ship():
    return Ridge().fit(*data(2))

@pytest.fixture(scope="session")
def between(marked_later):
    pass

@pytest.fixture(scope="session")
def built_on_the_split(between):
    Ridge().fit(*data(2))

def test_clean_unmarked(trained, chosen, fitted_first, marked_later, to_ship, built_on_the_split):
    assert trained[0].n_features_in_ == 4

@leakfree
@pytest.mark.parametrize("turn", [1, 2])
def test_shared_model(trained, turn):
    report("mean", trained[0].predict(trained[1]).mean())

@leakfree
def test_clean_beside_a_model_that_another_split_would_accuse(to_ship):
    to_ship.predict(taint(data(3)[0]))

@leakfree
def test_leaks_rows_of_a_fixture_further_down(built_on_the_split):
    pass

@leakfree
def test_leaks_by_a_choice(chosen):
    pass

@leakfree
@pytest.mark.parametrize("turn", [1, 2])
def test_leaks_across_two_fixtures(fitted_first, marked_later, turn):
    fitted_first.predict(marked_later)

@leakfree
def test_clean_with_the_marked_rows_alone(marked_later):
    X, y = data(2)
    Ridge().fit(X[:60], y[:60]).predict(marked_later)
"""
REVERSED = """
def pytest_collection_modifyitems(items):
    items.reverse()
"""


def check(results, output, count):
    assert len(results) == count, output
    for name, (outcome, report) in results.items():
        fails = "leaks" in name and "unmarked" not in name
        assert outcome == ("failed" if fails else "passed"), (name, output)
        if outcome == "failed":
            assert [finding["severity"] for finding in report["findings"]] == ["error"], name


@pytest.mark.parametrize("options", [[], ["-p", "backwards"], ["--caulk"]], ids=str)
def test_a_leak_in_a_shared_fixture_fails_each_marked_test_that_uses_it(options, tmp_path):
    files = {"common.py": COMMON, "test_it.py": START + FIXTURES, "backwards.py": REVERSED}
    output, results = run_pytest(tmp_path, files, *options)
    check(results, output, 12)


@pytest.mark.parametrize("options", [[], ["--caulk"]], ids=str)
def test_a_leak_at_import_fails_the_marked_tests_that_share_it(options, tmp_path):
    def module(setup, name):
        return f"{START}{setup}\n@leakfree\ndef test_{name}():\n    model.predict(held)\n"

    honest = "X, y = data({})\nheld = taint(X[60:])\nmodel = Ridge().fit(X[:60], y[:60])"
    files = {
        "common.py": COMMON,
        "helper.py": START.replace("leakfree = pytest.mark.leakfree", honest.format(0))
        + "Ridge().fit(held, y[60:])",
        "scaled.py": "from common import *\nX, y = data(1)\nX = StandardScaler().fit_transform(X)",
        "test_a.py": "import helper\ndef test_clean_unmarked(): pass",
        "test_b.py": module("from helper import held, model", "leaks_in_a_helper"),
        "test_c.py": module(honest.format(2).replace(":60", ":"), "leaks_in_its_module"),
        "test_d.py": module(honest.format(2).replace("60:", ":30").replace(":60", "30:"), "clean"),
        "test_0.py": "from scaled import X, y\n"
        + module("held = taint(X[60:])\nmodel = Ridge().fit(X[:60], y[:60])", "leaks_before_it"),
    }
    output, results = run_pytest(tmp_path, files, *options)
    check(results, output, 5)
    assert results["test_leaks_before_it"][1]["findings"][0]["locations"][0]["file"] == "scaled.py"


def test_a_leak_in_a_conftest_file_fails_the_marked_tests(tmp_path):
    leak = "held = taint(data(0)[0][60:])\nRidge().fit(*data(0))\n"
    tests = START + "@leakfree\ndef test_leaks(): pass\ndef test_clean_unmarked(): pass"
    files = {"common.py": COMMON, "conftest.py": CONFTEST + START + leak, "test_it.py": tests}
    output, results = run_pytest(tmp_path, files)
    check(results, output, 2)
