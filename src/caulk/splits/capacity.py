"""How much independent data a set of overlapping windows holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.splits.arguments import positive_number, whole_number
from caulk.splits.rows import Rows
from caulk.splits.windows import NANOSECONDS


def independent_capacity(sample_range: Any, recording: Any = None) -> dict[Any, dict[str, Any]]:
    """For each recording, how many windows it has, and at most how many are independent.

    The capacity is how many of its shortest windows would tile the time that its windows cover.
    Without `recording` the key is 0. Lengths of datetime windows are in seconds. Windows whose
    recording is missing are under `None`, each counted as independent.
    """
    return _capacities(_read(sample_range, recording))


def _read(sample_range: Any, recording: Any) -> Rows:
    if sample_range is None:
        raise InputError("sample_range is None", hint="pass a (start, end) pair for each row")
    return Rows(sample_range=sample_range, recording=recording)


def _capacities(data: Rows) -> dict[Any, dict[str, Any]]:
    windows, scope = data.windows, data.scope
    assert windows
    spans = data.spans(np.arange(len(windows.start)))
    rows: list[Any] = []
    if len(spans):
        lengths = spans.end - spans.start
        shortest = np.minimum.reduceat(lengths, spans.heads)
        longest = np.maximum.reduceat(lengths, spans.heads)
        nominal = np.diff(spans.heads, append=len(spans))
        union = spans.merged(windows.rounding)
        extent, tile = union.end - union.start, shortest[union.scope]
        tiles = (extent + windows.rounding) // (tile - windows.rounding)
        capacity = np.minimum(np.add.reduceat(tiles, union.heads), nominal).astype(np.int64)
        columns = (column.tolist() for column in (nominal, capacity, shortest, longest))
        names = [0] if scope is None else scope.named(np.arange(len(scope)))
        rows += zip(names, *columns, strict=True)
    if scope is not None and scope.has_missing:
        lengths = (windows.end - windows.start)[scope.codes < 0]
        rows.append((None, len(lengths), len(lengths), lengths.min().item(), lengths.max().item()))

    def tidy(length: float) -> float:
        if windows.kind != "number":
            return length / NANOSECONDS
        return float(f"{length:.9g}") if windows.rounding else int(length)

    return {
        name: {
            "nominal_windows": count,
            "independent_capacity": independent,
            "inflation_factor": count / independent,
            "window_length": tidy(least),
            "window_length_varies": most - least > 2 * windows.rounding,
        }
        for name, count, independent, least, most in rows
    }


def covariance_dimension_ratio(n_channels: int, n_samples: int) -> dict[str, Any]:
    """Whether `n_samples` can estimate the covariance of `n_channels`."""
    channels = whole_number(n_channels, "n_channels", 1)
    samples = whole_number(n_samples, "n_samples", 1)
    parameters = channels * (channels + 1) // 2
    return {
        "n_channels": channels,
        "n_samples": samples,
        "p": parameters,
        "mp_ratio": channels / samples,
        "rank_deficient": channels > samples,
        "param_ratio": parameters / samples,
        "ill_conditioned": parameters >= samples,
    }


def dimensionality_report(
    n_channels: int, sample_range: Any, recording: Any = None, *, fs: float | None = None
) -> dict[Any, dict[str, Any]]:
    """For each recording, whether a covariance can be estimated within and across windows.

    `per_trial` takes N as the samples in a window, and `across_trials` as the independent
    capacity. Windows in seconds or datetimes need the sampling rate, `fs`.
    """
    channels = whole_number(n_channels, "n_channels", 1)
    rate = 1.0 if fs is None else positive_number(fs, "fs")
    data = _read(sample_range, recording)
    assert data.windows
    if fs is None and (data.windows.kind != "number" or data.windows.rounding):
        raise InputError(
            "the windows are not in whole samples, so the samples in one cannot be counted",
            hint="pass fs, the number of samples a second",
        )
    report = {}
    for name, size in _capacities(data).items():
        samples = max(1, round(size["window_length"] * rate))
        per_trial = covariance_dimension_ratio(channels, samples)
        report[name] = {
            "n_channels": channels,
            "p": per_trial["p"],
            "window_length": samples,
            "independent_capacity": size["independent_capacity"],
            "nominal_windows": size["nominal_windows"],
            "per_trial": per_trial,
            "across_trials": covariance_dimension_ratio(channels, size["independent_capacity"]),
        }
    return report
