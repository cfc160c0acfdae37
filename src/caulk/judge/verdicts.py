"""A verdict for each reported score. It is reached by elimination, with clean last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from caulk.judge.audits import failed_audits, further_signs
from caulk.judge.sweeps import with_doubts
from caulk.record.rows import RowSet
from caulk.record.schema import (
    Audit,
    Choice,
    Fit,
    Hit,
    Influence,
    Place,
    Record,
    Resampling,
    Score,
    Sign,
    Statistic,
    Subject,
    Unknown,
)

Verdict = Literal["clean", "leaked", "training", "superseded", "unchecked"]

_LATEST_PER_LINE = 32
"""So many of a line's scores are enough to find an excuse, and keep the search linear."""


@dataclass(eq=False)
class Judged:
    """One reported score, and what there is against it."""

    score: Score
    blinded_by: Unknown | None = None
    """An earlier loss, after which no lineage can be trusted, for the score or against it."""
    leaks: list[Hit] = field(default_factory=list)
    """The influences that nothing excuses."""
    minor: set[Influence] = field(default_factory=set)
    """Those of them for which the run also shows what a reader needs in the score's place."""
    failed: Sequence[Audit] = ()
    signs: Sequence[Sign] = ()
    """What the data itself shows, where the code has not already explained it."""
    superseded_by: Sequence[Judged] = ()
    """The later scores that test what its rows chose or shaped, the latest first."""
    depends_on: Judged | None = None
    """An unchecked score that may supersede this one."""
    reuses_model: bool = False
    stands_for_test: bool = False
    """Its rows were set apart as test rows would be, and the run has no others."""
    is_progress: bool = False
    """It is on all the training rows, of which the training had yet to reach some."""

    @property
    def _has_both(self) -> bool:
        # Without a fit, it is the loss of a first step, of which other ranks have the rest.
        score = self.score
        return bool(score.trained and score.untouched and score.fits) and not self.is_progress

    @property
    def is_mixed(self) -> bool:
        """Partly on training rows, or on training rows that pass for held-out ones."""
        score = self.score
        if not self._has_both:
            is_offered = self.reuses_model or self.stands_for_test or score.folds_are_held_out
            return is_offered and bool(score.trained)
        # A hand-written training loop meets each batch just before it learns from it.
        return not (score.by_hand and score.pooled) and not score.by_group

    @property
    def is_unsorted(self) -> bool:
        """Its groups may or may not keep the training rows apart from the others."""
        return self.score.by_group and self._has_both

    @property
    def is_training(self) -> bool:
        return bool(self.score.trained) and not self.is_mixed and not self.is_unsorted

    @property
    def is_followed(self) -> bool:
        """Its rows and its model are known, and nothing in its history was lost."""
        score = self.score
        is_known = bool(score.rows) and score.has_model and not self.is_unsorted
        return is_known and not (score.lost or self.blinded_by)

    @property
    def verdict(self) -> Verdict:
        if self.blinded_by:
            return "unchecked"
        if self.is_training:
            return "training"
        is_prepared = any(sign.severity == "error" for sign in self.signs)
        if self.is_mixed or self.leaks or self.failed or is_prepared:
            return "leaked"
        if self.superseded_by and not self.depends_on:
            return "superseded"
        return "clean" if self.is_followed and not self.depends_on else "unchecked"


def descends_from(score: Score, influence: Influence) -> bool:
    if influence in score.chosen_by or influence in score.history:
        return True
    # A long loop's influences are joined, and a model passes a fit on as preprocessing.
    return any(
        other.place == influence.place and influence.rows.within(other.rows)
        for other in score.history
    )


def _is_same_kind_of_model(later: Score, earlier: Score) -> bool:
    """It has the same training rows, and its settings may have been retyped."""
    return any(
        mine.influence.what == theirs.influence.what and mine.influence.rows & theirs.influence.rows
        for mine in later.fits
        for theirs in earlier.fits
    )


def _comes_after(later: Judged, score: Score) -> bool:
    is_later = max(later.score.time, later.score.chosen_at) > score.time
    return is_later and later.score is not score and not later.is_training


def _excuses(later: Score, score: Score, influence: Influence) -> bool:
    """Whether `later` is the test that makes a validation of `score`."""
    against = (*later.lost, *(hit.influence for hit in later.hits))
    if any(each.place == influence.place and each.rows & influence.rows for each in against):
        return False
    if descends_from(later, influence):
        return True
    if not isinstance(influence, Choice) or later.cross_validated or later.rows & influence.rows:
        return False
    if max(later.time, later.chosen_at) < influence.time:
        return False
    return score.cross_validated or _is_same_kind_of_model(later, score)


def _is_minor(score: Score, influence: Influence, others: Sequence[Judged]) -> bool:
    if score.cross_validated:
        holdouts = (o.score for o in others if o.is_followed and not o.score.cross_validated)
        if any(not (other.trained or other.rows & influence.rows) for other in holdouts):
            return True
    if not isinstance(influence, Choice) or influence not in score.chosen_by:
        return False
    if score.plotted:
        # A plot shows the rivals too, but a log of steered training has nothing in its place.
        return influence.subject is not Subject.TRAINING
    # The best of several splits, beside their mean, describes their spread.
    means = (o.score for o in others if o.score.pooled and not o.score.chosen_by)
    # A winner that is itself a mean over the splits is the best epoch or setting.
    is_one_split = not influence.same_rows and not (score.pooled and score.rows == influence.rows)
    return is_one_split and any(mean.place in influence.among for mean in means)


def _weigh(judged: Judged, latest_first: Sequence[Judged]) -> None:
    score = judged.score
    later = [other for other in latest_first if _comes_after(other, score)]
    for hit in score.hits:
        excusing = [other for other in later if _excuses(other.score, score, hit.influence)]
        if tests := [other for other in excusing if other.is_followed]:
            of_the_others = set(judged.superseded_by)
            judged.superseded_by = [test for test in tests if test in of_the_others] or tests
        elif excusing:
            judged.depends_on = excusing[0]
        else:
            judged.leaks.append(hit)
            if _is_minor(score, hit.influence, latest_first):
                judged.minor.add(hit.influence)
    if not judged.is_followed and not judged.superseded_by:
        followed = (other for other in later if other.is_followed)
        judged.superseded_by = [o for o in followed if _tests_the_outcome(o.score, score)]
    # A validation score is audited by way of the test score that supersedes it.
    if judged.leaks or not judged.superseded_by:
        judged.failed = failed_audits(score)
        # Copies and labels among the training rows would pass for groups and giveaways.
        has_copies = any(isinstance(hit.influence, Resampling) for hit in judged.leaks)
        has_labels = any(isinstance(h.influence, Statistic) and h.used_labels for h in judged.leaks)
        if not (judged.is_mixed or has_copies or has_labels):
            judged.signs = further_signs(score)


def _tests_the_outcome(later: Score, score: Score) -> bool:
    """Whatever went on unseen with the rows of `score`, `later` tests what came of it."""
    if any(step.rows and _excuses(later, score, step) for step in score.lost):
        return True
    choices = (each for each in later.history if isinstance(each, Choice))
    return any(score.place in c.among and not c.rows & later.rows for c in choices)


def _trainings(score: Score) -> list[Fit]:
    return [hit.influence for hit in score.fits if isinstance(hit.influence, Fit)]


def _find_reuse(scores: Sequence[Judged]) -> None:
    """A model that is not reset between folds: one line scores new rows, then rows it has seen."""
    for judged in scores:
        score = judged.score
        if not judged.is_training or score.by_hand or not any(hit.rows for hit in score.fits):
            continue
        for earlier in (each.score for each in scores if each.score.time < score.time):
            if earlier.place == score.place and not (earlier.trained or earlier.rows & score.rows):
                began = {fit.began for fit in _trainings(earlier)}
                if len(began) < len(_trainings(earlier)):
                    # The model was learning all the while, so that was a running training score.
                    continue
                if any(fit.began in began and earlier.rows & fit.rows for fit in _trainings(score)):
                    judged.reuses_model = True


def _find_progress(scores: Sequence[Judged]) -> None:
    """A score on a pool of rows, from which the training draws its batches.

    Either other rows are held out, or one line scores the pool again and more of it has been drawn.
    """
    lines: dict[object, list[Judged]] = {}
    held_out = {
        fit.began: each.score.rows
        for each in scores
        if not each.score.trained
        for fit in _trainings(each.score)
        if fit.began != fit.time
    }
    for judged in scores:
        score = judged.score
        learned_from = RowSet.union(fit.rows for fit in _trainings(score))
        if score.trained and not score.pooled and learned_from.within(score.rows):
            lines.setdefault((score.place, score.rows), []).append(judged)
            tests = [held_out[fit.began] for fit in _trainings(score) if fit.began in held_out]
            judged.is_progress = bool(tests) and not RowSet.union(tests) & score.rows
    for first, *later in lines.values():
        if later and first.score.trained.size < later[-1].score.trained.size:
            for judged in (first, *later):
                judged.is_progress = True


def _find_false_tests(scores: Sequence[Judged]) -> None:
    """With no held-out score, one on a fixed part of the training rows passes for the test."""
    if not all(judged.is_training for judged in scores):
        return
    rows: dict[Place, set[RowSet]] = {}
    for judged in scores:
        rows.setdefault(judged.score.place, set()).add(judged.score.rows)
    for judged in scores:
        score = judged.score
        fits = [hit.influence for hit in score.fits if hit.rows and isinstance(hit.influence, Fit)]
        is_part = 0 < 2 * score.rows.size <= RowSet.union(fit.rows for fit in fits).size
        is_fixed = len(rows[score.place]) == 1 and not score.cross_validated
        judged.stands_for_test = is_part and is_fixed


def judge(record: Record) -> list[Judged]:
    """The scores in the order in which they were computed."""
    scores = [
        Judged(score, next((step for step in record.lost if step.time < score.time), None))
        for score in sorted(with_doubts(record), key=lambda score: (score.time, score.chosen_at))
    ]
    _find_progress(scores)
    _find_reuse(scores)
    _find_false_tests(scores)
    lines: dict[object, list[Judged]] = {}
    for judged in scores:
        lines.setdefault(judged.score.place, []).append(judged)
    latest = {judged for line in lines.values() for judged in line[-_LATEST_PER_LINE:]}
    latest_first = [judged for judged in reversed(scores) if judged in latest]
    for judged in scores:
        if not (judged.is_training or judged.blinded_by):
            _weigh(judged, latest_first)
    return scores
