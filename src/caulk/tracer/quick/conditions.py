"""How the conditions inside one run of a loop would turn out in the passes that are left out."""

from __future__ import annotations

import builtins
import contextlib
import numbers
import types
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from caulk.flow import twins
from caulk.flow.kinds import CONTAINERS, is_data
from caulk.flow.table import lookup
from caulk.lineage.decisions import Decision
from caulk.tracer.quick.syntax import Condition, Effect, Reading, Term


def read(reading: Reading, frame: types.FrameType) -> tuple[Any, ...] | None:
    found = zip(reading.names, twins.values_of(reading.names, frame), strict=True)
    names = {k: value for k, value in found if value is not None or not hasattr(builtins, k)}
    with contextlib.suppress(Exception):
        return eval(reading.code, names)  # type: ignore[no-any-return]
    return None


def _decisions_of(condition: Condition) -> list[Decision]:
    """The scores' part in how it has just turned out."""
    lineage = condition.branch.open if condition.branch else None
    found = lineage.learned if lineage and lineage.rows is None else ()
    return [each for each in found if isinstance(each, Decision)]


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _size(value: Any) -> int:
    return len(value) if type(value) in CONTAINERS else 0


class Trend:
    """One value from pass to pass: the same, or rising by equal steps, or else `is_erratic`."""

    def __init__(self, number: int, value: Any) -> None:
        self._first, self._value, self._size = number, value, _size(value)
        self.step: Any = 0
        self.samples = 1
        self.is_erratic = is_data(value) or (_is_number(value) and lookup(value) is not None)

    def at(self, number: int) -> Any:
        return self._value + self.step * (number - self._first) if self.step else self._value

    def agrees(self, number: int, value: Any) -> bool:
        expected = self.at(number)
        if _is_number(value) and _is_number(expected):
            return bool(abs(value - expected) <= 1e-9 * abs(self.step) or value == expected)
        is_text = type(value) is str and type(expected) is str
        return value == expected if is_text else value is expected and _size(value) == self._size

    def add(self, number: int, value: Any) -> None:
        self.samples += 1
        if self.is_erratic:
            return
        if self.samples == 2 and _is_number(value) and _is_number(self._value):
            change, passes = value - self._value, number - self._first
            self.step = change / passes if change % passes else change // passes
        self.is_erratic = not self.agrees(number, value)


class _Forecast:
    """That of one term."""

    def __init__(self, term: Term) -> None:
        self.term = term
        self.trends: list[Trend] = []
        self.outcomes: set[object] = set()
        self.varies = False
        """It changes within a pass, as the count of an inner loop does."""
        self.is_erratic = not term.is_formula
        self.has_misled = False
        self._latest = -1

    def add(self, number: int, values: Sequence[Any] | None) -> None:
        if self.is_erratic:
            return
        if values is None:
            self.is_erratic = True
            return
        pairs = list(zip(self.trends, values, strict=False))
        was_trusted = all(trend.samples > 2 for trend in self.trends) and self.counts
        if self._latest < 0:
            self.trends = [Trend(number, value) for value in values]
        elif number == self._latest:
            self.varies |= not all(trend.agrees(number, value) for trend, value in pairs)
        else:
            for trend, value in pairs:
                trend.add(number, value)
        self._latest = number
        self.is_erratic = any(trend.is_erratic for trend in self.trends)
        if not self.is_erratic:
            self.outcomes.add(self.term.outcome(values))
        elif self.term.picks and not self.varies:
            self.has_misled = self.term.outcome(values) not in (None, *self.outcomes)
        else:
            self.has_misled = was_trusted and self.term.outcome(values) != self.at(number)

    @property
    def moves(self) -> bool:
        return any(trend.step for trend in self.trends)

    @property
    def counts(self) -> bool:
        """It goes by a count of the passes, so each pass's outcome is known."""
        return self.moves and not (self.is_erratic or self.varies)

    def at(self, number: int) -> object:
        return self.term.outcome([trend.at(number) for trend in self.trends])


class Watched:
    """One condition, as one run of a loop has seen it."""

    def __init__(self, condition: Condition, code: types.CodeType, own: Collection[str]) -> None:
        self.condition, self.code = condition, code
        self.forecasts = {term: _Forecast(term) for term in condition.terms}
        self.passes: tuple[set[int], set[int]] = (set(), set())
        """For the `else` and for the body, the first few in which it ran."""
        self.decisions: dict[Decision, None] = {}
        self._own = own
        """The names that the loop assigns. One may hold a new item, though the first were alike."""

    def _outcome(self, term: Term, number: int) -> object:
        forecast = self.forecasts[term]
        if forecast.counts:
            return forecast.at(number)
        if forecast.is_erratic or forecast.moves or len(forecast.outcomes) != 1:
            return None
        is_own = not forecast.varies and any(name in self._own for name in term.plain_names)
        return None if is_own else next(iter(forecast.outcomes))

    def truth(self, number: int) -> object:
        if self.decisions:
            return None
        return self.condition.truth(lambda term: self._outcome(term, number))

    def trust_only_constants(self) -> None:
        for forecast in self.forecasts.values():
            forecast.is_erratic |= forecast.varies

    @property
    def counts_steps(self) -> bool:
        """An inner loop's count, which goes on from pass to pass."""
        return any(f.varies and f.moves and not f.is_erratic for f in self.forecasts.values())

    def missing(self, passes: Collection[int], times: int = 1) -> Iterator[tuple[bool, Effect]]:
        """The arms that a pass like one of these may take, and that have not run so often."""
        for arm in (False, True) if self.condition.arms else ():
            if len(self.passes[arm]) < times and (effect := self.condition.effect(arm)):
                if any(self.truth(number) in (arm, None) for number in passes):
                    yield arm, effect


class Conditions:
    def __init__(self) -> None:
        self.watched: dict[Condition, Watched] = {}
        self._counting: list[_Forecast] = []

    def saw(
        self,
        condition: Condition,
        arm: bool | None,
        number: int,
        values: Sequence[Sequence[Any] | None],
        code: types.CodeType,
        own: Collection[str],
    ) -> None:
        if (watched := self.watched.get(condition)) is None:
            watched = self.watched[condition] = Watched(condition, code, own)
        for forecast, each in zip(watched.forecasts.values(), values, strict=True):
            forecast.add(number, each)
        if arm is not None and len(watched.passes[arm]) < 2:
            watched.passes[arm].add(number)
        watched.decisions |= dict.fromkeys(_decisions_of(condition))

    def update(self, *, with_picks: bool) -> None:
        """Choose the terms that `kind_of` goes by."""
        found = (f for each in self.watched.values() for f in each.forecasts.values())
        self._counting = [f for f in found if f.counts and (with_picks or not f.term.picks)]

    def kind_of(self, number: int) -> tuple[object, ...]:
        """Equal for the passes in which every count leads the same way."""
        return tuple([forecast.at(number) for forecast in self._counting])

    def misleading(self, *, with_picks: bool) -> Iterator[Condition]:
        """Those without arms to go by, which did not turn out as their first passes promised."""
        for condition, watched in self.watched.items():
            found = (f for f in watched.forecasts.values() if with_picks or not f.term.picks)
            if not condition.arms and any(forecast.has_misled for forecast in found):
                yield condition
