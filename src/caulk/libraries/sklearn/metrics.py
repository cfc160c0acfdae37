"""scikit-learn: metrics, scorers, and the displays that draw them."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from caulk.libraries import Call, Event, Score, Show, Statistic, Transform, summary

_CURVES = ("roc_curve", "precision_recall_curve", "det_curve", "confusion_matrix_at_thresholds")
_METRICS = [
    f"sklearn.metrics.{name}"
    for name in (
        *("*_score", "*_error", "*_loss", "*_deviance", "*confusion_matrix", "matthews_corrcoef"),
        *("classification_report", "precision_recall_fscore_support", "class_likelihood_ratios"),
    )
]
_DISPLAYS = [
    f"sklearn.{name}Display"
    for name in (
        *("Calibration", "ConfusionMatrix", "DetCurve", "PrecisionRecall", "PredictionError"),
        "RocCurve",
    )
]


@summary(*_METRICS, "sklearn.calibration_curve")
def metric(call: Call) -> Iterator[Event]:
    plain = call.argument("sample_weight") is None and len(call.args) == 2
    again = functools.partial(call.function, **call.kwargs) if plain else None
    yield Score(call.result, call.name, call.argument(0), call.argument(1), again=again)


@summary(*(f"sklearn.metrics.{name}" for name in _CURVES))
def curve(call: Call) -> Iterator[Event]:
    truth, predicted = call.argument(0), call.argument(1)
    # The last array holds the thresholds, which are candidates and no scores.
    rates = call.result[:-1] if call.finished else None
    yield Score(rates, call.name, truth, predicted, candidates="threshold")


@summary(
    *(
        f"sklearn.metrics.{name}_score"
        for name in ("silhouette", "calinski_harabasz", "davies_bouldin")
    )
)
def cluster_quality(call: Call) -> Iterator[Event]:
    yield Statistic(call.result, [call.argument(0), call.argument(1)], call.name)


@summary("sklearn.metrics.pairwise.*")
def pairwise(call: Call) -> Iterator[Event]:
    other = call.argument(1)
    if other is not None and not isinstance(other, str):
        yield Transform(other, call.argument(0), call.result)
    else:
        yield Transform(None, call.argument(0), call.result)


@summary("sklearn._BaseScorer.__call__", "sklearn._PassthroughScorer.__call__")
def scorer(call: Call) -> Iterator[Event]:
    model, data, truth = (call.argument(position) for position in range(3))
    yield Score(call.result, "score", truth, model=model, on=data)


@summary(*(f"{display}.from_estimator" for display in _DISPLAYS))
def display_from_estimator(call: Call) -> Iterator[Event]:
    model, data, truth = (call.argument(position) for position in range(3))
    yield Score(None, type(call.result).__name__, truth, model=model, on=data, reported=True)


@summary(*(f"{display}.from_predictions" for display in _DISPLAYS))
def display_from_predictions(call: Call) -> Iterator[Event]:
    yield Score(None, type(call.result).__name__, call.argument(0), call.argument(1), reported=True)


@summary(*(f"{display}.plot" for display in _DISPLAYS))
def plot(call: Call) -> Iterator[Event]:
    yield Show(list(vars(call.receiver).values()), plotted=True)


@summary("sklearn.permutation_importance")
def permutation_importance(call: Call) -> Iterator[Event]:
    yield Statistic(call.result, [call.argument("X"), call.argument("y")], call.name)
