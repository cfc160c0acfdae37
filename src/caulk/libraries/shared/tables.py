"""What pandas and polars have in common: frames whose columns go by name."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, lookups, reducing, sources
from caulk.flow.kinds import MOST_COLUMNS, is_a
from caulk.flow.operation import Op
from caulk.flow.table import TABLE, put
from caulk.libraries.shared.handlers import gathered
from caulk.lineage.influences import Column
from caulk.lineage.rows import UNFILLED, Rows, Window
from caulk.lineage.sites import Site
from caulk.lineage.values import PLAIN, Ancestry, Lineage, blend, new_column


def databases() -> ModuleType:
    """What follows frames into and out of SQL. It is slow to import, and few scripts need it."""
    return importlib.import_module("caulk.libraries.shared.sql.frames")


def at_positions(rows: Rows, positions: Any, site: Site | None) -> Rows:
    taken = rows.take(positions, site) if len(rows) else Rows(np.full(len(positions), UNFILLED))
    if len(positions) and positions.min() < 0:
        return Rows(np.where(positions < 0, UNFILLED, taken.ids), taken.picked, taken.windows)
    return assembly.with_copies(taken, site) if site and len(positions) > len(rows) else taken


def ancestries_by_label(own: Lineage) -> dict[Any, Ancestry]:
    if own.columns is None or own.names is None:
        return {}
    return dict(zip(own.names, own.columns, strict=False))


def with_names(own: Lineage, names: Any) -> Lineage:
    """`own` with an ancestry for each of `names`: by label where that works, else by position."""
    width = len(names)
    if width > MOST_COLUMNS:
        return own.but(columns=None, names=names)
    if own.columns is not None and own.names is not None:
        labels, before = list(names), list(own.names)
        known = ancestries_by_label(own)
        if labels == before or (
            len(before) == width and not any(label in known for label in labels)
        ):
            return own.but(names=names)
        rest = Ancestry(own.learned) if any(label not in known for label in labels) else PLAIN
        return own.but(
            columns=tuple(known.get(label) or new_column(rest) for label in labels), names=names
        )
    return own.but(columns=tuple(assembly.column_ancestries(own, width, None)), names=names)


def set_columns(own: Lineage, changes: Sequence[tuple[Any, Ancestry]]) -> Lineage:
    """`own` with these columns replaced or added."""
    for name, ancestry in changes:
        if ancestry.site:
            ancestry.site.note_column(name, ancestry.origin)
    if own.columns is None or own.names is None:
        return own.plus(blend(ancestry for _, ancestry in changes).learned)
    known = {**ancestries_by_label(own), **dict(changes)}
    return own.but(columns=tuple(known.values()), names=list(known))


def column_of(own: Lineage, name: Any) -> Ancestry:
    """The ancestry of the named column, or else of one that may be any of them."""
    return ancestries_by_label(own).get(name) or new_column(own.ancestry, same_row=False)


def put_ahead(frame: Any, lineage: Lineage) -> None:
    """`put`, for a store that has yet to happen, so that `lineage` does not fit `frame` yet."""
    put(frame, Lineage())
    TABLE[id(frame)].lineage = lineage


def read_back(written: Lineage, names: Iterable[Any]) -> Lineage:
    """The lineage of a frame with these `names`, from a file that the run wrote."""
    known = {str(name): ancestry for name, ancestry in ancestries_by_label(written).items()}
    found = [known.get(str(name)) for name in names]
    if not any(found):
        return written.but(names=None, index=None)
    columns = tuple(ancestry or new_column(PLAIN) for ancestry in found)
    return written.but(columns=columns, names=None, index=None)


def of_columns(op: Op, columns: Any) -> Lineage | None:
    """The lineage of a frame that is made from a dict or a list of its columns."""
    parts = [each for _, each in gathered(op, containers.items_of(columns, op.lineage(columns)))]
    return assembly.widened(parts, [1] * len(parts), op.site)


def of_records(op: Op, records: Sequence[Any], over: Rows | None = None) -> Lineage:
    """A table of results, with each column's scores kept apart."""
    names = list(op.result.columns)
    cells: list[list[Ancestry]] = [[] for _ in names]
    for record, held in containers.items_of(records, op.lineage(records)):
        keys = names if is_a(record, dict) else range(min(len(record), len(names)))
        for column, key in zip(cells, keys, strict=False):
            if not is_a(record, dict) or key in record:
                own = containers.item(record, held, key, record[key])
                found = containers.gather(record[key], own, op.site)
                column += [found.ancestry] if found else []
    return Lineage(None, columns=tuple(map(blend, cells)), over=over)


def lined_up(parts: Sequence[Lineage], names: Iterable[Any]) -> list[list[Ancestry]]:
    """For each of the frames that are put end to end, an ancestry for each of `names`."""
    return [[known.get(name, PLAIN) for name in names] for known in map(ancestries_by_label, parts)]


def piled(parts: Sequence[Lineage], columns: Sequence[Sequence[Ancestry]] | None) -> Lineage:
    """Tables of results, one under another. `columns` gives each part's, if they are known."""
    if columns is None:
        return Lineage(blend(part.ancestry for part in parts))
    return Lineage(None, columns=tuple(map(blend, zip(*columns, strict=True))))


def with_dummies(own: Lineage, names: Sequence[Any], unnamed: Ancestry) -> Lineage:
    """Each one-hot column among `names` descends from the column whose name it begins with."""
    known = ancestries_by_label(own)
    encoded = {str(name): ancestry for name, ancestry in known.items() if name not in names}
    stems = sorted(encoded, key=len, reverse=True)

    def ancestry(name: Any) -> Ancestry:
        found = (encoded[stem] for stem in stems if str(name).startswith(stem))
        return known.get(name) or next(found, None) or new_column(unnamed, same_row=False)

    return own.but(columns=tuple(map(ancestry, names)), names=None)


def join_weight(side: Lineage) -> int:
    """A join has the rows of its heavier side. Groups from SQL are light, however many."""
    return -1 if side.rows is None else 0 if side.over is not None else len(side.rows)


def repeating_join(op: Op, sides: Sequence[Lineage]) -> Lineage | None:
    """Each pair of rows is an example of its own, and no copy of either side's row."""
    if any(side.learned for side in sides):
        return sources.lost(op.result, sides, op.site, "a join that repeats rows")
    return None


def lagged(ancestry: Ancestry, rows: Rows, width: int, site: Site, behind: int) -> Ancestry:
    """A new column that reads up to `width` rows of the old, ending `behind` its own row."""
    old, column = ancestry.column, Column()
    if old is not None and width > 1:
        base, earlier = old.lag or (old, None)
        column.lag = base, Window(rows, width + (earlier.width - 1 if earlier else 0), site)
    offsets = {**dict.fromkeys(ancestry.origin, 0), **(old.shift if old else {})}
    column.shift = {cell: steps + behind for cell, steps in offsets.items()}
    # A centred window reaches ahead, and covers its own row on the way.
    reach = width if behind < 0 else 1
    own = frozenset(cell for cell, steps in column.shift.items() if 0 <= -steps < max(reach, 1))
    column.shift = {cell: steps for cell, steps in column.shift.items() if cell not in own}
    if behind < 0:
        later = frozenset(cell for cell, steps in column.shift.items() if steps < 0)
        ancestry = ancestry.plus(lookups.of_later_rows(rows, later, site))
    return new_column(ancestry._replace(origin=own), column)


def moved_periods(ancestry: Ancestry, table: Lineage, site: Site, behind: int) -> Ancestry:
    """Likewise in a table of groups, such as days. Earlier days are what any forecast reads."""
    figures = [each for each in ancestry.learned if each.by_group]
    rest = {each: rows for each, rows in ancestry.learned.items() if not each.by_group}
    offsets = {cell: 0 for each in figures for cell in each.uses}
    offsets |= ancestry.column.shift if ancestry.column else {}
    if not offsets or table.over is None:
        return ancestry
    column, steps = Column(), min(offsets.values()) + behind
    if steps > 0:
        column.shift = dict.fromkeys(offsets, steps)
        return Ancestry(rest, column=column)
    what = "a window that takes in its own group"
    own = reducing.learn("statistic", site, what, table.over, frozenset(offsets))
    own.by_group = steps == 0
    return Ancestry({**rest, own: None}, column=column, predictor=ancestry.predictor)
