"""`--predictions` and `--score`: a model's result on the rows with a match, and on the others."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Skipped
from caulk.data.numbers import is_number
from caulk.overlap.findings import Comparison
from caulk.overlap.normalise import TRUTH_VALUES
from caulk.overlap.plan import Split
from caulk.overlap.report import Estimate, Metric
from caulk.overlap.settings import Wanted
from caulk.overlap.target import plain_label
from caulk.tables import Table

Values = NDArray[np.float64]

_MANY = 50
_Z = 1.959964
_T_OF_FEW = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


@dataclass(frozen=True)
class Results:
    """A number for each row of one split, or NaN."""

    position: int
    metric: str
    column: str
    values: Values

    def by_match(self, comparisons: Sequence[Comparison], skipped: list[Skipped]) -> Metric:
        ours = [it for it in comparisons if it.positions[1] == self.position]
        matched, name = np.any([it.affected for it in ours], axis=0), ours[0].test.name
        is_known = ~np.isnan(self.values)
        if missing := int((~is_known).sum()):
            what = "label" if self.metric == "accuracy" else repr(self.column)
            skipped.append(Skipped(self.metric, f"{plural(missing, 'row')} of {name}: no {what}"))
        is_rate = bool(np.isin(self.values[is_known], (0, 1)).all())
        return Metric(
            test=name,
            metric=self.metric,
            column=self.column,
            all=estimate(self.values[is_known], is_rate),
            matched=estimate(self.values[is_known & matched], is_rate),
            unmatched=estimate(self.values[is_known & ~matched], is_rate),
        )


def read_results(
    splits: Sequence[Split], predictions: str | None, score: str | None
) -> Iterator[Results]:
    """The last split must have these columns, and a validation split may."""
    if predictions is not None and splits[-1].wanted.label is None:
        raise InputError("--predictions are compared with the labels", "add --label COL")
    kinds: list[tuple[str, str, str | None, Callable[[Split, str], Values]]] = [
        ("accuracy", "predictions", predictions, _correct),
        ("mean", "score", score, _scores),
    ]
    for position, split in enumerate(splits[1:], 1):
        for metric, role, column, read in kinds:
            is_last = split is splits[-1]
            if column is None or not (is_last or split.source.first.get(column)):
                continue
            values = read(split, split.source.first.find(column, role=role))
            if not np.isnan(values).all():
                yield Results(position, metric, column, values)
            elif is_last:
                what = "both a label and a prediction" if role == "predictions" else "a score"
                raise InputError(f"no row of {split.name} has {what}")


def estimate(values: Values, is_rate: bool) -> Estimate:
    """The mean and its 95% interval: Wilson's for a rate, and otherwise Student's."""
    rows = len(values)
    if not rows:
        return Estimate(rows=0, value=None, low=None, high=None)
    mean = float(values.mean())
    if is_rate:
        pull = _Z**2 / rows
        centre = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        return Estimate(
            rows=rows, value=mean, low=max(centre - half, 0), high=min(centre + half, 1)
        )
    if rows == 1:
        return Estimate(rows=1, value=mean, low=None, high=None)
    half = _student(rows - 1) * float(values.std(ddof=1)) / math.sqrt(rows)
    return Estimate(rows=rows, value=mean, low=mean - half, high=mean + half)


def _student(freedom: int) -> float:
    """The 97.5th percentile of t, by the Cornish-Fisher series where that gives three digits."""
    terms = (_Z, 2.372271, 2.822499, 2.555850, 1.589534)
    return _T_OF_FEW.get(freedom) or sum(it / freedom**at for at, it in enumerate(terms))


def _columns(split: Split, *names: str) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    wanted = Wanted(text=names, split=split.wanted.split)
    return ((it.numbers, it.cells) for it in dataclasses.replace(split, wanted=wanted).rows())


def _correct(split: Split, column: str) -> Values:
    """A row without a prediction is wrong, and one without a label is left out."""
    if split.wanted.label is None:
        return np.empty(0)
    pairs = [
        (plain_label(predicted), plain_label(label))
        for _, cells in _columns(split, column, split.wanted.label)
        for predicted, label in zip(*cells, strict=True)
    ]
    predicted, labels = ({pair[at] for pair in pairs} - {""} for at in (0, 1))
    # A model may get all of a few rows wrong, but will not answer 0.9 or 3 for "cat".
    is_mismatch = len(pairs) >= _MANY or set(map(_form, predicted)) != set(map(_form, labels))
    if predicted and labels and predicted.isdisjoint(labels) and is_mismatch:
        raise InputError(
            f"no prediction in {split.name} is one of its labels: {column!r} holds "
            f"{min(predicted)[:40]!r}, and {split.wanted.label!r} holds {min(labels)[:40]!r}",
            hint="write the predictions as the labels are written, or give each row's score in "
            "a column with --score",
        )
    return np.array([it == label if label and predicted else np.nan for it, label in pairs], float)


def _form(value: str) -> tuple[bool, bool]:
    return is_number(value), value.isdecimal()


def _scores(split: Split, column: str) -> Values:
    batches = list(_columns(split, column))
    cells = [TRUTH_VALUES.get(it.strip().lower(), it) for _, (some,) in batches for it in some]
    rows = [row for numbers, _ in batches for row in numbers]
    table = Table(split.source.name, {column: cells}, rows, options=split.source.options)
    table.delimiter = split.source.first.delimiter
    values = table.numbers(column, allow_missing=True).astype(np.float64)
    for at in np.flatnonzero(np.isinf(values)).tolist():
        raise table.bad_cell(column, at, "has no mean", hint="give the row a finite score, or none")
    return values
