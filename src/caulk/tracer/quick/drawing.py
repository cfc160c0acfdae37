"""Which rows each pass of a loop trains on and looks at, and whether any of them are new."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from caulk.flow.session import RUN
from caulk.lineage.clock import clock
from caulk.lineage.influences import Growing
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place
from caulk.record.rows import NO_ROWS, RowSet

_DRAWS_FOR_EACH_ROW = 8
"""So many that bring no new row, and a loop that draws at random has drawn them all."""


class _Pile:
    """Rows that are joined only when someone asks, since most loops never train."""

    def __init__(self) -> None:
        self._joined = NO_ROWS
        self._parts: dict[int, Rows] = {}

    def add(self, rows: Rows) -> None:
        self._parts[id(rows)] = rows
        if len(self._parts) > 256:
            self.joined()

    def joined(self) -> RowSet:
        if self._parts:
            self._joined |= Rows.concatenate([*self._parts.values()]).set
            self._parts.clear()
        return self._joined


def _made_up_since(block: int) -> RowSet:
    """New rows that were never loaded: noise, or batches whose origin the tracer does not know."""
    blocks = RUN.ledger.all[block:]
    if not blocks:
        return NO_ROWS
    sources = (each.source for each in blocks if each.source)
    loaded = RowSet.union(e.rows.set for e in sources if not e.name.startswith("the data at"))
    return RowSet.of(range(blocks[0].start, blocks[-1].start + blocks[-1].count)) - loaded


class Pass:
    batch: Rows | None = None
    """The rows that its first call of a model was given."""
    call: Place | None = None
    continues = False
    """It went on with the training of an earlier pass, and so is no fold, seed or setting."""
    is_uneven = False
    """Some rows of its data have influences that others lack, so one batch is not like another."""
    has_steps = False
    """A loop within it trained, pass after pass."""
    is_step = False
    """It trained on nothing but such batches."""
    new_rows = 0
    """Beyond its batch, how many rows a line met that it had not met in an earlier pass."""

    def __init__(self, number: int) -> None:
        self.number, self.began = number, clock()
        self.first_block = len(RUN.ledger.all)
        self.trained: dict[tuple[int, Place], _Pile] = collections.defaultdict(_Pile)
        self.used: dict[object, _Pile] = collections.defaultdict(_Pile)


class Drawn:
    """The rows of one run of a loop."""

    def __init__(self) -> None:
        self.began = clock()
        self.stages: dict[int, Growing] = {}
        """The latest of each training."""
        self.trained = self._batches = self._latest = NO_ROWS
        self.is_complete = False
        """Further passes would train on no other rows."""
        self._of_training: dict[int, RowSet] = {}
        self._of_line: dict[object, RowSet] = {}
        self._old_draws = 0

    def learned(self, now: Pass, stage: Growing, batch: Rows, previous: int) -> None:
        """`previous` is the time of the stage that this one continues."""
        self.stages[stage.root] = stage
        now.trained[stage.root, stage.place].add(batch)
        now.continues |= stage.kind == "fit" and self.began < previous < now.began

    def _new_at(self, line: object, rows: RowSet) -> RowSet:
        known = self._of_line.get(line, NO_ROWS)
        self._of_line[line] = known | rows
        return rows - known

    def _count(self, rows: RowSet, draws: int) -> None:
        self._old_draws = self._old_draws + draws if rows.within(self.trained) else 0
        self.trained |= rows
        size = self.trained.size
        is_epoch = self._old_draws > 0 and (rows.size >= 0.9 * size or rows == self._latest)
        self._latest = rows
        self.is_complete = is_epoch or self._old_draws >= _DRAWS_FOR_EACH_ROW * size

    def close(self, now: Pass) -> None:
        batch = now.batch.set if now.batch else NO_ROWS
        self._batches |= batch
        trained, new, made_up = NO_ROWS, NO_ROWS, _made_up_since(now.first_block)
        for (root, place), pile in now.trained.items():
            trained |= (rows := pile.joined() - made_up)
            self._of_training[root] = self._of_training.get(root, NO_ROWS) | rows
            new |= self._new_at((place, "trained"), rows) - self._batches
        for line, pile in now.used.items():
            new |= self._new_at(line, pile.joined() - made_up) - trained - batch
        now.new_rows, now.is_step = new.size, bool(batch) and trained.within(self._batches)
        now.trained.clear()
        now.used.clear()
        if trained:
            self._count(trained, trained.size)
        elif not self.trained:
            self.is_complete = now.has_steps

    def trained_on(self, batch: Rows | None) -> list[int]:
        """The trainings that have learned from all of `batch`."""
        found = (
            root for root, rows in self._of_training.items() if batch and batch.set.within(rows)
        )
        return list(found)

    def add(self, batches: Iterable[Rows], roots: Iterable[int]) -> list[tuple[Growing, Rows]]:
        """Count the batches of passes that did not train."""
        rows = Rows.concatenate(list(batches))
        self._batches |= rows.set
        self._count(rows.set, len(rows))
        for root in roots:
            self.stages[root].add(rows)
            self._of_training[root] |= rows.set
        return [(self.stages[root], rows) for root in roots]
