"""polars: subscripts, attributes and stores of frames and series."""

from __future__ import annotations

from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, reducing, sources
from caulk.flow.kinds import SEQUENCES, Kind, is_a, is_data, register_kind
from caulk.flow.operation import Op
from caulk.flow.table import is_empty
from caulk.libraries.polars.expressions import NAMESPACES
from caulk.libraries.polars.tables import is_series
from caulk.libraries.shared import assigning, indexing
from caulk.libraries.shared.handlers import (
    Accessor,
    gathered,
)
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    put_ahead,
    set_columns,
    with_names,
)
from caulk.lineage.decisions import decisions_in
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, PLAIN, Ancestry, Lineage, learning, new_column


def as_column(own: Lineage, value: Lineage | None, site: Site) -> Ancestry:
    """The ancestry of `value`, once it is stored beside the rows of `own`."""
    if value is None or is_empty(value):
        return new_column(PLAIN)._replace(site=site)
    ancestry = value.ancestry
    if own.rows is not None and value.many_rows and value.rows is not None:
        if ancestry.role and not value.rows.set & own.rows.set:
            ancestry = ancestry.plus(
                sources.unknown_step(site, "predictions stored beside other rows")
            )
        if not value.rows.same(own.rows):
            ancestry = new_column(ancestry, same_row=False)
    elif own.rows is not None and not ancestry.scores:
        ancestry = new_column(ancestry, same_row=False)
    return (ancestry if ancestry.column or ancestry.scores else new_column(ancestry))._replace(
        site=site
    )


class _Data(Kind):
    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        if lineage.index is not None:
            lineage = lineage.but(index=None)
        if lineage.rows is None or (lineage.axis == 0 and len(lineage.rows) == len(value)):
            return lineage
        if lineage.axis == ONE_ROW:
            return lineage.but(axis=0) if len(value) == 1 else lineage
        return Lineage(lineage.ancestry, over=lineage.rows)

    def getattr(self, op: Op) -> Lineage | None:
        name, own = op.args[1], op.inputs[0]
        if own is None:
            return None
        if name in ("shape", "height") and own.counted is not None:
            return reducing.hand_written(own.counted, op.site)
        if name in ("columns", "schema"):
            return learning(decisions_in(own.learned))
        return own if name in ("plot", "style", *NAMESPACES.values()) else None


class _Series(_Data):
    def is_discrete(self, value: Any) -> bool:
        return not value.dtype.is_float()

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        if lineage.columns is not None and lineage.axis != ONE_ROW:
            lineage = lineage.but(columns=None, names=None)
        return super().fitted(value, lineage)

    def getitem(self, op: Op) -> Lineage | None:
        (value, key), (own, by) = op.args, op.inputs
        return indexing.select(op, value, own, indexing.keys_by_axis(op, key, by, 1))

    def setitem(self, op: Op) -> None:
        (target, key, value), (own, by, new) = op.args, op.inputs
        assigning.assign(op, target, own, indexing.keys_by_axis(op, key, by, 1), value, new)


def _names_columns(key: Any) -> bool:
    if type(key) is slice:
        return is_a(key.start, str) or is_a(key.stop, str)
    if is_a(key, SEQUENCES) or is_data(key):
        return len(key) > 0 and (is_a(key[0], str) or type(key[0]).__name__ in ("bool", "bool_"))
    return is_a(key, str)


class _Frame(_Data):
    is_table = True

    def names(self, value: Any) -> Any:
        return value.columns

    def is_discrete(self, value: Any) -> bool:
        return not any(dtype.is_float() for dtype in value.dtypes)

    def column(self, value: Any, name: str) -> Any:
        return np.array(value[name].to_numpy()) if name in value.columns else None

    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        ancestry = lineage.columns[position] if lineage.columns else None
        return lineage.bare(ancestry=ancestry, over=lineage.over)

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        lineage, names = super().fitted(value, lineage), value.columns
        if lineage.axis == 0 and (type(lineage.names) is not list or lineage.names != names):
            return with_names(lineage, names)
        return lineage

    def getitem(self, op: Op) -> Lineage | None:
        (value, key), (own, by) = op.args, op.inputs
        whole = indexing.EVERYTHING, None
        if type(key) is tuple and len(key) == 2 and not _names_columns(key):
            rows, columns = containers.items_of(key, by)
        else:
            rows, columns = (whole, (key, by)) if _names_columns(key) else ((key, by), whole)
        wanted = columns[0]
        if _names_columns(wanted):
            order = {name: position for position, name in enumerate(value.columns)}
            if is_a(wanted, str) or is_series(op.result):
                wanted = order[wanted if is_a(wanted, str) else op.result.name]
            else:
                wanted = [order[name] for name in op.result.columns]
        keys = [
            indexing.Key(indexing.as_index(each), held)
            for each, (_, held) in zip(
                (rows[0], wanted), gathered(op, [rows, columns]), strict=True
            )
        ]
        return indexing.select(op, value, own, keys)

    def setitem(self, op: Op) -> None:
        (target, key, value), (own, _, new) = op.args, op.inputs
        new = containers.gather(value, new, op.site)
        if own is None or own.columns is None:
            return
        if type(key) is tuple:
            name = key[1] if is_a(key[1], str) else target.columns[key[1]]
            old = ancestries_by_label(own)[name]
            changes = [(name, assembly.filled(old, new.ancestry if new else PLAIN, None))]
        else:
            changes = list(
                zip(key, assembly.column_ancestries(new, len(key), own.rows), strict=True)
            )
        put_ahead(target, set_columns(own, changes))


register_kind(_Frame(), "polars.DataFrame")
register_kind(_Series(), "polars.Series")
register_kind(Accessor(is_data), *(f"polars.{name}" for name in NAMESPACES))
