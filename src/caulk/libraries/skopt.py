"""scikit-optimize: a minimiser chooses on the rows behind the values of the objective."""

from __future__ import annotations

from caulk.flow import containers
from caulk.flow.operation import Op, before, handler
from caulk.flow.searches import Search
from caulk.flow.table import put
from caulk.lineage.values import Lineage, learning


@before("skopt.*_minimize")
def _before_trials(op: Op) -> None:
    op.before = Search(op)
    op.before.begin(op)


@handler("skopt.*_minimize")
def _after_trials(op: Op) -> None:
    search: Search = op.before
    result = op.result
    search.end()
    search.rank(result["func_vals"], float(result["fun"]))
    put(result["func_vals"], Lineage(search.among(result["func_vals"])))
    for name, lineage in (("x", learning(search.learned)), ("fun", search.best(result["fun"]))):
        containers.set_slot(result, name, result[name], lineage)
