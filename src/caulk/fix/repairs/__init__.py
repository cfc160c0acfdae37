"""The usual repairs. Each edits the code if it has the right shape, and is then proved by a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from caulk.fix.leaks import Leak
from caulk.fix.repairs import choices, columns, learning, sides, splits, steps
from caulk.fix.repairs.case import Case
from caulk.record import schema

Repair = Callable[[Case], str]
"""Gives what it did, in the imperative, or raises `NoPatchError`."""


def repairs_for(leak: Leak) -> Sequence[Repair]:
    """Those to try, the neatest first. Leaks with the same ones are repaired together."""
    cause, score = leak.cause, leak.judged.score
    if isinstance(cause, schema.Choice):
        return choices.stop_on_validation_rows, choices.choose_on_validation_rows
    if isinstance(cause, schema.Statistic) and cause.looks_ahead:
        return ()
    is_step = cause and (score.copied or not isinstance(cause, schema.Fit))
    if is_step and score.cross_validated:
        return (steps.into_a_pipeline,)
    if leak.makes_rows:
        return (steps.after_the_split,)
    if isinstance(cause, schema.Fit):
        return sides.use_the_right_side, sides.start_each_fold_afresh
    if cause is not None and cause.what.startswith("batch norm"):
        return (sides.evaluation_mode,)
    if cause is not None and cause.rows.within(score.rows) and not score.folds:
        return (learning.reuse_the_training_step,)
    if cause is not None:
        return steps.after_the_split, learning.learn_from_training_rows
    if leak.is_of_windows:
        return (splits.keep_the_order,)
    return {
        "duplicate-rows": (columns.drop_duplicates,),
        "label-in-features": (columns.leave_out_own_row, columns.drop_columns),
        "shared-group": (splits.by_group,),
        "train-on-future": (splits.by_time, splits.by_parsed_time),
    }.get(leak.finding.rule, (columns.drop_columns,) if leak.columns else ())
