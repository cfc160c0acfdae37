"""What an expression computes its cells from: its own row, earlier rows, or a statistic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from sqlglot import exp

from caulk.flow import algebra, reducing, sources
from caulk.libraries.shared.sql.engines import Unfollowed
from caulk.libraries.shared.sql.plans import Node
from caulk.libraries.shared.sql.shadow import Shadow
from caulk.libraries.shared.tables import lagged, moved_periods
from caulk.lineage.influences import Learned, merged, spread
from caulk.lineage.rows import Rows
from caulk.lineage.values import PLAIN, Ancestry, Lineage, blend, new_column

Select = Any
"""A `selects.Select`, whose class is built on this module."""

DRAWN = "caulk_drawn"
"""Marks the NULL that stands in the shadow for a random function."""

_WRAPPERS = (exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_OPERATORS = {"neq": "ne", "case": "where", "if": "where", "and": "and_", "or": "or_", "gte": "ge"}
_RANKS = ("rank", "dense_rank", "percent_rank", "cume_dist", "ntile")


def own_nodes(node: Node) -> Iterator[Node]:
    """The nodes of an expression, without those of the queries inside it."""
    return iter(list(node.walk(prune=lambda each: isinstance(each, exp.Query))))


def _function(node: Node) -> Node:
    while isinstance(node, _WRAPPERS):
        node = node.this
    return node


def _condition(node: Node) -> Node:
    """What picks the rows that an aggregate reads: a FILTER, or a CASE that blanks the others."""
    if isinstance(node, exp.Filter):
        return node.expression.this
    inner = _function(node).this
    inner = inner.unnest() if isinstance(inner, exp.Paren) else inner
    branches = inner.args["ifs"] if isinstance(inner, exp.Case) and not inner.this else [inner]
    if len(branches) != 1 or not isinstance(branches[0], exp.If):
        return None
    rest = inner.args.get("default") or inner.args.get("false")
    return branches[0].this if rest is None or not rest.find(exp.Column) else None


def _offset(spec: Node, end: str) -> float:
    """How many rows behind its own a window's frame starts or ends."""
    bound = spec.args.get(end) if spec else None
    if bound is None:
        return float("inf") if end == "start" else 0
    sign = -1 if str(spec.args.get(f"{end}_side")).upper() == "FOLLOWING" else 1
    if isinstance(bound, str):
        return sign * float("inf") if bound.upper() == "UNBOUNDED" else 0
    return sign * (int(bound.name) if bound.is_int else 1)


class Cells:
    """The expressions of one SELECT."""

    def __init__(self, select: Select) -> None:
        self.select, self.site = select, select.plan.site
        self.shadow: Shadow = select.shadow

    def is_aggregate(self, node: Node) -> bool:
        function = _function(node)
        if isinstance(function, (exp.Max, exp.Min)) and function.expressions:
            return False
        name = self.shadow.called(function)
        return isinstance(node, exp.WithinGroup) or self.shadow.functions.get(name) == "aggregate"

    def has_aggregate(self, node: Node) -> bool:
        if isinstance(node, exp.Query):
            return False
        if isinstance(node, exp.Window):
            inner = [each for each in node.iter_expressions() if each is not node.this]
            return any(map(self.has_aggregate, [*inner, *_function(node.this).iter_expressions()]))
        return self.is_aggregate(node) or any(map(self.has_aggregate, node.iter_expressions()))

    def of(self, node: Node) -> Ancestry:
        if isinstance(node, (exp.Columns, exp.Explode, exp.Unnest, exp.PositionalColumn)):
            raise Unfollowed(f"{node.key.upper()} in SQL")
        if isinstance(node, exp.Column):
            return cast(Ancestry, self.select.cell(node))
        if isinstance(node, exp.Placeholder):
            return self.shadow.constants.get(node.name, PLAIN)
        if node.meta.get(DRAWN):
            return new_column(PLAIN)
        if isinstance(node, exp.Query):
            return self._of_query(node)
        if isinstance(node, exp.Window):
            return self._of_window(node)
        if self.is_aggregate(node):
            return self._of_aggregate(node)
        return self.combined(list(node.iter_expressions()), _OPERATORS.get(node.key, node.key))

    def combined(self, nodes: Sequence[Node], name: str = "") -> Ancestry:
        found = [each for each in map(self.of, nodes) if each != PLAIN]
        if len(found) <= 1:
            return found[0] if found else PLAIN
        if any(each.role or each.scores for each in found):
            rows = self.select.rows(grouped=False)
            pairs = [(None, Lineage(t, rows if t.origin or t.role else None)) for t in found]
            return (algebra.combine(name, pairs, None, self.site) or Lineage()).ancestry
        return algebra.mixed(found, [each for each in found if each.origin], False)

    def _arguments(self, node: Node) -> list[Node]:
        found = [node.expression] if isinstance(node, exp.WithinGroup) else []
        return [*found, *_function(node).iter_expressions()]

    def _learned(self, value: Ancestry, rows: Rows, what: str, *, sure: bool = True) -> Learned:
        """The influences on a statistic. If its rows are only the most that it read, on a doubt."""
        if sure and self.select.is_sure:
            return reducing.statistic(Lineage(value, rows), self.site, what).learned
        doubt = sources.unknown_step(self.site, f"{what} in SQL, over rows not known", rows.set)
        return merged(spread(value.learned, rows), doubt)

    def _is_vocabulary(self, name: str, nodes: Sequence[Node]) -> bool:
        """The first and the last date, and codes for the words of a column."""
        if name not in ("min", "max", "dense_rank") or len(nodes) != 1 or nodes[0].find(exp.Query):
            return False
        if self.has_aggregate(nodes[0]):
            return False
        text = self.shadow.sql(nodes[0])
        query = self.select.joined(f"typeof({text}) AS kind, {text} AS cell")
        kinds = self.shadow.ask(f"SELECT kind FROM ({query}) WHERE cell IS NOT NULL LIMIT 1")[0]
        return any(str(kind).lower().startswith(("text", "varc", "date", "time")) for kind in kinds)

    def _of_aggregate(self, node: Node) -> Ancestry:
        select, arguments = self.select, self._arguments(node)
        name, keys = self.shadow.called(_function(node)), select.keys
        value, condition = self.combined(arguments, name), _condition(node)
        if keys is None and not (value.role or select.is_tied):
            if (name == "count" and not condition) or self._is_vocabulary(name, arguments):
                return Ancestry(spread(value.learned, None))
        rows = select.aggregated(node, condition)
        if rows is None:
            return value
        picks = self.of(condition) if isinstance(node, exp.Filter) else PLAIN
        value = (picks if picks.role else keys or PLAIN) if value == PLAIN else value
        value = value.plus((keys or PLAIN).learned).plus(picks.learned)
        if not select.is_sure:
            return Ancestry(self._learned(value, rows, f"{name}()"))
        what = name if keys is None else f"groupby().{name}" if value.role else f"grouped {name}"
        made = reducing.reduced(Lineage(value, rows), self.site, what, None).ancestry
        for influence in made.learned:
            influence.by_group |= keys is not None and influence not in value.learned
        return made

    def _of_query(self, node: Node) -> Ancestry:
        inner, keys = self.select.inner(node)
        value = blend(inner.columns[:1])
        if inner.over is not None and not isinstance(node.parent, (exp.In, exp.Exists)):
            learned = spread(value.learned, None)
        else:
            rows, sure = self.shadow.rows_of(inner), inner.exact and keys is None
            learned = self._learned(value, rows, "a subquery", sure=sure)
        if keys is not None:
            return new_column(keys.plus(learned))
        return cast(Ancestry, self.select.across_groups(Ancestry(learned, scores=value.scores)))

    def _of_window(self, node: Node) -> Ancestry:
        select, call = self.select, node.this
        options = select.window_options(node)
        order = options["order"].expressions if "order" in options else []
        name, arguments = self.shadow.called(_function(call)), self._arguments(call)
        keys = blend(map(self.of, options.get("partition_by", ())))
        by = self.combined([each.this for each in order])
        value = by if name in _RANKS else self.combined(arguments, name)
        is_whole = not order and "partition_by" not in options
        read = [each.this for each in order] if name in _RANKS else arguments if is_whole else []
        if name == "row_number" or self._is_vocabulary(name, read):
            return new_column(Ancestry(merged(keys.learned, merged(by.learned, value.learned))))
        if name == "count" and is_whole:
            return PLAIN
        value = (keys if value == PLAIN else value).plus(merged(keys.learned, by.learned))
        spec, is_reversed = options.get("spec"), bool(order and order[0].args.get("desc"))
        start, end = _offset(spec, "start"), _offset(spec, "end")
        if name in ("lag", "lead"):
            steps = _function(call).args.get("offset") or exp.convert(1)
            start = end = (int(steps.to_py()) if steps.is_int else 1) * (1 if name == "lag" else -1)
        elif name in _RANKS or not (order or spec):
            start, end = float("inf"), -float("inf")
        start, end = (-end, -start) if is_reversed else (start, end)
        skips_own = str((spec and spec.args.get("exclude")) or "").upper() in (
            "CURRENT ROW",
            "GROUP",
        )
        condition = _condition(call)
        if end > -float("inf"):
            width = int(start - end + 1) if start < float("inf") else 0
            width = width if end < 0 or "partition_by" not in options else 0
            width = width or (2 - int(end) if end < 0 else 0)
            return self._moving(value, order, width, int(end) or int(skips_own))
        if value.role and name in _RANKS:
            return value
        learned = self._learned(value, select.rows(condition), f"{name}() over a window")
        origin = keys.origin if condition or skips_own else keys.origin | value.origin
        return new_column(value._replace(learned=learned, origin=origin))

    def _moving(self, value: Ancestry, order: Sequence[Node], width: int, behind: int) -> Ancestry:
        """As pandas' `shift`, `rolling` and `expanding`."""
        rows = (
            self.select.rows(order=[each.this for each in order]) if width > 1 else Rows(range(0))
        )
        made = lagged(value, rows, width, self.site, behind)
        if (over := self.select.over) is None:
            return made
        return made._replace(
            learned=moved_periods(value, Lineage(over=over), self.site, behind).learned
        )
