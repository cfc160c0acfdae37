"""pandas: find a result's rows and columns by their labels."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import assembly, matching, sources
from caulk.flow.operation import Held
from caulk.libraries.shared.tables import (
    at_positions,
)
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage


def pandas() -> Any:
    return sys.modules["pandas"]


def is_frame(value: Any) -> bool:
    return issubclass(type(value), pandas().DataFrame)


def is_series(value: Any) -> bool:
    return issubclass(type(value), pandas().Series)


def is_labelled(value: Any) -> bool:
    return is_frame(value) or is_series(value)


def label_positions(old: Any, new: Any) -> Any:
    """Where each label of `new` stands in `old`, with -1 for none; `None` if labels repeat."""
    is_integer = all(
        type(each.dtype).__module__.startswith("numpy") and each.dtype.kind == "i"
        for each in (old, new)
    )
    if is_integer and len(old) > 4096 and len(new) and type(old).__name__ != "RangeIndex":
        # pandas would build a hash table, and keep it for as long as the user keeps the index.
        labels, wanted = np.asarray(old), np.asarray(new)
        size = int(max(labels.max(), wanted.max())) + 1
        if min(labels.min(), wanted.min()) >= 0 and size <= 8 * len(old):
            table = np.full(size, UNFILLED, np.int32 if size < 2**31 else np.int64)
            table[labels] = np.arange(len(labels))
            return table[wanted] if np.count_nonzero(table >= 0) == len(labels) else None
    if old.nlevels != new.nlevels or not old.is_unique:
        return None
    return old.get_indexer(new)


def _keys(value: Any, like: Any, *, labelled: bool) -> Any:
    if is_frame(value) and is_frame(like) and not value.columns.equals(like.columns):
        value = value.loc[:, value.columns.isin(like.columns)]
    elif is_frame(value) and is_series(like):
        value = value[like.name]
    return matching.fingerprints(value.reset_index(allow_duplicates=True) if labelled else value)


def by_labels(
    source: Any,
    own: Lineage,
    result: Any,
    site: Site,
    *,
    relabelled: bool = False,
    drawn: bool = False,
) -> Lineage:
    """The lineage of `result`, which holds some of the rows of `source`, in any order."""
    if own.rows is None or not own.many_rows:
        return own
    index = own.index if own.index is not None else source.index
    if not relabelled and result.index is index:
        return own
    positions = None if relabelled else label_positions(index, result.index)
    if positions is None and source is not None and len(source) == len(own.rows):
        keys = [
            _keys(a, b, labelled=not relabelled) for a, b in ((source, result), (result, source))
        ]
        positions = matching.matched(*keys, in_order=not drawn)
    if positions is None:
        return sources.lost(result, [own], site, "rows whose labels repeat")
    if len(positions) == len(own.rows) and (positions == np.arange(len(positions))).all():
        return own.but(index=None)
    rows = at_positions(own.rows, positions, site)
    return own.but(rows=assembly.with_copies(rows, site) if drawn else rows, index=None)


def aligned(lineage: Lineage, operands: Iterable[Held], result: Any, site: Site) -> Lineage:
    """`lineage`, which has the rows of one of the `operands`, once pandas has matched labels."""
    held = [(value, own) for value, own in operands if own and own.many_rows and is_labelled(value)]
    index = next((value.index for value, own in held if own.rows is lineage.rows), None)
    if index is None or index is result.index or index.equals(result.index):
        return lineage
    lineage = by_labels(None, lineage.but(index=index), result, site)
    for value, own in held:
        rows = lineage.rows
        if rows is None or own.rows is None or UNFILLED not in rows.ids:
            break
        if (positions := label_positions(value.index, result.index)) is not None:
            # A label that the leading operand lacks has the row of the first that has it.
            others = at_positions(own.rows, positions, None).ids
            ids = np.where(rows.ids == UNFILLED, others, rows.ids)
            lineage = lineage.but(rows=Rows(ids, rows.picked, rows.windows))
    return lineage


class Keyed(NamedTuple):
    """The detail of a dict that has the labels of `of` for keys."""

    of: Lineage
