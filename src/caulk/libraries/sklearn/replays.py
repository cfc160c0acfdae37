"""scikit-learn: in a replay, its splitters keep groups together, or the latest rows apart."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import replays
from caulk.flow.operation import Op
from caulk.flow.replays import SPLITS, Arguments
from caulk.flow.session import RUN
from caulk.libraries.sklearn.validation import deal_folds
from caulk.lineage.audits import in_order_of

Folds = Sequence[tuple[Any, Any]]


def _ranks(op: Op, data: Any, by: str, column: str | None) -> Any:
    own = op.rows(data)
    if own is None or own.rows is None or own.axis:
        return None
    if column is None:
        return np.unique(own.rows.ids, return_inverse=True)[1]
    return in_order_of(RUN.ledger, own.rows.ids, column, is_time=by == "time")


def _dealt_again(folds: Folds, ranks: Any, by: str) -> Folds:
    """Folds of about the same sizes, which never part two rows of the same rank."""
    is_partition = len(folds) > 1 and sum(len(test) for _, test in folds) == len(ranks)
    random, found = np.random.default_rng(0), []
    for number, (_, test) in enumerate(folds):
        if by == "group" and not (number and is_partition):
            ranks = random.permutation(ranks.max() + 1)[ranks]
        sizes = np.bincount(ranks)
        # How far through all the rows the middle of each row's group lies.
        place = ((sizes.cumsum() - sizes / 2) / len(ranks))[ranks]
        if by == "time" and len(folds) > 1:
            part = (place * (len(folds) + 1)).astype(int) - 1
            sides = part < number, part == number
        elif is_partition:
            is_test = (place * len(folds)).astype(int) == number
            sides = ~is_test, is_test
        else:
            is_test = (place > 1 - len(test) / len(ranks)) | (place == place.max())
            sides = ~is_test, is_test
        train, test = map(np.flatnonzero, sides)
        found.append((random.permutation(train), test))
    return found


@SPLITS.register("sklearn.train_test_split")
def _holdout(op: Op, by: str, column: str | None) -> None:
    if (as_written := op.run) is None or (ranks := _ranks(op, op.args[0], by, column)) is None:
        return

    def run() -> list[Any]:
        [sides] = _dealt_again([as_written()[-2:]], ranks, by)
        return [*(replays.take(value, side) for value in op.args for side in sides), *sides]

    op.run = run


@SPLITS.register("sklearn.BaseCrossValidator.split", "sklearn.BaseShuffleSplit.split")
def _splitter(op: Op, by: str, column: str | None) -> None:
    if (ranks := _ranks(op, op.argument(0), by, column)) is not None:
        as_written = functools.partial(op.function, *op.args, **op.kwargs)
        op.run = lambda: iter(_dealt_again([*as_written()], ranks, by))


@SPLITS.register("sklearn.cross_val_score", "sklearn.cross_validate")
def _cross_validation(op: Op, by: str, column: str | None) -> None:
    folds, _ = deal_folds(*map(op.argument, ("estimator", "X", "y", "cv", "groups")))
    if folds and (ranks := _ranks(op, op.argument("X"), by, column)) is not None:
        given = Arguments(None, op.args, {**op.kwargs, "cv": _dealt_again(folds, ranks, by)})
        replays.instead(op, lambda: replays.call(op, given))
