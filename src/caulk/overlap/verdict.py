"""Put the comparisons of all splits together, with what could not be checked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from caulk.core.plaintext import plural, shortened
from caulk.core.report import SEVERITIES, Finding, Location, Skipped
from caulk.overlap.findings import Comparison
from caulk.overlap.matchfile import Side
from caulk.overlap.report import OverlapReport, SplitFigures
from caulk.overlap.settings import DEFAULT_MODEL, SEMANTIC_THRESHOLD

_RULES = {
    "exact": "exact-copy",
    "near": "near-copy",
    "contained": "contained-text",
    "semantic": "paraphrase",
}


def build_report(
    comparisons: Sequence[Comparison], skipped: Sequence[Skipped], notes: Sequence[str]
) -> OverlapReport:
    """`comparisons` starts with those of the first split, against each later one in turn."""
    first = comparisons[0]
    settings, wanted = first.target.settings, first.wanted
    splits = list(_splits(comparisons))
    findings = [finding for comparison in comparisons for finding in comparison.findings()]
    findings += [finding for split in splits for finding in _about_split(*split)]
    checked = [_RULES[kind] for it in comparisons for kind in it.searched]
    checked += ["shared-group" for it in comparisons if it.shared]
    checked += ["conflicting-labels" for it in comparisons if it.conflicts]
    if (
        settings.model not in (None, DEFAULT_MODEL)
        and settings.semantic_threshold == SEMANTIC_THRESHOLD
    ):
        notes = [
            *notes,
            "the cosine threshold was measured for another model; see --semantic-threshold",
        ]
    if settings.discounted:
        notes = [
            *notes,
            f'near-copies are judged without a template that most rows of a split share ("'
            f'{shortened(settings.discounted.wording)}"); see --no-discount-template',
        ]
    gaps = [*skipped, *_empty_rows(splits), *(it for c in comparisons for it in _gaps(c))]
    misspelt = [column for it in comparisons for column in it.look_alikes]
    return OverlapReport(
        incomplete=f"ids of {misspelt[0]!r} differ only in spelling" if misspelt else None,
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        checked=list(dict.fromkeys(checked)),
        skipped=list(dict.fromkeys(gaps)),
        pairs=[comparison.figures() for comparison in comparisons],
        splits=[figures for _, figures, _ in splits],
        matches=[match for comparison in comparisons for match in comparison.sample()],
        matches_total=sum(int(mask.sum()) for it in comparisons for mask in it.rows.values()),
        kernel=", ".join(sorted({name for it in comparisons for name in it.tally.kernels})),
        settings={
            "text": list(wanted.text),
            "whole_rows": settings.whole_rows,
            "normalize": settings.normalize,
            "near": settings.near,
            "discount_template": settings.discount_template,
            "template": settings.discounted and settings.discounted.wording[:300],
            "min_contained": settings.min_contained if settings.contained else None,
            "model": settings.model,
            "semantic_threshold": settings.semantic_threshold if settings.model else None,
        },
        notes=sorted(notes),
    )


def _splits(comparisons: Sequence[Comparison]) -> Iterator[tuple[Side, SplitFigures, int]]:
    """Each split, its figures, and how many of its rows lost text to `ascii`."""
    first = comparisons[0]
    counts = first.tally.counts
    found = [
        (first.train, counts["rows"], counts["empty"], first.tally.groups, counts["discarded"])
    ]
    found += [
        (
            it.test,
            len(it.target),
            int((it.target.row_keys < 0).sum()),
            it.target.groups,
            it.target.discarded,
        )
        for it in comparisons
        if it.train is first.train
    ]
    for side, rows, empty, groups, discarded in found:
        missing = {name: it[""] for name, it in zip(first.wanted.groups, groups, strict=True)}
        files = list(side.files) if side.is_file else []
        figures = SplitFigures(
            name=side.name, files=files, rows=rows, empty=empty, missing_groups=missing
        )
        yield side, figures, discarded


def _about_split(side: Side, split: SplitFigures, discarded: int) -> Iterator[Finding]:
    locations = [Location("data", file) for file in split.files[:1]]
    rows = f"of the {plural(split.rows, 'row')} of {side.name}"
    for column, missing in split.missing_groups.items():
        if missing:
            yield Finding(
                "missing-group",
                "warning",
                f"{column!r} is missing in {missing:,} {rows}, so their group was not checked",
                "fill in the group of those rows, or leave them out of the evaluation",
                missing,
                locations,
                {"split": side.name, "column": column, "rows": missing, "of": split.rows},
            )
    if discarded:
        yield Finding(
            "text-discarded",
            "warning",
            f"--normalize ascii threw away letters or digits in {discarded:,} {rows}",
            "use the default, --normalize unicode: different texts may now look the same",
            discarded,
            locations,
            {"split": side.name, "rows": discarded, "of": split.rows},
        )


def _empty_rows(splits: Sequence[tuple[Side, SplitFigures, int]]) -> Iterator[Skipped]:
    for _, split, _ in splits:
        if split.empty:
            rows = f"{split.empty:,} of the {plural(split.rows, 'row')} of {split.name}"
            yield Skipped("empty text", f"{rows}, which can match nothing")


def _gaps(comparison: Comparison) -> Iterator[Skipped]:
    target, wanted = comparison.target, comparison.wanted
    both = f"{comparison.train.name} against {comparison.test.name}"
    if not comparison.has_text:
        yield Skipped("exact-copy", f"{both}: one side has no text")
    for column in wanted.groups:
        if column not in comparison.shared:
            yield Skipped("shared-group", f"{both}: one side has no value of {column!r}")
    if wanted.label is not None and comparison.has_text and not comparison.conflicts:
        yield Skipped("conflicting-labels", f"{both}: one side has no value of {wanted.label!r}")
    if target.settings.discounted and (
        bare := int(target.weights[[not it for it in comparison.texts.bodies]].sum())
    ):
        rows = f"{plural(bare, 'row')} of {comparison.test.name}"
        yield Skipped("near-copy", f"{rows} with hardly any text besides the template")
    if target.settings.contained and (
        short := int(target.weights.sum() - target.weights[comparison.texts.long_enough].sum())
    ):
        yield Skipped(
            "contained-text",
            f"{plural(short, 'row')} of {comparison.test.name} with fewer than "
            f"{target.settings.min_contained} characters (see --min-contained)",
        )
