"""One run of the check: the baseline, the probes in turn, and the report."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.core.plaintext import plural
from caulk.core.report import Skipped
from caulk.lookahead.compare import Baseline, Change
from caulk.lookahead.cuts import Cut, choose_cuts
from caulk.lookahead.dependence import Dependence, Perturb
from caulk.lookahead.disturb import Disturber
from caulk.lookahead.explain import Explainer, Explanation
from caulk.lookahead.findings import Writer
from caulk.lookahead.frames import Frame
from caulk.lookahead.future import ROWS, Future
from caulk.lookahead.outputs import OUTPUT, read_layout
from caulk.lookahead.report import BYPASS, FUTURE, LEAK, Finding, Report
from caulk.lookahead.rows import row_change
from caulk.lookahead.runner import Compute, Runner
from caulk.lookahead.sources import find_keys
from caulk.lookahead.timeline import Timeline

CALLS = 15
"""The calls of `compute` that a verdict may take, unless the data has more places to aim at."""
_FEWEST_CUTS = 4
_NAMED = 10


class NotRepeatableError(InputError, RuntimeError):
    """Also a RuntimeError, which is what leakprobe's users catch."""


@dataclass(frozen=True, kw_only=True)
class Options:
    declared: Mapping[Hashable, Sequence[str]] | None
    cutoff: Any
    row_time: Hashable
    keys: Sequence[Hashable]
    perturb: Perturb
    by: Any
    tolerance: float | None
    seed: int
    cuts: int | None = None
    explain: bool = True
    probe_undeclared: bool = True


class Audit:
    def __init__(self, compute: Compute, runner: Runner, output: Frame, options: Options) -> None:
        self._compute, self._runner, self._options = compute, runner, options
        sources = self._sources = runner.sources
        layout = read_layout(output, options.row_time, options.keys, sources, options.declared)
        precision = max(
            (s.frame.column(name).precision for s in sources.values() for name in s.payload),
            default=0.0,
        )
        self.baseline = runner.baseline = Baseline(output, layout, options.tolerance, precision)
        self._check_names()
        self._timeline = Timeline(sources, self.baseline, options.cutoff)
        self._skipped: list[Skipped] = []
        self._cuts: list[Cut] = []
        runner.planned = CALLS if layout.time is not None else 2 + 2 * len(sources) + 3
        again = runner.run("untouched")
        self.baseline.measure_noise(again)
        self._refuse_if_different(again, "on the same input")
        find_keys(sources, layout.keys)
        disturbers = {n: Disturber(s, options.seed, layout.keys) for n, s in sources.items()}
        self.dependence = Dependence(runner, disturbers, options.perturb, options.by)
        self._future = Future(runner, self._timeline, disturbers, options.seed)

    def _check_names(self) -> None:
        frame = self.baseline.frame
        for name in self._options.declared or ():
            if name not in frame.columns and name not in frame.levels:
                raise InputError(
                    f"declared names the feature {name!r}, which is not in {OUTPUT}",
                    hint=did_you_mean(name, frame.columns),
                )

    def _refuse_if_different(self, again: Frame, when: str) -> None:
        baseline = self.baseline
        result = baseline.compare(again)
        new = [name for name in baseline.layout.features(again) if name not in baseline.columns]
        names = [repr(name) for name in (*result.changes, *new)]
        if len(names) > _NAMED:
            names[_NAMED:] = [f"{len(names) - _NAMED} more"]
        if result.rows_differ:
            names.append("the set of rows")
        if not names:
            return
        hint = "seed whatever is random in it, and keep no state between calls"
        if baseline.layout.by_row_number:
            hint += "; if only the order of rows varies, name the columns that identify one in keys"
        if baseline.tolerance is not None:
            hint += "; leave tolerance out to allow for rounding"
        raise NotRepeatableError(
            f"compute is not deterministic: {', '.join(names)} differed {when}", hint=hint
        )

    def _may_read(self, feature: Hashable, source: str) -> bool:
        declared = self._options.declared
        if declared is None:
            return True
        if feature is ROWS:
            return any(source in names for names in declared.values())
        return source in declared.get(feature, ())

    def report(self) -> Report:
        runner, options = self._runner, self._options
        declared = {name for names in (options.declared or {}).values() for name in names}
        self.dependence.measure(options.probe_undeclared, declared)
        unprobed = self._probe_future() or self._out_of_reach()
        incomplete = unprobed and f"the future was not probed: {unprobed}"
        if incomplete:
            self._skipped.append(Skipped(FUTURE, incomplete))
        leaks = self._leaks()
        if leaks or self._future.hits:
            # A pipeline that keeps state, or is random only now and then, would look the same.
            self._refuse_if_different(runner.run("untouched"), "when run again after the probes")
        calls = runner.calls
        findings = [*self._findings(leaks), *self._bypasses()]
        checked = self._checked()
        features = self.baseline.features
        axis = self._timeline.axis if self._cuts else None
        return Report(
            findings=findings,
            checked=checked,
            skipped=[*self._skipped, *self.dependence.skipped, *runner.skipped()],
            incomplete=incomplete,
            features=features,
            sources=list(self._sources),
            matrix=self._matrix(findings),
            reach=[
                {key: f.evidence[key] for key in ("feature", "source", "columns")}
                | f.evidence["reach"]
                for f in findings
                if f.evidence.get("reach")
            ],
            cuts=[{"at": axis.show(cut.at), "aim": cut.aim} for cut in self._cuts if axis],
            rows=len(self.baseline),
            row_key=self.baseline.layout.identity,
            calls=calls,
            explain_calls=runner.calls - calls,
            notes=self._notes(),
        )

    def _probe_future(self) -> str | None:
        """Run the future probes, or say why not."""
        timeline, options, runner = self._timeline, self._options, self._runner
        if options.cutoff is None and options.row_time is None:
            return "give a cutoff (--cutoff) or a row time (--row-time)"
        for name, source in self._sources.items():
            if source.clock and (unknown := int((~source.clock.known).sum())):
                count = f"{unknown:,} of {plural(len(source.frame), 'row')}"
                reason = f"{count} of {name} have no {source.clock_name}, and were left as they are"
                self._skipped.append(Skipped(FUTURE, reason))
        if not timeline.clocks:
            return "no source has a clock (--source NAME=PATH:CLOCK, or timestamps)"
        first = min(clock.ticks[0] for clock in timeline.clocks.values())
        last = max(clock.ticks[-1] for clock in timeline.clocks.values())
        span = f"the data runs from {timeline.axis.show(first)} to {timeline.axis.show(last)}"
        if timeline.rows is not None:
            if unknown := int((~timeline.rows.known).sum()):
                reason = f"{plural(unknown, 'output row')} with no time could not be judged"
                self._skipped.append(Skipped(FUTURE, reason))
            wanted = options.cuts or max(_FEWEST_CUTS, (CALLS - runner.calls) // 2)
            self._cuts, missed = choose_cuts(
                self._sources, self.baseline, timeline, wanted, options.seed
            )
            if missed:
                reason = f"no cut point was placed at {', '.join(missed[:3])}"
                reason += f" or {plural(len(missed) - 3, 'other place')}" if len(missed) > 3 else ""
                self._skipped.append(Skipped(FUTURE, f"{reason}; raise cuts (--cuts) to test them"))
        if timeline.cutoff is not None and first <= timeline.cutoff < last:
            self._cuts.append(Cut(timeline.cutoff, "the cutoff"))
        if not self._cuts:
            if timeline.rows is not None:
                return f"no source row is later than an output row ({span})"
            assert timeline.cutoff is not None
            return f"the cutoff {timeline.axis.show(timeline.cutoff)} is outside the data ({span})"
        runner.planned = runner.calls + max(2 * len(self._cuts), 3)
        self._cuts = self._future.search(self._cuts, None if options.cuts else CALLS)
        for feature in self._future.order_dependent:
            reason = (
                f"`{feature}` changes with the order of rows that share a time, which hides "
                "whether it changes with later rows; sort with a stable method or a tie-breaker"
            )
            self._skipped.append(Skipped(FUTURE, reason))
        return None if self._future.probed else "no probe left output rows to compare"

    def _out_of_reach(self) -> str | None:
        """Say so if features come from data that no probe can touch, such as another file."""
        readings, baseline = self.dependence.readings, self.baseline
        moved = {feature for feature, _ in self._future.hits}
        moved.update(feature for reading in readings.values() for feature in reading.moved)
        unread = [name for name, it in readings.items() if not it.moved and not it.decides_rows]
        way_out = "take all data from the function's argument"
        if not moved and len(unread) == len(readings):
            self._future.probed.clear()
            return f"the output did not change with any source; {way_out}"
        if not self._options.probe_undeclared:
            return None
        still = {f: baseline.frame.column(f) for f in baseline.features if f not in moved}
        still = {f: column for f, column in still.items() if column.distinct > 1}
        if not still:
            return None
        names = ", ".join(f"`{feature}`" for feature in list(still)[:_NAMED])
        # What is computed from a row's own key or time, such as the weekday, never moves either.
        is_measured = self._timeline.rows is None and any(
            column.kind == "float" and (column.values[~column.null] % 1).any()
            for column in still.values()
        )
        if is_measured or any(name in self._timeline.clocks for name in unread):
            return f"{names} did not change with any source; {way_out}"
        reason = f"{names} did not change with any source; data from elsewhere cannot be checked"
        self._skipped.append(Skipped(FUTURE, reason))
        return None

    def _leaks(self) -> list[tuple[Hashable, str]]:
        pairs = []
        for source, reading in self.dependence.readings.items():
            moved = [f for f in self.baseline.features if f in reading.moved]
            moved += [ROWS] if reading.rows_by_payload else []
            pairs += [(feature, source) for feature in moved]
        # A poisoned or missing future may move a feature that the other probes did not.
        pairs += [pair for pair in self._future.hits if pair[0] is not ROWS and pair not in pairs]
        return [pair for pair in pairs if not self._may_read(*pair)]

    def _findings(self, leaks: Sequence[tuple[Hashable, str]]) -> list[Finding]:
        explainer, explain = Explainer(self._future, self.dependence), self._options.explain
        findings = []
        places = {name: place for place, name in enumerate(self.baseline.features)}
        for feature, name in sorted(self._future.hits, key=lambda pair: places.get(pair[0], -1)):
            hits = self._future.hits[feature, name]
            why = explainer.future(feature, name, hits) if explain else Explanation()
            declared = self._may_read(feature, name)
            findings.append(self._writer.future(feature, self._sources[name], hits, why, declared))
        for feature, name in leaks:
            source, reading = self._sources[name], self.dependence.readings[name]
            change: Change | None
            if feature is ROWS and (result := reading.rows_by_payload):
                probe, change = "scramble", row_change(self.baseline, result)
            elif feature in reading.moved:
                probe, change = reading.moved[feature]
            else:
                hit = self._future.hits[feature, name][0]
                probe, change = hit.probe.kind, hit.change
            assert change is not None
            why = explainer.undeclared(feature, name) if explain else Explanation()
            findings.append(self._writer.leak(feature, source, probe, change, why))
        return findings

    @functools.cached_property
    def _writer(self) -> Writer:
        return Writer(self._compute, self.baseline, self._timeline)

    def _is_cleared(self, source: str) -> bool:
        """Whether the future probes have had their say on a source, or it has no future at all."""
        probed = self._future.probed
        clock = self._timeline.clocks.get(source)
        spent = clock is not None and all(clock.ticks[-1] <= cut.at for cut in self._cuts)
        return source in probed or (bool(probed) and spent)

    def _bypasses(self) -> list[Finding]:
        findings = []
        for name, reading in self.dependence.readings.items():
            for feature in self.baseline.features if reading.clock_tested else ():
                reads_future = (feature, name) in self._future.hits
                if self._options.declared is None:
                    expected = feature in reading.moved or reads_future
                else:
                    expected = self._may_read(feature, name)
                cleared = self._is_cleared(name) and not reads_future
                if expected and feature not in reading.follows_clock and not cleared:
                    source, declared = self._sources[name], self._options.declared is not None
                    findings.append(self._writer.bypass(feature, source, reads_future, declared))
        return findings

    def _checked(self) -> list[str]:
        readings = self.dependence.readings.values()
        done = {
            FUTURE: bool(self._future.probed),
            LEAK: self._options.declared is not None and any(r.tested for r in readings),
            BYPASS: any(reading.clock_tested for reading in readings),
        }
        return [rule for rule, ran in done.items() if ran]

    def _matrix(self, findings: Sequence[Finding]) -> dict[Hashable, dict[str, str]]:
        matrix = {
            feature: {
                name: "read" if feature in r.moved else "untouched" if r.tested else "unchecked"
                for name, r in self.dependence.readings.items()
            }
            for feature in self.baseline.features
        }
        for rule in (BYPASS, FUTURE, LEAK):
            for finding in findings:
                if finding.rule == rule and finding.feature is not ROWS:
                    matrix[finding.feature][finding.evidence["source"]] = finding.kind
        return matrix

    def _notes(self) -> list[str]:
        layout, declared = self.baseline.layout, self._options.declared
        notes = list(self._timeline.notes)
        if layout.inferred:
            names = ", ".join(f"`{name}`" for name in layout.identity)
            notes.append(f"output rows were matched on {names}; give keys to choose other columns")
        if self.baseline.has_twins:
            notes.append(
                "some output rows share a key and were compared as groups; give keys that tell "
                "them apart for a sharper check"
            )
        for name, source in self._sources.items():
            reading = self.dependence.readings[name]
            if source.clock is None and (reading.moved or reading.decides_rows):
                notes.append(f"`{name}` has no clock, so its rows count as always known")
            if declared is not None and reading.decides_rows and not self._may_read(ROWS, name):
                notes.append(f"`{name}` decides which output rows exist; no feature declares it")
        return notes
