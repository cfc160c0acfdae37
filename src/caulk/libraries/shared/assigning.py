"""Stores into arrays by a subscript."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import (
    assembly,
    choices,
    lookups,
    parallel,
    reducing,
    score_tables,
)
from caulk.flow.kinds import (
    MOST_COLUMNS,
    as_one_row,
    shape_of,
)
from caulk.flow.operation import Op
from caulk.flow.operators import changed_in_place
from caulk.flow.table import is_empty, put
from caulk.libraries.shared.handlers import (
    gathered,
)
from caulk.libraries.shared.indexing import EVERYTHING, Key, is_array, is_whole
from caulk.lineage.decisions import decided
from caulk.lineage.influences import merge_all
from caulk.lineage.rows import UNFILLED, Rows, Window
from caulk.lineage.scores import pooled
from caulk.lineage.values import (
    DATA,
    ONE_ROW,
    PLAIN,
    Ancestry,
    Lineage,
    blend,
    new_column,
)


class Filling(NamedTuple):
    """The detail of a buffer that owns its rows, so that they can be written in place."""

    buffer: int


def _rows_written(target: Any, own: Lineage | None, key: Any, new: Lineage) -> Lineage:
    """`own`, with the rows of `new` at `key`."""
    assert new.rows is not None
    count = shape_of(target)[0]
    size = len(range(count)[key]) if type(key) is slice else 0
    if size > 1 and (one := as_one_row(new)).axis == ONE_ROW and one.rows is not None:
        # The nodes or the words of one sample, in a batch that is packed by hand.
        new = one.bare(rows=one.rows.take(np.zeros(size, int)), axis=0)
    assert new.rows is not None
    if own is not None and own.rows is not None:
        present = own.rows.take(key)
        if len(present) != len(new.rows) or present.same(new.rows):
            return own
        if own.detail == Filling(id(target)) and not own.rows.copies:
            own.rows.fill(key, new.rows.ids if type(key) is not int else new.rows.first)
            return own
        ids = own.rows.ids.copy()
    else:
        ids = np.full(count, UNFILLED)
        if len(np.atleast_1d(ids[key])) != len(new.rows):
            return own or Lineage()
    ids[key] = new.rows.ids if type(key) is not int else new.rows.first
    rows = Rows(ids, new.rows.picked, new.rows.windows)
    return (own or Lineage()).but(rows=rows, axis=0, detail=Filling(id(target)))


def assign(
    op: Op, target: Any, own: Lineage | None, keys: Sequence[Key], value: Any, new: Lineage | None
) -> None:
    """`target[keys] = value` is about to happen."""
    own = None if is_empty(own) else own
    [(_, new)] = gathered(op, [(value, new)])
    has_gaps = keys and own is not None and type(own.detail) is not Filling
    if has_gaps and len(shape_of(value)) == 1 and getattr(keys[0].value, "ndim", 1) == 1:
        new = reducing.as_drawn(new, own, keys[0].value, op.site)
    masks = [k.lineage for k in keys if k.lineage is not None and k.lineage.rows is not None]
    picks = choices.by_key((key.lineage for key in keys), op.site, columns=True)
    if not keys or (new is None and not masks):
        if picks and keys:
            put(target, decided(own, picks) or Lineage())
        return
    shape = shape_of(target)
    axis = own.axis if own is not None and own.rows is not None else 0
    row_key = keys[max(axis, 0)].value
    if masks and own is not None and own.rows is not None and getattr(row_key, "ndim", 1) > 1:
        # `table[table < 0] = 0` tests each cell by itself.
        learned = merge_all(each.learned for each in (masks[0], new) if each)
        changed_in_place(target, own, own.plus(learned))
        return
    if masks and (new is None or new.rows is None):
        # `labels[probabilities > 0.5] = 1`, or a one-hot `codes[range(n), y] = 1`
        masks = [each for each in masks if each.ancestry.role] or masks
        mask = masks[-1]
        new = mask.bare(
            ancestry=blend([*(each.ancestry for each in masks), new.ancestry if new else PLAIN])
        )
        if is_array(row_key) and row_key.dtype != bool and (picked := lookups.members(mask.rows)):
            new = new.plus({picked: None})
        if mask.rows is not None and len(mask.rows) == shape[max(axis, 0)]:
            row_key = EVERYTHING
    assert new is not None
    new = parallel.beside(new, own.rows if own else None)
    if new.ancestry.scores or new.rows is None:
        ancestry = blend([own.ancestry if own else PLAIN, new.ancestry._replace(role=DATA)]).plus(
            picks
        )
        if op.name and masks:
            # `counts[predicted, label] += 1` is one score, which grows by a row.
            ancestry = ancestry._replace(scores=pooled(ancestry.scores))
        if own is None or own.rows is None or new.ancestry.scores:
            at = tuple(key.value for key in keys)
            is_table = ancestry.scores and not op.name
            cells = score_tables.stored(target, own, at, value, new) if is_table else None
            changed_in_place(target, own, Lineage(ancestry, detail=cells))
            return
    lineage = own or Lineage()
    is_stretch = type(row_key) is int and new.many_rows and len(new.rows or ()) > 1
    if is_stretch and len(shape) > 1 and (own is None or type(own.detail) is Filling):
        _assign_stretch(op, target, own, row_key, new)
        return
    if new.rows is not None and axis == 0 and getattr(row_key, "ndim", 1) == 1:
        whole_rows = all(is_whole(key.value) for key in keys[1:])
        if (
            lineage.rows is None
            or whole_rows
            or type(lineage.detail) is Filling
            or new.ancestry.role
        ):
            lineage = _rows_written(target, own, row_key, new)
    everywhere = is_whole(row_key) or new.rows is None
    changed_in_place(
        target, own, _ancestries_written(op, lineage, keys, new, everywhere).plus(picks)
    )


def _assign_stretch(op: Op, target: Any, own: Lineage | None, position: int, new: Lineage) -> None:
    """`table[i] = many rows`: one window of a series, or one model's predictions."""
    assert new.rows is not None
    if new.ancestry.role or new.rows.start is None or new.rows.parent is None:
        ancestry = blend([own.ancestry, new.ancestry]) if own else new.ancestry
        put(target, Lineage(ancestry, rows=new.rows, axis=1, detail=Filling(0)))
        return
    window = Window(new.rows.parent, len(new.rows), op.site)
    last = new.bare(rows=Rows(range(new.rows.last, new.rows.last + 1), None, (window,)))
    lineage = _rows_written(target, own, position, last)
    put(target, lineage if own else lineage.but(ancestry=new_column(new.ancestry, same_row=False)))


def _ancestries_written(
    op: Op, own: Lineage, keys: Sequence[Key], new: Lineage, everywhere: bool
) -> Lineage:
    rows = None if everywhere else new.rows

    def written(old: Ancestry, ancestry: Ancestry) -> Ancestry:
        if everywhere and new.rows is not None and not op.name and is_whole(keys[0].value):
            return ancestry._replace(site=op.site)
        return assembly.filled(old, ancestry, rows)

    columns = own.columns
    width = shape_of(op.args[0])[1:] if own.axis != ONE_ROW else shape_of(op.args[0])
    is_by_column = new.columns is not None or len(keys) < 2 or not is_whole(keys[-1].value)
    if columns is None and len(width) == 1 and own.ancestry == PLAIN and width[0] <= MOST_COLUMNS:
        columns = (PLAIN,) * width[0] if is_by_column else None
    if columns is None or own.axis > 0 or getattr(keys[-1].value, "ndim", 1) > 1:
        return own.but(ancestry=assembly.filled(own.ancestry, new.ancestry, rows))
    positions = np.atleast_1d(np.arange(len(columns))[keys[-1].value]).tolist()
    ancestries = list(columns)
    if len(keys) > 1 and is_array(keys[0].value) and is_array(keys[-1].value):
        positions = list(range(len(columns)))
    incoming = assembly.column_ancestries(new, len(positions), None)
    for at, ancestry in zip(positions, incoming, strict=True):
        ancestries[at] = written(ancestries[at], ancestry)
    return own.but(columns=tuple(ancestries))
