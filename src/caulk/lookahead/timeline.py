"""Relate the sources' clocks to the cutoff, or to the times of the output's rows."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.lookahead.clocks import AXIS_WORDS, Clock, read_clock, read_moment
from caulk.lookahead.columns import Array, positions
from caulk.lookahead.compare import Baseline
from caulk.lookahead.frames import Frame
from caulk.lookahead.sources import SourceTable


class Timeline:
    """`clocks` holds every source's clock on one axis, and `rows` the output's, if it has one."""

    def __init__(self, sources: Mapping[str, SourceTable], baseline: Baseline, cutoff: Any) -> None:
        self.notes: list[str] = []
        self._sources = sources
        self._name = baseline.layout.time
        self.clocks = {n: s.clock for n, s in sources.items() if s.clock and s.clock.known.any()}
        self.rows: Clock | None = None
        self.cutoff: float | None = None
        self._row_zone: dt.tzinfo | None = None
        if self._name is None and cutoff is None:
            return
        own = None
        if self._name is not None:
            own = read_clock(baseline.frame.column(self._name), f"row_time {self._name!r}")
        self._check_axes(own)
        zoned = next((c for c in (*self.clocks.values(), own) if c and c.zone is not None), None)
        for name, clock in self.clocks.items():
            if zone := self._zone_of(clock, zoned, self._label(name)):
                self.clocks[name] = clock.in_zone(zone)
        if own is not None:
            self._row_zone = self._zone_of(own, zoned, "row_time")
            self.rows = self.times_of(baseline.frame)
            for name in self.clocks:
                self._find_row_times(sources[name], own)
        if cutoff is not None and self.clocks:
            name, clock = next(iter(self.clocks.items()))
            if getattr(cutoff, "tzinfo", None) is None and zoned is not None:
                # A pipeline can only have compared a cutoff with no zone to a clock with none.
                name = next((n for n in self.clocks if not self._was_zoned(n)), name)
            self.cutoff = read_moment(cutoff, self.clocks[name], "cutoff", self._label(name))

    def _was_zoned(self, name: str) -> bool:
        clock = self._sources[name].clock
        return clock is not None and clock.zone is not None

    def _label(self, name: str) -> str:
        return f"the clock {name}.{self._sources[name].clock_name}"

    @property
    def axis(self) -> Clock:
        """A clock to word times and distances with."""
        return self.rows or next(iter(self.clocks.values()))

    def _check_axes(self, own: Clock | None) -> None:
        axes = {self._label(name): clock.axis for name, clock in self.clocks.items()}
        if own is not None and own.known.any():
            axes[f"row_time {self._name!r}"] = own.axis
        if len(set(axes.values())) > 1:
            kinds = {axis: f"{what} holds {AXIS_WORDS[axis]}" for what, axis in axes.items()}
            raise InputError(", but ".join(kinds.values()), hint="convert them to one kind of time")

    def _zone_of(self, clock: Clock, zoned: Clock | None, what: str) -> dt.tzinfo | None:
        """The zone to read a clock in that has none, beside one that has: that one's, or UTC."""
        if zoned is None or zoned.zone is None or clock.zone is not None:
            return None
        zone = max(
            (zoned.zone, dt.UTC),
            key=lambda zone: (positions(zoned.ticks, clock.in_zone(zone).ticks) >= 0).sum(),
        )
        self.notes.append(f"{what} has no time zone and was read as {zone}")
        return zone

    def times_of(self, output: Frame) -> Clock:
        clock = read_clock(output.column(self._name), f"row_time {self._name!r}")
        if self._row_zone is not None:
            clock = clock.in_zone(self._row_zone)
        if clock.ends is not None and any(c.ends is None for c in self.clocks.values()):
            # A row for January may read what became known during January.
            clock = dataclasses.replace(clock, values=clock.ends)
        return clock

    def other_times(self, source: SourceTable) -> dict[Any, Clock]:
        """The source's times beside its clock, on the common axis."""
        clock = self.clocks[source.name]
        times = {n: c for n, c in source.other_times.items() if c.axis == clock.axis}
        for name in source.row_times - set(times):
            times[name] = read_clock(source.frame.column(name), str(name))
        zone = self._row_zone or clock.zone
        return {n: c.in_zone(zone) if zone and not c.zone else c for n, c in times.items()}

    def _find_row_times(self, source: SourceTable, own: Clock) -> None:
        """Note the columns that give the output its times, where the clock does not."""
        assert source.clock is not None
        candidates = dict(source.other_times)
        if own.axis != "time":
            for name in source.payload:
                if source.frame.column(name).kind in ("int", "float", "duration"):
                    candidates[name] = read_clock(source.frame.column(name), str(name))
        for name, clock in candidates.items():
            if clock.axis != own.axis or not len(own.ticks):
                continue
            if own.zone is not None and clock.zone is None:
                clock = clock.in_zone(own.zone)
            share = _share(own.ticks, clock.ticks)
            by_name = name == self._name and share > 0
            if by_name or (share > 0.9 and share >= _share(own.ticks, source.clock.ticks) - 0.1):
                source.row_times.add(name)
        if self._name in source.row_times:
            source.row_times = {self._name}


def _share(ticks: Array, among: Array) -> float:
    return float(np.mean(positions(among, ticks) >= 0))
