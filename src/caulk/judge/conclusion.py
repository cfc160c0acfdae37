"""From a record to its report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from caulk.core.findings import Skipped
from caulk.judge import findings, prices
from caulk.judge.report import Doubt, RunReport, ScoreLine, columns_of
from caulk.judge.supersession import replacement
from caulk.judge.verdicts import Judged, judge
from caulk.record.rows import RowSet
from caulk.record.schema import NotRun, Reason, Record, Scanned, Unknown

_CHECKS = ("fit-on-test", "test-in-train", "tuned-on-test", "duplicate-rows", "label-in-features")
_WAYS_OUT = {
    Reason.UNKNOWN_CODE: "call that step on the training rows and the test rows "
    "separately, or describe it with --plugin",
    Reason.OTHER_PROCESS: "let that process end by itself, and have it return its results or "
    "save them in a file",
    Reason.CHANGED_FILE: "write the file with a Python that has caulk installed, or before the run",
    Reason.OUTSIDE_CHOICE: "score the sweep on validation rows only, or pick its winner in Python",
    Reason.DAMAGED_STORE: "remove .caulk, and run the earlier stages under caulk again",
    Reason.UNSEEN_MODEL: "run its training under caulk too",
    Reason.LIMIT: "use array operations there, or check the script on fewer rows",
    Reason.CUT: "run it without --quick",
    Reason.FAULT: "--debug shows the error; please report it, unless it is your plugin's",
}
_MOST_NAMES = 3


def _loss(step: Unknown) -> tuple[str, str]:
    return f"tracking was lost at {step.place}: {step.what}", _WAYS_OUT[step.reason]


def _why_unchecked(judged: Judged) -> tuple[str, str]:
    """The reason, and the way out."""
    if step := judged.blinded_by or next(iter(judged.score.lost), None):
        return _loss(step)
    if judged.is_unsorted:
        reason = (
            "it is computed by group over training and held-out rows, and caulk cannot tell "
            "whether a group mixes them"
        )
        return reason, "score the held-out rows by themselves"
    if later := judged.depends_on:
        reason = (
            f"the score at {later.score.place} may be the test score for this validation score, "
            "but is itself unchecked"
        )
        return reason, _why_unchecked(later)[1]
    reason = (
        f"tracking was lost before {judged.score.place}: caulk did not see which model made the "
        "predictions"
    )
    return reason, "if a library made these predictions, describe it with --plugin"


def _where_sight_begins(record: Record, judged: Judged) -> str:
    score = judged.score
    rows = RowSet.union([score.rows, *(hit.influence.rows for hit in score.fits)])
    names = list(dict.fromkeys(source.name for source in record.sources_of(rows)))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} other sources"]
    *others, last = names or [str(score.split or score.place)]
    return f"clean from {', '.join(others)}{' and ' if others else ''}{last} on"


def _reason(record: Record, judged: Judged, rules: Iterable[str]) -> str:
    match judged.verdict:
        case "leaked":
            return ", ".join(dict.fromkeys(rules))
        case "superseded":
            return replacement(judged)
        case "unchecked":
            return _why_unchecked(judged)[0]
        case "clean":
            return _where_sight_begins(record, judged)
    return ""


def by_line(scores: Sequence[Judged]) -> list[list[Judged]]:
    """The scores behind each line of the report."""
    lines: dict[object, list[Judged]] = {}
    for judged in scores:
        place = judged.score.place
        key = (place.key, place.caller and place.caller.key, judged.score.metric, judged.verdict)
        lines.setdefault(key, []).append(judged)
    return sorted(lines.values(), key=lambda line: line[-1].score.time)


def last_of(line: Sequence[Judged]) -> Judged:
    return max(line, key=lambda j: (j.score.time, j.score.pooled, j.score.value is not None))


def _score_lines(
    record: Record, scores: Sequence[Judged], leaks: Sequence[findings.Occurrence]
) -> list[ScoreLine]:
    rules: dict[Judged | None, list[str]] = {}
    for leak in leaks:
        if leak.cause or leak.finding.severity != "note":
            rules.setdefault(leak.judged, []).append(leak.finding.rule)
    found = []
    for group in by_line(scores):
        last = last_of(group)
        score, split = last.score, last.score.split or last.score.picked
        counts = {each.score.time: each.score.count for each in group}
        signs = [sign for each in group if each.verdict == "clean" for sign in each.signs]
        doubts = (Doubt(s.rule, columns_of(s)) for s in signs if s.severity == "warning")
        found.append(
            ScoreLine(
                score.place.location("score"),
                score.metric,
                score.value,
                score.rows.size or None,
                last.verdict,
                sum(counts.values()),
                _reason(record, last, rules.get(last, ())),
                score.place.caller.location("caller") if score.place.caller else None,
                score.reported_at.location("report") if score.reported_at else None,
                [source.place.location("source") for source in record.sources_of(score.rows)[:4]],
                split.location("split") if split else None,
                list(dict.fromkeys(doubts)),
                prices.without_rerun(last),
                score.label,
                score.is_number,
            )
        )
    return found


def _why_incomplete(
    record: Record, scores: Sequence[Judged], not_run: Sequence[NotRun]
) -> str | None:
    if unchecked := [judged for judged in scores if judged.verdict == "unchecked"]:
        reason, way_out = _why_unchecked(unchecked[-1])
        return f"the score at {unchecked[-1].score.place} is unchecked ({reason}); {way_out}"
    if record.lost:
        return "a score may have been missed ({}); {}".format(*_loss(record.lost[0]))
    if not scores and any(stage.writes and not stage.is_earlier for stage in record.stages):
        return "no score was seen; run the stage that scores the model under caulk too"
    if not scores:
        return "no score was seen; print a metric computed on held-out rows"
    if all(judged.verdict == "training" for judged in scores):
        return "every score is on training rows"
    unmet = next((each for each in not_run if each.was_asked), None)
    return (
        f"{unmet.check} was asked for and could not be checked: {unmet.reason}" if unmet else None
    )


def _assumptions(scores: Sequence[Judged]) -> Iterable[str]:
    return dict.fromkeys(
        f"{step.what} at {step.place} is unknown, and was assumed to process each scored row "
        "independently"
        for judged in scores
        if judged.verdict == "clean"
        for step in judged.score.assumed
    )


def report_on(record: Record) -> RunReport:
    scores = judge(record)
    leaks = list(findings.leaks(scores, record))
    others = [
        *findings.refitted_on_test_rows(scores),
        *findings.named_best(record, scores),
        *findings.no_held_out_score(scores),
    ]
    lines = _score_lines(record, scores, leaks)
    audited = [judged.score for judged in scores if judged.verdict in ("clean", "leaked")]
    missed = (audit for score in audited for audit in score.audits if isinstance(audit, NotRun))
    not_run = list(dict.fromkeys([*record.not_run, *missed]))
    skipped = [Skipped(each.check, each.reason) for each in not_run]
    skipped += [Skipped("what came later", _loss(step)[0]) for step in record.lost]
    skipped += [
        Skipped(f"the score at {s.where}", s.reason) for s in lines if s.verdict == "unchecked"
    ]
    is_scanned = any(isinstance(audit, Scanned) for score in audited for audit in score.audits)
    checks = (*_CHECKS, *record.asked, *(["scan"] if is_scanned else []))
    unmet = {each.check for each in not_run if each.was_asked}
    return RunReport(
        findings=findings.grouped([*leaks, *others]),
        checked=[check for check in checks if audited and check not in unmet],
        skipped=skipped,
        incomplete=_why_incomplete(record, scores, not_run),
        scores=lines,
        notes=[*record.notes, *_assumptions(scores)],
        stages=record.stages if len(record.stages) > 1 else (),
    )
