"""scikit-learn: cross-validation and the search classes."""

from __future__ import annotations

import copy
import functools
import re
import sys
import warnings
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from caulk.flow.events import StandIn
from caulk.libraries import Call, CrossValidation, Event, Fit, summary
from caulk.libraries.sklearn import stopping, structure
from caulk.libraries.sklearn.estimators import fit_events, weights_among

_MOST_FOLDS = 100
_FEWER_FOLDS = 10
DEALT: dict[int, list[Any]] = {}
"""The folds that a splitter of the user's has dealt in the call that is running."""


def is_foreign(cv: Any) -> bool:
    is_plain = cv is None or hasattr(cv, "__index__") or isinstance(cv, list | tuple | str)
    return not is_plain and not type(cv).__module__.startswith("sklearn.")


def deal_folds(
    model: Any, data: Any, labels: Any, cv: Any, groups: Any
) -> tuple[Sequence[tuple[Any, Any]], bool]:
    """The folds of `cv`, without using up a generator or drawing from the user's random state.

    Where the real ones cannot be had again, these are folds of the same kind, or none at all.
    """
    if isinstance(cv, list | tuple):
        return cv, True
    if is_foreign(cv):
        return DEALT.get(id(cv), []), id(cv) in DEALT
    selection = sys.modules["sklearn.model_selection"]
    with warnings.catch_warnings(action="ignore"):
        try:
            classifier = sys.modules["sklearn.base"].is_classifier(model)
        except AttributeError:
            classifier = False
        splitter = copy.copy(selection.check_cv(cv, labels, classifier=classifier))
        state = vars(splitter)
        shuffles = "random_state" in state and state.get("shuffle", True)
        exact = not shuffles or hasattr(state["random_state"], "__index__")
        if not exact:
            splitter.random_state = 0
        if splitter.get_n_splits(data, labels, groups) > _MOST_FOLDS:
            if type(splitter).__name__ in ("LeaveOneOut", "LeavePOut"):
                splitter = selection.KFold(_FEWER_FOLDS, shuffle=True, random_state=0)
            elif "n_repeats" in state:
                splitter.n_repeats = 1
            elif "train_size" in state:
                splitter.n_splits = _FEWER_FOLDS
            else:
                return [], False
            exact = False
        return list(splitter.split(data, labels, groups)), exact


def _validation(call: Call, **outcome: Any) -> Generator[Event, None, CrossValidation]:
    model, data, labels = (call.argument(name) for name in ("estimator", "X", "y"))
    params = call.kwargs.get("params") or call.kwargs.get("fit_params") or {}
    groups = call.argument("groups", params.get("groups"))
    folds = functools.partial(deal_folds, model, data, labels, call.argument("cv"), groups)
    steered = StandIn()
    for choice in stopping.routed(call, model, params) if params else ():
        yield choice._replace(model=steered, lasting=True)
    event = CrossValidation(
        model,
        data,
        labels,
        folds,
        call.name,
        columns=structure.columns_read(model),
        keeps=structure.prefitted(model),
        using=[steered, *weights_among(params)],
        **outcome,
    )
    yield event
    return event


@summary("sklearn.cross_val_score")
def cross_val_score(call: Call) -> Iterator[Event]:
    yield from _validation(call, scores=[call.result])


@summary("sklearn.cross_val_predict")
def cross_val_predict(call: Call) -> Iterator[Event]:
    yield from _validation(call, predictions=call.result)


@summary("sklearn.permutation_test_score")
def permutation_test_score(call: Call) -> Iterator[Event]:
    yield from _validation(call, scores=(call.result or ())[:1])


@summary("sklearn.cross_validate")
def cross_validate(call: Call) -> Iterator[Event]:
    results = call.result or {}
    event = yield from _validation(
        call,
        scores=[value for key, value in results.items() if key.startswith("test_")],
        training_scores=[value for key, value in results.items() if key.startswith("train_")],
    )
    if "estimator" in results:
        folds, exact = event.folds()
        for model, (train, _) in zip(results["estimator"], folds if exact else (), strict=False):
            kind = structure.learner(model)
            yield Fit(model, event.on, event.labels, kind, using=[event.model], rows=train)


@summary("sklearn.learning_curve", "sklearn.validation_curve")
def curve(call: Call) -> Iterator[Event]:
    by_size = call.name == "learning_curve"
    train = test = None
    if call.finished:
        # A learning curve begins with the sizes, and may end with the times.
        train, test = call.result[1:3] if by_size else call.result
    candidates = None if by_size else "hyper-parameter"
    yield from _validation(call, scores=[test], training_scores=[train], candidates=candidates)


@summary("sklearn.BaseSearchCV.fit")
def search(call: Call) -> Iterator[Event]:
    found, data, labels = call.receiver, call.argument(0), call.argument(1)
    state = vars(found)
    yield from fit_events(call)
    if not call.finished:
        return
    columns = structure.columns_read(found)
    best = state.get("best_estimator_")
    for model in () if best is None else (best, *structure.members(best)):
        yield Fit(model, data, labels, structure.learner(model), using=[found], columns=columns)
    results = state["cv_results_"]
    names = [key.removeprefix("mean_") for key in results if key.startswith("mean_test_")]
    name = next((each for each in names if each == f"test_{state.get('refit')}"), names[0])
    means = results[f"mean_{name}"]
    folds = [
        value for key, value in results.items() if re.fullmatch(rf"split\d+_{re.escape(name)}", key)
    ]
    figures = {key: value for key, value in results.items() if not key.startswith("param")}
    groups = call.argument("groups")
    yield CrossValidation(
        found,
        data,
        labels,
        functools.partial(deal_folds, found.estimator, data, labels, found.cv, groups),
        type(found).__name__,
        scores=[value for key, value in figures.items() if "_test_" in key],
        training_scores=[value for key, value in figures.items() if "_train_" in key],
        columns=columns,
        keeps=structure.prefitted(found),
        candidates="hyper-parameter",
        rivals=list(means),
        rivals_by_fold=list(zip(*folds, strict=True)),
        best_score=state.get("best_score_"),
        chosen=[best, *structure.members(best), state.get("best_params_")],
    )
