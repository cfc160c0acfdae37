"""Keras: the callbacks that make choices by a validation figure."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.flow import copies, models
from caulk.flow.calls import is_instance
from caulk.flow.kinds import state_of
from caulk.flow.operation import Op
from caulk.flow.table import lookup
from caulk.libraries.shared import callbacks as _callbacks
from caulk.libraries.shared import training, variables
from caulk.lineage.decisions import LEARNING_RATE, STOPPING_POINT, Decision
from caulk.lineage.influences import Learned, merge_all, merged
from caulk.lineage.values import Lineage, Score

_FLAG = "stop_training"
_ACTIONS = (_FLAG, "set_weights", "load_weights", "learning_rate")


class Log(NamedTuple):
    """What one `fit` recorded."""

    rows: Mapping[str, Lineage | None]
    """For each figure that is not of the training rows."""
    history: Mapping[str, Any]
    scores: Mapping[str, Score]


def listed(given: Any) -> list[Any]:
    if is_instance(given, "keras.CallbackList"):
        return list(given.callbacks)
    if type(given) in (list, tuple, dict):
        members = given.values() if type(given) is dict else given
        return [each for member in members for each in listed(member)]
    return [] if given is None else [given]


def _is_figure(name: Any) -> bool:
    return str(name).startswith("val_")


def decides(callback: Any) -> str | None:
    """What one of the library's own callbacks decides by a validation figure."""
    return _decides(callback) if _is_figure(state_of(callback).get("monitor")) else None


def _decides(callback: Any) -> str | None:
    if is_instance(callback, "keras.EarlyStopping"):
        return "stopping point"
    return "learning rate" if is_instance(callback, "keras.ReduceLROnPlateau") else None


def doubt(op: Op, callbacks: Sequence[Any], watched: Sequence[Lineage | None]) -> Learned:
    return merge_all(
        _callbacks.doubt(op, each, watched, actions=_ACTIONS, is_figure=_is_figure)
        for each in callbacks
    )


def watch(op: Op, catch_up: Callable[[str], bool]) -> _callbacks.Watch:
    given, model = listed(op.argument("callbacks")), op.receiver
    hooks = {name for each in given for name in _callbacks.hooks_of(each)}
    return _callbacks.Watch(op, given, hooks, catch_up, [_FLAG], lambda: model)


def own_steering(
    op: Op, own: _callbacks.Watch, callbacks: Sequence[Any], watched: Sequence[Lineage | None]
) -> Learned:
    """What the user's callbacks chose. Weights that they kept carry their own choice."""
    found = [own.steering(STOPPING_POINT, _FLAG)]
    optimiser = state_of(op.receiver).get("optimizer")
    rate = variables.holder(state_of(optimiser).get("_learning_rate"))
    for lineage in filter(None, map(lookup, (optimiser, rate))):
        for each in lineage.learned:
            if isinstance(each, Decision) and each.latest and each.latest.time > op.began:
                each.ranked, each.what = True, each.what or LEARNING_RATE
                found.append({each: None})
    for each in callbacks:
        if not own.has_followed(each):
            found.append(_callbacks.doubt(op, each, watched, actions=[_FLAG], is_figure=_is_figure))
    return merge_all(found)


def _choice(op: Op, callback: Any, what: str, log: Log) -> Learned:
    """Nothing, unless the callback monitors a validation figure that exists."""
    state = state_of(callback)
    monitor = str(state.get("monitor"))
    if monitor not in log.scores or monitor not in log.rows:
        return {}
    rivals = log.history[monitor] if what != "learning rate" else ()
    choice = models.chosen_on(op, log.rows[monitor], what, rivals, state.get("best"))
    training.tag_best(callback, "best", log.scores[monitor], choice)
    return choice


def steering(op: Op, callbacks: Sequence[Any], log: Log) -> Learned:
    return merge_all(_choice(op, each, what, log) for each in callbacks if (what := _decides(each)))


def save_checkpoints(op: Op, callbacks: Sequence[Any], log: Log) -> None:
    """The files that they wrote. The choice of one only counts once it is loaded."""
    control = op.control
    for each in callbacks:
        if is_instance(each, "keras.ModelCheckpoint"):
            choice = _choice(op, each, "checkpoint", log) if each.save_best_only else {}
            pattern = "*".join(map(glob.escape, re.split(r"\{[^{}]*\}", str(each.filepath))))
            op.control = merged(control, choice)
            for path in training.written(op, pattern):
                copies.save(op, path, op.receiver)
    op.control = control
