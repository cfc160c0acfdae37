"""The shape of the source. `lint-imports` checks the layers; this checks within them."""

import graphlib

import pytest

from tests.conftest import ROOT

grimp = pytest.importorskip("grimp")


def test_no_modules_import_each_other_in_a_circle():
    # grimp counts imports inside functions and under TYPE_CHECKING too.
    graph = grimp.build_graph("caulk", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A circle raises CycleError, which lists its modules.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("caulk.core.errors") < order.index("caulk.cli")


def test_the_quick_tier_names_tests_that_exist_and_leaves_out_no_folder():
    lines = (ROOT / "tests" / "quick.txt").read_text().splitlines()
    chosen = [line.partition("::") for line in lines if line and not line.startswith("#")]
    for file, _, name in chosen:
        assert f"def {name.partition('[')[0] or 'test_'}" in (ROOT / file).read_text("utf-8")
    folders = {file.parent for file in (ROOT / "tests").glob("*/test_*.py")}
    assert folders <= {(ROOT / file).parent for file, *_ in chosen}
