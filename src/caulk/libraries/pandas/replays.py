"""pandas: in a replay, figures by group are taken without the withheld rows.

Every group still needs a figure, so one that has no other rows gets that of all the kept rows.
"""

from __future__ import annotations

from typing import Any

from caulk.core.lazy import np
from caulk.flow import replays
from caulk.flow.operation import Op
from caulk.flow.replays import WITHOUT_ROWS
from caulk.record.rows import RowSet

_COUNTS = ("count", "size", "nunique", "sum")
_FIGURES = ("mean", "median", "std", "var", "min", "max", *_COUNTS)


def _kept(op: Op, withheld: RowSet) -> Any:
    rows = op.own.rows if op.own else None
    kept = np.flatnonzero(~np.isin(rows.ids, withheld.ids())) if rows is not None else ()
    return kept if rows is not None and 0 < len(kept) < len(rows) else None


@WITHOUT_ROWS.register(*(f"pandas.GroupBy.{name}" for name in (*_FIGURES, "transform", "agg")))
def _by_group(op: Op, withheld: RowSet) -> None:
    name = op.name if op.name in _FIGURES else op.argument(0)
    if type(name) is not str or name not in _FIGURES or (kept := _kept(op, withheld)) is None:
        return

    def run() -> Any:
        grouped, whole = op.receiver, op.function(*op.args, **op.kwargs)
        codes, cells = grouped.ngroup().to_numpy(), grouped.obj.iloc[kept]
        if whole.ndim == 2:
            keys = grouped.keys if type(grouped.keys) is list else [grouped.keys]
            cells = cells[[each for each in whole if not any(each is key for key in keys)]]
        figures = cells.groupby(codes[kept]).agg(name)
        figures = figures.reindex(codes if op.name == "transform" else range(len(whole)))
        figures = figures.fillna(0 if name in _COUNTS else cells.agg(name)).set_axis(whole.index)
        if whole.ndim == 1:
            return figures.rename(whole.name)
        whole[list(figures)] = figures
        return whole

    op.run = run
    replays.as_if_without(op, withheld)


@WITHOUT_ROWS.register("pandas.IndexOpsMixin.value_counts")
def _counts(op: Op, withheld: RowSet) -> None:
    if (kept := _kept(op, withheld)) is None:
        return

    def run() -> Any:
        counts = op.receiver.iloc[kept].value_counts(*op.args, **op.kwargs)
        unseen = op.function(*op.args, **op.kwargs).index.difference(counts.index, sort=False)
        return counts.reindex(counts.index.append(unseen), fill_value=0)

    op.run = run
    replays.as_if_without(op, withheld)
