"""Hugging Face `evaluate`: metrics that are given their rows at once or batch by batch."""

from __future__ import annotations

from caulk.tracer.adapters import _totals, _training
from caulk.tracer.adapters._handlers import run_plain
from caulk.tracer.flow import containers
from caulk.tracer.flow.kinds import is_data, number_of
from caulk.tracer.flow.operation import Op, before, handler
from caulk.tracer.flow.session import S
from caulk.tracer.flow.table import put
from caulk.tracer.model.influences import clock
from caulk.tracer.model.lineage import Lineage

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
    if found[1] and found[1].trait.role and not (found[0] and found[0].trait.role):
        found.reverse()
    _totals.add(op, _training.measured(op, "evaluate", found[0] or Lineage(), found[1], None))


@handler(*(f"{owner}.compute" for owner in _OWNERS))
def _compute(op: Op) -> None:
    _add(op)
    total = _totals.total(op)
    _totals.reset(op)
    if total is None or type(op.result) is not dict:
        return
    for name, value in op.result.items():
        score = total.but(place=op.place, metric=name, value=number_of(value), time=clock())
        lineage = _training.holding(S.ledger.compute(score))
        if is_data(value):
            put(value, lineage)
        containers.set_slot(op.result, name, value, lineage)
