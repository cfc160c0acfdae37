"""LightGBM: which arguments are learned from, and which steer early stopping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from caulk.flow.calls import is_instance
from caulk.libraries import Call, Copy, Event, Fit, Holds, Load, Score, summary
from caulk.libraries.shared import boosting as boosting
from caulk.libraries.shared.boosting import Watched, listed

_ROUNDS = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_BOOSTING = ("boosting", "boosting_type", "boost")
_VERBOSITY = ("verbosity", "verbose")


def _setting(params: Mapping[str, Any], aliases: Sequence[str], default: Any) -> Any:
    return next((params[name] for name in aliases if params.get(name) is not None), default)


def _callbacks(call: Call, kind: str) -> list[Any]:
    found = listed(call.argument("callbacks"))
    return [each for each in found if is_instance(each, f"lightgbm._{kind}Callback")]


def _stopping(call: Call, params: Mapping[str, Any]) -> tuple[bool, bool]:
    """Whether training stops early, and whether the best scores are then printed."""
    if any(params.get(name) == "dart" for name in _BOOSTING):
        return False, False
    prints = [c.verbose for c in _callbacks(call, "EarlyStopping") if c.stopping_rounds > 0]
    if _setting(params, _ROUNDS, 0) > 0:
        prints.append(_setting(params, _VERBOSITY, 1) > 0)
    return bool(prints), any(prints)


def _logs(call: Call) -> bool:
    return any(each.period > 0 for each in _callbacks(call, "LogEvaluation"))


def _watching(
    call: Call, model: Any, params: Mapping[str, Any], watched: list[Watched], training: Any
) -> Iterator[Event]:
    stops, prints = _stopping(call, params)
    boosting.own_metrics(call)
    state = vars(model) if call.finished else {}
    # A history holds every round, so nothing in it was chosen.
    histories = [each.eval_result for each in _callbacks(call, "RecordEvaluation")]
    for history in (*histories, state.get("_evals_result")) if call.finished else ():
        yield from boosting.scores(model, watched, history, history=True)
    if stops:
        # Unlike in the other libraries, every set but the training set has a say.
        yield from boosting.stops(model, [each for each in watched if each.data is not training])
    elif (state.get("best_iteration") or state.get("_best_iteration") or 0) > 0:
        # The library sets it only when a callback ends the training.
        yield from boosting.stopped_by_callback(
            model, watched, training, listed(call.argument("callbacks"))
        )
    if not call.finished:
        return
    best = state.get("best_score") or state.get("_best_score")
    yield from boosting.scores(model, watched, best, history=False)
    if prints or _logs(call):
        yield from boosting.printed(model, watched)


def _named(pairs: Sequence[Sequence[Any]], names: Any, training: Any) -> list[Watched]:
    names = [names] if isinstance(names, str) else listed(names)
    return [
        Watched(
            names[n] if n < len(names) else "training" if pair[0] is training else f"valid_{n}",
            *pair[:2],
        )
        for n, pair in enumerate(pairs)
    ]


summary("lightgbm.Dataset", "lightgbm.Dataset.create_valid")(boosting.container)
summary("lightgbm.Dataset.set_label")(boosting.set_label)
summary("lightgbm.Dataset.get_label")(boosting.get_label)
summary("lightgbm.Booster.predict")(boosting.predict)
summary("lightgbm.Booster.model_to_string")(boosting.copy)
summary("lightgbm.Booster.save_model")(boosting.save)


@summary("lightgbm.Dataset.subset")
def subset(call: Call) -> Iterator[Event]:
    # The library sorts the positions.
    yield Holds(call.result, call.receiver, rows=sorted(call.argument("used_indices")))


@summary("lightgbm.engine.train")
def train(call: Call) -> Iterator[Event]:
    params, data, sets = (call.argument(name) for name in ("params", "train_set", "valid_sets"))
    sets = [sets] if is_instance(sets, "lightgbm.Dataset") else listed(sets)
    keeps = yield from boosting.continued(call.argument("init_model"))
    using = [params, call.argument("num_boost_round")]
    yield Fit(call.result, data, what="lightgbm.train", keeps=keeps, using=using)
    watched = _named([[each] for each in sets], call.argument("valid_names"), data)
    yield from _watching(call, call.result, params or {}, watched, data)


@summary("lightgbm.engine.cv")
def cv(call: Call) -> Iterator[Event]:
    stops, prints = _stopping(call, call.argument("params") or {})
    yield from boosting.cross_validation(
        "lightgbm.cv",
        call.argument("train_set"),
        call.argument("folds"),
        call.result,
        stops_early=stops,
        prints=prints or _logs(call),
    )
    if call.finished and "cvbooster" in call.result:
        yield Fit(call.result["cvbooster"], call.argument("train_set"), what="lightgbm.cv")


@summary("lightgbm.LGBMModel.fit")
def fit(call: Call) -> Iterator[Event]:
    model, data, labels = call.receiver, call.argument(0), call.argument(1)
    keeps = yield from boosting.continued(call.argument("init_model"))
    using = [model, call.argument("sample_weight"), call.argument("init_score")]
    yield Fit(model, data, labels, keeps=keeps, using=using)
    pairs, eval_x, eval_y = (call.argument(name) for name in ("eval_set", "eval_X", "eval_y"))
    if isinstance(eval_x, tuple) and isinstance(eval_y, tuple):
        pairs = list(zip(eval_x, eval_y, strict=False))
    elif eval_x is not None:
        pairs = [(eval_x, eval_y)]
    pairs = [pairs] if isinstance(pairs, tuple) else listed(pairs)
    params = {**vars(model), **vars(model).get("_other_params", {})}
    watched = _named(pairs, call.argument("eval_names"), data)
    yield from _watching(call, model, params, watched, data)


@summary("lightgbm.Booster")
def booster(call: Call) -> Iterator[Event]:
    if call.argument("train_set") is not None:
        yield Fit(call.result, call.argument("train_set"), using=[call.argument("params")])
    elif call.argument("model_file") is not None:
        yield Load(call.argument("model_file"), call.result)
    else:
        yield Copy(call.result, call.argument("model_str"))


@summary("lightgbm.Booster.update")
def update(call: Call) -> Iterator[Event]:
    if call.argument("train_set") is not None:
        yield Fit(call.receiver, call.argument("train_set"), keeps=[call.receiver])


@summary("lightgbm.Booster.refit")
def refit(call: Call) -> Iterator[Event]:
    data, labels = call.argument("data"), call.argument("label")
    yield Fit(call.result, data, labels, what="Booster.refit", keeps=[call.receiver])


@summary("lightgbm.Booster.eval")
def evaluate(call: Call) -> Iterator[Event]:
    for _, metric, value, *_ in call.result or ():
        yield Score(value, metric, model=call.receiver, on=call.argument(0))


@summary("lightgbm.Booster.model_from_string")
def from_text(call: Call) -> Iterator[Event]:
    yield Copy(call.receiver, call.argument(0))
