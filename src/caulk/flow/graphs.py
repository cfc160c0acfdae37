"""Graphs. Nodes are rows, and messages between them are accepted; edges are rows too.

An edge is known by its two ends, so a scored edge is found among those that a model saw whichever
way they were copied or turned round.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import choices, sources
from caulk.flow.kinds import is_a, is_data, is_edge_list, kind_of, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import entry_for, put
from caulk.lineage.influences import Influence, Learned, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Ancestry, Lineage, new_column

_FEWEST_NODES = 30
EDGES = "the graph"
"""Among the fits of a prediction about edges, the edges that passed its messages."""


def is_graph(value: Any, beside: Sequence[Held] = ()) -> bool:
    """A dense matrix counts only `beside` a table with a row for each of its own."""
    shape, kind = shape_of(value), kind_of(value)
    if len(shape) != 2 or kind is None or is_edge_list(value):
        return len(shape) == 2 and kind is not None
    if shape[0] != shape[1] or shape[0] < _FEWEST_NODES:
        return False
    others = (shape_of(each) for each, _ in beside if each is not value)
    has_table = any(len(each) == 2 and each[0] == shape[0] != each[1] for each in others)
    return has_table and (kind.is_sparse(value) or not kind.is_discrete(value))


def structure(graph: Lineage) -> Learned:
    """What a model takes from its graph. How that was normalised is no leak."""
    return {
        each: rows
        for each, rows in graph.learned.items()
        if each.kind in ("decision", "fit") or not each.bounded or each.uses & RUN.labels
    }


def _edges_of(graph: Any, site: Site) -> Influence | None:
    entry, kind = entry_for(graph), kind_of(graph)
    if entry is None or kind is None:
        return None
    if entry.fit is None:
        own = sources.adopted(graph, entry.lineage, site) if is_edge_list(graph) else None
        ends = kind.content(graph) if is_edge_list(graph) else kind.nonzero(graph)
        pairs = np.unique(np.concatenate([ends.T, ends[::-1].T]), axis=0)
        both = RUN.ledger.new_source(f"the graph at {site}", len(pairs), site)
        sources.look_at(both, [pairs], loaded=False)
        rows = both.rows.set | own.rows.set if own and own.rows else both.rows.set
        entry.fit = Influence("fit", RUN.place(site), EDGES, rows)
    return entry.fit  # type: ignore[no-any-return]


def _as_table(nodes: Lineage, op: Op) -> Lineage:
    """For a prediction about edges, the vectors of the nodes are parameters."""
    table = Lineage(Ancestry(spread(nodes.learned, None), predictor=nodes.ancestry.predictor))
    whole = op.args[0]
    if nodes.rows is not None and is_a(whole, (dict, list)):
        for vector in filter(is_data, dict.values(whole) if is_a(whole, dict) else whole):
            put(vector, table)
    return table


def looked_up(nodes: Lineage | None, key: Lineage | None, op: Op) -> Lineage | None:
    """The lineage of `nodes[key]` where `key` has one end of each of some edges, or else `None`."""
    if nodes is None or not (nodes.rows or nodes.learned):
        return None
    if key is None or key.rows is None:
        # Pairs that were drawn for not being edges, on a line that looks up edges too.
        is_absent = ("edges", op.site) in RUN.saved and nodes.axis == ONE_ROW
        return _as_table(nodes, op) if is_absent else None
    ends = [column for column in key.ancestry.origin if column.is_node]
    passes = nodes.ancestry.predictor.passes if ends and nodes.ancestry.predictor else ()
    graphs = [graph() for run in passes for graph in run.graphs]
    # A table of two columns may as well hold ids and labels, unless a graph network is involved.
    if not (graphs or any(column.name is None for column in ends)):
        return None
    RUN.saved["edges", op.site] = True
    seen = (_edges_of(graph, op.site) for graph in graphs if graph is not None)
    table = _as_table(nodes, op).plus(dict.fromkeys(filter(None, seen)))
    op.fresh = is_data(op.result) and is_data(op.args[0])
    return choices.looked_up(
        table, key.bare(ancestry=new_column(key.ancestry, same_row=False)), op.result
    )
