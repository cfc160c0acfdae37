"""hyperopt: `fmin` chooses on the rows behind the losses that the objective returns."""

from __future__ import annotations

from typing import Any

from caulk.flow import containers
from caulk.flow.kinds import register_kind
from caulk.flow.operation import Op, before, handler
from caulk.flow.searches import Search
from caulk.flow.table import lookup, put, slot_for
from caulk.libraries.shared.handlers import (
    Helper,
)
from caulk.lineage.values import Lineage, learning


def _search_of(lineage: Lineage | None) -> Search | None:
    return lineage.detail if lineage is not None and type(lineage.detail) is Search else None


@before("hyperopt.fmin")
def _before_trials(op: Op) -> None:
    trials = op.argument("trials")
    op.before = _search_of(lookup(trials)) or Search(op)
    op.before.begin(op)
    if trials is not None:
        put(trials, Lineage(detail=op.before))


@handler("hyperopt.fmin")
def _after_trials(op: Op) -> Lineage:
    search: Search = op.before
    search.end()
    search.rank(search.values, min(search.values, default=None))
    if not op.returns:
        search.doubt("trials that were run elsewhere")
    return learning(search.learned)


def _with_loss(search: Search, result: Any) -> None:
    containers.set_slot(result, "loss", result.get("loss"), search.outcome(result.get("loss")))


class _Trials(Helper):
    def getattr(self, op: Op) -> Lineage | None:
        search, name = _search_of(op.inputs[0]), op.args[1]
        if search is None:
            return None
        if name in ("results", "trials", "best_trial"):
            for result in op.args[0].results:
                _with_loss(search, result)
        # The best trial is the very dict that is among all the others.
        op.fresh = False
        return learning(search.learned) if name in ("best_trial", "argmin") else None


@handler("hyperopt.Trials.losses")
def _losses(op: Op) -> None:
    if search := _search_of(op.own):
        containers.set_slots(op.result, [slot_for(v, search.outcome(v)) for v in op.result])


register_kind(_Trials(), "hyperopt.Trials")
