"""Lineage through matrix products, which are how hand-written models learn and predict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caulk.flow import algebra, graphs, meetings, reducing
from caulk.flow.algebra import Pair
from caulk.flow.kinds import kind_of, shape_of
from caulk.lineage.clock import clock
from caulk.lineage.influences import merge_all, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import (
    DATA,
    ERROR,
    ONE_ROW,
    PREDICTION,
    Ancestry,
    Lineage,
    Predictor,
    blend,
    joint_predictor,
    new_column,
)

DIAGONAL = object()
"""The detail of a square matrix that has one number for each row."""


def _between_nodes(pairs: Sequence[Pair], site: Site) -> Lineage | None:
    """A graph or a diagonal matrix times a table, whose rows each stay where they are."""
    (left, matrix), (right, table) = pairs[0], pairs[-1]
    kind, count = kind_of(left), shape_of(right)[:1]
    if table is None or table.rows is None or table.axis or shape_of(left) != count * 2:
        return None
    if matrix is not None and matrix.detail is DIAGONAL:
        return algebra.combine("mul", [(right, table), (right, matrix.bare())], right, site)
    is_new = matrix is None or not (matrix.ancestry.origin & table.ancestry.origin)
    if not (is_new and kind and (kind.is_sparse(left) or graphs.is_graph(left, pairs))):
        return None
    passed = reducing.learn(
        "statistic", site, "a sum over neighbours", table.rows, table.ancestry.origin
    )
    passed.needs_labels = True
    learned = merge_all([spread(table.learned, table.rows), {passed: None}])
    learned = merge_all([learned, graphs.structure(matrix)]) if matrix else learned
    ancestry = table.ancestry._replace(learned=learned)
    return table.bare(ancestry=ancestry if ancestry.role else new_column(ancestry, same_row=False))


def _axis_after(axis: int, position: int, ranks: Sequence[int], result: Any) -> int:
    """Where an operand's axis is in the product. Axes before the last two are batches."""
    if axis < 0:
        return axis
    if position and axis == ranks[position] - 1:
        return len(shape_of(result)) - 1
    return axis + max(ranks) - ranks[position] if ranks[position] > 1 else axis


def contracted(pairs: Sequence[Pair], result: Any, site: Site, name: str) -> Lineage | None:
    """A matrix product: the left operand's last axis meets the right one's first."""
    if passed := _between_nodes(pairs, site):
        return passed
    kept: Lineage | None = None
    summed, learned, predictors = [], [], []
    for position, (value, each) in enumerate(pairs):
        if each is None:
            continue
        rank = len(shape_of(value))
        inner = rank - 1 if position == 0 else max(rank - 2, 0)
        axis = _axis_after(each.axis, position, [len(shape_of(v)) for v, _ in pairs], result)
        if each.ancestry.scores:
            learned.append(reducing.as_parameter(each, site))
        elif each.rows is None:
            learned.append(each.learned)
            predictors += [each.ancestry.predictor] if each.ancestry.predictor else []
        elif kept is not None and 0 <= each.axis < rank - 2 and kept.axis == axis:
            # Two batches of matrices: each row meets only itself.
            kept = algebra.combine(
                "mul", [(result, kept), (result, each.bare(axis=axis))], result, site
            )
        elif kept is not None and each.axis > inner and each.ancestry.role and kept.ancestry.role:
            # Each embedding is compared with all the others, which are only its candidates.
            learned.append(each.learned)
        elif each.axis == inner or (kept is not None and each.axis != ONE_ROW):
            summed.append(each)
        elif kept is not None and kept.many_rows:
            # One of several random projections, say, which we took for the rows of a table.
            learned.append(each.learned)
        else:
            kept = each.bare(axis=axis)
    if summed:
        if len(summed) == 2 and all(each.ancestry.role == ERROR for each in summed):
            return reducing.hand_written(summed[0], site, result)
        both = summed[0].bare(ancestry=blend(each.ancestry for each in summed)._replace(role=DATA))
        joint = len({each.ancestry.origin for each in summed}) > 1 or len(summed) == 1
        summary = reducing.statistic(both, site, f"{name}()", joint=joint)
        learned.append(summary.learned)
        learned.append(meetings.between(summed[0], summed[-1], site))
        predictors += [summary.ancestry.predictor] if summary.ancestry.predictor else []
    parameters = Ancestry(merge_all(learned), predictor=joint_predictor(predictors))
    if kept is None:
        return Lineage(parameters)
    ancestry = algebra.mixed([kept.ancestry, parameters], [kept.ancestry], True)
    if ancestry.column is not None:
        ancestry.column.is_mixture = True
    if not ancestry.role and reducing.has_fit(Lineage(parameters)):
        ancestry = ancestry._replace(
            role=PREDICTION, predictor=ancestry.predictor or Predictor(clock())
        )
    return kept.bare(ancestry=ancestry)
