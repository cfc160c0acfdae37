"""Spark. Its frames are computed out of our sight, so whatever comes of them is lost."""

from __future__ import annotations

from caulk.flow import unknown
from caulk.flow.operation import Op, handler
from caulk.lineage.values import Lineage
from caulk.record.schema import Reason


@handler(*(f"pyspark.SparkSession.{name}" for name in ("createDataFrame", "sql", "table", "range")))
@handler("pyspark.DataFrameReader.*", "pyspark.SparkContext.parallelize", "pyspark.pandas.*")
@handler(*(f"pyspark.DataFrame.{name}" for name in ("toPandas", "toArrow", "collect")))
def _lost(op: Op) -> Lineage | None:
    op.arguments()
    return unknown.lost(op, "data in Spark, whose rows are not followed", Reason.UNKNOWN_CODE)
