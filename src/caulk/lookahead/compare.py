"""Compare a run with the baseline, row by row, by key."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.lookahead.columns import MICROSECOND, Array, Column, codes_in, factorize, positions
from caulk.lookahead.frames import Frame
from caulk.lookahead.outputs import Layout

RELATIVE = 1e-9
_EPSILONS = 100
"""How many last bits of a narrower float than float64 count as rounding."""
_SINGLE = float(np.finfo(np.float32).eps)
_FLOOR_MARGIN = 10
_NOTHING = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Change:
    """How one feature differs. `rows` and `row`, the example, are rows of the baseline."""

    rows: Array
    row: int
    before: Any
    after: Any
    largest: Any
    """The largest difference, where any changed cell has a number or a time on both sides."""


@dataclass(frozen=True, eq=False)
class Comparison:
    output: Frame
    compared: int
    changes: dict[Hashable, Change] = field(default_factory=dict)
    lost: Array = field(default_factory=lambda: _NOTHING)
    """Rows of the baseline that the run lacks."""
    gained: Array = field(default_factory=lambda: _NOTHING)
    """Rows of the run that the baseline lacks."""

    @property
    def rows_differ(self) -> bool:
        return bool(len(self.lost) or len(self.gained))


class Baseline:
    """The output on untouched sources."""

    def __init__(
        self, frame: Frame, layout: Layout, tolerance: float | None, precision: float
    ) -> None:
        """`precision` is the machine epsilon of the narrowest float in the sources."""
        self._precision = precision
        self._relatives: dict[Hashable, float] = {}
        self.frame = frame
        self.layout = layout
        self.features = layout.features(frame)
        self.tolerance = tolerance
        self.floors: dict[Hashable, float] = {}
        self.columns = {name: frame.column(name) for name in (*layout.identity, *self.features)}
        self._scales: dict[Hashable, float] = {}
        self._steps: list[Array] = []
        groups = np.zeros(len(frame), dtype=np.int64)
        for name in layout.identity:
            column = self.columns[name]
            known, groups = factorize(groups * (column.distinct + 1) + column.groups[0] + 1)
            self._steps.append(known)
        self._groups = groups
        self._sizes = np.bincount(groups, minlength=1)
        self.has_twins = not layout.by_row_number and bool(self._sizes.max() > 1)

    def __len__(self) -> int:
        return len(self.frame)

    def describe(self, row: int, frame: Frame | None = None) -> dict[Hashable, Any]:
        """The values that identify a row of the baseline, or of another run."""
        frame = self.frame if frame is None else frame
        named = {name: frame.column(name).item(row) for name in self.layout.identity}
        return named or {"row": row}

    def measure_noise(self, again: Frame) -> None:
        """Learn from a second untouched run how much each feature varies in its last bits."""
        if self.tolerance is not None:
            return
        self.tolerance = 0.0
        changes = self.compare(again).changes
        self.tolerance = None
        for name, change in changes.items():
            column = self.columns[name]
            if column.kind == "float" and change.largest is not None:
                finite = np.abs(column.values[np.isfinite(column.values)])
                if change.largest <= 100 * self._relative(name) * finite.max(initial=0):
                    self.floors[name] = change.largest * _FLOOR_MARGIN

    def compare(
        self, output: Frame, within: Array | None = None, only: Collection[Hashable] | None = None
    ) -> Comparison:
        """Compare the baseline's rows `within`, or all of them, with the same rows of `output`."""
        ours, theirs, lost, gained = self._align(output)
        if within is not None:
            keep = within[ours]
            ours, theirs, lost = ours[keep], theirs[keep], lost[within[lost]]
        changes = {}
        present = set(output.columns)
        for name in self.features if len(ours) else ():
            if only is None or name in only:
                column = output.column(name) if name in present else None
                if change := self._change(name, column, ours, theirs):
                    changes[name] = change
        return Comparison(output, len(ours), changes, lost, gained)

    def _align(self, output: Frame) -> tuple[Array, Array, Array, Array]:
        ours, theirs = np.arange(len(self)), np.arange(len(output))
        if not len(output):
            return _NOTHING, _NOTHING, ours, _NOTHING
        identity = self.layout.identity
        for name in identity:
            if name not in output.columns and name not in output.levels:
                raise InputError(f"the output no longer has {name!r}")
        if self.layout.by_row_number and output.numbered and self.frame.numbered:
            if len(ours) == len(theirs):
                return ours, theirs, _NOTHING, _NOTHING
            # Row numbers have shifted, so nothing says which row is which.
            return _NOTHING, _NOTHING, ours[len(theirs) :], theirs[len(ours) :]
        if all(_same(self.columns[name], output.column(name)) for name in identity):
            return ours, theirs, _NOTHING, _NOTHING
        groups = self._groups_of(output)
        sizes = np.bincount(groups[groups >= 0], minlength=len(self._sizes))
        surplus = sizes - self._sizes
        if not self.has_twins and surplus.max() <= 0:
            row_of = np.full(len(sizes) + 1, -1)
            row_of[groups] = theirs
            partner = row_of[self._groups]
            found = partner >= 0
            return ours[found], partner[found], ours[~found], theirs[groups < 0]
        gained = (groups < 0) | (surplus[groups] > 0)
        matched = theirs[(groups >= 0) & (surplus[groups] == 0)]
        matched = matched[np.argsort(groups[matched], kind="stable")]
        balance = surplus[self._groups]
        return self._order[balance[self._order] == 0], matched, ours[balance < 0], theirs[gained]

    def _groups_of(self, output: Frame) -> Array:
        """For each row of `output`, the baseline's group of rows with the same key, or -1."""
        columns = {name: self.columns[name] for name in self.layout.identity}
        for name, column in reversed(columns.items()):
            if column.distinct == len(self):
                # One column finds the row, and the others only have to agree.
                codes = codes_in(column, output.column(name))
                rows, agree = column.groups[1][np.maximum(codes, 0)], codes >= 0
                for other in columns.keys() - {name}:
                    agree &= _equal(columns[other], output.column(other), rows)
                return np.where(agree, self._groups[rows], -1)
        groups = np.zeros(len(output), dtype=np.int64)
        for (name, column), known in zip(columns.items(), self._steps, strict=True):
            codes = codes_in(column, output.column(name))
            found = positions(known, groups * (column.distinct + 1) + codes + 1)
            groups = np.where((groups < 0) | (codes == -2), -1, found)
        return groups

    @functools.cached_property
    def _order(self) -> Array:
        return np.argsort(self._groups, kind="stable")

    def _change(
        self, name: Hashable, other: Column | None, ours: Array, theirs: Array
    ) -> Change | None:
        column = self.columns[name]
        if other is None:
            # A one-hot or pivoted column goes with its category; that matters where it was set.
            filled = ~column.null[ours] & ((column.values[ours] != 0) | (not column.is_number))
            rows = ours[filled]
            return Change(rows, rows[0], column.item(rows[0]), None, None) if len(rows) else None
        values = column.translate(other)
        moved = self._moved(name, other, values, ours, theirs)
        if self.has_twins and moved.any():
            # Rows that share a key have no order, so each group's values are compared as a set.
            groups = self._groups[ours]
            suspect = np.isin(groups, groups[moved])
            ours, theirs, groups = ours[suspect], theirs[suspect], groups[suspect]
            ours = ours[np.lexsort((column.values[ours], column.null[ours], groups))]
            theirs = theirs[np.lexsort((values[theirs], other.null[theirs], groups))]
            moved = self._moved(name, other, values, ours, theirs)
        if not moved.any():
            return None
        ours, theirs = ours[moved], theirs[moved]
        largest, at = None, 0
        if column.kind != "label":
            with np.errstate(all="ignore"):
                sizes = np.abs(column.values[ours].astype(float) - values[theirs])
            sizes[column.null[ours] | other.null[theirs] | np.isnan(sizes)] = -1
            at = int(sizes.argmax())
            if sizes[at] >= 0:
                largest = float(sizes[at]) if column.is_number else int(sizes[at]) * MICROSECOND
        row = int(ours[at])
        return Change(ours, row, column.item(row), other.item(int(theirs[at])), largest)

    def _moved(
        self, name: Hashable, other: Column, values: Array, ours: Array, theirs: Array
    ) -> Array:
        column = self.columns[name]
        before, after = column.values[ours], values[theirs]
        null, other_null = _pick(column.null, ours), _pick(other.null, theirs)
        moved: Array = (null != other_null) | ((before != after) & ~null)
        if not (column.is_number and other.is_number and moved.any()) or self.tolerance == 0:
            return moved
        rows = np.flatnonzero(moved & ~null & ~other_null)
        before, after = before[rows].astype(float), after[rows].astype(float)
        allowed: Any = self.tolerance
        if allowed is None:
            if "float" not in (column.kind, other.kind):
                return moved
            # Sums that cancel and FFTs err in proportion to the column, not to the one cell.
            size = np.maximum(np.minimum(np.abs(before), np.abs(after)), self._scale(name))
            allowed = self.floors.get(name, 0.0) + self._relative(name) * size
        with np.errstate(all="ignore"):
            gap = np.abs(before - after)
        moved[rows] = ~(np.isfinite(gap) & (gap <= allowed))
        return moved

    def _relative(self, name: Hashable) -> float:
        """The share of a value that rounding may change, which is more if it was ever float32."""
        if name not in self._relatives:
            column = self.columns[name]
            values = column.values[np.isfinite(column.values) & ~column.null]
            precision = 0.0
            # Counts are exact at any width, so they get no more room for being stored as floats.
            if np.count_nonzero(values * 4 != np.round(values * 4)):
                with np.errstate(over="ignore"):
                    narrow = len(values) > 20 and (values.astype(np.float32) == values).all()
                precision = max(column.precision, self._precision, _SINGLE * narrow)
            elif len(values) and np.abs(values).max() * column.precision > 1 / 8:
                precision = column.precision
            self._relatives[name] = max(RELATIVE, min(_EPSILONS * precision, 2e-3))
        return self._relatives[name]

    def _scale(self, name: Hashable) -> float:
        if name not in self._scales:
            column = self.columns[name]
            sizes = np.abs(column.values[~column.null & np.isfinite(column.values)])
            # The peak counts a little, for a column that is zero but for rounding in most rows.
            typical = max(np.median(sizes), sizes.max() * 1e-4) if len(sizes) else 0
            self._scales[name] = float(typical)
        return self._scales[name]


def _pick(flags: Array, rows: Array) -> Array:
    return flags[rows] if flags.any() else np.zeros(len(rows), dtype=bool)


def _same(column: Column, other: Column) -> bool:
    return len(column) == len(other) and bool(_equal(column, other, slice(None)).all())


def _equal(column: Column, other: Column, rows: Array | slice) -> Array:
    """Which cells of `other` equal those in the `rows` of `column`."""
    null = column.null[rows]
    equal: Array = (null == other.null) & ((column.values[rows] == column.translate(other)) | null)
    return equal
