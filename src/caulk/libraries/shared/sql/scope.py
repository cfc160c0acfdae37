"""The tables that one SELECT reads, and what the names in it stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from sqlglot import exp

from caulk.flow.session import RUN
from caulk.libraries.shared.sql.cells import DRAWN, own_nodes
from caulk.libraries.shared.sql.engines import Unfollowed, listed, quoted
from caulk.libraries.shared.sql.plans import Node, table_name
from caulk.libraries.shared.sql.shadow import MARK, Relation
from caulk.lineage.values import PLAIN, Ancestry

Query = Any
"""A `queries.Query`, whose class is built on this module."""


def raw(sql: str) -> Node:
    return exp.Var(this=sql)


def _is_star(node: Node) -> bool:
    return isinstance(node.this if isinstance(node, exp.Column) else node, exp.Star)


class Scope:
    """It puts their shadows in place of the tables of `node`, and spells out stars and aliases."""

    def __init__(self, node: Node, query: Query) -> None:
        self.node, self.query = node, query
        self.sources: dict[str, Relation] = {}
        self.exact = not node.args.get("sample")
        self.drawn: set[str] = set()
        self.lead: str | None = None
        """The source that is asked first for a name that several have."""
        self._merged: set[tuple[str, str]] = set()
        """The columns that USING has merged into an earlier source's."""
        if not node.args.get("from_"):
            sql = f"SELECT {query.shadow.number(RUN.ledger.new_rows(1))} AS {MARK}"
            self.sources["<none>"] = Relation(sql, (), ())
            node.set("from_", exp.From(this=raw(f'({sql}) AS "<none>"')))
        else:
            self._add(node.args["from_"])
        for join in node.args.get("joins") or ():
            self._add_join(join)
        self._spell_out()

    def _add(self, clause: Node) -> str:
        table = clause.this
        relation = self.query.table(table)
        name = os.path.basename(table.name).partition(".")[0] if type(table) is exp.Table else ""
        alias = (table.alias or name or f"<{len(self.sources)}>").lower()
        clause.set("this", raw(f"({relation.sql}) AS {quoted(alias)}"))
        self.sources[alias] = relation
        self.drawn |= relation.drawn
        return alias

    def _add_join(self, join: Node) -> None:
        earlier = {name.lower() for each in self.sources.values() for name in each.names}
        alias = self._add(join)
        if join.method == "NATURAL":
            # It would join on the marks too.
            common = [name for name in self.sources[alias].names if name.lower() in earlier]
            join.set("method", None)
            join.set("using", [exp.to_identifier(name, quoted=True) for name in common])
        using = {each.name.lower() for each in join.args.get("using") or ()}
        self._merged |= {(alias, name) for name in using}
        on, is_repeatable = self.repeatable(join.args.get("on") or exp.Null())
        join.set("on", on if join.args.get("on") else None)
        sides = list(self.sources.values())
        optional = sides[-1:] if join.side == "LEFT" or join.kind == "ANTI" else sides
        is_inner = not (join.side or join.method or join.kind == "ANTI")
        if (
            not is_repeatable
            or using & self.drawn
            or not (is_inner or all(e.exact for e in optional))
        ):
            raise Unfollowed("an SQL join on something that is drawn at random")
        if join.kind in ("SEMI", "ANTI"):
            self.exact &= self.sources.pop(alias).exact

    def resolve(self, column: Node) -> tuple[str, Ancestry] | None:
        """The source that a column belongs to, and its ancestry."""
        table, name = column.table.lower(), column.name.lower()
        aliases = sorted(self.sources, key=lambda alias: alias != self.lead)
        for alias in [table] if table in self.sources else [] if table else aliases:
            relation = self.sources[alias]
            for each, ancestry in zip(relation.names, relation.columns, strict=True):
                if each.lower() == name:
                    return alias, ancestry
        if name == "rowid" and (not table or table in self.sources):
            return table or aliases[0], PLAIN
        # It may be the field of a struct.
        return self.resolve(exp.column(table)) if table and table not in self.sources else None

    def _expanded(self, node: Node) -> Iterator[Node]:
        star = node.this if isinstance(node, exp.Column) else node
        table = node.table.lower() if isinstance(node, exp.Column) else ""
        if table and table not in self.sources:
            raise Unfollowed(f"{table}.* in SQL")
        left_out = {(e.table.lower(), e.name.lower()) for e in star.args.get("except_") or ()}
        replaced = {each.alias.lower(): each.this for each in star.args.get("replace") or ()}
        renamed = {each.this.name.lower(): each.alias for each in star.args.get("rename") or ()}
        for alias in [table] if table else self.sources:
            for name in self.sources[alias].names:
                key = name.lower()
                if {(alias, key), ("", key)} & left_out or (
                    not table and (alias, key) in self._merged
                ):
                    continue
                is_shared = not table and any(key == each for _, each in self._merged)
                column = exp.column(name, None if is_shared else alias, quoted=True)
                yield exp.alias_(replaced.get(key, column), renamed.get(key, name), quoted=True)

    def _spell_out(self) -> None:
        node = self.node
        aliases: dict[str, Node] = {}
        shown: list[Node] = []

        def spelled(part: Node) -> None:
            for each in own_nodes(part):
                if isinstance(each, exp.Column) and not each.table and not self.resolve(each):
                    if each.name.lower() in aliases:
                        each.replace(exp.paren(aliases[each.name.lower()]))

        for given in node.expressions:
            for each in self._expanded(given) if _is_star(given) else [given]:
                name = each.alias_or_name if isinstance(each, (exp.Alias, exp.Column)) else ""
                name = name or self.query.shadow.sql(each).lower()
                taken, stem = {other.alias.lower() for other in shown}, name
                while name.lower() in taken:
                    name = f"{stem}_{int(name[len(stem) + 1 :] or 0) + 1}"
                shown.append(exp.Alias(this=each.unalias(), alias=exp.to_identifier(name, True)))
                spelled(shown[-1])
                aliases[name.lower()] = shown[-1].this
        node.set("expressions", shown)
        for clause in filter(None, map(node.args.get, ("where", "group", "having", "qualify"))):
            spelled(clause)

    def repeatable(self, node: Node) -> tuple[Node, bool]:
        """An expression as the shadow has it, and whether it gives there what it gave the user."""
        holder, is_repeatable = exp.Paren(this=node.copy()), True
        for each in list(holder.walk()):
            if isinstance(each, exp.With):
                raise Unfollowed("WITH inside an SQL expression")
            if isinstance(each, exp.Table):
                relation = self.query.table(each.copy())
                is_repeatable &= relation.exact and not relation.drawn
                name, query = table_name(each).lower(), self.query
                if name in query.named or query.shadow.catalog.get(name, "view") is not None:
                    sql = f"SELECT {listed(relation.names)} FROM ({relation.sql})"
                    each.replace(raw(f"({sql}) AS {quoted(each.alias_or_name or '<inner>')}"))
            elif (
                isinstance(each, exp.TableSample)
                or each.meta.get(DRAWN)
                or (isinstance(each, exp.Column) and each.name.lower() in self.drawn)
            ):
                is_repeatable = False
        for sample in list(holder.find_all(exp.TableSample)):
            sample.pop()
        return holder.this, is_repeatable
