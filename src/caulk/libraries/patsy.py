"""patsy: design matrices, which hold the columns that a formula names."""

from __future__ import annotations

import re
from typing import Any

from caulk.flow import reducing, sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a
from caulk.flow.operation import Op, handler
from caulk.flow.table import put
from caulk.libraries.statsmodels.specification import columns_of, names_in
from caulk.lineage.values import Lineage, new_column

_STATEFUL = re.compile(r"\b(center|standardize|scale|bs|cr|cc|te)\(")


def _matrix(op: Op, side: str, table: Any, matrix: Any) -> Lineage | None:
    own = columns_of(op, table, names_in(side))
    if own is None or own.rows is None:
        return None
    rows = own.rows
    if len(matrix) != len(rows):
        # Rows with missing values were left out.
        if not (is_instance(matrix, "pandas.DataFrame") and table.index.is_unique):
            return sources.lost(matrix, [own], op.site, f"{op.name}()")
        rows = rows.take(table.index.get_indexer(matrix.index))
    ancestry = own.ancestry if own.ancestry.column else new_column(own.ancestry)
    if stateful := _STATEFUL.search(side):
        ancestry = ancestry.plus(reducing.statistic(own, op.site, f"{stateful[1]}()").learned)
    return Lineage(ancestry, rows=rows, site=op.site)


@handler("patsy.dmatrix", "patsy.dmatrices")
def _designed(op: Op) -> Lineage | None:
    formula, table = op.argument(0), op.argument("data")
    if not is_a(formula, str) or not is_instance(table, "pandas.DataFrame"):
        return unknown.call(op)
    left, _, right = formula.rpartition("~")
    if op.name == "dmatrix":
        return _matrix(op, right, table, op.result)
    for side, matrix in zip((left, right), op.result, strict=True):
        if lineage := _matrix(op, side, table, matrix):
            put(matrix, lineage)
    return None
