"""Keras: `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import math
from typing import Any

from caulk.flow import events, models, summaries
from caulk.flow.kinds import number_of, state_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import entry_for, lookup, put
from caulk.libraries.keras import callbacks, feeding, layers
from caulk.libraries.keras.feeding import count_of, fed
from caulk.libraries.shared import training
from caulk.libraries.shared.callbacks import Watch
from caulk.libraries.shared.handlers import nothing, run_plain
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import Learned, merged, only
from caulk.lineage.values import Lineage, Score

before(*(f"keras.Model.{name}" for name in ("predict_*", "*_on_batch")))(run_plain)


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
        return training.measured(op, metric, predicted, self.truth, value)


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
    layers.take_in(op, model)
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


class _Fit:
    """One call of `fit`, whose model and figures the user's callbacks see as it goes."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._watched: Sample | None = None
        self._hook = ""
        self._has_learned = False
        self.watch = callbacks.watch(op, self._catch_up)
        op.callback = self._tag_logs

    def _catch_up(self, hook: str) -> bool:
        op, self._hook = self._op, hook
        op.own = lookup(op.receiver)
        fitted = models.fitted_of(op.own)
        if self._has_learned and "batch" in hook and op.own and fitted:
            op.own = op.own.but(detail=fitted._replace(version=clock()))
            put(op.receiver, op.own)
        elif self._has_learned or "begin" not in hook:
            train, self._watched = _samples(op)
            _learn(op, train)
            layers.share(op.receiver)
            self._has_learned = True
        return True

    def _tag_logs(self, logs: Any) -> None:
        if type(logs) is dict and self._watched and self._watched.data:
            is_test = self._hook.startswith("on_test")
            for name, value in logs.items():
                is_watched = is_test or (type(name) is str and name.startswith("val_"))
                if is_watched and type(value) is float and lookup(value) is None:
                    put(value, training.holding(self._watched.score(self._op, name, value)))


@before("keras.Model.fit")
def _before_fit(op: Op) -> None:
    training.begin(op)
    feeding.watch(op)
    watch = _Fit(op).watch
    op.finish = lambda op: _fit(watch, op)


@before("keras.Model.evaluate", "keras.Model.predict")
def _before_pass(op: Op) -> None:
    run_plain(op)
    feeding.watch(op)


def _fit(watch: Watch, op: Op) -> None:
    op.own = decided(lookup(op.receiver), decisions_in(op.own.learned) if op.own else {})
    train, watched = _samples(op)
    _learn(op, train)
    given = callbacks.listed(op.argument("callbacks"))
    own = callbacks.own_steering(op, watch, given, [watched.data] if watched else [])
    _taint(op, only(own, ("unknown",)))
    history = state_of(op.result).get("history", {})
    scores: dict[str, Score] = {}
    rows: dict[str, Lineage | None] = {}
    for name, values in history.items():
        sample = watched if name.startswith("val_") else train
        if score := training.own_score(op, values[-1]):
            scores[name], rows[name] = score, training.rows_behind(score)
        elif sample and name not in ("lr", "learning_rate") and number_of(values[-1]) is not None:
            scores[name] = sample.score(op, name, values[-1])
            rows |= {name: sample.data} if sample is watched else {}
    log = callbacks.Log(rows, history, scores)
    steering = merged(own, callbacks.steering(op, given, log))
    for name, score in scores.items():
        shown = name.startswith("val_") and bool(op.argument("verbose", "auto"))
        training.tag_log(op, score, history[name], steering if name in rows else {}, shown=shown)
    _taint(op, steering)
    layers.share(op.receiver)
    callbacks.save_checkpoints(op, given, log)


handler("keras.Model.fit", "keras.Callback.*")(nothing)


def _taint(op: Op, learned: Learned) -> None:
    if entry := entry_for(op.receiver):
        entry.taint(learned)
    op.own = lookup(op.receiver)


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
    training.tag_figures(op, figures, lambda *figure: sample.score(op, *figure), shown=shown)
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
