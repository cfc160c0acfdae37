"""One SELECT: whose rows it gives, and the shadow that shows which."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from caulk.core.lazy import np
from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.libraries.shared.sql.cells import Cells, own_nodes
from caulk.libraries.shared.sql.database import with_rows
from caulk.libraries.shared.sql.engines import Unfollowed, quoted
from caulk.libraries.shared.sql.plans import Node, Plan
from caulk.libraries.shared.sql.scope import Scope, raw
from caulk.libraries.shared.sql.shadow import MARK, Relation, Shadow, as_marks
from caulk.lineage.influences import only, spread
from caulk.lineage.rows import Rows
from caulk.lineage.values import PLAIN, Ancestry, Lineage, blend, new_column

Query = Any
"""A `queries.Query`, whose class is built on this module."""

_FOLLOWED = frozenset(
    [
        "expressions",
        "from_",
        "joins",
        "where",
        "group",
        "having",
        "qualify",
        "windows",
        "order",
        "limit",
        "offset",
        "distinct",
        "sample",
    ]
)
_INEQUALITIES = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)


def _conjuncts(node: Node) -> list[Node]:
    node = node.unnest() if isinstance(node, exp.Paren) else node
    return [*_conjuncts(node.left), *_conjuncts(node.right)] if type(node) is exp.And else [node]


def _is_key(marks: Any) -> bool:
    return bool((marks >= 0).all() and np.diff(np.sort(marks)).all())


class Select:
    """It changes `node` into the shadow as it goes."""

    def __init__(self, node: Node, query: Query, outer: Select | None = None) -> None:
        if unknown := [key for key, each in node.args.items() if each and key not in _FOLLOWED]:
            raise Unfollowed(f"{unknown[0].upper()} in SQL")
        self.node, self.query, self.outer = node, query, outer
        self.shadow: Shadow = query.shadow
        self.plan: Plan = query.plan
        self.scope = Scope(node, query)
        self.cells = Cells(self)
        relations = self.scope.sources.values()
        self.exact = self.scope.exact and all(each.exact for each in relations)
        self.cut = frozenset[object]().union(*(each.cut for each in relations))
        self.is_ranged = False
        """It pairs rows by `<` or the like, so that each reads only some of the others."""
        self.is_tied = False
        """It is run for each row of an enclosing query."""
        self.outer_keys: list[Ancestry] = []
        """The cells of the enclosing query's row that pick this one's rows."""
        self.keys: Ancestry | None = None
        self.over: Rows | None = None
        self._is_grouped = False
        self._lead: str | None = None
        self._mark = ""

    @property
    def is_sure(self) -> bool:
        """The shadow shows just which rows a statistic reads."""
        return self.exact and not self.is_ranged

    def cell(self, column: Node) -> Ancestry:
        if found := self.scope.resolve(column):
            return found[1]
        if self.outer is not None:
            return self.outer.cell(column)
        if self.shadow.engine.dialect == "sqlite" and column.this.args.get("quoted"):
            # SQLite takes a quoted name that is no column's for a string.
            return PLAIN
        raise Unfollowed(f"the SQL name {column.name}")

    def inner(self, node: Node) -> tuple[Relation, Ancestry | None]:
        """A query within an expression, for all rows at once, and the cells that it is tied to."""
        node = node.unnest().copy()
        for clause in ("limit", "offset", "order"):
            node.set(clause, None)
        before = len(self.outer_keys)
        relation = self.query.relation(node, self)
        keys, self.outer_keys = self.outer_keys[before:], self.outer_keys[:before]
        return relation, blend(keys) if keys else None

    def window_options(self, window: Node) -> dict[str, Any]:
        named = {each.name.lower(): each for each in self.node.args.get("windows") or ()}
        base = named.get(window.alias.lower())
        own = {key: value for key, value in window.args.items() if value}
        return {**(self.window_options(base) if base else {}), **own}

    def _sql(self, columns: Sequence[Node], *clauses: str) -> str:
        parts = {key: self.node.args.get(key) for key in ("from_", "joins", "where", *clauses)}
        copied = {
            key: [each.copy() for each in part] if type(part) is list else part.copy()
            for key, part in parts.items()
            if part
        }
        return self.shadow.sql(exp.Select(expressions=list(columns), **copied))

    def joined(self, columns: str) -> str:
        """A query for `columns` of the rows that pass WHERE."""
        return self._sql([raw(columns)])

    def _grouped(self, columns: str, *clauses: str) -> str:
        """Likewise of the groups, which GROUP BY may name by the places of the other columns."""
        shown = [self.scope.repeatable(each)[0] for each in self.node.expressions]
        return self._sql([*shown, raw(columns)], "group", "windows", *clauses)

    def _asked(self, columns: Sequence[str], *, grouped: bool, rest: str = "") -> list[Any]:
        named = ", ".join(f'{each} AS "<{at}>"' for at, each in enumerate(columns))
        inner = self._grouped(named, "having") if grouped else self.joined(named)
        wanted = ", ".join(f'"<{at}>"' for at in range(len(columns)))
        return self.shadow.ask(f"SELECT {wanted} FROM ({inner}) {rest}")

    def _text(self, node: Node) -> str:
        shadow, is_repeatable = self.scope.repeatable(node)
        self.exact &= is_repeatable
        return self.shadow.sql(shadow) if is_repeatable else "1 = 1"

    def _source_marks(self, condition: Node = None) -> dict[str, Any]:
        """Each source's mark in each joined row, or -1."""
        sources = self.scope.sources
        columns = [f"coalesce({quoted(alias)}.{MARK}, -1)" for alias in sources]
        rest = f'WHERE "<{len(columns)}>"' if condition else ""
        found = self._asked(
            [*columns, self._text(condition) if condition else "1"], grouped=False, rest=rest
        )
        return dict(zip(sources, map(as_marks, found[:-1]), strict=True))

    @functools.cached_property
    def _marks(self) -> dict[str, Any]:
        return self._source_marks()

    def _best(self, marks: dict[str, Any]) -> str | None:
        """The source whose rows these are: one that gives each of them a row of its own.

        Where several do, every query must pick the same, whichever rows it selects.
        """

        def weight(alias: str) -> tuple[int, int]:
            source = RUN.ledger.source_of(self.shadow.rows_at(marks[alias][:1]).first)
            is_raw = source is not None and self.scope.sources[alias].over is None
            return (len(source.rows), -source.start) if source and is_raw else (0, 0)

        return max((a for a, each in marks.items() if _is_key(each)), key=weight, default=None)

    def rows(
        self, condition: Node = None, order: Sequence[Node] = (), *, grouped: bool = True
    ) -> Rows:
        """The rows that a window sees."""
        if self._is_grouped and not grouped:
            return self.aggregated(exp.Null(), None) or Rows(range(0))
        columns = [self._mark, self._text(condition) if condition else "1 = 1"]
        columns += map(self._text, order)
        by = ", ".join(f'"<{at}>"' for at in (*range(2, len(columns)), 0))
        found = self._asked(columns, grouped=self._is_grouped, rest=f'WHERE "<1>" ORDER BY {by}')
        return self.shadow.rows_at(as_marks(found[0]))

    def aggregated(self, call: Node, condition: Node) -> Rows | None:
        """The rows that an aggregate reads, or `None` if each group is one row to it."""
        marks = self._source_marks(condition) if condition else self._marks
        found = (self.scope.resolve(each) for each in call.find_all(exp.Column))
        read = {each[0] for each in found if each} or set(marks)
        if not (read := read - {self._lead}):
            return None
        if len(marks) > 1 and (finest := self._best(self._marks)) not in (None, self._lead):
            read.add(str(finest))
        return self._rows_among([marks[alias] for alias in read])

    def _rows_among(self, marks: Sequence[Any]) -> Rows:
        joined = np.sort(np.concatenate([[-1], *marks]))
        return self.shadow.rows_at(joined[1:][np.diff(joined) > 0])

    def _filter(self, clause: str) -> None:
        """Leave out the conditions that cannot be tested again, or not without an outer row."""
        kept = []
        for part in _conjuncts(found.this) if (found := self.node.args.get(clause)) else ():
            columns = [each for each in own_nodes(part) if isinstance(each, exp.Column)]
            owners = [self.scope.resolve(each) for each in columns]
            if clause == "where":
                self._note_ranges(part)
                self.cut |= blend(each[1] for each in owners if each).origin
            if part.find(exp.Literal):
                self.query.filtered.update(blend(each[1] for each in owners if each).origin, [None])
            foreign = [column for column, owner in zip(columns, owners, strict=True) if not owner]
            if self.outer and (tied := list(filter(self.outer.scope.resolve, foreign))):
                self.outer.outer_keys += map(self.outer.cell, tied)
                self.is_tied = True
                continue
            shadow, is_repeatable = self.scope.repeatable(part)
            is_blind = not self.exact and (clause != "where")
            self.exact &= is_repeatable
            kept += [shadow] if is_repeatable and not is_blind else []
        self.node.set(clause, type(found)(this=exp.and_(*kept)) if kept else None)

    def _note_ranges(self, condition: Node) -> None:
        for test in (each for each in own_nodes(condition) if isinstance(each, _INEQUALITIES)):
            found = [self.scope.resolve(e) for e in own_nodes(test) if isinstance(e, exp.Column)]
            owners = {each and each[0] for each in found}
            single = {a for a in owners if a and self.scope.sources[a].over is not None}
            self.is_ranged |= len(owners - single) > 1

    def across_groups(self, ancestry: Ancestry) -> Ancestry:
        """A figure that many groups share. If it read all their rows, it learned from them all."""
        over = self.over.set if self.over is not None else None
        wider = {
            each.also_of(self.rows().set): None
            for each in ancestry.learned
            if over and each.kind == "statistic" and over.within(each.rows)
        }
        return ancestry.plus(wider)

    def _pair_rows(self) -> None:
        """Take the rows of one source for the joined rows, and set the others beside them."""
        sources, shadow = self.scope.sources, self.shadow
        self._lead = lead = self._best(self._marks) if len(sources) > 1 else next(iter(sources))
        if lead is None:
            raise Unfollowed("an SQL join that repeats the rows of both sides")
        self._mark, self.over = f"{quoted(lead)}.{MARK}", sources[lead].over
        # If the leading rows are of unknown origin, so is whatever is set beside them.
        doubt = only(blend(sources[lead].columns).learned, ("unknown",))
        doubt = {i: None for i in doubt if all(i in t.learned for t in sources[lead].columns)}
        for alias in [each for each in sources if each != lead]:
            matched = self._marks[alias] >= 0
            own, other = (shadow.rows_at(self._marks[each][matched]) for each in (lead, alias))
            if own.same(other):
                continue
            is_shared, is_same_source = (
                not _is_key(self._marks[alias][matched]),
                own.set & other.set,
            )
            columns = [t._replace(learned=spread(t.learned, other)) for t in sources[alias].columns]
            if is_same_source:
                what = "an SQL join that gives the cells of one row to many"
                shared = unknown_step(self.plan.site, what, other.set) if is_shared else {}
                columns = [
                    new_column(t.plus({} if t.learned else shared), same_row=False) for t in columns
                ]
            elif is_shared:
                columns = list(map(self.across_groups, columns))
            else:
                columns = [_of_twins(each, own, other) for each in columns]
            sources[alias] = sources[alias]._replace(columns=[each.plus(doubt) for each in columns])
        self.scope.lead = lead

    def _group_rows(self) -> None:
        """Groups are new rows, unless each is one row of a source with its details joined on."""
        group, sources, shown = (
            self.node.args.get("group"),
            self.scope.sources,
            self.node.expressions,
        )
        self._is_grouped = True
        if group is None:
            self.over = self._rows_among(list(self._marks.values()))
            self._mark = str(self.shadow.number(RUN.ledger.new_rows(1)))
            return
        if group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            raise Unfollowed("grouping sets in SQL")
        keys = [shown[int(key.name) - 1] if key.is_int else key for key in group.expressions]
        keys = keys or [each for each in shown if not self.cells.has_aggregate(each)]
        if not all(self.scope.repeatable(key)[1] for key in keys):
            raise Unfollowed("SQL groups that are drawn at random")
        self.keys = blend(map(self.cells.of, keys))
        self.node.set("group", self.scope.repeatable(group)[0])
        if len(sources) > 1:
            ends = [
                f"coalesce({f}({quoted(a)}.{MARK}), -1)" for a in sources for f in ("min", "max")
            ]
            found = [*map(as_marks, self._asked(ends, grouped=True))]
            pairs = zip(sources, found[::2], found[1::2], strict=True)
            self._lead = self._best({a: low for a, low, high in pairs if (low == high).all()})
        if self._lead is not None:
            self._mark, self.over = f"min({quoted(self._lead)}.{MARK})", sources[self._lead].over
            return
        finest = self._best(self._marks) if len(sources) > 1 else next(iter(sources))
        self.over = self._rows_among([self._marks[finest]] if finest else [*self._marks.values()])
        if finest is None:
            start = self.shadow.number(RUN.ledger.new_rows(len(next(iter(self._marks.values())))))
            by = ", ".join(f"min({quoted(alias)}.{MARK})" for alias in sources)
            self._mark = f"row_number() OVER (ORDER BY {by}) - 1 + {start}"
            return
        # A group that a filter has cut short is another example than the whole group.
        extent = None if self.cut <= self.keys.origin else self.over.set
        shift = self.shadow.groups_of(self._marks[finest], (self.keys.origin, extent))
        self._mark = f"min({quoted(finest)}.{MARK}) + {shift}"

    def _column(self, node: Node) -> Ancestry:
        ancestry = self.cells.of(node)
        if not isinstance(node.unalias(), exp.Column):
            ancestry = ancestry._replace(site=self.plan.site)
            if node.find(exp.Literal):
                self.query.computed.update(ancestry.origin, [None])
        is_cell = ancestry.origin or ancestry.scores
        return ancestry if is_cell else new_column(ancestry, same_row=False)

    def relation(self) -> Relation:
        node, scope = self.node, self.scope
        for join in node.args.get("joins") or ():
            self.is_ranged |= join.method == "ASOF"
            self._note_ranges(join.args.get("on") or exp.Null())
        self._filter("where")
        tests = [node.args[key] for key in ("having", "order", "qualify") if node.args.get(key)]
        if node.args.get("group") or any(
            map(self.cells.has_aggregate, [*node.expressions, *tests])
        ):
            self._filter("having")
            self._group_rows()
        else:
            self._pair_rows()
        names = [each.alias for each in node.expressions]
        columns = [self._column(each) for each in node.expressions]
        if self._is_grouped and self._lead is None:
            groups = self.rows() if self.keys is not None else Rows(range(0))
            summary = Lineage(None, columns=tuple(columns), over=self.over)
            columns = list(with_rows(summary, groups).columns or ())
        for name, each in zip(names, node.expressions, strict=True):
            is_blind = not self.exact and (each.find(exp.Window) or self.cells.has_aggregate(each))
            if is_blind or not scope.repeatable(each)[1]:
                scope.drawn.add(name.lower())
        drawn = frozenset(name.lower() for name in names) & scope.drawn
        self._filter("qualify")
        return self._finished(Relation("", names, columns, self.over, self.exact, drawn, self.cut))

    def _finished(self, relation: Relation) -> Relation:
        """With its DISTINCT, ORDER BY and LIMIT."""
        node, distinct = self.node, self.node.args.get("distinct")
        is_cut = bool(node.args.get("limit") or node.args.get("offset") or distinct)
        order, is_repeatable = self.scope.repeatable(node.args.get("order") or exp.Null())
        places = [each.this for each in order.expressions if each.this.is_int]
        is_repeatable &= not any(
            relation.names[int(p.name) - 1].lower() in relation.drawn for p in places
        )
        clauses = ["having", "qualify"]
        is_whole_row = distinct is not None and not distinct.args.get("on")
        if is_whole_row:
            exact = relation.exact and not (node.args.get("limit") or node.args.get("offset"))
        else:
            exact = relation.exact and (is_repeatable or not is_cut)
            if exact and is_repeatable:
                for key in ("order", "limit", "offset", "distinct"):
                    node.set(key, node.args.get(key) and self.scope.repeatable(node.args[key])[0])
                    clauses.append(key)
        self.shadow.has_limit |= is_cut and not (is_whole_row and exact)
        sql = self._grouped(f"{self._mark} AS {MARK}", *clauses)
        cut = relation.cut | ({None} if is_cut else set())
        relation = relation._replace(sql=sql, exact=exact, cut=cut)
        return self.query.distinct(relation) if is_whole_row else relation


def _of_twins(ancestry: Ancestry, own: Rows, other: Rows) -> Ancestry:
    """Each `other` row is more of the example in `own`: what read one has read both."""
    return ancestry.plus(
        {
            each.also_of(own.take(other.positions(each.rows)).set): None
            for each in ancestry.learned
            if each.kind != "decision" and each.rows & other.set
        }
    )
