"""PyTorch Geometric: graphs, their data sets and transforms. Its layers are PyTorch modules."""

from __future__ import annotations

from typing import Any

from caulk.core.lazy import np
from caulk.flow import given, reach, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import (
    is_data,
    is_edge_list,
    register_kind,
    row_at,
    shape_of,
    source_lineage,
    state_of,
)
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared.handlers import Helper
from caulk.libraries.torch import batches, loading, modules
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.sites import NOWHERE, Site
from caulk.lineage.values import PLAIN, Ancestry, Lineage, learning

_GRAPH = "torch_geometric.BaseData"
_LEARNING = ("SVDFeatureReduction", "FeaturePropagation")
"""The transforms that learn from the features of all the nodes."""


def _members(graph: Any) -> dict[Any, Any]:
    """A graph's tensors by name, read without running its code."""
    state = state_of(graph)
    stores = {None: state.get("_store"), **state.get("_node_store_dict", {})}
    stores |= state.get("_edge_store_dict", {})
    pairs = ((kind, state_of(store).get("_mapping", {})) for kind, store in stores.items())
    return {
        (kind, name): each for kind, held in pairs for name, each in held.items() if is_data(each)
    }


def _rows_of(dataset: Any, site: Site) -> loading.Fields:
    """Slices and shuffles of a data set are copies of it that keep a list of positions."""
    state, count = state_of(dataset), dataset.len()
    held = state.get("_data")
    known = lookup(held) if held is not None else None
    if known is None or known.rows is None or len(known.rows) != count:
        # Its training and test parts may have the same folder and the same length.
        key: Any = tuple(map(reach.fingerprint, _members(held).values()))
        key = key or (state.get("root"), *dataset.processed_paths)
        name = type(dataset).__name__
        source = RUN.saved.get((key, count)) or RUN.ledger.new_source(name, count, site, key)
        RUN.saved[key, count] = source
        inside = (each for _, each in reach.tracked([(held, None)], site, 3))
        known = Lineage(Ancestry(given.inherited(inside)), rows=source.rows)
        if held is not None:
            put(held, known)
    assert known.rows is not None
    own = lookup(dataset)
    rows = known.rows.take(np.asarray(dataset.indices(), np.int64), (own and own.site) or site)
    return {None: known.but(rows=rows).plus(own.learned if own else {})}


loading.DATASETS.register("torch_geometric.Dataset.rows")(_rows_of)


class _Dataset(Helper):
    def getitem(self, op: Op) -> Lineage | None:
        dataset, key = op.args
        if not is_instance(op.result, _GRAPH):
            return Lineage(site=op.site)
        whole = _rows_of(dataset, op.site)[None]
        # A data set of one graph is a table of its nodes.
        if dataset.len() > 1:
            loading.tag_member(op.result, row_at(whole, int(key)), 1)
        return None

    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        return row_at(_rows_of(value, lineage.site or NOWHERE)[None], position)


register_kind(_Dataset(), "torch_geometric.Dataset")
handler("torch_geometric.DataLoader", "torch_geometric.DenseDataLoader")(batches.loader)


@handler("torch_geometric.Dataset.*")
def _part(op: Op) -> Lineage | None:
    return Lineage(site=op.site) if is_instance(op.result, "torch_geometric.Dataset") else None


def _before(op: Op) -> None:
    """Some calls replace a graph's tensors in place."""
    graph = op.receiver if is_instance(op.receiver, _GRAPH) else op.argument(0)
    op.before = {name: (each.shape, lookup(each)) for name, each in _members(graph).items()}


def _carried(op: Op) -> Lineage | None:
    """A graph that is moved or transformed keeps its nodes. Its edges are known by their ends."""
    for graph in op.result if type(op.result) is tuple else [op.result]:
        for name, member in _members(graph).items():
            shape, lineage = op.before.get(name, ((), None))
            if lineage is not None and lookup(member) is None:
                is_same = shape == member.shape or (shape[:1] == member.shape[:1] != (2,))
                put(member, lineage.bare() if is_same else learning(lineage.learned))
            if is_edge_list(member) and name[1] != "edge_index":
                op.rows(member)
    op.fresh = False
    return op.own if is_instance(op.receiver, _GRAPH) else op.lineage(op.argument(0))


_MOVES = [
    f"{_GRAPH}.{name}"
    for name in ["to", "cpu", "cuda", "clone", "contiguous", "detach", "coalesce"]
]
for _name in (*_MOVES, "torch_geometric.BaseTransform.__call__"):
    before(_name)(_before)
    handler(_name)(_carried)
handler(*(f"torch_geometric.{name}.__call__" for name in _LEARNING))(unknown.call)


@handler("torch_geometric.Data", "torch_geometric.HeteroData")
def _graph(op: Op) -> None:
    """It only stores its tensors, which keep their own lineage."""
    op.arguments()


@handler("torch_geometric.*negative_sampling")
def _absent(op: Op) -> Lineage | None:
    """Pairs that are drawn for not being edges are no rows of the data."""
    op.arguments()
    if not is_edge_list(op.result):
        return None
    rows = Rows(np.full(shape_of(op.result)[1], UNFILLED))
    return source_lineage(op.result, rows, base=PLAIN)


@handler("torch_geometric.nn.global_*_pool", "torch_geometric.utils.scatter")
def _pooled(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    op.arguments()
    return own and modules.pooled(own.bare(), op.result)


@handler("torch_geometric.utils.*", "torch_geometric.nn.gcn_norm")
def _utility(op: Op) -> Lineage | None:
    """Nearly all of them rearrange edges."""
    found = op.gathered()
    if all(is_edge_list(value) and not each.learned for value, each in found):
        return None
    return unknown.call(op)


unknown.FALLBACKS.add(_utility)


@handler("torch_geometric.BaseData.__call__", "torch_geometric.Data.__call__")
def _by_names(op: Op) -> None:
    """`data("train_mask", "test_mask")` yields the very tensors that the graph holds."""
