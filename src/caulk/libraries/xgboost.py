"""XGBoost: which arguments are learned from, and which steer early stopping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from caulk.flow.calls import is_instance
from caulk.libraries import Call, Copy, Event, Fit, Load, Score, summary
from caulk.libraries.shared import boosting as boosting
from caulk.libraries.shared.boosting import Watched, listed

_DEFAULT_ROUNDS = 10


def _deciding(watched: list[Watched], patience: Any, callbacks: Sequence[Any]) -> list[Watched]:
    """Only the last set stops training, unless a callback names another."""
    names = [each.data for each in callbacks if is_instance(each, "xgboost.EarlyStopping")]
    if patience:
        names.append(None)
    return [
        each for each in watched if each.name in names or (each is watched[-1] and None in names)
    ]


def _prints(verbose: Any, callbacks: Sequence[Any]) -> bool:
    return bool(verbose) or any(is_instance(c, "xgboost.EvaluationMonitor") for c in callbacks)


def _training(
    call: Call,
    fit: Fit,
    watched: list[Watched],
    *,
    callbacks: Sequence[Any],
    patience: Any,
    verbose: Any,
    history: Any,
) -> Iterator[Event]:
    keeps = yield from boosting.continued(call.argument("xgb_model"))
    yield fit._replace(keeps=keeps)
    deciding = _deciding(watched, patience, callbacks)
    boosting.own_metrics(call)
    if call.finished:
        yield from boosting.scores(fit.model, watched, history, history=True)
        yield from boosting.remember(fit.model, deciding)
        if _prints(verbose, callbacks):
            yield from boosting.printed(fit.model, watched)
    # These come last: a history and a log hold every round, so nothing in them was chosen.
    yield from boosting.stops(fit.model, deciding)
    if call.finished and not deciding and _may_have_stopped(call, callbacks):
        yield from boosting.stopped_by_callback(fit.model, watched, fit.on, callbacks)


def _may_have_stopped(call: Call, callbacks: Sequence[Any]) -> bool:
    """Whether there is a callback of the user's own, and fewer rounds than were asked for."""
    if all(type(each).__module__.startswith("xgboost.") for each in callbacks):
        return False
    if call.argument("xgb_model") is not None:
        # The rounds that it started with are no longer known.
        return True
    if call.receiver is None:
        booster, asked = call.result, call.argument("num_boost_round", _DEFAULT_ROUNDS)
    else:
        booster, asked = call.receiver.get_booster(), call.receiver.get_num_boosting_rounds()
    return bool(booster.num_boosted_rounds() < asked)


summary("xgboost.DMatrix", "xgboost.QuantileDMatrix")(boosting.container)
summary("xgboost.DMatrix.slice")(boosting.sliced)
summary("xgboost.DMatrix.set_label")(boosting.set_label)
summary("xgboost.DMatrix.get_label")(boosting.get_label)
summary("xgboost.Booster.predict", "xgboost.Booster.inplace_predict")(boosting.predict)
summary("xgboost.Booster.save_model", "xgboost.XGBModel.save_model")(boosting.save)
summary(
    "xgboost.XGBModel.get_booster",
    *(f"xgboost.Booster.{name}" for name in ("copy", "__getitem__", "save_raw")),
)(boosting.copy)


@summary("xgboost.training.train")
def train(call: Call) -> Iterator[Event]:
    using = [call.argument("params"), call.argument("num_boost_round")]
    yield from _training(
        call,
        Fit(call.result, call.argument("dtrain"), what="xgboost.train", using=using),
        [Watched(name, data) for data, name in listed(call.argument("evals"))],
        callbacks=listed(call.argument("callbacks")),
        patience=call.argument("early_stopping_rounds"),
        verbose=call.argument("verbose_eval", True),
        history=call.argument("evals_result"),
    )


@summary("xgboost.training.cv")
def cv(call: Call) -> Iterator[Event]:
    callbacks = listed(call.argument("callbacks"))
    stopping = any(is_instance(each, "xgboost.EarlyStopping") for each in callbacks)
    yield from boosting.cross_validation(
        "xgboost.cv",
        call.argument("dtrain"),
        call.argument("folds"),
        call.result,
        stops_early=stopping or bool(call.argument("early_stopping_rounds")),
        prints=_prints(call.argument("verbose_eval"), callbacks),
    )


@summary("xgboost.XGBModel.fit")
def fit(call: Call) -> Iterator[Event]:
    model, state = call.receiver, vars(call.receiver)
    pairs = listed(call.argument("eval_set"))
    using = [model, call.argument("sample_weight"), call.argument("base_margin")]
    yield from _training(
        call,
        Fit(model, call.argument(0), call.argument(1), using=using),
        [Watched(f"validation_{n}", *pair[:2]) for n, pair in enumerate(pairs)],
        # Before version 2.1 these two could be given to `fit` as well.
        callbacks=listed(call.argument("callbacks") or state.get("callbacks")),
        patience=call.argument("early_stopping_rounds") or state.get("early_stopping_rounds"),
        verbose=call.argument("verbose", True),
        history=state.get("evals_result_"),
    )


@summary("xgboost.Booster.best_score", "xgboost.XGBModel.best_score")
def best_score(call: Call) -> Iterator[Event]:
    """A property, read as a call with no arguments."""
    for watched in boosting.remembered(call.receiver)[-1:]:
        yield Score(call.result, "best_score", model=call.receiver, on=watched.data, chosen=True)


@summary("xgboost.Booster.update", "xgboost.Booster.boost")
def update(call: Call) -> Iterator[Event]:
    yield Fit(call.receiver, call.argument("dtrain"), keeps=[call.receiver])


@summary("xgboost.Booster.eval")
def evaluate(call: Call) -> Iterator[Event]:
    yield Score(call.result, "eval", model=call.receiver, on=call.argument(0))


@summary("xgboost.Booster.eval_set")
def evaluate_several(call: Call) -> Iterator[Event]:
    for data, name in listed(call.argument(0)):
        yield Score(call.result, f"eval_set ({name})", model=call.receiver, on=data)


@summary("xgboost.Booster.load_model", "xgboost.XGBModel.load_model")
def load(call: Call) -> Iterator[Event]:
    source = call.argument(0)
    yield Load(source, call.receiver) if boosting.is_path(source) else Copy(call.receiver, source)


@summary("xgboost.Booster")
def booster(call: Call) -> Iterator[Event]:
    source = call.argument("model_file")
    if source is not None:
        yield Load(source, call.result) if boosting.is_path(source) else Copy(call.result, source)
