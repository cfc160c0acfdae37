"""Recover where rows went within one operation, by their content."""

from __future__ import annotations

from typing import Any

from caulk.flow.kinds import kind_of
from caulk.lineage.lazy import np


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
