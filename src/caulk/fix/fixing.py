"""From a first run to the honest scores and a patch."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping

from caulk.core.findings import Finding
from caulk.fix.leaks import Key, leaks_of
from caulk.fix.patching import Patch, Patcher, counterpart
from caulk.fix.pricing import Pricer, portable
from caulk.fix.report import FixReport
from caulk.fix.runs import Run, Runner
from caulk.judge import prices
from caulk.judge.findings import line_of
from caulk.judge.prices import Honest, number
from caulk.judge.report import RunReport
from caulk.judge.verdicts import Judged
from caulk.record import schema

_NO_SHAPE = "caulk has no automatic repair for this code; each finding's help says what to change"
_MOST_WITH_SHARES = 6
_LEAST_GAP = 0.02


def _by_patch(judged: Judged, first: Run, patch: Patch) -> Honest | None:
    """The score that the patched code reports, if that has none of the leaks left."""
    now = counterpart(judged, first, patch.run, patch.changes) if patch.changes else None
    if now is None or now.verdict != "clean" or now.score.value is None:
        return None
    rules = {leak.finding.rule for leak in leaks_of(judged, first) if leak.cause is None}
    if any(sign.rule in rules and sign.severity != "note" for sign in now.signs):
        return None
    whole = now.score.estimates.untouched
    return Honest.of(whole, "patch") if whole else Honest(now.score.value, None, None, "patch")


def _only_learned(judged: Judged, first: Run) -> bool:
    """Its leaks are steps whose repair leaves the same rows to be scored."""
    causes = [leak.cause for leak in leaks_of(judged, first)]
    return all(isinstance(each, schema.Preprocessing | schema.Statistic) for each in causes)


def _honest(judged: Judged, first: Run, pricer: Pricer, patch: Patch) -> Honest | str:
    known = prices.without_rerun(judged)
    if isinstance(known, Honest) and known.method != "untouched-rows":
        # A choice that is corrected from all the rivals is surer than one validation split.
        return known
    patched, now = (
        _by_patch(judged, first, patch),
        counterpart(judged, first, patch.run, patch.changes),
    )
    if patched is None or now is None:
        return pricer.honest(judged)
    rows = portable(first.record, judged.score.rows), portable(patch.run.record, now.score.rows)
    if _only_learned(judged, first) and [e.positions for e in rows[0]] != [
        e.positions for e in rows[1]
    ]:
        # The patch has moved an unseeded split, which now holds out other rows.
        replayed = pricer.honest(judged)
        return replayed if isinstance(replayed, Honest) else patched
    return patched


def _disagreement(first: Run, scores: list[Judged], pricer: Pricer, patch: Patch) -> str | None:
    """Where the rows stay the same, the score shows if a patch does more than remove the leak."""
    for judged in scores:
        patched = _by_patch(judged, first, patch)
        if patched is None or judged.score.folds or not _only_learned(judged, first):
            continue
        replayed = pricer.honest(judged)
        if isinstance(replayed, Honest) and replayed.low is not None and replayed.high is not None:
            gap = max(replayed.high - replayed.low, _LEAST_GAP * abs(replayed.value))
            if abs(patched.value - replayed.value) > gap:
                values = f"{number(patched.value)} and not about {number(replayed.value)}"
                return f"the patch changed more than the leak, since it gave {values}"
    return None


def _priced(finding: Finding, worth: Mapping[Key, tuple[Judged, float]]) -> tuple[float, Finding]:
    """With its place in the order."""
    if not finding.locations or (found := worth.get(line_of(finding))) is None:
        return -math.inf if finding.severity == "note" else -1, finding
    score, share = found[0].score, found[1]
    amount = f"{share:+.3f}" if abs(score.value or 0) < 1.5 else f"{share:+.4g}"
    note = f"by itself it moves the score at {score.place} by {amount}"
    evidence = {
        **finding.evidence,
        "share": share,
        "notes": [*finding.evidence.get("notes", ()), note],
    }
    return _size(*found), dataclasses.replace(finding, evidence=evidence)


def _size(judged: Judged, share: float) -> float:
    """Comparable between a share of rows, a percentage and an error in dollars."""
    return abs(share) / max(abs(judged.score.value or 0), 1)


def fix(runner: Runner, settle: Callable[[RunReport], RunReport], began: int) -> FixReport:
    """`settle` applies the waivers and the configuration."""
    first = runner.first()
    report = settle(first.report)
    lines = dict(zip(first.lines, report.scores, strict=True))
    leaked = [
        judged
        for judged, line in reversed(lines.items())
        if line.is_leaked or (line.verdict == "training" and leaks_of(judged, first))
    ]
    alarms = [each for each in report.findings if each.severity != "note" and each.locations]
    fields = {each.name: getattr(report, each.name) for each in dataclasses.fields(report)}
    made = FixReport(**fields).replace(check="fix")
    if first.failure or not leaked:
        why = "the first run did not finish"
        scores = [
            dataclasses.replace(s, honest=why) if s.honest == prices.RERUN else s
            for s in report.scores
        ]
        return made.replace(
            scores=scores, patch_reason=(why if first.failure else _NO_SHAPE) * bool(alarms)
        )
    pricer, patcher = Pricer(runner, first, leaked), Patcher(runner, first, alarms, began)
    patch = patcher.make(lambda each: _disagreement(first, leaked, pricer, each))
    worth: dict[Key, tuple[Judged, float]] = {}
    for judged in (each for each in leaked if each.score.value is not None):
        honest = _honest(judged, first, pricer, patch)
        lines[judged] = dataclasses.replace(lines[judged], honest=honest)
        keys = {leak.key for leak in leaks_of(judged, first)}
        if isinstance(honest, Honest) and len(keys) <= _MOST_WITH_SHARES:
            if len(keys) == 1 or keys - worth.keys():
                for key, share in pricer.shares(judged, honest).items():
                    if key not in worth or _size(judged, share) > _size(*worth[key]):
                        worth[key] = judged, share
    repaired = [each for each in alarms if patch.changes and patcher.is_repaired(each)]
    findings = [
        dataclasses.replace(each, evidence={**each.evidence, "patched": True})
        if each in repaired
        else each
        for each in report.findings
    ]
    ordered = sorted((_priced(each, worth) for each in findings), key=lambda pair: -pair[0])
    reason = (patch.failures or [_NO_SHAPE])[-1] if len(repaired) < len(alarms) else ""
    return made.replace(
        findings=[finding for _, finding in ordered],
        scores=list(lines.values()),
        changes=patch.changes,
        steps=patch.steps,
        patch_reason=reason,
        after=patch.run.report,
    )
