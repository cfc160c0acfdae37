"""Keep what each score is computed from, for `lineage.estimates`."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from caulk.core.lazy import np
from caulk.flow.kinds import kind_of, number_of, shape_of
from caulk.flow.session import RUN
from caulk.lineage.outcomes import MOST_ROWS, Metric, Outcome
from caulk.lineage.values import Lineage, Score

TOTALS = frozenset({"sum", "mean", "average", "nanmean", "count_nonzero"})
_ROWS_PER_LINE = 2_000_000
_MOST_CELLS = 4_000_000


def _array(value: Any) -> Any:
    kind = kind_of(value)
    return np.array(kind.content(value) if kind else value)


def keep(score: Score, value: float | None, name: str = "", **what: Any) -> None:
    rows = score.pending[0].rows if len(score.pending) == 1 else None
    if value is not None and rows is not None and 0 < len(rows) <= MOST_ROWS:
        score.outcome = outcome = Outcome(rows, value, name, **what)
        RUN.ledger.outcomes[score.place.site].add(outcome, _ROWS_PER_LINE * (10 if RUN.fix else 1))


def _fits(score: Score, value: Any) -> bool:
    shape, rows = shape_of(value), score.pending[0].rows if score.pending else None
    return rows is not None and shape[:1] == (len(rows),) and math.prod(shape) <= _MOST_CELLS


def of_metric(score: Score, name: str, function: Any, truth: Any, predicted: Any) -> None:
    if score.value is not None and _fits(score, truth) and _fits(score, predicted):
        # Without them there is no price, and nothing else is lost.
        with contextlib.suppress(Exception):
            metric = Metric(function, _array(truth), _array(predicted))
            keep(score, score.value, name, metric=metric)


def of_call(op: Any, lineage: Lineage) -> None:
    """`op` has given a score, which may be the total of a figure for each row."""
    score, total = lineage.ancestry.scores[-1], number_of(op.result)
    if score.outcome or score.time < op.began or total is None or not score.pending:
        return
    if score.pending[0].trained_on:
        return
    terms = op.subject if op.name in TOTALS else None
    if (own := op.lineage(terms)) and type(own.detail) is list:
        terms = [value for value, _ in own.detail]
    if _fits(score, terms):
        with contextlib.suppress(Exception):
            cells = _array(terms).astype(np.float32)
            size, cells = cells.size, cells.reshape(len(cells), -1).mean(axis=1)
            mean = float(cells.mean(dtype=float))
            if any(math.isclose(mean * each, total, rel_tol=1e-4) for each in (1, size)):
                keep(score, mean, "mean" if cells.min() >= 0 else "", cells=cells)
    if RUN.fix and not score.outcome:
        keep(score, total, score.metric)
