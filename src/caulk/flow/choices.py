"""Picking by rank or by key: `max`, `argmax`, sorts and subscripts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from caulk.flow import reducing
from caulk.flow.assembly import overlap
from caulk.flow.containers import picked
from caulk.flow.kinds import number_of, shape_of
from caulk.flow.session import RUN
from caulk.lineage.decisions import are_rivals, choice, decided, decisions_in
from caulk.lineage.influences import NOTHING, Influence, Learned, merge_all, merged, only, upstream
from caulk.lineage.sites import Site
from caulk.lineage.values import ERROR, PREDICTION, Ancestry, Lineage, learning


def ranking(keys: Lineage | None, site: Site) -> Influence | None:
    """What an item learns by being picked for its rank among `keys`."""
    if keys is None:
        return None
    if keys.ancestry.scores:
        return (
            choice(RUN.place(site), keys.ancestry.scores)
            if are_rivals(keys.ancestry.scores)
            else None
        )
    if keys.rows is None:
        learners = only(keys.learned, ("statistic", "preprocessing", "fit"))
        return max(learners, key=lambda influence: influence.time, default=None)
    return None


def winner(keys: Lineage | None, site: Site) -> Learned:
    """The influences on the position or the item that `keys` single out."""
    if keys is None:
        return NOTHING
    rank = ranking(keys, site)
    earlier = decisions_in(keys.learned) if keys.ancestry.scores else keys.learned
    return merge_all([earlier, {rank: None} if rank else NOTHING])


def extreme(lineage: Lineage, site: Site, name: str, result: Any) -> Lineage | None:
    """The largest or smallest value itself."""
    scores = lineage.ancestry.scores
    if not scores:
        return reducing.reduced(lineage, site, name, result)
    best = picked(lineage, result)
    # The best fold of a cross-validation describes the spread; nothing was chosen.
    if len(scores) > 1 and not overlap([score.rows for score in scores[:8]]):
        return best
    # The peak of a curve is a metric of its own, such as the Kolmogorov-Smirnov statistic.
    if not are_rivals(scores) or scores[0].candidates == "threshold":
        return best
    decision = choice(RUN.place(site), scores)
    decision.best = number = number_of(result)
    if len(best.ancestry.scores) == 1 and scores[0].candidates and number is not None:
        best = Lineage(best.ancestry._replace(scores=(best.ancestry.scores[0].but(value=number),)))
    return decided(best, {decision: None})


def position_of(lineage: Lineage, site: Site, name: str, result: Any) -> Lineage | None:
    """The place of the largest or smallest value, over all rows."""
    if lineage.many_rows and not lineage.ancestry.scores:
        if lineage.rows is not None and len(lineage.rows) == 1:
            return lineage.bare(axis=-1)
        if lineage.ancestry.role == ERROR:
            return None
        return reducing.statistic(lineage, site, f"{name}()")
    if lineage.rows is not None and not lineage.ancestry.scores:
        return lineage.bare()
    return learning(winner(lineage, site))


def ordered(lineage: Lineage, keys: Lineage | None, site: Site) -> Lineage:
    """`lineage`, sorted by `keys`. A sorted table that is shown whole is no choice."""
    rank = ranking(keys, site)
    return (
        lineage.mapped(lambda ancestry: ancestry._replace(order=rank))
        if rank or lineage.ancestry.order
        else lineage
    )


def top(lineage: Lineage | None, order: Influence | None) -> Lineage | None:
    """`lineage`, picked from the head or the tail of a ranking."""
    if order is None or lineage is None:
        return decided(lineage, {order: None} if order else NOTHING)
    return decided(lineage.mapped(lambda ancestry: ancestry._replace(order=None)), {order: None})


def by_key(keys: Iterable[Lineage | None], site: Site, *, columns: bool) -> Learned:
    """What passes from a subscript's keys to the values that they pick.

    Picking columns by a statistic passes its influence on. Picking rows by one does not: that is
    how data is split at a date.
    """
    found = []
    for key in keys:
        if key is None:
            continue
        if key.ancestry.scores:
            # A mask on a curve, as in `thresholds[recall > 0.9]`, picks among its candidates.
            on_curve = columns and key.ancestry.scores[0].candidates
            found.append(winner(key, site) if on_curve else decisions_in(key.learned))
        elif key.rows is None or not key.many_rows:
            found.append(key.learned if columns and key.rows is None else decisions_in(key.learned))
        elif not key.ancestry.role:
            found.append(key.learned if columns else only(key.learned, ("unknown",)))
    return merge_all(found)


def length_of(lineage: Lineage | None) -> Lineage | None:
    """A history of scores that was cut short is as long as the number of rounds that was chosen."""
    if lineage is None or not any(score.candidates for score in lineage.ancestry.scores[:1]):
        return None
    return learning(decisions_in(lineage.learned))


def positions(keys: Lineage) -> Lineage:
    """Positions that `keys` rank or mask. They only pick rows, unless they are a model's picks."""
    if keys.ancestry.role != PREDICTION:
        return Lineage()
    ancestry = Ancestry(keys.learned, PREDICTION, predictor=keys.ancestry.predictor)
    return Lineage(ancestry, over=keys.rows)


def counted(selection: Lineage, keys: Iterable[Lineage | None]) -> Lineage:
    """Rows that were picked for being right, or wrong: their number is a score."""
    errors = next(
        (k.counted or k for k in keys if k and (k.counted or k.ancestry.role == ERROR)), None
    )
    return selection if errors is selection.counted else selection.but(counted=errors)


def looked_up(table: Lineage | None, key: Lineage, result: Any) -> Lineage:
    """`table[key]`, where `key` has the rows: a recoding of each of them."""
    learned = NOTHING if table is None else table.learned
    ancestry: Ancestry = key.ancestry.plus(learned)
    if table is not None and not ancestry.predictor and any(each.joint for each in learned):
        ancestry = ancestry._replace(predictor=table.ancestry.predictor)
    if table is not None and (predictor := table.ancestry.predictor) and predictor.passes:
        # Embeddings, of which each row of the key picks one.
        learned = merged(upstream(key.learned), learned)
        RUN.predicted(
            found := key.bare(ancestry=Ancestry(learned, PREDICTION, predictor=predictor))
        )
        return found
    same_shape = key.columns is not None and shape_of(result)[-1:] == (len(key.columns),)
    return key.plus(learned) if same_shape else key.bare(ancestry=ancestry)
