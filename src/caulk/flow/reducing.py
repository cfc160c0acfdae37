"""Many rows reduced to a few numbers. This is where statistics and scores are born."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import parallel
from caulk.flow.kinds import LONG_PART, number_of, shape_of
from caulk.flow.session import RUN
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import (
    MISSING,
    Column,
    Influence,
    Kind,
    Learned,
    Unknown,
    merged,
    spread,
)
from caulk.lineage.rows import NOVELTY, Rows
from caulk.lineage.scores import HAND_WRITTEN, peek, pooled
from caulk.lineage.sites import Site
from caulk.lineage.values import (
    ERROR,
    ONE_ROW,
    PREDICTION,
    Ancestry,
    Lineage,
    Part,
    Predictor,
    Score,
)
from caulk.record.rows import NO_ROWS
from caulk.record.schema import Reason

UNKNOWN = "unknown"
"""The metric of a number that may be a score."""


_interned: weakref.WeakValueDictionary[Any, Influence] = weakref.WeakValueDictionary()


def learn(kind: Kind, site: Site, what: str, rows: Rows, uses: frozenset[Column]) -> Influence:
    """An influence. The same line on the same rows is the same one, however often it runs."""
    place = RUN.place(site)
    key = (kind, place, what, rows.set)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Influence(kind, place, what, rows)
        found.uses = uses
        NOVELTY[0] += 1
    else:
        found.runs, found.time = found.runs + 1, clock()
        # A loop over columns brings a few new ones; a descent would bring new ones for ever.
        found.uses |= uses if found.runs <= 64 else frozenset()
    return found


def _of_a_long_list(rows: Rows, site: Site) -> Learned:
    """A column that was copied out of a list too long to follow may be of any of its records."""
    source = RUN.ledger.source_of(rows.first)
    if source is None or source.key is not None or len(source.rows) < LONG_PART:
        return {}
    what = "a statistic of a list that is too long to follow"
    step = Unknown(RUN.place(site), what, None, Reason.LIMIT)
    step.copy_of = source.rows.set
    return {_interned.setdefault((step.place, step.copy_of), step): None}


def statistic(lineage: Lineage, site: Site, what: str, *, joint: bool = False) -> Lineage:
    """A summary of all the rows of `lineage`."""
    ancestry, rows = lineage.ancestry, lineage.rows if lineage.rows is not None else lineage.over
    if rows is None:
        return lineage.bare()
    if rows.first == rows.last and rows.set.size == 1 and len(rows) > 1:
        # The atoms or the words of one sample.
        return Lineage(ancestry, rows.take(0), ONE_ROW)
    influence = learn("statistic", site, what, rows, ancestry.origin)
    influence.joint |= joint or (ancestry.column is not None and len(ancestry.origin) > 1)
    learned = merged(spread(ancestry.learned, rows), {influence: None})
    if RUN.has_long_lists and not ancestry.role:
        learned = merged(learned, _of_a_long_list(rows, site))
    if ancestry.role == PREDICTION:
        return Lineage(Ancestry(learned, PREDICTION, predictor=ancestry.predictor), over=rows)
    return Lineage(
        Ancestry(learned, column=ancestry.column, predictor=Predictor(clock())), over=rows
    )


def as_drawn(new: Lineage | None, target: Lineage | None, key: Any, site: Site) -> Lineage | None:
    """Cells that were drawn at random to fill gaps in their column are a statistic of their rows.

    `key` gives the positions of the gaps, or is `None` if those are not known.
    """
    if new is None or target is None or not (new.many_rows and new.rows and target.rows):
        return new
    is_cell = new.columns is None and new.ancestry.column in target.ancestry.origin
    if target.axis or new.ancestry.role or not is_cell or not 1 < len(new.rows) < len(target.rows):
        return new
    # Neighbours that fill a gap come in order.
    if (np.diff(new.rows.ids) < 0).mean() < 0.2:
        return new
    gaps = target.rows.take(key).set if key is not None else NO_ROWS
    return new if new.rows.set.within(gaps) else statistic(new, site, "a random draw")


def part_of(lineage: Lineage, truth: Lineage | None = None) -> Part:
    predictor = lineage.ancestry.predictor
    truth = truth or (predictor.truth if predictor else None)
    rows = lineage.rows if lineage.rows is not None else lineage.over
    if rows is None and truth is not None:
        rows = truth.rows
    elif rows is not None and truth is not None and parallel.are_later_clicks(truth, rows):
        lineage, rows = parallel.beside(lineage, truth.rows), truth.rows
    return Part(rows, merged(lineage.learned, RUN.given), predictor, truth)


def as_predicted(lineage: Lineage) -> Lineage:
    """Outputs that were mixed with their inputs pass for errors, until they meet the labels."""
    return lineage.bare(ancestry=lineage.ancestry._replace(role=PREDICTION), over=lineage.over)


def scored(score: Score) -> Lineage:
    return Lineage(Ancestry(scores=(RUN.ledger.compute(score),)))


def hand_written(errors: Lineage, site: Site, result: Any = None) -> Lineage:
    score = Score(RUN.place(site), HAND_WRITTEN, [part_of(errors)])
    score.loose, score.value = True, number_of(result)
    return scored(score)


def unchecked(site: Site, learned: Learned, value: float | None = None) -> Lineage:
    """A number that may be a score, made in a way that we could not follow."""
    score = Score(RUN.place(site), UNKNOWN, [Part(None, learned, None, None)])
    score.value = value
    return Lineage(Ancestry(learned, scores=(score,)))


def summarised(ancestry: Ancestry, *, pool: bool) -> Lineage:
    """The mean, sum or spread of some scores."""
    scores = pooled(ancestry.scores) if pool else ancestry.scores
    return Lineage(Ancestry(decisions_in(ancestry.learned), scores=scores))


def _is_mean_of_all(scores: Sequence[Score], result: Any) -> bool:
    """A column cut from a table of scores has the lineage of the whole table.

    Before training scores are held against a mean, its value must show that they are in it.
    """
    number = number_of(result)
    values = [score.value for score in scores if score.value is not None and not score.loose]
    if shape_of(result) or number is None or len(values) < len(scores):
        return not shape_of(result)
    if any(math.isclose(number, sum(values) / n, rel_tol=1e-6) for n in (1, len(values))):
        return True
    return len({bool(peek(score).trained) for score in scores}) == 1


def reduced(lineage: Lineage, site: Site, name: str, result: Any) -> Lineage:
    """`lineage` reduced over its rows, or over everything where it has none."""
    if lineage.ancestry.scores:
        return summarised(lineage.ancestry, pool=_is_mean_of_all(lineage.ancestry.scores, result))
    has_no_rows = lineage.rows is None and lineage.over is None
    if lineage.axis == ONE_ROW or (has_no_rows and lineage.ancestry.role != ERROR):
        return lineage.bare()
    if lineage.ancestry.column is MISSING:
        return Lineage()
    if lineage.ancestry.role == ERROR:
        summary = hand_written(lineage, site, result)
        summary.ancestry.scores[0].by_group = name.startswith("groupby")
        return summary
    if lineage.ancestry.role == PREDICTION and name in ("max", "amax", "min", "amin"):
        # Subtracting the largest logit is how a softmax is kept finite.
        return Lineage(
            Ancestry(spread(lineage.learned, lineage.rows), predictor=lineage.ancestry.predictor)
        )
    if lineage.rows is None and lineage.ancestry.predictor:
        return lineage
    return statistic(lineage, site, f"{name}()")


def as_parameter(lineage: Lineage, site: Site) -> Learned:
    """A score that weighs or shifts some rows has learned from the rows that it scored."""
    learned = decisions_in(lineage.learned)
    for score in pooled(lineage.ancestry.scores):
        influence = Influence("statistic", score.place, "a figure", score.rows)
        key = ("figure", score.place, influence.rows)
        influence = _interned.setdefault(key, influence)
        influence.supervised = True
        learned = merged(learned, {influence: None})
    return learned


def are_weights(ancestry: Ancestry) -> bool:
    """It was made of a network's parameters alone."""
    passes = ancestry.predictor.passes if ancestry.predictor and not ancestry.origin else ()
    return bool(passes) and all(run.is_bare for run in passes)


def is_from_a_model(lineage: Lineage) -> bool:
    """Outputs that were stored beside their labels, or averaged, may pass for plain data."""
    return any(each.kind == "fit" for each in lineage.learned)


def has_fit(lineage: Lineage) -> bool:
    return lineage.rows is None and is_from_a_model(lineage)
