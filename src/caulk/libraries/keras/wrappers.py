"""Keras models as scikit-learn estimators: Keras' own wrappers, and those of SciKeras.

They are fitted like any estimator, alone or inside a pipeline or a search. What is added here is
the validation data that they hand on to Keras.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from caulk.flow import models
from caulk.flow.calls import is_instance
from caulk.flow.kinds import SEQUENCES, is_a, state_of
from caulk.flow.operation import Op
from caulk.libraries.keras import callbacks
from caulk.libraries.keras.feeding import fed
from caulk.libraries.shared.callbacks import unseen_choice
from caulk.lineage.influences import Learned, merge_all


def inside(value: Any, depth: int = 8) -> Iterator[Any]:
    """The wrappers in an estimator, which may be one itself."""
    if is_instance(value, "keras.SKLBase", "scikeras.BaseWrapper"):
        yield value
    elif depth and (type(value) in SEQUENCES or is_instance(value, "sklearn.BaseEstimator")):
        members = value[:64] if type(value) in SEQUENCES else state_of(value).values()
        for member in members:
            yield from inside(member, depth - 1)


def _options(given: Mapping[Any, Any], name: str) -> Iterator[Any]:
    """Every value of one option of Keras' `fit`, whatever prefix routes it there."""
    for key, value in given.items():
        if key in ("fit_kwargs", "fit_params", "params") and type(value) is dict:
            yield from _options(value, name)
        elif type(key) is str and key.rpartition("__")[2] == name and value is not None:
            yield value


def steering(op: Op, wrapper: Any) -> Learned:
    """What the callbacks of `wrapper`, and those that the call passes to it, choose by."""
    places = state_of(wrapper), op.kwargs
    given = callbacks.listed([each for place in places for each in _options(place, "callbacks")])
    watched = [
        models.narrowed(op, fed(op, data[0] if type(data) in SEQUENCES else data))
        for place in places
        for data in _options(place, "validation_data")
    ]
    # This accounts for them, so the summary of the fit need not.
    handed_on = (
        each for name in ("callbacks", "validation_data") for each in _options(op.kwargs, name)
    )
    op.fetched = {*(op.fetched or ()), *map(id, handed_on)}
    found = [callbacks.doubt(op, given, watched)]
    for callback in given:
        if what := callbacks.decides(callback):
            found += [models.chosen_on(op, data, what) for data in watched]
        elif is_a(callback, type):
            # SciKeras makes the callback itself, from options of its own.
            found.append(unseen_choice(op, wrapper, watched))
    return merge_all(found)
