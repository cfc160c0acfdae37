"""statsmodels: the functions beside its models."""

from __future__ import annotations

from caulk.libraries import Score
from caulk.tracer.adapters import arrays
from caulk.tracer.adapters._handlers import nothing, register
from caulk.tracer.flow import assembly, scoring
from caulk.tracer.flow.kinds import kind_of, shape_of
from caulk.tracer.flow.operation import Op, handler
from caulk.tracer.model.lineage import PLAIN, Lineage, new_column


@handler("statsmodels.add_constant", "statsmodels.add_trend")
def _with_constant(op: Op) -> Lineage | None:
    data = op.argument(0)
    own = op.rows(data)
    if own is None or own.rows is None or not own.many_rows:
        return own
    width, kind = (*shape_of(data), 1)[1], kind_of(op.result)
    traits = assembly.column_traits(own, width, None)
    added = [new_column(PLAIN) for _ in range((*shape_of(op.result), 1)[1] - width)]
    first = op.argument("prepend", op.name == "add_constant")
    columns = (*added, *traits) if first else (*traits, *added)
    return own.but(columns=columns, names=kind and kind.names(op.result), detail=None)


def _measured(op: Op) -> Lineage:
    return scoring.score(op, Score(op.result, op.name, op.argument(0), op.argument(1)))


_MEASURES = "mse rmse rmspe maxabs meanabs medianabs bias medianbias vare stde iqr"
register(_measured, ("statsmodels.tools.eval_measures",), _MEASURES)
register(arrays.estimate, ("statsmodels.stats", "statsmodels.tsa.stattools"), "[a-z]*")
register(nothing, ("statsmodels.graphics",), "*")
