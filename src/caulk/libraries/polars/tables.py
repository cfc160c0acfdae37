"""polars: find where the rows of a frame went. It has no labels to tell."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, matching, sources
from caulk.flow.calls import is_instance
from caulk.flow.operation import Op
from caulk.libraries.shared.tables import (
    at_positions,
)
from caulk.lineage.values import Lineage

MARK = "<caulk position>"


def polars() -> Any:
    return sys.modules["polars"]


def is_frame(value: Any) -> bool:
    return is_instance(value, "polars.DataFrame")


def is_series(value: Any) -> bool:
    return is_instance(value, "polars.Series")


def framed(value: Any) -> Any:
    return value.to_frame() if is_series(value) else value


def marked(frame: Any, mark: str = MARK) -> Any:
    return frame.with_columns(polars().int_range(len(frame), eager=True).alias(mark))


def positions_by_content(source: Any, result: Any, *, in_order: bool) -> Any:
    """Where each row of `result` stands in `source`, or `None` if that is not certain."""
    source, result = framed(source), framed(result)
    schema = result.schema
    names = [
        name
        for name, dtype in source.schema.items()
        if schema.get(name) == dtype and not dtype.is_object()
    ]
    if not names:
        return None
    keys = (np.asarray(each[names].hash_rows()) for each in (source, result))
    return matching.matched(*keys, in_order=in_order)


def replayed(again: Callable[[], Any], result: Any, marks: tuple[str, ...] = (MARK,)) -> Any:
    """The marks that `again` leaves beside the rows of `result`, if it makes the same rows."""
    try:
        # The library has just given the user any warning that it has.
        with warnings.catch_warnings(action="ignore"):
            made = again()
    except Exception:
        return None
    rest = made.drop(*marks, strict=False)
    if rest.shape != result.shape:
        return None
    if not rest.equals(result):
        # Joins and sorts need not give their rows in the same order twice.
        order = positions_by_content(rest, result, in_order=True)
        if order is None:
            return None
        made = made[order]
    return made


def positions_in(made: Any, mark: str = MARK) -> Any:
    return None if made is None else np.asarray(made[mark].fill_null(-1))


def with_rows_at(op: Op, own: Lineage, positions: Any, result: Any) -> Lineage:
    if positions is None or own.rows is None:
        return sources.lost(
            result, [own], op.site, f"{op.name}() of rows that cannot be told apart"
        )
    if len(positions) == len(own.rows) and (positions == np.arange(len(positions))).all():
        return own.but(detail=None)
    if len(positions) > 1 and positions[0] >= 0 and (np.diff(positions) == 1).all():
        rows = own.rows.take(slice(int(positions[0]), int(positions[-1]) + 1), op.site)
    else:
        rows = at_positions(own.rows, positions, op.site)
    if op.name in ("sample", "gather"):
        rows = assembly.with_copies(rows, op.site)
    return own.but(rows=rows, detail=None, counted=None)
