"""Choose where to cut a series. Many leaks show only in the few rows before a special moment."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from caulk.lookahead.clocks import Clock
from caulk.lookahead.columns import DAY, Array, Column, positions
from caulk.lookahead.compare import Baseline
from caulk.lookahead.links import Link
from caulk.lookahead.sources import SourceTable
from caulk.lookahead.timeline import Timeline

MOST_CUTS = 16
RANDOM, NEAR_THE_END = "a random row", "near the end"
_NEIGHBOURS = 200
_MOST_FEATURES = 200
_FLAG_VALUES = 12
_RARE = 0.2
_SAMPLE = 20_000


@dataclass(frozen=True)
class Cut:
    at: float
    aim: str
    evenness: int = 0
    """How many rows on either side are evenly spaced. A gap would stretch a leak's reach."""


@dataclass(frozen=True, eq=False)
class _Aim:
    """Any one of `slots`, which are positions among the output's times, will do."""

    name: str
    slots: Array
    rank: int
    """0 and 1 always get a cut, up to the limit; 2 gets one while calls are left over."""


def choose_cuts(
    sources: Mapping[str, SourceTable],
    baseline: Baseline,
    timeline: Timeline,
    wanted: int,
    seed: int,
) -> tuple[list[Cut], list[str]]:
    """At least `wanted` cuts where the data has room for them, and more if it has more aims.

    Also returns the aims that went without a cut.
    """
    assert timeline.rows is not None
    times = timeline.rows.ticks
    times = times[times < max(clock.ticks[-1] for clock in timeline.clocks.values())]
    if not len(times):
        return [], []
    random = np.random.default_rng(seed)
    count = len(times)
    aims = [
        _Aim("the start", np.array([0]), 0),
        _Aim(NEAR_THE_END, np.arange(count * 3 // 4, max(count * 19 // 20, count * 3 // 4 + 1)), 0),
    ]
    aims += _unusual_rows(baseline, timeline.rows, times)
    for name, clock in timeline.clocks.items():
        aims += _Aimer(sources[name], clock, baseline, timeline, times, random).aims()
    aims += _ends_of_periods(timeline.rows, count)
    # At the first row most features are still empty, so it serves no other aim that has a choice.
    aims = [
        _Aim(aim.name, aim.slots[aim.slots > 0] if aim.slots.any() else aim.slots, aim.rank)
        for aim in aims
        if len(aim.slots)
    ]
    needed = [aim for aim in aims if aim.rank < 2]
    chosen: dict[int, str] = {}
    # The narrowest aims go first, so that the broad ones can share their cuts.
    needed.sort(key=lambda aim: (aim.rank, len(aim.slots)))
    missed = _cover(needed, chosen, max(wanted, MOST_CUTS), random)
    _cover([aim for aim in aims if aim.rank == 2], chosen, wanted - 1, random)
    while len(chosen) < min(wanted, count):
        edges = np.array(sorted({-1, *chosen, count}))
        widest = int(np.diff(edges).argmax())
        low, high = int(edges[widest]) + 1, int(edges[widest + 1])
        margin = (high - low) // 4
        chosen[int(random.integers(low + margin, high - margin))] = RANDOM
    ordered = sorted(chosen.items())
    return [Cut(times[slot].item(), aim, _evenness(times, slot)) for slot, aim in ordered], missed


def _unusual_rows(baseline: Baseline, rows: Clock, times: Array) -> Iterator[_Aim]:
    """Rows in which a feature is seldom as it is there, such as a flag that is raised."""
    slots = positions(times, rows.values)
    usable = rows.known & (slots >= 0)
    flags: list[_Aim] = []
    peaks: list[_Aim] = []
    for name in baseline.features[:_MOST_FEATURES]:
        column = baseline.columns[name]
        present = usable & ~column.null
        values = column.values[present]
        sample = values[:: len(values) // _SAMPLE + 1]
        kinds, counts = np.unique(sample, return_counts=True)
        if len(kinds) > _FLAG_VALUES and column.is_number:
            high = values >= np.quantile(sample, 0.98, method="nearest")
            peaks.append(_Aim(f"a peak of {name}", slots[present][high], 2))
        elif len(kinds) and counts.max() > (1 - _RARE) * len(sample):
            rare = values != kinds[counts.argmax()]
            if rare.any():
                flags.append(_Aim(f"a rare value of {name}", slots[present][rare], 2))
    for place, aim in enumerate([*flags, *peaks[:2]]):
        yield _Aim(aim.name, aim.slots, 1 if flags and place == 0 else 2)


def _ends_of_periods(rows: Clock, count: int) -> Iterator[_Aim]:
    """The last row of a day, week and month, where code often takes a path of its own."""
    if rows.axis != "time":
        return
    days = rows.wall(rows.ticks[: count + 1]) // DAY
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    for name, periods, rank in (
        ("day", days, 1),
        ("week", (days + 3) // 7, 2),
        ("month", months, 2),
    ):
        yield _Aim(f"the end of a {name}", np.flatnonzero(np.diff(periods)), rank)


def _evenness(times: Array, slot: int) -> int:
    before = np.diff(times[max(slot - _NEIGHBOURS, 0) : slot + 1])[::-1]
    after = np.diff(times[slot : slot + _NEIGHBOURS + 1])
    runs = [np.argmin(np.r_[steps == after[:1].sum(), False]) for steps in (before, after)]
    return int(min(runs))


def _cover(
    aims: Sequence[_Aim], chosen: dict[int, str], limit: int, random: np.random.Generator
) -> list[str]:
    waiting = [aim for aim in aims if not np.isin(list(chosen), aim.slots).any()]
    while waiting and len(chosen) < limit:
        slots = np.unique(waiting[0].slots)
        served = sum(np.isin(slots, aim.slots).astype(int) for aim in waiting[:100])
        slot = int(random.choice(slots[served == np.max(served)]))
        chosen[slot] = waiting[0].name
        waiting = [aim for aim in waiting if slot not in aim.slots]
    return list(dict.fromkeys(aim.name for aim in waiting))


class _Aimer:
    """Finds the output rows at which one source would give a leak away."""

    def __init__(
        self,
        source: SourceTable,
        clock: Clock,
        baseline: Baseline,
        timeline: Timeline,
        times: Array,
        random: np.random.Generator,
    ) -> None:
        assert timeline.rows is not None
        self._source, self._clock, self._times, self._random = source, clock, times, random
        self._baseline, self._timeline, self._rows = baseline, timeline, timeline.rows
        self._extreme_rank = 1 if len(timeline.clocks) == 1 else 2
        self._links = self._find_links()
        self._link = self._links[0]

    def _find_links(self) -> list[Link]:
        """Ways to pair output rows with the source rows of their entity, the likeliest first."""
        source, output = self._source, self._baseline.frame
        identity = self._baseline.layout.keys
        shared = [
            name
            for name in source.payload
            if name in output.names
            and name not in source.other_times
            and name != self._baseline.layout.time
            and (name in source.keys or source.frame.column(name).kind == "label")
            and source.frame.column(name).distinct < len(source.frame)
        ]
        keys = [name for name in shared if name in identity]
        choices = ([keys] if keys else [[name] for name in shared[:2]]) or [[]]
        return [Link(source.frame, output, names, self._clock, self._rows) for names in choices]

    def _slots(self, moments: Array) -> Array:
        slots = np.searchsorted(self._times, moments)
        return slots[slots < len(self._times)]

    def _about(self, name: Hashable, what: str) -> str:
        return f"{what} in {self._source.name}.{name}"

    def aims(self) -> Iterator[_Aim]:
        source = self._source
        for link in self._links:
            yield from self._before_next_row(link, 0)
        for place, name in enumerate(self._unseen_entities()):
            link = Link(source.frame, source.frame, [name], self._clock, self._clock)
            yield from self._before_next_row(link, 2 if place else 1)
        yield from self._time_gap()
        for name, event in self._timeline.other_times(source).items():
            yield from self._late_rows(name, event)
        for name in source.payload:
            if name not in source.keys and name not in source.row_times:
                column = source.frame.column(name)
                yield from self._missing_values(name, column)
                yield from self._rare_values(name, column)

    def _unseen_entities(self) -> list[Hashable]:
        """Columns that irregular events may be grouped by, though the output does not show them."""
        source, frame = self._source, self._source.frame
        steps = np.diff(self._clock.ticks)
        if source.row_times or not len(steps) or np.mean(steps == np.median(steps)) > 0.5:
            return []
        names = [
            name
            for name in source.payload
            if name not in self._baseline.frame.names
            and frame.column(name).kind in ("int", "label")
            and _FLAG_VALUES < frame.column(name).distinct < len(frame) / 2
        ]
        return sorted(names, key=lambda n: (n not in source.keys, -frame.column(n).distinct))[:3]

    def _before_next_row(self, link: Link, rank: int) -> Iterator[_Aim]:
        moments, waits = link.waits()
        if len(waits) and waits.min() < waits.max():
            closest = waits <= np.quantile(waits, min(0.01, 3 / len(waits)), method="lower")
            name = f"just before a row of {self._source.name}"
            yield _Aim(name, self._slots(moments[closest]), rank)

    def _time_gap(self) -> Iterator[_Aim]:
        link = self._link
        lengths = link.next_times - link.times
        lengths = np.where(link.has_next, lengths, 0)
        if not lengths.any() or lengths.max() <= 1.5 * np.median(lengths[lengths > 0]):
            return
        long = np.flatnonzero(lengths >= np.quantile(lengths, 0.999, method="lower"))
        long = long[lengths[long] > 1.5 * np.median(lengths[lengths > 0])]
        if not len(long):
            long = np.flatnonzero(lengths == lengths.max())
        last = np.searchsorted(self._times, link.next_times[long]) - 1
        inside = (last >= 0) & (self._times[last] > link.times[long])
        name = f"a gap between rows of {self._source.name}"
        if inside.any():
            yield _Aim(name, last[inside], 1)
        else:
            yield _Aim(name, self._slots(link.times[long]), 2)

    def _late_rows(self, name: Hashable, event: Clock) -> Iterator[_Aim]:
        """Output rows that follow an event, yet come before it was published."""
        link = self._link
        lags = np.where(event.known & self._clock.known, self._clock.values - event.values, 0)
        rows = np.flatnonzero(lags > 0)
        if not len(rows):
            return
        unusual = rows[lags[rows] > np.median(lags[self._clock.known])]
        rows = unusual if len(unusual) else rows
        # The output row at the event's own time is lost with it, so the one after it is taken.
        for strictly in (True, False) if name in self._source.row_times else (False,):
            moments, found = link.first_output(rows, event.values[rows], strictly)
            found &= moments < self._clock.values[rows]
            if found.any():
                waits = (moments - event.values[rows])[found]
                soon = waits <= np.median(waits)
                yield _Aim(
                    self._about(name, "a late-published row"), self._slots(moments[found][soon]), 0
                )
                return

    def _at(self, places: Array) -> Array:
        """Cuts at which the source rows at `places`, in time order, are the latest ones known."""
        link = self._link
        places = places[link.has_next[places]]
        if len(places) > _SAMPLE:
            places = self._random.choice(places, _SAMPLE, replace=False)
        rows = link.order[places]
        moments, found = link.first_output(rows, link.times[places], False)
        current = found & (moments < link.next_times[places])
        return self._slots(moments[current if current.any() else found])

    def _missing_values(self, name: Hashable, column: Column) -> Iterator[_Aim]:
        if column.null.any():
            yield from self._ends_of_runs(column.null, self._about(name, "a gap"), 1)

    def _ends_of_runs(self, flags: Array, name: str, rank: int) -> Iterator[_Aim]:
        link = self._link
        flags = flags[link.order]
        ends = np.flatnonzero(flags[:-1] & ~flags[1:] & link.same_entity)
        if not len(ends):
            return
        place = np.arange(len(flags))
        is_break = ~flags | np.r_[False, ~link.same_entity]
        starts = np.maximum.accumulate(np.where(is_break, place - flags, -1))
        lengths = (place - starts)[ends]
        # interpolate() leaves a leading gap alone, and the cut at the start sees to bfill().
        inner = (starts[ends] >= 0) & np.r_[link.same_entity, False][starts[ends]]
        if inner.any():
            ends, lengths = ends[inner], lengths[inner]
        # The end of a long gap also catches a fill that is lagged afterwards.
        slots = self._at(ends[lengths >= min(lengths.max(), 3)])
        yield _Aim(name, slots if len(slots) else self._at(ends), rank)

    def _rare_values(self, name: Hashable, column: Column) -> Iterator[_Aim]:
        link = self._link
        present = np.flatnonzero(~column.null)
        if len(present) < 10:
            return
        sample = column.values[present[:: len(present) // _SAMPLE + 1]]
        if len(np.unique(sample)) <= _FLAG_VALUES and 1 < column.distinct <= _FLAG_VALUES:
            codes = column.groups[0]
            counts = np.bincount(codes[present])
            rare = [
                c for c in np.argsort(counts, kind="stable") if counts[c] < _RARE * len(present)
            ]
            even = counts.min() > counts.max() / 3
            for place, code in enumerate(rare[:3]):
                flags = codes == code
                about = self._about(name, "a rare value")
                yield from self._ends_of_runs(flags, about, 2 if even or place > 1 else 1)
                starts = np.flatnonzero(~flags[link.order][:-1] & flags[link.order][1:])
                yield _Aim(about, self._at(starts), 2)
        elif column.kind in ("int", "float"):
            # Outliers and sentinels such as 0 or -999 are often blanked and then filled.
            values = column.values[present]
            low, high = np.quantile(sample, [0.1, 0.9], method="nearest").tolist()
            for tail in (0.995, 0.005):
                edge = np.quantile(sample, tail, method="nearest")
                flags = ~column.null & (
                    column.values >= edge if tail > 0.5 else column.values <= edge
                )
                slots = self._at(np.flatnonzero(flags[link.order]))
                yield _Aim(self._about(name, "an extreme value"), slots, self._extreme_rank)
                self._extreme_rank = 2
            for extreme in (values.min(), values.max()):
                flags = ~column.null & (column.values == extreme)
                apart = not low - 3 * (high - low) <= extreme <= high + 3 * (high - low)
                sentinel = 1 < flags.sum() < _RARE * len(present) and (apart or extreme == 0)
                if sentinel or apart:
                    about = self._about(name, "an outlier")
                    yield from self._ends_of_runs(flags, about, 1 if sentinel else 2)
