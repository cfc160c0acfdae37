"""NetworkX: what a function makes of one sample's graph belongs to that sample."""

from __future__ import annotations

from caulk.flow.operation import Op, before
from caulk.lineage.values import ONE_ROW


@before("networkx.*")
def _within_one_row(op: Op) -> None:
    given = [each for _, each in op.gathered()]
    if len(given) == 1 and given[0].rows is not None and given[0].axis == ONE_ROW:
        op.finish = lambda _: given[0].bare()
