"""Audit a split that someone already has."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Finding, Skipped
from caulk.data.intervals import Array
from caulk.splits.arguments import check_paradigm
from caulk.splits.checks import Demands, Outcome, Pair, Side
from caulk.splits.report import AuditReport
from caulk.splits.rows import Rows


def audit_split(
    train_idx: Any,
    test_idx: Any,
    subject: Any = None,
    session: Any = None,
    sample_range: Any = None,
    recording: Any = None,
    paradigm: str | None = None,
    strict: bool = False,
    allow_index_reuse: bool = False,
    n_rows: int | None = None,
    *,
    val_idx: Any = None,
    groups: Any = None,
    labels: Any = None,
    gap: Any = None,
    time_order: bool = False,
    time: Any = None,
) -> AuditReport:
    """Find the rows, groups, samples and time that the sides of a split share.

    Indices are positions or boolean masks. Every other array has a value for each row of the
    whole data set, and is read by position.

    Args:
        subject, session, recording: ids. A session belongs to its subject.
        sample_range: half-open `(start, end)` windows, compared within a recording or, without
            recordings, within a subject and session.
        paradigm: `cross-subject` forbids a shared subject, `cross-session` a shared session,
            `within-session` neither. With `None`, a shared subject is a warning.
        strict: raise `LeakError` unless the audit passes.
        allow_index_reuse: waive rows that are on two sides.
        n_rows: the number of rows, where nothing else gives it.
        val_idx: a validation side, which is compared with both others.
        groups: further ids that no two sides may share, as `{"site": ids}` or a frame.
        labels: warn if a recording on two sides has only one label.
        gap: the least distance between windows (or else times) of different sides.
        time_order: within each recording, demand train, then validation, then test.
        time: each row's time on one common clock; demands that order over all rows.
    """
    __tracebackhide__ = True
    check_paradigm(paradigm)
    data = Rows(
        subject=subject,
        session=session,
        sample_range=sample_range,
        recording=recording,
        groups=groups,
        labels=labels,
        time=time,
        n_rows=n_rows,
    )
    demands = Demands(paradigm, allow_index_reuse, gap, time_order or time is not None)
    check_demands(data, demands)
    given = {"train_idx": train_idx, "test_idx": test_idx}
    if val_idx is not None:
        given["val_idx"] = val_idx
    positions, doubts = data.sides(**given)
    sides = dict(zip(("train", "test", "validation"), positions, strict=False))
    report = audit(data, sides, demands, [*doubts, *id_doubts(data, positions)])
    if strict:
        report.raise_if_failed()
    return report


def check_demands(data: Rows, demands: Demands) -> None:
    data.require(demands.paradigm)
    clock = data.windows or data.time
    if clock:
        clock.margin(demands.gap)
    elif demands.gap is not None or demands.time_order:
        asked = "time_order" if demands.time_order else "gap"
        raise InputError(f"{asked} needs times", hint="pass sample_range or time")


def id_doubts(data: Rows, sides: Sequence[Array]) -> list[Finding]:
    doubtful = [ids for ids in data.levels if ids.has_missing or ids.labels.dtype == object]
    if not doubtful:
        return []
    used = np.zeros(data.length or 0, bool)
    for rows in sides:
        used[rows] = True
    # A column may be given twice, as the recording and as a group.
    found = (finding for ids in doubtful for finding in ids.doubts(used))
    return list({finding.message: finding for finding in found}.values())


def audit(
    data: Rows, positions: Mapping[str, Array], demands: Demands, doubts: Sequence[Finding] = ()
) -> AuditReport:
    names = [name for name in ("train", "validation", "test") if name in positions]
    sides = [Side(name, positions[name], data) for name in names]
    outcome = Outcome(skipped=list(_not_given(data)))
    for side in sides:
        if not len(side.rows) and side.name == "validation":
            outcome.skip("validation", "the validation side is empty")
        elif not len(side.rows):
            outcome.incomplete = outcome.incomplete or f"the {side.name} side is empty"
    filled = [side for side in sides if len(side.rows)]
    pairs = [Pair(a, b, demands, outcome) for a, b in itertools.combinations(filled, 2)]
    pairs.sort(key=lambda pair: (pair.late.name != "test", pair.early.name != "train"))
    comparisons = [pair.compare() for pair in pairs]
    main = pairs[0] if pairs and comparisons[0].sides == ("train", "test") else None

    findings = [*outcome.findings, *doubts]
    return AuditReport(
        findings=sorted(findings, key=lambda finding: finding.severity != "error"),
        checked=list(dict.fromkeys(outcome.checked)),
        skipped=list(dict.fromkeys(outcome.skipped)),
        waived=outcome.waived,
        incomplete=outcome.incomplete,
        paradigm=demands.paradigm,
        sizes={side.name: len(side.rows) for side in sides},
        clock_scope=data.scope_name if data.windows else None,
        comparisons=comparisons,
        group_stats=main.group_stats if main else None,
        temporal_stats=main.temporal_stats if main else None,
        notes=list(_notes(data)),
        _indices=dict(positions),
        _culprits=outcome.culprits,
        _spans={side.name: side.spans for side in filled} if data.windows and pairs else {},
        _clocks=None if data.scope is None else data.scope.labels,
        _kind=data.windows.kind if data.windows else "number",
        _rounding=data.windows.rounding if data.windows else 0,
    )


def _not_given(data: Rows) -> Iterator[Skipped]:
    if data.subject is None and data.session is None and not data.groups:
        yield Skipped("shared-group", "no subjects or other groups were given")
    if not data.windows:
        yield Skipped("window-overlap", "no window ranges (start and end) were given")
    if data.labels is not None and data.scope is None:
        yield Skipped("constant-label", "no recordings or subjects were given")


def _notes(data: Rows) -> Iterator[str]:
    if not data.windows or data.recording is not None:
        return
    if data.scope is None:
        yield "No recording was given, so all windows were compared on one clock."
    else:
        yield (
            f"No recording was given, so windows were compared within each {data.scope_name} "
            f"({plural(len(data.scope), 'clock')})."
        )
