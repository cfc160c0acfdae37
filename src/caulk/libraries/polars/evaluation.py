"""polars: the lineage of the columns that an expression makes of a frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import algebra, reducing, sources
from caulk.flow.kinds import is_a
from caulk.libraries.polars.expressions import Node
from caulk.libraries.polars.tables import polars
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    lagged,
)
from caulk.lineage.decisions import decided
from caulk.lineage.influences import MISSING, merge_all, merged, spread
from caulk.lineage.values import ERROR, Ancestry, Lineage, blend, learning, new_column
from caulk.record.rows import RowSet


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ROW_BY_ROW = _names("""
    add sub mul truediv floordiv truncdiv mod pow neg pos abs invert inv not_ and_ or_ xor eq
    ne lt le gt ge iadd isub imul itruediv iand ior eq_missing ne_missing alias rename cast
    to_physical sign reinterpret shrink_dtype rechunk set_sorted ceil floor round
    round_sig_figs truncate clip sqrt cbrt exp log log10 log1p erf erfc x_log_y sin cos tan
    cot sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh arctan2 degrees radians
    hash is_between is_close is_finite is_infinite fill_nan fill_null forward_fill
    backward_fill interpolate interpolate_by cut when then otherwise coalesce lit repeat ones
    zeros format concat_str concat_list concat_arr struct list date datetime time duration
    date_diff from_epoch business_day_count repeat_by map_elements fold reduce element field
    zip_with set inspect int_ranges date_ranges datetime_ranges is_duplicated is_unique rle_id
    is_first_distinct is_last_distinct peak_max peak_min""")
_LOOKUPS = _names("is_in replace replace_strict")
_MISSING = _names("is_null is_not_null is_nan is_not_nan")
_AGGREGATES = _names("""
    mean median std var sum product min max nan_min nan_max quantile approx_quantile mode skew
    kurtosis entropy arg_min arg_max min_by max_by corr cov dot hist value_counts
    unique_counts describe dt.mean dt.median dt.min dt.max str.join str.concat""")
_COUNTS = _names("len count n_unique approx_n_unique")
_FORM = _names("""
    unique null_count has_nulls any all is_sorted is_empty int_range arange row_index
    date_range datetime_range linear_space lower_bound upper_bound arg_true arg_where arg_sort
    cat.get_categories""")
_RANKS = _names("rank qcut bin_quantiles bin_ranks bin_intervals search_sorted")
_REORDERS = _names("sort sort_by reverse shuffle drop_nulls drop_nans implode")
_PICKS = _names("filter head tail limit slice gather_every first last")
_FILLS_BY_STATISTIC = ("mean", "min", "max")

SCATTERED = "scattered"
"""The detail of values that are those of its rows, but no longer each beside its own."""


def settled(value: Lineage, node: Node) -> Lineage:
    """`value`, for use beside other columns."""
    return unfollowed([value], node) if value.detail is SCATTERED else value


def unfollowed(values: Sequence[Lineage], node: Node) -> Lineage:
    what = node.name if " " in node.name else f"{node.name}()"
    spans = [each.rows or each.over for each in values]
    used = RowSet.union(rows.set for rows in spans if rows is not None)
    learned = merge_all(spread(each.learned, each.rows) for each in values)
    return learning(merged(learned, sources.unknown_step(node.site, what, used)))


class Evaluation:
    """The expressions of one call, on one frame. Without a frame they can read no column."""

    def __init__(self, frame: Any, own: Lineage, *, grouped: bool = False) -> None:
        self.frame = frame
        self.own = own
        self.grouped = grouped
        self._known = ancestries_by_label(own)
        self._done: dict[tuple[int, bool], tuple[Node, list[Lineage]]] = {}

    def names(self, selection: Any) -> list[str]:
        """The names of the columns that an expression makes. No row is read."""
        if is_a(selection, str) and selection in self._known:
            return [selection]
        return list(self.frame.lazy().select(selection).collect_schema().names())

    def values(self, node: Node | Lineage | None) -> list[Lineage]:
        """A lineage for each column that `node` makes."""
        if not isinstance(node, Node):
            return [node or Lineage()]
        key = id(node), self.grouped
        if key not in self._done:
            self._done[key] = node, self._values(node)
        return self._done[key][1]

    def _column(self, name: str) -> Lineage:
        ancestry = self._known.get(name) or new_column(self.own.ancestry, same_row=False)
        return Lineage(ancestry, rows=self.own.rows, over=self.own.over)

    def _values(self, node: Node) -> list[Lineage]:
        if node.name == "col":
            picks = self.values(node.operands[0])[0].learned
            found = map(self._column, self.names(node.args[0]))
            return [decided(each, picks) or each for each in found]
        if node.name == "over":
            return self._over(node)
        if node.name.startswith(("list.", "arr.")):
            # Their inner expressions read the items of one cell.
            node = node._replace(operands=node.operands[:1])
        operands = [self.values(each) for each in node.operands]
        if node.name.endswith("_horizontal") or node.name in (
            "concat_str",
            "concat_list",
            "struct",
        ):
            return [self._step(node, [value for each in operands for value in each])]
        if any(not each for each in operands):
            return []
        return [
            self._step(node, [each[at % len(each)] for each in operands])
            for at in range(max(map(len, operands), default=1))
        ]

    def _over(self, node: Node) -> list[Lineage]:
        keys = blend(value.ancestry for each in node.operands[1:] for value in self.values(each))
        grouped, self.grouped = self.grouped, True
        try:
            found = self.values(node.operands[0])
        finally:
            self.grouped = grouped
        return [self._broadcast(each, keys) for each in found]

    def _broadcast(self, value: Lineage, keys: Ancestry) -> Lineage:
        if value.rows is not None or value.over is None or value.ancestry.scores:
            return value.plus(keys.learned)
        # Each row is given a figure of its group, which its own cells went into.
        column, origin = value.ancestry.column, keys.origin
        if column is not None and value.over is self.own.rows:
            origin |= {column}
        ancestry = Ancestry(merged(value.learned, keys.learned), origin=origin)
        return Lineage(new_column(ancestry), rows=self.own.rows)

    def _step(self, node: Node, values: Sequence[Lineage]) -> Lineage:
        name = node.name
        first = values[0] if values else Lineage(rows=self.own.rows)
        if name in _FORM or (name in _COUNTS and not self.grouped and not first.counted):
            return Lineage()
        if name in _COUNTS and first.counted:
            return reducing.hand_written(first.counted, node.site)
        if name in _COUNTS:
            return reducing.reduced(Lineage(rows=first.rows), node.site, name, None)
        if name in _AGGREGATES or (name in ("first", "last") and self.grouped):
            whole = _combined("eq" if len(values) > 1 else name, node, values)
            made = reducing.reduced(whole.but(detail=None), node.site, name, None)
            for influence in made.learned:
                influence.by_group |= self.grouped and influence not in whole.learned
            return made
        if name in _REORDERS:
            return first.but(detail=SCATTERED) if first.rows is not None else first
        if name in _PICKS:
            return self._picked(node, first, values[1:])
        if name in _MISSING:
            return Lineage(Ancestry(column=MISSING), rows=first.rows)
        if name in _LOOKUPS:
            return first.plus(merge_all(spread(each.learned, None) for each in values[1:]))
        if name in _RANKS or (name == "fill_null" and _fills_by_statistic(node)):
            if first.ancestry.role or first.ancestry.scores:
                return first
            return first.plus(reducing.statistic(first, node.site, f"{name}()").learned)
        if name in ("shift", "diff", "pct_change") or name.startswith(("rolling", "ewm_", "cum_")):
            return _moving(node, settled(first, node), values[1:], self.grouped)
        if name in _ROW_BY_ROW or "." in name or name.endswith("_horizontal"):
            if name.endswith(".explode"):
                return unfollowed(values, node)
            return _combined(name, node, values)
        return unfollowed([*values, Lineage(rows=self.own.rows)], node)

    def _picked(self, node: Node, value: Lineage, others: Sequence[Lineage]) -> Lineage:
        if value.rows is None:
            return value
        is_plain = value.detail is not SCATTERED and value.rows is self.own.rows
        if self.frame is None or not (is_plain and node.repeatable):
            return unfollowed([value], node)
        if self.grouped and node.name != "filter":
            return unfollowed([value], node)
        marks = getattr(polars().int_range(polars().len()), node.name)(*node.args, **node.kwargs)
        positions = np.asarray(self.frame.select(marks).to_series().drop_nulls())
        errors = next((each for each in others if each.ancestry.role == ERROR), None)
        if node.name in ("first", "last"):
            return learning(spread(value.learned, value.rows))
        return value.but(rows=value.rows.take(positions, node.site), counted=errors)


def _fills_by_statistic(node: Node) -> bool:
    strategy = node.kwargs.get("strategy", node.args[1] if len(node.args) > 1 else None)
    return is_a(strategy, str) and strategy in _FILLS_BY_STATISTIC


def _combined(name: str, node: Node, values: Sequence[Lineage]) -> Lineage:
    present = [each for each in values if each.rows is not None or each.ancestry != Ancestry()]
    if len(present) <= 1:
        lone = present[0] if present else Lineage()
        numbers = [(each, None) for each in node.args if is_a(each, float)]
        if not (lone.ancestry.role and numbers):
            return lone
        return algebra.combine(name, [(None, lone), *numbers], None, node.site) or lone
    if sum(each.many_rows for each in present) > 1:
        present = [settled(each, node) for each in present]
    lineage = algebra.combine(name, [(None, each) for each in present], None, node.site)
    is_scattered = any(each.detail is SCATTERED for each in present)
    return (lineage or Lineage()).but(detail=SCATTERED if is_scattered else None)


def _moving(node: Node, value: Lineage, others: Sequence[Lineage], grouped: bool) -> Lineage:
    """A column that reads the rows before its own, and its own too unless it is a shift."""
    size = node.args[0] if node.args else node.kwargs.get("window_size", node.kwargs.get("n", 1))
    if value.rows is None or (node.name == "shift" and type(size) is int and size == 0):
        return value
    has_width = type(size) is int and not grouped and node.name.startswith(("shift", "rolling"))
    width = size + (node.name == "shift") if has_width else 0
    closed = node.kwargs.get("closed")
    behind = int(is_a(closed, str) and closed in ("left", "none"))
    if node.name == "shift":
        behind = size if type(size) is int else 1
    elif node.kwargs.get("center") is True and type(size) is int:
        behind, width = -((size - 1) // 2), size
    ancestry = lagged(value.ancestry, value.rows, width, node.site, behind)
    return Lineage(ancestry.plus(merge_all(each.learned for each in others)), rows=value.rows)
