"""From the tally of two splits to their figures, findings and sample of matches."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.plaintext import plural
from caulk.core.report import Finding, Location, Severity
from caulk.core.strict_json import EVIDENCE_CAP, capped
from caulk.data.chance import UNIQUE_TEXT, explains, weigh
from caulk.data.ids import trimmed
from caulk.data.pictures.decoding import preview
from caulk.overlap.matchfile import Side
from caulk.overlap.report import Match, MatchedRow, PairFigures
from caulk.overlap.sample import Chance
from caulk.overlap.settings import Wanted
from caulk.overlap.sources import Rows
from caulk.overlap.tally import BINS, Tally, Witness, witness
from caulk.overlap.target import KINDS, NO_LABEL, Target
from caulk.overlap.texts import TextTarget, text_width

SAMPLE = 200

_EXAMPLES = 3
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Comparison:
    train: Side
    test: Side
    target: Target
    tally: Tally
    wanted: Wanted
    chance: Chance | None
    """Only the rows of a table can be equal by chance."""
    positions: tuple[int, int]
    """Those of the two splits among all."""

    @property
    def has_text(self) -> bool:
        return bool(self.target.keys) and self.tally.counts["empty"] < self.tally.counts["rows"]

    @property
    def texts(self) -> TextTarget:
        assert isinstance(self.target, TextTarget)
        return self.target

    @functools.cached_property
    def searched(self) -> list[str]:
        """The kinds of match that could have been found."""
        settings = self.target.settings
        is_on = {
            "exact": True,
            "near": settings.near,
            "contained": settings.contained and len(self.texts.long_enough),
            "semantic": settings.model,
        }
        return [kind for kind in KINDS if self.has_text and is_on[kind]]

    @functools.cached_property
    def rows(self) -> dict[str, Mask]:
        """The test rows that each kind of match is reported for."""
        found = {k: self.target.rows_with(best.matched) for k, best in self.tally.best.items()}
        found["semantic"] &= ~(found["exact"] | found["near"] | found["contained"])
        found["near"] &= ~found["exact"]
        return found

    @functools.cached_property
    def shared(self) -> dict[str, list[dict[str, Any]]]:
        """For each group column that has values on both sides, those that the sides share."""
        return {
            column: [
                {"value": value, "train_rows": ours[value], "test_rows": theirs[value]}
                for value in sorted(ours.keys() - {""})
            ]
            for column, ours, theirs in zip(
                self.wanted.groups, self.tally.groups, self.target.groups, strict=True
            )
            if ours[""] < self.tally.counts["rows"] and theirs[""] < len(self.target)
        }

    @functools.cached_property
    def look_alikes(self) -> dict[str, list[tuple[str, str]]]:
        """For each group column, the values that the sides share only in two spellings."""
        found = {
            column: sorted(pair for pair in pairs if pair[1] not in shared)
            for column, pairs, shared in zip(
                self.wanted.groups, self.tally.look_alikes, self.tally.groups, strict=True
            )
        }
        return {column: pairs for column, pairs in found.items() if pairs}

    def in_shared_group(self, rows: Rows) -> Mask:
        """Which of these rows, of either split, have a group that the other has in any spelling."""
        found = np.zeros(len(rows), np.bool_)
        for values, shared in zip(rows.groups, self._shared_values, strict=True):
            found |= [trimmed(value) in shared for value in values]
        return found

    @functools.cached_property
    def _shared_values(self) -> list[set[str]]:
        return [
            set(shared).union(*pairs) - {""}
            for shared, pairs in zip(self.tally.groups, self.tally.look_alikes, strict=True)
        ]

    @functools.cached_property
    def affected(self) -> Mask:
        """The test rows that have a match of any kind, or share a group."""
        in_group = np.concatenate([self.in_shared_group(it) for it in self.target.batches])
        return np.logical_or.reduce([in_group, *self.rows.values()])  # type: ignore[no-any-return]

    @functools.cached_property
    def conflicts(self) -> dict[str, Mask] | None:
        if not (self.has_text and self.tally.counts["labelled"] and self.target.label_codes):
            return None
        return {kind: self.tally.best[kind].conflicts(self.target) for kind in ("exact", "near")}

    def figures(self) -> PairFigures:
        counts = {kind: int(self.rows[kind].sum()) for kind in self.searched}
        conflicts = self.conflicts
        histograms = {kind: self.tally.best[kind].histogram.tolist() for kind in self.searched}
        return PairFigures(
            train=self.train.name,
            test=self.test.name,
            train_rows=self.tally.counts["rows"],
            test_rows=len(self.target),
            exact=counts.get("exact"),
            near=counts["exact"] + counts["near"] if "near" in counts else None,
            shared_groups=sum(map(len, self.shared.values())) if self.shared else None,
            contained=counts.get("contained"),
            semantic=counts.get("semantic"),
            label_conflicts=int((conflicts["exact"] | conflicts["near"]).sum())
            if conflicts
            else None,
            matching_pairs={kind: sum(bins) for kind, bins in histograms.items()},
            histogram=[
                {"kind": kind, "similarity": at / BINS, "pairs": pairs}
                for kind, bins in histograms.items()
                for at, pairs in enumerate(bins)
                if pairs
            ],
        )

    def sample(self) -> list[Match]:
        return [
            self._match(kind, row, previews=True)
            for kind in self.searched
            for row in _spread(self._ranked(kind, self.rows[kind]), SAMPLE)
        ]

    def findings(self) -> Iterator[Finding]:
        if self.rows["exact"].any():
            yield self._exact()
        yield from (self._group(column) for column, values in self.shared.items() if values)
        yield from (self._spelling(*item) for item in self.look_alikes.items())
        if self.rows["contained"].any():
            yield self._contained()
        if self.rows["near"].any():
            yield self._near()
        if self.rows["semantic"].any() and self.target.settings.is_images:
            yield self._of_kind(
                "semantic",
                "similar-image",
                "warning",
                f"what may be another shot of the same scene in {self.train.name} "
                f"(cosine at least {self.target.settings.semantic_threshold:g})",
                "look at the pairs (--report FILE.html), and keep each scene on one side",
            )
        elif self.rows["semantic"].any():
            yield self._of_kind(
                "semantic",
                "paraphrase",
                "warning",
                f"a likely paraphrase or translation in {self.train.name} "
                f"(cosine at least {self.target.settings.semantic_threshold:g})",
                "read the pairs (--matches FILE), and remove those that say the same thing",
            )
        if self.conflicts and any(mask.any() for mask in self.conflicts.values()):
            yield self._labels(self.conflicts)

    def _ranked(self, kind: str, mask: Mask) -> list[int]:
        rows = np.flatnonzero(mask)
        similarities = self.tally.best[kind].similarities[self.target.row_keys[rows]]
        ranked: list[int] = rows[np.argsort(-similarities, kind="stable")].tolist()
        return ranked

    def _match(self, kind: str, row: int, previews: bool = False) -> Match:
        best, key = self.tally.best[kind], int(self.target.row_keys[row])
        return Match(
            kind=kind,
            similarity=float(best.similarities[key]),
            train=_named(self.train, best.witnesses[key], previews),
            test=_named(self.test, witness(*self.target.locate(row)), previews),
        )

    def _finding(
        self,
        rule: str,
        severity: Severity,
        count: int,
        what: str,
        help: str,
        evidence: dict[str, Any],
        file: str | None = None,
    ) -> Finding:
        """`what` is what the counted test rows have."""
        total, verb = len(self.target), "has" if count == 1 else "have"
        return Finding(
            rule,
            severity,
            f"{count:,} of the {plural(total, 'row')} of {self.test.name} {verb} {what}",
            help,
            count,
            [Location("test", file or self.test.files[0])] if self.test.is_file else [],
            {"train": self.train.name, "test": self.test.name, "rows": count, "of": total}
            | evidence,
        )

    def _of_kind(
        self, kind: str, rule: str, severity: Severity, what: str, help: str, **extra: Any
    ) -> Finding:
        rows = self._ranked(kind, self.rows[kind])
        matches = [self._match(kind, row) for row in rows[:EVIDENCE_CAP]]
        notes = [*extra.pop("notes", ()), *map(_describe, matches[:_EXAMPLES])]
        evidence = {**capped("matches", matches, total=len(rows)), **extra, "notes": notes}
        return self._finding(rule, severity, len(rows), what, help, evidence, matches[0].test.file)

    def _exact(self) -> Finding:
        what = f"an exact copy in {self.train.name}"
        count, rows, others = (
            int(self.rows["exact"].sum()),
            len(self.target),
            self.tally.counts["rows"],
        )
        expected = self.chance.expected(rows, others) if self.chance else 0.0
        if explains(count, rows, expected):
            return self._of_kind(
                "exact",
                "exact-copy",
                "warning",
                what,
                "to tell copies from chance, give files with more columns, or a --group column",
                notes=[f"these columns have so few values that chance gives about {expected:,.0f}"],
                expected_by_chance=round(expected, 1),
            )
        help = "remove the copies from one side; --matches FILE lists every pair"
        return self._of_kind("exact", "exact-copy", "error", what, help)

    def _spelling(self, column: str, pairs: list[tuple[str, str]]) -> Finding:
        counts = self.target.groups[self.wanted.groups.index(column)]
        notes = [
            f"{ours!r} in {self.train.name}, {theirs!r} in {self.test.name}"
            for ours, theirs in pairs[:_EXAMPLES]
        ]
        return self._finding(
            "look-alike-ids",
            "warning",
            sum(counts[value] for value in {theirs for _, theirs in pairs}),
            f"a value of {column!r} that {self.train.name} has in another spelling",
            "spell each id in one way, or give different groups ids that differ in more",
            {"column": column, **capped("ids", pairs), "notes": notes},
        )

    def _group(self, column: str) -> Finding:
        values = self.shared[column]
        notes = [
            f"{_quoted(it['value'])}: {plural(it['train_rows'], 'row')} in {self.train.name}, "
            f"{it['test_rows']:,} in {self.test.name}"
            for it in values[:5]
        ]
        if len(values) > len(notes):
            notes.append(f"and {len(values) - len(notes):,} more")
        return self._finding(
            "shared-group",
            "error",
            sum(it["test_rows"] for it in values),
            f"a value of {column!r} that is also in {self.train.name} "
            f"({plural(len(values), 'shared group')})",
            f"split by {column!r}, so that all rows of a group are on one side",
            {"column": column, **capped("groups", values), "notes": notes},
        )

    def _contained(self) -> Finding:
        best = self.tally.best["contained"]
        texts = (self.texts.bodies[key] for key in np.flatnonzero(best.is_whole))
        is_proven = any(text_width(text, UNIQUE_TEXT) >= UNIQUE_TEXT for text in texts)
        edited = int(self.target.rows_with(best.matched & ~best.is_whole).sum())
        return self._of_kind(
            "contained",
            "contained-text",
            "error" if is_proven else "warning",
            f"a copy inside a longer text in {self.train.name}"
            + f" ({edited:,} lightly edited)" * bool(edited),
            "remove those documents from the training data, or score without these rows",
            notes=[]
            if is_proven or edited
            else ["all of them are short, and may be common phrases"],
            edited=edited,
        )

    def _near(self) -> Finding:
        threshold = float(self.target.settings.near or 1)
        is_table = self.target.settings.is_table
        how = "equal in all cells but one" if is_table else f"similarity at least {threshold:g}"
        what = f"a near-copy in {self.train.name} ({how})"
        if self.rows["exact"].any():
            what += ", besides those with an exact copy"
        help = "read the pairs (--matches FILE), and keep true copies on one side"
        if self.target.settings.is_images:
            help = "look at the pairs (--report FILE.html), and keep true copies on one side"
        notes, explained = [], None
        template = self.target.settings.template
        if template and not self.target.settings.discount_template:
            rows = _spread(self._ranked("near", self.rows["near"]), SAMPLE)
            witnesses = self.tally.best["near"].witnesses
            caused = sum(
                template.explains(self.texts.texts[key], witnesses[key].text, threshold)
                for key in self.target.row_keys[rows].tolist()
            )
            if 2 * caused >= len(rows):
                explained = {"wording": template.wording[:300], "explains": caused, "of": len(rows)}
                help = "compare without the template: leave out --no-discount-template"
                notes.append(
                    f"a template shared by most rows ({_quoted(template.wording)}) causes "
                    f"{caused} of the {plural(len(rows), 'match', 'matches')} examined"
                )
        severity: Severity = "warning"
        if self.chance:
            sizes = len(self.target), self.tally.counts["rows"]
            spare = self.target.settings.spare_columns
            expected = sum(self.chance.expected_without(at, *sizes) for at in spare)
            if (
                expected > 0.05
                and weigh(int(self.rows["near"].sum()), sizes[0], expected) == "chance"
            ):
                severity, notes = "note", ["among so many rows, chance gives about as many"]
        return self._of_kind(
            "near", "near-copy", severity, what, help, notes=notes, template=explained
        )

    def _labels(self, conflicts: dict[str, Mask]) -> Finding:
        exact, near = conflicts["exact"], conflicts["near"] & ~conflicts["exact"]
        closest = [
            self._match(kind, row)
            for kind, mask in (("exact", exact), ("near", near))
            for row in self._ranked(kind, mask)[:SAMPLE]
        ]
        # Only each row's closest copy is kept, and the conflict may be with another.
        shown = [
            match
            for match in closest
            if len(
                set(self.target.code_labels([str(match.train.label), str(match.test.label)]))
                - {NO_LABEL}
            )
            > 1
        ]
        count = int(exact.sum() + near.sum())
        notes = [
            f"{it.test} is {_quoted(str(it.test.label))}, but {it.train} is "
            f"{_quoted(str(it.train.label))}"
            for it in shown[:_EXAMPLES]
        ]
        return self._finding(
            "conflicting-labels",
            "warning",
            count,
            f"a copy in {self.train.name} with another {self.wanted.label!r} "
            f"({int(exact.sum()):,} exact, {int(near.sum()):,} near)",
            "correct the wrong label; until then these rows measure label noise, not the model",
            {
                "exact": int(exact.sum()),
                "near": int(near.sum()),
                **capped("matches", shown, total=count),
                "notes": notes,
            },
        )


def _spread(items: list[int], most: int) -> list[int]:
    if len(items) <= most:
        return items
    return [items[at * (len(items) - 1) // (most - 1)] for at in range(most)]


def _named(side: Side, row: Witness, previews: bool) -> MatchedRow:
    return MatchedRow(
        split=side.name,
        file=side.files[row.part],
        row=row.row,
        id=row.id,
        label=row.label,
        excerpt=row.excerpt,
        image=preview(row.image) if previews and row.image is not None else None,
    )


def _quoted(text: str, width: int = 70) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= width else f'"{text[: width - 1]}…"'


def _describe(match: Match) -> str:
    relation = {"exact": "equals", "contained": "is inside"}.get(match.kind)
    relation = relation or f"is {int(match.similarity * 100 + 1e-9) / 100:.2f} like"
    test, train = (
        f"{row} {_quoted(row.excerpt)}" if row.excerpt else row for row in (match.test, match.train)
    )
    return f"{test} {relation} {train}"
