"""A whole query: its named subqueries, views and set operations."""

from __future__ import annotations

import copy

from sqlglot import exp

from caulk.flow import assembly, given
from caulk.libraries.shared.sql import plans
from caulk.libraries.shared.sql.cells import DRAWN
from caulk.libraries.shared.sql.engines import Unfollowed, listed, quoted
from caulk.libraries.shared.sql.plans import Node, Plan
from caulk.libraries.shared.sql.selects import Select
from caulk.libraries.shared.sql.shadow import MARK, Relation, Shadow
from caulk.lineage.influences import Column, Learned
from caulk.lineage.values import Ancestry, Lineage

_GROUPS_KEPT = {"except": "max(side) = 0", "intersect": "min(side) = 0 AND max(side) = 1"}


class Query:
    def __init__(self, shadow: Shadow, plan: Plan) -> None:
        self.shadow, self.plan = shadow, plan
        self.named: dict[str, Relation] = {}
        self.filtered: set[Column | None] = set()
        """The columns that meet a literal in a condition, and `None` if any condition has one."""
        self.computed: set[Column | None] = set()
        """Likewise in the expressions that it selects."""

    def prepared(self) -> Node:
        """A copy of the plan's tree in which nothing is random, and no function is the user's."""
        shadow, plan = self.shadow, self.plan
        if plan.tree is None:
            raise Unfollowed("SQL that could not be parsed", bounded=False)
        tree, names = plan.tree.copy(), {}
        for name, held in plan.parameters.items():
            names[name] = f"p{len(shadow.values)}"
            shadow.values[names[name]] = held[0]
            shadow.constants[names[name]] = plans.as_constant(*held, plan.site)
        for node in list(tree.walk()):
            if isinstance(node, exp.Placeholder):
                if node.name not in names:
                    raise Unfollowed("parameters of SQL that are not known", bounded=False)
                node.set("this", names[node.name])
            elif (name := shadow.called(node)) and not isinstance(node.parent, exp.Table):
                if name not in shadow.functions:
                    raise Unfollowed(f"the SQL function {name}()", bounded=False)
                if shadow.functions[name] == "random":
                    node.replace(exp.Null()).meta[DRAWN] = shadow.is_random = True
        return tree

    def whole(self) -> Relation:
        return self.with_text(self.relation(self.prepared()))

    def with_text(self, relation: Relation) -> Relation:
        """Add the influences on the text, such as a mean that an f-string has put in it.

        Where it stands is told from the columns that it was computed from. In a condition it
        does no harm: that is how data is split at a quantile.
        """
        columns = list(relation.columns)
        for influence in self.plan.learned:
            learned: Learned = {influence: None}
            is_known = influence.kind not in ("decision", "unknown")
            in_value = is_known and influence.uses & self.computed
            if is_known and self.filtered and (influence.uses & self.filtered or not in_value):
                if not in_value and influence.uses & self.filtered:
                    continue
                learned = given.blurred(self.shadow.access.op, learned)

            def is_reached(each: Ancestry, uses: frozenset[Column] = influence.uses) -> bool:
                return each.site is self.plan.site and bool(each.origin & uses)

            is_placed = in_value and any(map(is_reached, columns))
            columns = [t.plus(learned) if is_reached(t) or not is_placed else t for t in columns]
        return relation._replace(columns=columns)

    def relation(self, node: Node, outer: Select | None = None) -> Relation:
        if definitions := node.args.get("with_"):
            inner = copy.copy(self)
            inner.named = dict(self.named)
            for each in definitions.pop().expressions:
                if definitions.args.get("recursive"):
                    if any(table.name == each.alias for table in each.this.find_all(exp.Table)):
                        raise Unfollowed("a recursive query")
                inner.named[each.alias.lower()] = _renamed(inner.relation(each.this), each)
            return inner.relation(node, outer)
        if isinstance(node, exp.Select):
            return Select(node, self, outer).relation()
        if any(map(node.args.get, ("order", "limit", "offset"))):
            around = exp.select("*").from_(exp.Subquery(this=node.copy()))
            for clause in ("order", "limit", "offset"):
                around.set(clause, node.args.get(clause))
                around.args["from_"].this.this.set(clause, None)
            return self.relation(around)
        if isinstance(node, exp.SetOperation):
            return self._combined(node)
        if isinstance(node, exp.Subquery):
            return self.relation(node.this, outer)
        raise Unfollowed(f"{node.key.upper()} in SQL")

    def table(self, node: Node) -> Relation:
        """What stands after FROM or JOIN."""
        if node.args.get("pivots") or node.args.get("joins") or node.args.get("when"):
            raise Unfollowed("PIVOT or a join in brackets in SQL")
        if isinstance(node, exp.Subquery):
            relation = self.relation(node.this)
        elif isinstance(node, exp.Table) and not node.db and node.name.lower() in self.named:
            relation = self.named[node.name.lower()]
        else:
            found = self.shadow.find(node, self.plan)
            relation = Query(self.shadow, found).whole() if isinstance(found, Plan) else found
        return _renamed(
            relation._replace(exact=relation.exact and not node.args.get("sample")), node
        )

    def distinct(self, relation: Relation, having: str = "") -> Relation:
        """Each set of equal rows counts as the first of them."""
        if relation.drawn:
            raise Unfollowed("DISTINCT on something that is drawn at random")
        names = listed(relation.names)
        sql = f"SELECT {names}, min({MARK}) AS {MARK} FROM ({relation.sql}) GROUP BY {names}"
        return relation._replace(sql=f"{sql} HAVING {having}" if having else sql)

    def _combined(self, node: Node) -> Relation:
        left, right = self.relation(node.this), self.relation(node.expression)
        if node.args.get("by_name"):
            places = {name.lower(): at for at, name in enumerate(right.names)}
            if sorted(places) != sorted(name.lower() for name in left.names):
                raise Unfollowed("UNION BY NAME of different columns")
            columns = [right.columns[places[name.lower()]] for name in left.names]
            right = right._replace(names=left.names, columns=columns)
        is_union, names = node.key == "union", listed(left.names)
        extra = (MARK, MARK) if is_union else (f'{MARK}, 0 AS "<side>"', "NULL, 1")
        sql = (
            f"SELECT {names}, {extra[0]} FROM ({left.sql})"
            f" UNION ALL SELECT {listed(right.names)}, {extra[1]} FROM ({right.sql})"
        )
        if not is_union:
            if not node.args.get("distinct") or not right.exact or right.drawn:
                return left._replace(exact=False, cut=left.cut | {None})
            having = _GROUPS_KEPT[node.key].replace("side", '"<side>"')
            return self.distinct(left._replace(sql=sql, cut=left.cut | {None}), having)
        sides = [
            Lineage(None, self.shadow.rows_of(each), columns=tuple(each.columns))
            for each in (left, right)
        ]
        pairs = zip(left.names, right.names, strict=True)
        both = Relation(
            sql,
            left.names,
            assembly.end_to_end(sides, self.plan.site).columns or (),
            left.over if right.over is not None else None,
            left.exact and right.exact,
            left.drawn | {own.lower() for own, other in pairs if other.lower() in right.drawn},
            left.cut | right.cut,
        )
        return self.distinct(both) if node.args.get("distinct") else both


def _renamed(relation: Relation, node: Node) -> Relation:
    """With the names that `AS t(a, b)` gives its columns."""
    if not (new := node.alias_column_names):
        return relation
    names = [*new, *relation.names[len(new) :]]
    pairs = list(zip(relation.names, names, strict=True))
    columns = ", ".join(f"{quoted(old)} AS {quoted(name)}" for old, name in pairs)
    drawn = frozenset(name.lower() for old, name in pairs if old.lower() in relation.drawn)
    sql = f"SELECT {columns}, {MARK} FROM ({relation.sql})"
    return relation._replace(sql=sql, names=names, drawn=drawn)
