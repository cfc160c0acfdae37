"""The checks that compare two sides of a split."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from caulk.core.plaintext import plural
from caulk.core.report import Finding, Severity, Skipped, Waiver
from caulk.core.strict_json import EVIDENCE_CAP, capped
from caulk.data.intervals import Array, Spans
from caulk.splits.ids import Ids
from caulk.splits.report import Comparison, Culprits
from caulk.splits.rows import Rows, among, distinct
from caulk.splits.stats import GroupOverlapStats, TemporalOverlapStats
from caulk.splits.wording import listing, percent, row_evidence, share


@dataclass(frozen=True)
class Demands:
    """What the user asks of a split."""

    paradigm: str | None = None
    allow_index_reuse: bool = False
    gap: Any = None
    time_order: bool = False


class Side:
    def __init__(self, name: str, given: Array, data: Rows) -> None:
        self.name = name
        self.given = given
        self.rows = distinct(given)
        self.data = data

    @functools.cached_property
    def spans(self) -> Spans:
        return self.data.spans(self.rows)

    @functools.cached_property
    def points(self) -> Spans:
        assert self.data.time
        return Spans.of(self.data.time.start, self.data.time.end, None, self.rows)


@dataclass
class Outcome:
    """What the checks of all pairs of sides add up to."""

    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    waived: list[Waiver] = field(default_factory=list)
    culprits: dict[str, list[Culprits]] = field(default_factory=dict)
    incomplete: str | None = None

    def skip(self, rule: str, reason: str, *, demanded: bool = False) -> None:
        self.skipped.append(Skipped(rule, reason))
        if demanded:
            self.incomplete = self.incomplete or reason


class Pair:
    """Two sides: the model learns from `early`, and is judged on `late`."""

    def __init__(self, early: Side, late: Side, demands: Demands, outcome: Outcome) -> None:
        self.early, self.late, self.demands, self.outcome = early, late, demands, outcome
        self.data = early.data
        self.both = f"both {early.name} and {late.name}"
        self.figures: dict[str, Any] = {"shared_groups": {}}
        self.group_stats: GroupOverlapStats | None = None
        self.temporal_stats: TemporalOverlapStats | None = None

    def compare(self) -> Comparison:
        self._rows()
        self._subjects()
        for ids in self.data.groups:
            if (shared := self._shared(ids, demanded=True)) is not None:
                self.figures["shared_groups"][ids.name] = int(shared.sum())
                self._report_groups(ids, shared, "error")
        self._windows()
        self._gap()
        self._order()
        self._labels()
        return Comparison((self.early.name, self.late.name), **self.figures)

    def _find(
        self, rule: str, severity: Severity, message: str, advice: str, rows: Array, **evidence: Any
    ) -> Finding:
        sides = [self.early.name, self.late.name]
        evidence = {"sides": sides, **row_evidence(rows), **evidence}
        count = evidence.pop("count", len(rows))
        finding = Finding(rule, severity, message, help=advice, count=count, evidence=evidence)
        self.outcome.findings.append(finding)
        return finding

    def _blame(self, early: Culprits, late: Culprits) -> None:
        self.outcome.culprits.setdefault(self.early.name, []).append(early)
        self.outcome.culprits.setdefault(self.late.name, []).append(late)

    def _of_late(self, count: int, noun: str = "rows") -> str:
        return share(count, len(self.late.rows), f"{self.late.name} {noun}")

    def _rows(self) -> None:
        shared = self.late.rows[among(self.late.rows, self.early.rows)]
        self.figures["index_overlap_count"] = len(shared)
        self.outcome.checked.append("shared-row")
        if not len(shared):
            return
        message = (
            f"{self._of_late(len(shared))} are also {self.early.name} rows: "
            f"{listing(shared, len(shared))}"
        )
        advice = "give each row to one side"
        self._find("shared-row", "error", message, advice, shared, of=len(self.late.rows))
        if self.demands.allow_index_reuse:
            finding = self.outcome.findings.pop()
            self.outcome.waived.append(Waiver("allow_index_reuse is set", finding=finding))
        else:
            self._blame(partial(np.asarray, shared), partial(np.asarray, shared))

    def _shared(self, ids: Ids, *, demanded: bool) -> Array | None:
        present = [ids.present(side.rows) for side in (self.early, self.late)]
        for side, found in zip((self.early, self.late), present, strict=True):
            if not found.any():
                reason = f"no {side.name} row has a {ids.name} id"
                self.outcome.skip("shared-group", reason, demanded=demanded)
                return None
        return present[0] & present[1]

    def _subjects(self) -> None:
        subject, sessions, paradigm = self.data.subject, self.data.sessions, self.demands.paradigm
        shared = pairs = None
        if subject is not None:
            shared = self._shared(subject, demanded=paradigm in ("cross-subject", "cross-session"))
        if sessions is not None and (subject is None or shared is not None):
            pairs = self._shared(sessions, demanded=paradigm == "cross-session")
        if sessions is not None and pairs is not None:
            self.figures["session_overlap_count"] = int(pairs.sum())
            if paradigm == "cross-session":
                self._report_groups(sessions, pairs, "error")
            elif paradigm is None and subject is None:
                self._report_groups(sessions, pairs, "warning")
        if subject is None or shared is None:
            return
        self.figures["subject_overlap_count"] = int(shared.sum())
        self.group_stats = GroupOverlapStats(
            frozenset(subject.named(subject.present(self.early.rows))),
            frozenset(subject.named(subject.present(self.late.rows))),
            frozenset(subject.named(shared)),
            frozenset(() if sessions is None or pairs is None else sessions.named(pairs)),
        )
        if paradigm in (None, "cross-subject"):
            self._report_groups(subject, shared, "error" if paradigm else "warning")

    def _spellings(self, rule: str, ids: Ids | None) -> None:
        if ids is not None and ids.is_misspelt_across(self.early.rows, self.late.rows):
            reason = (
                f"{ids.name} ids of {self.early.name} and {self.late.name} differ only in spelling"
            )
            self.outcome.skip(rule, reason, demanded=True)

    def _report_groups(self, ids: Ids, shared: Array, severity: Severity) -> None:
        self.outcome.checked.append("shared-group")
        if severity == "error":
            self._spellings("shared-group", ids)
        if not (count := int(shared.sum())):
            return
        rows = _members(self.late.rows, ids.codes, shared)
        names = ids.named(np.flatnonzero(shared)[:EVIDENCE_CAP])
        total = int(ids.present(self.late.rows).sum())
        nouns = f"{ids.name}s" if ids.name in ("subject", "session", "group") else f"{ids.name} ids"
        advice = f"split by {ids.name}, so that each one's rows are all on one side"
        if severity == "warning":
            advice = (
                f"that is a leak if the score is to hold for new {nouns}; name the paradigm "
                "with --paradigm (cross-subject, cross-session or within-session) to have it judged"
            )
        self._find(
            "shared-group",
            severity,
            f"{share(count, total, f'{self.late.name} {nouns}')} also have {self.early.name} "
            f"rows: {listing(names, count)}",
            advice,
            rows,
            count=count,
            of=total,
            level=ids.name,
            notes=[f"they hold {self._of_late(len(rows))}"],
            **capped("groups", names, total=count),
        )
        if severity == "error":
            self._blame(
                *(
                    partial(_members, side.rows, ids.codes, shared)
                    for side in (self.early, self.late)
                )
            )

    def _windows(self) -> None:
        windows = self.data.windows
        if not windows:
            return
        early, late = self.early.spans, self.late.spans
        if not len(early) or not len(late):
            side = self.late if len(early) else self.early
            reason = f"no {side.name} row has a {self.data.scope_name} id, which windows need"
            self.outcome.skip("window-overlap", reason, demanded=True)
            return
        stats, rows = TemporalOverlapStats._measure(early, late, self.late.given, windows.rounding)
        self.temporal_stats = stats
        self.figures["temporal_overlap_rate"] = stats.overlap_rate
        self.figures["max_window_overlap"] = stats.max_overlap
        self.outcome.checked.append("window-overlap")
        self._spellings("window-overlap", self.data.scope)
        if not len(rows):
            return
        self._find(
            "window-overlap",
            "error",
            f"{share(len(rows), len(late), f'{self.late.name} windows')} share samples with a "
            f"{self.early.name} window; the worst pair overlaps by {percent(stats.max_overlap)}",
            "keep each recording on one side, or cut it in time and drop the windows that "
            "straddle the cut",
            np.sort(rows),
            of=len(late),
            n_pairs=stats.n_pairs,
            max_overlap=stats.max_overlap,
            notes=self._clock_doubts(rows),
        )
        self._blame(partial(_meeting, early, late, -windows.rounding), partial(np.asarray, rows))

    def _clock_doubts(self, rows: Array) -> list[str]:
        """Ways in which two clocks may have been taken for one."""
        scope, subject = self.data.scope, self.data.subject
        if scope is None:
            return ["if the windows come from more than one recording, say which with recording"]
        if self.data.recording is None or subject is None:
            return []
        known = scope.known(self.early.rows)
        owner = np.full(len(scope), -1, np.int32)
        owner[scope.codes[known]] = subject.codes[known]
        if (owner[scope.codes[rows]] == subject.codes[rows]).all():
            return []
        return [
            "some recording ids are used by several subjects; if those are separate recordings, "
            "make the ids unique, such as (subject, recording)"
        ]

    def _gap(self) -> None:
        clock = self.data.windows or self.data.time
        if self.demands.gap is None or not clock:
            return
        early, late = (s.spans if self.data.windows else s.points for s in (self.early, self.late))
        if not len(early) or not len(late):
            return
        margin = clock.margin(self.demands.gap)
        near = late.meets(early, margin)
        self.outcome.checked.append("gap-too-small")
        if near.any():
            self._blame(
                partial(_meeting, early, late, margin), partial(np.asarray, late.rows[near])
            )
        if self.data.windows:
            near &= ~late.meets(early, -clock.rounding)
        if count := int(near.sum()):
            noun = "window" if self.data.windows else "row"
            self._find(
                "gap-too-small",
                "error",
                f"{self._of_late(count, noun + 's')} are closer to a {self.early.name} {noun} "
                f"than the required gap of {self.demands.gap}",
                f"drop the {self.early.name} {noun}s beside each boundary",
                np.sort(late.rows[near]),
                of=len(self.late.rows),
                gap=self.demands.gap,
            )

    def _order(self) -> None:
        clock = self.data.time or self.data.windows
        if not self.demands.time_order or not clock:
            return
        early, late = (s.points if self.data.time else s.spans for s in (self.early, self.late))
        if not np.isin(early.scope[early.heads], late.scope[late.heads]).any():
            reason = (
                f"no {self.data.scope_name} is in {self.both}, so their clocks cannot be "
                "compared; give each row's time on a common clock"
            )
            self.outcome.skip("train-on-future", reason)
            return
        self.outcome.checked.append("train-on-future")
        after = _beyond(early, late, clock.rounding, later=True)
        if not len(after):
            return
        before = _beyond(late, early, clock.rounding, later=False)
        scope = None if self.data.time else self.data.scope_name
        within = f" of their {scope}" if scope else ""
        self._find(
            "train-on-future",
            "error",
            f"{share(len(after), len(self.early.rows), f'{self.early.name} rows')} are later than "
            f"the first {self.late.name} row{within}",
            f"cut in time, with every {self.early.name} row before the {self.late.name} rows",
            np.sort(after),
            of=len(self.early.rows),
            notes=[f"{self._of_late(len(before))} are earlier than a {self.early.name} row"],
        )
        self._blame(partial(np.asarray, after), partial(np.asarray, before))

    def _labels(self) -> None:
        labels, scope = self.data.labels, self.data.scope
        if labels is None or scope is None:
            return
        self.outcome.checked.append("constant-label")
        early, late = (labels.known(scope.known(side.rows)) for side in (self.early, self.late))
        shared = scope.present(early) & scope.present(late)
        rows = np.r_[early, late]
        one_label = np.zeros(len(scope), np.int32)
        one_label[scope.codes[rows]] = labels.codes[rows]
        varied = scope.present(rows[one_label[scope.codes[rows]] != labels.codes[rows]])
        constant = shared & ~varied
        if count := int(constant.sum()):
            names = scope.named(np.flatnonzero(constant)[:EVIDENCE_CAP])
            self._find(
                "constant-label",
                "warning",
                f"the label is constant within {count:,} of the "
                f"{plural(int(shared.sum()), scope.name)} in {self.both}, so recognising the "
                f"{scope.name} gives the label: {listing(names, count)}",
                f"keep each {scope.name} on one side",
                _members(self.late.rows, scope.codes, constant),
                count=count,
                of=int(shared.sum()),
                level=scope.name,
                **capped("groups", names, total=count),
            )


def _members(rows: Array, codes: Array, chosen: Array) -> Array:
    return rows[chosen[codes[rows]]]


def _meeting(spans: Spans, others: Spans, margin: float) -> Array:
    return spans.rows[spans.meets(others, margin)]


def _beyond(spans: Spans, others: Spans, rounding: float, *, later: bool) -> Array:
    """The rows that start after the first of `others` in their scope, or before the last."""
    edges = others.heads if later else np.r_[others.heads[1:], len(others)] - 1
    at = edges[np.minimum(np.searchsorted(others.scope[edges], spans.scope), len(edges) - 1)]
    distance = spans.start - others.start[at]
    beyond: Array = (distance if later else -distance) > rounding
    beyond &= others.scope[at] == spans.scope
    return spans.rows[beyond]
