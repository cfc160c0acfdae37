"""Decisions: branches, maxima and sorts that go by scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caulk.lineage.influences import Influence, Learned, only
from caulk.lineage.outcomes import Outcomes
from caulk.lineage.scores import HAND_WRITTEN
from caulk.lineage.sites import Place
from caulk.lineage.values import Ancestry, Lineage, Score
from caulk.record.rows import NO_ROWS, RowSet

STOPPING_POINT, LEARNING_RATE, CALIBRATION = "stopping point", "learning rate", "calibration"
_MOST_RIVALS = 100_000
_MOST_OUTCOMES = 5000
CHOICE_WATCHERS: list[Callable[[Decision, Sequence[Score]], None]] = []
"""Each is told of the rivals that a decision looks at."""


class Decision(Influence):
    """It counts only once it is a choice, which the later passes of a loop may settle."""

    def __init__(self, place: Place, what: str = "", rows: RowSet = NO_ROWS) -> None:
        super().__init__("decision", place, what, rows)
        self.supervised = True
        self.values: dict[object, float | None] = {}
        """The score of each rival."""
        self.best: float | None = None
        self.ranked = False
        """Rivals were compared with each other, or one of them was kept."""
        self.certain = False
        self.first_rows: RowSet | None = None
        self.same_rows = True
        self.latest: Score | None = None
        self.models: Sequence[Any] = ()
        """The models behind the latest rival."""
        self.places: set[Place] = set()
        self.outcomes: dict[object, dict[object, Outcomes]] = {}
        """For each metric, what the score of each rival was computed from."""

    @property
    def counts(self) -> bool:
        return self.certain or (self.ranked and len(self.values) > 1)

    def consider(self, scores: Sequence[Score]) -> None:
        self.latest = max(scores, key=lambda score: score.time)
        self.models = self.latest.models
        for watch in CHOICE_WATCHERS:
            watch(self, scores)
        for score in scores:
            self.places.add(score.place)
            if not score.chosen_by or score.version not in self.values:
                self.widen(score.rows)
            if score.candidates:
                self.what = self.what or score.candidates
                self.among(score.rivals)
            elif len(self.values) < _MOST_RIVALS:
                self.values.setdefault(score.version, None if score.loose else score.value)
                self.remember(score, score.version)

    def remember(self, score: Score, rival: object) -> None:
        if score.outcome and len(self.values) <= _MOST_OUTCOMES:
            metric = score.place if score.metric == HAND_WRITTEN else score.metric
            self.outcomes.setdefault(metric, {}).setdefault(rival, score.outcome)

    def widen(self, rows: RowSet) -> None:
        self._rows = self.rows | rows
        self.first_rows = self.first_rows or rows
        self.same_rows = self.same_rows and rows == self.first_rows

    def among(self, values: Iterable[float]) -> None:
        self.values.update(enumerate(map(float, values)))


def are_rivals(scores: Sequence[Score]) -> bool:
    """Different models, or one model at different thresholds."""
    return any(score.candidates for score in scores) or len({s.version for s in scores}) > 1


def choice(place: Place, scores: Sequence[Score]) -> Decision:
    """A maximum or a sort, which sees all its rivals at once."""
    decision = Decision(place)
    decision.consider(scores)
    decision.certain = decision.ranked = True
    return decision


def decisions_in(learned: Learned) -> Learned:
    """Those that pass on through a count, a name or a branch. An unknown step may hide one."""
    return only(learned, ("decision", "unknown"))


def decided(lineage: Lineage | None, learned: Learned) -> Lineage | None:
    """`lineage`, picked under `learned`. A decision also marks the score that it selects."""
    if not learned:
        return lineage
    if lineage is None:
        return Lineage(Ancestry(learned))
    if lineage.parts:
        lineage = lineage.but(parts=[decided(part, learned) for part in lineage.parts])
    lineage = lineage.plus(learned)
    if not lineage.ancestry.scores or not (decisions := decisions_in(learned)):
        return lineage
    chosen = {score: score.chosen(decisions) for score in lineage.ancestry.scores}
    return lineage.mapped(lambda t: t._replace(scores=tuple(chosen.get(s, s) for s in t.scores)))
