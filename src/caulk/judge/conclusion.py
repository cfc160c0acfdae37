"""Put the report of a trace together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from caulk.core.errors import did_you_mean
from caulk.core.report import Skipped
from caulk.flow.events import POSSIBLE_STOP
from caulk.flow.session import RUN
from caulk.judge import findings, guarded
from caulk.judge.audits import audits
from caulk.judge.findings import Charge
from caulk.judge.judge import Case, judge
from caulk.judge.report import RunReport, ScoreLine
from caulk.lineage.ledger import Ledger

_CHECKS = ("fit-on-test", "test-in-train", "tuned-on-test", "duplicate-rows", "label-in-features")


def _reason(case: Case, rules: Sequence[str]) -> str:
    if case.verdict == "leaked":
        return ", ".join(dict.fromkeys(rules))
    if case.verdict == "superseded" and case.superseded_by:
        later = case.superseded_by.score.place
        return (
            f"quote {later.caller if later.site is case.score.place.site else later.site} instead"
        )
    if case.verdict != "unchecked":
        return ""
    if lost := case.tally.lost:
        return f"tracking was lost at {lost.place.site}: {lost.what}"
    if case.is_unsorted:
        return "its groups hold both training and held-out rows, and may or may not mix them"
    if case.doubt and case.doubt.what == POSSIBLE_STOP:
        return f"a callback may have stopped the training at {case.doubt.place.site} by these rows"
    if case.doubt:
        return "a later score may supersede it, but that one is unchecked"
    return f"tracking was lost before {case.score.place.site}: no model was seen behind it"


def _score_lines(
    ledger: Ledger, cases: Sequence[Case], charges: Sequence[Charge]
) -> list[ScoreLine]:
    rules: dict[Case | None, list[str]] = {}
    for charge in charges:
        rules.setdefault(charge.case, []).append(charge.finding.rule)
    lines: dict[object, list[Case]] = {}
    for case in cases:
        place = case.score.place
        key = (place.site.key, place.caller and place.caller.key, case.score.metric, case.verdict)
        lines.setdefault(key, []).append(case)
    found = []
    for group in sorted(lines.values(), key=lambda group: group[-1].score.time):
        case = max(
            group,
            key=lambda each: (each.score.time, each.score.pooled, each.score.value is not None),
        )
        score, picked = case.score, case.tally.split or case.tally.picked
        times = {each.score.time: each.shown.count for each in group}
        found.append(
            ScoreLine(
                score.place.site.location("score"),
                score.metric,
                score.value,
                case.rows.size or None,
                case.verdict,
                sum(times.values()),
                _reason(case, rules.get(case, ())),
                score.place.caller.location("caller") if score.place.caller else None,
                case.shown.site.location("report"),
                [source.site.location("source") for source in ledger.sources_of(case.rows)[:4]],
                picked.location("split") if picked else None,
            )
        )
    return found


def _why_incomplete(cases: Sequence[Case]) -> str | None:
    verdicts = {case.verdict for case in cases}
    if not verdicts:
        return "no score was seen; print a metric computed on held-out rows"
    if verdicts <= {"training", "unchecked"}:
        return (
            "no held-out score could be judged"
            if "unchecked" in verdicts
            else "every score is on training rows"
        )
    return None


def _declared_checks(ledger: Ledger) -> Iterator[str]:
    for rule, names in (
        ("shared-group", RUN.group),
        ("train-on-future", [RUN.time] if RUN.time else []),
    ):
        missing = [n for n in names if not any(n in source.declared for source in ledger.sources)]
        for name in missing:
            ledger.gaps = {
                gap: None for gap in ledger.gaps if gap[0] != rule or repr(name) not in gap[1]
            }
            ledger.gap(
                rule, f"no source has a column {name!r}; {did_you_mean(name, ledger.column_names)}"
            )
        if len(missing) < len(names):
            yield rule


def conclude(script: str, exit_code: int | None = None, incomplete: str | None = None) -> RunReport:
    """The report on all that the trace has seen so far."""
    ledger = RUN.ledger
    cases = judge(ledger)
    charges = [*audits(ledger, cases, RUN.group, RUN.time), *findings.charges(cases)]
    scores = _score_lines(ledger, cases, charges)
    extra = itertools.chain(
        findings.refitted_on_test_rows(cases),
        findings.named_best(ledger, cases),
        findings.no_held_out_score(cases),
    )
    unjudged, by_column = _why_incomplete(cases), list(_declared_checks(ledger))
    lacks_column = len(by_column) < bool(RUN.group) + bool(RUN.time)
    unmet = "a column that was asked for is in no source" if lacks_column else None
    skipped = [Skipped(check, reason) for check, reason in ledger.gaps]
    skipped += [
        Skipped(f"the score at {s.where}", s.reason) for s in scores if s.verdict == "unchecked"
    ]
    report = RunReport(
        findings=findings.grouped([*charges, *extra]),
        checked=[] if unjudged else [*_CHECKS, *by_column],
        skipped=skipped,
        incomplete=incomplete or unjudged or unmet,
        script=script,
        exit_code=exit_code,
        scores=scores,
        notes=list(ledger.notes),
    )
    return guarded.fold_in(report)
