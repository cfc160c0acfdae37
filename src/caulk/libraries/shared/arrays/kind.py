"""Arrays: their subscripts and attributes, and the axis that their rows lie along."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from typing import Any

from caulk.flow import reducing, score_tables, sources
from caulk.flow.kinds import Kind, is_a
from caulk.flow.operation import Op
from caulk.libraries.shared import assigning, indexing
from caulk.lineage.values import (
    ONE_ROW,
    Lineage,
    new_column,
)


class ArrayKind(Kind):
    transposes: Sequence[str] = ("T", "mT")
    views: Sequence[str] = ("real", "A", "A1", "data", "flat", "values")

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        shape = value.shape
        if lineage.rows is not None and lineage.axis != ONE_ROW:
            if lineage.axis >= len(shape) or shape[lineage.axis] != len(lineage.rows):
                return misfit(lineage, tuple(shape))
        if lineage.columns is not None:
            rank = 1 if lineage.axis == ONE_ROW else 2
            if len(shape) != rank or shape[-1] != len(lineage.columns) or lineage.axis > 0:
                return lineage.but(columns=None, names=None, index=None)
        return lineage if lineage.index is None else lineage.but(index=None)

    def getitem(self, op: Op) -> Lineage | None:
        (value, key), (own, by) = op.args, op.inputs
        if is_a(key, str) or (type(key) is list and key and is_a(key[0], str)):
            own = sources.adopted(value, own, op.site)
            return own and own.bare(ancestry=new_column(own.ancestry, same_row=False))
        return indexing.select(op, value, own, indexing.keys_by_axis(op, key, by, len(value.shape)))

    def setitem(self, op: Op) -> None:
        (target, key, value), (own, by, new) = op.args, op.inputs
        key = indexing.EVERYTHING if is_a(key, str) else key
        keys = indexing.keys_by_axis(op, key, by, len(target.shape))
        assigning.assign(op, target, own, keys, value, new)

    def getattr(self, op: Op) -> Lineage | None:
        (value, name), own = op.args, op.inputs[0]
        if own is None:
            return None
        if name in self.transposes:
            return moved(own, list(range(len(value.shape)))[::-1])
        if name in ("shape", "size") and own.counted is not None:
            return reducing.hand_written(own.counted, op.site)
        return own if name in self.views else None


def checksum(array: Any) -> Hashable:
    """Of a numpy array's memory. For objects, that is which objects they are."""
    array = array.T if array.flags.f_contiguous else array
    is_plain = array.flags.c_contiguous and array.dtype.kind in "biufc"
    return array.shape, zlib.crc32(array.data if is_plain else array.tobytes())


def misfit(lineage: Lineage, shape: Sequence[int]) -> Lineage:
    """The lineage of a value whose shape does not bear out the rows that we expected."""
    assert lineage.rows is not None
    if len(lineage.rows) == 1:
        return lineage.bare(axis=ONE_ROW)
    if list(shape).count(len(lineage.rows)) == 1:
        return lineage.bare(axis=list(shape).index(len(lineage.rows)))
    return Lineage(lineage.ancestry, over=lineage.rows)


def moved(own: Lineage, order: Sequence[int]) -> Lineage:
    """`own` after its axes were put in `order`. Columns wait in `detail` for the way back."""
    if not own.many_rows:
        cells = score_tables.moved(own, order)
        return own.bare(over=own.over, detail=cells) if len(order) > 1 else own
    axis = [each % len(order) for each in order].index(own.axis)
    if axis == own.axis:
        return own
    if axis == 0 and type(own.detail) is Lineage and own.detail.ancestry is own.ancestry:
        return own.detail.but(rows=own.rows)
    return own.bare(axis=axis, detail=own)
