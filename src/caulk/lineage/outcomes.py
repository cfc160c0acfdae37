"""What a score was computed from, row by row, so that it can be computed again on fewer rows."""

from __future__ import annotations

import collections
import math
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.lineage.rows import Rows

MOST_ROWS = 1_000_000
_ROW_BY_ROW: dict[str, Callable[[Any, Any], Any]] = {
    "accuracy_score": lambda truth, predicted: truth == predicted,
    "mean_squared_error": lambda truth, predicted: (truth - predicted) ** 2,
    "mean_absolute_error": lambda truth, predicted: abs(truth - predicted),
}
"""These are plain means, which is a thousand times quicker to resample than a call."""


class Metric(NamedTuple):
    """A library's metric, and copies of the two arrays that it was given."""

    function: Callable[[Any, Any], Any]
    truth: Any
    predicted: Any

    def on(self, positions: Any) -> float:
        """NaN where the metric fails or warns, as it does on a single class."""
        try:
            with warnings.catch_warnings(action="error"):
                return float(self.function(self.truth[positions], self.predicted[positions]))
        except Exception:
            return math.nan


class Outcome:
    """One execution of a metric. `cells` has a figure for each row, whose mean is `value`."""

    __slots__ = ("__weakref__", "_cells", "count", "metric", "name", "rows", "value")

    def __init__(
        self,
        rows: Rows,
        value: float,
        name: str = "",
        cells: Any = None,
        metric: Metric | None = None,
    ) -> None:
        self.rows: Rows | None = rows
        self.count, self.value, self.name = len(rows), value, name
        self._cells, self.metric = cells, metric

    @property
    def cells(self) -> Any:
        if self._cells is None and self.metric and (formula := _ROW_BY_ROW.get(self.name)):
            sides = (each.reshape(self.count, -1) for each in self.metric[1:])
            cells = formula(*sides).mean(axis=1)
            self._cells = cells if math.isclose(cells.mean(), self.value, rel_tol=1e-5) else None
        return self._cells

    def forget(self) -> None:
        self.rows = self._cells = self.metric = None


Outcomes = Outcome | tuple[Any, ...] | None
"""Those of a sum of scores are nested in tuples, which takes no copying as the sum grows."""


def flattened(outcomes: Outcomes) -> list[Outcome]:
    found, waiting = [], [outcomes]
    while waiting:
        if isinstance(item := waiting.pop(), Outcome):
            found.append(item)
        elif item:
            waiting += item[::-1]
    return found


def of_folds(folds: Iterable[Rows | None], values: Any) -> Outcomes:
    known = [rows for rows in folds if rows is not None]
    if np.shape(values) != (len(known),):
        return None
    return tuple(Outcome(rows, float(value)) for rows, value in zip(known, values, strict=True))


class Kept:
    """The latest outcomes of one line. Older ones are emptied, so that memory stays flat."""

    def __init__(self) -> None:
        self._all: collections.deque[tuple[weakref.ref[Outcome], int]] = collections.deque()
        self._size = 0

    def add(self, outcome: Outcome, limit: int) -> None:
        # An outcome of a single row takes as much memory as some tens of rows.
        self._all.append((weakref.ref(outcome), size := outcome.count + 20))
        self._size += size
        while self._size > limit or self._all[0][0]() is None:
            reference, size = self._all.popleft()
            self._size -= size
            if oldest := reference():
                oldest.forget()
