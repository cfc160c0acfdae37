"""`check` and `discover`: their arguments, and what they return."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.core.report import Skipped
from caulk.lookahead.audit import Audit, Options
from caulk.lookahead.dependence import DEFAULT_BY, Perturb, check_perturb
from caulk.lookahead.perturbations import delay
from caulk.lookahead.report import FUTURE, Report
from caulk.lookahead.runner import Compute, Progress, Runner
from caulk.lookahead.sources import read_sources


def check(
    compute: Compute,
    sources: Mapping[str, Any],
    timestamps: Mapping[str, Hashable],
    declared: Mapping[Any, Collection[str]] | None = None,
    *,
    cutoff: Any = None,
    row_time: Hashable = None,
    keys: Hashable | Iterable[Hashable] = None,
    perturb: Perturb = delay,
    by: Any = DEFAULT_BY,
    tolerance: float | None = None,
    seed: int = 0,
    cuts: int | None = None,
    explain: bool = True,
    progress: bool | None = None,
    probe_undeclared: bool = True,
) -> Report:
    """Disturb the data that each feature has no right to, and report the features that change.

    Args:
        compute: Takes a dict like `sources`, of copies, and returns a frame of features.
        sources: pandas or polars frames, by name.
        timestamps: For each source, the column or index that says when a row became known, or
            `None` for a table with no clock.
        declared: The sources that each feature may read. `None` allows all of them.
        cutoff: The moment that the features are built as of.
        row_time: The output column, or `"index"`, that holds each row's own moment.
        keys: The output columns that identify a row, together with `row_time`.
        perturb: Moves a clock: `delay`, `advance`, `use_column`, or a function like them.
        by: The third argument of `perturb`.
        tolerance: The largest change to ignore. `None` allows for rounding; 0 is exact.
        seed: Chooses the made-up values and the cut points.
        cuts: With `row_time`, the least number of cut points. Each takes two calls.
        explain: Spend more calls on finding each leak's reach and columns.
        progress: Show a progress bar. By default a long run in a terminal or notebook does.
        probe_undeclared: Scramble the sources' values, as well as moving their clocks.

    Raises:
        InputError: An argument is wrong, or `compute` is not deterministic. Whatever `compute`
            raises on untouched sources is passed on.
    """
    if cuts is not None and not _is_count(cuts, least=1):
        raise InputError(f"cuts is {cuts!r}", hint="give a whole number of 1 or more")
    with _start(compute, sources, timestamps, tolerance, seed, progress) as runner:
        check_perturb(perturb, by, runner.sources)
        options = Options(
            declared=_read_declared(declared, runner.sources),
            cutoff=cutoff,
            row_time=row_time,
            keys=_as_list(keys),
            perturb=perturb,
            by=by,
            tolerance=tolerance,
            seed=seed,
            cuts=cuts,
            explain=explain,
            probe_undeclared=probe_undeclared,
        )
        output = runner.run("untouched")
        if len(output) and output.columns:
            return Audit(compute, runner, output, options).report()
        problem = f"compute returned no {'columns' if len(output) else 'rows'}"
        return Report(
            skipped=[Skipped(FUTURE, f"the future was not probed: {problem}")],
            incomplete=problem,
            sources=list(sources),
            rows=len(output),
            calls=runner.calls,
        )


def discover(
    compute: Compute,
    sources: Mapping[str, Any],
    timestamps: Mapping[str, Hashable],
    *,
    row_time: Hashable = None,
    keys: Hashable | Iterable[Hashable] = None,
    by: Any = DEFAULT_BY,
    tolerance: float | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> dict[Any, list[str]]:
    """Measure which sources each feature reads, as a map to pass to `check` as `declared`."""
    with _start(compute, sources, timestamps, tolerance, seed, progress) as runner:
        check_perturb(delay, by, runner.sources)
        options = Options(
            declared=None,
            cutoff=None,
            row_time=row_time,
            keys=_as_list(keys),
            perturb=delay,
            by=by,
            tolerance=tolerance,
            seed=seed,
        )
        output = runner.run("untouched")
        if not len(output):
            raise InputError("compute returned no rows", hint="give it sources that produce some")
        audit = Audit(compute, runner, output, options)
        audit.dependence.measure(scramble=True)
    readings = audit.dependence.readings
    for name, reading in readings.items():
        if not reading.tested and not reading.decides_rows and len(runner.sources[name].frame):
            raise InputError(
                f"no probe of the source {name!r} could be run: {runner.skipped()[-1]}",
                hint="write its part of the map by hand",
            )
    features = audit.baseline.features
    return {
        column: [
            name
            for name, reading in readings.items()
            if column in reading.moved
            or (reading.decides_rows and (column not in features or not reading.tested))
            or reading.rows_by_payload
        ]
        for column in output.columns
    }


@contextlib.contextmanager
def _start(
    compute: Any, sources: Any, timestamps: Any, tolerance: Any, seed: Any, progress: bool | None
) -> Iterator[Runner]:
    if not callable(compute):
        raise InputError(
            f"compute is of type {type(compute).__name__}",
            hint="pass the function that builds the features, not its result",
        )
    if tolerance is not None and not (
        isinstance(tolerance, numbers.Real) and float(tolerance) >= 0
    ):
        raise InputError(f"tolerance is {tolerance!r}", hint="give a number of 0 or more, or None")
    if not _is_count(seed, least=0):
        raise InputError(f"seed is {seed!r}", hint="give a whole number of 0 or more")
    with contextlib.closing(Progress(progress)) as bar:
        yield Runner(compute, read_sources(sources, timestamps), bar)


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= least


def _as_list(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _read_declared(declared: Any, sources: Collection[str]) -> dict[Hashable, list[str]] | None:
    if declared is None:
        return None
    if not isinstance(declared, Mapping):
        raise InputError(
            "declared must map each feature to its sources", hint='such as {"spend": ["orders"]}'
        )
    read = {feature: _as_list(names) for feature, names in declared.items()}
    for feature, names in read.items():
        for name in names:
            if not isinstance(name, Hashable) or name not in sources:
                raise InputError(
                    f"{feature!r} declares {name!r}, which is not a source",
                    hint=did_you_mean(name, sources),
                )
    return read
