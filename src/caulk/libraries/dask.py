"""Dask. Its frames and arrays are computed out of our sight, so whatever comes of them is lost."""

from __future__ import annotations

from caulk.flow import unknown
from caulk.flow.operation import Op, handler
from caulk.lineage.values import Lineage
from caulk.record.schema import Reason


@handler("dask.dataframe.*", "dask.array.*", "dask.FrameBase.compute", "dask.Array.compute")
def _lost(op: Op) -> Lineage | None:
    op.arguments()
    return unknown.lost(op, "data in Dask, whose rows are not followed", Reason.UNKNOWN_CODE)
