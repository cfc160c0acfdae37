"""Columns that give the label away: one by itself, or several by exact arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caulk.core.findings import Finding
from caulk.core.plaintext import listed
from caulk.data.fingerprints import row_fingerprints
from caulk.scan import formulas
from caulk.scan.columns import Array, as_codes, at_random, typed
from caulk.scan.split import Split, as_features, is_name
from caulk.scan.standin import MOST_ROWS, Outcome, StandIn, figures

_CONTRAST = 5
_MOST_LEFT_OF_CLASSES = 1 / _CONTRAST
"""Beyond this, no other columns could leave that many times as much unexplained."""
_MOST_LEFT_OF_NUMBERS = 0.02
_LEAST_LEFT_BY_OTHERS = 0.2
_MOST_GIVEAWAYS = 3
_FEWEST_OF_A_CLASS = 10


def _is_by_heart(stand_in: StandIn, values: Array, rows: Array) -> bool:
    """Equal values have equal labels, but near ones do not: it names a group, such as a patient."""
    order = rows[np.argsort(values[rows], kind="stable")]
    steps = np.flatnonzero(np.diff(values[order]) > 0)
    if len(steps) < max(15, 2 * stand_in.levels if stand_in.classes else 0):
        return False
    gaps = stand_in.gaps(order[steps], order[steps + 1])
    return bool(gaps.mean() > 0.3 * stand_in.spread(rows))


def _is_recoding(values: Array, labels: Array) -> bool:
    codes, classes = as_codes(values) + 1, as_codes(labels)
    pairs = len(np.unique(codes * (classes.max() + 1) + classes))
    is_one_to_one = pairs == len(np.unique(codes)) == classes.max() + 1
    is_in_order = any(np.array_equal(each, classes) for each in (codes - 1, codes.max() - codes))
    return bool(is_one_to_one and (2 * pairs < len(codes) or is_in_order))


def _alone(split: Split, table: Array, rows: Array) -> tuple[list[int], float]:
    """The columns that each all but determine the label, and how much the best leaves open."""
    stand_in = split.stand_in
    screened = at_random(rows, max(600_000 // table.shape[1], 200))
    left = stand_in.left_by_each(table, screened)
    most = _MOST_LEFT_OF_CLASSES if stand_in.classes else _MOST_LEFT_OF_NUMBERS
    if not stand_in.classes:
        # In a smooth series, yesterday's value says nearly all about today's, and may be used.
        by_neighbour = stand_in.gaps(rows[1:], rows[:-1]).mean() / stand_in.spread(rows)
        most = min(most, max(by_neighbour / _CONTRAST, 1e-4))
    best = [int(at) for at in np.argsort(left, kind="stable")[: 2 * _MOST_GIVEAWAYS]]
    found = [
        at
        for at in best
        if (left[at] <= most and not _is_by_heart(stand_in, table[:, at], rows))
        or (not stand_in.classes and _is_recoding(table[:, at], split.labels))
    ]
    return found, float(left[found[0]]) if found else 1.0


def _finding(
    names: Sequence[str], message: str, metric: str, scores: tuple[Outcome, Outcome]
) -> Finding:
    them = "it" if len(names) == 1 else "them"
    return Finding(
        "label-in-features",
        "warning",
        message,
        f"unless {listed(names)} will be known before the label is, drop {them} from the features",
        evidence={
            **({"column": names[0]} if len(names) == 1 else {"columns": list(names)}),
            **figures(metric, *scores, f"{{}} with {them}, and {{}} without"),
        },
    )


def find(split: Split, rows: Array) -> Finding | None:
    inputs = {name: split.trained(name) for name in split.inputs} | dict(split.other_inputs)
    inputs = {name: values for name, values in inputs.items() if not is_name(values)}
    stand_in = split.stand_in
    if len(inputs) < 2 or (stand_in.classes and (stand_in.y > 0).sum() < _FEWEST_OF_A_CLASS):
        return None
    names, table = list(inputs), as_features(list(inputs.values()))
    found, left = _alone(split, table, rows)
    is_copy = bool(found) and _is_recoding(table[:, found[0]], split.labels)
    stands_out = 0 < len(found) <= _MOST_GIVEAWAYS and 2 * len(found) < len(names)
    formula = formulas.find(inputs, split.labels)
    if split.label_column and not formula:
        formula = formulas.find(inputs, typed(split.label_column(split.sample)))
    if formula:
        found = [names.index(name) for name in formula.columns]
    elif is_copy and not stands_out:
        found = found[:1]
    elif not stands_out:
        return None
    rows, on_inputs = at_random(rows, MOST_ROWS), StandIn(table, split.labels, split.work)
    is_found, spread = np.isin(np.arange(len(names)), found), stand_in.spread(rows) or 1
    # Copies of a row would let any columns seem to know its label.
    copies = row_fingerprints(table[rows])
    without = on_inputs.validate(rows, copies, is_found)
    needed = max(_CONTRAST * left, _LEAST_LEFT_BY_OTHERS)
    if not (formula or is_copy) and without.losses.mean() < needed * spread:
        return None
    # A column may reach the model in a form that gives nothing away, as a date does by its weekday.
    if not is_copy and stand_in.validate(rows, copies).losses.mean() > 0.7 * without.losses.mean():
        if not set(map(bytes, table[rows][:, found].T)) <= set(map(bytes, split.features[rows].T)):
            return None
    culprits = [names[at] for at in found]
    if formula:
        message = f"the label is {formula.text}"
    else:
        verb = "alone all but determines" if len(found) == 1 else "each all but determine"
        message = f"{listed(culprits)} {verb} the label"
    scores = on_inputs.validate(rows, copies, ~is_found), without
    return _finding(culprits, f"{message} in {len(rows):,} training rows", stand_in.metric, scores)
