"""scikit-learn: the methods of estimators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from caulk.flow.calls import is_instance
from caulk.flow.events import StandIn
from caulk.libraries import Call, Copy, Event, Fit, Predict, Score, Statistic, Transform, summary
from caulk.libraries.sklearn import stopping, structure

_BASE = "sklearn.BaseEstimator"


def weights_among(arguments: Mapping[str, Any]) -> list[Any]:
    """A pipeline or a search hands these on, under the name of a step."""
    return [value for name, value in arguments.items() if name.endswith("_weight")]


def fit_events(call: Call) -> Iterator[Event]:
    """The fit of `call.receiver`, and of the steps that it fits in place."""
    estimator, data, labels = call.receiver, call.argument(0), call.argument(1)
    step = structure.learning_step(estimator)
    continues = call.name == "partial_fit" or getattr(step, "__dict__", {}).get("warm_start")
    columns = structure.columns_read(estimator)
    # Composites other than these fit clones, and leave the user's own steps unfitted.
    in_place = is_instance(estimator, "sklearn.Pipeline", "sklearn.FeatureUnion")
    for model in (estimator, *(structure.members(estimator) if in_place else ())):
        named = structure.learning_step(model)
        if model is estimator or not is_instance(model, "sklearn.FrozenEstimator"):
            yield Fit(
                model,
                on=data,
                labels=labels if structure.reads_labels(model) else None,
                kind=structure.learner(model),
                what=type(named).__name__,
                keeps=[*structure.prefitted(model), *([model] if continues else [])],
                using=[
                    *weights_among(call.kwargs),
                    *structure.leaves(model),
                    call.argument("sample_weight"),
                ],
                holds=structure.parts(model),
                columns=columns,
                slight=structure.learns_only_words(named),
            )
    yield from stopping.choices(call)


summary(f"{_BASE}.fit", f"{_BASE}.partial_fit")(fit_events)


_PROJECTIONS = tuple(
    f"sklearn.{name}" for name in ("decomposition", "discriminant", "manifold", "random_projection")
)


@summary(f"{_BASE}.transform", "sklearn.TransformerMixin.transform")
def transform(call: Call) -> Iterator[Event]:
    estimator, columns = call.receiver, structure.columns_read(call.receiver)
    columnwise = structure.is_columnwise(estimator)
    if call.finished and is_instance(estimator, "sklearn.SelectorMixin"):
        columns = _support(estimator)
    elif call.finished and (widths := vars(estimator).get("_n_features_outs")) is not None:
        # One-hot columns, each of which descends from the one column that it encodes.
        columns, columnwise = [at for at, n in enumerate(widths) for _ in range(n)], True
    data, learned = call.argument(0), [estimator]
    is_encoder = call.name == "transform" and type(estimator).__module__.startswith("category_enc")
    if is_encoder and call.argument(1) is not None and structure.encodes_with_labels(estimator):
        learned.append(StandIn())
        yield Statistic(
            learned[-1], [call.argument(1)], "the encoding that transform() made with y"
        )
    model = estimator if len(learned) == 1 else learned
    mixes = type(estimator).__module__.startswith(_PROJECTIONS)
    yield Transform(model, data, call.result, columns, columnwise, mixes)


def _support(selector: Any) -> list[int]:
    import warnings

    # The selector has just given the user any warning that it has.
    with warnings.catch_warnings(action="ignore"):
        return [int(position) for position in selector.get_support(indices=True)]


@summary(f"{_BASE}.inverse_transform")
def inverse_transform(call: Call) -> Iterator[Event]:
    columnwise = structure.is_columnwise(call.receiver)
    yield Transform(call.receiver, call.argument(0), call.result, columnwise=columnwise)


@summary(f"{_BASE}.fit_transform", "sklearn.TransformerMixin.fit_transform")
def fit_transform(call: Call) -> Iterator[Event]:
    yield from fit_events(call)
    yield from transform(call)


@summary(
    f"{_BASE}.predict*",
    f"{_BASE}.staged_*",
    f"{_BASE}.decision_function",
    f"{_BASE}.score_samples",
    f"{_BASE}.apply",
    f"{_BASE}.kneighbors",
)
def predict(call: Call) -> Iterator[Event]:
    columns = structure.columns_read(call.receiver)
    yield Predict(call.receiver, call.argument(0), call.result, columns)


@summary(f"{_BASE}.fit_predict")
def fit_predict(call: Call) -> Iterator[Event]:
    yield from fit_events(call)
    yield from predict(call)


@summary(f"{_BASE}.score")
def score(call: Call) -> Iterator[Event]:
    model, columns = call.receiver, structure.columns_read(call.receiver)
    yield Score(
        call.result, "score", call.argument(1), model=model, on=call.argument(0), columns=columns
    )


@summary("sklearn.clone")
def clone(call: Call) -> Iterator[Event]:
    original = call.argument(0)
    yield Copy(call.result, original, fitted=is_instance(original, "sklearn.FrozenEstimator"))
