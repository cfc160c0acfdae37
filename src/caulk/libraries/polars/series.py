"""polars: the methods of series, most of which do what the expression of that name does."""

from __future__ import annotations

from caulk.core.lazy import np
from caulk.flow import choices, operators, reducing, sources
from caulk.flow.kinds import is_data
from caulk.flow.operation import Op
from caulk.flow.table import put
from caulk.libraries.polars import tables
from caulk.libraries.polars.evaluation import Evaluation, settled
from caulk.libraries.polars.expressions import NAMESPACES, Node, name_of, operand
from caulk.libraries.polars.methods import own_of
from caulk.libraries.shared.handlers import register
from caulk.lineage.values import ERROR, Lineage

_SERIES = ("polars.Series",)
_BY_POSITION = "filter gather gather_every head tail limit slice reverse"


def _as_expression(op: Op) -> Lineage | None:
    is_returned, lineage = operators.returned(op)
    if is_returned and is_data(op.result):
        return lineage
    own = own_of(op) if is_data(op.receiver) else op.own
    if own is None:
        return None
    if op.name in ("max", "min"):
        return choices.extreme(own, op.site, op.name, op.result)
    if op.name in ("arg_max", "arg_min"):
        return choices.position_of(own, op.site, op.name, op.result)
    if op.name in ("sum", "mean") and own.ancestry.role == ERROR:
        return reducing.reduced(own, op.site, op.name, op.result)
    given = [operand(value, each, op.site, text=False) for value, each in op.arguments()]
    name = "fill_null" if op.name == "scatter" else name_of(op)
    node = Node(name, op.site, (own, *given), op.args, op.kwargs)
    lineage = settled(Evaluation(None, own).values(node)[0], node)
    if op.result is op.receiver:
        put(op.receiver, lineage)
    elif is_data(op.result) and any(
        i.kind == "unknown" and i.time > op.began for i in lineage.learned
    ):
        return sources.lost(op.result, [own], op.site, f"{op.name}()")
    return lineage


def _some_rows(op: Op) -> Lineage | None:
    own = own_of(op)
    keys = [each for _, each in op.gathered(receiver=False)]
    if own.rows is None:
        if op.name in ("sort", "top_k", "bottom_k"):
            own = choices.ordered(own, own, op.site)
        lineage = choices.top(own, own.ancestry.order) if len(op.result) < len(op.receiver) else own
        return (lineage or own).plus(choices.by_key(keys, op.site, columns=True))
    if op.name in _BY_POSITION.split():
        marks = tables.polars().int_range(len(op.receiver), eager=True)
        positions = np.asarray(getattr(marks, op.name)(*op.args, **op.kwargs))
    elif op.name.startswith("drop_"):
        positions = tables.positions_by_content(op.receiver, op.result, in_order=True)
    elif op.name in ("sample", "shuffle") and op.receiver.n_unique() == len(op.receiver):
        positions = tables.positions_by_content(op.receiver, op.result, in_order=False)
    elif op.name in ("sample", "shuffle"):
        positions = None
    else:
        # Sorted values are on their way to being a quantile.
        return reducing.statistic(own, op.site, f"{op.name}()")
    return choices.counted(tables.with_rows_at(op, own, positions, op.result), keys)


register(_as_expression, (*_SERIES, *(f"polars.{name}" for name in NAMESPACES)), "*")
register(
    _some_rows, _SERIES, f"{_BY_POSITION} drop_nulls drop_nans sample shuffle sort top_k bottom_k"
)
