"""A Spark DataFrame as a split. Its rows are numbered from 0, as those of any frame are."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.overlap.ids import empty_ids, repeated_id
from caulk.overlap.settings import Wanted
from caulk.overlap.sources import Rows, SplitReader, rows_of
from caulk.tables import Table, open_table
from caulk.tables.plain import SAMPLE_CELLS

_ROW = "caulk_row"
_PARTITION_SHIFT = 33
"""`monotonically_increasing_id` keeps the partition above this bit."""
_BATCH = 10_000


class SparkReader(SplitReader):
    def open(self, resources: contextlib.ExitStack) -> None:
        if ".connect." in type(self.frame).__module__:
            raise InputError(
                "a Spark Connect session cannot broadcast the test index",
                hint="use a classic session, as spark-submit gives",
            )
        self.first = open_table({name: [] for name in self.frame.columns}, name=self.name)
        self.checked_ids = False

    def no_rows(self) -> InputError:
        return InputError(f"{self.name} is empty: it has no rows")

    def rows(self, wanted: Wanted, only: str | None) -> Iterator[Rows]:
        records = self._selected(wanted, only).toLocalIterator(prefetchPartitions=True)
        return self._batches(records, wanted, only)

    def first_rows(self, wanted: Wanted, only: str | None, count: int) -> Iterator[Rows]:
        return self._batches(iter(self._selected(wanted, only).take(count)), wanted, only)

    def _batches(self, records: Iterator[Any], wanted: Wanted, only: str | None) -> Iterator[Rows]:
        names = self._names(wanted)
        while batch := [it.asDict(True).values() for it in itertools.islice(records, _BATCH)]:
            columns = list(map(list, zip(*batch, strict=True)))
            yield _rows(self.name, names, self._offsets, wanted, only, columns)

    def head(self, wanted: Wanted) -> Table:
        names = self._names(wanted)
        frame = self.frame.select(*map(self._column, names))
        records = frame.limit(SAMPLE_CELLS).collect()
        cells = {name: [record[at] for record in records] for at, name in enumerate(names)}
        for name, (_, stored) in zip(names, frame.dtypes, strict=True):
            if stored == "float":
                # Python's floats would hide that the column has 32 bits.
                cells[name] = list(np.array(cells[name], np.float32))
        return Table(self.name, cells, range(len(records)))

    def distributed(
        self, wanted: Wanted, only: str | None
    ) -> tuple[Any, Callable[[Any], list[Rows]]]:
        """The frame for the executors, and what turns its Arrow batches into rows there."""
        convert = functools.partial(
            _rows, self.name, self._names(wanted), self._offsets, wanted, only
        )
        return self._selected(wanted, only), functools.partial(_from_arrow, convert)

    def splits(self, wanted: Wanted) -> list[str]:
        names = self.frame.select(self._folded(str(wanted.split))).distinct().limit(1001).collect()
        if any(not name for (name,) in names):
            raise InputError(
                f"{self.name}: the split in column {wanted.split!r} is empty in some rows",
                hint="give every row a split, or remove those rows",
            )
        return sorted(name for (name,) in names)

    def _names(self, wanted: Wanted) -> list[str]:
        return list(dict.fromkeys(self.first.find(name) for name in wanted.names()))

    def _column(self, name: str) -> Any:
        stored = self.frame.columns[self.first.columns.index(self.first.find(name))]
        return self.frame["`" + stored.replace("`", "``") + "`"]

    def _trimmed(self, name: str) -> Any:
        from pyspark.sql import functions

        return functions.regexp_replace(self._column(name).cast("string"), r"(?U)^\s+|\s+$", "")

    def _folded(self, name: str) -> Any:
        from pyspark.sql import functions

        return functions.lower(self._trimmed(name))

    @functools.cached_property
    def _offsets(self) -> dict[int, int]:
        """The number of the first row of each partition."""
        from pyspark.sql import functions

        sizes = dict(sorted(self.frame.groupBy(functions.spark_partition_id()).count().collect()))
        return dict(zip(sizes, itertools.accumulate([0, *sizes.values()]), strict=False))

    def _selected(self, wanted: Wanted, only: str | None) -> Any:
        from pyspark.sql import functions

        if wanted.id is not None and not self.checked_ids:
            self._check_ids(wanted.id)
            self.checked_ids = True
        columns = [self._column(it).alias(f"c{at}") for at, it in enumerate(self._names(wanted))]
        columns.append(functions.monotonically_increasing_id().alias(_ROW))
        if wanted.split is None:
            return self.frame.select(*columns)
        chosen = self.frame.select(*columns, (self._folded(wanted.split) == only).alias("chosen"))
        return chosen.where("chosen").drop("chosen")

    def _check_ids(self, column: str) -> None:
        from pyspark.sql import functions

        value = functions.coalesce(self._trimmed(column), functions.lit("")).alias("id")
        ids = self.frame.select(value, functions.monotonically_increasing_id().alias(_ROW))
        counted = ids.groupBy("id").agg(
            functions.count("*").alias("n"), functions.min(_ROW).alias("at")
        )
        fault = counted.where("n > 1 or id = ''").orderBy("at").first()
        if fault is None:
            return
        found = ids.where(ids["id"] == fault.id).orderBy(_ROW).limit(5).collect()
        rows = [_number(self._offsets, it[_ROW]) for it in found]
        if fault.id:
            raise repeated_id(self.name, fault.id, rows, fault.n)
        raise empty_ids(self.name, column, rows, fault.n)


def _number(offsets: dict[int, int], spark_id: int) -> int:
    partition, position = divmod(spark_id, 1 << _PARTITION_SHIFT)
    return offsets.get(partition, 0) + position


def _rows(
    name: str,
    names: list[str],
    offsets: dict[int, int],
    wanted: Wanted,
    only: str | None,
    columns: list[list[Any]],
) -> Rows:
    numbers = [_number(offsets, spark_id) for spark_id in columns[-1]]
    table = Table(name, dict(zip(names, columns[:-1], strict=True)), numbers)
    # Spark has already chosen the split's rows.
    return rows_of(table, 0, dataclasses.replace(wanted, split=None), only)


def _from_arrow(convert: Callable[[list[list[Any]]], Rows], batch: Any) -> list[Rows]:
    return [convert([column.to_pylist() for column in batch.columns])] if len(batch) else []
