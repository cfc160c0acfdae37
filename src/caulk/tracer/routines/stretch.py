"""Passes of a training loop that run without lineage, and how their rows are accounted for."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any

from caulk.tracer.flow import operators
from caulk.tracer.flow.kinds import is_data
from caulk.tracer.flow.table import lookup, tag
from caulk.tracer.model.rows import NO_ROWS, Rows, RowSet
from caulk.tracer.routines.rehearsal import Rehearsal, positions

PASSES = 64


class Stretch:
    """Meanwhile each name keeps the lineage that it had in the rehearsal, whatever it holds."""

    def __init__(self, rehearsal: Rehearsal, trained: RowSet) -> None:
        self.rehearsal = rehearsal
        self.sites, self.callers = rehearsal.sites, rehearsal.callers
        self.left = PASSES
        self.sources = {draw.source for draw in rehearsal.draws}
        self.subscripts = {source[0] for source in self.sources if type(source) is tuple}
        self.untagged: dict[Hashable, Callable[[], None]] = {}
        """For each loader, how to give its latest batch the lineage that it went without."""
        self.results, self.shown = rehearsal.results, rehearsal.shown
        self.latest: dict[int, weakref.ref[Any]] = {}
        """The array that each operation gave last."""
        self._drawn: dict[Hashable, tuple[Rows, list[Any]]] = {}
        covered = NO_ROWS
        for draw in rehearsal.draws:
            if draw.taken.set.within(trained) and not draw.taken.set.within(covered):
                self._drawn[draw.source], covered = (draw.whole, []), covered | draw.taken.set
        for draw in rehearsal.draws:
            # A loop fetches its next batch before the pass that uses it begins.
            if not draw.taken.set.within(trained):
                self.note(draw.source, draw.key)
        self._lengths = {key: len(items) for key, (items, _) in rehearsal.lists.items()}
        for slots, key, lineage in rehearsal.held.values():
            slots[key] = None, lineage

    def note(self, source: Hashable, key: Any) -> None:
        if source in self._drawn:
            # An array of positions may be shuffled again, in place, for the next batch.
            kept: Any = key if type(key) is list else positions(key)
            self._drawn[source][1].append(kept if type(kept) in (int, slice) else kept.copy())

    def end(self) -> None:
        for tag_batch in self.untagged.values():
            tag_batch()
        for index, reference in self.latest.items():
            if is_data(value := reference()):
                tag(value, self.results[index])
        for key, (items, lineage) in self.rehearsal.lists.items():
            added = items[self._lengths[key] :]
            operators.append(items, lookup(items), [(id(each), lineage) for each in added])
        batches = [rows.take(positions(key)) for rows, keys in self._drawn.values() for key in keys]
        drawn = Rows.concatenate(batches) if batches else None
        for weights, rows, place in self.rehearsal.steps:
            if drawn is not None:
                rows.followed_by, drawn.picked = drawn, rows.picked
            weights.trained_on(drawn or rows, place)
