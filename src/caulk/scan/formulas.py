"""Exact arithmetic that makes the label out of some columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from caulk.core.plaintext import listed
from caulk.scan.columns import Array, at_random, is_number
from caulk.scan.split import FEWEST_ROWS

_MOST_COLUMNS = 100
_MOST_TERMS = 10
_OPERATORS: dict[str, Callable[[Array, Array], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
}


class Formula(NamedTuple):
    columns: Sequence[str]
    text: str


def _is_multiple(y: Array, made: Array) -> bool:
    is_known = np.isfinite(made) & (made != 0)
    if is_known.mean() < 0.5:
        return False
    errors = np.abs(y - made * np.median((y / made)[is_known]))
    is_close = errors <= 0.005 * np.minimum(np.abs(y), y.std())
    return bool(is_close[~np.isnan(made)].mean() >= 0.9)


def _of_two(names: Sequence[str], table: Array, y: Array) -> Formula | None:
    few = slice(None, None, len(y) // 15)
    for sign, operator in _OPERATORS.items():
        made = operator(table[few, :, None], table[few, None, :])
        factors = np.sort(y[few, None, None] / made, 0)
        half = len(factors) // 2
        is_steady = (np.abs(factors[half:][:half] / factors[:half] - 1) < 0.01).any(axis=0)
        for a, b in np.argwhere(is_steady)[:200]:
            one, other = table[:, a], table[:, b]
            if a != b and _is_multiple(y, operator(one, other)):
                if not (_is_multiple(y, one) or _is_multiple(y, other)):
                    text = f"{names[a]} {sign} {names[b]}, or a fixed multiple of that,"
                    return Formula([names[a], names[b]], text)
    return None


def _of_parts(names: Sequence[str], table: Array, y: Array) -> Formula | None:
    """Columns that are added or taken away with one weight, and perhaps a constant."""
    table = np.nan_to_num(table[:, : len(y) // 3], posinf=0, neginf=0)
    scales = table.std(axis=0) + 1e-300
    table, y = (table - table.mean(axis=0)) / scales, (y - y.mean()) / y.std()
    weights = np.linalg.lstsq(table, y, rcond=None)[0]
    terms = np.flatnonzero(np.abs(weights) > 0.005)
    if (y - table @ weights).std() > 1e-3 or not 2 <= len(terms) <= _MOST_TERMS:
        return None
    sizes, parts = np.abs(weights / scales)[terms], [names[at] for at in terms.tolist()]
    is_even = sizes.max() < 1.02 * sizes.min()
    return Formula(parts, f"a sum or difference of {listed(parts)}") if is_even else None


def find(inputs: Mapping[str, Array], labels: Array) -> Formula | None:
    names = [name for name, values in inputs.items() if is_number(values)]
    if not is_number(labels) or len(names) < 2:
        return None
    rows = at_random(np.flatnonzero(np.isfinite(labels) & (labels != 0)), 400)
    if len(rows) < FEWEST_ROWS / 2 or len(np.unique(labels[rows])) <= 10:
        return None
    y, table = labels[rows], np.column_stack([inputs[name][rows] for name in names])
    filled = np.nan_to_num(table)
    ties = np.abs((y - y.mean()) @ (filled - filled.mean(axis=0))) / (filled.std(axis=0) + 1e-12)
    kept = np.argsort(-ties, kind="stable")[:_MOST_COLUMNS]
    names, table = [names[at] for at in kept], table[:, kept]
    return _of_two(names, table, y) or _of_parts(names, table, y)
