"""How the folds or batches of a score stand to the training."""

from __future__ import annotations

from collections.abc import Sequence

from caulk.lineage.influences import Influence, Unknown
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place
from caulk.lineage.values import EMPTY, Evaluation, Part, Predictor, Score, Tally, last_of_each_line
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Reason

HAND_WRITTEN = "hand-written"
_MOST_PENDING = 64
_MOST_ADDED = 20_000


class Meeting(Influence):
    """Predictions picked or weighed labels, or the reverse. A number made of that is a score."""

    def __init__(self, place: Place, part: Part) -> None:
        super().__init__("meeting", place, "", NO_ROWS)
        self.part = part


def _hand_written_fits(part: Part, scored: RowSet) -> list[Influence]:
    """The statistics that are the model, where no library fitted one."""
    label = part.truth.ancestry.column if part.truth else None
    statistics = [i for i in part.learned if i.kind == "statistic" and not _is_accepted(i, part)]
    # The mean label is a model too, unless it was taken over the scored rows and more.
    from_labels = [
        i
        for i in statistics
        if label in i.uses and (i.joint or (len(i.uses) == 1 and not scored.within(i.rows)))
    ]
    return from_labels + [i for i in statistics if i not in from_labels and i.rows.within(scored)]


def _only_looks_back(part: Part, influence: Influence) -> bool:
    """Inputs that reach back into the training period are how forecasting works."""
    truth = part.truth.rows if part.truth else None
    if part.rows is None or truth is part.rows or influence.windows:
        return False
    if influence.kind not in ("statistic", "preprocessing") or (
        truth and truth.set & influence.rows
    ):
        return False
    is_few = 2 * (part.rows.set & influence.rows).size < max(part.rows.set.size, 5)
    return bool((part.rows.windows and is_few) or (truth and truth.set & part.rows.set))


def _first_row(part: Part) -> Part:
    """All that the audits need of a part. Its row ids, kept for every epoch, would fill memory."""
    assert part.rows is not None
    truth, predictor = part.truth, part.predictor
    labels = truth.rows if truth else None
    if predictor is not None:
        # Features say something of the label only where both are of the same row.
        lines_up = labels is not None and (part.rows.windows or part.rows.same(labels))
        predictor = Predictor(predictor.version, predictor.features if lines_up else {})
    if truth is not None:
        truth = truth.bare(rows=labels.take(0) if labels is not None and len(labels) else None)
    return Part(part.rows.take(0), {}, predictor, truth)


def _works_row_by_row(step: Unknown, part: Part, training: RowSet) -> bool:
    """It was given scored features, and neither their labels nor training rows beside them."""
    truth = part.truth
    if not step.per_row or step.rows & training:
        return False
    # The first passes of a long loop were traced, and have shown what it does with the labels.
    is_loop = step.reason is Reason.LIMIT
    return is_loop or not (truth is None or _has_labels(step, part) or step in truth.learned)


def _has_labels(influence: Influence, part: Part) -> bool:
    return part.truth is not None and part.truth.ancestry.column in influence.uses


def _is_accepted(influence: Influence, part: Part) -> bool:
    if influence.passed is not None and part.rows and part.rows.set.within(influence.passed):
        return True
    if not influence.needs_labels:
        return False
    # It may have been the way in which the label itself was looked up or given its codes.
    if part.truth is None or influence in part.truth.learned or not _has_labels(influence, part):
        return True
    if (timeline := influence.timeline) is None or part.rows is None:
        return False
    # Where the first rows are held out, those are the newest.
    return bool((timeline.positions(part.rows.set) < len(timeline) / 2).all())


def _may_be_misplaced(influence: Influence, steps: Sequence[Unknown]) -> bool:
    """An unknown step may have moved the rows, so that the scored ones are not those we think."""
    return any(step.rows - influence.rows for step in steps)


def tally_of(part: Part) -> Tally:
    steps = [influence for influence in part.learned if isinstance(influence, Unknown)]
    if part.rows is None or not part.learned:
        rows = part.rows.set if part.rows is not None else NO_ROWS
        history = frozenset(part.learned)
        return Tally(untouched=rows, descends=history, lost=last_of_each_line(steps), blind=True)
    scored, learned = part.rows.set, part.learned
    predictors = [influence for influence in learned if influence.kind == "fit"]
    by_hand = not predictors
    predictors = predictors or _hand_written_fits(part, scored)
    # What an unknown library made of other rows is the model, where there is no other.
    predictors = predictors or [step for step in steps if step.rows and not step.rows & scored]
    fits = dict.fromkeys(predictors, NO_ROWS)
    training = RowSet.union(fit.rows for fit in fits)
    moving = [
        step for step in steps if step.keeps_order and step.rows & scored and step.rows - scored
    ]
    hits: dict[Influence, RowSet] = {}
    lost, assumed = [], []
    for influence, reached in learned.items():
        hit = (scored if reached is None else scored & reached) & influence.rows
        if isinstance(influence, Unknown):
            if hit and _works_row_by_row(influence, part, training):
                assumed.append(influence)
            elif hit or not (influence.bounded or influence.copy_of & (scored | training)):
                lost.append(influence)
        elif influence.of_errors or _is_accepted(influence, part):
            continue
        elif hit and _may_be_misplaced(influence, moving):
            lost += moving
        elif influence in fits:
            fits[influence] = hit
        elif influence.kind == "resample" and not influence.rows & training:
            continue
        elif hit and not _only_looks_back(part, influence):
            hits[influence] = hit
    if part.truth and part.truth.rows is not None and not part.truth.rows.set & scored:
        # Labels that were loaded apart from their features have row ids of their own.
        for influence in part.truth.learned:
            if influence.kind == "preprocessing" and (hit := part.truth.rows.set & influence.rows):
                hits.setdefault(influence, hit)
    has_weights = any(step.reason is Reason.UNSEEN_MODEL for step in steps)
    trained = RowSet.union(fits.values())
    offers = (f.offered for f in fits if not f.by_slices or 2 * scored.size > f.offered.size)
    is_offered = scored.within(RowSet.union(offers))
    if trained and (is_offered or any(fit.drawn_from == scored for fit in fits)):
        trained = scored
    untouched = scored - trained
    copies = part.rows.copies
    if trained and copies and (seen := RowSet.union(fit.copies for fit in fits)) & copies.block:
        # Every row may have a copy in training, though the scored copies were held out.
        untouched |= RowSet.of(part.rows.ids[copies.rows.positions(copies.rows.set - seen)])
    return Tally(
        trained,
        untouched,
        fits,
        hits,
        frozenset(learned),
        last_of_each_line(lost),
        last_of_each_line(assumed),
        not (fits or has_weights) and all(influence.kind != "statistic" for influence in learned),
        part.rows.picked,
        next((fit.copied for fit, hit in fits.items() if hit and fit.copied), None),
        (Evaluation(_first_row(part), untouched, tuple(fits)),) if untouched else (),
        by_hand,
        part.rows.split or part.rows.picked,
        part.rows.is_only_part,
    )


def _settled(parts: Sequence[Part]) -> Tally:
    """Judge parts, taking the batches of one model together."""
    total = EMPTY
    groups: dict[frozenset[object] | None, list[Part]] = {}
    for part in parts:
        if part.rows is None:
            total = total.plus(tally_of(part))
        else:
            key: frozenset[object] | None = (
                None if part.trained_on else frozenset(part.learned.items())
            )
            groups.setdefault(key, []).append(part)
    for key, group in groups.items():
        last = group[-1]
        rows = Rows.concatenate([part.rows for part in group if part.rows is not None])
        if key is None:
            fits = {fit: NO_ROWS for fit in last.learned if fit.kind == "fit"}
            total = total.plus(Tally(rows.set, fits=fits, picked=rows.picked))
            continue
        truths = [p.truth.rows for p in group if p.truth and p.truth.rows is not None]
        if last.truth and len(truths) == len(group) > 1:
            last = last._replace(truth=last.truth.bare(rows=Rows.concatenate(truths)))
        total = total.plus(tally_of(last._replace(rows=rows)))
    return total


def peek(score: Score) -> Tally:
    return score.settled.plus(_settled(score.pending))


def settle(score: Score) -> Tally:
    """Judge its parts for good. No `backward` can claim them after this."""
    if score.pending:
        score.settled, score.pending, score.passes = peek(score), (), ()
    return score.settled


def added(one: Score, other: Score) -> Score:
    """The sum or mean of two executions of one line."""
    total = one.but(pooled=True, time=max(one.time, other.time), passes=())
    total.settled = one.settled.plus(other.settled)
    total.pending = one.pending + other.pending
    if len(total.pending) > _MOST_PENDING:
        older, total.pending = total.pending[:-8], total.pending[-8:]
        total.settled = total.settled.plus(_settled(older))
    if other.version != one.last_version:
        total.version, total.last_version = hash((one.version, other.version)), other.version
    total.weight = one.weight + other.weight
    is_kept = one.outcome and other.outcome and total.weight <= _MOST_ADDED
    total.value, total.outcome = None, (one.outcome, other.outcome) if is_kept else None
    total.estimates = None
    if one.value is not None and other.value is not None:
        total.value = (one.value * one.weight + other.value * other.weight) / total.weight
    total.models = other.models
    if other.chosen_by:
        total.chosen_by = tuple(dict.fromkeys(one.chosen_by + other.chosen_by))[-64:]
    if total.chosen_by:
        total.chosen_rows = {
            choice: RowSet.union(
                each.chosen_rows.get(choice) or each.rows
                for each in (one, other)
                if choice in each.chosen_by
            )
            for choice in total.chosen_by
        }
    return total


def pooled(scores: Sequence[Score]) -> tuple[Score, ...]:
    """One score for each line. Those of different lines, such as a gap's two, stay apart."""
    lines: dict[Place, Score] = {}
    for score in scores:
        earlier = lines.get(score.place)
        lines[score.place] = score if earlier is None else added(earlier, score)
    return tuple(lines.values())
