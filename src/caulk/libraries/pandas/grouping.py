"""pandas: groups, moving windows and resampling."""

from __future__ import annotations

from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import algebra, containers, reducing, sources
from caulk.flow.kinds import Kind, is_scalar, kind_of, register_kind
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import is_empty, lookup
from caulk.libraries.pandas import labels
from caulk.libraries.pandas.calls import from_arguments, own_of
from caulk.libraries.pandas.computing import moving
from caulk.libraries.pandas.labels import is_frame, is_labelled
from caulk.libraries.shared.handlers import (
    register,
    run_plain,
)
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    column_of,
    with_names,
)
from caulk.lineage.rows import Rows
from caulk.lineage.scores import peek
from caulk.lineage.values import PLAIN, Ancestry, Lineage, blend, new_column
from caulk.record.rows import RowSet

_GROUPS = ("pandas.GroupBy",)
_WINDOWS = ("pandas.BaseWindow",)
_ROW_BY_ROW = (
    "shift",
    "diff",
    "pct_change",
    "cumsum",
    "cumprod",
    "cummax",
    "cummin",
    "ffill",
    "bfill",
)


class Grouping(NamedTuple):
    """The detail of a grouped frame."""

    keys: Ancestry
    members: list[Any]
    """The positions of each group's rows, once a loop has asked for them."""


class _Grouped(Kind):
    is_data = False

    def getitem(self, op: Op) -> Lineage | None:
        own, key = op.inputs[0], op.args[1]
        if own is None or kind_of(op.result) is not self:
            return None
        if is_scalar(key):
            return own.but(ancestry=column_of(own, key), names=None)
        return with_names(own, list(key))

    getattr = getitem

    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        group = lineage.but(detail=None, index=None)
        if lineage.rows is not None and type(lineage.detail) is Grouping:
            members = lineage.detail.members
            if not members:
                members += _members(value)
            group = group.but(rows=lineage.rows.take(members[position]))
        return Lineage(parts=[None, group])


register_kind(_Grouped(), *_GROUPS, *_WINDOWS, "pandas.Resampler")


@handler("pandas.NDFrame.groupby")
def _groupby(op: Op) -> Lineage | None:
    own, by = own_of(op), op.argument(0)
    if own is None:
        return None
    known = ancestries_by_label(own)
    listed = by if type(by) is list else [by]
    found = [
        known.get(key) if is_scalar(key) else (each := op.data(key)) and each.ancestry
        for key in listed
    ]
    return own.but(detail=Grouping(blend(ancestry for ancestry in found if ancestry), []))


def _members(grouped: Any) -> list[Any]:
    """The positions of each group's rows, in the order of iteration."""
    codes = grouped.ngroup().fillna(-1).to_numpy(np.int64)
    order = np.argsort(codes, kind="stable")
    order = order[codes[order] >= 0]
    ends = np.flatnonzero(np.diff(codes[order])) + 1
    if grouped.ngroups != len(ends) + 1:
        # Categories that no row has may come up as empty groups.
        ends = np.cumsum([len(part) for _, part in grouped], dtype=np.int64)
    return list(np.split(order, ends))


def _keys(own: Lineage) -> Ancestry:
    return own.detail.keys if type(own.detail) is Grouping else PLAIN


def _columns_named(op: Op) -> list[Any]:
    """Those that `agg({"a": "sum"})` or `agg(total=("a", "sum"))` reads."""
    if op.args:
        return list(op.args[0]) if type(op.args[0]) is dict else []
    specs = op.kwargs.values()
    return [each[0] if type(each) is tuple else getattr(each, "column", None) for each in specs]


def _aggregated(op: Op) -> Lineage | None:
    own = op.own
    if own is None:
        return None
    keys = _keys(own)
    if op.name in ("agg", "aggregate") and (names := _columns_named(op)):
        if all(name in ancestries_by_label(own) for name in names):
            own = with_names(own, names)
    if op.name in ("size", "count", "nunique"):
        met = algebra.combine(
            "eq", [(None, own.bare()), (None, own.bare(ancestry=keys))], None, op.site
        )
        own = met if met and met.ancestry.role else own.bare(ancestry=keys)
    lineage = reducing.reduced(own.plus(keys.learned), op.site, f"groupby().{op.name}", op.result)
    for influence in lineage.learned:
        influence.by_group |= influence.time > op.began
    scores = lineage.ancestry.scores
    if scores and scores[0].by_group and own.rows is not None:
        return _by_side(op, own, own.rows, peek(scores[0]).trained) or lineage
    return lineage


def _by_side(op: Op, errors: Lineage, rows: Rows, trained: RowSet) -> Lineage | None:
    """A training score and a held-out one, if no group mixes the two kinds of rows."""
    if not trained or trained == rows.set:
        return None
    codes, is_trained = op.receiver.ngroup().to_numpy(), np.isin(rows.ids, trained.ids())
    if np.isin(codes[is_trained], codes[~is_trained]).any():
        return None
    sides = (errors.bare(rows=rows.take(mask)) for mask in (is_trained, ~is_trained))
    return Lineage(blend(reducing.hand_written(side, op.site).ancestry for side in sides))


def _broadcast(op: Op, own: Lineage) -> Lineage:
    """Each row is given a figure from its whole group, which the keys of that row picked."""
    keys = _keys(own)
    what = op.args[0] if op.args and type(op.args[0]) is str else op.name
    learned = reducing.statistic(own.plus(keys.learned), op.site, f"groupby().{what}()").learned
    return (
        own.but(detail=None)
        .plus(learned)
        .mapped(lambda t: new_column(t._replace(origin=t.origin | keys.origin)))
    )


@before(
    *(f"pandas.GroupBy.{name}" for name in ("apply", "transform", "filter", "agg", "aggregate"))
)
def _offer_groups(op: Op) -> None:
    own = op.own

    def group(value: Any) -> Lineage | None:
        if own is None or own.index is None or not is_labelled(value):
            return None
        whole = own.but(detail=None)
        if not is_frame(value) and own.columns is not None:
            whole = whole.but(ancestry=ancestries_by_label(own).get(value.name) or own.ancestry)
        return labels.by_labels(op.receiver.obj, whole, value, op.site)

    op.callback = group


def _applied(op: Op) -> Lineage | None:
    own, result, function = op.own, op.result, op.argument(0)
    if own is None or own.rows is None or not is_labelled(result):
        return _aggregated(op)
    if not op.returns:
        if op.name != "transform":
            return _aggregated(op)
        return (
            _row_by_row(op, function)
            if type(function) is str and function in _ROW_BY_ROW
            else _broadcast(op, own)
        )
    returned = [each for v, held in op.returns if (each := containers.gather(v, held, op.site))]
    returned = [each for each in returned if not is_empty(each)]
    made = [
        i for each in returned for i in each.learned if i.time > op.began and i.kind == "statistic"
    ]
    keeps_rows = bool(returned) and all(each.many_rows for each in returned)
    if op.name != "transform" and not keeps_rows:
        if any(each.ancestry.scores for each in returned):
            return Lineage(blend(each.ancestry for each in returned))
        return _aggregated(op)
    lineage = own.but(detail=None)
    if keeps_rows:
        first = returned[0]
        lineage = (
            lineage.but(columns=first.columns, names=first.names)
            if first.columns
            else lineage.but(ancestry=first.ancestry)
        )
        lineage = lineage.mapped(
            lambda t: t._replace(learned={i: r for i, r in t.learned.items() if i not in made})
        )
    if made or not keeps_rows:
        # Only the first groups were traced, and the rest were treated alike.
        statistic = reducing.statistic(
            own, made[0].place.site if made else op.site, made[0].what if made else "transform()"
        )
        keys = _keys(own).origin
        lineage = lineage.plus(statistic.learned).mapped(
            lambda t: t._replace(origin=t.origin | keys)
        )
    return lineage if op.name == "transform" else _found_by_labels(op, lineage)


def _found_by_labels(op: Op, lineage: Lineage) -> Lineage:
    result = op.result
    extra = result.index.nlevels - op.receiver.obj.index.nlevels
    if extra > 0:
        result = result.droplevel(list(range(extra)))
    drawn = op.name in ("sample", "apply")
    return labels.by_labels(op.receiver.obj, lineage, result, op.site, drawn=drawn)


def _row_by_row(op: Op, name: str | None = None) -> Lineage | None:
    own, name = op.own, name or op.name
    if own is None or name in ("ffill", "bfill", "fillna"):
        return own and own.but(detail=None).plus(from_arguments(op))
    if name in ("cumcount", "ngroup"):
        return own.bare(ancestry=new_column(_keys(own)))
    steps = op.parameter(op.name != name, "periods", default=1) if name == "shift" else 0
    return moving(own, op, 0, behind=steps if type(steps) is int else 1)


def _some_rows(op: Op) -> Lineage | None:
    return op.own and _found_by_labels(op, op.own.but(detail=None))


register(_aggregated, _GROUPS, "*")
register(_applied, _GROUPS, "apply transform agg aggregate")
register(_row_by_row, _GROUPS, " ".join(_ROW_BY_ROW) + " fillna cumcount ngroup")
register(_some_rows, _GROUPS, "head tail sample filter get_group")


@handler("pandas.GroupByNthSelector.__call__")
def _nth(op: Op) -> Lineage | None:
    grouped = op.receiver.groupby_object
    own = lookup(grouped)
    return own and labels.by_labels(grouped.obj, own.but(detail=None), op.result, op.site)


@handler("pandas.GroupBy.rank")
def _rank(op: Op) -> Lineage | None:
    return op.own and _broadcast(op, op.own)


@handler(
    *(
        f"pandas.{owner}.{name}"
        for owner in ("NDFrame", "GroupBy")
        for name in ("rolling", "expanding", "ewm", "resample")
    )
)
def _window(op: Op) -> Lineage | None:
    return own_of(op)


before("pandas.BaseWindow.apply", "pandas.Resampler.apply", "pandas.Resampler.agg*")(run_plain)


@handler("pandas.BaseWindow.*")
def _over_window(op: Op) -> Lineage | None:
    own, window = op.own, op.receiver
    if own is None or not is_labelled(op.result):
        return None
    grouped = type(own.detail) is Grouping
    width = window.window if type(getattr(window, "window", None)) is int and not grouped else 0
    behind = int(getattr(window, "closed", None) in ("left", "neither"))
    if getattr(window, "center", False):
        width = window.window if type(window.window) is int else 3
        behind -= (width - 1) // 2
    lineage = moving(own, op, width, behind=behind)
    return _found_by_labels(op, lineage) if grouped else lineage


@handler("pandas.Resampler.*")
def _resampled(op: Op) -> Lineage | None:
    """Periods are the rows from here on."""
    own = op.own
    if own is None or not is_labelled(op.result):
        return None
    if own.learned:
        return sources.lost(op.result, [own], op.site, "resample()")
    sources.load([op.result], f"the periods made at {op.site}", op.site, describe=False)
    return None
