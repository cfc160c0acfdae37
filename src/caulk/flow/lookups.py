"""Labels that reach a row's features through a key, with no statistic in between.

A dict from each user to a label does that, and so does the set of users who have the label 1. The
same steps on other columns are ordinary joins and vocabularies, so these influences count only
where they hold the label. And only where rows can meet themselves: a row that looks up yesterday,
or a table that it has yet to enter, is a forecast.
"""

from __future__ import annotations

import copy
from typing import Any

from caulk.flow import containers
from caulk.flow.kinds import SEQUENCES, is_a, is_number, is_scalar
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, TRACKED, entry_for, lookup
from caulk.lineage.decisions import decided
from caulk.lineage.influences import NOTHING, Column, Influence, Learned, merge_all
from caulk.lineage.rows import Filter, Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Ancestry, Lineage, new_column
from caulk.record.rows import NO_ROWS, RowSet

_TABLE = "a lookup table of labels"
_MEMBERS = "a set of values that were picked by their label"
_DISTINCT = {"set", "frozenset", "unique"}
_MEMBERSHIP = {"isin", "in1d", "is_in"}
_BY_PLACE = {"Categorical", "index", "get_indexer", "get_loc", "set_categories", "Series"}
_SAME_VALUES = {"list", "tuple", "sorted", "tolist", "to_list", "array", "asarray", "copy"}
_SAME_VALUES |= {"sub", "and_", "or_", "difference", "intersection", "union", "setdiff1d"}
CALLS = _DISTINCT | _MEMBERSHIP | _BY_PLACE | _SAME_VALUES


def _of_labels(site: Site, what: str, rows: RowSet, uses: frozenset[Column]) -> Influence:
    influence = Influence("statistic", RUN.place(site), what, rows)
    influence.needs_labels, influence.uses = True, uses
    return influence


def _rows_of_data(lineage: Lineage | None) -> Rows | None:
    return lineage.rows if lineage is not None and not lineage.ancestry.role else None


def members(rows: Rows | None) -> Influence | None:
    """What is learned by finding a value among those of `rows`, if a filter let them through."""
    if rows is None or rows.filter is None:
        return None
    influence = _of_labels(rows.filter.site, _MEMBERS, rows.set, rows.filter.columns)
    influence.passed = (rows.filter.kept or rows).set
    return influence


class Stored:
    """The rows that went into a dict, a set or an array of distinct values."""

    def __init__(self, site: Site, rows: Rows | None = None) -> None:
        self.site = site
        self.rows = rows.set if rows else NO_ROWS
        self.in_order = rows
        self.picked = members(rows)
        self.cells: frozenset[Column] = frozenset()
        """The columns that a dict's values were made of."""
        self.is_shared = False
        """Several rows had one key, so that a row may find another's cell under its own."""
        self.column = Column()
        self.size = 0
        """For a list in a dict, how many of its items are counted here."""
        self._table: Influence | None = None

    def add(self, row: Rows) -> None:
        self.rows, self.in_order = self.rows | row.set, None
        if self._table:
            self._table.count_also(row.set)
        if row.filter and self.picked:
            self.picked.count_also(row.set)
            self.picked.passed = (self.picked.passed or NO_ROWS) | (row.filter.kept or row).set
        elif row.filter:
            self.picked = members(row)

    def table(self) -> Influence | None:
        if self.is_shared and self._table is None:
            self._table = _of_labels(self.site, _TABLE, self.rows, self.cells)
        return self._table

    def met_by(self, key: Lineage | None, *influences: Influence | None) -> Learned:
        rows = _rows_of_data(key) if any(influences) else None
        if key is None or rows is None or not rows.set & self.rows:
            return NOTHING
        # A table from a column to that same column only recodes it.
        return {each: None for each in influences if each and not each.uses & key.ancestry.origin}


def _stored_in(container: Any) -> Stored | None:
    entry = TABLE.get(id(container))
    return entry.stored if entry else None


def _keep(container: Any, stored: Stored | None) -> Stored | None:
    if stored is not None and (entry := entry_for(container)):
        entry.stored = stored
    return stored


def note_filter(kept: Lineage, before: Lineage, test: Ancestry, site: Site) -> None:
    """The rows of `kept`, which nothing else holds yet, are those of `before` that passed."""
    if kept.rows is not None and kept.rows is not before.rows and test.origin and not test.role:
        kept.rows.filter = Filter(site, test.origin)


def filtered(row: Lineage, site: Site) -> Lineage:
    """A cell, with the test of its row's other cells that was passed on the way to `site`.

    Under a further loop, such as one over the row's words, a row that passed may leave no trace.
    """
    columns: frozenset[Column] = frozenset()
    for guard in site.guards if row.axis == ONE_ROW else ():
        if guard.open is not None and guard.open.axis == ONE_ROW and _rows_of_data(guard.open):
            columns |= guard.open.ancestry.origin
        elif columns and guard.cursor is not None:
            return row
    if not (columns and (rows := _rows_of_data(row))) or columns & row.ancestry.origin:
        return row
    rows = copy.copy(rows)
    rows.filter = Filter(site, columns)
    return row.but(rows=rows)


def distinct(made: Any, lineage: Lineage | None, site: Site) -> Stored | None:
    """`made` has the values of some rows, but not the rows: it is a set, or the distinct ones."""
    rows = _rows_of_data(lineage)
    return _keep(made, Stored(site, rows)) if rows and rows.filter else None


def add(container: Any, key: Lineage | None, site: Site) -> Stored | None:
    """A set gets a member, or a dict an entry, from one row."""
    if key is None or key.axis != ONE_ROW or not (row := _rows_of_data(filtered(key, site))):
        return None
    if stored := _stored_in(container) or _keep(container, Stored(site)):
        stored.add(row)
    return stored


def store(table: Any, key: Any, by: Lineage | None, value: Lineage | None, site: Site) -> None:
    """`table[key]` is about to get a single value."""
    stored = add(table, by, site) if containers.is_plain_key(key) else None
    if stored and by and value and value.axis == ONE_ROW and _rows_of_data(value):
        stored.cells |= value.ancestry.origin - by.ancestry.origin
        stored.is_shared |= dict.__contains__(table, key)


def of_cells(table: Any, cells: Lineage | None, site: Site) -> None:
    """`table` was made at once, with a key for each of the `cells`."""
    if cells is not None and cells.many_rows and (rows := _rows_of_data(cells)):
        stored = Stored(site, rows)
        stored.cells, stored.is_shared = cells.ancestry.origin, len(table) < len(rows)
        _keep(table, stored)


def among(key: Lineage | None, container: Any, lineage: Lineage | None, site: Site) -> Learned:
    """What `key in container` learns."""
    if not _rows_of_data(key):
        return NOTHING
    stored = _stored_in(container)
    if stored is None and is_a(container, SEQUENCES) and container:
        last = containers.item(container, lineage, len(container) - 1, container[-1])
        if last is not None and last.rows is not None and last.rows.filter:
            stored = distinct(container, containers.gather(container, lineage, site), site)
    elif stored is None and lineage is not None and lineage.many_rows:
        stored = distinct(container, lineage, site)
    return stored.met_by(key, stored.picked) if stored else NOTHING


def found(table: Any, key: Lineage | None, value: Any, item: Lineage | None) -> Lineage | None:
    """The lineage of `value`, if it came from a dict in which `key` may meet other rows' cells."""
    stored = _stored_in(table)
    if stored is None or key is None or not (key.many_rows or is_scalar(value)):
        return None
    is_own_cell = stored.cells and not stored.is_shared and not key.many_rows
    if is_own_cell or not (learned := stored.met_by(key, stored.picked, stored.table())):
        return None
    ancestry = Ancestry(merge_all([key.learned, item.learned if item else NOTHING, learned]))
    return key.bare(ancestry=new_column(ancestry, stored.column, same_row=False), index=key.index)


def in_group(table: Any, cells: Any, key: Lineage, site: Site) -> Learned:
    """What `key` learns from the list of numbers that a dict has for it, as in `labels[user]`."""
    if type(cells) is not list or id(cells) not in TABLE or not (cells and is_number(cells[0])):
        return NOTHING
    # All the lists of one dict are one cause, and name one line.
    whole = _stored_in(table) or _keep(table, Stored(site))
    stored = _stored_in(cells) or Stored(whole.site if whole else site)
    for at in range(stored.size, len(cells)):
        cell = containers.item(cells, TRACKED, at, cells[at])
        if cell is not None and cell.axis == ONE_ROW and (row := _rows_of_data(cell)):
            stored.cells |= cell.ancestry.origin
            stored.add(row)
    stored.size, stored.is_shared = len(cells), True
    _keep(cells, stored)
    return stored.met_by(key, stored.table())


def row_of_each_key(table: Any) -> tuple[dict[Any, int], Stored] | None:
    """For a dict that was made at once, with one key for each row."""
    stored = _stored_in(table)
    if stored is None or stored.in_order is None or len(stored.in_order) != len(table):
        return None
    return dict(zip(table, stored.in_order.ids.tolist(), strict=True)), stored


def moved(own: Rows, ids: Any, uses: frozenset[Column], site: Site) -> Learned:
    """What the rows `own` learn from cells of the rows `ids`, one each; -1 stands for none."""
    is_own = (ids == own.ids)[ids >= 0]
    if is_own.all() or not is_own.any():
        return NOTHING
    return {_of_labels(site, _TABLE, RowSet.of(ids[ids >= 0]), uses): None}


def of_later_rows(timeline: Rows, uses: frozenset[Column], site: Site) -> Learned:
    """What a column learns by `shift(-1)`."""
    influence = _of_labels(site, "a copy of the labels of later rows", timeline.set, uses)
    influence.timeline = timeline
    return {influence: None}


def rank(order: Lineage | None) -> Learned:
    """What a category's place learns, in a list that is sorted by a figure of each category."""
    figure = order.ancestry.order if order else None
    if figure is None or not figure.by_group:
        return NOTHING
    what = f"an order by {figure.what}"
    return {_of_labels(figure.place.site, what, figure.rows, figure.uses): None}


def after_call(op: Op, lineage: Lineage | None) -> Lineage | None:
    """Every library has the same names for these steps, so they are recognised in one place."""
    if op.name in _DISTINCT and (op.receiver is not None or op.args):
        if not distinct(op.result, op.data(op.subject), op.site):
            _keep(op.result, _stored_in(op.subject))
    elif op.name in _MEMBERSHIP and lineage is not None:
        pool = op.parameter(0, "values", "test_elements", "other")
        return lineage.plus(among(lineage, pool, lookup(pool), op.site))
    elif op.name in _BY_PLACE:
        held = [op.own, *op.inputs, *op.named.values()]
        keys = (op.data(value) for value, _ in op.arguments())
        if learned := merge_all(map(rank, held)):
            key = next((each for each in keys if _rows_of_data(each)), None)
            return decided(key.bare() if key else lineage, learned)
    elif (stored := _stored_in(op.subject)) and not is_a(op.result, dict):
        _keep(op.result, _stored_in(op.result) or stored)
    return lineage
