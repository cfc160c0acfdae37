"""Join what the script's own holdout guards saw with the report of the trace."""

from __future__ import annotations

import dataclasses

from caulk.core.report import SEVERITIES, Finding, Report
from caulk.core.rules.learning import RULE_OF
from caulk.flow.session import RUN
from caulk.judge.report import RunReport


def _same_leak(ours: Finding, theirs: Finding) -> bool:
    """The guard names the fit, and in `evidence["from"]` the statistics that reached it."""
    if ours.severity == "note" or not {ours.rule, theirs.rule} <= set(RULE_OF.values()):
        return False
    fits = [str(at) for at in ours.locations if at.role == "fit" and ours.rule == theirs.rule]
    line, cause = str(theirs.locations[0]), str(ours.locations[0])
    return line in (cause, *fits) or cause in theirs.evidence.get("from", ())


def _joined(ours: Finding, theirs: Finding) -> Finding:
    """Ours names the score and the line to change; the guard's says what was declared."""
    same_line = str(ours.locations[0]) == str(theirs.locations[0])
    return dataclasses.replace(
        theirs if same_line and theirs.rule != ours.rule else ours,
        severity=min(ours.severity, theirs.severity, key=SEVERITIES.index),
        count=max(ours.count, theirs.count),
        locations=ours.locations,
        evidence={**ours.evidence, **{k: theirs.evidence[k] for k in ("kind", "cause", "marks")}},
    )


def fold_in(report: RunReport) -> RunReport:
    """`report` with what the script's guards saw. A leak that both found is one finding."""
    if RUN.link is None or RUN.link.guard is None:
        return report
    guard: Report = RUN.link.guard.report
    waived = [waiver.finding for waiver in guard.waived if waiver.finding]
    findings = []
    for ours in report.findings:
        if twin := next((it for it in guard.findings if _same_leak(ours, it)), None):
            findings.append(_joined(ours, twin))
        elif not any(_same_leak(ours, it) for it in waived):
            findings.append(ours)
    findings += [it for it in guard.findings if not any(_same_leak(f, it) for f in report.findings)]
    return report.replace(
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        checked=list(dict.fromkeys([*report.checked, *guard.checked])),
        skipped=[*report.skipped, *guard.skipped],
        waived=[*report.waived, *guard.waived],
        holdout=guard,
    )
