"""Join what the script's own holdout guards saw with the report of the trace."""

from __future__ import annotations

import dataclasses

from caulk.core.report import SEVERITIES, Finding, Location, Report
from caulk.flow.session import RUN
from caulk.judge.report import RunReport
from caulk.tracer.declared import Link


def _key(location: Location) -> tuple[str, int, int | None]:
    return location.file, location.cell or 0, location.line


def _same_leak(ours: Finding, theirs: Finding, link: Link) -> bool:
    if ours.severity == "note" or not ours.locations or "kind" not in theirs.evidence:
        return False
    line, cause = _key(theirs.locations[0]), _key(ours.locations[0])
    if ours.rule not in ("test-in-train", "fit-on-test", "tuned-on-test"):
        return False
    fits = {_key(at) for at in ours.locations if at.role == "fit" and ours.rule == theirs.rule}
    return line == cause or line in fits or cause in link.causes.get(line, ())


def _joined(ours: Finding, theirs: Finding) -> Finding:
    """Ours names the score and the line to change; the guard's says which rule was declared."""
    evidence = {key: theirs.evidence[key] for key in ("kind", "cause", "marks")}
    same_line = _key(ours.locations[0]) == _key(theirs.locations[0])
    rule = theirs.rule if same_line else ours.rule
    said = ours if rule == ours.rule else theirs
    return dataclasses.replace(
        ours,
        rule=rule,
        severity="error",
        message=said.message,
        help=said.help,
        count=max(ours.count, theirs.count),
        evidence={**ours.evidence, **evidence},
    )


def fold_in(report: RunReport) -> RunReport:
    """`report` with what the script's guards saw. A leak that both found is one finding."""
    link = RUN.link
    if link is None or link.listener is None:
        return report
    guard: Report = link.listener.report()
    waived = [waiver.finding for waiver in guard.waived if waiver.finding]
    left, findings = list(guard.findings), []
    for ours in report.findings:
        twins = [theirs for theirs in guard.findings if _same_leak(ours, theirs, link)]
        if twins:
            findings.append(_joined(ours, twins[0]))
            left = [theirs for theirs in left if not any(theirs is twin for twin in twins)]
        elif not any(_same_leak(ours, theirs, link) for theirs in waived):
            findings.append(ours)
    return report.replace(
        findings=sorted([*findings, *left], key=lambda f: SEVERITIES.index(f.severity)),
        checked=list(dict.fromkeys([*report.checked, *guard.checked])),
        skipped=[*report.skipped, *guard.skipped],
        waived=[*report.waived, *guard.waived],
        holdout=guard,
    )
