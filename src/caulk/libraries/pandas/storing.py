"""pandas: stores into frames and series."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, choices, containers, reducing, sources
from caulk.flow.kinds import (
    SEQUENCES,
    is_a,
    kind_of,
    shape_of,
)
from caulk.flow.operation import Op
from caulk.flow.table import put
from caulk.libraries.pandas.labels import is_frame, is_labelled, pandas
from caulk.libraries.pandas.selecting import ColumnOf, Key, column_positions, is_mask
from caulk.libraries.shared import indexing
from caulk.libraries.shared.handlers import (
    gathered,
)
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    put_ahead,
    set_columns,
    with_names,
)
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.values import DATA, PLAIN, Ancestry, Lineage, blend, new_column


def replace(value: Any, lineage: Lineage) -> None:
    """`value` was changed in place."""
    if type(lineage.detail) is ColumnOf:
        lineage.detail.write_through(lineage)
    put(value, lineage)


def pending(value: Any, lineage: Lineage) -> None:
    """Likewise for a store that has yet to happen, so that `lineage` does not fit it yet."""
    if type(lineage.detail) is ColumnOf:
        lineage.detail.write_through(lineage)
    put_ahead(value, lineage)


def incoming(op: Op, own: Lineage, value: Any, new: Lineage | None, width: int) -> list[Ancestry]:
    """An ancestry for each column that `value` is stored in."""
    if (
        width > 1
        and is_a(value, (*SEQUENCES, dict))
        and len(value) == width
        and not shape_of(value)[1:]
    ):
        cells = (containers.gather(v, each, op.site) for v, each in containers.items_of(value, new))
        return [each.ancestry if each else PLAIN for each in cells]
    [(_, new)] = gathered(op, [(value, new)])
    is_aligned = (
        is_labelled(value)
        or new is None
        or new.rows is None
        or own.rows is None
        or len(new.rows) != len(own.rows)
    )
    ancestries = assembly.column_ancestries(new, width, None if is_aligned else own.rows)
    if (
        new is not None
        and new.rows is not None
        and own.rows is not None
        and new.ancestry.role
        and not new.rows.set & own.rows.set
    ):
        ancestries = [
            ancestry.plus(sources.unknown_step(op.site, "predictions stored beside other rows"))
            for ancestry in ancestries
        ]
    return [
        (t if t.column or t.scores else new_column(t))._replace(site=op.site) for t in ancestries
    ]


def _rows_from(target: Any, own: Lineage, new: Lineage | None) -> Lineage:
    """A frame that was made to collect results takes the rows of the first that it is given."""
    if new is None or new.rows is None or not new.many_rows or own.ancestry.scores:
        return own
    is_blank = not any(column.loaded for column in own.ancestry.origin) and not own.ancestry.role
    if not len(target) or (
        len(new.rows) == len(target) and (own.rows is None or (is_blank and new.ancestry.role))
    ):
        return own.but(rows=new.rows, index=None)
    return own


def _positions(target: Any, key: Any, positional: bool) -> Any:
    """Those of the rows at `key`, unless a function of the user's picks them."""
    if callable(key):
        return None
    marks = pandas().Series(np.arange(len(target)), target.index)
    with contextlib.suppress(LookupError, TypeError, ValueError):
        return np.atleast_1d((marks.iloc if positional else marks.loc)[key])
    return None


def assign(
    op: Op, target: Any, own: Lineage | None, rows: Key, columns: Key, *, positional: bool = False
) -> None:
    """`op.args[2]` is about to be stored in `target`."""
    value, new = op.args[2], op.inputs[2]
    rows = None if rows is None or indexing.is_whole(rows[0]) else rows
    if rows and len(shape_of(value)) == 1 and not is_labelled(value):
        new = reducing.as_drawn(new, own, _positions(target, rows[0], positional), op.site)
    whole = containers.gather(value, new, op.site)
    own = _rows_from(target, own or Lineage(), whole)
    if is_frame(target) and own.columns is None:
        own = with_names(own, target.columns)
    mask = containers.gather(*rows, op.site) if rows else None
    where = whole.rows if rows and whole is not None and whole.rows is not None else None

    def written(old: Ancestry | None, ancestry: Ancestry) -> Ancestry:
        if mask is not None and rows and is_frame(rows[0]):
            # Each cell's own test, and not the whole row's, put the value there.
            ancestry = ancestry.plus(mask.learned)
        elif mask is not None and mask.many_rows and is_mask(rows and rows[0]):
            # The value was put there because of what the mask read.
            read = mask.ancestry._replace(
                column=None, role=mask.ancestry.role if whole is None else DATA
            )
            ancestry = blend([ancestry, read])._replace(
                column=ancestry.column, role=max(ancestry.role, read.role)
            )
        if old is None or (rows is None and not op.name):
            return ancestry if rows is None else assembly.filled(PLAIN, ancestry, where)
        return assembly.filled(old, ancestry, where)._replace(
            site=op.site if ancestry.origin - {ancestry.column} else old.site
        )

    if not is_frame(target):
        lineage = own.but(ancestry=written(own.ancestry, incoming(op, own, value, new, 1)[0]))
        pending(target, _rows_filled(target, lineage, rows, whole, positional))
        return
    names = _assigned_labels(target, columns, positional)
    known = ancestries_by_label(own)
    if is_a(value, dict) and all(name in value for name in names):
        value = [value[name] for name in names]
    ancestries = incoming(op, own, value, new, len(names))
    picks = choices.by_key(
        [containers.gather(*columns, op.site)] if columns else [], op.site, columns=True
    )
    changes = [
        (name, written(known.get(name), t).plus(picks))
        for name, t in zip(names, ancestries, strict=True)
    ]
    pending(target, set_columns(own, changes))


def _rows_filled(
    target: Any, own: Lineage, rows: Key, new: Lineage | None, positional: bool
) -> Lineage:
    """A blank series that collects out-of-fold predictions takes their rows."""
    if own.rows is not None and any(column.loaded for column in own.ancestry.origin):
        return own
    if rows is None or new is None or new.rows is None or not new.ancestry.role:
        return own
    marks = pandas().Series(np.arange(len(target)), index=target.index)
    positions = np.atleast_1d((marks.iloc if positional else marks.loc)[rows[0]])
    if len(positions) != len(new.rows):
        return own
    ids = own.rows.ids.copy() if own.rows is not None else np.full(len(target), UNFILLED)
    ids[positions] = new.rows.ids
    return own.but(rows=Rows(ids, new.rows.picked), index=None)


def _assigned_labels(frame: Any, columns: Key, positional: bool) -> Sequence[Any]:
    if columns is None:
        return list(frame.columns)
    key = columns[0]
    if positional or type(key) is slice or is_mask(key):
        return list(
            frame.columns[
                np.atleast_1d(np.arange(frame.shape[1])[column_positions(frame, key, positional)])
            ]
        )
    return list(key) if type(key) is list or kind_of(key) else [key]
