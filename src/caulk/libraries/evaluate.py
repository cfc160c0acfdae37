"""Hugging Face `evaluate`: metrics that are given their rows at once or batch by batch."""

from __future__ import annotations

from caulk.flow import containers
from caulk.flow.kinds import is_data, number_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.libraries.shared import totals, training
from caulk.libraries.shared.handlers import run_plain
from caulk.lineage.clock import clock
from caulk.lineage.values import Lineage

_OWNERS = ("evaluate.EvaluationModule", "evaluate.CombinedEvaluations")

before(*(f"{owner}.compute" for owner in _OWNERS))(run_plain)


@handler(*(f"{owner}.{name}" for owner in _OWNERS for name in ("add", "add_batch")))
def _add(op: Op) -> None:
    predicted, truth = (
        op.argument(name, op.kwargs.get(name[:-1])) for name in ("predictions", "references")
    )
    if predicted is None:
        return
    found = [op.data(predicted), op.data(truth)]
    if found[1] and found[1].ancestry.role and not (found[0] and found[0].ancestry.role):
        found.reverse()
    totals.add(op, training.measured(op, "evaluate", found[0] or Lineage(), found[1], None))


@handler(*(f"{owner}.compute" for owner in _OWNERS))
def _compute(op: Op) -> None:
    _add(op)
    total = totals.total(op)
    totals.reset(op)
    if total is None or type(op.result) is not dict:
        return
    for name, value in op.result.items():
        score = total.but(place=op.place, metric=name, value=number_of(value), time=clock())
        lineage = training.holding(RUN.ledger.compute(score))
        if is_data(value):
            put(value, lineage)
        containers.set_slot(op.result, name, value, lineage)
