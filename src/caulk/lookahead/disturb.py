"""Make up other values for a source's payload, of the same types and categories.

Bold values leave a column's range, so that its mean and extremes move. Gentle ones are drawn from
the column itself, for pipelines that refuse anything else.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Literal

import numpy as np

from caulk.lookahead.clocks import Clock, shift
from caulk.lookahead.columns import DAY, HOUR, MICROSECOND, MINUTE, Array, Column, joint_codes
from caulk.lookahead.frames import Frame
from caulk.lookahead.sources import SourceTable

Style = Literal["high", "low", "gentle"]
_SAMPLE = 2000
_CALENDAR_OFFSETS = (0, 1, 1970, -30)
"""Parts count from 0 or 1, and years have four digits or two."""


class Disturber:
    """Each column draws from its own stream, so it gets the same values alone as among others."""

    def __init__(self, source: SourceTable, seed: int, identity: Collection[Hashable]) -> None:
        self.source = source
        self._frame = source.frame
        self._seed = seed
        self._entity = [name for name in source.payload if name in identity]

    def _random(self, name: Hashable) -> np.random.Generator:
        names = self._frame.names
        return np.random.default_rng([self._seed, names.index(name) if name in names else 0])

    def scramble(
        self, style: Style, *, keep_keys: bool, only: Collection[Hashable] | None = None
    ) -> Frame:
        source, frame = self.source, self._frame
        rows = len(frame)
        everywhere = np.ones(rows, dtype=bool)
        changes = {}
        for name in source.payload:
            column, random = frame.column(name), self._random(name)
            if (only is not None and name not in only) or column.null.all():
                continue
            if name in source.keys or name in source.row_times:
                if not (keep_keys or style == "gentle" or name in source.other_times):
                    changes[name] = frame.gathered(name, _renamed(column, random))
                continue
            if style == "gentle" and self._is_calendar(column):
                continue
            order = random.permutation(rows)
            if _is_quantity(column) and style != "gentle":
                mixed = frame.replace({name: frame.gathered(name, order)})
                present = ~column.null[order]
                values = _stretched(column, column.values[order][present])
                changes[name] = mixed.overwritten(name, present, values)
            elif column.kind in ("time", "duration") and style != "gentle":
                mixed = frame.replace({name: frame.gathered(name, order)})
                changes[name] = mixed.shifted(name, everywhere, _a_while(column))
            elif column.kind == "bool" and column.distinct == 1 and not column.coded:
                changes[name] = frame.overwritten(name, everywhere, 1 - column.values)
            elif column.distinct == rows:
                changes[name] = frame.gathered(name, _cycle(order))
            else:
                # Were every flag flipped, a filter on it would leave no row to compare.
                changes[name] = frame.gathered(name, _redrawn(column, order % 4 != 3, random))
        return frame.replace(changes)

    def thin(self) -> Frame:
        """The table without about half of its keys, or of its rows where it has none."""
        frame, random = self._frame, self._random(None)
        names = [name for name in self.source.payload if name in self.source.keys][:1]
        groups = frame.column(names[0]).groups[0] + 1 if names else np.arange(len(frame))
        kept = random.permutation(int(groups.max(initial=0)) + 1) % 2 == 0
        return frame.take(np.flatnonzero(kept[groups]), renumber=True)

    def poison(self, where: Array, style: Style, only: Collection[Hashable] | None = None) -> Frame:
        """Other values in the rows `where`. What places a row in time or in a join stays."""
        frame = self._frame
        changes = {}
        for name in self.poisonable:
            column, random = frame.column(name), self._random(name)
            if only is not None and name not in only:
                continue
            if name in self._times:
                clock = self._times[name]
                changes[name] = shift(frame, name, clock, clock.length(_a_step(clock)), where)
            elif name in self._trends:
                # A pipeline may sort or filter by it, and a value against the trend would move a
                # row into the past.
                if self._trends[name] > 0 and style != "gentle" and _is_quantity(column):
                    low, high = _range(column)
                    present = where & ~column.null
                    rise = high - low if column.kind == "float" else max(int(high - low), 1)
                    changes[name] = frame.overwritten(name, present, column.values[present] + rise)
            elif _is_quantity(column) and style != "gentle":
                values = _outliers(column, style, random, len(frame))[where]
                changes[name] = frame.overwritten(name, where, values)
            elif column.kind == "bool" and column.distinct == 1 and not column.coded:
                changes[name] = frame.overwritten(name, where, 1 - column.values[where])
            else:
                changes[name] = frame.gathered(name, _redrawn(column, where, random))
        return frame.replace(changes)

    @functools.cached_property
    def poisonable(self) -> list[Hashable]:
        source = self.source
        fixed = {*source.keys, *source.row_times, *source.other_times}
        return [
            *(
                name
                for name in source.payload
                if name not in fixed
                and not self._frame.column(name).null.all()
                and not self._is_calendar(self._frame.column(name))
            ),
            *self._times,
        ]

    @functools.cached_property
    def _times(self) -> dict[Hashable, Clock]:
        """Times to move. Truncation tests them, unless it takes the output row along with them."""
        source = self.source
        if not source.row_times or source.clock is None:
            return {}
        times = {**source.other_times, source.clock_name: source.clock}
        return {
            n: c for n, c in times.items() if n not in source.row_times and n not in source.keys
        }

    @functools.cached_property
    def _trends(self) -> dict[Hashable, int]:
        """Columns that only rise (1) or only fall (-1) with time, overall or within each entity."""
        source, frame = self.source, self._frame
        assert source.clock is not None
        entities = [self._entity, [n for n in source.primary if n not in source.other_times][:1]]
        trends = {}
        rows = np.flatnonzero(source.clock.known)
        times = next((source.other_times.get(n) for n in source.row_times), None) or source.clock
        for names in dict.fromkeys([(), *map(tuple, entities)]):
            entity = joint_codes([frame.column(name) for name in names], len(frame))
            order = rows[np.lexsort((times.values[rows], entity[rows]))]
            later = (np.diff(entity[order]) == 0) & (np.diff(times.values[order]) > 0)
            if later.sum() < 5:
                continue
            for name in source.payload:
                column = frame.column(name)
                if not column.null.any() and (trend := _trend(column, order, later, bool(names))):
                    trends[name] = trend
        return trends

    def _is_calendar(self, column: Column) -> bool:
        """Whether a column is a part of the row's time, which the pipeline may rebuild from it."""
        if column.kind != "int" or column.null.any() or self.source.clock is None:
            return False
        values = column.values[self._sample]
        return any(
            np.ptp(difference := values - part) == 0 and difference[0] in _CALENDAR_OFFSETS
            for part in self._calendar
        )

    @functools.cached_property
    def _sample(self) -> Array:
        assert self.source.clock is not None
        rows = np.flatnonzero(self.source.clock.known)
        return self._random(None).permutation(rows)[:_SAMPLE]

    @functools.cached_property
    def _calendar(self) -> list[Array]:
        parts: list[Array] = []
        for clock in (self.source.clock, *self.source.other_times.values()):
            if clock is not None and clock.axis == "time":
                micros = np.where(clock.known, clock.values, 0)[self._sample]
                parts += _calendar_parts(clock.wall(micros))
        return parts


def _calendar_parts(micros: Array) -> Sequence[Array]:
    days = (micros // DAY).astype("M8[D]")
    months, years = days.astype("M8[M]"), days.astype("M8[Y]")
    month, weekday = months.astype(np.int64) % 12, (micros // DAY + 3) % 7
    thursday = days + (3 - weekday).astype("m8[D]")
    return [
        *(years.astype(np.int64), month, month // 3, weekday, (weekday + 1) % 7),
        *((days - start).astype(np.int64) for start in (months, years)),
        (thursday - thursday.astype("M8[Y]")).astype(np.int64) // 7,
        *(micros // HOUR % 24, micros // MINUTE % 60),
    ]


def _trend(column: Column, order: Array, later: Array, within_entity: bool) -> int:
    if column.kind == "label":
        # Such as a `split` column: each value holds for one stretch of time.
        changes = np.count_nonzero(np.diff(column.values[order]))
        return int(not within_entity and changes == len(column.labels) - 1)
    with np.errstate(invalid="ignore"):
        steps = np.diff(column.values[order])[later]
    return int((steps >= 0).all()) - int((steps <= 0).all())


def _is_quantity(column: Column) -> bool:
    if column.kind not in ("int", "float") or column.coded:
        return False
    low, high = _range(column)
    is_flag = (low, high) == (0, 1) and np.isin(column.values[~column.null], (0, 1)).all()
    return not is_flag


def _range(column: Column) -> tuple[float, float]:
    finite = column.values[~column.null & np.isfinite(column.values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)


def _typed(column: Column, values: Array) -> Array:
    if column.kind == "float":
        return values
    return np.asarray(np.clip(np.round(values), -(2.0**62), 2.0**62), dtype=np.int64)


def _stretched(column: Column, values: Array) -> Array:
    """Another scale and centre. A column of one sign keeps it, for the sake of log and sqrt."""
    low, high = _range(column)
    offset = 0.37 * (high - low) if high > low else float(high == 0)
    if column.kind == "int":
        offset = max(offset, 1)
    return _typed(column, values * 1.7 + (-offset if high <= 0 and low < 0 else offset))


def _outliers(column: Column, style: Style, random: np.random.Generator, rows: int) -> Array:
    low, high = _range(column)
    spread = max(high - low or abs(high) or 1.0, 2.0 * (column.kind == "int"))
    share = random.uniform(0.5, 1.0, rows)
    negative = high <= 0 and low < 0
    if (style == "high") != negative or (low < 0 < high):
        away = high + spread * share if style == "high" else low - spread * share
        return _typed(column, away)
    # Towards zero, without crossing it.
    near, far = (high, low) if negative else (low, high)
    values = near * (1.05 - share)
    if column.kind == "int":
        values = np.sign(near) * np.maximum(np.floor(np.abs(values)), 1)
    values = _typed(column, values)
    beyond = _typed(column, far + (-spread if negative else spread) * share)
    return np.where(values == column.values, beyond, values)


def _redrawn(column: Column, where: Array, random: np.random.Generator) -> Array:
    """Rows to copy from, so that each row in `where` gets another of the column's values."""
    codes, first = column.groups
    count = len(first)
    rows = np.arange(len(column))
    if count < 2:
        return np.where(where, random.permutation(rows), rows)
    drawn = (codes + random.integers(1, count, len(codes))) % count
    result = np.where(where, first[drawn], rows)
    # Every value stays in the table, or one-hot columns and category codes would change.
    missing = np.ones(count + 1, dtype=bool)
    missing[codes[result]] = False
    if missing[:count].any():
        spare = np.flatnonzero(where)[::-1]
        repeated = np.ones(len(spare), dtype=bool)
        repeated[Column("int", codes[result[spare]], ~repeated).groups[1]] = False
        lost = first[missing[:count]]
        spare = spare[repeated][: len(lost)]
        result[spare] = lost[: len(spare)]
    return result


def _cycle(order: Array) -> Array:
    """For each position, its neighbour in the ring `order`, so that none keeps its own place."""
    return np.roll(order, 1)[np.argsort(order)]


def _renamed(column: Column, random: np.random.Generator) -> Array:
    """Rows to copy from, so that each key takes the place of another and none is lost."""
    codes, first = column.groups
    successor = _cycle(random.permutation(len(first)))
    return np.where(codes < 0, np.arange(len(codes)), first[successor[codes]])


def _a_step(clock: Clock) -> float:
    step: float = clock.usual_step * 3 if len(clock.ticks) > 1 else 1
    return step if clock.axis == "number" else max(step, clock.resolution)


def _a_while(column: Column) -> Any:
    return max(column.resolution, 37 * DAY) * MICROSECOND
