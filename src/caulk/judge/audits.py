"""Which of the measurements of a split are leaks, and how to say so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from caulk.core.findings import Severity, column_evidence
from caulk.core.plaintext import listed, plural
from caulk.core.strict_json import capped
from caulk.record import schema
from caulk.record.schema import Audit, Score

_HANDFUL = 5
_LEAST_SHARE = 0.02


def _severity(audit: Audit, score: Score) -> Severity | None:
    match audit:
        case schema.LabelInFeatures():
            return "error"
        case schema.OverlappingWindows():
            # At the edges of contiguous folds only a few windows touch.
            return "error" if audit.are_cut and audit.count > 0.1 * score.rows.size else "warning"
        case schema.EqualRows(near="text" | "image"):
            return "warning" if audit.count > max(_HANDFUL, _LEAST_SHARE * audit.of) else None
        case schema.EqualRows():
            from caulk.data.chance import weigh

            weight = weigh(audit.count, audit.of, audit.expected)
            if weight == "chance" or audit.count <= max(_HANDFUL, _LEAST_SHARE * audit.of):
                return None
            return "error" if weight == "certain" else "warning" if audit.loaded else None
        case schema.SharedGroups() | schema.LaterTraining():
            return "error" if audit.count else None
    return None


def failed_audits(score: Score) -> list[Audit]:
    return [audit for audit in score.audits if _severity(audit, score)]


def _signs_of(score: Score) -> list[schema.Sign]:
    return [sign for a in score.audits if isinstance(a, schema.Scanned) for sign in a.signs]


def further_signs(score: Score) -> list[schema.Sign]:
    """What the data shows, unless a failed audit explains it."""
    failed = failed_audits(score)
    if any(isinstance(a, schema.LabelInFeatures | schema.OverlappingWindows) for a in failed):
        return []
    rules = {wording(audit, score).rule for audit in failed}
    return [sign for sign in _signs_of(score) if sign.rule not in rules]


def of_scored(count: int, score: Score) -> str:
    return f"{count:,} of the {plural(score.rows.size, 'row')} scored at {score.place}"


def the_columns(names: Sequence[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} {listed([repr(name) for name in names])}"


class Wording(NamedTuple):
    rule: str
    severity: Severity
    message: str
    help: str
    evidence: dict[str, object]


def wording(audit: Audit, score: Score) -> Wording:
    """Of an audit that failed."""
    severity = _severity(audit, score)
    assert severity is not None
    assert not isinstance(audit, schema.NotRun | schema.Scanned)
    size = score.rows.size
    count = size if isinstance(audit, schema.LabelInFeatures) else min(audit.count, size)
    rows = of_scored(count, score)
    evidence: dict[str, object] = {"of": size, "rows": count}
    match audit:
        case schema.LabelInFeatures():
            rule, name = "label-in-features", f" {audit.label!r}" if audit.label else ""
            message = f"the label{name} reaches the features of {rows}"
            advice = "drop the label, and whatever was computed from it, from the features"
            made = [each for each in audit.columns if each != audit.label]
            if made:
                message += f", through {the_columns(made)}"
                advice = f"drop {the_columns(made)}, or do not use a row's own label there"
            evidence |= {
                "used_labels": True,
                **column_evidence(made or [*filter(None, [audit.label])]),
            }
        case schema.OverlappingWindows():
            rule = "test-in-train"
            message = f"training windows of {audit.width} samples overlap {rows}"
            advice = "split the series in time first, then cut windows within each side"
            evidence["used_labels"] = True
        case schema.EqualRows() if audit.near:
            if audit.of < size:
                rows = f"{count:,} of {audit.of:,} rows sampled from those scored at {score.place}"
            rule = "duplicate-rows"
            message = f"{rows} have a near-copy of their {audit.near} among the training rows"
            advice = "keep each row and its copies on one side; caulk overlap shows the pairs"
            evidence |= {"of": audit.of, "near": audit.near}
        case schema.EqualRows():
            rule, message = "duplicate-rows", f"{rows} have an exact copy among the training rows"
            advice = "drop the copies before the split, or keep each row and its copies on one side"
            evidence["expected_by_chance"] = round(audit.expected, 1)
        case schema.SharedGroups():
            rule, values = "shared-group", plural(len(audit.groups), "value")
            message = f"{rows} share their {audit.column} with training rows ({values})"
            advice = f"split by {audit.column}, with GroupShuffleSplit or GroupKFold"
            evidence |= {"column": audit.column, **capped("groups", audit.groups)}
        case schema.LaterTraining():
            rule = "train-on-future"
            message = f"by {audit.column}, the model was trained on rows later than {rows}"
            advice = "train on the earlier rows and score the later ones: "
            advice += f"sort by {audit.column} and cut, or use TimeSeriesSplit"
            evidence["column"] = audit.column
        case _:
            assert_never(audit)
    for sign in () if "traced" in evidence else _signs_of(score):
        if (sign.rule, sign.evidence.get("column", "")) == (rule, evidence.get("column")):
            # The scan has measured what the column that the user named is worth.
            evidence = sign.evidence | evidence
    return Wording(rule, severity, message, advice, evidence)
