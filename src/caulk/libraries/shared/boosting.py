"""What the gradient-boosting libraries have in common: containers, watched sets and folds."""

from __future__ import annotations

import os
import weakref
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow.calls import is_instance
from caulk.flow.events import POSSIBLE_STOP, STOPPING_POINT, StandIn
from caulk.libraries import (
    Call,
    Choice,
    Copy,
    CrossValidation,
    Event,
    Holds,
    Load,
    Predict,
    Save,
    Score,
    Show,
)
from caulk.libraries.shared.callbacks import rows_held


class Watched(NamedTuple):
    """A set that the library scores after every round, under the name that it gives it."""

    name: str
    data: Any
    labels: Any = None


_remembered: dict[int, list[Watched]] = {}


def listed(value: Any) -> Sequence[Any]:
    # Anything else may be an iterator, which the library has yet to read.
    return value if isinstance(value, list | tuple) else ()


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def rows_in(data: Any) -> Any:
    """The rows in a library's own container, where it gives them back; else `data` itself."""
    if is_instance(data, "lightgbm.Dataset"):
        return data.data
    if is_instance(data, "xgboost.QuantileDMatrix"):
        return data
    if is_instance(data, "xgboost.DMatrix"):
        return data.get_data()
    if is_instance(data, "catboost.Pool") and not (
        data.is_quantized() or data.get_cat_feature_indices() or data.get_text_feature_indices()
    ):
        return data.get_features()
    return data


def container(call: Call) -> Iterator[Event]:
    data, labels = call.argument("data"), call.argument("label")
    if is_path(data) and hasattr(call.result, "num_row"):
        # The library reads the file itself, and tells us no more than the number of its rows.
        path, data = os.fspath(data).partition("?")[0], np.empty((call.result.num_row(), 0))
        labels = data if labels is None else labels
        yield Load(path, data)
    yield Holds(call.result, data, labels)


def sliced(call: Call) -> Iterator[Event]:
    yield Holds(call.result, call.receiver, rows=call.argument("rindex"))


def set_label(call: Call) -> Iterator[Event]:
    yield Holds(call.receiver, call.receiver, call.argument(0))


def get_label(call: Call) -> Iterator[Event]:
    yield Holds(call.result, call.receiver)


def predict(call: Call) -> Iterator[Event]:
    yield Predict(call.receiver, call.argument(0), call.result)


def copy(call: Call) -> Iterator[Event]:
    yield Copy(call.result, call.receiver)


def save(call: Call) -> Iterator[Event]:
    yield Save(call.argument(0), call.receiver)


def continued(earlier: Any) -> Generator[Event, None, list[Any]]:
    """Returns the model that training continues from, after loading it if it is a path."""
    if is_path(earlier):
        path, earlier = earlier, StandIn()
        yield Load(path, earlier)
    return [] if earlier is None else [earlier]


def remember(model: Any, watched: Iterable[Watched]) -> Iterator[Event]:
    """Note what `model` watched, for calls that ask for its history later."""
    if id(model) not in _remembered:
        weakref.finalize(model, _remembered.pop, id(model), None)
    kept = _remembered[id(model)] = []
    for name, data, labels in watched:
        kept.append(Watched(name, StandIn()))
        yield Holds(kept[-1].data, data, labels)


def remembered(model: Any) -> list[Watched]:
    return _remembered.get(id(model), [])


def own_metrics(call: Call) -> None:
    """The user's metric functions only measure the watched sets, and those are accounted for."""
    for name in (
        "feval",
        "eval_metric",
        "custom_metric",
        "eval_sample_weight",
        "sample_weight_eval_set",
    ):
        call.argument(name)


def stops(model: Any, deciding: Iterable[Watched]) -> Iterator[Event]:
    for _, data, labels in deciding:
        yield Choice(model, data, STOPPING_POINT, labels=labels)


def stopped_by_callback(
    model: Any, watched: Iterable[Watched], training: Any, callbacks: Sequence[Any]
) -> Iterator[Event]:
    """One that we do not know ended the training: by these sets, by its own, or by the clock."""
    held = [Watched("", data) for each in callbacks for data in rows_held(each)]
    for _, data, labels in (*watched, *held):
        if data is not training:
            yield Choice(model, data, POSSIBLE_STOP, labels=labels)


def scores(
    model: Any, watched: Iterable[Watched], table: Mapping[str, Any] | None, *, history: bool
) -> Iterator[Event]:
    """The entries of `{set: {metric: value}}`, where a `history` has a value for each round."""
    candidates = STOPPING_POINT if history else None
    for name, data, labels in watched:
        for metric, value in (table or {}).get(name, {}).items():
            score = Score(value, metric, labels, model=model, on=data, candidates=candidates)
            yield score._replace(chosen=not history)


def printed(model: Any, watched: Iterable[Watched]) -> Iterator[Event]:
    for name, data, labels in watched:
        yield Score(None, f"training log ({name})", labels, model=model, on=data, reported=True)


def cross_validation(
    name: str, data: Any, folds: Any, result: Any, *, stops_early: bool, prints: bool
) -> Iterator[Event]:
    """A native `cv`, whose result has a column for each metric and a row for each round."""
    held_out: list[Any] = []
    training: list[Any] = []
    means = []
    for column in () if result is None else result:
        if column.endswith(("-mean", "-std", "-stdv")):
            is_training = column.startswith(("train-", "train "))
            (training if is_training else held_out).append(result[column])
            if column.endswith("-mean") and not is_training:
                means = list(result[column])
    if is_instance(result, "pandas.DataFrame"):
        # A frame makes a new object for each column, so ours are not the user's.
        held_out, training = [result], []
    given = listed(folds)
    yield CrossValidation(
        StandIn(),
        data,
        None,
        lambda: (given, bool(given)),
        name,
        scores=held_out,
        training_scores=training,
        candidates=STOPPING_POINT,
        rivals=means if stops_early else (),
        chosen=[result, *held_out] if stops_early else (),
    )
    if prints:
        yield Show(held_out)
