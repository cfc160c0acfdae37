"""Scores of any formula: a single number that descends from predictions and from labels.

Where the two are compared cell by cell, `algebra` knows the errors for what they are. This finds
the rest, such as the labels of the top ten predictions, or the predictions for one class.
"""

from __future__ import annotations

from caulk.flow.session import RUN
from caulk.lineage.influences import NOTHING, Learned
from caulk.lineage.scores import HAND_WRITTEN, Meeting
from caulk.lineage.sites import Site
from caulk.lineage.values import DATA, PREDICTION, Ancestry, Lineage, Part, Score


def note_labels(labels: Lineage | None) -> None:
    """The name serves for a test file, whose columns are not those of the training file."""
    if labels is not None and (column := labels.ancestry.column) is not None:
        RUN.labels.update([column, column.name] if type(column.name) is str else [column])


def is_label(ancestry: Ancestry) -> bool:
    column = ancestry.column
    if column is None or ancestry.role != DATA or ancestry.scores:
        return False
    return column in RUN.labels or (type(column.name) is str and column.name in RUN.labels)


def between(one: Lineage, other: Lineage, site: Site) -> Learned:
    """The mark of their meeting, if they are predictions and the labels of the same rows."""
    predicted, truth = (one, other) if one.ancestry.role == PREDICTION else (other, one)
    if predicted.ancestry.role != PREDICTION or not is_label(truth.ancestry):
        return NOTHING
    rows, labelled = predicted.rows or predicted.over, truth.rows
    if rows is None or labelled is None:
        return NOTHING
    if len(rows) != len(labelled) and not rows.set & labelled.set:
        return NOTHING
    RUN.has_meetings = True
    part = Part(rows, predicted.learned, predicted.ancestry.predictor, truth)
    return {Meeting(RUN.place(site), part): None}


def selected(result: Lineage, whole: Lineage, key: Lineage, site: Site) -> Lineage:
    """`result` is `whole` at `key`, which may be a mask or a ranking."""
    if not (key.ancestry.role == PREDICTION or is_label(key.ancestry)):
        return result
    return result.mapped(lambda each: each.plus(between(Lineage(each, rows=whole.rows), key, site)))


def as_score(number: Lineage, site: Site, value: float | None) -> Lineage:
    """`number`, which is a score if predictions met labels on the way to it."""
    parts = [each.part for each in number.learned if isinstance(each, Meeting)]
    if not parts or number.ancestry.scores:
        return number
    if (over := number.over) is not None:
        # The rows may have been narrowed since, say to the held-out ones.
        parts = [
            p._replace(rows=over) if p.rows and over.set.within(p.rows.set) else p for p in parts
        ]
    score = Score(RUN.place(site), HAND_WRITTEN, parts)
    score.loose, score.value = True, value
    return Lineage(Ancestry(scores=(RUN.ledger.compute(score),)))
