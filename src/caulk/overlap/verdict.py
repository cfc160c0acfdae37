"""Put the comparisons of all splits together, with what could not be checked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from caulk.core.plaintext import plural, shortened
from caulk.core.report import SEVERITIES, Finding, Location, Skipped
from caulk.data.pictures.matching import SMALLEST
from caulk.overlap.findings import Comparison
from caulk.overlap.images import ImageTarget
from caulk.overlap.matchfile import Side
from caulk.overlap.report import OverlapReport, SplitFigures
from caulk.overlap.settings import Settings
from caulk.overlap.summary import Summary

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
    rules = _RULES | ({"semantic": "similar-image"} if settings.is_images else {})
    checked = [rules[kind] for it in comparisons for kind in it.searched]
    checked += ["shared-group" for it in comparisons if it.shared]
    checked += ["conflicting-labels" for it in comparisons if it.conflicts]
    notes = [*notes, *dict.fromkeys(_look_alikes(comparisons))]
    if settings.discounted:
        notes = [
            *notes,
            f'near-copies are judged without a template that most rows of a split share ("'
            f'{shortened(settings.discounted.wording)}"); see --no-discount-template',
        ]
    gaps = [*skipped, *_empty_rows(splits, settings), *(it for c in comparisons for it in _gaps(c))]
    doubts = [
        *(
            f"ids of {name!r} differ only in spelling"
            for it in comparisons
            for name in it.look_alikes
        ),
        *(f"not every image of {it.name} could be read" for _, it, _ in splits if it.unreadable),
    ]
    return OverlapReport(
        incomplete=doubts[0] if doubts else None,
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
            "images": settings.is_images,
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


def _look_alikes(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for it in comparisons:
        if (
            isinstance(it.target, ImageTarget)
            and "near" in it.searched
            and it.target.index.is_strict
        ):
            yield f"the images of {it.test.name} look much alike, so only very close copies count"


def _splits(comparisons: Sequence[Comparison]) -> Iterator[tuple[Side, SplitFigures, Summary]]:
    first = comparisons[0]
    later = [(it.test, it.target.summary) for it in comparisons if it.train is first.train]
    for side, summary in [(first.train, first.tally.summary), *later]:
        groups = zip(first.wanted.groups, summary.groups, strict=True)
        figures = SplitFigures(
            name=side.name,
            files=list(side.files) if side.is_file else [],
            rows=summary.counts["rows"],
            empty=summary.counts["empty"],
            missing_groups={name: values[""] for name, values in groups},
            unreadable=[
                {"file": side.files[part], "row": row, "name": name, "reason": reason}
                for part, row, name, reason in summary.unreadable
            ],
        )
        yield side, figures, summary


def _about_split(side: Side, split: SplitFigures, summary: Summary) -> Iterator[Finding]:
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
    if split.unreadable:
        notes = [
            f"{it['file']} row {it['row']}{it['name'] and ' ' + repr(it['name'])}: {it['reason']}"
            for it in split.unreadable[:10]
        ]
        yield Finding(
            "unreadable-image",
            "warning",
            f"the image could not be read in {split.empty:,} {rows}",
            "repair or remove them, so that the check can pass",
            split.empty,
            locations,
            {"split": side.name, "rows": split.empty, "of": split.rows, "notes": notes},
        )
    if discarded := summary.counts["discarded"]:
        yield Finding(
            "text-discarded",
            "warning",
            f"--normalize ascii threw away letters or digits in {discarded:,} {rows}",
            "use the default, --normalize unicode: different texts may now look the same",
            discarded,
            locations,
            {"split": side.name, "rows": discarded, "of": split.rows},
        )


def _empty_rows(
    splits: Sequence[tuple[Side, SplitFigures, Summary]], settings: Settings
) -> Iterator[Skipped]:
    for _, split, summary in splits:
        if settings.near and (small := summary.counts["small"]):
            images = f"{plural(small, 'image')} of {split.name}"
            yield Skipped("near-copy", f"{images} with a side of under {SMALLEST} pixels")
        if split.empty and not settings.is_images:
            rows = f"{split.empty:,} of the {plural(split.rows, 'row')} of {split.name}"
            yield Skipped("empty text", f"{rows}, which can match nothing")


def _gaps(comparison: Comparison) -> Iterator[Skipped]:
    target, wanted = comparison.target, comparison.wanted
    both = f"{comparison.train.name} against {comparison.test.name}"
    if not comparison.has_text:
        what = "image" if target.settings.is_images else "text"
        yield Skipped("exact-copy", f"{both}: one side has no {what}")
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
            f"{target.settings.min_contained} characters"
            f"{' besides the template' * bool(target.settings.discounted)} (see --min-contained)",
        )
