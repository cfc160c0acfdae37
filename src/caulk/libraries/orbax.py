"""Orbax: checkpoints of JAX's parameters."""

from __future__ import annotations

import os
from typing import Any

from caulk.flow import reach
from caulk.flow.kinds import is_data, number_of
from caulk.flow.operation import Op, handler
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.libraries.jax import trees
from caulk.libraries.shared import gradients
from caulk.lineage.decisions import choice
from caulk.lineage.influences import NOTHING, Learned, merge_all
from caulk.lineage.values import Lineage, learning

_DEPTH = 8


def _saved(op: Op, path: Any) -> None:
    found = reach.tracked(op.arguments()[1:], op.site, _DEPTH)
    learned = merge_all(each.learned for _, each in found if not each.ancestry.scores)
    gradients.save(op, path, learned)


def _restored(op: Op, lineage: Lineage) -> None:
    op.read = None
    for each in (*trees.leaves(op.result), *filter(is_data, reach.parts(op.result, _DEPTH))):
        put(each, lineage)


@handler("orbax.Checkpointer.save")
def _save(op: Op) -> None:
    _saved(op, op.argument(0))


@handler("orbax.Checkpointer.restore")
def _restore(op: Op) -> None:
    _restored(op, gradients.load(op, op.argument(0)))


def _step_of(manager: Any, step: Any) -> str:
    return os.path.join(manager.directory, f"step {number_of(step)}")


@handler("orbax.CheckpointManager.save")
def _save_step(op: Op) -> None:
    if op.result is not False:
        for step in (op.argument(0), None):
            _saved(op, _step_of(op.receiver, step))
        figures = reach.tracked([(op.argument("metrics"), None)], op.site, 1)
        rivals = RUN.saved.setdefault(("orbax", _step_of(op.receiver, None)), [])
        rivals += (score for _, each in figures for score in each.ancestry.scores)


def _best(op: Op) -> Learned:
    rivals = RUN.saved.get(("orbax", _step_of(op.receiver, None)))
    if not rivals or op.receiver._options.best_fn is None:
        return NOTHING
    decision = choice(op.place, rivals)
    decision.what = "checkpoint"
    return {decision: None}


@handler("orbax.CheckpointManager.best_step")
def _best_step(op: Op) -> Lineage:
    return learning(_best(op))


@handler("orbax.CheckpointManager.restore")
def _restore_step(op: Op) -> None:
    step = op.argument(0)
    chosen = (op.lineage(step) or Lineage()).learned
    if op.receiver._options.max_to_keep is not None:
        # Only the best ones are left.
        chosen = chosen or _best(op)
    _restored(op, gradients.load(op, _step_of(op.receiver, step)).plus(chosen))


@handler("orbax.CheckpointManager.*", "orbax.Checkpointer.*", "orbax.CheckpointManager")
def _untouched(op: Op) -> None:
    op.read = None
