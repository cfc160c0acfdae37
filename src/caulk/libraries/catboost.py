"""CatBoost: which arguments are learned from, and which pick the iteration.

Unlike the other boosting libraries, it keeps the iteration that did best on the last eval set
unless `use_best_model=False` is given.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from caulk.flow.events import StandIn
from caulk.libraries import (
    Call,
    Choice,
    Copy,
    CrossValidation,
    Event,
    Fit,
    Load,
    Score,
    Show,
    Statistic,
    summary,
)
from caulk.libraries.shared import boosting as boosting
from caulk.libraries.shared.boosting import Watched

_MODEL = "catboost.CatBoost"
_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_DEFAULT_ROUNDS = 1000
_VERBOSITY = ("verbose", "verbose_eval", "silent", "logging_level")
_best_rounds: dict[int, StandIn] = {}


def _settings(call: Call, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """The model's parameters, overridden by the arguments of this call."""
    names = ("use_best_model", "early_stopping_rounds", *_VERBOSITY)
    given = {name: call.argument(name) for name in names if call.argument(name) is not None}
    settings = {name: value for name, value in (params or {}).items() if value is not None}
    if not given.keys().isdisjoint(_VERBOSITY):
        settings = {name: value for name, value in settings.items() if name not in _VERBOSITY}
    return settings | given


def _detects_overfitting(settings: Mapping[str, Any]) -> bool:
    if settings.get("early_stopping_rounds") or settings.get("od_pval"):
        return True
    return bool(settings.get("od_type", "Iter" if "od_wait" in settings else None) == "Iter")


def _prints(settings: Mapping[str, Any]) -> bool:
    verbose = settings.get("verbose", settings.get("verbose_eval", True))
    quiet = settings.get("silent") or settings.get("logging_level") == "Silent"
    return bool(verbose) and not quiet


def _watched(sets: Any) -> list[Watched]:
    sets = sets if isinstance(sets, list) else [] if sets is None else [sets]
    return [
        Watched(
            "validation" if len(sets) == 1 else f"validation_{n}",
            *(each[:2] if isinstance(each, tuple) else [each]),
        )
        for n, each in enumerate(sets)
    ]


def _best_round(model: Any, *, anew: bool = False) -> StandIn:
    """Carries the choice of the iteration that did best on the model's last eval set."""
    if id(model) not in _best_rounds:
        weakref.finalize(model, _best_rounds.pop, id(model), None)
    if anew or id(model) not in _best_rounds:
        _best_rounds[id(model)] = StandIn()
    return _best_rounds[id(model)]


def _training(call: Call, fit: Fit, params: Any, sets: Any) -> Iterator[Event]:
    settings, watched = _settings(call, params), _watched(sets)
    keeps = yield from boosting.continued(call.argument("init_model"))
    yield fit._replace(keeps=keeps)
    chooses = settings.get("use_best_model", True) or _detects_overfitting(settings)
    if chooses:
        yield from boosting.stops(fit.model, watched[-1:])
    if call.finished:
        yield from boosting.remember(fit.model, [Watched("learn", fit.on, fit.labels), *watched])
        # It finds the best iteration even where it keeps them all.
        yield from boosting.stops(_best_round(fit.model, anew=True), watched[-1:])
        if _prints(settings):
            yield from boosting.printed(fit.model, watched)
        if not chooses and _may_have_stopped(call, fit.model, settings):
            yield from boosting.stopped_by_callback(
                fit.model, watched, fit.on, boosting.listed(call.argument("callbacks"))
            )


def _may_have_stopped(call: Call, model: Any, settings: Mapping[str, Any]) -> bool:
    """Whether there is a callback, and fewer trees than were asked for."""
    if not call.argument("callbacks"):
        return False
    asked = next((settings[name] for name in _ROUNDS if name in settings), _DEFAULT_ROUNDS)
    # The trees that a continued model started with are no longer known.
    return call.argument("init_model") is not None or bool(model.tree_count_ < asked)


def _first(call: Call, *names: str) -> Any:
    return next((value for value in map(call.argument, names) if value is not None), None)


summary("catboost.Pool")(boosting.container)
summary("catboost.Pool.slice")(boosting.sliced)
summary("catboost.Pool.get_label")(boosting.get_label)
summary(f"{_MODEL}.copy")(boosting.copy)
summary(f"{_MODEL}.save_model")(boosting.save)
summary(
    *(f"{_MODEL}.{name}" for name in ("predict*", "staged_predict*", "virtual_ensembles_predict"))
)(boosting.predict)


@summary(f"{_MODEL}.fit")
def fit(call: Call) -> Iterator[Event]:
    model = call.receiver
    using = [model, call.argument("sample_weight"), call.argument("baseline")]
    event = Fit(model, call.argument(0), call.argument(1), using=using)
    yield from _training(call, event, vars(model).get("_init_params"), call.argument("eval_set"))


@summary("catboost.train")
def train(call: Call) -> Iterator[Event]:
    params = call.argument("params")
    using = [params, _first(call, "iterations", "num_boost_round")]
    event = Fit(call.result, _first(call, "pool", "dtrain"), what="catboost.train", using=using)
    yield from _training(call, event, params, _first(call, "eval_set", "evals"))


@summary("catboost.cv")
def cv(call: Call) -> Iterator[Event]:
    settings = _settings(call, call.argument("params"))
    yield from boosting.cross_validation(
        "catboost.cv",
        _first(call, "pool", "dtrain"),
        call.argument("folds"),
        call.result[0] if isinstance(call.result, tuple) else call.result,
        stops_early=_detects_overfitting(settings),
        prints=_prints(settings),
    )


@summary(f"{_MODEL}.grid_search", f"{_MODEL}.randomized_search")
def search(call: Call) -> Iterator[Event]:
    model, data, labels = call.receiver, call.argument("X"), call.argument("y")
    yield Fit(model, data, labels, using=[model, call.argument(0)])
    if not call.finished:
        return
    results = call.result.get("cv_results", {})
    held_out = [values for name, values in results.items() if name.startswith("test-")]
    given = boosting.listed(call.argument("cv"))
    yield CrossValidation(
        model,
        data,
        labels,
        lambda: (given, bool(given)),
        call.name,
        scores=held_out,
        training_scores=[values for name, values in results.items() if name.startswith("train-")],
        candidates="hyper-parameter",
        chosen=[call.result["params"]],
    )
    # The library keeps no score of the losing candidates, so the choice is stated apart.
    for holder in (model, call.result["params"]):
        yield Choice(holder, data, "hyper-parameter", lasting=True, labels=labels)
    if call.argument("verbose", True):
        yield Show(held_out)


@summary(f"{_MODEL}.select_features")
def select_features(call: Call) -> Iterator[Event]:
    model, data, labels = call.receiver, call.argument("X"), call.argument("y")
    watched = _watched(call.argument("eval_set"))
    yield Fit(model, data, labels, using=[model])
    for each in watched:
        yield Choice(model, each.data, "set of features", labels=each.labels)
    yield Statistic(call.result, [data, labels, *(each.data for each in watched)], call.name)


@summary(f"{_MODEL}.score")
def score(call: Call) -> Iterator[Event]:
    yield Score(call.result, "score", call.argument(1), model=call.receiver, on=call.argument(0))


@summary(f"{_MODEL}.eval_metrics")
def eval_metrics(call: Call) -> Iterator[Event]:
    watched = [Watched("", call.argument(0))]
    yield from boosting.scores(call.receiver, watched, {"": call.result or {}}, history=True)


@summary(
    *(
        f"{_MODEL}.{name}"
        for name in ("get_evals_result", "evals_result_", "get_best_score", "best_score_")
    )
)
def recorded_scores(call: Call) -> Iterator[Event]:
    """Two of these are properties, read as calls with no arguments."""
    model = call.receiver
    history = "evals_result" in call.name
    yield from boosting.scores(model, boosting.remembered(model), call.result, history=history)


@summary(f"{_MODEL}.get_best_iteration", f"{_MODEL}.best_iteration_")
def best_iteration(call: Call) -> Iterator[Event]:
    yield Copy(call.result, _best_round(call.receiver))


@summary(f"{_MODEL}.load_model")
def load(call: Call) -> Iterator[Event]:
    file = _first(call, "fname", "stream")
    yield Copy(call.receiver, call.argument("blob")) if file is None else Load(file, call.receiver)
