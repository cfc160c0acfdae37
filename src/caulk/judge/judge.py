"""A verdict for each reported score."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

from caulk.flow.events import POSSIBLE_STOP, STOPPING_POINT
from caulk.lineage.decisions import Decision
from caulk.lineage.influences import Influence
from caulk.lineage.ledger import Ledger, Shown
from caulk.lineage.rows import RowSet
from caulk.lineage.scores import Tally

Verdict = Literal["clean", "leaked", "training", "superseded", "unchecked"]


class Case:
    """One reported score, and what there is against it."""

    def __init__(self, shown: Shown) -> None:
        self.shown = shown
        self.score = shown.score
        self.tally: Tally = shown.score.tally
        self.causes: dict[Influence, RowSet] = {}
        """The influences that nothing excuses, each with the scored rows that it learned from."""
        self.minor: set[Influence] = set()
        self.superseded_by: Case | None = None
        self.doubt: Influence | None = None
        self.reused: Case | None = None
        self.audit_failed = False
        self.is_progress = False
        """It is on all the training rows, of which the training had yet to reach some."""

    @functools.cached_property
    def rows(self) -> RowSet:
        return self.tally.rows

    @property
    def is_mixed(self) -> bool:
        """Partly on training rows, or an average of training and held-out folds."""
        tally = self.tally
        if self.is_progress or not (tally.trained and tally.untouched):
            return self.reused is not None
        # A hand-written training loop meets each batch just before it learns from it.
        return not (tally.by_hand and self.score.pooled) and not self.score.by_group

    @property
    def is_training(self) -> bool:
        return bool(self.tally.trained) and not self.is_mixed and not self.is_unsorted

    @property
    def is_unsorted(self) -> bool:
        """Its groups may or may not keep the training rows apart from the others."""
        return self.score.by_group and bool(self.tally.trained and self.tally.untouched)

    @property
    def is_unchecked(self) -> bool:
        return bool(self.tally.lost or self.tally.blind or self.doubt or self.is_unsorted)

    @property
    def verdict(self) -> Verdict:
        if self.is_training:
            return "training"
        if self.is_mixed or self.causes or self.audit_failed:
            return "leaked"
        if self.is_unchecked:
            return "unchecked"
        return "superseded" if self.superseded_by else "clean"

    @functools.cached_property
    def hits(self) -> dict[Influence, RowSet]:
        found = dict(self.tally.hits)
        for decision in self.score.chosen_by:
            if hit := self.rows & decision.rows:
                found[decision] = hit
        return {i: hit for i, hit in found.items() if not isinstance(i, Decision) or i.is_choice}

    def descends_from(self, influence: Influence) -> bool:
        if influence in self.score.chosen_by or influence in self.tally.descends:
            return True
        # A long loop's influences are joined, and a model passes a fit on as preprocessing.
        return any(
            other.place == influence.place and influence.rows.within(other.rows)
            for other in self.tally.descends
        )

    def continues(self, earlier: Case) -> bool:
        """It is the same kind of model on the same training rows, with its settings retyped."""
        return any(
            mine.what == theirs.what and mine.rows & theirs.rows
            for mine in self.tally.fits
            for theirs in earlier.tally.fits
        )


def _excuses(later: Case, case: Case, influence: Influence) -> bool:
    """Whether `later` is the test that makes a validation of `case`."""
    if later is case or later.is_training or influence in later.hits:
        return False
    if max(later.score.time, later.score.chosen_at) <= case.score.time:
        return False
    if later.descends_from(influence):
        return True
    if influence.kind != "decision" or later.score.cross_validated or later.rows & influence.rows:
        return False
    return case.score.cross_validated or later.continues(case)


def _is_minor(case: Case, influence: Influence, cases: Sequence[Case]) -> bool:
    """The score is tainted, but the run also shows what a reader needs in its place."""
    if case.score.cross_validated:
        holdouts = (
            c for c in cases if not (c.tally.trained or c.is_unchecked or c.score.cross_validated)
        )
        if any(not other.rows & influence.rows for other in holdouts):
            return True
    if not isinstance(influence, Decision) or influence not in case.score.chosen_by:
        return False
    if case.shown.plotted:
        # A plot shows the rivals too, but a log of steered training has nothing in its place.
        return influence.what not in (STOPPING_POINT, "learning rate")
    # The best of several splits, beside their mean, describes their spread.
    means = (c for c in cases if c.score.pooled and not c.score.chosen_by)
    return not influence.same_rows and any(c.score.place in influence.places for c in means)


def _weigh(case: Case, latest_first: Sequence[Case]) -> None:
    for influence, hit in case.hits.items():
        excusing = [later for later in latest_first if _excuses(later, case, influence)]
        judged = next((later for later in excusing if not later.is_unchecked), None)
        if judged:
            case.superseded_by = judged
        elif excusing:
            case.doubt = excusing[0].tally.lost or influence
        elif influence.what == POSSIBLE_STOP:
            case.doubt = influence
        else:
            case.causes[influence] = hit
            if _is_minor(case, influence, latest_first):
                case.minor.add(influence)


def _find_reuse(cases: Sequence[Case]) -> None:
    """A model that is not reset between folds: one line scores new rows, then rows it has seen."""
    for case in cases:
        if not case.is_training or case.tally.by_hand or not any(case.tally.fits.values()):
            continue
        for earlier in cases:
            if earlier.score.place == case.score.place and earlier.score.time < case.score.time:
                roots = {fit.root for fit in earlier.tally.fits}
                same_model = [fit for fit in case.tally.fits if fit.root in roots]
                if not earlier.tally.trained and not earlier.rows & case.rows:
                    if any(earlier.rows & fit.rows for fit in same_model):
                        case.reused = earlier


def _find_progress(cases: Sequence[Case]) -> None:
    """One line scores the same rows again, and each time the model has seen more of them."""
    lines: dict[object, list[Case]] = {}
    for case in cases:
        learned_from = RowSet.union(fit.rows for fit in case.tally.fits)
        if case.tally.trained and not case.score.pooled and learned_from.within(case.rows):
            lines.setdefault((case.score.place, case.rows), []).append(case)
    for first, *later in lines.values():
        if later and first.tally.trained.size < later[-1].tally.trained.size:
            for case in (first, *later):
                case.is_progress = True


def judge(ledger: Ledger) -> list[Case]:
    shown = list(ledger.shown())
    if not shown:
        shown = [Shown(s, s.place.site, False) for line in ledger.computed.values() for s in line]
    cases = sorted(map(Case, shown), key=lambda case: (case.score.time, case.score.chosen_at))
    _find_progress(cases)
    _find_reuse(cases)
    # The latest few of each line are enough to find an excuse, and keep this from being square.
    by_line: dict[object, list[Case]] = {}
    for case in cases:
        by_line.setdefault(case.score.place, []).append(case)
    latest_first = [c for c in reversed(cases) if c in by_line[c.score.place][-32:]]
    for case in cases:
        if not case.is_training:
            _weigh(case, latest_first)
    return cases
