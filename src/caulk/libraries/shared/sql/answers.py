"""Match the rows that the user gets with those of the shadow, and give them their lineage."""

from __future__ import annotations

import contextlib
import datetime
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

from sqlglot import exp

from caulk.core.lazy import np
from caulk.flow import matching, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, row_at, shape_of
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.libraries.shared.sql.database import Access
from caulk.libraries.shared.sql.engines import Unfollowed
from caulk.libraries.shared.sql.plans import SOURCE, Plan, quietly
from caulk.libraries.shared.sql.queries import Query
from caulk.libraries.shared.sql.shadow import Relation, Shadow, as_marks
from caulk.lineage.influences import NOTHING
from caulk.lineage.values import Ancestry, Lineage, learning


def _number(cell: Any) -> float:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return float("nan")
    if isinstance(cell, (numbers.Real, np.bool_)) or type(cell).__name__ == "Decimal":
        return float(cell)
    if isinstance(cell, datetime.date):
        return float(np.datetime64(cell.isoformat()[:26].partition("+")[0], "us").astype(np.int64))
    return float(hash(cell) >> 12) if type(cell) in (str, bytes) else 0.0


def _keys(cells: Any) -> Any:
    """A number for each cell of a column, the same in whichever form the column was fetched."""
    is_plain = type(cells) in (tuple, list)
    values = np.fromiter(cells, object, len(cells)) if is_plain else np.asarray(cells)
    if values.ndim != 1:
        values = np.zeros(len(values))
    elif values.dtype.kind == "M":
        blank, values = np.isnat(values), values.astype("datetime64[us]").astype(np.int64)
        values = np.where(blank, np.nan, values)
    elif values.dtype.kind not in "biuf" and not set(map(type, values)) <= {int, float, type(None)}:
        values = np.fromiter(map(_number, values), float, len(values))
    values = np.where(np.ma.getmaskarray(cells), np.nan, values) if np.ma.isMA(cells) else values
    with np.errstate(all="ignore"):
        values = values.astype(float)
        # Sums of floats differ in their last digits from one run to the next.
        values = np.where(values == np.round(values), values, values.astype(np.float32)) + 0.0
    return np.where(np.isnan(values), np.nan, values).view(np.uint64)


def _mixed(keys: Any, more: Any) -> Any:
    keys = (keys ^ more) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def columns_of(value: Any) -> list[Any]:
    """The columns of a frame, of a dict of arrays, or of a list of rows."""
    if is_instance(value, "pandas.DataFrame"):
        return [column.to_numpy() for _, column in value.items()]
    if is_instance(value, "polars.DataFrame"):
        return [column.to_numpy() for column in value.get_columns()]
    if is_instance(value, "pyarrow.Table"):
        return [column.to_numpy() for column in value.columns]
    if is_a(value, dict):
        return list(value.values())
    rows = (row.values() if hasattr(type(row), "values") else row for row in value)
    return list(zip(*rows, strict=True))


class Answer:
    """The result of a query, from before it runs until the last of its rows is fetched."""

    def __init__(self, access: Access, plan: Plan) -> None:
        self.plan, self.site = plan, plan.site
        self.shadow = Shadow(access)
        self.doubt = NOTHING
        self.relation = Relation("", (), ())
        self.fetched = 0
        self._is_spent = False
        self._cells: list[Any] = []
        self._known_keys: dict[int, Any] = {}

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever cannot be followed leaves a doubt."""
        try:
            with quietly():
                yield
        except Unfollowed as error:
            with quietly():
                self.doubt = self.shadow.doubt(self.plan, error)
        except Exception as error:
            RUN.fault(error, self.site, contained=True)
            self.doubt = sources.unknown_step(self.site, "an error in following SQL")

    def follow(self) -> None:
        self.relation = Query(self.shadow, self.plan).whole()
        *self._cells, marks = self.shadow.ask(self.relation.sql)
        self._marks = as_marks(marks)

    @property
    def has_more(self) -> bool:
        return bool(self.doubt) or not self._is_spent

    def _column(self, at: int) -> Any:
        if at not in self._known_keys:
            self._known_keys[at] = _keys(self._cells[at])
        return self._known_keys[at]

    def _positions(self, columns: dict[int, Any], size: int, *, whole: bool) -> Any:
        """Where these rows stand in the shadow. Columns that differ, as by a cast, are left out."""
        exact, count = self.relation.exact, len(self._marks)
        is_all = exact and whole and not self.fetched
        if (is_all and size != count) or size > count:
            raise Unfollowed("SQL that gave other rows than expected")
        place = np.arange(self.fetched, self.fetched + size)
        if not size or (is_all and size == 1 and self.relation.over is not None):
            return place
        found = {at: _keys(cells) for at, cells in columns.items()} if size < 1000 else {}
        if exact and found and place[-1] < count:
            if all((self._column(at)[place] == keys).all() for at, keys in found.items()):
                return place
        ours, theirs = np.zeros(count, np.uint64), np.zeros(size, np.uint64)
        is_complete, is_unique = True, False
        for at, cells in columns.items():
            keys, known = found[at] if found else _keys(cells), self._column(at)
            if np.array_equal(keys, known) or np.isin(keys, known).all():
                ours, theirs = _mixed(ours, known), _mixed(theirs, keys)
                if is_unique := bool((np.diff(np.sort(ours)) != 0).all()):
                    break
            else:
                is_complete = False
        is_same = is_all and not self.shadow.has_limit and np.array_equal(ours, theirs)
        if is_unique or is_complete or is_same:
            positions = matching.matched(ours, theirs, in_order=is_all)
            if positions is not None:
                return positions
        raise Unfollowed("SQL whose rows cannot be told apart")

    def lineage(
        self, cells: Sequence[Any], *, whole: bool = True, left_out: Sequence[Any] = ()
    ) -> Lineage:
        """The lineage of the next rows. `left_out` names the columns that are not in `cells`."""
        relation, size = self.relation, len(cells[0]) if cells else 0
        kept = [at for at, name in enumerate(relation.names) if name not in left_out]
        if cells and len(cells) != len(kept):
            raise Unfollowed("SQL that gave other columns than expected")
        positions = self._positions(dict(zip(kept, cells, strict=False)), size, whole=whole)
        self.fetched += size
        return self._with_rows(self._marks[positions], kept)

    def _with_rows(self, marks: Any, kept: Sequence[int]) -> Lineage:
        relation, rows = self.relation, self.shadow.rows_at(marks, self.site)
        columns, names = (relation.columns[at] for at in kept), [relation.names[at] for at in kept]
        return Lineage(None, rows, 0, tuple(columns), names, over=relation.over, site=self.site)

    def foreseen(self) -> Lineage:
        """The lineage of rows that we will not be shown, from a second run of the query itself.

        SQLite gives them in the same order each time.
        """
        shadow, relation = self.shadow, self.relation
        with self.attempt():
            if self.doubt:
                return learning(self.doubt)
            if shadow.is_random or not relation.exact or shadow.engine.dialect != "sqlite":
                return learning(shadow.doubt(self.plan, Unfollowed("a loop over this SQL")))
            values = {name: value for name, (value, _) in self.plan.parameters.items()}
            cells = shadow.engine.ask(self.plan.tree.meta[SOURCE], values)[1]
            positions = self._positions(dict(enumerate(cells)), len(cells[0]), whole=True)
            self._cells, self._marks, self._known_keys = cells, self._marks[positions], {}
            return self._with_rows(self._marks, range(len(cells)))
        return learning(self.doubt)

    def of(self, value: Any, *, whole: bool = True, single: bool = False) -> Lineage | None:
        """The lineage of what a call has fetched: rows in any form, or a `single` row."""
        self._is_spent = whole or value is None or (type(value) is list and not value)
        if value is None:
            return None
        lineage = None
        if not self.doubt:
            with self.attempt():
                index = value.index.names if is_instance(value, "pandas.DataFrame") else ()
                cells = columns_of([value] if single else value)
                lineage = self.lineage(cells, whole=whole, left_out=index)
        if lineage is None or lineage.rows is None:
            if is_data(value) and shape_of(value):
                return sources.with_new_rows(value, Ancestry(self.doubt), self.site)
            lineage = learning(self.doubt)
        elif lineage.ancestry.scores or (lineage.over is not None and len(self._marks) == 1):
            # Figures for the whole table are statistics, and no row.
            columns = tuple(each._replace(origin=frozenset()) for each in lineage.columns or ())
            lineage = lineage.but(rows=None, columns=columns)
            parts = [Lineage(each, over=lineage.over) for each in columns]
            lineage = lineage.but(parts=parts) if single else lineage
        elif single:
            return row_at(lineage, 0)
        if is_a(value, dict) and not single:
            for at, column in enumerate(value.values()):
                put(column, lineage.bare(ancestry=lineage.columns[at] if lineage.columns else None))
            return None
        return lineage.but(names=None) if is_data(value) else lineage


def is_query(plan: Plan) -> bool:
    return isinstance(plan.tree, (exp.Query, exp.Values, exp.Summarize, exp.Pivot))
