"""What the parts of one statement share: the tables that it reads, and their rows' numbers."""

from __future__ import annotations

import bisect
import functools
import glob
import os
import re
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from caulk.core.lazy import np
from caulk.flow import assembly, copies, files, given, sources
from caulk.flow.kinds import MOST_COLUMNS
from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.libraries.shared.sql import plans
from caulk.libraries.shared.sql.database import (
    Access,
    contents,
    loaded_table,
    unknown_table,
    with_rows,
)
from caulk.libraries.shared.sql.engines import Unfollowed, quoted, table_sql
from caulk.libraries.shared.sql.plans import Frame, Node, Plan
from caulk.libraries.shared.tables import read_back, with_names
from caulk.lineage.influences import Learned, merge_all, merged
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import PLAIN, Ancestry, Lineage

MARK = quoted("<caulk row>")
"""The shadow's extra column. It holds a position among all the rows that the statement reads."""

_MOST_ROWS = 50_000_000
_READERS = re.compile(r"read_(csv|parquet|json|ndjson|xlsx)\w*|parquet_scan")
_GENERATED = re.compile(r"(generate_series|range|values)$|sqlite_|pragma_|duckdb_|information_sch")

_GROUPS: weakref.WeakKeyDictionary[Rows, dict[Hashable, Rows]] = weakref.WeakKeyDictionary()


class Relation(NamedTuple):
    """A table, or the result of a query."""

    sql: str
    """Gives the columns of `names`, and then the mark."""
    names: Sequence[str]
    columns: Sequence[Ancestry]
    over: Rows | None = None
    """If its rows are groups, the rows that they summarise."""
    exact: bool = True
    """False where rows were drawn at random, and the shadow has all that might have been."""
    drawn: frozenset[str] = frozenset()
    """The columns whose cells the shadow does not have, since they depend on a random draw."""
    cut: frozenset[object] = frozenset()
    """The columns by which its rows were filtered."""


class Shadow:
    def __init__(self, access: Access) -> None:
        self.access, self.engine, self.site = access, access.engine, access.op.site
        self.values: dict[str, Any] = {}
        self.constants: dict[str, Ancestry] = {}
        """The ancestry of each parameter among `values`."""
        self.has_limit = self.is_random = False
        self._frames: dict[str, Any] = {}
        self._parts: list[Rows] = []
        self._starts = [0]
        self._found: dict[object, Relation] = {}
        self._read: list[Lineage] = []

    @functools.cached_property
    def catalog(self) -> dict[str, str | None]:
        return {name.lower(): view for name, view in self.engine.catalog().items()}

    @functools.cached_property
    def functions(self) -> dict[str, str]:
        return self.engine.functions()

    def sql(self, node: Node) -> str:
        return str(node.sql(self.engine.dialect, comments=False))

    def called(self, node: Node) -> str:
        """The name of the function that `node` calls, or nothing if it is written as no call."""
        if not isinstance(node, exp.Func) or isinstance(node, (exp.Binary, exp.Case, exp.If)):
            return ""
        match = re.match(r'"?(\w+)"?\(', self.sql(node))
        return match[1].lower() if match else ""

    def ask(self, sql: str) -> list[Any]:
        self.engine.check_safe()
        return self.engine.ask(sql, self.values, self._frames)[1]

    def number(self, rows: Rows) -> int:
        """Give `rows` their marks. Returns the first."""
        self._parts.append(rows)
        self._starts.append(self._starts[-1] + len(rows))
        return self._starts[-2]

    def _span(self, marks: Any) -> range:
        low, high = (bisect.bisect_right(self._starts, at) for at in (marks.min(), marks.max()))
        return range(low - 1, high)

    def rows_at(self, marks: Any, site: Site | None = None) -> Rows:
        if not len(marks):
            return Rows(range(0))
        span = self._span(marks)
        rows = Rows.concatenate(self._parts[span.start : span.stop])
        positions = marks - self._starts[span.start]
        if (np.diff(positions) == 1).all():
            return rows.take(slice(int(positions[0]), int(positions[-1]) + 1), site)
        taken = rows.take(positions, site)
        return assembly.with_copies(taken, site) if site else taken

    def rows_of(self, relation: Relation) -> Rows:
        return self.rows_at(as_marks(self.ask(f"SELECT {MARK} FROM ({relation.sql})")[0]))

    def groups_of(self, marks: Any, key: Hashable) -> int:
        """What to add to the mark of a group's first row, to get a mark of the group's own.

        Under an equal `key`, the same group has the same id in every query.
        """
        span, shift = self._span(marks) if len(marks) else range(0), self._starts[-1]
        for part in self._parts[span.start : span.stop]:
            known = _GROUPS.setdefault(part, {})
            self.number(known.get(key) or known.setdefault(key, RUN.ledger.new_rows(len(part))))
        return shift - self._starts[span.start]

    def find(self, node: Node, plan: Plan) -> Relation | Plan:
        """What a name or a function after FROM stands for."""
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            return self._of_function(node.this if isinstance(node, exp.Table) else node)
        name = plans.table_name(node)
        if name.lower() in self.catalog:
            return self._stored(name)
        held = plan.variables.get(name) or plans.variables(self.access.op, node).get(name)
        if isinstance(held, Frame):
            alias = f"caulk_frame_{id(held.value)}"
            self._frames[alias] = held.value
            return self._scanned(alias, held.lineage)
        if held is not None:
            return held
        if _GENERATED.match(name.lower()):
            return self._scanned(table_sql(name), None)
        return self._of_files("'" + name.replace("'", "''") + "'", [name])

    def _stored(self, name: str) -> Relation | Plan:
        if definition := self.catalog[name.lower()]:
            view = self.access.database.views.get(name.lower())
            if isinstance(view, Frame):
                return self._scanned(table_sql(name), view.lineage)
            [tree] = plans.parsed(definition, self.engine.dialect, self.engine.sigil)
            return view or Plan(tree and view_query(tree), self.site)
        if name.lower() not in self._found:
            lineage, probe = self.access.table(name)
            if "rowid" not in map(str.lower, probe.names):
                self._found[name.lower(), "rowid"] = Relation("", (), ())
            self._add(name.lower(), table_sql(name), probe.position, lineage)
        return self._found[name.lower()]

    def _add(self, key: object, source: str, position: str, lineage: Lineage) -> Relation:
        assert lineage.rows is not None
        self._read.append(lineage)
        if (
            lineage.columns is None
            or len(lineage.columns) > MOST_COLUMNS
            or lineage.ancestry.scores
        ):
            raise Unfollowed("SQL on a table of scores, or of very many columns")
        rowid = "rowid AS rowid, " if (key, "rowid") in self._found else ""
        sql = f"SELECT *, {rowid}{position} + {self.number(lineage.rows)} AS {MARK} FROM {source}"
        self._found[key] = Relation(sql, list(lineage.names), lineage.columns, lineage.over)
        return self._found[key]

    def _shape(self, source: str) -> tuple[list[str], int]:
        self.engine.check_safe()
        names = self.engine.ask(f"SELECT * FROM {source} LIMIT 0", self.values, self._frames)[0]
        size = int(self.ask(f"SELECT count(*) FROM {source}")[0][0])
        if size > _MOST_ROWS:
            raise Unfollowed("SQL on data that is too large to read twice", bounded=False)
        self.access.database.charge(self.site, size + 1)
        return names, size

    def _scanned(self, source: str, lineage: Lineage | None) -> Relation:
        """Data that is read in its own order. Without a lineage, the database makes it up."""
        if source in self._found:
            return self._found[source]
        self._read += [lineage] if lineage else []
        names, size = self._shape(source)
        if lineage is None:
            rows = RUN.ledger.new_source(f"the data at {self.site}", size, self.site).rows
            lineage = Lineage(None, rows, columns=(PLAIN,) * len(names), names=names)
        elif len(lineage.rows or ()) != size:
            raise Unfollowed("SQL on a frame that has changed since it was named", bounded=False)
        elif len(lineage.columns or ()) == len(names):
            lineage = lineage.but(names=names)
        else:
            lineage = with_names(lineage, names)
        return self._add(source, source, "row_number() OVER () - 1", lineage)

    def _of_function(self, node: Node) -> Relation:
        name = "values" if isinstance(node, exp.Values) else self.called(node)
        bare = node.copy()
        bare.set("alias", None)
        source = f"({self.sql(bare)})" if name == "values" else self.sql(bare)
        if not bare.find(exp.Select, exp.Column if name == "values" else exp.Select):
            if _GENERATED.match(name) and not bare.find(exp.Placeholder):
                return self._scanned(source, None)
            first = node.args.get("this") if type(node) is exp.ReadCSV else node.expressions[:1]
            nodes = first if type(first) is list else [first]
            if _READERS.fullmatch(name) and nodes:
                paths = nodes[0].expressions if isinstance(nodes[0], exp.Array) else nodes
                return self._of_files(source, [self.values.get(p.name, p.name) for p in paths])
        raise Unfollowed(f"the SQL table {name or node.key}()", bounded=False)

    def _of_files(self, source: str, patterns: Sequence[Any]) -> Relation:
        found = [sorted(glob.glob(files.key_of(each) or "", recursive=True)) for each in patterns]
        if not all(each and all(map(os.path.isfile, each)) for each in found):
            raise Unfollowed("SQL on data that is remote or cannot be read twice", bounded=False)
        paths, known = [path for each in found for path in each], self.access.database.files
        key = source, *map(files.stamp, paths)
        if key not in known:
            known[key] = self._loaded(source, paths, key[1:])
        return self._scanned(source, known[key])

    def _loaded(self, source: str, paths: Sequence[str], key: Hashable) -> Lineage:
        op, (names, size) = self.access.op, self._shape(source)
        is_plain = not self.values and not copies.saved_for(op, paths[0])[0]
        width = len(names) if is_plain else _MOST_ROWS
        data = contents(self.engine, f"SELECT * FROM {source}", size, width)
        if len(paths) == 1:
            lineage = copies.load(op, paths[0], data)
        elif any(copies.saved_for(op, path)[0] or files.behind([path], op.site) for path in paths):
            what = "several files that the run wrote, read as one table"
            return unknown_table(sources.unknown_step(op.site, what), names, size)
        else:
            lineage, name = None, files.name_of(paths[0]) + " and others"
            sources.load([data], name, op.site, key, describe=0 not in data.shape)
        if lineage is None:
            return loaded_table((lookup(data) or Lineage()).rows, names)
        lineage = read_back(lineage, names) if lineage.names is not None else lineage
        return lineage if lineage.rows else with_rows(lineage, RUN.ledger.new_rows(size))

    def doubt(self, plan: Plan, error: Unfollowed) -> Learned:
        """The influences on the result of a statement that could not be followed."""
        learned, rows = plan.learned, None
        try:
            learned = self._reach(plan) if error.bounded else learned
            overs = [Lineage(rows=each.over) for each in self._read]
            rows = given.rows_in([*self._read, *overs]) if error.bounded else None
        except Unfollowed:
            pass
        # What reached a table may not have reached the result, so it can prove no leak.
        learned = given.blurred(self.access.op, merged(learned, given.inherited(self._read)))
        return merged(learned, sources.unknown_step(self.site, error.what, rows))

    def _reach(self, plan: Plan) -> Learned:
        """Read all the tables that `plan` names. Gives the influences on its text and values."""
        if plan.tree is None or plan.tree.find(exp.Command):
            raise Unfollowed("")
        own = {each.alias.lower() for each in plan.tree.find_all(exp.CTE)}
        found = [plan.learned]
        found += [plans.as_constant(*held, plan.site).learned for held in plan.parameters.values()]
        for node in plan.tree.walk():
            if isinstance(node, exp.Table):
                name = node.name.lower()
                if name not in own or name in self.catalog or node.name in plan.variables:
                    inner = self.find(node, plan)
                    found += [self._reach(inner)] if isinstance(inner, Plan) else []
            elif (name := self.called(node)) and name not in self.functions:
                raise Unfollowed("")
        return merge_all(found)


def as_marks(cells: Any) -> Any:
    return np.asarray(cells, np.int64)


def view_query(create: Node) -> Node:
    """The query of a CREATE VIEW, under the names that the view gives its columns."""
    query = create.args.get("expression")
    if query is None or not isinstance(create.this, exp.Schema):
        return query
    names = [exp.to_identifier(each.name, quoted=True) for each in create.this.expressions]
    alias = exp.TableAlias(this=exp.to_identifier("v"), columns=names)
    return exp.select("*").from_(exp.Subquery(this=query.copy(), alias=alias))
