"""Arrays: calls that put several together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, sources
from caulk.flow.kinds import SEQUENCES, is_a, is_data, is_edge_list, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.table import slot_for
from caulk.libraries.shared import indexing
from caulk.libraries.shared.arrays.kind import misfit, moved
from caulk.libraries.shared.handlers import gathered
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.values import (
    ONE_ROW,
    PLAIN,
    Lineage,
    blend,
)


def concatenated(op: Op, values: Sequence[Any], axis: int) -> Lineage | None:
    """`axis` is counted in the result."""
    pairs, shape = containers.items_of(values, op.lineage(values)), shape_of(op.result)
    parts = gathered(op, (pair for pair in pairs if math.prod(shape_of(pair[0]))))
    present = [each for _, each in parts if each is not None]
    if not present or not shape:
        return None
    axis %= len(shape)
    with_rows = [each for each in present if each.rows is not None]
    if not with_rows or any(each.ancestry.scores for each in present):
        return Lineage(blend(each.ancestry for each in present), over=assembly.all_over(present))
    lead = with_rows[0]
    rank = len(shape_of(next(value for value, each in parts if each is lead)))
    if lead.many_rows and rank < len(shape) and axis == 0:
        return assembly.stacked([each for _, each in parts], op.site)
    spans = [each.rows for each in with_rows if each.rows is not None]
    if all(span.same(spans[0]) for span in spans):
        if lead.axis == ONE_ROW and len(parts) > 1 and shape[0] != len(parts):
            return assembly.side_by_side(present)
    elif axis < lead.axis:
        # Stretches of a series, each of which was given an axis for the batch.
        return assembly.stacked([each and each.bare(axis=0) for _, each in parts], op.site)
    elif shape[axis] == len(spans) > 2 and all(len(span) == 1 for span in spans):
        return assembly.end_to_end([each.bare(axis=axis) for each in with_rows], op.site)
    if axis == max(lead.axis, 0):
        return _joined_rows(op, parts, axis)
    if len(shape) != 2 or axis != 1:
        return assembly.side_by_side(present)
    widths = [(*shape_of(value), 1)[1] for value, _ in parts]
    lineage = assembly.widened([each for _, each in parts], widths, op.site)
    if lineage is not None and len(with_rows) > 2 and all(width == 1 for width in widths):
        return _as_lags(op, lineage, with_rows)
    return lineage


def _as_lags(op: Op, lineage: Lineage, parts: Sequence[Lineage]) -> Lineage:
    """Columns that are one series, each shifted against the last, are windows."""
    rows = [part.rows for part in parts if part.rows is not None and part.rows.start is not None]
    starts = sorted({each.start or 0 for each in rows})
    if (
        len(starts) < len(parts)
        or len({id(each.parent) for each in rows}) > 1
        or rows[0].parent is None
    ):
        return lineage
    ends = np.arange(starts[-1], starts[-1] + len(rows[0]))
    return indexing.windows(
        Lineage(lineage.ancestry, rows=rows[0].parent), ends, starts[-1] - starts[0] + 1, op
    )


def _joined_rows(op: Op, parts: Sequence[Held], axis: int) -> Lineage:
    found = []
    predicted = any(each.ancestry.role for _, each in parts if each)
    for value, each in parts:
        if each is None or each.rows is None:
            count = (*shape_of(value), 1, 1)[axis]
            if predicted or not is_data(value) or axis != is_edge_list(value):
                unknown = Rows(np.full(count, UNFILLED))
                each = Lineage(each.ancestry if each else PLAIN, rows=unknown, axis=axis)
            else:
                each = sources.adopted(value, each, op.site)
        found.append(each)
    return assembly.end_to_end([each for each in found if each is not None], op.site)


def concatenation(op: Op) -> Lineage | None:
    values = op.argument(0)
    if op.name == "append":
        values = [op.argument(0), op.argument(1)]
        axis = op.argument("axis")
        if axis is None and any(math.prod(shape_of(v)[1:]) > 1 for v in values):
            whole = assembly.side_by_side([op.data(value) for value in values])
            return whole and Lineage(whole.ancestry, over=whole.rows)
        containers.set_slots(values, [slot_for(v, op.lineage(v)) for v in values])
        return concatenated(op, values, axis or 0)
    if not is_a(values, SEQUENCES):
        whole = op.data(values)
        return whole and (whole if whole.rows is None else misfit(whole, shape_of(op.result)))
    sideways = 1 if len(shape_of(op.result)) > 1 else 0
    fixed = {"vstack": 0, "row_stack": 0, "hstack": sideways, "column_stack": 1, "dstack": 2}
    if op.name not in fixed:
        return concatenated(op, values, op.parameter(0, "axis", "dim", default=0) or 0)
    return concatenated(op, values, fixed[op.name])


def stacking(op: Op) -> Lineage | None:
    values, rank = op.argument(0), len(shape_of(op.result))
    axis = op.parameter(0, "axis", "dim", default=0) % rank
    whole = op.data(values)
    if whole is None or axis == 0 or not whole.many_rows:
        return whole
    if rank == 2 and whole.axis == 1 and is_a(values, SEQUENCES):
        return concatenated(op, values, 1)
    order = list(range(1, rank))
    order.insert(axis, 0)
    return moved(whole, order)
