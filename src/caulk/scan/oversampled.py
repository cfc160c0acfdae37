"""Test rows that lie exactly between two training rows, as SMOTE and its kin leave them."""

from __future__ import annotations

import numpy as np

from caulk.core.findings import Finding
from caulk.scan.columns import Array, as_codes, at_random, is_number, typed
from caulk.scan.split import Split

_MOST_COLUMNS = 24
_MOST_CLASSES = 10
_MOST_TEST_ROWS = 240
_MOST_TRAINING_ROWS = 40_000
_NEIGHBOURS = 24
_LEAST_DIGITS = 5
"""So many digits of a row, over all its columns, must follow from the two that it lies between."""
_FEWEST = 5


def _precision(values: Array) -> float:
    """The unit of the last digit that the column was saved with."""
    finest = float(np.abs(values).max()) * 1e-6 + 1e-300
    units = (10.0**-digits for digits in range(7))
    fitting = (u for u in units if np.abs(values / u - np.round(values / u)).max() < 1e-3)
    return max(next(fitting, 0), finest)


def _count_between(tested: Array, trained: Array, units: Array) -> int:
    if len(trained) < 3 or not len(tested):
        return 0
    centre, most = trained.mean(axis=0), min(_NEIGHBOURS, len(trained))
    tested, trained = tested - centre, trained - centre
    distances = (trained**2).sum(axis=1) - 2 * tested @ trained.T
    steps = trained[np.argpartition(distances, most - 1)[:, :most]] - tested[:, None]
    directions = steps / (trained.std(axis=0) + units)
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-300
    cosines = (directions @ directions.transpose(0, 2, 1)).reshape(len(tested), -1)
    # Each pair comes twice, so these are the three that lie most nearly opposite.
    ends = np.divmod(np.argsort(cosines, axis=1)[:, :6], most)
    one, other = (np.take_along_axis(steps, end[:, :, None], 1) / units for end in ends)
    span = other - one
    along = -(one * span).sum(axis=2) / ((span**2).sum(axis=2) + 1e-300)
    is_on_line = np.abs(one + along[:, :, None] * span).max(axis=2) <= 1.5
    # One column only says how far along the row lies. On a grid, halfway is no surprise.
    digits = np.log10(np.maximum(np.abs(span) / 3, 1))
    is_telling = digits.sum(axis=2) - digits.max(axis=2) >= _LEAST_DIGITS
    is_inside = (np.abs(along - 0.5) < 0.49) & (np.abs(along - 0.5) > 0.002)
    return int((is_on_line & is_telling & is_inside & ((digits > 0).sum(axis=2) > 1)).any(1).sum())


def find(split: Split) -> Finding | None:
    classes = split.stand_in.classes
    names = [name for name in split.inputs if is_number(split.trained(name))][: 4 * _MOST_COLUMNS]
    names = [name for name in names if np.isfinite(split.trained(name)).all()]
    names.sort(key=lambda name: -len(np.unique(split.trained(name)[:500])))
    names = names[:_MOST_COLUMNS]
    if split.label_column is None or len(names) < 2 or not 2 <= classes <= _MOST_CLASSES:
        return None
    tested = at_random(split.test, 20 * _MOST_TEST_ROWS)
    rows = np.concatenate([at_random(split.train, _MOST_TRAINING_ROWS), tested])
    table = np.column_stack([split.read(name, rows) for name in names])
    labels = np.where(np.isfinite(table).all(1), as_codes(typed(split.label_column(rows))), -1)
    is_test = np.arange(len(rows)) >= len(rows) - len(tested)
    if not (labels >= 0).any() or labels.max() >= _MOST_CLASSES:
        return None
    units = np.array([_precision(column) for column in at_random(table[labels >= 0], 2000).T])
    counts = []
    for label in np.unique(labels[is_test & (labels >= 0)]):
        own = at_random(table[is_test & (labels == label)], _MOST_TEST_ROWS // classes)
        counts.append((_count_between(own, table[~is_test & (labels == label)], units), len(own)))
    found, tried = max(counts, default=(0, 0))
    # Oversampling leaves the largest class alone. Rows that lie on lines by nature do so in all.
    others = [count / size for count, size in counts if size >= 2 * _FEWEST]
    if found < max(_FEWEST, 0.05 * tried) or min(others, default=1) > 0.1 * found / tried:
        return None
    found, tried = (sum(each) for each in zip(*counts, strict=True))
    sampled = "" if tried == len(split.test) else "sampled "
    return Finding(
        "test-in-train",
        "error",
        f"{found:,} of the {tried:,} {sampled}test rows lie exactly between two training rows, as "
        "oversampling with SMOTE leaves them",
        "go back to the real rows, split those, and resample the training rows only",
        evidence={"rows": found, "of": tried, "used_labels": True},
    )
