"""The shape of the source. `lint-imports` checks the layers; this checks within them."""

import graphlib

import pytest

grimp = pytest.importorskip("grimp")


def test_no_modules_import_each_other_in_a_circle():
    # grimp counts imports inside functions and under TYPE_CHECKING too.
    graph = grimp.build_graph("caulk", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A circle raises CycleError, which lists its modules.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("caulk.core.errors") < order.index("caulk.cli")
