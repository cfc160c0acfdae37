"""scikit-learn: metrics, scorers, and the displays that draw them."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

from caulk.flow import outcomes
from caulk.flow.operation import Handler, Op, before
from caulk.libraries import Call, Event, Score, Show, Statistic, Transform, summary
from caulk.lineage.values import Lineage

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
    plain = call.argument("sample_weight") is None and len(call.args) <= 2
    options = {name: value for name, value in call.kwargs.items() if not name.startswith("y_")}
    again = functools.partial(call.function, **options) if plain else None
    if type(call.result) is str and plain:
        # Of all the figures in a printed report, its accuracy stands for it.
        again = sys.modules["sklearn.metrics"].accuracy_score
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


@before("sklearn.BaseEstimator.score")
def _hear_the_metric(op: Op) -> None:
    """`model.score` keeps its predictions to itself, and to predict again could take long."""
    metrics = sys.modules.get("sklearn.metrics")
    if metrics is None or threading.current_thread() is not threading.main_thread():
        return
    originals = {name: getattr(metrics, name) for name in ("accuracy_score", "r2_score")}
    heard: list[tuple[Any, ...]] = []

    def listener(function: Any) -> Any:
        @functools.wraps(function)
        def listen(*args: Any, **kwargs: Any) -> Any:
            is_plain = len(args) == 2 and all(each is None for each in kwargs.values())
            heard[:] = [(function.__name__, function, *args)] if is_plain else []
            return function(*args, **kwargs)

        return listen

    def finish(op: Op, described: Handler = op.finish) -> Lineage | None:
        lineage = described(op)
        for score in lineage.ancestry.scores if lineage and heard else ():
            outcomes.of_metric(score, *heard[0])
        return lineage

    vars(metrics).update({name: listener(function) for name, function in originals.items()})
    op.cleanup, op.finish = functools.partial(vars(metrics).update, originals), finish
