"""pandas: the rows and columns that a subscript reads."""

from __future__ import annotations

from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import assembly, choices, containers, lookups, sources
from caulk.flow.kinds import (
    is_data,
    is_scalar,
)
from caulk.flow.operation import Op
from caulk.flow.table import TABLE, Entry, is_empty
from caulk.libraries.pandas import labels
from caulk.libraries.pandas.labels import is_frame, is_labelled, is_series, pandas
from caulk.libraries.shared import indexing
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    set_columns,
)
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import Learned, merge_all
from caulk.lineage.values import ONE_ROW, Ancestry, Lineage


class ColumnOf(NamedTuple):
    """The detail of a series that shares its memory with a frame, as before pandas 3."""

    frame: Entry
    label: Any

    def write_through(self, lineage: Lineage | None) -> None:
        if lineage is not None and self.frame.lineage is not None:
            self.frame.lineage = set_columns(self.frame.lineage, [(self.label, lineage.ancestry)])


def _shares_columns() -> bool:
    return (
        int(pandas().__version__.partition(".")[0]) < 3 and not pandas().options.mode.copy_on_write
    )


class Picked(NamedTuple):
    """The detail of a table of statistics whose entries were picked by their values."""


class Result(NamedTuple):
    """The detail of one row of a table of results: which of its cells are scores."""

    cells: dict[Any, Ancestry]


def chosen_labels(own: Lineage, name: str) -> Lineage | None:
    """Labels are vocabulary, unless a statistic or a score has picked or ranked them."""
    ancestry = own.ancestry
    if own.rows is not None and not ancestry.scores:
        return None
    learned = ancestry.learned if type(own.detail) is Picked else decisions_in(ancestry.learned)
    return Lineage(Ancestry(learned, order=ancestry.order if name == "index" else None))


Key = tuple[Any, Lineage | None] | None


def is_mask(key: Any) -> bool:
    if is_frame(key):
        return True
    if type(key) is list:
        return bool(key) and type(key[0]).__name__ in ("bool", "bool_")
    return is_data(key) and getattr(key.dtype, "kind", "") == "b"


def is_positional(key: Any) -> bool:
    return type(key) is slice and all(
        type(each) is int or each is None for each in (key.start, key.stop)
    )


def column_positions(frame: Any, key: Any, positional: bool) -> Any:
    if positional or (is_mask(key) and not is_series(key)):
        return indexing.as_index(key)
    marks = pandas().Series(np.arange(frame.shape[1]), index=frame.columns).loc[key]
    return marks.to_numpy() if is_series(marks) else int(marks)


def _with_columns(op: Op, frame: Any, own: Lineage, key: Any, positional: bool) -> Lineage:
    if own.columns is None or (own.axis == ONE_ROW and own.names is None):
        return (
            indexing.with_columns(own.bare(index=own.index, over=own.over), 0, op)
            if own.rows is not None
            else own
        )
    if is_frame(op.result):
        return own.but(site=op.site, detail=None)
    if not positional and is_scalar(key) and type(key) is not slice and frame.columns.nlevels == 1:
        position = frame.columns.get_loc(key)
    else:
        position = column_positions(frame, key, positional)
    lineage = indexing.with_columns(own, position, op)
    if type(position) is not int:
        return lineage.but(names=frame.columns[position])
    shared = _shares_columns() and id(frame) in TABLE
    return lineage.but(
        detail=ColumnOf(TABLE[id(frame)], frame.columns[position]) if shared else None
    )


def _with_rows(op: Op, value: Any, own: Lineage, key: Any, positional: bool) -> Lineage:
    assert own.rows is not None
    is_aligned = is_series(key) and (key.index is value.index or key.index.equals(value.index))
    if is_frame(key):
        return own
    if positional or (is_mask(key) and (is_aligned or not is_series(key))):
        if is_mask(key) and is_data(key) and key.dtype != bool:
            key = key.fillna(False).astype(bool)
        position = indexing.as_index(key)
    elif is_scalar(key) and type(key) is not slice and type(at := value.index.get_loc(key)) is int:
        position = at
    elif callable(key) or (
        is_labelled(op.result)
        and op.result.ndim == value.ndim
        and value.index.nlevels == 1
        and value.index.is_unique
    ):
        return labels.by_labels(value, own, op.result, op.site)
    else:
        marks = pandas().Series(np.arange(len(value)), index=value.index).loc[key]
        position = marks.to_numpy() if is_series(marks) else int(marks)
    if type(position) is int:
        return own.but(rows=own.rows.take(position), axis=ONE_ROW, index=None)
    rows = own.rows.take(position, op.site)
    if len(rows) > len(own.rows):
        rows = assembly.with_copies(rows, op.site)
    return own.but(rows=rows, index=None, detail=None)


def select(
    op: Op, value: Any, own: Lineage | None, rows: Key, columns: Key, *, positional: bool = False
) -> Lineage | None:
    """The lineage of `op.result`, which is `value` at these row and column keys."""
    rows = None if rows is None or indexing.is_whole(rows[0]) else rows
    columns = None if columns is None or indexing.is_whole(columns[0]) else columns
    by_rows, by_columns = (
        containers.gather(*key, op.site) if key else None for key in (rows, columns)
    )
    own = None if is_empty(own) else own
    if own is None or (rows and positional and indexing.is_data_set(own, value.shape, rows[0])):
        own = sources.adopted(value, own, op.site)
    if own is None:
        return None
    if own.axis == ONE_ROW:
        return _from_row(op, value, own, rows, positional)
    if own.axis:
        return Lineage(own.ancestry, over=own.rows)
    if type(own.detail) is Result and rows and type(rows[0]) is str:
        if (cell := own.detail.cells.get(rows[0])) is not None:
            own = decided(Lineage(cell), decisions_in(own.learned)) or own
    if (
        own.rows is None
        and by_rows is not None
        and by_rows.rows is not None
        and not by_rows.ancestry.scores
        and not is_mask(rows and rows[0])
    ):
        return choices.looked_up(own, by_rows, op.result)
    lineage = _with_columns(op, value, own, columns[0], positional) if columns else own
    is_summary = own.rows is None or bool(own.ancestry.scores)
    learned = merge_all(
        [
            choices.by_key([by_columns], op.site, columns=True),
            choices.by_key([by_rows], op.site, columns=is_summary and not own.ancestry.scores),
        ]
    )
    if rows is None:
        return decided(lineage, learned)
    if lineage.rows is not None:
        lineage = choices.counted(_with_rows(op, value, lineage, rows[0], positional), [by_rows])
        if by_rows and is_mask(rows[0]):
            lookups.note_filter(lineage, own, by_rows.ancestry, op.site)
    if is_summary:
        found = _from_summary(op, lineage, rows[0], by_rows, learned)
        if (
            found
            and found.ancestry.scores
            and is_frame(value)
            and not columns
            and is_series(op.result)
        ):
            return found.but(detail=Result(ancestries_by_label(own)))
        return found
    return lineage.plus(learned)


def _from_summary(
    op: Op, lineage: Lineage, key: Any, by: Lineage | None, learned: Learned
) -> Lineage | None:
    if is_scalar(op.result):
        lineage = containers.picked(lineage, op.result)
    elif is_mask(key) and by is not None and by.learned:
        lineage = lineage.but(detail=Picked())
    is_head = type(key) is slice or (op.site.literal and type(key) is int)
    if is_head and lineage.ancestry.order:
        lineage = choices.top(lineage.but(detail=Picked()), lineage.ancestry.order) or lineage
    return decided(lineage, learned)


def _from_row(op: Op, row: Any, own: Lineage, key: Key, positional: bool) -> Lineage:
    if (
        key is None
        or own.columns is None
        or len(own.columns) != len(row)
        or not is_scalar(op.result)
    ):
        return own.bare()
    is_position = positional or (type(key[0]) is int and key[0] not in row.index)
    return own.bare(ancestry=own.columns[key[0] if is_position else row.index.get_loc(key[0])])
