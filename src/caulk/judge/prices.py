"""The honest score, where the run itself has what it takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from caulk.judge.verdicts import Judged
from caulk.record import schema
from caulk.record.schema import Estimate

Method = Literal["untouched-rows", "corrected-choice", "mean-of-splits", "replay", "patch"]

FEWEST_ROWS = 20
RERUN = "only a rerun can measure it: use caulk fix"
HOW: dict[Method, str] = {
    "untouched-rows": "on the untouched rows alone",
    "corrected-choice": "choosing on some rows and scoring on the others",
    "mean-of-splits": "the mean over all the splits",
    "replay": "rerun without the leak",
    "patch": "rerun with the patch",
}


def number(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 1.5 and abs(value) >= 0.01 else f"{value:.4g}"


@dataclass(frozen=True)
class Honest:
    """What a score would be without its leaks. The interval covers the sampling of its rows."""

    value: float
    low: float | None
    high: float | None
    method: Method

    @classmethod
    def of(cls, estimate: Estimate, method: Method) -> Honest:
        return cls(estimate.value, estimate.low, estimate.high, method)

    def covers(self, value: float) -> bool:
        if self.low is None or self.high is None:
            return value == self.value
        return self.low <= value <= self.high

    def beside(self, reported: float) -> str:
        text = f"reported {number(reported)}, honest about {number(self.value)}"
        if self.low is not None and self.high is not None:
            text += f" ({number(self.low)} to {number(self.high)})"
        return text + ": no measurable effect" * self.covers(reported)

    def to_dict(self) -> dict[str, Any]:
        return {"value": self.value, "low": self.low, "high": self.high, "method": self.method}


def are_exact_copies(audit: schema.Audit) -> bool:
    """Only these are known row by row, and so can be left out of a score."""
    return isinstance(audit, schema.EqualRows) and not audit.near


def has_doubts(judged: Judged) -> bool:
    return any(sign.severity != "note" for sign in judged.signs)


def without_rerun(judged: Judged) -> Honest | str:
    """The price, or why there is none."""
    score, estimates = judged.score, judged.score.estimates
    if judged.verdict != "leaked" and not has_doubts(judged):
        return f"the score is {judged.verdict}, so there is no leak to price"
    if score.value is None:
        return "the score is not a single number"
    if not judged.is_followed:
        return "caulk could not follow every step that led to it, so it may have other leaks"
    causes = [hit.influence for hit in judged.leaks]
    has_others = not all(map(are_exact_copies, judged.failed))
    if has_others or has_doubts(judged) or score.copied:
        return RERUN
    choices = [each for each in causes if isinstance(each, schema.Choice)]
    if len(choices) == len(causes) and not (judged.failed or judged.is_mixed):
        if choices and estimates.corrected:
            are_splits = not all(each.same_rows for each in choices)
            return Honest.of(
                estimates.corrected, "mean-of-splits" if are_splits else "corrected-choice"
            )
    # A step that learned from some of the rows may have picked them by their labels.
    is_by_position = all(
        isinstance(hit.influence, schema.Choice) or hit.rows.within(score.trained)
        for hit in judged.leaks
    )
    rest = estimates.untouched
    if rest and is_by_position and rest.rows >= FEWEST_ROWS and not rest.is_skewed:
        return Honest.of(rest, "untouched-rows")
    return RERUN
