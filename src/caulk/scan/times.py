"""Test rows that lie among the training rows in time, where the future is harder than that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caulk.core.findings import Finding
from caulk.scan.columns import Array, as_instants, as_numbers, count_levels, in_runs, is_number
from caulk.scan.split import FEWEST_ROWS, Split
from caulk.scan.standin import MOST_ROWS, Outcome, certainty, figures, folds_of

_FEWEST_DATES = 8
_FEWEST_STEPS = 15
_LEAST_DROP = 0.1
_LARGE_DROP = 0.5
_LEAST_CERTAINTY = 3
_STRETCHES = 20
_MOST_TRIED = 2
_WORDS = """time timestamp ts t date datetime dt epoch year yr quarter month week day period era
step timestep tick frame cycle seq sequence"""
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Clock(NamedTuple):
    column: str
    trained: Array
    tested: Array

    @property
    def is_in_order(self) -> bool:
        """The test rows come after the training rows, or are a stretch of their own."""
        last = np.nanquantile(self.trained, 0.98)
        if (self.tested >= last).sum() > 0.9 * (self.tested == self.tested).sum():
            return True
        trained, tested = np.sort(self.trained), self.tested[self.tested == self.tested]
        has_twin = np.isin(tested, trained)
        gaps = len(np.unique(np.searchsorted(trained, tested[~has_twin])))
        steps = min(len(np.unique(tested[~has_twin])), len(np.unique(trained)))
        return bool(has_twin.mean() < 0.5 and gaps < 0.1 * steps + 2)


def is_named_for_time(name: str) -> bool:
    return bool({word.lower() for word in _WORD.findall(name)} & set(_WORDS.split()))


def _counts_time(name: str, values: Array, *, is_input: bool) -> bool:
    """Numbers alone cannot tell a day from a row number or an age, so the name must agree."""
    if not is_number(values) or not is_named_for_time(name):
        return False
    present = values[values == values]
    if len(present) < FEWEST_ROWS or count_levels(present) < _FEWEST_STEPS:
        return False
    low, high = present.min(), present.max()
    is_stamp = low > 3e8 or 19000101 <= low <= high <= 21001231
    steps = np.sign(np.diff(present))
    is_sorted = (steps < 0).sum() <= 0.1 * len(steps) or (steps > 0).mean() <= 0.02
    # A feature in no order, such as the year that a car was built, is a trait of its row.
    return bool(is_stamp or is_sorted or (not is_input and name.lower() in _WORDS.split()))


def clocks(split: Split, names: Sequence[str]) -> Iterator[Clock]:
    """Dates first, and then the numbers that count time."""
    dated = {name: as_instants(split.sampled(name)) for name in names}
    for name in sorted(names, key=lambda name: dated[name] is None):
        values = dated[name]
        if values is None and _counts_time(
            name, split.trained(name), is_input=name in split.inputs
        ):
            values = split.sampled(name)
        if values is not None and count_levels(values) >= _FEWEST_DATES:
            trained, tested = np.split(as_numbers(values), [len(split.sample)])
            if max(np.isnan(trained).mean(), np.isnan(tested).mean()) < 0.5:
                yield Clock(name, trained, tested)


class Effect(NamedTuple):
    clock: Clock
    latest: Array
    """The rows that were held out from the end."""
    as_split: Outcome
    held_out: Outcome


def _effect(split: Split, clock: Clock, rows: Array) -> Effect | None:
    stand_in = split.stand_in
    rows = rows[~np.isnan(clock.trained[rows])]
    rows = rows[np.argsort(clock.trained[rows], kind="stable")]
    # Short stretches from all over keep both a row's neighbours and the long run.
    rows = rows[in_runs(4 * np.arange(len(rows)), MOST_ROWS)]
    times = clock.trained[rows]
    share = np.clip(len(split.test) / (len(split.test) + len(split.train)), 0.2, 0.35)
    is_late = times >= np.quantile(times, 1 - share)
    if is_late.sum() < FEWEST_ROWS / 4 or is_late.mean() > 0.5:
        return None
    latest = rows[is_late]
    # Both models are scored on the same rows, since the end may simply be harder to predict.
    mixed = stand_in.predict(rows, folds_of(rows))[:, is_late]
    ahead = stand_in.predict(rows, np.where(is_late, 0, -1))[:, is_late]
    as_split, held_out = stand_in.outcome(latest, mixed), stand_in.outcome(latest, ahead)
    spread = max(stand_in.spread(latest), stand_in.spread(rows) / 4) or 1
    worse = (held_out.losses - as_split.losses) / spread
    stretches = np.arange(len(latest)) * _STRETCHES // len(latest)
    # A slow drift makes the errors differ widely between stretches, however large they are.
    needed = _LEAST_CERTAINTY - (worse.mean() >= _LARGE_DROP)
    if worse.mean() < _LEAST_DROP or certainty(as_split, held_out, stretches) < needed:
        return None
    if as_split.score - held_out.score < 0.02:
        return None
    return Effect(clock, latest, as_split, held_out)


def strongest(split: Split, found: Sequence[Clock], rows: Array) -> Effect | None:
    return next(filter(None, (_effect(split, each, rows) for each in found[:_MOST_TRIED])), None)


def finding(split: Split, effect: Effect) -> Finding:
    name, metric = effect.clock.column, split.stand_in.metric
    trained, tested = effect.clock.trained, effect.clock.tested
    count = int((tested < np.nanmax(trained)).sum())
    sampled = "" if len(tested) == len(split.test) else "sampled "
    note = "{} on the latest rows after a random split, and {} if trained on earlier rows only"
    return Finding(
        "train-on-future",
        "warning",
        f"by {name}, there are training rows later than {count:,} of the {len(tested):,} "
        f"{sampled}test rows",
        "if the model is meant for later rows, train on the earlier ones and score the later: "
        f"sort by {name} and cut, or use TimeSeriesSplit",
        evidence={
            "column": name,
            "rows": count,
            "of": len(tested),
            **figures(metric, effect.as_split, effect.held_out, note),
        },
    )
