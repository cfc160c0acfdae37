"""How lively the signal is where two windows overlap."""

from __future__ import annotations

from typing import Any

import numpy as np

from caulk.core.errors import InputError, did_you_mean
from caulk.data.intervals import Array
from caulk.splits.arguments import positive_number
from caulk.splits.rows import Rows


def pair_variance_ratio(
    pairs: Any,
    sample_range: Any,
    recording: Any,
    signal: Any,
    *,
    time_axis: int | None = None,
    fs: float | None = None,
) -> list[float]:
    """For each pair of rows, the variance in their overlap over that of the whole recording.

    `signal` maps a recording to its samples; without `recording` it may be the samples. Several
    channels are averaged, and time is the longest axis unless `time_axis` says otherwise. Windows
    in seconds need `fs`. Ratios scatter around 1 on any steady signal: this describes, and does
    not test. A flat recording gives NaN.
    """
    data = Rows(sample_range=sample_range, recording=recording)
    windows, scope = data.windows, data.scope
    if not windows or windows.kind != "number" or (windows.rounding and fs is None):
        raise InputError(
            "sample_range must count samples from the start of each recording",
            hint="give whole numbers, or seconds together with fs",
        )
    try:
        rows = {"pairs": [pair[0] for pair in pairs], "pairs' second": [pair[1] for pair in pairs]}
    except (TypeError, IndexError):
        raise InputError("pairs must hold (train row, test row, ...) entries") from None
    data.forget_indexes()
    (a, b), _ = data.sides(**rows)
    codes = np.zeros(len(windows.start), np.int32) if scope is None else scope.codes
    start = np.maximum(windows.start[a], windows.start[b])
    end = np.minimum(windows.end[a], windows.end[b])
    if (apart := (codes[a] != codes[b]) | (codes[a] < 0) | (end <= start)).any():
        at = apart.argmax()
        raise InputError(f"rows {a[at]} and {b[at]} do not overlap within one recording")
    if fs is not None:
        start, end = (np.rint(bound * positive_number(fs, "fs")) for bound in (start, end))
    start, end = start.astype(np.int64), end.astype(np.int64)

    ratios = np.empty(len(a))
    order = np.argsort(codes[a], kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(codes[a][order])) + 1) if len(a) else ():
        name = None if scope is None else scope.named(codes[a[part[:1]]])[0]
        channels = _channels(signal, name, time_axis)
        if start[part].min() < 0 or end[part].max() > channels.shape[1]:
            raise InputError(
                f"the overlaps span samples {start[part].min():,} to {end[part].max():,}, and the "
                f"signal{'' if name is None else f' of {name!r}'} has {channels.shape[1]:,}",
                hint="count samples from the start of each recording, and check time_axis",
            )
        ratios[part] = _ratios(channels, start[part], end[part])
    return list(ratios.tolist())


def _channels(signal: Any, name: Any, time_axis: int | None) -> Array:
    try:
        if name is not None:
            signal = signal[name]
        elif isinstance(signal, dict):
            (signal,) = signal.values()
    except (LookupError, TypeError, ValueError):
        known = signal if isinstance(signal, dict) else ()
        raise InputError(
            f"signal has no samples for the recording {name!r}",
            hint=did_you_mean(name, known) if known else "pass {recording: samples}",
        ) from None
    samples = np.asarray(signal)
    if not samples.ndim or not samples.size or samples.dtype.kind not in "biuf":
        raise InputError(f"the signal of {name!r} is not an array of numbers")
    if time_axis is None:
        time_axis = samples.ndim - 1 - int(np.argmax(samples.shape[::-1]))
    elif not -samples.ndim <= time_axis < samples.ndim:
        raise InputError(f"time_axis is {time_axis}, and the signal has shape {samples.shape}")
    return np.moveaxis(samples, time_axis, -1).reshape(-1, samples.shape[time_axis])


def _ratios(channels: Array, start: Array, end: Array) -> Array:
    total, used = np.zeros(len(start)), np.zeros(len(start))
    with np.errstate(invalid="ignore", divide="ignore"):
        for channel in channels:
            values = channel.astype(np.float64)
            known = np.isfinite(values)
            if not known.any() or values[known].min() == values[known].max():
                continue
            scaled = np.where(known, values - values[known].mean(), 0) / values[known].std()
            sums = (np.r_[0, np.cumsum(terms)] for terms in (known, scaled, scaled**2))
            count, first, second = (running[end] - running[start] for running in sums)
            total += np.where(count > 0, np.maximum(second / count - (first / count) ** 2, 0), 0)
            used += count > 0
        return total / used
