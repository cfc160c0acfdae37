"""What the probes are given: a table, its two sides, and what a model learned from."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from caulk.scan.columns import (
    RUN_OF_ROWS,
    Array,
    as_numbers,
    in_runs,
    is_number,
    is_text,
    parsed,
    typed,
    unmarked,
)
from caulk.scan.standin import StandIn

Reader = Callable[[Array], Array]
"""Gives a column's values in some rows."""

FEWEST_ROWS = 60
_MOST_TEST_ROWS = 3000


def sample_size(width: int) -> int:
    """How many training rows to look at, in a table of so many columns."""
    return min(max(2_000_000 // max(width, 1), 200), 10_000)


def as_features(columns: Sequence[Array]) -> Array:
    return np.column_stack([as_numbers(column) for column in columns])


def is_name(values: Array) -> bool:
    """Text that differs in most rows, which no model could take as a category."""
    return is_text(values) and 2 * len(set(values.tolist())) > len(values)


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    columns: Mapping[str, Reader]
    """Every column of the table but the label, whether or not the model uses it."""
    size: int
    train: Array
    test: Array
    sample: Array
    """The training rows that `features` and `labels` are of, ascending."""
    features: Array
    labels: Array
    inputs: Sequence[str] = ()
    """The columns that reach the model."""
    other_inputs: Mapping[str, Array] = field(default_factory=dict)
    """Those that were joined on from elsewhere, in the rows of `sample`."""
    label_column: Reader | None = None
    """The label as the table has it."""
    is_generated: bool = False
    """A formula made the label, so a column that determines it is no surprise."""
    work: list[int] = field(default_factory=list)
    """The number of rows of each training of a stand-in so far."""
    _read: dict[str, Array] = field(default_factory=dict, init=False)

    @functools.cached_property
    def stand_in(self) -> StandIn:
        return StandIn(self.features, self.labels, self.work)

    @functools.cached_property
    def test_sample(self) -> Array:
        """Test rows from the same stretches of the table as `sample`, where there are any."""
        if len(self.test) <= _MOST_TEST_ROWS and len(self.sample) == len(self.train):
            return self.test
        near = self.test[np.isin(self.test // RUN_OF_ROWS, self.sample // RUN_OF_ROWS)]
        rows = (
            near
            if 10 * len(near) * len(self.train) > len(self.test) * len(self.sample)
            else self.test
        )
        return rows[in_runs(rows, _MOST_TEST_ROWS)]

    def read(self, name: str, rows: Array) -> Array:
        values = typed(self.columns[name](rows))
        return parsed(values) if is_text(values) and is_number(self.sampled(name)) else values

    def sampled(self, name: str) -> Array:
        """A column in the rows of `sample`, followed by those of `test_sample`."""
        if name not in self._read:
            rows = np.concatenate([self.sample, self.test_sample])
            self._read[name] = unmarked(typed(self.columns[name](rows)))
        return self._read[name]

    def trained(self, name: str) -> Array:
        return self.sampled(name)[: len(self.sample)]
