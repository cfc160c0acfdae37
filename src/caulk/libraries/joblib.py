"""joblib: its files, and `Parallel` on the user's own functions."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from caulk.flow import files, twins
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.libraries.shared.handlers import (
    dumped,
    loaded,
    nothing,
)
from caulk.libraries.shared.workers import Outcomes, from_another_process
from caulk.lineage.values import Lineage

handler("joblib.dump")(dumped)
handler("joblib.load")(loaded)
handler("joblib.delayed", "joblib.Parallel")(nothing)


def _works_on_data(task: Any) -> bool:
    if type(task) is not tuple or len(task) != 3:
        return False
    function, args, kwargs = task
    return twins.reaches_data([function, *args, *kwargs.values()])


@before("joblib.Parallel.__call__")
def _in_this_process(op: Op) -> None:
    """Workers return no lineage, so the user's own work on data is done here instead."""
    pool, tasks = op.receiver, op.argument(0)
    if len(op.args) != 1:
        return
    files.child_started()

    def run() -> Any:
        remaining = iter(tasks)
        first = list(itertools.islice(remaining, 1))
        everything = itertools.chain(first, remaining)
        here = pool
        if pool.n_jobs != 1:
            if RUN.keep_parallel or not first or not _works_on_data(first[0]):
                return pool(tasks if hasattr(tasks, "__len__") else everything)
            reason = "ran in one process so that it could be traced; --keep-parallel turns that off"
            RUN.ledger.note(f"the joblib.Parallel call at {op.site} {reason}")
            options = {"return_as": pool.return_as} if hasattr(pool, "return_as") else {}
            here = sys.modules["joblib"].Parallel(n_jobs=1, backend="sequential", **options)
        op.before = outcomes = Outcomes(op)
        return here((outcomes.followed(task), *rest) for task, *rest in everything)

    op.run = run


@handler("joblib.Parallel.__call__")
def _results(op: Op) -> Lineage | None:
    op.read = None
    outcomes: Outcomes | None = op.before
    return outcomes.deliver(op) if outcomes else from_another_process(op)
