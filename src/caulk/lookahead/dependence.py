"""Which features read which sources: move each clock, and scramble each payload."""

from __future__ import annotations

import datetime as dt
import functools
import numbers
import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from caulk.core.errors import InputError
from caulk.core.report import Skipped
from caulk.lookahead.clocks import Clock, read_length, shift
from caulk.lookahead.columns import MICROSECOND, codes_in, positions
from caulk.lookahead.compare import Change, Comparison
from caulk.lookahead.disturb import Disturber, Style
from caulk.lookahead.frames import Frame
from caulk.lookahead.perturbations import advance, delay, shuffle, truncate, use_column
from caulk.lookahead.runner import Runner, describe_error
from caulk.lookahead.sources import SourceTable
from caulk.lookahead.wrapping import wrap

Perturb = Callable[[Any, Any, Any], Any]
DEFAULT_BY = dt.timedelta(days=30)


@dataclass
class Reading:
    """What moved with one source. `moved` holds each feature's first probe, and its change."""

    moved: dict[Hashable, tuple[str, Change]] = field(default_factory=dict)
    follows_clock: set[Hashable] = field(default_factory=set)
    clock_tested: bool = False
    tested: bool = False
    decides_rows: bool = False
    style: Style = "high"
    rows_by_payload: Comparison | None = None
    """The scrambled run, if a table with no clock changed the set of rows through its values."""

    def add(self, probe: str, result: Comparison | None) -> None:
        if result is not None:
            self.tested |= result.compared > 0
            self.decides_rows |= result.rows_differ
            for feature, change in result.changes.items():
                self.moved.setdefault(feature, (probe, change))


def check_perturb(perturb: Perturb, by: Any, sources: Mapping[str, SourceTable]) -> None:
    if not callable(perturb) or perturb in (truncate, shuffle):
        raise InputError(
            f"perturb cannot be {getattr(perturb, '__name__', perturb)!r}",
            hint="give delay, advance, use_column or a function of (frame, column, by)",
        )
    clocked = [source for source in sources.values() if source.clock]
    if perturb is use_column and clocked and not any(by in s.frame.names for s in clocked):
        clocked[0].frame.find(by, "by, the column for use_column,", "any source with a clock")
    if perturb in (delay, advance):
        length = read_length(by)
        if not length:
            raise InputError("by is zero, which would move no clock", hint="leave it out")
        numeric = [
            s for s in clocked if s.clock and (s.clock.axis == "number" or s.clock.ends is not None)
        ]
        if isinstance(length, numbers.Real) and clocked and not numeric:
            raise InputError(
                f"by is {by!r}, but the clocks hold times", hint="give by as a timedelta"
            )


class Dependence:
    def __init__(
        self, runner: Runner, disturbers: Mapping[str, Disturber], perturb: Perturb, by: Any
    ) -> None:
        self._runner, self._disturbers, self._perturb, self._by = runner, disturbers, perturb, by
        self.probe_name = getattr(perturb, "__name__", "perturb").replace("<lambda>", "perturb")
        self.readings = {name: Reading() for name in runner.sources}
        self.skipped: list[Skipped] = []

    def measure(self, scramble: bool, declared: Collection[str] = ()) -> None:
        """`declared` names the sources that at least one feature declares."""
        features = self._runner.baseline.features
        for name, source in self._runner.sources.items():
            reading = self.readings[name]
            if not len(source.frame):
                self.skipped.append(Skipped(f"probes of {name}", "the source has no rows"))
                continue
            if source.clock is not None and source.clock.known.any():
                self._move_clock(source, reading)
            if scramble and len(reading.moved) < len(features):
                self._scramble(source, reading)
            unread = scramble and not reading.moved and not reading.decides_rows
            if unread and not (name in declared and self._is_looked_up(source)):
                # Scrambling keeps every key, so it cannot move a feature that only asks
                # whether a key is there. Dropping keys would upset honest joins, so it comes last.
                thin = self._disturbers[name].thin
                reading.add("thin", self._probe(f"thin {name}", name, thin))
            if not reading.tested and reading.decides_rows:
                reason = "no output row kept its key, so no values could be compared"
                if self._runner.baseline.layout.by_row_number:
                    reason += "; name the columns that identify a row in keys"
                self.skipped.append(Skipped(f"probes of {name}", reason))

    def _is_looked_up(self, source: SourceTable) -> bool:
        """Whether the table holds every key of another, whose rows an inner join would lose."""
        return any(
            name in other.frame.names
            and (codes_in(source.frame.column(name), other.frame.column(name)) != -2).all()
            for name in source.keys
            for other in self._runner.sources.values()
            if other is not source
        )

    def _probe(
        self, probe: str, name: str, build: Callable[[], Frame], **options: Any
    ) -> Comparison | None:
        return self._runner.probe(probe, lambda: {name: build()}, **options)

    def _move_clock(self, source: SourceTable, reading: Reading) -> None:
        assert source.clock is not None
        probe, perturb = f"{self.probe_name} {source.name}", self._perturb
        if perturb is use_column and self._by not in source.frame.names:
            self.skipped.append(Skipped(probe, f"the source has no column {self._by!r}"))
            return
        build: Callable[[], Frame]
        if perturb in (delay, advance):
            by = _distance(source.clock, read_length(self._by), self._by is DEFAULT_BY)
            build = functools.partial(_moved, source, -by if perturb is advance else by)
        else:
            frame = self._users_perturbation(source)
            build = lambda: frame  # noqa: E731
        result = self._probe(probe, source.name, build)
        reading.add(self.probe_name, result)
        if result is not None and result.compared:
            reading.clock_tested = True
            reading.follows_clock = set(result.changes)

    def _users_perturbation(self, source: SourceTable) -> Frame:
        assert source.clock is not None
        by = self._by
        if by is DEFAULT_BY:
            if source.clock.axis == "number":
                by = _distance(source.clock, by, True)
            elif source.frame.levels:
                by = sys.modules["pandas"].Timedelta(by)
        try:
            moved = self._perturb(source.frame.fresh(), source.clock_name, by)
        except Exception as error:
            raise InputError(
                f"perturb raised {describe_error(error)} on the source {source.name!r}",
                hint="it is called as perturb(frame, column, by) and returns a frame",
            ) from error
        return wrap(moved, "the result of perturb")

    def _scramble(self, source: SourceTable, reading: Reading) -> None:
        result = self.scramble(source.name, "high")
        if result is None:
            reading.style = "gentle"
            result = self.scramble(source.name, "gentle")
        reading.add("scramble", result)
        if result is not None and result.rows_differ and source.clock is None:
            reading.rows_by_payload = result if self._keeps_keys(source) else None

    def scramble(
        self, name: str, style: Style, columns: Collection[Hashable] | None = None
    ) -> Comparison | None:
        keep = self._keeps_keys(self._runner.sources[name])
        build = functools.partial(
            self._disturbers[name].scramble, style, keep_keys=keep, only=columns
        )
        detail = "within each column's range" if style == "gentle" else ""
        return self._probe(f"scramble {name}", name, build, detail=detail, listed=columns is None)

    def _keeps_keys(self, source: SourceTable) -> bool:
        """Keys stay put in a table that others look rows up in, or that the output's rows are."""
        if source.primary:
            return True
        baseline = self._runner.baseline
        time = baseline.layout.time
        if time is None or not set(baseline.layout.keys) <= set(source.frame.names):
            return False
        ours = source.clock_name if source.clock else time
        if ours not in source.frame.names or source.row_times:
            return bool(source.row_times)
        column, theirs = source.frame.column(ours), baseline.frame.column(time)
        return bool((positions(column.ordered, column.translate(theirs)) >= 0).all())


def _moved(source: SourceTable, by: Any) -> Frame:
    assert source.clock is not None
    name = source.clock_name
    return source.frame.replace({name: shift(source.frame, name, source.clock, by)})


def _distance(clock: Clock, by: Any, is_default: bool) -> Any:
    """`by`, unless it is of the wrong kind for this clock, or a default that outruns its data."""
    ticks = clock.ticks
    if isinstance(by, numbers.Real):
        fits = clock.axis == "number" or clock.ends is not None
    else:
        too_long = (
            is_default and len(ticks) > 1 and by > int(ticks[-1] - ticks[0]) * MICROSECOND / 2
        )
        fits = clock.axis != "number" and not too_long
    if fits:
        return by
    if len(ticks) < 2:
        return 1 if clock.axis == "number" else DEFAULT_BY
    # A whole number of steps keeps a regular series on its grid, so that rows still line up.
    return clock.length(clock.usual_step * max(len(ticks) // 8, 1))
