"""Arrays: calls that work along an axis. Across the rows, that makes a statistic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import algebra, choices, records, reducing, score_tables, sources
from caulk.flow.kinds import SEQUENCES, is_data, is_number, shape_of
from caulk.flow.operation import Op
from caulk.flow.table import is_empty, put
from caulk.libraries.shared.arrays.cells import deliver, operands
from caulk.libraries.shared.handlers import regrouped
from caulk.lineage.influences import merge_all, spread
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.values import (
    DATA,
    ERROR,
    Ancestry,
    Lineage,
    blend,
    new_column,
)

_LOOKING_BACK = ("cumsum", "cumprod", "nancumsum", "diff", "pad", "lfilter", "sosfilt")
_REGRESSIONS = ("lstsq", "nnls")
"""Given predictions and labels, these fit a blend, where a correlation would be a score."""


def _axes_of(op: Op, default: Any = None) -> Sequence[int] | None:
    """The axes that a call works along, or `None` for all."""
    position = 1 if op.name.endswith(("quantile", "percentile", "norm", "topk")) else 0
    axis = op.parameter(position, "axis", "dim", default=default)
    rank = max(len(shape_of(op.subject)), 1)
    if type(axis) in SEQUENCES:
        return [int(each) % rank for each in axis]
    return [int(axis) % rank] if is_number(axis) and type(axis) is not bool else None


def _across_rows(own: Lineage, axes: Sequence[int] | None) -> bool:
    if own.over is not None and own.rows is None and own.ancestry.role:
        # Predictions that were packed or moved, whose last axis is still that of the classes.
        return axes is None or 0 in axes
    return not own.many_rows or axes is None or own.axis in axes


def _within_rows(op: Op, own: Lineage, axes: Sequence[int], result: Any) -> Lineage:
    """The result of work along other axes, so that each row stays itself."""
    dropped = len(shape_of(result)) < len(shape_of(op.subject))
    axis = own.axis - sum(each < own.axis for each in axes) * dropped
    ancestry = (
        own.ancestry if own.ancestry.column or own.ancestry.role else new_column(own.ancestry)
    )
    return own.bare(ancestry=ancestry, axis=axis, index=own.index, over=own.over)


def _subject(op: Op) -> Lineage | None:
    subject = op.subject
    own = op.data(subject)
    if is_empty(own):
        is_table = records.is_column(subject) and math.prod(shape_of(subject)) > 1
        return op.rows(subject) if is_table else None
    return own


def reduction(op: Op) -> Lineage | None:
    own, axes = _subject(op), _axes_of(op)
    if own is None:
        return None
    others = [each for value, each in op.gathered(receiver=False) if value is not op.subject]
    extra = merge_all(spread(each.learned, each.rows) for each in others)
    if axes is not None and not _across_rows(own, axes):
        weights = [reducing.as_parameter(each, op.site) for each in others if each.ancestry.scores]
        extra = merge_all([extra, *weights])
        return deliver(op, _within_rows(op, own, axes, op.result).plus(extra))
    if op.name in ("any", "all"):
        return None if own.many_rows else own.bare()
    is_extreme = op.name.removeprefix("nan") in ("max", "min", "amax", "amin")
    if is_extreme and not shape_of(op.result):
        return choices.extreme(own, op.site, op.name, op.result)

    def of_one_cell(scores: Lineage) -> Lineage | None:
        if is_extreme:
            return choices.extreme(scores, op.site, op.name, None)
        return reducing.summarised(scores.ancestry, pool=True)

    if axes is not None and (table := score_tables.along(own, op.subject, axes, of_one_cell)):
        return deliver(op, table.plus(extra))
    return deliver(op, reducing.reduced(own, op.site, op.name, op.result).plus(extra))


def position(op: Op) -> Lineage | None:
    """`argmax` and `argmin`. The most likely class of each row is no selection."""
    own, axes = _subject(op), _axes_of(op)
    if own is None:
        return None
    if axes is not None and not _across_rows(own, axes):
        return _within_rows(op, own, axes, op.result)
    return choices.position_of(own, op.site, op.name, op.result)


def sorting(op: Op) -> Lineage | None:
    own, axes = _subject(op), _axes_of(op, -1)
    if op.name.endswith(("partition", "topk")):
        axes = [op.parameter(1, "axis", "dim", default=-1) % max(len(shape_of(op.subject)), 1)]
    if own is None:
        return None
    lineage: Lineage | None
    if axes is not None and not _across_rows(own, axes):
        lineage = _within_rows(op, own, axes, op.result if is_data(op.result) else op.subject)
    elif own.many_rows and not own.ancestry.scores:
        # Sorted values are on their way to being a quantile.
        lineage = (
            choices.positions(own)
            if op.name.startswith("arg")
            else reducing.statistic(own, op.site, "sort()")
        )
    elif op.name.startswith("arg") and own.ancestry.scores:
        lineage = Lineage(Ancestry(order=choices.ranking(own, op.site)))
    else:
        lineage = choices.ordered(own.bare(), own, op.site)
    if op.result is None:
        put(op.subject, lineage or Lineage())
    return lineage


def along(op: Op) -> Lineage | None:
    """Work along one axis that keeps the shape, or nearly: softmax, running sums, transforms."""
    own = op.data(op.subject)
    if own is None or not own.many_rows:
        return own and own.bare(over=own.over)
    assert own.rows is not None
    shape, axis = (
        shape_of(op.result),
        op.argument("axis", 0 if len(shape_of(op.subject)) == 1 else ""),
    )
    is_across = axis is None or (is_number(axis) and axis % len(shape_of(op.subject)) == own.axis)
    if is_across and op.name not in _LOOKING_BACK and not own.ancestry.role:
        own = own.plus(sources.unknown_step(op.site, f"{op.name}() across rows", own.rows.set))
    assert own.rows is not None
    if own.axis < len(shape) and shape[own.axis] == len(own.rows):
        return deliver(
            op, own.bare(ancestry=own.ancestry if own.ancestry.role else new_column(own.ancestry))
        )
    if op.name == "diff" and own.axis < len(shape):
        rows = own.rows.take(slice(len(own.rows) - shape[own.axis], None))
        return own.bare(rows=rows, ancestry=new_column(own.ancestry))
    if op.name == "pad" and (widths := op.argument("pad_width")) is not None:
        added = np.broadcast_to(widths, (len(shape), 2))[own.axis]
        ids = np.pad(own.rows.ids, added, constant_values=UNFILLED)
        return own.but(rows=Rows(ids, own.rows.picked), index=None)
    return regrouped(op, own)


def estimate(op: Op) -> Lineage | None:
    """A figure from all the rows of all the arguments: a covariance, a histogram, a regression."""
    pairs = operands(op)
    like = next((each for _, each in pairs if each and each.many_rows), None)
    pairs = [(v, op.rows(v, like) if is_data(v) and not each else each) for v, each in pairs]
    sides = [each for _, each in pairs if each is not None and each.many_rows]
    if not sides:
        found = [each.ancestry for _, each in pairs if each]
        return Lineage(blend(found)) if found else None
    met = algebra.combine("eq", [(None, each.bare()) for each in sides[:2]], None, op.site)
    if met is not None and met.ancestry.role == ERROR and op.name not in _REGRESSIONS:
        return reducing.hand_written(met, op.site, op.result)
    ancestry = blend(each.ancestry for _, each in pairs if each)
    whole = sides[0].bare(
        ancestry=ancestry._replace(role=DATA) if op.name in _REGRESSIONS else ancestry
    )
    lineage = reducing.statistic(whole, op.site, f"{op.name}()", joint=len(sides) > 1)
    for member in op.result if type(op.result) is tuple else ():
        if is_data(member):
            put(member, lineage)
    return lineage
