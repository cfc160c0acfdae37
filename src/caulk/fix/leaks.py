"""The leaks of a score, and the change by which a replay avoids each."""

from __future__ import annotations

from dataclasses import dataclass

from caulk.core.findings import Finding
from caulk.fix.runs import Run
from caulk.judge import findings
from caulk.judge.report import columns_of
from caulk.judge.verdicts import Judged
from caulk.record import schema
from caulk.record.replay import Changes, spot_of
from caulk.record.schema import Influence

Key = tuple[object, ...]


@dataclass(frozen=True)
class Leak:
    finding: Finding
    cause: Influence | None
    judged: Judged

    @property
    def key(self) -> Key:
        return findings.line_of(self.finding)

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.finding)

    @property
    def makes_rows(self) -> bool:
        is_copying = isinstance(self.cause, schema.Fit) and self.judged.score.copied
        return bool(is_copying) or isinstance(self.cause, schema.Resampling)

    @property
    def is_target_encoding(self) -> bool:
        cause = self.cause
        is_by_group = isinstance(cause, schema.Statistic) and cause.what.startswith("groupby")
        return is_by_group and any(h.used_labels for h in self.judged.leaks if h.influence == cause)

    @property
    def is_of_windows(self) -> bool:
        return any(place.role == "windows" for place in self.finding.locations)

    @property
    def changes(self) -> Changes | str:
        """Or why no replay can avoid it. Some leaks need no change, only fewer rows."""
        cause, rule, score = self.cause, self.finding.rule, self.judged.score
        if isinstance(cause, schema.Choice):
            return self._of_choice(cause)
        if score.cross_validated and isinstance(cause, schema.Fit | schema.Resampling):
            return "the library trains and scores the folds itself, on all the rows"
        if isinstance(cause, schema.Fit):
            fits = (hit.influence.place for hit in score.fits if hit.rows)
            return Changes(learners=frozenset(map(spot_of, fits)))
        if isinstance(cause, schema.Statistic) and cause.moves_labels:
            return "it copies labels from row to row, and cannot be run on fewer rows"
        if cause is not None:
            names = {cause.what.removesuffix("()"), "fit", "fit_transform"}
            return Changes(frozenset([spot_of(cause.place)]), names=frozenset(names))
        if rule == "duplicate-rows":
            is_exact = "expected_by_chance" in self.finding.evidence
            return (
                Changes()
                if is_exact
                else "the near-copies were only counted, so caulk cannot leave them out"
            )
        if rule in ("shared-group", "train-on-future") and self.columns:
            return Changes(
                split_by=("group" if rule == "shared-group" else "time", self.columns[0])
            )
        if self.is_of_windows:
            return Changes(split_by=("time", None))
        if rule == "label-in-features" or self.columns:
            return Changes(columns=frozenset(self.columns), hides_label=not self.columns)
        return "it happened before the data was loaded"

    def _of_choice(self, choice: schema.Choice) -> Changes | str:
        score = self.judged.score
        if score.estimates.corrected:
            return Changes()
        if choice in score.chosen_by or score.place in choice.among:
            return (
                "it is the best of several scores, and there are no per-row results to correct it "
                "with"
            )
        if not choice.among:
            return Changes(learners=frozenset([spot_of(choice.place)]))
        places = ((spot_of(p), spot_of(p.caller) if p.caller else None) for p in choice.among)
        return Changes(judges=frozenset(places))


def leaks_of(judged: Judged, run: Run) -> list[Leak]:
    if judged.verdict == "training":
        # It may pass for a test score.
        others = (
            *findings.refitted_on_test_rows(run.judged),
            *findings.no_held_out_score(run.judged),
        )
        fit = next((hit.influence for hit in judged.score.fits), None)
        return [Leak(each.finding, fit, judged) for each in others if each.judged is judged]
    found = [
        Leak(each.finding, each.cause, judged)
        for each in findings.leaks([judged], run.record)
        if each.cause or each.finding.severity != "note"
    ]
    # A group's mean label holds each row's own label, and is still one leak: the mean.
    learners = {leak.key for leak in found if isinstance(leak.cause, schema.Statistic)}
    return [leak for leak in found if leak.cause or leak.key not in learners]
