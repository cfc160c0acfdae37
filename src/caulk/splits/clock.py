"""Audit a split of simulation runs by their simulated time."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.plaintext import plural
from caulk.core.report import Finding, Section, Severity, Skipped
from caulk.core.strict_json import EVIDENCE_CAP, capped, to_json
from caulk.data.intervals import Array, Spans
from caulk.splits.report import SplitReport
from caulk.splits.runs import Runs, as_table, read_runs
from caulk.splits.sides import SIDES
from caulk.splits.timeline import joined, lane_data, shared_time, timeline_data
from caulk.splits.wording import listing, share

MAX_PAIRS = 10_000
_PAIRS_IN_JSON = 1000
_RUNS_DRAWN = 60


@dataclass(frozen=True, kw_only=True)
class ClockReport(SplitReport):
    """What `audit_temporal_split` found. `None` was not measured."""

    check: str = "clock"
    sizes: Mapping[str, int] = field(default_factory=dict)
    train_max_s: float | None = None
    test_min_s: float | None = None
    leak_margin_s: float | None = None
    rule_a_order_ok: bool | None = None
    rule_b_overlaps: Sequence[tuple[Any, Any]] | None = None
    """Pairs of run ids, the earlier side's first; at most 10,000."""
    rule_b_overlap_count: int | None = None
    wall_clock_consistent: bool | None = None
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    timeline: Mapping[str, Any] | None = field(default=None, repr=False)
    notes: Sequence[str] = ()

    @property
    def next_step(self) -> str:
        """What to do about this outcome."""
        if self.errors:
            return f"Do not report scores from this split: {self.errors[0].help}."
        if self.status == "incomplete":
            return (
                "Give every run a side and an interval, with runs in train and test; audit again."
            )
        if self.warnings:
            return f"Before relying on this split, {self.warnings[0].help}."
        return "Go ahead with this split, and audit it again whenever runs are added."

    def figures(self) -> dict[str, Any]:
        pairs = None if self.rule_b_overlaps is None else self.rule_b_overlaps[:_PAIRS_IN_JSON]
        return {
            "sizes": self.sizes,
            "train_max_s": self.train_max_s,
            "test_min_s": self.test_min_s,
            "leak_margin_s": self.leak_margin_s,
            "rule_a_order_ok": self.rule_a_order_ok,
            "rule_b_overlaps": pairs,
            "rule_b_overlap_count": self.rule_b_overlap_count,
            "rule_b_overlaps_capped": len(pairs or ()) < (self.rule_b_overlap_count or 0),
            "wall_clock_consistent": self.wall_clock_consistent,
            "ranges": self.ranges,
            "next_step": self.next_step,
            "timeline": self.timeline,
            "notes": self.notes,
        }

    def sections(self) -> list[Section]:
        rows = [
            [side, f"{self.sizes[side]:,}", _number(first), _number(last)]
            for side, (first, last) in self.ranges.items()
        ]
        lines = list(self.notes)
        if self.leak_margin_s is not None:
            margin = _number(self.leak_margin_s)
            lines.append(f"margin (first test time less last train time): {margin} s")
        # With a finding, the next step is its help, which has been printed already.
        if not self.errors and (self.status == "incomplete" or not self.warnings):
            lines.append(f"next: {self.next_step}")
        header = ["side", "runs", "from (s)", "to (s)"] if rows else []
        return [Section("Simulated time", header, rows, lines)]


def audit_temporal_split(runs: Any, *, metadata: Any = None, strict: bool = False) -> ClockReport:
    """Check that train, validation and test runs follow each other in simulated time.

    `runs` is `RunMeta` records, or a frame with those columns. With `metadata`, `runs` needs only
    `run_id` and `split`, and the two are joined on `run_id`. Rule A: each side ends before the
    next starts. Rule B: no two closed intervals of different sides meet.
    """
    __tracebackhide__ = True
    described = None if metadata is None else as_table(metadata, "metadata")
    report = audit_runs(read_runs(as_table(runs, "runs"), described, {}))
    if strict:
        report.raise_if_failed()
    return report


def audit_runs(runs: Runs) -> ClockReport:
    return _Audit(runs).report()


def _number(value: float) -> str:
    return f"{value:.12g}"


class _Audit:
    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self.findings: list[Finding] = []
        self.checked: list[str] = []
        self.skipped: list[Skipped] = []
        self.sides = {
            name: Spans.of(runs.start, runs.end, None, rows)
            for code, name in enumerate(SIDES)
            if len(rows := np.flatnonzero(runs.side == code))
        }
        self.pairs = list(itertools.combinations(self.sides, 2))
        self.pairs.sort(key=lambda pair: pair != ("train", "test"))
        # 0.1 * 3 does not start after 0.3 ends.
        size = max(np.abs(runs.start).max(initial=0), np.abs(runs.end).max(initial=0))
        self.rounding = 2 * sys.float_info.epsilon * float(size)

    def report(self) -> ClockReport:
        runs, sides = self.runs, self.sides
        self._two_sides()
        ordered = [self._order(*pair) for pair in self.pairs]
        overlaps, count = self._overlaps()
        consistent = self._wall_clock()
        self._steps()
        self._unmatched(runs.without_metadata, "in the manifest without metadata")
        self._unmatched(runs.unlisted, "with metadata but not in the manifest")

        empty = [side for side in ("train", "test") if side not in sides]
        reasons = [f"the {side} side is empty" for side in empty]
        if unmatched := len(runs.without_metadata) + len(runs.unlisted):
            reasons.append(f"{plural(unmatched, 'run')} could not be checked")
        ranges = {name: (float(it.start[0]), float(it.end.max())) for name, it in sides.items()}
        train_max = ranges["train"][1] if "train" in ranges else None
        test_min = ranges["test"][0] if "test" in ranges else None
        return ClockReport(
            findings=self.findings,
            checked=list(dict.fromkeys(self.checked)),
            skipped=self.skipped,
            incomplete="; ".join(reasons) or None,
            sizes={name: len(self._runs_of(spans.rows)) for name, spans in sides.items()},
            train_max_s=train_max,
            test_min_s=test_min,
            leak_margin_s=None if train_max is None or test_min is None else test_min - train_max,
            rule_a_order_ok=None if empty and all(ordered) else all(ordered),
            rule_b_overlaps=overlaps if self.pairs else None,
            rule_b_overlap_count=count if self.pairs else None,
            wall_clock_consistent=consistent,
            ranges=ranges,
            timeline=self._timeline() if sides else None,
            notes=runs.notes,
        )

    def _runs_of(self, rows: Array) -> Array:
        return np.flatnonzero(np.bincount(self.runs.run[rows], minlength=1))

    def _find(
        self, rule: str, severity: Severity, message: str, advice: str, runs: Array, **more: Any
    ) -> None:
        names = self.runs.ids[runs[:EVIDENCE_CAP]].tolist()
        evidence = {**capped("runs", names, total=len(runs)), **more}
        message = f"{message}: {listing(names, len(runs))}"
        self.findings.append(Finding(rule, severity, message, advice, len(runs), (), evidence))

    def _share(self, runs: Array, side: str) -> str:
        return share(len(runs), len(self._runs_of(self.sides[side].rows)), f"{side} runs")

    def _two_sides(self) -> None:
        run, side = self.runs.listed
        seen = np.zeros((len(self.runs.ids), len(SIDES)), bool)
        seen[run, side] = True
        self.checked += ["shared-run"] if len(run) else []
        if len(twice := np.flatnonzero(seen.sum(axis=1) > 1)):
            message = f"{share(len(twice), len(seen), 'runs')} are listed on more than one side"
            self._find("shared-run", "error", message, "list each run on one side", twice)

    def _order(self, early: str, late: str) -> bool:
        self.checked.append("train-on-future")
        spans, first = self.sides[early], self.sides[late].start[0]
        runs = self._runs_of(spans.rows[spans.end + self.rounding >= first])
        if len(runs):
            last = spans.end.max()
            self._find(
                "train-on-future",
                "error",
                f"{self._share(runs, early)} do not end before {late} starts at {_number(first)} s",
                f"start every {late} run after {_number(last)} s, or end every {early} run "
                f"before {_number(first)} s",
                runs,
                sides=[early, late],
                margin_s=first - last,
            )
        return not len(runs)

    def _overlaps(self) -> tuple[list[tuple[Any, Any]], int]:
        overlaps: list[tuple[Any, Any]] = []
        total = 0
        for early, late in self.pairs:
            self.checked.append("run-overlap")
            a, b = self.sides[early], self.sides[late]
            counts = a.counts(b, self.rounding, closed=True)
            if not (count := int(counts.sum())):
                continue
            i, j = a.pairs(b, self.rounding, closed=True, limit=MAX_PAIRS)
            names = (self.runs.ids[self.runs.run[rows]].tolist() for rows in (a.rows[i], b.rows[j]))
            # A run may be listed twice, or in several pieces.
            found = list(dict.fromkeys(zip(*names, strict=True)))
            count = len(found) if count == len(i) else count
            overlaps += found
            total += count
            runs = self._runs_of(a.rows[counts > 0])
            self._find(
                "run-overlap",
                "error",
                f"{self._share(runs, early)} share simulated time with a {late} run",
                "move or trim those runs; the intervals are closed, so a shared end counts",
                runs,
                sides=[early, late],
                notes=[f"pairs: {listing(found, count)}"],
                **capped("pairs", found, total=count),
            )
        return overlaps[:MAX_PAIRS], total

    def _wall_clock(self) -> bool | None:
        if ("train", "test") not in self.pairs:
            return None
        started, train, test = self.runs.started, self.sides["train"].rows, self.sides["test"].rows
        unknown = [int(np.isnan(started[rows]).sum()) for rows in (train, test)]
        if unknown[0] == len(train) or unknown[1] == len(test):
            side = "train" if unknown[0] == len(train) else "test"
            self.skipped.append(Skipped("wall-clock-order", f"no {side} run has a run_started_at"))
            return None
        if sum(unknown):
            reason = f"for {plural(sum(unknown), 'run')} without a run_started_at"
            self.skipped.append(Skipped("wall-clock-order", reason))
        self.checked.append("wall-clock-order")
        runs = self._runs_of(train[started[train] > np.nanmin(started[test])])
        if len(runs):
            self._find(
                "wall-clock-order",
                "warning",
                f"{self._share(runs, 'train')} were started after the first test run",
                "review whether test results shaped those runs, and whether the simulated and "
                "wall-clock times are recorded rightly",
                runs,
            )
        return not len(runs)

    def _steps(self) -> None:
        step = self.runs.step
        if self.pairs and np.isnan(step).all():
            self.skipped.append(Skipped("gap-too-small", "no run has a dt_s"))
            return
        for early, late in itertools.pairwise(self.sides):
            self.checked.append("gap-too-small")
            a, b = self.sides[early], self.sides[late]
            margin = b.start[0] - a.end.max()
            rows = np.r_[a.rows[a.end == a.end.max()], b.rows[b.start == b.start[0]]]
            longest = np.nanmax(step if np.isnan(step[rows]).all() else step[rows])
            if self.rounding < margin < longest - self.rounding:
                self._find(
                    "gap-too-small",
                    "warning",
                    f"the margin between {early} and {late} is {_number(margin)} s, less than one "
                    f"time step (dt_s = {_number(longest)}), at these runs",
                    "leave at least one time step between the sides, and preferably the time that "
                    "the system takes to forget its state",
                    self._runs_of(rows),
                    sides=[early, late],
                    margin_s=margin,
                    dt_s=longest,
                )

    def _unmatched(self, names: list[Any], state: str) -> None:
        if names:
            message = f"{plural(len(names), 'run')} {state}: {listing(names, len(names))}"
            advice = "add the missing rows, or remove the runs that are not used"
            evidence = capped("runs", names)
            self.findings.append(
                Finding("unmatched-run", "warning", message, advice, len(names), (), evidence)
            )

    def _timeline(self) -> dict[str, Any]:
        """A lane for all runs together, then one for each run, those that overlap first."""
        runs, sides = self.runs, self.sides
        shared = [
            shared_time(sides[a], sides[b], self.rounding, closed=True) for a, b in self.pairs
        ]
        layers = {**sides, "overlap": joined(shared)} if shared else sides
        meets = np.zeros(len(runs.run), bool)
        for a, b in itertools.permutations(sides.values(), 2):
            meets[a.rows] |= a.meets(b, self.rounding, closed=True)
        # Taking turns keeps a small side in the picture.
        turn = np.zeros(len(meets), np.int64)
        for spans in sides.values():
            turn[spans.rows[np.argsort(~meets[spans.rows], kind="stable")]] = np.arange(len(spans))
        shown = np.argsort(turn, kind="stable")[:_RUNS_DRAWN]
        lanes = [lane_data("all runs", layers, "number")]
        merged = {name: spans.merged() for name, spans in sides.items()}
        for row in shown[np.lexsort((runs.start[shown], runs.side[shown]))]:
            side, own = SIDES[runs.side[row]], Spans.of(runs.start, runs.end, None, np.array([row]))
            others = [spans for name, spans in merged.items() if name != side and meets[row]]
            lane = {side: own}
            if others:
                parts = [shared_time(own, it, self.rounding, closed=True) for it in others]
                lane["overlap"] = joined(parts)
            lanes.append(lane_data(to_json(runs.ids[runs.run[row]]), lane, "number", 50))
        return timeline_data("run", "duration", lanes, len(meets) + 1)
