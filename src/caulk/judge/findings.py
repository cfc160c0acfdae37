"""Findings: one for each cause, however often it ran and however many scores it reached."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from caulk.core.plaintext import plural
from caulk.core.report import SEVERITIES, Finding, Location, Severity
from caulk.core.rules.trace import RULES
from caulk.judge.judge import Case
from caulk.lineage.decisions import Decision
from caulk.lineage.influences import Influence
from caulk.lineage.ledger import Ledger
from caulk.lineage.rows import NO_ROWS, RowSet
from caulk.lineage.sites import Place, Site

_ORDER = [rule.name for rule in RULES]


class Charge(NamedTuple):
    """A finding against one score. Those with the same rule and line become one."""

    finding: Finding
    execution: object
    case: Case | None = None


def locations(cause: Place | Site, case: Case, fit: Site | None = None) -> list[Location]:
    """The line to change, then the lines that explain it."""
    place = cause if isinstance(cause, Place) else Place(cause)
    wanted = [
        ("cause", place.site),
        ("caller", place.caller),
        ("split", case.tally.split),
        ("fit", fit),
        ("score", case.score.place.site),
    ]
    found: dict[object, Location] = {}
    for role, site in wanted:
        if site is not None and (role in ("score", "split") or site.key not in found):
            found[site.key if role in ("cause", "caller", "fit") else role] = site.location(role)
    listed = list(found.values())
    return listed if len(listed) <= 4 else [each for each in listed if each.role != "fit"]


def of_scored(count: int, case: Case) -> str:
    return f"{count:,} of the {plural(case.rows.size, 'row')} scored at {case.score.place.site}"


def _trained_on(case: Case) -> Charge:
    tally = case.tally
    fit = max(tally.fits, key=lambda each: (tally.fits[each].size, each.time))
    count = tally.trained.size
    evidence: dict[str, Any] = {"rows": count, "of": case.rows.size, "used_labels": True}
    what = "the model" if tally.by_hand else fit.what
    message = f"{what} was trained on {of_scored(count, case)}"
    advice = "train on rows that are apart from the scored ones, and score those only"
    cause: Place | Site = fit.place
    if tally.copied:
        cause = tally.copied
        message = f"{what} was trained on copies of {of_scored(count, case)}"
        advice = "split first, then resample or augment the training rows only"
    elif case.reused or (
        case.score.pooled and len(tally.fits) > 1 and not case.score.cross_validated
    ):
        advice = "start every fold with a new model, and average held-out scores only"
    elif fit.rows.within(case.rows):
        cause, advice = case.score.place, "score only the rows that were held out"
    elif fit.picked is not None:
        cause = fit.picked
    if case.score.untouched_value is not None and case.score.value is not None:
        evidence["value"] = case.score.value
        evidence["value_on_untouched_rows"] = case.score.untouched_value
        untouched = plural((tally.untouched - tally.trained).size, "untouched row")
        note = f"the score is {case.score.value:.4g}; on the {untouched} alone it is "
        note += f"{case.score.untouched_value:.4g}"
        evidence["notes"] = [note]
    found = locations(cause, case, fit.place.site)
    severity: Severity = "warning" if fit.approximate else "error"
    return Charge(
        Finding("test-in-train", severity, message, advice, 1, found, evidence), fit, case
    )


def _rivalry(decision: Decision) -> dict[str, Any]:
    """How many rivals there were, and the winner's lead over their median."""
    if len(decision.values) < 2:
        return {}
    evidence: dict[str, Any] = {"rivals": len(decision.values), "lead_over_median": None}
    note = f"there were {len(decision.values):,} rivals"
    values = [value for value in decision.values.values() if value is not None and value == value]
    if len(values) == len(decision.values) and decision.best is not None:
        if min(values) <= decision.best <= max(values):
            evidence["lead_over_median"] = lead = abs(decision.best - statistics.median(values))
            note += f", and the winner led their median by {lead:.3g}"
    return {**evidence, "notes": [note]}


def _influenced(case: Case, influence: Influence, hit: RowSet) -> Charge:
    label = next(
        (e.part.truth.ancestry.column for e in case.tally.evaluations if e.part.truth), None
    )
    supervised = influence.supervised or label in influence.uses
    evidence: dict[str, Any] = {"rows": hit.size, "of": case.rows.size, "used_labels": supervised}
    scored = of_scored(hit.size, case)
    if isinstance(influence, Decision):
        rule, what = "tuned-on-test", influence.what or "model or setting"
        message = f"the {what} was chosen on {scored}"
        advice = "choose on validation rows, then score the winner once on untouched rows"
        if what == "calibration":
            message = f"the calibration was fitted on {scored}"
            advice = "calibrate on rows of their own, apart from the training and the test rows"
        if influence.best is None and influence in case.score.chosen_by:
            influence.best = case.score.value
        evidence |= _rivalry(influence)
    elif influence.kind == "resample":
        rule, message = "test-in-train", f"{influence.what} made training rows out of {scored}"
        advice = "split first, then resample the training rows only"
        evidence["used_labels"] = True
    elif influence.kind == "statistic":
        rule, message = "fit-on-test", f"{influence.what} was computed from {scored}"
        advice = "split first, then compute it from the training rows only"
    else:
        rule, message = "fit-on-test", f"{influence.what} was fitted on {scored}"
        advice = "split first, then fit it on the training rows only"
        if (
            influence.rows.within(case.rows)
            and not case.score.cross_validated
            and not case.score.pooled
        ):
            advice = "fit it on the training rows, and only apply it to the test rows"
    if rule != "tuned-on-test":
        evidence["step"] = influence.what
    if case.score.cross_validated and rule != "tuned-on-test":
        advice = (
            "put this step in a Pipeline, so that each fold learns it from its own training rows"
        )
    is_sure = not (influence.slight or (case.shown.plotted and influence in case.score.chosen_by))
    severity: Severity = "note" if influence in case.minor else "error" if is_sure else "warning"
    finding = Finding(
        rule, severity, message, advice, 1, locations(influence.place, case), evidence
    )
    return Charge(finding, influence, case)


def charges(cases: Iterable[Case]) -> Iterator[Charge]:
    for case in cases:
        if case.is_mixed:
            yield _trained_on(case)
        # One line may learn several times, as a mean for each class does.
        reached: dict[object, RowSet] = {}
        lines = {i: (i.place.site.key, i.kind, i in case.minor) for i in case.causes}
        for influence, hit in case.causes.items():
            reached[lines[influence]] = reached.get(lines[influence], NO_ROWS) | hit
        for influence, line in lines.items():
            yield _influenced(case, influence, reached[line])


def refitted_on_test_rows(cases: Sequence[Case]) -> Iterator[Charge]:
    """A training score on exactly the rows that another score holds out passes for a test score."""
    held_out = [c for c in cases if c.rows and not (c.tally.trained or c.score.cross_validated)]
    tests = {case.rows: case for case in held_out if case.tally.fits}
    tested = {fit.place for case in held_out for fit in case.tally.fits}
    for case in cases:
        fits = [fit for fit, hit in case.tally.fits.items() if hit]
        if not (case.is_training and fits and case.rows in tests) or case.tally.by_hand:
            continue
        if case.score.cross_validated or any(fit.place in tested for fit in fits):
            continue
        fit = max(fits, key=lambda each: each.time)
        message = f"{fit.what} was trained on {of_scored(case.rows.size, case)}"
        note = f"the same rows are the test rows at {tests[case.rows].score.place.site}"
        evidence = {"rows": case.rows.size, "of": case.rows.size, "used_labels": True}
        finding = Finding(
            "test-in-train",
            "warning",
            message,
            "fit it on the training rows only, or do not quote this score",
            1,
            locations(fit.place, case),
            {**evidence, "notes": [note]},
        )
        yield Charge(finding, fit, case)


def named_best(ledger: Ledger, cases: Sequence[Case]) -> Iterator[Charge]:
    for decision, site in ledger.named.items():
        if not decision.is_choice or any(c.descends_from(decision) for c in cases):
            continue
        rivals = [c for c in cases if c.score.place in decision.places and c.verdict == "clean"]
        later = (c for c in cases if c.score.time > decision.time and c.verdict == "clean")
        if rivals and all(case.rows & decision.rows for case in later):
            message = f"the best of the scores at {rivals[0].score.place.site} is named at {site}"
            advice = "quote all of them, or score the winner again on untouched rows"
            found = locations(decision.place, rivals[0])
            yield Charge(
                Finding("best-of-reported", "note", message, advice, 1, found, _rivalry(decision)),
                decision,
            )


def no_held_out_score(cases: Sequence[Case]) -> Iterator[Charge]:
    if not cases or any(case.verdict != "training" for case in cases):
        return
    case = cases[-1]
    fit = max(case.tally.fits, key=lambda each: each.time, default=None)
    what = fit.what if fit and not case.tally.by_hand else "the model"
    message = f"every reported score is on training rows: {what} was trained on "
    message += of_scored(case.rows.size, case)
    advice = "hold some rows out before fitting, and score those"
    found = locations(case.tally.picked or case.score.place, case, fit.place.site if fit else None)
    found = [each for each in found if each.role != "split"]
    evidence = {"rows": case.rows.size, "of": case.rows.size}
    yield Charge(
        Finding("no-held-out-score", "warning", message, advice, 1, found, evidence), None, case
    )


def _rank(finding: Finding) -> tuple[int, int, bool]:
    rule = (
        _ORDER.index(finding.rule) if finding.rule in _ORDER else _ORDER.index("label-in-features")
    )
    return SEVERITIES.index(finding.severity), rule, not finding.evidence.get("used_labels")


def grouped(found: Iterable[Charge]) -> list[Finding]:
    """One finding for each line. Where a line breaks several rules, the gravest stands for all."""
    lines: dict[object, list[Charge]] = {}
    for charge in found:
        cause = charge.finding.locations[0]
        is_audit = charge.finding.rule in ("duplicate-rows", "shared-group", "train-on-future")
        key = (cause.file, cause.cell, cause.line, charge.finding.rule if is_audit else None)
        lines.setdefault(key, []).append(charge)
    findings = []
    for group in lines.values():
        first = min(reversed(group), key=lambda charge: _rank(charge.finding)).finding
        same = [charge for charge in group if charge.finding.rule == first.rule]
        runs = {charge.execution for charge in same}
        count = max(sum(getattr(run, "runs", 1) for run in runs), 1)
        scores = {str(charge.case.score.place.site) for charge in group if charge.case}
        evidence = dict(first.evidence)
        if len(scores) > 1:
            evidence["notes"] = [
                *evidence.get("notes", ()),
                f"it reaches the scores of {len(scores)} lines",
            ]
        findings.append(dataclasses.replace(first, count=count, evidence=evidence))
    return sorted(findings, key=_rank)
