"""pandas: frames, series, indexes and their indexers, as kinds of data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import choices, containers, reducing, sources
from caulk.flow.kinds import (
    Kind,
    is_data,
    is_scalar,
    register_kind,
    shape_of,
)
from caulk.flow.operation import Op
from caulk.flow.table import lookup
from caulk.libraries.pandas import labels
from caulk.libraries.pandas.labels import is_frame, is_labelled
from caulk.libraries.pandas.selecting import (
    Key,
    chosen_labels,
    is_mask,
    is_positional,
    select,
)
from caulk.libraries.pandas.storing import assign, pending
from caulk.libraries.shared import arrays, indexing
from caulk.libraries.shared.handlers import (
    Accessor,
    Helper,
)
from caulk.libraries.shared.tables import (
    at_positions,
    with_names,
)
from caulk.lineage.values import ONE_ROW, Lineage


def _checksum(column: Any) -> Hashable:
    """Arrow's arrays never change, and the others keep their values in numpy's."""
    if hasattr(column, "_pa_array"):
        return id(column._pa_array)
    held = column if type(column) is np.ndarray else getattr(column, "_ndarray", None)
    return arrays.checksum(np.asarray(getattr(column, "_data", column) if held is None else held))


def transposed(value: Any, own: Lineage) -> Lineage:
    flips = own.many_rows and is_frame(value)
    return own.bare(axis=1 - own.axis if flips else own.axis, over=own.over)


class Labelled(Kind):
    """What series and frames have in common."""

    def take(self, value: Any, positions: Any) -> Any:
        return value.iloc[positions]

    def fingerprint(self, value: Any) -> Hashable:
        """Column by column, since merely reading a frame may regroup its memory."""
        columns = value._iter_column_arrays() if is_frame(value) else [value._values]
        return (*map(id, value.axes), *map(_checksum, columns))

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        index = value.index
        if lineage.index is index or lineage.axis == ONE_ROW:
            return lineage
        if lineage.rows is None or (len(lineage.rows) == len(index) and not lineage.axis):
            return lineage.but(index=index)
        if lineage.axis:
            return (
                lineage
                if shape_of(value)[1:] == (len(lineage.rows),)
                else Lineage(lineage.ancestry, over=lineage.rows)
            )
        positions = None if lineage.index is None else labels.label_positions(lineage.index, index)
        if positions is None:
            return Lineage(lineage.ancestry, over=lineage.rows, index=index)
        return lineage.but(rows=at_positions(lineage.rows, positions, None), index=index)

    def aligned(self, op: Op, lineage: Lineage) -> Lineage:
        return labels.aligned(lineage, op.arguments(), op.result, op.site)

    def getattr(self, op: Op) -> Lineage | None:
        (value, name), own = op.args, op.inputs[0]
        is_label = own is not None and not (hasattr(type(value), name) or name.startswith("_"))
        if is_label or (is_labelled(op.result) and name not in ("T", "dtypes")):
            return self.getitem(op)
        if name in ("values", "array", "str", "dt", "cat") and own is None:
            own = sources.adopted(value, own, op.site)
        if own is None:
            return None
        if name == "T":
            return transposed(value, own)
        if name in ("index", "columns", "name"):
            return chosen_labels(own, name)
        if name in ("shape", "size") and own.counted is not None:
            return reducing.hand_written(own.counted, op.site)
        if name in ("shape", "size"):
            return choices.length_of(own)
        if name in ("loc", "iloc", "at", "iat", "plot", "style", "str", "dt", "cat"):
            return own
        return own.but(detail=None) if name in ("values", "array") else None

    def getitem(self, op: Op) -> Lineage | None:
        (value, key), (own, by) = op.args, op.inputs
        if is_frame(value) and not (type(key) is slice or is_mask(key)):
            return select(op, value, own, None, (key, by))
        return select(op, value, own, (key, by), None, positional=is_positional(key))

    def setitem(self, op: Op) -> None:
        (target, key, _), (own, by, _) = op.args, op.inputs
        if is_frame(target) and not (type(key) is slice or is_mask(key)):
            assign(op, target, own, None, (key, by))
        else:
            assign(op, target, own, (key, by), None)

    def setattr(self, op: Op) -> None:
        (target, name, _), own = op.args, op.inputs[0]
        if name == "columns" and own is not None:
            pending(target, own.but(names=None))
        elif is_frame(target) and name in target.columns:
            assign(op, target, own, None, (name, None))


class _Series(Labelled):
    def is_discrete(self, value: Any) -> bool:
        return bool(value.dtype.kind != "f")

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        if lineage.columns is not None and lineage.axis != ONE_ROW:
            lineage = lineage.but(columns=None, names=None)
        return super().fitted(value, lineage)


class _Frame(Labelled):
    is_table = True

    def names(self, value: Any) -> Any:
        return value.columns

    def is_discrete(self, value: Any) -> bool:
        return all(dtype.kind != "f" for dtype in value.dtypes)

    def column(self, value: Any, name: str) -> Any:
        if name in value.columns:
            return value[name].to_numpy(copy=True)
        return value.index.get_level_values(name).to_numpy() if name in value.index.names else None

    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        return chosen_labels(lineage, "columns")

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        if lineage.axis == ONE_ROW and len(value) == 1:
            lineage = lineage.but(axis=0)
        if lineage.names is not value.columns and lineage.axis == 0:
            lineage = with_names(lineage, value.columns)
        return super().fitted(value, lineage)


class _Indexer(Helper):
    """`loc`, `iloc`, `at` and `iat`."""

    def _keys(self, op: Op) -> tuple[Any, Lineage | None, Key, Key, bool]:
        indexer, key, by = op.args[0], op.args[1], op.inputs[1]
        target, positional = indexer.obj, indexer.name.startswith("i")
        own = op.inputs[0] or lookup(target)
        if type(key) is tuple and is_frame(target) and len(key) == 2:
            if (
                target.index.nlevels == 1
                or positional
                or not all(map(is_scalar, key))
                or key[1] in target.columns
            ):
                rows, columns = containers.items_of(key, by)
                return target, own, rows, columns, positional
        return target, own, (key, by), None, positional

    def getitem(self, op: Op) -> Lineage | None:
        *found, positional = self._keys(op)
        return select(op, *found, positional=positional)  # type: ignore[arg-type]

    def setitem(self, op: Op) -> None:
        target, _, rows, columns, positional = self._keys(op)
        assign(op, target, lookup(target), rows, columns, positional=positional)


class _Index(Kind):
    """Labels. They have rows only where the user treats them as data."""

    def getitem(self, op: Op) -> Lineage | None:
        (value, key), (own, by) = op.args, op.inputs
        keys = indexing.keys_by_axis(op, key, by, 1)
        if own is not None and own.rows is not None:
            return indexing.select(op, value, own, keys)
        return indexing.from_summary(op, own, keys)

    def getattr(self, op: Op) -> Lineage | None:
        return op.inputs[0] if is_data(op.result) else None


register_kind(_Frame(), "pandas.DataFrame")
register_kind(_Series(), "pandas.Series")
register_kind(_Index(), "pandas.Index", "pandas.ExtensionArray")
register_kind(_Indexer(), "pandas._LocationIndexer", "pandas._ScalarAccessIndexer")
ACCESSORS = ("pandas.StringMethods", "pandas.Properties", "pandas.CategoricalAccessor")
register_kind(Accessor(is_labelled), *ACCESSORS)
