"""scikit-learn: validation rows given to `fit`, which a pipeline or a search may hand on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from caulk.flow.calls import SUMMARIES, Call, identify, is_instance
from caulk.flow.events import Choice

_ARGUMENTS = ("eval_set", "eval_X", "X_val")


def choices(call: Call) -> Iterator[Choice]:
    """Where rows among the keyword arguments of this fit stop the training of a model."""
    if not any(name.endswith(_ARGUMENTS) for name in call.kwargs):
        return
    estimator = call.receiver
    if is_instance(estimator, "sklearn.BaseHistGradientBoosting"):
        if estimator.early_stopping and call.kwargs.get("X_val") is not None:
            yield Choice(estimator, call.kwargs["X_val"], labels=call.kwargs.get("y_val"))
        return
    inner, prefix = _inner(estimator)
    fit = getattr(inner, "fit", None)
    summary = SUMMARIES.find(identify(fit)[0]) if fit else None
    if summary is None:
        return
    routed = {name.removeprefix(prefix): value for name, value in call.kwargs.items()}
    for event in summary(Call(fit, call.args[:2], routed, name="fit", receiver=inner)):
        if isinstance(event, Choice) and event.model is inner:
            yield event._replace(model=estimator)
            if prefix:
                yield event


def _inner(estimator: Any) -> tuple[Any, str]:
    state = getattr(estimator, "__dict__", {})
    if is_instance(estimator, "sklearn.Pipeline"):
        name, step = state["steps"][-1]
        return step, f"{name}__"
    return state.get("estimator", state.get("regressor")), ""
