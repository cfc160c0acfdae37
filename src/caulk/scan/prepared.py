"""Columns that were computed from all the rows before the split: label means, and scaling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from caulk.core.findings import Finding
from caulk.core.plaintext import listed
from caulk.scan.columns import Array, as_codes, as_numbers, count_levels, is_number, is_text, typed
from caulk.scan.groups import is_within
from caulk.scan.split import Split

_MOST_TRIED = 4
_MOST_KEYS = 3
_CHANCE = 1e-6


def _numeric(labels: Array) -> list[Array]:
    """The label as numbers. Of two classes, either may have been counted as 1."""
    if count_levels(labels) == 2:
        second = as_numbers(labels) == np.nanmax(as_numbers(labels))
        known = np.where(as_codes(labels) < 0, np.nan, 1)
        own = [] if is_text(labels) or np.nanmax(labels) == 1 else [labels]
        return [second * known, ~second * known, *own]
    return [labels] if is_number(labels) else []


def _misfits(values: Array, y: Array, codes: Array, counted: Array) -> Iterator[tuple[float, int]]:
    """For each kind of mean over the `counted` rows: its error, and how many figures confirm it."""
    size = int(codes.max()) + 1
    counts = np.bincount(codes[counted], minlength=size)
    sums, prior = np.bincount(codes[counted], y[counted], size), y[counted].mean()
    means, has_rows = sums / counts.clip(1), counts > 0
    levels = np.bincount(codes, values, size) / np.bincount(codes, minlength=size).clip(1)
    within = float(np.mean((values - levels[codes]) ** 2))
    yield within + np.mean((levels - means)[has_rows] ** 2), int(has_rows.sum())
    # Any smoothing pulls the means towards the prior by a share that depends on their count alone.
    by_count, lead, pulled = counts[has_rows], (means - prior)[has_rows], (levels - prior)[has_rows]
    shares = np.bincount(by_count, lead * pulled) / (np.bincount(by_count, lead**2) + 1e-300)
    free = len(by_count) - len(np.unique(by_count))
    yield within + np.mean((pulled - shares[by_count] * lead) ** 2), free
    # With few levels no two have one count, so try the usual formula too: m more rows at the prior.
    excess = by_count * (lead - pulled)
    weight = max((excess @ pulled) / (pulled @ pulled + 1e-300), 0)
    yield within + np.mean((pulled - lead * by_count / (by_count + weight)) ** 2), len(lead) - 1
    others = counts[codes] - counted
    left_out = ((sums[codes] - y * counted) / others.clip(1) - values)[others > 0]
    yield np.mean(left_out**2) if len(left_out) else np.inf, int((counts > 1).sum())


def _is_mean_of_all(values: Array, y: Array, codes: Array, is_test: Array) -> bool:
    """It fits the means over all rows far better than those without the test rows."""
    known = (codes >= 0) & np.isfinite(values) & np.isfinite(y)
    values, y, codes, is_test = values[known], y[known], codes[known], is_test[known]
    if is_test.all() or not is_test.any():
        return False
    everywhere = list(_misfits(values, y, codes, np.ones(len(y), bool)))
    if min(error for error, _ in everywhere) > 1e-3 * values.var():
        return False
    apart = min(error for error, _ in _misfits(values, y, codes, ~is_test))
    if apart <= 1e-12 * values.var():
        return False
    ratios = ((np.sqrt(error / apart), figures) for error, figures in everywhere if figures >= 2)
    return any(ratio < 0.2 and ratio ** min(figures, 50) < _CHANCE for ratio, figures in ratios)


def _keys(split: Split, name: str, y: Array, names: Sequence[str]) -> list[str]:
    """The columns that, with the row's own label, fix the value of the column `name`."""
    values, classes = as_codes(split.trained(name)), as_codes(y)
    keys = []
    for other in names:
        codes = as_codes(split.trained(other))
        if other != name and 1 <= codes.max() < 0.9 * len(codes):
            if is_within(codes * (classes.max() + 1) + classes, values):
                keys.append((int(codes.max()), other))
    return [*(other for _, other in sorted(keys)[:_MOST_KEYS]), name]


def label_means(split: Split, names: Sequence[str]) -> Finding | None:
    if split.label_column is None:
        return None
    suspects = []
    for at, y in enumerate(_numeric(typed(split.label_column(split.sample)))):
        low, high, mean, spread = np.nanmin(y), np.nanmax(y), np.nanmean(y), np.nanstd(y)
        for name in split.inputs:
            values = split.trained(name)
            if is_number(values) and abs(np.nanmean(values) - mean) < 0.2 * spread:
                is_inside = (
                    low - spread / 2 <= np.nanmin(values) < np.nanmax(values) <= high + spread / 2
                )
                if is_inside and not np.isin(values, y).all():
                    suspects.append((abs(np.nanmean(values) - mean) / spread, name, at, y))
    everything = np.arange(split.size)
    is_test = np.isin(everything, split.test)
    labels = _numeric(typed(split.label_column(everything))) if suspects else []
    for _, name, at, y in sorted(suspects, key=lambda each: each[0])[:_MOST_TRIED]:
        values = split.read(name, everything)
        for key in _keys(split, name, y, names) if at < len(labels) else ():
            codes = as_codes(split.read(key, everything))
            if _is_mean_of_all(values, labels[at], codes, is_test):
                by = "for each of its values" if key == name else f"by {key}"
                count = int((is_test & (codes >= 0) & np.isfinite(labels[at])).sum())
                return Finding(
                    "fit-on-test",
                    "error",
                    f"{name} holds the label's mean {by}, computed with the labels of {count:,} "
                    f"of the {len(split.test):,} test rows",
                    f"drop {name}, and compute it again from the training rows only",
                    evidence={
                        "column": name,
                        "rows": count,
                        "of": len(split.test),
                        "used_labels": True,
                    },
                )
    return None


def _is_standard(values: Array, slack: float) -> bool:
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return False
    error = slack / np.sqrt(len(values))
    off = min(abs(values.std() - 1), abs(values.std(ddof=1) - 1))
    return bool(abs(values.mean()) < error and off < error)


def scaling(split: Split) -> Finding | None:
    everything, found = np.arange(split.size), []
    # In a large table, a few columns are enough to tell.
    most = max(3, 2_000_000 // split.size)
    near = (
        name
        for name in split.inputs
        if is_number(values := split.trained(name)) and _is_standard(values, 12)
    )
    for name, _ in zip(near, range(most), strict=False):
        values = split.read(name, everything)
        # Chance would leave them about 500 times as far from 0 and 1.
        if _is_standard(values, 0.002) and not _is_standard(values[split.train], 0.002):
            found.append(name)
    if not found:
        return None
    return Finding(
        "fit-on-test",
        "note",
        f"{listed(found)} {'was' if len(found) == 1 else 'were'} standardised over the training "
        f"rows and the {len(split.test):,} test rows together",
        "save the columns unscaled, and fit the scaler on the training rows only",
        evidence={
            **({"column": found[0]} if len(found) == 1 else {"columns": found}),
            "rows": len(split.test),
            "of": len(split.test),
        },
    )
