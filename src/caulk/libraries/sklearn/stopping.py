"""scikit-learn: validation rows given to `fit`, which a pipeline or a search may hand on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from caulk.flow.calls import SUMMARIES, Call, identify, is_instance
from caulk.flow.events import Choice, StandIn

_ARGUMENTS = ("eval_set", "eval_X", "X_val")


def choices(call: Call) -> Iterator[Choice]:
    """Where rows among the keyword arguments of this fit stop the training of a model."""
    if not any(name.endswith(_ARGUMENTS) for name in call.kwargs):
        return
    estimator = call.receiver
    if is_instance(estimator, "sklearn.BaseHistGradientBoosting"):
        data, labels = call.argument("X_val"), call.argument("y_val")
        # Left at "auto", it stops early on large data only.
        stops = estimator.do_early_stopping_ if call.finished else estimator.early_stopping
        if stops and data is not None:
            yield Choice(estimator, data, labels=labels)
        return
    inner, prefix = _inner(estimator)
    for event in routed(call, inner, {k.removeprefix(prefix): v for k, v in call.kwargs.items()}):
        yield event._replace(model=estimator)
        if prefix:
            yield event


def routed(call: Call, estimator: Any, arguments: Mapping[str, Any]) -> Iterator[Choice]:
    """The choices in a fit of `estimator`, to which `call` hands on these keyword arguments."""
    fit = getattr(estimator, "fit", None)
    if summary := SUMMARIES.find(identify(fit)[0]) if fit else None:
        inner = Call(fit, [StandIn(), StandIn()], arguments, name="fit", receiver=estimator)
        inner.fetched = call.fetched
        yield from (e for e in summary(inner) if isinstance(e, Choice) and e.model is estimator)


def _inner(estimator: Any) -> tuple[Any, str]:
    state = getattr(estimator, "__dict__", {})
    if is_instance(estimator, "sklearn.Pipeline"):
        name, step = state["steps"][-1]
        return step, f"{name}__"
    return state.get("estimator", state.get("regressor")), ""
