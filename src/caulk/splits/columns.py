"""Per-row arguments as arrays that are read by position, whatever held them."""

from __future__ import annotations

import contextlib
import sys
from array import array as packed
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.data.intervals import Array


def row_count(X: Any) -> int:
    try:
        return int(X.shape[0]) if hasattr(X, "shape") else len(X)
    except (TypeError, IndexError):
        raise InputError(f"cannot count the rows of a {type(X).__name__}") from None


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, tuple):
        return any(map(is_missing, value))
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def objects(items: Iterable[object]) -> Array:
    return np.fromiter(items, dtype=object)


def frame_columns(values: Any) -> list[Any] | None:
    """The columns of a pandas, polars or Arrow frame; `None` for anything else."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.DataFrame):
        return [column for _, column in values.items()]
    if type(values).__module__.startswith(("polars", "pyarrow")):
        for method in ("get_columns", "itercolumns"):
            if hasattr(values, method):
                return list(getattr(values, method)())
    return None


def group_levels(groups: Any, name: str) -> dict[str, Any]:
    """A mapping or a frame gives a level for each entry; a single column gets `name`."""
    if isinstance(groups, Mapping):
        return {str(level): ids for level, ids in groups.items()}
    if (columns := frame_columns(groups)) is not None:
        names = groups.column_names if hasattr(type(groups), "column_names") else groups.columns
        return dict(zip(map(str, names), columns, strict=True))
    return {} if groups is None else {name: groups}


def as_array(values: Any, name: str) -> Array:
    """`values` with one entry for each row. No value is rounded or turned into text."""
    if isinstance(values, str | bytes | Mapping | Set) or not (
        isinstance(values, Iterable) or hasattr(values, "__array__")
    ):
        raise InputError(
            f"{name} must hold a value for each row, in order, not the {type(values).__name__} "
            f"{values!r:.40}",
            hint="pass a list, an array or a frame's column",
        )
    if (columns := frame_columns(values)) is not None:
        arrays = [as_array(column, name) for column in columns]
        return arrays[0] if len(arrays) == 1 else objects(zip(*map(list, arrays), strict=True))
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    if isinstance(values, np.ma.MaskedArray) and np.ma.getmaskarray(values).any():
        return objects(values.tolist())
    if not hasattr(values, "__array__"):
        return _from_items(values if isinstance(values, Sequence) else list(values))
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if not array.ndim:
        raise InputError(f"{name} must hold a value for each row, not the one value {values!r}")
    declared = getattr(values, "dtype", getattr(values, "type", ""))
    if array.dtype.kind == "f" and str(declared).lower().startswith(("int", "uint")):
        # Integers with nulls come out as floats, which would merge large ids.
        return objects(values.to_pylist() if hasattr(values, "to_pylist") else values.to_list())
    return array


def _from_items(items: Sequence[Any]) -> Array:
    if len(items) and type(items[0]) is int:
        with contextlib.suppress(TypeError, OverflowError):
            return np.frombuffer(packed("q", items), np.int64)
    kinds = set(map(type, items))
    if kinds and all(kind.__name__ == "Tensor" for kind in kinds):
        return _from_items([item.tolist() for item in items])
    for family in (bool | np.bool_, int | np.signedinteger, float | np.floating):
        if kinds and all(issubclass(kind, family) for kind in kinds):
            typed = np.array(items)
            if typed.dtype.kind != "f" or not kinds & {int}:
                return typed
    return objects(items)
