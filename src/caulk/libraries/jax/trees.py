"""JAX: pytrees, and the calls that work on all their leaves."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from caulk.flow import unknown
from caulk.flow.kinds import is_data, is_scalar, shape_of
from caulk.flow.operation import Op
from caulk.flow.sources import lost
from caulk.flow.table import is_empty, lookup, put
from caulk.libraries.shared import array_api, compiled, gradients
from caulk.lineage.decisions import decided
from caulk.lineage.influences import merge_all
from caulk.lineage.values import Lineage, learning


def leaves(tree: Any) -> list[Any]:
    """The arrays in a pytree."""
    if is_data(tree):
        return [tree]
    return [each for each in sys.modules["jax"].tree_util.tree_leaves(tree) if is_data(each)]


def given(op: Op) -> tuple[Any, ...]:
    return op.receiver, tuple(op.args), dict(op.kwargs)


def lineages(values: Sequence[Any]) -> list[Lineage]:
    return [each for each in map(lookup, values) if each is not None and not is_empty(each)]


def choices(op: Op) -> Lineage:
    """What decided the arguments, or picked these trees among others."""
    return learning(compiled.choices_in([(op.receiver, op.own), *op.arguments()]))


def whole(op: Op) -> Lineage | None:
    """A call on parameters, gradients or an optimiser's state: all that comes out has it all."""
    found, chosen = lineages(leaves(given(op))), choices(op)
    if any(each.rows is not None for each in found):
        return unknown.call(op)
    found += [chosen] if chosen.learned else []
    lineage = array_api.of_summaries(op, found, leaves)
    # A leaf that was passed through has its own lineage, so the choice goes with the tree.
    return lineage or (chosen if chosen.learned and op.result is not None else None)


def leaf_by_leaf(op: Op) -> Lineage | None:
    """`tree.map`, `device_get` and the like. The user's own function has been traced."""
    results, chosen = sys.modules["jax"].tree_util.tree_leaves(op.result), choices(op)
    trees = [sys.modules["jax"].tree_util.tree_leaves(v) for v in op.args if not callable(v)]
    trees = [each for each in trees if len(each) == len(results)]
    if not trees:
        return whole(op)
    # Only the first calls of the function are traced, and the rest drew on the same.
    rest = merge_all(e.learned for _, e in op.returns or () if e and e.rows is None and op.paused)
    known: dict[tuple[int, ...], Lineage] = {}
    for result, *sources in zip(results, *trees, strict=True):
        if not is_empty(lookup(result)) or not (found := lineages(sources)):
            continue
        key = tuple(map(id, found))
        if all(each.rows is None for each in found):
            is_copy = len(found) == 1 and not op.returns
            known[key] = known.get(key) or (found[0] if is_copy else gradients.combined(found))
            put(result, known[key].plus(rest))
        elif lineage := _with_rows(op, result, sources, found):
            put(result, lineage.plus(rest))
    if is_data(op.result) or is_scalar(op.result):
        return decided(lookup(op.result), chosen.learned)
    return chosen


def _with_rows(
    op: Op, result: Any, sources: Sequence[Any], found: Sequence[Lineage]
) -> Lineage | None:
    if len(sources) == 1 and found[0].rows is not None:
        # `shard` puts the device before the row, and `unreplicate` takes it away.
        shapes = [[size for size in shape_of(each) if size != 1] for each in (result, sources[0])]
        if shapes[0] == shapes[1]:
            return found[0]
    return lost(result, found, op.site, f"{op.name}()")
