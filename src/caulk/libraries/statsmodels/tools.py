"""statsmodels: the functions beside its models."""

from __future__ import annotations

from caulk.flow import assembly, scoring
from caulk.flow.kinds import kind_of, shape_of
from caulk.flow.operation import Op, handler
from caulk.libraries import Score
from caulk.libraries.shared import arrays
from caulk.libraries.shared.handlers import nothing, register
from caulk.lineage.values import PLAIN, Lineage, new_column


@handler("statsmodels.add_constant", "statsmodels.add_trend")
def _with_constant(op: Op) -> Lineage | None:
    data = op.argument(0)
    own = op.rows(data)
    if own is None or own.rows is None or not own.many_rows:
        return own
    width, kind = (*shape_of(data), 1)[1], kind_of(op.result)
    ancestries = assembly.column_ancestries(own, width, None)
    added = [new_column(PLAIN) for _ in range((*shape_of(op.result), 1)[1] - width)]
    first = op.argument("prepend", op.name == "add_constant")
    columns = (*added, *ancestries) if first else (*ancestries, *added)
    return own.but(columns=columns, names=kind and kind.names(op.result), detail=None)


def _measured(op: Op) -> Lineage:
    return scoring.score(op, Score(op.result, op.name, op.argument(0), op.argument(1)))


_MEASURES = "mse rmse rmspe maxabs meanabs medianabs bias medianbias vare stde iqr"
register(_measured, ("statsmodels.tools.eval_measures",), _MEASURES)
register(arrays.estimate, ("statsmodels.stats", "statsmodels.tsa.stattools"), "[a-z]*")
register(nothing, ("statsmodels.graphics",), "*")
