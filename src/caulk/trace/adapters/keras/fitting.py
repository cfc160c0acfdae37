"""Keras: `fit`, `evaluate` and `predict`, and the callbacks that make choices."""

from __future__ import annotations

import glob
import math
import re
import types
from collections.abc import Mapping
from typing import Any

from caulk.libraries import events
from caulk.libraries.calls import is_instance
from caulk.trace.adapters import _training
from caulk.trace.adapters._handlers import run_plain
from caulk.trace.adapters.keras import layers
from caulk.trace.adapters.keras.feeding import count_of, fed
from caulk.trace.flow import copies, models, sources, summaries
from caulk.trace.flow.kinds import is_users_class, number_of, state_of
from caulk.trace.flow.operation import Op, before, handler
from caulk.trace.flow.table import entry_for, lookup
from caulk.trace.model.influences import Learned, merge_all, merged
from caulk.trace.model.lineage import Lineage
from caulk.trace.model.scores import Score

_STEERING = frozenset({"stop_training", "set_weights", "load_weights", "learning_rate"})

before(*(f"keras.Model.{name}" for name in ("evaluate", "predict*", "*_on_batch")))(run_plain)


class Sample:
    """Some features and their labels."""

    def __init__(self, op: Op, x: Any, y: Any = None, rows: slice | None = None) -> None:
        self.x = fed(op, x)
        self.y = fed(op, y, self.x)
        self.rows = rows
        whole = models.narrowed(op, self.x)
        if self.y is not None:
            # Labels that are new to us share the rows of their features, before any are cut off.
            op.rows(self.y, whole)
        self.data = models.narrowed(op, self.x, rows=rows)
        self.truth = models.labels_of(op, self.y, whole, rows)

    def score(self, op: Op, metric: str, value: Any = None) -> Score:
        # The options of these calls, such as a batch size, do not make another model.
        bare = Op(op.site, op.function, (), (), {}, op.name)
        bare.receiver, bare.own = op.receiver, op.own
        predicted = models.prediction(bare, op.receiver, self.data)
        return _training.measured(op, metric, predicted, self.truth, value)


def _samples(op: Op) -> tuple[Sample, Sample | None]:
    x, y, given = op.argument("x"), op.argument("y"), op.argument("validation_data")
    if given is not None:
        pair = given[:2] if type(given) in (tuple, list) else [given]
        return Sample(op, x, y), Sample(op, *pair)
    if share := op.argument("validation_split"):
        cut = math.floor(count_of(x) * (1.0 - share))
        return Sample(op, x, y, slice(cut)), Sample(op, x, y, slice(cut, None))
    return Sample(op, x, y), None


def _learn(op: Op, sample: Sample) -> None:
    model = op.receiver
    names = ("epochs", "batch_size", "callbacks", "class_weight", "sample_weight")
    event = events.Fit(
        model,
        sample.x,
        sample.y,
        keeps=[model, *layers.learned_parts(model)],
        using=[op.argument(name) for name in names],
        rows=sample.rows,
    )
    summaries.apply(op, [event])


before("keras.Model.fit")(_training.begin)


@handler("keras.Model.fit")
def _fit(op: Op) -> None:
    train, watched = _samples(op)
    _learn(op, train)
    history = state_of(op.result).get("history", {})
    scores: dict[str, Score] = {}
    for name, values in history.items():
        sample = watched if name.startswith("val_") else train
        if sample and name not in ("lr", "learning_rate") and number_of(values[-1]) is not None:
            scores[name] = sample.score(op, name, values[-1])
    callbacks = _callbacks(op.argument("callbacks"))
    steering = merge_all(_steering(op, each, watched, history, scores) for each in callbacks)
    for name, score in scores.items():
        is_watched = name.startswith("val_")
        shown = is_watched and bool(op.argument("verbose", "auto"))
        _training.tag_log(op, score, history[name], steering if is_watched else {}, shown=shown)
    if entry := entry_for(op.receiver):
        entry.taint(steering)
    op.own = lookup(op.receiver)
    layers.share(op.receiver)
    for callback in callbacks:
        if is_instance(callback, "keras.ModelCheckpoint"):
            _checkpoints(op, callback, watched, history, scores)


def _callbacks(given: Any) -> list[Any]:
    if is_instance(given, "keras.CallbackList"):
        return list(given.callbacks)
    if type(given) in (list, tuple):
        return [each for member in given for each in _callbacks(member)]
    return [] if given is None else [given]


def _choice(
    op: Op,
    callback: Any,
    what: str,
    watched: Sample | None,
    history: Mapping[str, Any],
    scores: Mapping[str, Score],
) -> Learned:
    """Nothing, unless the callback monitors a validation figure that exists."""
    state = state_of(callback)
    monitor = str(state.get("monitor"))
    if watched is None or monitor not in scores or not monitor.startswith("val_"):
        return {}
    rivals = history[monitor] if what != "learning rate" else ()
    choice = _training.chosen_on(op, watched.data, what, rivals, state.get("best"))
    _training.tag_best(callback, "best", scores[monitor], choice)
    return choice


def _steering(op: Op, callback: Any, watched: Sample | None, *record: Any) -> Learned:
    if is_instance(callback, "keras.EarlyStopping"):
        return _choice(op, callback, "stopping point", watched, *record)
    if is_instance(callback, "keras.ReduceLROnPlateau"):
        return _choice(op, callback, "learning rate", watched, *record)
    if watched is not None and _may_steer(callback):
        rows = watched.data.rows if watched.data else None
        what = f"{type(callback).__name__}, which may steer the training by a validation figure"
        return sources.opaque(op.site, what, None if rows is None else rows.set)
    return {}


def _may_steer(callback: Any) -> bool:
    """A callback of the user's own that names a validation figure and a way to act on it."""
    members = [*state_of(callback).values()]
    for cls in filter(is_users_class, type(callback).__mro__):
        members += vars(cls).values()
    codes = [each.__code__ for each in members if type(each) is types.FunctionType]
    named = [each for code in codes for each in (*code.co_names, *code.co_consts)]
    words = {each for each in (*named, *members) if type(each) is str}
    return bool(words & _STEERING) and any(word.startswith("val_") for word in words)


def _checkpoints(op: Op, callback: Any, watched: Sample | None, *record: Any) -> None:
    """The files that it wrote. Its choice only counts once one of them is loaded."""
    choice = (
        _choice(op, callback, "checkpoint", watched, *record) if callback.save_best_only else {}
    )
    pattern = "*".join(map(glob.escape, re.split(r"\{[^{}]*\}", str(callback.filepath))))
    control, op.control = op.control, merged(op.control, choice)
    for path in _training.written(op, pattern):
        copies.save(op, path, op.receiver)
    op.control = control


def _figures(op: Op, sample: Sample, *, shown: bool) -> Lineage | None:
    result = op.result
    if type(result) is dict:
        figures = result
    else:
        values = result if type(result) is list else [result]
        names = list(op.receiver.get_metrics_result())
        if len(names) != len(values):
            names = [f"{op.name}[{at}]" for at in range(len(values))]
        figures = dict(zip(names, values, strict=True))
    _training.tag_figures(op, figures, lambda *figure: sample.score(op, *figure), shown=shown)
    op.fresh = False
    return lookup(result) if type(result) is float else None


@handler("keras.Model.evaluate", "keras.Model.test_on_batch")
def _evaluate(op: Op) -> Lineage | None:
    layers.assemble(op)
    shown = op.name == "evaluate" and bool(op.argument("verbose", "auto"))
    return _figures(op, Sample(op, op.argument("x"), op.argument("y")), shown=shown)


@handler("keras.Model.train_on_batch")
def _train_on_batch(op: Op) -> Lineage | None:
    sample = Sample(op, op.argument("x"), op.argument("y"))
    _learn(op, sample)
    layers.share(op.receiver)
    return _figures(op, sample, shown=False)


@handler("keras.Model.predict", "keras.Model.predict_on_batch")
def _predict(op: Op) -> Lineage | None:
    given = op.argument("x")
    op.kwargs = {name: value for name, value in op.kwargs.items() if value is given}
    return layers.outputs(op, given)
