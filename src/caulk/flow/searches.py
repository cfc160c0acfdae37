"""Searches that call an objective of the user's, and choose by what it returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from caulk.flow import containers
from caulk.flow.kinds import SEQUENCES, is_a, number_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.lineage.decisions import Decision, decided, decisions_in
from caulk.lineage.influences import NOTHING, Learned, merged, spread, upstream
from caulk.lineage.values import Ancestry, Lineage, blend, learning


class Search:
    """What a search has been told so far. Its callbacks may ask while it is still running."""

    def __init__(self, op: Op) -> None:
        self.decision = Decision(op.place, "hyper-parameter")
        self.values: list[float] = []
        self._site = op.site
        self._outcomes: dict[float, list[Lineage]] = {}
        self._inherited = NOTHING
        self._running: Op | None = None
        self._read = self._events = 0

    def begin(self, op: Op) -> None:
        """`op` is about to call the objective."""
        self._catch_up()
        self._running, self._read, self._events = op, 0, RUN.events

    def end(self) -> None:
        self._catch_up()
        if not (self._outcomes or self._inherited) and RUN.events != self._events:
            self.doubt("the value of the objective")
        self._running = None

    def doubt(self, what: str) -> None:
        self._inherited = merged(self._inherited, unknown_step(self._site, what))

    def _catch_up(self) -> None:
        returns = self._running.returns if self._running else None
        for value, lineage in (returns or ())[self._read :]:
            self._read += 1
            self.tell(value, lineage)

    def tell(self, value: Any, lineage: Lineage | None) -> None:
        """One trial came to `value`: a number, several, or a dict with a loss."""
        found: Iterable[Held] = [(value, lineage)]
        if is_a(value, dict):
            loss = dict.get(value, "loss")
            found = [(loss, containers.item(value, lineage, "loss", loss))]
        elif is_a(value, SEQUENCES):
            found = containers.items_of(value, lineage)
        for each, held in found:
            if held is not None and (number := number_of(each)) is not None:
                self.weigh(held)
                self.values.append(number)
                if held.ancestry.scores:
                    self._outcomes.setdefault(number, []).append(held)

    def weigh(self, lineage: Lineage) -> None:
        """The search went by this figure, if only to give up on a trial."""
        for score in lineage.ancestry.scores:
            self.decision.places.add(score.place)
            self.decision.widen(score.rows)
            self.decision.remember(score, len(self.values))
            if not score.rows:
                self.doubt("the rows that the objective scored")
        if not lineage.ancestry.scores:
            # A figure of the fit itself, such as an out-of-bag score.
            learned = upstream(spread(lineage.learned, lineage.rows))
            self._inherited = merged(self._inherited, learned)

    def rank(self, values: Sequence[float], best: float | None) -> None:
        """These are the values of the finished trials."""
        self.decision.values.clear()
        self.decision.among(values)
        self.decision.best = best
        self.decision.ranked = True

    @property
    def learned(self) -> Learned:
        """The influences on whatever the search names as its best."""
        self._catch_up()
        if not self.decision.rows:
            return self._inherited
        return merged(self._inherited, {self.decision: None})

    def outcome(self, value: Any) -> Lineage | None:
        """The lineage of the value that a trial came to."""
        self._catch_up()
        number = number_of(value)
        held = None if number is None else self._outcomes.get(number)
        return (
            Lineage(Ancestry(decisions_in(held[0].learned), scores=held[0].ancestry.scores))
            if held
            else None
        )

    def among(self, values: Iterable[Any]) -> Ancestry:
        """The ancestry of a column of such values. Trials that tie are still so many rivals."""
        self._catch_up()
        numbers = set(map(number_of, values))
        found = (
            each for number, tied in self._outcomes.items() if number in numbers for each in tied
        )
        return Ancestry(scores=blend(each.ancestry for each in found).scores)

    def best(self, value: Any) -> Lineage | None:
        """Likewise for the winner's."""
        outcome = self.outcome(value)
        if outcome is None:
            return learning(self.learned)
        return decided(outcome, decisions_in(self.learned))
