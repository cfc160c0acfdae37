"""Decide which lost and gained output rows show that the set of rows depends on the future.

Honest pipelines lose rows too when the future is cut off: a row goes with the source row that it
is made from, if that is published later, and a regular grid ends where the data ends.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from caulk.lookahead.clocks import Clock
from caulk.lookahead.columns import Array
from caulk.lookahead.compare import Baseline, Change, Comparison
from caulk.lookahead.frames import Frame
from caulk.lookahead.links import entities
from caulk.lookahead.sources import SourceTable
from caulk.lookahead.timeline import Timeline


@dataclass(frozen=True, eq=False)
class RowChange(Change):
    """A change to the set of rows. `key` identifies the example if the baseline lacks it."""

    count: int = 0
    key: Mapping[Hashable, Any] | None = None


def row_change(baseline: Baseline, result: Comparison) -> RowChange | None:
    lost, gained = result.lost, result.gained
    if len(lost):
        return RowChange(lost, int(lost[0]), "present", "absent", None, len(lost) + len(gained))
    if len(gained):
        key = baseline.describe(int(gained[0]), result.output)
        return RowChange(lost, -1, "absent", "present", None, len(gained), key)
    return None


class RowJudge:
    def __init__(self, sources: Mapping[str, SourceTable], baseline: Baseline, timeline: Timeline):
        self._sources, self._baseline, self._timeline = sources, baseline, timeline

    def change(self, result: Comparison, at: float) -> Change | None:
        """The change to the rows up to `at`. Its example is a row's key, present or absent."""
        if self._timeline.rows is not None and result.rows_differ:
            lost, gained = self._unexcused(result, at)
            result = replace(result, lost=lost, gained=gained)
        return row_change(self._baseline, result)

    def _unexcused(self, result: Comparison, at: float) -> tuple[Array, Array]:
        baseline, times = self._baseline, self._timeline.rows
        assert times is not None
        lost, gained = result.lost, result.gained
        kept = times.known & (times.values <= at)
        kept[lost] = False
        if len(gained):
            new = self._timeline.times_of(result.output.take(gained))
            early = new.known & (new.values <= at)
            gained, moments = gained[early], new.values[early]
        if not kept.any():
            # Too little was left to say anything, as when a pipeline needs a minimum of history.
            return lost[:0], gained[:0]
        if len(lost):
            frame, when = baseline.frame.take(lost), times.values[lost]
            entity, overall = self._trailing(frame, when, kept)
            filler = (entity | overall) & ~self._in_sources(frame, when, at, future=False)
            lost = lost[~filler & ~self._in_sources(frame, when, at, future=True)]
        if len(gained):
            frame = result.output.take(gained)
            # The last, unfinished bar of an entity.
            unfinished = self._trailing(frame, moments, kept)[0]
            gained = gained[~unfinished & ~self._in_sources(frame, moments, at, future=True)]
        return lost, gained

    def _trailing(self, rows: Frame, moments: Array, kept: Array) -> tuple[Array, Array]:
        """Which of `rows` come after the last kept row of their entity, and of all entities."""
        times = self._timeline.rows
        assert times is not None
        ours, theirs = entities(self._baseline.frame, rows, self._baseline.layout.keys)
        floor = times.values[kept].min()
        last = np.full(ours.max() + 2, floor)
        np.maximum.at(last, ours[kept], times.values[kept])
        seen = np.bincount(ours[kept], minlength=len(last)) > 0
        return seen[theirs] & (moments > last[theirs]), moments > last.max()

    def _in_sources(self, rows: Frame, moments: Array, at: float, *, future: bool) -> Array:
        """Which of `rows` have their time and keys in a source row that is, or is not, future."""
        found = np.zeros(len(rows), dtype=bool)
        for name, clock in self._timeline.clocks.items():
            source = self._sources[name]
            others = self._timeline.other_times(source)
            events: list[Clock] = [others[column] for column in source.row_times]
            keys = [key for key in self._baseline.layout.keys if key in source.frame.names]
            for event in events if future else events or [clock]:
                mask = event.known & (clock.after(at) == future) & np.isin(event.values, moments)
                if mask.any():
                    ours, theirs = entities(source.frame.take(np.flatnonzero(mask)), rows, keys)
                    ticks = np.unique(moments)
                    stamps = ours * len(ticks) + np.searchsorted(ticks, event.values[mask])
                    wanted = theirs * len(ticks) + np.searchsorted(ticks, moments)
                    found |= (theirs >= 0) & np.isin(wanted, stamps)
        return found
