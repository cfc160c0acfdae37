"""The lineage of the tables in a database.

A table's lineage has a row for each of its rows, in the order in which they are stored, and its
`detail` is the digest of its cells. It holds only while that digest does, so a write that we did
not see or understand, or a rollback, makes the table lost.
"""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import assembly, copies, files, given, sources
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.sources import steps_on_all_rows
from caulk.flow.table import TABLE, entry_for, lookup
from caulk.libraries.shared.sql.engines import Engine, Probe, Unfollowed, table_sql
from caulk.lineage.influences import NOTHING, Column, Learned, merged
from caulk.lineage.ledger import Ledger
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import PLAIN, Ancestry, Lineage, learning, new_column
from caulk.record.rows import RowSet
from caulk.record.schema import Reason

MOST_CELLS = 20_000_000
"""A larger table is not fetched whole to be searched for duplicates."""
_SLOT = "<database>"
_MOST_BYTES = 256 << 20
_FREE_STATEMENTS, _MOST_ROWS_A_LINE = 32, 10_000_000

_IN_FILES: weakref.WeakKeyDictionary[Ledger, dict[str, Database]] = weakref.WeakKeyDictionary()


class Added(NamedTuple):
    """Rows that were put into a table."""

    size: int
    rows: Rows | None
    columns: dict[str, Ancestry]
    """By their names in lower case."""
    keys: Sequence[Any] = ()
    """Their values in the column that the table is sorted by, if they gave any."""
    over: Rows | None = None


def with_rows(lineage: Lineage, rows: Rows) -> Lineage:
    """`lineage` on new rows. A step that saw the old has seen these."""
    old = lineage.over.set if lineage.over is not None else None
    unknown = (each for each in lineage.learned if each.kind == "unknown" and each.bounded)
    doubts = (each for each in unknown if old is None or old & each.rows)
    wider = {each: each.also_of(rows.set) for each in (*doubts, *steps_on_all_rows(lineage))}

    def carried(ancestry: Ancestry) -> Ancestry:
        learned = {wider.get(i, i): None if i in wider else r for i, r in ancestry.learned.items()}
        return new_column(ancestry._replace(learned=learned), same_row=False)

    return lineage.mapped(carried).but(rows=rows)


def unknown_table(learned: Learned, names: Sequence[str], size: int) -> Lineage:
    lineage = Lineage(None, columns=(Ancestry(learned),) * len(names), names=list(names))
    return with_rows(lineage, RUN.ledger.new_rows(size))


def loaded_table(rows: Rows | None, names: Sequence[str]) -> Lineage:
    columns = tuple(new_column(PLAIN, Column(name, loaded=True)) for name in names)
    return Lineage(None, rows=rows, columns=columns, names=list(names))


def contents(engine: Engine, query: str, size: int, width: int) -> Any:
    """The rows of `query` as a frame, or else an array that has only their number."""
    library = sys.modules.get("pandas") or sys.modules.get("polars")
    if library is None or size * width > MOST_CELLS:
        return np.empty((size, 0))
    names, cells = engine.ask(query)
    if library.__name__ == "pandas":
        columns = (list(each) if type(each) is tuple else each for each in cells)
        return library.DataFrame(dict(zip(names, columns, strict=True)))
    columns = (list(each) if type(each) is tuple else each.tolist() for each in cells)
    return library.DataFrame(dict(zip(names, columns, strict=True)), strict=False)


class Database:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self.stamp = files.stamp(path)
        self.tables: dict[str, Lineage] = {}
        """By name in lower case. One without rows was there before the run, and is yet unread."""
        self.views: dict[str, Any] = {}
        """The plans and the frames that were given a name."""
        self.files: dict[object, Lineage] = {}
        """The data files that its queries have read."""
        self.waiting: dict[str, tuple[Lineage | None, list[Added]]] = {}
        """Tables that rows are being added to, each as it was before."""
        self.layouts: dict[str, tuple[list[str], str]] = {}
        self.doubt = NOTHING
        """The writes that were not followed."""
        self.is_watched = False
        """The user has a callback that would see our own queries."""
        self._statements: collections.Counter[Site] = collections.Counter()
        self._rows_read: collections.Counter[Site] = collections.Counter()

    def charge(self, site: Site, rows: int = 0) -> None:
        """Each statement costs a pass over its tables, which a long loop cannot afford."""
        self._statements[site] += not rows
        self._rows_read[site] += rows or 5000
        if self._statements[site] > _FREE_STATEMENTS and self._rows_read[site] > _MOST_ROWS_A_LINE:
            raise Unfollowed("more SQL on one line than could be followed", bounded=False)


def known_database(connection: Any) -> Database | None:
    entry = TABLE.get(id(connection))
    slot = entry.slots.get(_SLOT) if entry and entry.slots else None
    return slot[1].detail if slot else None


def attach(connection: Any, database: Database) -> None:
    if entry := entry_for(connection, always=True):
        entry.slots = {**(entry.slots or {}), _SLOT: (None, Lineage(detail=database))}


class Access:
    """A database, as one call reaches it. `holders` are the user's objects that lead to it.

    It outlives the call, and so must not keep a cursor alive: that would keep its table locked.
    """

    def __init__(self, op: Op, engine: Engine, *holders: Any) -> None:
        self.op, self.engine = Op(op.site, None, (), (), {}, op.name), engine
        self.op.control = op.control
        self._entries = [entry_for(each, always=True) for each in (engine.connection, *holders)]
        self.database = known_database(engine.connection) or self._open()

    def _open(self) -> Database:
        path = files.key_of(self.engine.path() or None)
        known = _IN_FILES.setdefault(RUN.ledger, {})
        self.database = database = known.get(path or "") or Database(path)
        if path and path not in known:
            known[path] = database
            if not copies.saved_for(self.op, path)[0] and not files.behind([path], self.op.site):
                is_small = os.path.getsize(path) <= _MOST_BYTES
                for name in (name for name, view in self.engine.catalog().items() if not view):
                    digest = self._digest(name) if is_small else None
                    database.tables[name.lower()] = Lineage(detail=digest)
        attach(self.engine.connection, database)
        if path and self._entries[0]:
            RUN.connections.append(self._entries[0])
        return database

    def _digest(self, name: str) -> str:
        try:
            return self.engine.probe(name).digest
        except Unfollowed:
            return ""

    def _probe(self, name: str) -> Probe:
        probe = self.engine.probe(name)
        self.database.charge(self.op.site, probe.size + 1)
        return probe

    def _saved(self, name: str) -> Lineage | None:
        """What another process has recorded of a table."""
        saved = copies.saved_for(self.op, self.database.path)[0] if self.database.path else None
        child = saved.snapshot.children.get(name.lower()) if saved else None
        return child.lineage if child else None

    def table(self, name: str) -> tuple[Lineage, Probe]:
        for each in [each for each in self.database.waiting if each.lower() == name.lower()]:
            self.settle(each)
        database, probe = self.database, self._probe(name)
        is_untouched = database.stamp is not None and database.stamp == files.stamp(database.path)
        for lineage in (database.tables.get(name.lower()), self._saved(name)):
            if lineage and (
                lineage.detail == probe.digest or (is_untouched and not lineage.detail)
            ):
                if lineage.rows is None:
                    lineage = self._source(name, probe, (database.stamp, name.lower()))
                break
        else:
            what = f"the table {_shown(name)} was changed by a write that was not followed"
            lost = sources.unknown_step(self.op.site, what, reason=Reason.CHANGED_FILE)
            lineage = unknown_table(lost, probe.names, probe.size)
        database.tables[name.lower()] = lineage = lineage.but(detail=probe.digest)
        return lineage, probe

    def _source(self, name: str, probe: Probe, key: object = None) -> Lineage:
        data = contents(self.engine, self.engine.in_order(name), probe.size, len(probe.names))
        where = f" in {files.name_of(self.database.path)}" if self.database.path else ""
        title = f"the table {_shown(name)}{where}"
        sources.load([data], title, self.op.site, key, describe=0 not in data.shape)
        return loaded_table((lookup(data) or Lineage()).rows, probe.names)

    def store(self, name: str, lineage: Lineage | Learned) -> None:
        """A table has just been written. Influences alone say that its rows are not known."""
        probe = self.engine.probe(name)
        if isinstance(lineage, Lineage) and lineage.ancestry.scores:
            rows = given.rows_in([lineage])
            doubt = sources.unknown_step(self.op.site, "scores that were kept in a table", rows)
            lineage = merged(lineage.learned, doubt)
        if not isinstance(lineage, Lineage):
            lineage = unknown_table(lineage, probe.names, probe.size)
        elif (len(lineage.rows or ()), len(lineage.columns or ())) != (
            probe.size,
            len(probe.names),
        ):
            what = f"a write to {_shown(name)} whose rows could not be counted"
            return self.store(name, sources.unknown_step(self.op.site, what))
        kept = Lineage(None, lineage.rows, 0, lineage.columns, probe.names, over=lineage.over)
        self.database.tables[name.lower()] = kept.but(detail=probe.digest)
        self.publish()

    def layout(self, name: str) -> tuple[list[str], str]:
        """In lower case, a table's columns and the one that it is sorted by, if it has one."""
        if name not in self.database.waiting or name not in self.database.layouts:
            names = self.engine.ask(f"SELECT * FROM {table_sql(name)} LIMIT 0")[0]
            key = self.engine.ordering_key(name) or ""
            self.database.layouts[name] = [each.lower() for each in names], key.lower()
        return self.database.layouts[name]

    def add(self, name: str, old: Lineage | None, added: Sequence[Added]) -> None:
        """Rows were inserted. `settle` does the work, once for a whole loop of inserts."""
        if name not in self.database.waiting:
            self.database.waiting[name] = old, []
            self.database.layouts.pop(name, None)
            self.database.tables.pop(name.lower(), None)
            self.publish()
        self.database.waiting[name][1].extend(added)

    def settle(self, *names: str) -> None:
        for name in names or list(self.database.waiting):
            old, added = self.database.waiting.pop(name)
            # If the table has gone, or a key is no number, it is lost.
            with contextlib.suppress(Unfollowed, ValueError):
                self.store(name, self._with_added(name, old, added))

    def _with_added(self, name: str, old: Lineage | None, added: Sequence[Added]) -> Lineage:
        parts = [old] if old is not None and len(old.rows or ()) else []
        probe = self.engine.probe(name)
        is_new = all(
            each.rows is None and not any(t.learned or t.scores for t in each.columns.values())
            for each in added
        )
        if is_new and not parts and sum(each.size for each in added) == probe.size:
            return self._source(name, probe)
        unnamed = [new_column(PLAIN, Column(each)) for each in probe.names]
        for each in added:
            found = (each.columns.get(label.lower()) for label in probe.names)
            columns = tuple(t or plain for t, plain in zip(found, unnamed, strict=True))
            part = Lineage(None, rows=each.rows, columns=columns, over=each.over)
            parts.append(part if each.rows else with_rows(part, RUN.ledger.new_rows(each.size)))
        if not parts:
            return Lineage()
        whole = assembly.end_to_end(parts, self.op.site).but(over=parts[0].over)
        keys = np.array([key for each in added for key in each.keys], float)
        if len(keys) and not np.isnan(keys).all() and whole.rows is not None:
            stored = self.engine.row_keys(name, probe.names)
            keys = np.concatenate([stored[~np.isin(stored, keys)], keys])
            if len(keys) != len(whole.rows) or not np.array_equal(np.sort(keys), stored):
                return Lineage()
            whole = whole.but(rows=whole.rows.take(np.argsort(keys)))
        return whole

    def publish(self, *frames: Lineage) -> None:
        """Tell other readers what the database holds: later processes, and unknown code."""
        database, site = self.database, self.op.site
        tables = [*database.tables.values(), *frames]
        learned = merged(given.inherited(tables), database.doubt)
        if database.path:
            children = {name: copies.Snapshot(each, {}) for name, each in database.tables.items()}
            earlier = copies.saved_for(self.op, database.path)[0]
            children = {**(earlier.snapshot.children if earlier else {}), **children}
            snapshot = copies.Snapshot(learning(learned), children)
            copies.record(database.path, copies.Saved(snapshot, NOTHING, lambda: None))
            given.write(self.op, [database.path], tables)
        rows = RowSet.union(each.rows.set for each in tables if each.rows is not None)
        what = "a database that unknown code was given"
        learned = given.blurred(self.op, merged(learned, sources.unknown_step(site, what, rows)))
        for entry in filter(None, self._entries):
            entry.taint(learned)


def _shown(name: str) -> str:
    return name.replace("\0", ".")
