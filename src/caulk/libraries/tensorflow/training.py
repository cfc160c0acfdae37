"""TensorFlow: gradient tapes and checkpoints."""

from __future__ import annotations

import os
import sys
from typing import Any

from caulk.flow import models
from caulk.flow.calls import is_instance
from caulk.flow.operation import Op, handler
from caulk.flow.table import lookup, put
from caulk.libraries.shared import gradients, variables
from caulk.libraries.shared.handlers import nothing
from caulk.libraries.tensorflow.tensors import leaves
from caulk.lineage.influences import merge_all, merged
from caulk.lineage.values import Lineage

handler("tensorflow.GradientTape.*", "tensorflow.Checkpoint", "tensorflow.CheckpointManager")(
    nothing
)


@handler("tensorflow.GradientTape.gradient")
def _gradient(op: Op) -> Lineage | None:
    flatten = sys.modules["tensorflow"].nest.flatten
    loss, wanted = op.data(op.argument("target")), flatten(op.argument("sources"))
    op.read = None
    data = [lookup(variables.holder(each)) for each in wanted]
    if all(each is not None and each.rows is not None for each in data):
        # With respect to the rows themselves, as for an adversarial example.
        parts = [part for score in (loss or Lineage()).ancestry.scores for part in score.pending]
        learned = merge_all([*(part.learned for part in parts), (loss or Lineage()).learned])
        for result, each in zip(flatten(op.result), data, strict=True):
            if result is not None and each is not None:
                put(result, each.bare().plus(learned))
        return None
    gradient = gradients.gradient(op, loss, variables.learned_by(wanted))
    for each in leaves(op.result):
        put(each, gradient)
    return None


def _parts(root: Any) -> list[Any]:
    return list(sys.modules["tensorflow"].train.TrackableView(root).descendants())


def _is_variable(part: Any) -> bool:
    return is_instance(part, "tensorflow.Variable", "keras.Variable")


def _save(op: Op, root: Any) -> None:
    parts = _parts(root)
    layers = (lookup(each) for each in parts if is_instance(each, "keras.Layer"))
    learned = merge_all(each.learned for each in layers if each)
    learned = merged(learned, variables.learned_by(filter(_is_variable, parts)))
    gradients.save(op, op.result, learned)


@handler("tensorflow.Checkpoint.save", "tensorflow.Checkpoint.write")
def _save_checkpoint(op: Op) -> None:
    _save(op, op.receiver)


@handler("tensorflow.CheckpointManager.save")
def _save_next(op: Op) -> None:
    _save(op, op.receiver.checkpoint)


def _restore(op: Op, root: Any, path: Any) -> None:
    if path is None:
        return
    lineage = gradients.load(op, path if isinstance(path, (str, os.PathLike)) else None)
    for each in _parts(root):
        if _is_variable(each):
            variables.write([each], lineage)
        elif models.fitted_of(lookup(each)) and each.trainable_weights:
            put(each, Lineage())


@handler("tensorflow.Checkpoint.restore", "tensorflow.Checkpoint.read")
def _restore_checkpoint(op: Op) -> None:
    _restore(op, op.receiver, op.argument(0))


@handler("tensorflow.CheckpointManager.restore_or_initialize")
def _restore_latest(op: Op) -> None:
    _restore(op, op.receiver.checkpoint, op.result)
