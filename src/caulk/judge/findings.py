"""Findings: one for each cause, however often it ran and however many scores it reached."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from caulk.core.findings import SEVERITIES, Finding, Location, Severity, column_evidence
from caulk.core.rules.learning import RULE_OF, severity_of
from caulk.core.rules.trace import RULES
from caulk.judge.audits import of_scored, the_columns, wording
from caulk.judge.report import columns_of
from caulk.judge.verdicts import Judged, descends_from
from caulk.record import schema
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Choice, Fit, Hit, Influence, Place, Record, Score

_ORDER = [rule.name for rule in RULES]
_MOST_COLUMNS = 3
"""A step that learns from more is about the table, and not about a feature."""
_OF_SPLITS = ("shared-group", "train-on-future")


class Occurrence(NamedTuple):
    """A finding against one score. Those with the same rule and line become one."""

    finding: Finding
    cause: Influence | None
    judged: Judged | None = None


def _locations(cause: Place, score: Score, fit: Influence | None = None) -> list[Location]:
    """The line to change, then the lines that explain it."""
    wanted = [
        ("cause", cause),
        ("caller", cause.caller),
        ("split", score.split),
        ("fit", fit.place if fit else None),
        ("score", score.place),
    ]
    found: dict[object, Location] = {}
    for role, place in wanted:
        if place is not None and (role in ("score", "split") or place.key not in found):
            found[place.key if role in ("cause", "caller", "fit") else role] = place.location(role)
    listed = list(found.values())
    return listed if len(listed) <= 4 else [each for each in listed if each.role != "fit"]


def _main_fit(score: Score) -> Fit | None:
    """The one that was trained on most of the scored rows, or else the latest."""
    hit = max(score.fits, key=lambda hit: (hit.rows.size, hit.influence.time), default=None)
    return hit.influence if hit and isinstance(hit.influence, Fit) else None


def _trained_on(judged: Judged) -> Occurrence:
    score = judged.score
    fit, count = _main_fit(score), score.trained.size
    assert fit is not None
    evidence: dict[str, object] = {"rows": count, "of": score.rows.size, "used_labels": True}
    what = "the model" if score.by_hand else fit.what
    message = f"{what} was trained on {of_scored(count, score)}"
    advice = "split the rows, train on one part, and score only the other"
    cause = fit.place
    if score.copied:
        cause = score.copied
        message = f"{what} was trained on copies of {of_scored(count, score)}"
        advice = "split first, then resample or augment the training rows only"
    elif judged.reuses_model or (
        score.pooled and len(score.fits) > 1 and not score.cross_validated
    ):
        advice = "start every fold with a new model, and average held-out scores only"
    elif score.cross_validated and not score.untouched:
        advice = "let each fold train a model of its own"
    elif fit.rows.within(score.rows):
        cause, advice = score.place, "score only the rows that were held out"
    elif fit.joined_at is not None and score.trained.within(fit.added):
        cause, advice = fit.joined_at, "keep the scored rows out of the training rows"
    elif judged.stands_for_test:
        cause = score.split if score.split and score.is_only_part else cause
    elif fit.picked is not None:
        cause = fit.picked
    if (rest := score.estimates.untouched) and rest.rows > 1:
        evidence |= {"value": score.value, "value_on_untouched_rows": rest.value}
    severity: Severity = "warning" if fit.approximate else "error"
    found = _locations(cause, score, fit)
    if fit.picked and fit.picked.key != cause.key and judged.stands_for_test:
        found.insert(1, fit.picked.location("training"))
    finding = Finding(RULE_OF["fit"], severity, message, advice, 1, found, evidence)
    return Occurrence(finding, fit, judged)


def _rivalry(choice: Choice, best: float | None) -> dict[str, object]:
    """How many rivals there were, and the winner's lead over their median."""
    if len(choice.rivals) < 2:
        return {}
    evidence: dict[str, object] = {"rivals": len(choice.rivals), "lead_over_median": None}
    note = f"there were {len(choice.rivals):,} candidates"
    values = [value for value in choice.rivals if value is not None and value == value]
    if len(values) == len(choice.rivals) and best is not None:
        if min(values) <= best <= max(values):
            evidence["lead_over_median"] = lead = abs(best - statistics.median(values))
            note += f", and the winner beat their median by {lead:.3g}"
    return {**evidence, "notes": [note]}


def _influenced(judged: Judged, hit: Hit, rows: RowSet) -> Occurrence:
    score, influence = judged.score, hit.influence
    evidence: dict[str, object] = {"rows": rows.size, "of": score.rows.size}
    evidence["used_labels"] = hit.used_labels or isinstance(influence, schema.Resampling)
    scored = of_scored(rows.size, score)
    is_chosen = influence in score.chosen_by
    match influence:
        case Choice(subject=schema.Subject.CALIBRATION):
            rule, message = RULE_OF["decision"], f"the calibration was fitted on {scored}"
            advice = "calibrate on a separate set, not on the training or the test rows"
        case Choice():
            rule = RULE_OF["decision"]
            message = f"the {influence.what or 'model or setting'} was chosen on {scored}"
            advice = "choose on validation rows, then score the winner once on untouched rows"
            is_winner = influence.best is None and is_chosen
            evidence |= _rivalry(influence, score.value if is_winner else influence.best)
        case schema.Resampling():
            rule = RULE_OF["resample"]
            message = f"{influence.what} made training rows out of {scored}"
            advice = "split first, then resample the training rows only"
        case schema.Statistic(looks_ahead=True):
            rule = RULE_OF["statistic"]
            message = f"a feature has the labels of later rows, taken from {scored}"
            advice = "use earlier rows only: shift by a positive number"
        case schema.Statistic():
            rule, message = RULE_OF["statistic"], f"{influence.what} was computed from {scored}"
            advice = "split first, then compute it from the training rows only"
        case _:
            rule, message = RULE_OF["preprocessing"], f"{influence.what} was fitted on {scored}"
            advice = "split first, then fit it on the training rows only"
            if influence.rows.within(score.rows) and not score.pooled:
                advice = "fit it on the training rows, and only apply it to the test rows"
    if not isinstance(influence, Choice):
        evidence["step"] = influence.what
        if 0 < len(influence.columns) <= _MOST_COLUMNS:
            evidence |= column_evidence(influence.columns)
            evidence["notes"] = [f"it learned from {the_columns(influence.columns)}"]
        if score.cross_validated:
            advice = "put this step in a Pipeline, so that each fold learns it from its own "
            advice += "training rows"
    is_slight = isinstance(influence, schema.Preprocessing) and influence.slight
    severity = severity_of(slight=is_slight or (score.plotted and is_chosen))
    severity = "note" if influence in judged.minor else severity
    found = _locations(influence.place, score)
    return Occurrence(
        Finding(rule, severity, message, advice, 1, found, evidence), influence, judged
    )


def _audited(judged: Judged, audit: schema.Audit) -> Occurrence:
    score = judged.score
    rule, severity, message, advice, evidence = wording(audit, score)
    fit = _main_fit(score)
    assert fit is not None
    cause = score.split or fit.place
    if isinstance(audit, schema.LabelInFeatures):
        cause = audit.place or fit.place
    elif fit.approximate:
        severity = "warning"
    found = _locations(dataclasses.replace(cause, callers=()), score, fit)
    if isinstance(audit, schema.OverlappingWindows):
        rest = (each for each in found[1:] if each.role != "fit")
        found = [found[0], audit.place.location("windows"), *rest]
    return Occurrence(Finding(rule, severity, message, advice, 1, found, evidence), None, judged)


def _follows_from_the_overlap(hit: Hit, score: Score) -> bool:
    """A step that kept to the training rows met scored ones only because the two sides overlap."""
    is_partial = hit.rows != score.rows and bool(hit.rows & score.trained)
    return is_partial and not isinstance(hit.influence, Choice)


def _shown_by_data(judged: Judged, sign: schema.Sign, record: Record | None) -> Occurrence:
    score, fit = judged.score, _main_fit(judged.score)
    sources = record.sources_of(score.rows) if record else []
    is_cut = score.split is not None and all(score.split.key != s.place.key for s in sources)
    cause = score.split if score.split and is_cut else fit.place if fit else score.place
    if sources and sign.rule not in _OF_SPLITS:
        cause = sources[0].place
    found = _locations(dataclasses.replace(cause, callers=()), score, fit)
    selected = next(each.selected for each in score.audits if isinstance(each, schema.Scanned))
    if sign.rule == "label-in-features" and selected:
        if selected.key not in (cause.key, score.place.key, fit and fit.place.key):
            # A line that does nothing but pick the features is the one to change.
            kept = [each for each in found[1:] if each.role != "fit"]
            found = [selected.location("cause"), cause.location("source"), *kept]
    finding = Finding(sign.rule, sign.severity, sign.message, sign.help, 1, found, sign.evidence)
    return Occurrence(finding, None, judged)


def leaks(scores: Iterable[Judged], record: Record | None = None) -> Iterator[Occurrence]:
    for judged in scores:
        if judged.verdict in ("leaked", "clean"):
            yield from (_shown_by_data(judged, sign, record) for sign in judged.signs)
        if judged.verdict != "leaked":
            continue
        yield from (_audited(judged, audit) for audit in judged.failed)
        if judged.is_mixed:
            yield _trained_on(judged)
        # One line may learn several times, as a mean for each class does.
        reached: dict[object, RowSet] = {}
        lines = [
            (hit, (hit.influence.place.key, type(hit.influence), hit.influence in judged.minor))
            for hit in judged.leaks
            if not (judged.is_mixed and _follows_from_the_overlap(hit, judged.score))
        ]
        for hit, line in lines:
            reached[line] = reached.get(line, NO_ROWS) | hit.rows
        yield from (_influenced(judged, hit, reached[line]) for hit, line in lines)


def refitted_on_test_rows(scores: Sequence[Judged]) -> Iterator[Occurrence]:
    """A training score on exactly the rows that another score holds out passes for a test score."""
    plain = [judged for judged in scores if not judged.score.cross_validated]
    tests = {j.score.rows: j.score for j in plain if j.score.fits and not j.score.trained}
    tested = {hit.influence.place for j in plain if not j.score.trained for hit in j.score.fits}
    for judged in plain:
        score = judged.score
        fits = [hit.influence for hit in score.fits if hit.rows]
        if judged.verdict != "training" or not fits or score.rows not in tests or score.by_hand:
            continue
        if any(fit.place in tested for fit in fits):
            continue
        fit, size = max(fits, key=lambda each: each.time), score.rows.size
        note = f"the same rows are the test rows at {tests[score.rows].place}"
        finding = Finding(
            "test-in-train",
            "warning",
            f"{fit.what} was trained on {of_scored(size, score)}",
            "fit it on the training rows only, or do not quote this score",
            1,
            _locations(fit.place, score),
            {"rows": size, "of": size, "used_labels": True, "notes": [note]},
        )
        yield Occurrence(finding, fit, judged)


def named_best(record: Record, scores: Sequence[Judged]) -> Iterator[Occurrence]:
    clean = [judged.score for judged in scores if judged.verdict == "clean"]
    for choice in record.named:
        if any(descends_from(judged.score, choice) for judged in scores):
            continue
        rivals = [score for score in clean if score.place in choice.among]
        if rivals and all(score.rows & choice.rows for score in clean if score.time > choice.time):
            message = f"the best of the scores at {rivals[0].place} is named at {choice.named_at}"
            advice = "quote all of them, or score the winner again on untouched rows"
            found, evidence = _locations(choice.place, rivals[0]), _rivalry(choice, choice.best)
            finding = Finding("best-of-reported", "note", message, advice, 1, found, evidence)
            yield Occurrence(finding, choice)


def no_held_out_score(scores: Sequence[Judged]) -> Iterator[Occurrence]:
    if not scores or any(judged.verdict != "training" for judged in scores):
        return
    score = scores[-1].score
    fit, size = _main_fit(score), score.rows.size
    what = fit.what if fit and not score.by_hand else "the model"
    message = f"every reported score is on training rows: {what} was trained on "
    message += of_scored(size, score)
    advice = "hold some rows out before fitting, and score those"
    found = [at for at in _locations(score.picked or score.place, score, fit) if at.role != "split"]
    evidence = {"rows": size, "of": size}
    finding = Finding("no-held-out-score", "warning", message, advice, 1, found, evidence)
    yield Occurrence(finding, None, scores[-1])


def _rank(finding: Finding) -> tuple[int, int, bool]:
    rule = (
        _ORDER.index(finding.rule) if finding.rule in _ORDER else _ORDER.index("label-in-features")
    )
    return SEVERITIES.index(finding.severity), rule, not finding.evidence.get("used_labels")


def line_of(finding: Finding) -> tuple[object, ...]:
    """Equal for the findings that become one."""
    cause, columns = finding.locations[0], columns_of(finding)
    is_audit = columns or finding.rule in ("duplicate-rows", *_OF_SPLITS)
    return cause.file, cause.cell, cause.line, (finding.rule, columns) if is_audit else None


def grouped(found: Iterable[Occurrence]) -> list[Finding]:
    """One finding for each line. Where a line breaks several rules, the gravest stands for all."""
    lines: dict[object, list[Occurrence]] = {}
    for each in found:
        lines.setdefault(line_of(each.finding), []).append(each)
    findings = []
    for group in lines.values():
        first = min(reversed(group), key=lambda each: _rank(each.finding)).finding
        same = [each for each in group if each.finding.rule == first.rule]
        runs = {each.cause for each in same}
        count = max(sum(run.runs if run else 1 for run in runs), 1)
        scores = {each.judged.score.place.key for each in group if each.judged}
        evidence = dict(first.evidence)
        if len(scores) > 1:
            evidence["notes"] = [
                *evidence.get("notes", ()),
                f"it affects the scores of {len(scores)} lines",
            ]
        findings.append(dataclasses.replace(first, count=count, evidence=evidence))
    return sorted(findings, key=_rank)
