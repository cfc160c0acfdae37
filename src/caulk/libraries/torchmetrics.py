"""TorchMetrics: metrics that accumulate over batches."""

from __future__ import annotations

from caulk.flow import reducing
from caulk.flow.kinds import number_of
from caulk.flow.operation import Op, handler
from caulk.libraries.shared import totals
from caulk.lineage.values import Lineage, Score

_OWNERS = ("torchmetrics.Metric", "torchmetrics.MetricCollection")


@handler(*(f"{owner}.{name}" for owner in _OWNERS for name in ("__call__", "forward", "update")))
def _update(op: Op) -> Lineage | None:
    predicted, truth = op.data(op.argument(0)), op.data(op.argument(1))
    if predicted is None:
        return None
    name = type(op.receiver).__name__
    score = predicted.ancestry.scores[0] if predicted.ancestry.scores else None
    score = score or Score(op.place, name, [reducing.part_of(predicted, truth)])
    totals.add(op, score)
    return None if op.result is None else reducing.scored(score.but(value=number_of(op.result)))


@handler(*(f"{owner}.compute" for owner in _OWNERS))
def _compute(op: Op) -> Lineage | None:
    total = totals.total(op)
    return reducing.scored(total.but(value=number_of(op.result))) if total else None


handler(*(f"{owner}.reset" for owner in _OWNERS))(totals.reset)
