"""Test rows that are training rows with a little noise added, as augmentation leaves them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caulk.core.findings import Finding
from caulk.scan.columns import Array, at_random, is_number
from caulk.scan.groups import Grouping, effect_of
from caulk.scan.split import FEWEST_ROWS, Split
from caulk.scan.standin import figures

_FEWEST_COLUMNS = 3
_MOST_COLUMNS = 40
_FEWEST_VALUES = 50
_MOST_TEST_ROWS = 200
_MOST_ORIGINALS = 600
_MOST_COPIES = 10
_NEARNESS = 0.15
"""Of the distance within which a row has `_MOST_COPIES` others."""
_LEAST_SHARE = 0.2


def _are_near(rows: Array, others: Array) -> Array:
    squares = (rows**2).sum(axis=1)[:, None] - 2 * rows @ others.T + (others**2).sum(axis=1)
    usual = np.partition(squares, _MOST_COPIES, axis=1)[:, _MOST_COPIES, None]
    are_near: Array = squares < _NEARNESS**2 * usual
    return are_near


def _places(split: Split, names: Sequence[str]) -> list[Array]:
    """The features that are measurements, each on a scale that its outliers do not set."""
    places: list[Array] = []
    for name in (name for name in names if name in split.inputs):
        values = split.sampled(name)
        if is_number(values) and len(places) < _MOST_COLUMNS:
            distinct = np.unique(values[np.isfinite(values)])
            if len(distinct) >= _FEWEST_VALUES:
                places.append(np.searchsorted(distinct, values) / len(distinct))
    return places


def find(split: Split, names: Sequence[str]) -> Finding | None:
    if len(places := _places(split, names)) < _FEWEST_COLUMNS:
        return None
    trained, tested = np.split(np.column_stack(places), [len(split.sample)])
    # Equal rows have a check of their own, which allows for chance.
    rows = np.sort(np.unique(trained, axis=0, return_index=True)[1])
    if len(rows) < FEWEST_ROWS:
        return None
    trained, tested = trained[rows], at_random(tested, _MOST_TEST_ROWS)
    of_test, of_training = np.nonzero(_are_near(tested, trained))
    is_noisy = (tested[of_test] != trained[of_training]).mean(axis=1) > 0.5
    count = len(np.unique(of_test[is_noisy]))
    if count < max(_LEAST_SHARE * len(tested), 10):
        return None
    are_near = _are_near(at_random(trained, _MOST_ORIGINALS), trained)
    codes, is_reached = np.zeros(len(split.sample), int), are_near.any(axis=0)
    codes[rows] = are_near.argmax(axis=0)
    rows, share = rows[is_reached], count / len(tested)
    copies = Grouping("", "", np.asarray, codes, len(np.unique(codes[rows])), 1, share)
    # A few tight clusters may be the classes, or kinds of row that will come again.
    is_plenty = copies.levels >= FEWEST_ROWS + 2 * split.stand_in.levels * bool(
        split.stand_in.classes
    )
    if not is_plenty or not (effect := effect_of(split, copies, rows)):
        return None
    sampled = "" if len(tested) == len(split.test) else "sampled "
    note = "{} on a random split, and {} with near-copies kept on one side"
    return Finding(
        "duplicate-rows",
        "warning",
        f"{count:,} of the {len(tested):,} {sampled}test rows are near-copies of a training row",
        "split by what the copies were made from or measured on, and augment only after the split",
        evidence={
            "rows": count,
            "of": len(tested),
            **figures(split.stand_in.metric, effect.as_split, effect.held_out, note),
        },
    )
