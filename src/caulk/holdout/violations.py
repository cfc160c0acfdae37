"""What can go wrong with held-out data, and how each case is worded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from caulk.core.report import Finding
from caulk.core.rules.learning import RULE_OF

FIT_ON_EVAL = "FIT_ON_EVAL"
DECISION_ON_EVAL = "DECISION_ON_EVAL"
SELECT_ON_EVAL = "SELECT_ON_EVAL"

DROPPED = "mark-dropped"
RULES = tuple(dict.fromkeys(RULE_OF.values()))


class Cause(NamedTuple):
    name: str
    kind: str
    rule: str
    help: str


PREDICTOR = Cause(
    "predictor",
    FIT_ON_EVAL,
    RULE_OF["fit"],
    "fit on the training rows only; to refit on all rows after scoring, call release() first, "
    "and in a cross-validation loop mark each fold with fold()",
)
TRANSFORMER = Cause(
    "transformer",
    FIT_ON_EVAL,
    RULE_OF["preprocessing"],
    "split first, fit the transformer on the training rows only, and call transform() on the "
    "held-out rows",
)
CALIBRATOR = Cause(
    "calibrator",
    FIT_ON_EVAL,
    RULE_OF["decision"],
    "fit the calibrator on validation rows or on out-of-fold predictions, then apply it to the "
    "held-out rows",
)
EARLY_STOPPING = Cause(
    "early-stopping",
    FIT_ON_EVAL,
    RULE_OF["decision"],
    "cut a validation set from the training rows and stop early on that; the held-out rows may be "
    "in an eval set only if it neither stops training nor picks the iteration",
)
BRANCH = Cause(
    "branch",
    DECISION_ON_EVAL,
    RULE_OF["decision"],
    "decide on a validation score; pass a final figure through report() before testing it, put "
    "a deliberate check under allow(), and give a hand-written metric @allow_metric",
)
SELECTION = Cause(
    "selection",
    SELECT_ON_EVAL,
    RULE_OF["decision"],
    "pick the threshold or candidate on validation rows, then apply it to the held-out rows "
    "once; give a hand-written metric that sorts @allow_metric",
)

DROPPED_HELP = (
    "nothing is wrong if the value is only shown; a choice made from it is not checked, so keep "
    "it marked until it goes through report()"
)


@dataclass(frozen=True)
class Violation(Finding):
    """A finding of the guard. `count` says how often its line did this."""

    @property
    def kind(self) -> str:
        return str(self.evidence["kind"])

    @property
    def location(self) -> str:
        return str(self.locations[0])

    @property
    def hint(self) -> str:
        return self.help

    @property
    def taint_names(self) -> tuple[str, ...]:
        return tuple(self.evidence["marks"])

    @property
    def stack(self) -> tuple[str, ...]:
        return tuple(str(place) for place in self.locations if place.role != "split")
