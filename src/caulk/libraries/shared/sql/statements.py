"""Statements that write. Each is a generator, which yields while the user's call runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from caulk.core.lazy import np
from caulk.flow import assembly, containers, copies, files, matching, sources
from caulk.libraries.shared.handlers import stand_in
from caulk.libraries.shared.sql import plans
from caulk.libraries.shared.sql.answers import Answer
from caulk.libraries.shared.sql.database import Access, Added
from caulk.libraries.shared.sql.engines import Unfollowed, quoted, table_sql
from caulk.libraries.shared.sql.plans import Node, Plan, table_name
from caulk.libraries.shared.sql.shadow import view_query
from caulk.lineage.influences import merged
from caulk.lineage.values import ONE_ROW, PLAIN, Ancestry, Lineage, blend, learning, new_column

_HARMLESS = (
    *(exp.Transaction, exp.Commit, exp.Rollback, exp.Pragma, exp.Set, exp.Describe, exp.Show),
    *(exp.Use, exp.Analyze, exp.Comment),
)
_HARMLESS_COMMANDS = ("SHOW", "PRAGMA", "SET", "RESET", "LOAD", "VACUUM", "CHECKPOINT")


class Many(NamedTuple):
    """The rows of parameters that `executemany` was given."""

    rows: Sequence[Any]
    lineage: Lineage | None


def target_of(tree: Node) -> Node:
    """The table that a statement writes to, if it is one."""
    target = (
        tree.this if isinstance(tree, exp.Expression) and not isinstance(tree, exp.Query) else None
    )
    target = target.this if isinstance(target, exp.Schema) else target
    is_table = not isinstance(tree, exp.Create) or tree.kind == "TABLE"
    is_read = isinstance(tree, exp.Copy) and not tree.args.get("kind")
    return target if isinstance(target, exp.Table) and is_table and not is_read else None


def is_harmless(tree: Node) -> bool:
    """It changes no table, and gives at most their form."""
    is_command = isinstance(tree, exp.Command) and tree.name.upper() in _HARMLESS_COMMANDS
    return is_command or isinstance(tree, _HARMLESS)


def is_row_insert(tree: Node) -> bool:
    return isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Values)


class Write:
    """One statement. Once `is_late`, it has run already, and so have those after it."""

    def __init__(self, access: Access, plan: Plan, *, is_late: bool = False) -> None:
        self.access, self.plan, self.tree, self.is_late = access, plan, plan.tree, is_late
        self.engine, self.database = access.engine, access.database
        self.answer = Answer(access, plan)
        self.many: Many | None = None
        target = target_of(plan.tree)
        self.name = table_name(target) if target else ""
        steps: Callable[[], Iterator[None]] = getattr(
            self, f"_{plan.tree.key if plan.tree else ''}", self._other
        )
        self._steps = steps()
        with self.answer.attempt():
            next(self._steps)

    def finish(self) -> None:
        if not self.answer.doubt:
            with self.answer.attempt():
                next(self._steps, None)
        if self.many and not is_row_insert(self.tree):
            what = "SQL that ran once for each of many parameters"
            self.answer.doubt = sources.unknown_step(self.plan.site, what)
        if not (doubt := self.answer.doubt):
            return
        self.database.doubt = merged(self.database.doubt, doubt)
        self.database.waiting.pop(self.name, None)
        self.database.tables.pop(self.name.lower(), None)
        if self.name and all(each.bounded for each in doubt):
            with self.answer.attempt():
                self.access.store(self.name, doubt)
        elif isinstance(self.tree, exp.Copy) and not self.name:
            copies.save(self.access.op, self._file(), stand_in(learning(doubt)))
        self.access.publish()

    def _other(self) -> Iterator[None]:
        # It may write files, as a child process may.
        files.child_started()
        raise Unfollowed("an SQL statement that is not understood", bounded=False)
        yield

    def _follow(self, query: Node) -> None:
        """Run the shadow of the query that gives the rows to be written."""
        if definitions := self.tree.args.get("with_"):
            query = exp.select("*").from_(exp.Subquery(this=query.copy()))
            query.set("with_", definitions.copy())
        self.answer.plan = self.plan._replace(tree=query)
        self.answer.follow()

    def _old(self) -> Lineage:
        return self.access.table(self.name)[0]

    def _stored(self) -> list[Any]:
        return self.engine.ask(self.engine.in_order(self.name))[1]

    def _create(self) -> Iterator[None]:
        tree, query = self.tree, self.tree.args.get("expression")
        name = table_name(tree.find(exp.Table)).lower() if tree.kind in ("TABLE", "VIEW") else ""
        known = self.database.tables if self.is_late else self.answer.shadow.catalog
        if not name or (tree.args.get("exists") and name in known):
            yield
        elif tree.kind == "VIEW":
            yield
            self.database.views[name] = self.plan._replace(tree=view_query(tree), variables={})
        elif query is not None:
            self._follow(query)
            yield
            self.access.store(self.name, self.answer.lineage(self._stored()))
        elif tree.find(exp.ComputedColumnConstraint) or " ALWAYS AS (" in tree.sql():
            raise Unfollowed("a generated column in SQL", bounded=False)
        else:
            yield
            self.database.waiting.pop(self.name, None)
            self.access.add(self.name, None, [])

    def _drop(self) -> Iterator[None]:
        yield
        for table in self.tree.find_all(exp.Table) if self.tree.kind in ("TABLE", "VIEW") else ():
            self.database.waiting.pop(table_name(table), None)
            for known in (self.database.tables, self.database.views):
                known.pop(table_name(table).lower(), None)

    def _alter(self) -> Iterator[None]:
        if self.is_late or self.tree.find(exp.ComputedColumnConstraint, exp.AlterColumn):
            raise Unfollowed("this ALTER in SQL", bounded=not self.is_late)
        old = self._old()
        yield
        renamed = self.tree.find(exp.AlterRename)
        name = table_name(renamed.this) if renamed else self.name
        names, before = self.engine.probe(name).names, list(old.names)
        if len(names) != len(before):
            known = dict(zip(before, old.columns or (), strict=True))
            added = Ancestry(self.plan.learned)
            old = old.but(columns=tuple(known.get(each) or new_column(added) for each in names))
        self.access.store(name, old)

    def _delete(self) -> Iterator[None]:
        if self.is_late:
            raise Unfollowed("DELETE among other SQL statements", bounded=False)
        old = self._old()
        before = self.engine.row_keys(self.name, old.names)
        yield
        positions = matching.matched(before, self.engine.row_keys(self.name, old.names))
        if positions is None or old.rows is None:
            raise Unfollowed("a DELETE in SQL that changed other rows")
        self.access.store(self.name, old.but(rows=old.rows.take(positions, self.plan.site)))

    def _update(self) -> Iterator[None]:
        tree, old = self.tree, self._old()
        names = [each.this.name.lower() for each in tree.expressions]
        moves_rows = (self.engine.ordering_key(self.name) or "\0").lower() in (*names, "rowid")
        if self.is_late or moves_rows or not all(names) or tree.args.get("limit"):
            raise Unfollowed("this UPDATE in SQL", bounded=not self.is_late)
        values = (each.expression.copy() for each in tree.expressions)
        query = exp.select(*values).from_(tree.this.copy())
        query.set("where", tree.args.get("where") and tree.args["where"].copy())
        if others := tree.args.get("from_"):
            first = others.this.copy()
            joins = first.args.pop("joins", None) or []
            query.set("joins", [exp.Join(this=first), *joins])
        self._follow(query)
        rows = self.answer.shadow.rows_of(self.answer.relation)
        ids = f"SELECT rowid FROM {table_sql(self.name)} ORDER BY 1"
        before = self.engine.ask(ids)[1][0]
        yield
        if old.rows is None or not np.array_equal(before, self.engine.ask(ids)[1][0]):
            raise Unfollowed("an UPDATE in SQL that moved rows")
        is_own = rows.set.within(old.rows.set)
        is_total = self.answer.relation.exact and (len(rows) == len(old.rows))
        columns = dict(zip(map(str.lower, old.names), old.columns or (), strict=True))
        for name, new in zip(names, self.answer.relation.columns, strict=True):
            if not is_own or not self.answer.relation.exact:
                what = "an UPDATE in SQL of rows not known"
                new = Ancestry(self.answer.shadow.doubt(self.answer.plan, Unfollowed(what)))
            filled = assembly.filled(columns[name], new, rows if is_own else None)
            columns[name] = new if is_total and new.column else filled
        self.access.store(self.name, old.but(columns=tuple(columns.values())))

    def _insert(self, query: Node = None) -> Iterator[None]:
        tree, waiting = self.tree, self.database.waiting.get(self.name)
        old = waiting[0] if waiting else self._old()
        if self.is_late and old is not None and not waiting:
            raise Unfollowed("INSERT among other SQL statements", bounded=False)
        every, key = self.access.layout(self.name)
        given = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        names = [each.name.lower() for each in given] or every
        if query is None and is_row_insert(tree):
            yield
            added = [self._of_values(names, key, each) for each in tree.expression.expressions]
            self.access.add(self.name, old, added)
            return
        if tree.args.get("conflict") or tree.args.get("alternative") or (waiting and waiting[1]):
            raise Unfollowed("an INSERT in SQL that may replace rows")
        self._follow(query or tree.expression)
        self.answer.plan = self.plan
        names = (
            [n.lower() for n in self.answer.relation.names] if tree.args.get("by_name") else names
        )
        before = self.engine.row_keys(self.name, every) if key and old else None
        yield
        stored = dict(zip(every, self._stored(), strict=True))
        is_new = np.arange(len(stored[every[0]])) >= len(old.rows or () if old else ())
        is_new = is_new if before is None else ~np.isin(stored[key], before)
        cells = {name: _picked(stored[name], is_new) for name in {*names, key or names[0]}}
        new = self.answer.lineage([cells[name] for name in names])
        columns = dict(zip(names, new.columns or (), strict=True))
        inserted = Added(int(is_new.sum()), new.rows, columns, cells.get(key, ()), new.over)
        self.access.add(self.name, old, [inserted])
        self.access.settle()

    def _of_values(self, names: Sequence[str], key: str, row: Node) -> Added:
        """The rows that one bracket of VALUES makes of the parameters."""
        site, many, text = self.plan.site, self.many, self.plan.text
        if row.find(exp.Query):
            raise Unfollowed("a query among the VALUES of an INSERT", bounded=False)
        sets = many.rows if many else [{n[1:]: v for n, (v, _) in self.plan.parameters.items()}]
        first = plans.bound(sets[0], None) if len(sets) else {}
        held = [containers.gather(*pair, site) for pair in self.plan.parameters.values()]
        whole = many.lineage if many else assembly.widened(held, [1] * len(held), site)
        is_bound = all(each.name in first for each in row.find_all(exp.Placeholder)) or not len(
            sets
        )
        if not is_bound or (whole and whole.rows and len(whole.rows) != len(sets)):
            raise Unfollowed("parameters of SQL whose rows are not known", bounded=False)
        rows = whole.rows if whole else None
        found = assembly.column_ancestries(whole, len(first), rows) if whole else []
        cells = dict(zip(first, found, strict=False))
        if text is not None and text.axis == ONE_ROW and rows is None:
            rows = text.rows
        if rows is not None and len(row.parent.expressions) > 1:
            raise Unfollowed("an INSERT of several rows of parameters", bounded=False)
        columns, keys = {}, []
        for name, node in zip(names, row.expressions, strict=True):
            parts = [cells.get(each.name, PLAIN) for each in node.find_all(exp.Placeholder)]
            columns[name] = blend(parts).plus(self.plan.learned if node.find(exp.Literal) else {})
            if name == key and isinstance(node, exp.Placeholder):
                keys = [_parameter(each, node.name[1:]) for each in sets]
            elif name == key and not isinstance(node, exp.Null):
                keys = [node.to_py() if node.is_int else -0.5]
        kept = {name: each for name, each in columns.items() if each != PLAIN}
        return Added(len(sets), rows, kept, keys, whole.over if whole else None)

    def _file(self) -> str:
        file = self.tree.args["files"][0]
        return str(self.plan.parameters.get(file.name, [file.name])[0])

    def _copy(self) -> Iterator[None]:
        file = exp.select("*").from_(exp.table_(self._file(), quoted=True))
        if self.name:
            yield from self._insert(file)
            return
        source = self.tree.this
        self._follow(source.this if type(source) is exp.Subquery else exp.select("*").from_(source))
        yield
        cells = self.engine.ask(f"SELECT * FROM {quoted(self._file())}")[1]
        copies.save(self.access.op, self._file(), stand_in(self.answer.lineage(cells)))


def _parameter(row: Any, name: str) -> Any:
    return row[name] if isinstance(row, dict) else row[int(name) - 1]


def _picked(cells: Any, mask: Any) -> Any:
    return [cells[at] for at in np.flatnonzero(mask)] if type(cells) is tuple else cells[mask]
