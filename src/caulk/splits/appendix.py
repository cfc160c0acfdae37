"""An audit and the sample-size figures together, for a paper's appendix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from caulk.core.errors import InputError
from caulk.core.plaintext import printable
from caulk.core.strict_json import to_json
from caulk.splits.arguments import check_paradigm
from caulk.splits.report import AuditReport
from caulk.splits.wording import percent

ByRecording = Mapping[Any, Mapping[str, Any]]


def experiment_report(
    report: AuditReport,
    sizes: ByRecording | None = None,
    dims: ByRecording | None = None,
    dataset_name: str | None = None,
    paradigm: str | None = None,
) -> str:
    """Text for an appendix. `sizes` is from `independent_capacity`, `dims` from
    `dimensionality_report`; `paradigm` defaults to the audit's."""
    paradigm = _paradigm(report, paradigm)
    lines = [f"Dataset: {dataset_name}"] if dataset_name else []
    lines += [f"Paradigm: {paradigm}"] if paradigm else []
    lines += [""] if lines else []
    figures: list[tuple[str, float | None, Callable[[float], str]]] = [
        ("shared rows", report.index_overlap_count, str),
        ("subject overlap", report.subject_overlap_count, str),
        ("temporal overlap rate", report.temporal_overlap_rate, percent),
        ("max window overlap", report.max_window_overlap, percent),
    ]
    lines.append("Leakage audit:")
    for name, value, show in figures:
        lines.append(f"  {name}: {'not checked' if value is None else show(value)}")
    lines.append(f"  verdict: {_verdict(report)}")
    lines += [f"  {finding.severity}: {finding.message}" for finding in report.findings]
    lines += [f"  waived: {it.finding.message}" for it in report.waived if it.finding]
    lines += [f"  skipped {skipped}" for skipped in report.skipped]
    lines += [f"  {note}" for note in report.notes]
    if paradigm != report.paradigm:
        judged = report.paradigm or "no paradigm"
        lines.append(f"  The audit was run under {judged}, so {paradigm} was not enforced.")
    if sizes:
        lines += ["", "Effective sample size (an upper bound, from tiling):"]
        lines += [
            f"  {name}: {size['nominal_windows']} nominal, at most {size['independent_capacity']} "
            f"independent ({size['inflation_factor']:.2f}x inflation)"
            for name, size in sizes.items()
        ]
    if dims:
        lines += ["", "Covariance estimability:"]
        for name, entry in dims.items():
            within, across = entry["per_trial"], entry["across_trials"]
            rank = "rank-deficient" if within["rank_deficient"] else "full rank"
            state = "under-determined" if across["ill_conditioned"] else "determined"
            lines += [
                f"  {name}: per trial {rank} ({within['n_channels']} channels, "
                f"{within['n_samples']} samples, C/N = {within['mp_ratio']:.2f})",
                f"    across trials {state} ({entry['p']} parameters, at most "
                f"{across['n_samples']} independent windows, p/N = {across['param_ratio']:.2f})",
            ]
    return "\n".join(map(printable, lines))


def experiment_report_dict(
    report: AuditReport,
    sizes: ByRecording | None = None,
    dims: ByRecording | None = None,
    dataset_name: str | None = None,
    paradigm: str | None = None,
) -> dict[str, Any]:
    """What `experiment_report` says, as strict JSON data."""
    paradigm = _paradigm(report, paradigm)
    audit = report.to_dict()
    figures = audit.pop("figures")
    del figures["timeline"]
    return {
        "dataset_name": to_json(dataset_name),
        "paradigm": paradigm,
        "audit": {**audit, **figures, "violations": audit["findings"]},
        "sizes": to_json(sizes),
        "dims": to_json(dims),
    }


def _paradigm(report: AuditReport, paradigm: str | None) -> str | None:
    check_paradigm(paradigm)
    if not isinstance(report, AuditReport):
        raise InputError(
            f"report must come from audit_split, and is a {type(report).__name__}",
            hint="for a cross-validation, pass one of its folds",
        )
    return paradigm or report.paradigm


def _verdict(report: AuditReport) -> str:
    if report.errors:
        return "leakage detected"
    if report.status == "incomplete":
        return f"incomplete ({report.incomplete or 'nothing could be checked'})"
    if report.warnings:
        return "no error, but warnings to review"
    return "no leakage detected" + (" in what was checked" if report.skipped else "")
