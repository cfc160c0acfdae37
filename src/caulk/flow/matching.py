"""Recover where rows went within one operation, by their content."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from caulk.core.errors import InputError
from caulk.core.lazy import np
from caulk.flow.kinds import is_data, kind_of, shape_of
from caulk.lineage.values import Lineage

_MOST_CELLS = 2_000_000


def fingerprints(value: Any) -> Any:
    from caulk.data.fingerprints import row_fingerprints

    kind = kind_of(value)
    return row_fingerprints(kind.content(value) if kind else value)


def positions_by_content(source: Any, result: Any, *, partial: bool = False) -> Any:
    return matched(fingerprints(source), fingerprints(result), partial=partial)


def matched(before: Any, after: Any, *, partial: bool = False, in_order: bool = True) -> Any:
    """For each key of `after`, a position in `before` that has it.

    Equal rows are dealt out in order, which is right for a shuffle or a filter. Where the
    operation may have drawn any of them (`in_order` is false), there is no answer: `None`. A key
    that is new gives -1 if `partial`, and `None` otherwise.
    """
    if len(before) <= len(after) and (before == after[: len(before)]).all():
        if partial or len(before) == len(after):
            return np.concatenate([np.arange(len(before)), np.full(len(after) - len(before), -1)])
    order = np.argsort(before, kind="stable")
    first = np.searchsorted(before[order], after)
    count = np.searchsorted(before[order], after, side="right") - first
    if not partial and not count.all():
        return None
    if not in_order and len(before) != len(after) and (count > 1).any():
        return None
    turn = np.zeros(len(after), np.int64)
    if (count > 1).any():
        arrival = np.argsort(after, kind="stable")
        turn[arrival] = np.arange(len(after)) - np.searchsorted(after[arrival], after[arrival])
    chosen = np.minimum(first + turn % np.maximum(count, 1), max(len(before) - 1, 0))
    return np.where(count > 0, order[chosen], -1) if len(before) else np.full(len(after), -1)


def _keys(value: Any) -> Any:
    if not is_data(value) or not 0 < math.prod(shape_of(value) or (0,)) <= _MOST_CELLS:
        return None
    try:
        return fingerprints(value)
    except InputError:
        # Its cells are objects that have no content to compare, such as the axes of a plot.
        return None


def recognised(
    inputs: Sequence[tuple[Any, Lineage]], results: Sequence[Any]
) -> list[tuple[Any, Lineage]]:
    """Each of `results` that holds nothing but rows of one of the `inputs`, with its lineage."""
    found: dict[int, tuple[Any, Lineage]] = {}
    orders: list[Any] = []
    for value, lineage in sorted(inputs, key=lambda pair: -len(shape_of(pair[0]))):
        alike = [each for each in results if shape_of(each)[1:] == shape_of(value)[1:]]
        before = _keys(value) if alike and not lineage.axis else None
        if before is None or lineage.rows is None:
            continue
        is_varied = len(shape_of(value)) > 1 or len(set(before[:200].tolist())) == len(before[:200])
        for result in alike:
            if id(result) in found or (after := _keys(result)) is None:
                continue
            # Labels repeat, so all that they can show is that they went with their features.
            fitting = (at for at in orders if len(at) == len(after) and at.max() < len(before))
            positions = next((at for at in fitting if (before[at] == after).all()), None)
            if positions is None and is_varied:
                positions = matched(before, after, in_order=False)
            if positions is not None:
                orders.append(positions)
                rows = lineage.rows.take(positions)
                found[id(result)] = result, lineage.but(rows=rows, index=None, detail=None)
    return list(found.values())
