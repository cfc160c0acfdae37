"""Put clocks of every type on one axis, and move them without changing their type."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime as dt
import functools
import math
import numbers
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from caulk.core.errors import InputError
from caulk.data.lengths import parse_length
from caulk.lookahead.columns import (
    DAY,
    EPOCH,
    HOUR,
    MICROSECOND,
    MINUTE,
    SECOND,
    Array,
    Column,
    factorize,
    to_datetime,
    to_micros,
)
from caulk.lookahead.frames import Frame
from caulk.lookahead.text_times import TextTimes, read_text_times
from caulk.tables.cells import is_missing_word

Axis = Literal["time", "duration", "number"]
AXIS_WORDS = {"time": "dates or times", "duration": "durations", "number": "numbers"}

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1000}


@dataclass(frozen=True, eq=False)
class Clock:
    """When each row became known. `values` means nothing in the rows that are not `known`."""

    axis: Axis
    values: Array
    known: Array
    zone: dt.tzinfo | None = None
    resolution: int = 1
    ends: Array | None = None
    text: TextTimes | None = None

    @functools.cached_property
    def ticks(self) -> Array:
        """The distinct times, in order."""
        ordered = np.sort(self.values[self.known])
        return ordered[np.r_[True, ordered[1:] != ordered[:-1]]] if len(ordered) else ordered

    @property
    def usual_step(self) -> Any:
        """The median distance between two ticks, which is one that occurs. It needs two ticks."""
        steps = np.sort(np.diff(self.ticks))
        return steps[len(steps) // 2]

    def after(self, moment: float) -> Array:
        return self.known & (self.values > moment)

    def show(self, moment: float) -> Any:
        """A point on the axis as the user would write it."""
        if self.axis == "time":
            return to_datetime(moment, self.zone)
        return int(moment) * MICROSECOND if self.axis == "duration" else np.asarray(moment).item()

    def length(self, span: float) -> Any:
        """A distance on the axis, as something that can be added to the clock."""
        return np.asarray(span).item() if self.axis == "number" else int(span) * MICROSECOND

    def describe(self, span: float) -> str:
        """A distance on the axis in words, such as `12 hours`."""
        if self.axis == "number":
            return f"{span:,.10g} step{'' if span == 1 else 's'}"
        for name, size in _UNITS.items():
            if span >= 2 * size or span == size:
                count = round(span / size, 1)
                return f"{count:,.10g} {name}{'' if count == 1 else 's'}"
        return f"{span:,.0f} microseconds"

    def wall(self, moments: Array) -> Array:
        """Points on the axis as a wall clock in this clock's zone shows them."""
        if self.zone is None:
            return moments
        guess = moments
        for _ in range(2):
            utc = Clock("time", guess, np.ones(len(guess), dtype=bool)).in_zone(self.zone).values
            guess = guess + moments - utc
        return guess

    def in_zone(self, zone: dt.tzinfo) -> Clock:
        """A clock with no zone, read as wall time in `zone`."""
        quarter = 15 * MINUTE
        slots, inverse = factorize(np.where(self.known, self.values, 0) // quarter)
        offsets = np.array([_offset(int(slot) * quarter, zone) for slot in slots], dtype=np.int64)
        ends = None if self.ends is None else self.ends - offsets[inverse]
        return dataclasses.replace(
            self, values=self.values - offsets[inverse], zone=zone, ends=ends
        )


def _offset(wall: int, zone: dt.tzinfo) -> int:
    naive = EPOCH + wall * MICROSECOND
    # A pytz zone gives its oldest offset unless it is asked through localize().
    local = zone.localize(naive) if hasattr(zone, "localize") else naive.replace(tzinfo=zone)
    return (local.utcoffset() or dt.timedelta(0)) // MICROSECOND


def read_clock(column: Column, what: str) -> Clock:
    known = ~column.null
    if column.kind == "time":
        return Clock("time", column.values, known, column.zone, column.resolution, column.ends)
    if column.kind == "duration":
        return Clock("duration", column.values, known)
    if column.kind in ("int", "float"):
        return Clock("number", column.values, known)
    if not known.any():
        return Clock("time", np.zeros(len(column), dtype=np.int64), known)
    if column.kind == "bool" or not all(isinstance(label, str) for label in column.labels):
        raise InputError(
            f"{what} holds {column.item(int(known.argmax()))!r}, which is not a time",
            hint="a clock holds dates, times, periods or numbers, all of one type",
        )
    text = read_text_times(column.labels, what)
    micros = np.array([*(to_micros(m) if m else 0 for m in text.moments), 0], dtype=np.int64)
    present = np.array([*(moment is not None for moment in text.moments), False])
    zone = next((moment.tzinfo for moment in text.moments if moment), None)
    codes = column.values
    return Clock("time", micros[codes], present[codes], zone, text.resolution, text=text)


def read_moment(value: Any, clock: Clock, what: str, where: str) -> float:
    """`value` on the axis of `clock`. A time with no zone is read in the clock's zone."""
    given = value
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    elif hasattr(value, "end_time"):
        value = value.end_time
    elif isinstance(value, str) and not is_missing_word(value):
        if clock.axis == "time":
            value = _read_like(value, clock, what)
        else:
            with contextlib.suppress(InputError):
                value = read_length(value)
    if value == value:
        if clock.axis == "number" and isinstance(value, int | float | np.number):
            return int(value) if isinstance(value, int | np.integer) else float(value)
        if clock.axis == "duration" and isinstance(value, dt.timedelta):
            return value // MICROSECOND
        if clock.axis == "time" and isinstance(value, dt.date):
            micros, zoned = to_micros(value), getattr(value, "tzinfo", None) is not None
            if zoned and clock.zone is None:
                if value.utcoffset():  # type: ignore[attr-defined]
                    raise InputError(
                        f"{what} {given} has a time zone, but {where} has none",
                        hint="give both a zone, or neither",
                    )
            elif clock.zone is not None and not zoned:
                micros -= _offset(micros, clock.zone)
            return micros
    raise InputError(
        f"{what} is {given!r}, but {where} holds {AXIS_WORDS[clock.axis]}",
        hint=f"give {what} in the same terms",
    )


def _read_like(text: str, clock: Clock, what: str) -> dt.datetime | None:
    return read_text_times([text], what, clock.text.order if clock.text else None).moments[0]


def read_length(by: Any) -> Any:
    """`by` as a number, a timedelta or a pandas offset."""
    if isinstance(by, np.timedelta64):
        by = by.astype("m8[us]").item()
    elif isinstance(by, str) and (length := parse_length(by)) is not None:
        return length
    if by == by and (isinstance(by, dt.timedelta | numbers.Real) or hasattr(by, "rollforward")):
        return by
    raise InputError(f"by is {by!r}", hint="give a timedelta, a text such as '30d', or a number")


def shift(frame: Frame, name: Hashable, clock: Clock, by: Any, where: Array | None = None) -> Any:
    """The column `name` with `by` added, rounded away from zero to a step that its type holds."""
    where = clock.known if where is None else where & clock.known
    column = frame.column(name)
    if not where.any():
        return frame.gathered(name, np.arange(len(frame)))
    is_number = isinstance(by, numbers.Real)
    if is_number != (clock.axis == "number") and not (is_number and clock.ends is not None):
        raise InputError(
            f"by is {by!r}, but the clock {name!r} holds {AXIS_WORDS[clock.axis]}",
            hint="give by as a " + ("timedelta" if is_number else "number"),
        )
    if clock.axis == "number" and column.kind == "int":
        by = int(math.copysign(math.ceil(abs(by)), by))
    elif isinstance(by, dt.timedelta) and clock.ends is None and clock.resolution > 1:
        step = clock.resolution * MICROSECOND
        by = -(-abs(by) // step) * step * (-1 if by < dt.timedelta(0) else 1)
    if clock.text is None:
        return frame.shifted(name, where | ~clock.known, by)
    labels = [*column.labels, *clock.text.moved(by)]
    return frame.relabelled(name, labels, column.values + where * len(column.labels))
