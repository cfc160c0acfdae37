"""Run the probes on one split, and keep one finding for each cause."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from caulk.core.findings import Finding
from caulk.data.fingerprints import row_fingerprints
from caulk.scan import giveaways, groups, near_copies, oversampled, prepared, times
from caulk.scan.columns import Array, as_codes, as_numbers, is_number
from caulk.scan.split import FEWEST_ROWS, Split

_MOST_COLUMNS = 100
_MOST_UNNAMED_IDS = 10
_UNNAMED = re.compile(r"column \d+")


def scan(split: Split) -> list[Finding] | str:
    """What the data shows, or why it cannot show anything."""
    codes = as_codes(split.labels)
    has_label = np.isfinite(split.labels) if is_number(split.labels) else codes >= 0
    if has_label.sum() < FEWEST_ROWS or not len(split.test):
        return f"it needs at least {FEWEST_ROWS} training rows with a label, and some test rows"
    if len(np.unique(codes[has_label])) < 2:
        return "the label has only one value"
    if split.labels.dtype.kind == "O" and 2 * codes.max() > has_label.sum():
        return "the label is a text that differs in most rows"
    labels = as_numbers(split.labels) if split.labels.dtype.kind == "M" else split.labels
    split = dataclasses.replace(
        split,
        sample=split.sample[has_label],
        features=split.features[has_label],
        labels=labels[has_label],
        other_inputs={name: values[has_label] for name, values in split.other_inputs.items()},
    )
    # The user's script may have turned either kind of warning into an error.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return list(_findings(split))


def _findings(split: Split) -> Iterator[Finding]:
    names = list(split.columns)
    if len(names) > _MOST_COLUMNS:
        # In a wide table, ids and dates are the columns that are no plain features.
        inputs = set(split.inputs)
        names.sort(key=lambda name: name in inputs and is_number(split.sampled(name)))
        del names[_MOST_COLUMNS:]
    rows = _distinct_rows(split, names)
    if not split.is_generated:
        yield from filter(None, [prepared.scaling(split)])
        # Each of these would pass for a group too, and hides what the others would show.
        found = prepared.label_means(split, names) or oversampled.find(split)
        if found := found or giveaways.find(split, np.arange(len(split.sample))):
            yield found
            return
    if len(rows) >= FEWEST_ROWS:
        yield from _ties(split, names, rows)


def _distinct_rows(split: Split, names: Sequence[str]) -> Array:
    """Exact copies are a leak of their own, and would make any column look like a group."""
    columns = [as_numbers(split.labels), *(as_numbers(split.trained(name)) for name in names)]
    keys = row_fingerprints(np.column_stack([*columns, split.features[:, :_MOST_COLUMNS]]))
    return np.sort(np.unique(keys, return_index=True)[1])


def _ties(split: Split, names: Sequence[str], rows: Array) -> Iterator[Finding]:
    clocks = list(times.clocks(split, names))
    if any(clock.is_in_order for clock in clocks):
        # A forecast is meant to meet the same shops and patients again.
        return
    dated = {clock.column for clock in clocks}
    groupings = list(groups.groupings(split, [name for name in names if name not in dated]))
    unnamed = [each for each in groupings if _UNNAMED.fullmatch(each.column)]
    if len(unnamed) > _MOST_UNNAMED_IDS:
        # They are the words of a text or the pixels of an image.
        tokens = {each.column for each in unnamed} & set(split.inputs or names)
        groupings = [each for each in groupings if each.column not in tokens]
    by_group = groups.strongest(split, groupings, rows)
    is_by_design = any(grouping.is_kept_apart for grouping in groupings)
    by_time = None if is_by_design else times.strongest(split, clocks, rows)
    if by_group and by_time:
        codes, instants = by_group.grouping.codes, by_time.clock.trained
        earlier, latest = codes[instants < instants[by_time.latest[0]]], codes[by_time.latest]
        is_new = ~np.isin(latest, earlier) & (np.bincount(codes)[latest] > 1)
        if times.is_named_for_time(by_group.grouping.column):
            # A month ties rows together only because it is a stretch of time.
            by_group = None
        elif is_new.mean() > 0.6:
            # The latest rows are hard only because their groups are new.
            by_time = None
    if by_group:
        yield groups.finding(split, by_group)
    if by_time:
        yield times.finding(split, by_time)
    if not (by_group or by_time or is_by_design or split.is_generated):
        yield from filter(None, [near_copies.find(split, names)])
