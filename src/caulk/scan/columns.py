"""Columns of any type as numbers, codes or instants, and which rows to sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.data import dates, numbers

Array = NDArray[Any]

RUN_OF_ROWS = 64
_MISSING = frozenset({"", "None", "nan", "NaN", "NaT", "<NA>"})


def in_runs(rows: Array, most: int) -> Array:
    """The positions of at most `most` of `rows`, in the order of the rows.

    Neighbours are taken together, since a file often keeps a patient or a day in one place.
    """
    chosen = np.arange(len(rows))
    if len(rows) > most:
        runs = (rows // RUN_OF_ROWS).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        chosen = np.argpartition(runs, most)[:most]
    return chosen[np.argsort(rows[chosen], kind="stable")]


def at_random(rows: Array, most: int) -> Array:
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def typed(values: Array) -> Array:
    """Floats, datetimes, or else texts as objects. A missing value is NaN, NaT or an empty text."""
    kind = values.dtype.kind
    if kind in "biuf":
        is_long = kind in "iu" and len(values) and int(values.max()) > 2**53
        return values.astype(str).astype(object) if is_long else values.astype(float, copy=False)
    if kind in "mM":
        return values if kind == "M" else as_numbers(values)
    cells = values.tolist()
    if set(map(type, cells)) <= {str}:
        return values.astype(object, copy=False)
    # Only types that are known to print themselves: `str` of any other would run the user's code.
    texts = [str(cell) if _is_plain(cell) else "" for cell in cells]
    texts = ["" if text in _MISSING else text for text in texts]
    if not any(type(cell) is str for cell in cells):
        try:
            return np.array([text or "nan" for text in texts], float)
        except ValueError:
            pass
    return np.array(texts, object)


def parsed(texts: Array) -> Array:
    """NaN where a text is no number."""
    cells = texts.tolist()
    known = {text: numbers.parse(text.strip(), ".") for text in set(cells)}
    return np.array([known[text] for text in cells], float)


def unmarked(values: Array) -> Array:
    """Numbers, if the texts are such, with at most one mark such as `?` for the missing ones."""
    if not is_text(values) or sum(map(numbers.is_number, values[:20])) < 10:
        return values
    distinct = set(values.tolist()) - {""}
    marks = {text for text in distinct if not numbers.is_number(text)}
    # Digits alone may be ids, in which 007 is not 7.
    is_measured = len(marks) == 1 or (not marks and any("." in text for text in distinct))
    return parsed(values) if is_measured and len(distinct) > 10 else values


def _is_plain(cell: object) -> bool:
    home = type(cell).__module__.partition(".")[0]
    is_known = home in ("builtins", "numpy", "pandas", "datetime", "decimal", "pathlib", "uuid")
    return is_known and not isinstance(cell, list | tuple | dict | set | np.ndarray)


def is_text(values: Array) -> bool:
    return values.dtype.kind == "O"


def is_number(values: Array) -> bool:
    return values.dtype.kind == "f"


def is_whole(values: Array) -> bool:
    return is_number(values) and not (values - np.floor(values) > 0).any()


def as_codes(values: Array) -> Array:
    """The rank of each value among the distinct ones, or -1 where it is missing."""
    if is_text(values):
        cells = values.tolist()
        ranks = {text: rank for rank, text in enumerate(sorted(set(cells) - {""}))} | {"": -1}
        return np.fromiter(map(ranks.__getitem__, cells), np.int64, len(cells))
    codes, present = np.full(len(values), -1), values == values
    codes[present] = np.unique(values[present], return_inverse=True)[1]
    return codes


def as_numbers(values: Array) -> Array:
    """Floats in the order of the values, with NaN where one is missing."""
    if is_text(values):
        codes = as_codes(values)
        return np.where(codes < 0, np.nan, codes)
    if values.dtype.kind in "mM":
        return np.where(np.isnat(values), np.nan, values.view(np.int64))
    return np.where(np.isfinite(values), values, np.nan)


def as_instants(values: Array) -> Array | None:
    """Datetimes, if the column holds dates or texts that read as dates in one way only."""
    if not is_text(values):
        return values if values.dtype.kind == "M" else None
    first = [text.strip() for text in values[:200] if text][:20]
    if not first or not all(map(dates.is_date, first)):
        return None
    try:
        return dates.read_instants(values.tolist(), skip_bad=True)[0]
    except InputError:
        return None


def count_levels(values: Array) -> int:
    return int(as_codes(values).max(initial=-1)) + 1
