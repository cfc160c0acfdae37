"""Scores, the folds or batches that they are made of, and how those stand to the training."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.lineage.influences import Influence, Learned, Unknown, clock
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import Lineage, Predictor
from caulk.record.rows import NO_ROWS, RowSet

HAND_WRITTEN = "hand-written"
_MOST_PENDING = 64
MOST_EVALUATIONS = 200


class Part(NamedTuple):
    """Predictions for `rows`, compared with `truth`."""

    rows: Rows | None
    learned: Learned
    predictor: Predictor | None
    truth: Lineage | None

    @property
    def trained_on(self) -> bool:
        """The gradient of this very comparison went into the model."""
        return self.predictor is not None and any(run.trained for run in self.predictor.passes)


class Meeting(Influence):
    """Predictions picked or weighed labels, or the reverse. A number made of that is a score."""

    def __init__(self, place: Place, part: Part) -> None:
        super().__init__("meeting", place, "", NO_ROWS)
        self.part = part


class Evaluation(NamedTuple):
    """Held-out rows and the fits that predicted them, kept for the audits of the split."""

    part: Part
    """Cut down to its first row."""
    rows: RowSet
    fits: tuple[Influence, ...]


class Tally(NamedTuple):
    """What is known of some parts, each judged on its own."""

    trained: RowSet = NO_ROWS
    untouched: RowSet = NO_ROWS
    fits: Mapping[Influence, RowSet] = {}
    """The predictors' fits, each with the scored rows that it was trained on."""
    hits: Mapping[Influence, RowSet] = {}
    """The other influences that learned from scored rows and then reached them."""
    descends: frozenset[Influence] = frozenset()
    lost: tuple[Unknown, ...] = ()
    """The unknown steps that may have let the scored rows in."""
    assumed: tuple[Unknown, ...] = ()
    """Those that are taken to have treated each scored row by itself."""
    blind: bool = False
    """A part had no known rows, or no known model."""
    picked: Site | None = None
    copied: Site | None = None
    evaluations: tuple[Evaluation, ...] = ()
    by_hand: bool = False
    split: Site | None = None
    """Where the rows were held out. `picked` may be only the loader that served them."""

    @property
    def rows(self) -> RowSet:
        return self.trained | self.untouched

    def plus(self, other: Tally) -> Tally:
        if self is EMPTY or other is EMPTY:
            return other if self is EMPTY else self
        return Tally(
            self.trained | other.trained,
            self.untouched | other.untouched,
            _united(self.fits, other.fits),
            _united(self.hits, other.hits),
            self.descends | other.descends,
            _distinct(self.lost + other.lost),
            _distinct(self.assumed + other.assumed),
            self.blind or other.blind,
            self.picked or other.picked,
            self.copied or other.copied,
            (self.evaluations + other.evaluations)[:MOST_EVALUATIONS],
            self.by_hand and other.by_hand,
            self.split or other.split,
        )


EMPTY = Tally()


def _distinct(steps: Iterable[Unknown]) -> tuple[Unknown, ...]:
    """The last of each line."""
    return tuple({step.place: step for step in steps}.values())


def _united(
    a: Mapping[Influence, RowSet], b: Mapping[Influence, RowSet]
) -> dict[Influence, RowSet]:
    return {**a, **{key: rows | a.get(key, NO_ROWS) for key, rows in b.items()}}


def _hand_written_fits(part: Part, scored: RowSet) -> list[Influence]:
    """The statistics that are the model, where no library fitted one."""
    label = part.truth.ancestry.column if part.truth else None
    statistics = [i for i in part.learned if i.kind == "statistic"]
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
    if truth is None or part.rows is None or truth is part.rows or influence.windows:
        return False
    if influence.kind not in ("statistic", "preprocessing") or truth.set & influence.rows:
        return False
    return bool(part.rows.windows or truth.set & part.rows.set)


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
    if not step.per_row or truth is None or step.rows & training:
        return False
    return truth.ancestry.column not in step.uses and step not in truth.learned


def _may_be_misplaced(influence: Influence, steps: Sequence[Unknown]) -> bool:
    """An unknown step may have moved the rows, so that the scored ones are not those we think."""
    return any(step.rows - influence.rows for step in steps)


def tally_of(part: Part) -> Tally:
    steps = [influence for influence in part.learned if isinstance(influence, Unknown)]
    if part.rows is None or not part.learned:
        rows = part.rows.set if part.rows is not None else NO_ROWS
        history = frozenset(part.learned)
        return Tally(untouched=rows, descends=history, lost=_distinct(steps), blind=True)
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
            elif hit or not influence.bounded:
                lost.append(influence)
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
    trained = RowSet.union(fits.values())
    is_offered = scored.within(RowSet.union(fit.offered for fit in fits))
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
        _distinct(lost),
        _distinct(assumed),
        not fits and all(influence.kind != "statistic" for influence in learned),
        part.rows.picked,
        next((fit.copied for fit, hit in fits.items() if hit and fit.copied), None),
        (Evaluation(_first_row(part), untouched, tuple(fits)),) if untouched else (),
        by_hand,
        part.rows.split or part.rows.picked,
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


class Score:
    """A figure of merit. Parts wait unjudged, since `backward` may still claim a loss."""

    value: float | None = None
    loose = False
    """Its value is whatever is shown in the end: there is no metric function to ask."""
    weight = 1
    candidates: str | None = None
    rivals: Sequence[float] = ()
    cross_validated = False
    folds_are_held_out = False
    pooled = False
    by_group = False
    """It has a figure for each group of its rows, and we do not know the groups."""
    chosen_by: tuple[Influence, ...] = ()
    chosen_at = 0
    untouched_value: float | None = None

    def __init__(self, place: Place, metric: str, parts: Sequence[Part]) -> None:
        self.place = place
        self.metric = metric
        self.time = clock()
        self._tally = EMPTY
        self._parts = tuple(parts)
        predictors = [part.predictor for part in parts if part.predictor]
        self.version = predictors[0].version if predictors else self.time
        self._last_version = self.version
        self.models = tuple(
            dict.fromkeys(model for predictor in predictors for model in predictor.models)
        )
        self.passes = tuple(run for predictor in predictors for run in predictor.passes)

    def __repr__(self) -> str:
        return f"<{self.metric} {self.value} at {self.place.site}>"

    @property
    def pending(self) -> tuple[Part, ...]:
        return self._parts

    @property
    def rows(self) -> RowSet:
        pending = [part.rows for part in self._parts if part.rows is not None]
        return self._tally.rows | (Rows.concatenate(pending).set if pending else NO_ROWS)

    def peek(self) -> Tally:
        return self._tally.plus(_settled(self._parts))

    @property
    def tally(self) -> Tally:
        if self._parts:
            self._tally, self._parts, self.passes = self.peek(), (), ()
        return self._tally

    def but(self, **changes: Any) -> Score:
        changed = object.__new__(Score)
        changed.__dict__ = {**self.__dict__, **changes}
        return changed

    def chosen(self, decisions: Iterable[Influence]) -> Score:
        new = [decision for decision in decisions if decision not in self.chosen_by]
        if not new:
            return self
        return self.but(chosen_by=(*self.chosen_by, *new)[-16:], chosen_at=clock())

    def plus(self, other: Score) -> Score:
        """The sum or mean of two executions of one line."""
        total = self.but(pooled=True, time=max(self.time, other.time), passes=())
        total._tally = self._tally.plus(other._tally)
        total._parts = self._parts + other._parts
        if len(total._parts) > _MOST_PENDING:
            older, total._parts = total._parts[:-8], total._parts[-8:]
            total._tally = total._tally.plus(_settled(older))
        if other.version != self._last_version:
            total.version, total._last_version = hash((self.version, other.version)), other.version
        total.weight = self.weight + other.weight
        total.value = total.untouched_value = None
        if self.value is not None and other.value is not None:
            total.value = (self.value * self.weight + other.value * other.weight) / total.weight
        total.models = other.models
        if other.chosen_by:
            total.chosen_by = tuple(dict.fromkeys(self.chosen_by + other.chosen_by))[-64:]
        return total


def pooled(scores: Sequence[Score]) -> tuple[Score, ...]:
    """One score for each line. Those of different lines, such as a gap's two, stay apart."""
    lines: dict[Place, Score] = {}
    for score in scores:
        earlier = lines.get(score.place)
        lines[score.place] = score if earlier is None else earlier.plus(score)
    return tuple(lines.values())
