"""Errors that become predictions, as an anomaly detector's do.

A percentile of errors is a score, and so is the share of errors above it. But once that share is
compared with labels, the percentile was a threshold, which learned from the rows of the errors.
"""

from __future__ import annotations

import copy
from typing import Literal

from caulk.flow.session import RUN
from caulk.lineage.clock import clock
from caulk.lineage.influences import Influence, Learned
from caulk.lineage.scores import pooled
from caulk.lineage.values import ERROR, PREDICTION, Ancestry, Lineage

_WHAT = "this figure of the errors"


def _as(influence: Influence, use: Literal["", "scale", "cut"]) -> Influence:
    key = "of errors", influence.place, influence.rows, use
    if key not in RUN.saved:
        made = RUN.saved[key] = copy.copy(influence)
        made.id, made.of_errors = clock(), use
    return RUN.saved[key]  # type: ignore[no-any-return]


def applied(figure: Lineage, *, per_column: bool) -> Learned:
    """What errors take from a figure of errors. One scale for all changes no ranking."""
    found = [each for each in figure.learned if each.kind == "statistic"]
    found = [each for each in found if figure.over is not None and each.rows == figure.over.set]
    for score in pooled(figure.ancestry.scores):
        found.append(Influence("statistic", score.place, _WHAT, score.rows))
        RUN.saved.setdefault(("figures", score.place, found[-1].rows), set()).add(score.time)
    return {_as(each, "cut" if per_column else "scale"): None for each in found}


def cut(ancestry: Ancestry) -> Ancestry:
    """Errors after a comparison, for which their scale does matter."""
    learned = {_as(i, "cut") if i.of_errors else i: rows for i, rows in ancestry.learned.items()}
    return ancestry._replace(learned=learned)


def as_prediction(errors: Lineage, labels: Lineage | None) -> Lineage:
    """`errors`, which are about to be compared with `labels`."""
    ancestry = errors.ancestry
    if ancestry.role != ERROR or not any(each.of_errors for each in ancestry.learned):
        return errors
    truth = ancestry.predictor.truth if ancestry.predictor else None
    if labels and truth and labels.ancestry.column is truth.ancestry.column:
        return errors
    learned = {}
    for each, rows in ancestry.learned.items():
        if each.of_errors:
            RUN.ledger.thresholds |= RUN.saved.get(("figures", each.place, each.rows), set())
        learned[_as(each, "") if each.of_errors == "cut" else each] = rows
    return errors.bare(ancestry=ancestry._replace(learned=learned, role=PREDICTION))
