"""pandas: stores into frames and series."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caulk.tracer.adapters import indexing
from caulk.tracer.adapters._handlers import (
    gathered,
)
from caulk.tracer.adapters._tables import (
    put_ahead,
    set_columns,
    traits_by_label,
    with_names,
)
from caulk.tracer.adapters.pandas.labels import is_frame, is_labelled, pandas
from caulk.tracer.adapters.pandas.selecting import ColumnOf, Key, column_positions, is_mask
from caulk.tracer.flow import assembly, choices, containers, sources
from caulk.tracer.flow.kinds import (
    SEQUENCES,
    is_a,
    kind_of,
    shape_of,
)
from caulk.tracer.flow.operation import Op
from caulk.tracer.flow.table import put
from caulk.tracer.model.lazy import np
from caulk.tracer.model.lineage import DATA, PLAIN, Lineage, Trait, blend, new_column
from caulk.tracer.model.rows import UNFILLED, Rows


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


def incoming(op: Op, own: Lineage, value: Any, new: Lineage | None, width: int) -> list[Trait]:
    """A trait for each column that `value` is stored in."""
    if (
        width > 1
        and is_a(value, (*SEQUENCES, dict))
        and len(value) == width
        and not shape_of(value)[1:]
    ):
        cells = (containers.gather(v, each, op.site) for v, each in containers.items_of(value, new))
        return [each.trait if each else PLAIN for each in cells]
    [(_, new)] = gathered(op, [(value, new)])
    is_aligned = (
        is_labelled(value)
        or new is None
        or new.rows is None
        or own.rows is None
        or len(new.rows) != len(own.rows)
    )
    traits = assembly.column_traits(new, width, None if is_aligned else own.rows)
    if (
        new is not None
        and new.rows is not None
        and own.rows is not None
        and new.trait.role
        and not new.rows.set & own.rows.set
    ):
        traits = [
            trait.plus(sources.opaque(op.site, "predictions stored beside other rows"))
            for trait in traits
        ]
    return [(t if t.column or t.scores else new_column(t))._replace(site=op.site) for t in traits]


def _rows_from(target: Any, own: Lineage, new: Lineage | None) -> Lineage:
    """A frame that was made to collect results takes the rows of the first that it is given."""
    if new is None or new.rows is None or not new.many_rows or own.trait.scores:
        return own
    is_blank = not any(column.loaded for column in own.trait.origin) and not own.trait.role
    if not len(target) or (
        len(new.rows) == len(target) and (own.rows is None or (is_blank and new.trait.role))
    ):
        return own.but(rows=new.rows, index=None)
    return own


def assign(
    op: Op, target: Any, own: Lineage | None, rows: Key, columns: Key, *, positional: bool = False
) -> None:
    """`op.args[2]` is about to be stored in `target`."""
    value, new = op.args[2], op.inputs[2]
    rows = None if rows is None or indexing.is_whole(rows[0]) else rows
    whole = containers.gather(value, new, op.site)
    own = _rows_from(target, own or Lineage(), whole)
    if is_frame(target) and own.columns is None:
        own = with_names(own, target.columns)
    mask = containers.gather(*rows, op.site) if rows else None
    where = whole.rows if rows and whole is not None and whole.rows is not None else None

    def written(old: Trait | None, trait: Trait) -> Trait:
        if mask is not None and rows and is_frame(rows[0]):
            # Each cell's own test, and not the whole row's, put the value there.
            trait = trait.plus(mask.learned)
        elif mask is not None and mask.many_rows and is_mask(rows and rows[0]):
            # The value was put there because of what the mask read.
            read = mask.trait._replace(column=None, role=mask.trait.role if whole is None else DATA)
            trait = blend([trait, read])._replace(
                column=trait.column, role=max(trait.role, read.role)
            )
        if old is None or (rows is None and not op.name):
            return trait if rows is None else assembly.filled(PLAIN, trait, where)
        return assembly.filled(old, trait, where)._replace(
            site=op.site if trait.origin - {trait.column} else old.site
        )

    if not is_frame(target):
        lineage = own.but(trait=written(own.trait, incoming(op, own, value, new, 1)[0]))
        pending(target, _rows_filled(target, lineage, rows, whole, positional))
        return
    names = _assigned_labels(target, columns, positional)
    known = traits_by_label(own)
    if is_a(value, dict) and all(name in value for name in names):
        value = [value[name] for name in names]
    traits = incoming(op, own, value, new, len(names))
    picks = choices.by_key(
        [containers.gather(*columns, op.site)] if columns else [], op.site, columns=True
    )
    changes = [
        (name, written(known.get(name), t).plus(picks))
        for name, t in zip(names, traits, strict=True)
    ]
    pending(target, set_columns(own, changes))


def _rows_filled(
    target: Any, own: Lineage, rows: Key, new: Lineage | None, positional: bool
) -> Lineage:
    """A blank series that collects out-of-fold predictions takes their rows."""
    if own.rows is not None and any(column.loaded for column in own.trait.origin):
        return own
    if rows is None or new is None or new.rows is None or not new.trait.role:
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
