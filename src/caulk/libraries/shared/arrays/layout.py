"""Arrays: calls that move the cells of one array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, choices
from caulk.flow.kinds import SEQUENCES, is_data, shape_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.libraries.shared import indexing
from caulk.libraries.shared.arrays.cells import deliver
from caulk.libraries.shared.arrays.kind import misfit, moved
from caulk.lineage.rows import Batches, Rows
from caulk.lineage.values import (
    ONE_ROW,
    Lineage,
    learning,
    new_column,
)

_MOST_CELLS_WITH_IDS = 20_000_000


def _pixels(lines: Rows, old: Sequence[int], new: Sequence[int]) -> Rows | None:
    """The pixels of one scene are its samples, if a map with a label for each has been loaded.

    The last pixel of each line keeps that line's id, so that the way back needs no renaming.
    """
    source = RUN.ledger.source_of(lines.first)
    is_scene = len(old) == 3 and RUN.saved.get(("labels of pixels", old[:2]))
    if not (is_scene and source and lines.same(source.rows) and new[0] == old[0] * old[1]):
        return None
    if ("pixels", source) not in RUN.saved:
        ids = RUN.ledger.new_source(source.name, new[0], source.site).rows.ids
        ids[old[1] - 1 :: old[1]] = lines.ids
        RUN.saved["pixels", source] = ids
    return Rows(RUN.saved["pixels", source], lines.picked)


def _merged_with_earlier_axes(own: Lineage, lead: int, new: Sequence[int]) -> Lineage | None:
    """As when steps by samples become one long axis, on which the samples come round again."""
    count = len(own.rows or ())
    for axis, size in enumerate(new):
        before = math.prod(new[:axis])
        rounds = lead // before
        if not lead % before and rounds and not size % (rounds * count):
            if own.rows is not None and size <= _MOST_CELLS_WITH_IDS:
                positions = np.tile(np.arange(count).repeat(size // (rounds * count)), rounds)
                return own.bare(rows=own.rows.take(positions), axis=axis)
    return None


def _unfolded(own: Lineage, new: Sequence[int]) -> Lineage | None:
    """The way back from that."""
    rows = own.rows
    if rows is None or len(new) < 2 or new[0] < 2 or new[0] * new[1] != len(rows):
        return None
    grid = rows.ids.reshape(new[:2])
    is_repeated = new[1] > 1 and grid[0, 0] != grid[0, 1] and (grid == grid[0]).all()
    return own.bare(rows=rows.take(slice(new[1])), axis=1) if is_repeated else None


def reshaped(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    if own is None or own.rows is None or own.axis == ONE_ROW:
        if own is not None and own.axis == ONE_ROW and shape_of(op.result)[:1] == (1,):
            return own.but(axis=0)
        return own
    old, new, count = shape_of(op.subject), shape_of(op.result), len(own.rows)
    if not count or not math.prod(old):
        return None
    lead = math.prod(old[: own.axis])
    for axis, size in enumerate(new):
        if size == count and math.prod(new[:axis]) == lead:
            return deliver(
                op, own if (axis, new) == (own.axis, old) else own.bare(axis=axis, site=own.site)
            )
    if lead != 1 or not new:
        return _merged_with_earlier_axes(own, lead, new) or misfit(own, ())
    if folded := _unfolded(own, new):
        return folded
    axis = next((axis for axis, size in enumerate(new) if size != 1), 0)
    if new[axis] % count == 0 and new[axis] <= _MOST_CELLS_WITH_IDS:
        rows = _pixels(own.rows, old, new)
        rows = rows or own.rows.take(np.repeat(np.arange(count), new[axis] // count))
        return own.bare(rows=rows, axis=axis)
    if count % new[axis] == 0:
        step = count // new[axis]
        last = own.rows.take(slice(step - 1, None, step))
        return own.bare(rows=last, axis=axis, detail=Batches(own.rows, last))
    return misfit(own, ())


def transposed(op: Op) -> Lineage | None:
    own, rank = op.data(op.subject), len(shape_of(op.subject))
    if own is None:
        return None
    given = [value for value, _ in op.arguments() if value is not op.subject]
    if len(given) == 1 and type(given[0]) in SEQUENCES:
        given = list(given[0])
    order = list(range(rank))
    swaps = op.name in ("swapaxes", "swapdims") or type(op.subject).__module__.startswith("torch")
    if op.name in ("moveaxis", "movedim", "rollaxis"):
        if not all(type(each) is int for each in given):
            return misfit(own, shape_of(op.result)) if own.rows is not None else own
        order.insert([*given, 0][1] % rank, order.pop(given[0]))
    elif swaps and op.name != "permute" and len(given) == 2:
        order[given[0]], order[given[1]] = order[given[1]], order[given[0]]
    else:
        order = given if len(given) == rank and None not in given else order[::-1]
    return moved(own, order)


def rearranged(op: Op) -> Lineage | None:
    """Calls that move, repeat or drop items: do the same to their positions."""
    # A new vector that is repeated is more likely ids, weights or a pattern than data.
    is_pattern = op.name in ("repeat", "tile") and len(shape_of(op.subject)) < 2
    own = op.rows(op.subject) if is_data(op.subject) and not is_pattern else op.data(op.subject)
    keys = [each for value, each in op.gathered(receiver=False) if value is not op.subject]
    if own is None or own.rows is None or own.ancestry.scores:
        learned = choices.by_key(keys, op.site, columns=True)
        return own.bare().plus(learned) if own else learning(learned)
    if own.axis == ONE_ROW:
        return own.bare()
    shape = shape_of(op.subject)

    def replayed(axis: int) -> Any:
        narrow = [size if each == axis else 1 for each, size in enumerate(shape)]
        marks = np.arange(shape[axis]).reshape(narrow)
        named = {name: value for name, value in op.kwargs.items() if value is not op.subject}
        return getattr(np, op.name)(marks, *op.args[op.receiver is None :], **named)

    default = {"flip": range(len(shape)), "flipud": [0], "fliplr": [1], "tile": range(len(shape))}
    axis = op.parameter(0 if op.name == "flip" else 1, "axis", "dim", "dims")
    axes = (
        default.get(op.name, [0] if len(shape) == 1 else None)
        if axis is None
        else np.atleast_1d(axis) % len(shape)
    )
    if axes is None or len(shape_of(op.result)) != len(shape):
        return Lineage(own.ancestry, over=own.rows)
    if own.axis not in list(axes):
        learned = choices.by_key(keys, op.site, columns=True)
        if own.columns is None or op.name != "delete":
            return own.bare(
                ancestry=own.ancestry
                if own.ancestry.role
                else new_column(own.ancestry, same_row=False)
            ).plus(learned)
        return indexing.with_columns(own, replayed(1).ravel(), op).plus(learned)
    marks = np.moveaxis(replayed(own.axis), own.axis, 0)
    rows = own.rows.take(marks[(slice(None), *[0] * (marks.ndim - 1))], op.site)
    lineage = own if list(axes) == [own.axis] else own.bare()
    return lineage.but(
        rows=assembly.with_copies(rows, op.site) if len(rows) > len(own.rows) else rows
    )


def pieces(op: Op) -> None:
    """`split` and its kin, whose results lie one after another."""
    own = op.rows(op.subject)
    axis = {"vsplit": 0, "hsplit": 1}.get(op.name, op.parameter(1, "axis", "dim", default=0))
    start = 0
    for piece in op.result if own is not None else ():
        assert own is not None
        size = shape_of(piece)[axis]
        key, start = slice(start, start + size), start + size
        if own.rows is not None and axis % len(shape_of(piece)) == own.axis:
            put(piece, own.but(rows=own.rows.take(key, op.site), index=None))
        else:
            put(piece, indexing.with_columns(own if axis == 1 else own.bare(), key, op))
