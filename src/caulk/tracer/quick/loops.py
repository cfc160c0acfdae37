"""One run of one loop, which decides for each pass whether it runs, is counted or is skipped.

A *counted* pass runs as far as its first call of a model, whose rows then count as trained on. A
*skipped* pass does not run at all: that is for epochs, once they bring no new rows.
"""

from __future__ import annotations

import collections
import numbers
import types
from collections.abc import Sequence
from typing import Any

from caulk.flow.session import RUN
from caulk.libraries.shared import shortening
from caulk.lineage.influences import Growing, Influence
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place
from caulk.record.rows import RowSet
from caulk.tracer.quick import doubts
from caulk.tracer.quick.catching_up import Changes, Traces
from caulk.tracer.quick.conditions import Conditions, Trend
from caulk.tracer.quick.drawing import Drawn, Pass
from caulk.tracer.quick.probes import LoopProbe
from caulk.tracer.quick.syntax import Effect

_FIRST_PASSES = 3
"""They always run: two show how a count rises, and the third confirms it."""
_PATIENCE = 12
"""So many passes run while we wait for an arm that no count leads to."""
_REMEMBERED = 128
_FURTHEST = 2_000_000
"""How far ahead the end of a loop without a length is looked for."""
_SAMPLED = frozenset(8**power for power in range(2, 9))
"""These steps run too, to show whether the counts went as foreseen."""

_Ran = tuple[Pass, Changes]


class Loop:
    def __init__(
        self, probe: LoopProbe, frame: types.FrameType, length: int | None, outer: Sequence[Loop]
    ) -> None:
        self.probe, self.frame = probe, frame
        self._length, self._outer = length, outer
        self.number = -1
        self.now: Pass | None = None
        self.drawn, self.conditions = Drawn(), Conditions()
        self.traces = Traces(frame, probe.traced)
        self.training = {frame.f_code}
        """The functions between the loop and its training step."""
        self.origins: set[Influence] = set()
        """The influences on the batches that were trained on."""
        self.model = 0
        self.holds_a_cut = False
        """Training within it was cut, so that its scores may lead another way than they would."""
        self.ran = self.skipped = self.counted = 0
        self._items: Trend | None = None
        self._history: collections.deque[_Ran] = collections.deque(maxlen=_REMEMBERED)
        self._kinds: dict[object, list[_Ran]] | None = None
        self._alike: list[_Ran] = []
        """The passes that ran and are of the same kind as this one."""
        self._has_batches = self._may_count = self._counts_nothing = False
        self._roots: list[int] = []
        self._batches: list[Rows] = []
        self._draws = 0
        self._last_batch: Rows | None = None
        self._next_kind = 0

    @property
    def _passes(self) -> list[int]:
        return [each.number for each, _ in self._history]

    def skips(self, item: Any) -> bool:
        """The next pass begins."""
        self._end_pass()
        self.number += 1
        self._follow(item)
        self._alike = self._passes_like(self.number)
        is_skipped = bool(self._alike) and self._may_skip()
        self._may_count = bool(self._alike) and not is_skipped and self._can_be_counted()
        self.traces.begin_pass(runs=not is_skipped)
        if is_skipped:
            self.skipped += 1
            self._catch_up()
        else:
            if not self._may_count:
                self._hand_over_batches()
            self.now = Pass(self.number)
        return is_skipped

    def _follow(self, item: Any) -> None:
        if self._items:
            self._items.add(self.number, item)
        else:
            self._items = Trend(self.number, item if isinstance(item, numbers.Integral) else None)

    @property
    def _goes_by_count(self) -> bool:
        """It hands its body nothing but the number of the pass."""
        items = self._items
        return self.probe.is_while or bool(items and items.step and not items.is_erratic)

    def _catch_up(self) -> None:
        self.traces.repeat(self._alike[-2][1], self._alike[-1][1], self.number)

    def _end_pass(self) -> None:
        now, self.now = self.now, None
        if now is None:
            return
        self.ran += 1
        if self.drawn.stages:
            self.drawn.close(now)
            self._history.append((now, self.traces.end_pass(now.number)))
            self._kinds = None
            if self.skipped and self._is_like_skipped(now):
                if 20 * now.new_rows > self.drawn.trained.size:
                    self._doubt(
                        "a late iteration of this loop used new rows, so the skipped ones may "
                        "have too"
                    )

    def _is_like_skipped(self, now: Pass) -> bool:
        kind = self.conditions.kind_of(now.number)
        return sum(self.conditions.kind_of(number) == kind for number in self._passes) > 2

    def _doubt(self, what: str) -> None:
        doubts.doubt(self.probe.site, what, self.drawn.began)

    def _passes_like(self, number: int) -> list[_Ran]:
        """Nothing, unless two such passes have run and the latest had nothing new to show."""
        if len(self._history) < _FIRST_PASSES:
            return []
        if self._kinds is None:
            self._kinds = {}
            recent = [self._history[-age][0] for age in range(1, _FIRST_PASSES + 1)]
            batches = {each.batch.set for each in recent if each.batch and each.is_step}
            self._has_batches = len(batches) == _FIRST_PASSES
            is_training = any(each.continues for each, _ in self._history)
            if is_training and not self._history[-1][0].new_rows and not self._waits():
                self.conditions.update(with_picks=self.drawn.is_complete)
                for pair in self._history:
                    self._kinds.setdefault(self.conditions.kind_of(pair[0].number), []).append(pair)
        if not self._kinds or number + 1 == self._length:
            return []
        alike = self._kinds.get(self.conditions.kind_of(number), [])
        return alike if len(alike) > 1 and not alike[-1][0].new_rows else []

    def _waits(self) -> bool:
        """For code that has yet to run."""
        if shortening.has_other_ranks():
            RUN.ledger.note("--quick does not shorten hand-written loops in a distributed job")
            return True
        passes = self._passes
        for watched in self.conditions.watched.values():
            times = 1 + any(term.repeats for term in watched.condition.terms)
            if watched.counts_steps and any(watched.missing(passes, times)):
                return True
        missing = doubts.unrun(self.conditions, passes, self.model, self.training)
        return self.ran < _PATIENCE and any(matters for *_, matters in missing)

    def _may_skip(self) -> bool:
        if not (self.drawn.is_complete and self._goes_by_count):
            return False
        if self._length is not None or not self._kinds:
            return True
        # Only a condition can end it, and the pass before that one stands for the last.
        if self._next_kind <= self.number:
            ahead = range(self.number + 1, self.number + _FURTHEST * any(self._kinds))
            kinds = self._kinds
            found = (n for n in ahead if len(kinds.get(self.conditions.kind_of(n), ())) < 2)
            self._next_kind = next(found, 1 << 62)
        return self.number + 1 < self._next_kind < 1 << 62

    def _can_be_counted(self) -> bool:
        if self._counts_nothing or self.number in _SAMPLED:
            return False
        like, latest = self._alike[-1][0], self._history[-1][0]
        if not (self._has_batches and like.is_step) or like.is_uneven:
            return False
        roots = self.drawn.trained_on(like.batch)
        # Gradients that wait for a step have not been trained on yet.
        if not (roots and self.drawn.trained_on(latest.batch)) or self._trains_by_turns():
            return False
        if roots != self._roots:
            self._hand_over_batches()
            self._roots = roots
        return True

    def _trains_by_turns(self) -> bool:
        """The batch itself may say whether it is trained on."""
        return any(
            Effect.TRAINS in map(each.condition.effect, (False, True))
            and each.truth(self.number) is None
            for each in self.conditions.watched.values()
            if each.condition.arms and each.code in self.training and not each.decisions
        )

    @property
    def fed(self) -> Rows | None:
        """The batch of the latest pass, while passes are being counted."""
        return self._last_batch if self.counted and not self._counts_nothing else None

    def is_waiting_for(self, call: Place) -> bool:
        return self._may_count and self._alike[-1][0].call == call

    def count(self, batch: Rows | None, origins: set[Influence]) -> bool:
        """The pass has come to its call of the model. Says whether it ends here."""
        self._may_count = False
        assert self.now
        if batch and self._last_batch and 0 < self.counted < 3 and batch.same(self._last_batch):
            # The rest of the pass fetches the next batch.
            self._counts_nothing = True
            if not self.probe.is_while:
                self._doubt("caulk could not tell which rows this loop's iterations use")
        if batch is None or self._counts_nothing or self.now.is_uneven or origins - self.origins:
            self._hand_over_batches()
            return False
        self.now, self._last_batch = None, batch
        self._catch_up()
        self.counted += 1
        self._batches.append(batch)
        self._draws += len(batch)
        if self._draws > self.drawn.trained.size // 2:
            self._hand_over_batches()
        return True

    def gave(self, batch: Rows, call: Place, origins: set[Influence]) -> None:
        """A model was called with these rows."""
        if self.now and self.now.batch is None:
            self.now.batch, self.now.call, self._last_batch = batch, call, batch
            self.origins |= origins

    def learned(self, stage: Growing, batch: Rows, previous: int) -> None:
        if self.now:
            self.drawn.learned(self.now, stage, batch, previous)
            self.probe.has_trained = True
            self.model = stage.root if stage.kind == "fit" else self.model

    def _hand_over_batches(self) -> None:
        batches, self._batches, self._draws = self._batches, [], 0
        for stage, rows in self.drawn.add(batches, self._roots) if batches else ():
            for loop in self._outer:
                loop.learned(stage, rows, 0)

    def end(self) -> None:
        is_cut = bool(self.skipped or self.counted)
        for loop in self._outer:
            loop.holds_a_cut |= is_cut
            if loop.now and self.now and self.now.continues:
                loop.now.has_steps = True
        if not (is_cut or self.holds_a_cut):
            return
        self._end_pass()
        self._hand_over_batches()
        misleading = self.conditions.misleading(with_picks=bool(self.skipped))
        for condition in misleading if is_cut else ():
            what = "caulk could not predict its outcome in the skipped iterations"
            doubts.doubt(condition.site, what, self.drawn.began)
        for watched, arm, matters in doubts.unrun(
            self.conditions, self._passes or [0], self.model, self.training
        ):
            deciding = RowSet.union(decision.rows for decision in watched.decisions)
            if matters and (is_cut or watched.decisions):
                doubts.doubt_arm(watched, arm, self.model, self.drawn.began)
            elif not deciding.within(self.drawn.trained):
                doubts.doubt_stop(watched, self.conditions, self.probe.traced)
