"""The shape of the source. `lint-imports` checks the layers; this checks within them."""

import graphlib

import pytest

grimp = pytest.importorskip("grimp")

# Folders that still hold a circle. Remove an entry with its last circle, and add none.
CIRCLES_LEFT = {"flow", "lineage"}


def folder(module):
    return module.removeprefix("caulk.").partition(".")[0]


def test_no_modules_import_each_other_in_a_circle():
    # grimp counts imports inside functions and under TYPE_CHECKING too.
    graph = grimp.build_graph("caulk", cache_dir=None)
    imports = {
        module: {
            other
            for other in graph.find_modules_directly_imported_by(module)
            if folder(module) not in CIRCLES_LEFT or folder(other) != folder(module)
        }
        for module in graph.modules
    }
    # A circle raises CycleError, which lists its modules.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("caulk.core.errors") < order.index("caulk.cli")
