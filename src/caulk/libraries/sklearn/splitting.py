"""scikit-learn: splits, shuffles and settings."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, models, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import shape_of
from caulk.flow.operation import Handler, Op, before, handler
from caulk.flow.table import entry_for, is_empty, lookup, put
from caulk.libraries.shared import arrays
from caulk.libraries.shared.handlers import (
    applied,
    nothing,
    register,
    run_plain,
)
from caulk.libraries.sklearn import structure, validation
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import Learned, merge_all
from caulk.lineage.values import Lineage

_SHUFFLERS = ("sklearn.train_test_split", "sklearn.utils.shuffle", "sklearn.utils.resample")


@before(*_SHUFFLERS)
def _add_positions(op: Op) -> None:
    """Pass the positions as one more array: it is dealt like the others, with no further draw."""
    counts = {shape_of(value)[:1] for value in op.args}
    if len(counts) == 1 and (count := counts.pop()):
        op.run = functools.partial(op.function, *op.args, np.arange(count[0]), **op.kwargs)


@handler(*_SHUFFLERS)
def _dealt(op: Op) -> Lineage | None:
    if op.run is None:
        return None
    sides = 2 if op.name == "train_test_split" else 1
    outputs, positions = op.result[:-sides], op.result[-sides:]
    op.result = outputs if len(outputs) > 1 else outputs[0]
    op.fresh = False
    chosen = merge_all(
        decisions_in(each.learned) for each in op.named.values() if each and not each.many_rows
    )
    tracked = [each for value in op.args if (each := op.data(value)) and each.many_rows]
    like = tracked[0] if tracked else None
    dealt = {}
    for number, value in enumerate(op.args):
        own = op.rows(value, like)
        if number == 0:
            sources.examine(value, own)
        like = like or own
        for side, taken in enumerate(positions):
            if own is None or own.rows is None or own.axis:
                continue
            if (key := (id(own.rows), side)) not in dealt:
                rows = own.rows.take(taken, op.site)
                dealt[key] = assembly.with_copies(rows, op.site) if op.name == "resample" else rows
            lineage = own.but(rows=dealt[key], index=None, detail=None, parts=None)
            put(outputs[number * sides + side], lineage.plus(chosen))
    return None


def _steered_in_keras(op: Op, estimator: Any) -> list[tuple[Any, Learned]]:
    """Each Keras model inside `estimator`, with the choices that its callbacks make."""
    if "keras" not in sys.modules:
        return []
    from caulk.libraries.keras import wrappers

    return [(each, wrappers.steering(op, each)) for each in wrappers.inside(estimator)]


def _note_folds(op: Op, cv: Any, replace: Callable[[Any], None]) -> None:
    """A generator or the user's own splitter cannot be asked twice, so listen as it deals."""
    if not validation.is_foreign(cv):
        return
    dealt: list[Any] = []

    def noted(folds: Any) -> Iterator[Any]:
        dealt.clear()
        for train, test in folds:
            dealt.append((np.array(train), np.array(test)))
            yield train, test

    undo: Callable[[], Any] = dict
    if isinstance(cv, Iterator):
        replace(noted(cv))
    elif hasattr(cv, "__dict__") and callable(split := getattr(type(cv), "split", None)):
        vars(cv)["split"] = functools.wraps(split)(lambda *a, **k: noted(split(cv, *a, **k)))
        undo = functools.partial(vars(cv).pop, "split")
    elif hasattr(cv, "split") and hasattr(cv, "get_n_splits"):
        listener = types.SimpleNamespace(get_n_splits=cv.get_n_splits)
        listener.split = lambda *a, **k: noted(cv.split(*a, **k))
        replace(listener)
    else:
        return
    op.cleanup, op.finish = undo, functools.partial(_with_folds, cv, dealt, op.finish)


def _with_folds(cv: Any, dealt: list[Any], finish: Handler, op: Op) -> Lineage | None:
    validation.DEALT[id(cv)] = dealt
    try:
        return finish(op)
    finally:
        del validation.DEALT[id(cv)]


@before("sklearn.cross_val*", "sklearn.*_curve")
def _before_folds(op: Op) -> None:
    def replace(cv: Any) -> None:
        op.run = functools.partial(op.function, *op.args, **{**op.kwargs, "cv": cv})

    run_plain(op)
    _note_folds(op, op.kwargs.get("cv"), replace)
    if steered := _steered_in_keras(op, op.argument(0)):
        op.finish = functools.partial(_under, merge_all(each for _, each in steered), op.finish)


def _under(learned: Learned, finish: Handler, op: Op) -> Lineage | None:
    op.control = merge_all([op.control, learned])
    return finish(op)


@before("sklearn.BaseEstimator.fit", "sklearn.BaseEstimator.partial_fit")
def _before_fit(op: Op) -> None:
    if is_instance(op.receiver, "sklearn.BaseSearchCV"):
        run_plain(op)
        search, cv = op.receiver, vars(op.receiver).get("cv")
        _note_folds(op, cv, functools.partial(setattr, search, "cv"))
        if vars(search).get("cv") is not cv:
            op.cleanup = functools.partial(setattr, search, "cv", cv)
    if steered := _steered_in_keras(op, op.receiver):
        op.finish = functools.partial(_then_steered, steered, op.finish)


def _then_steered(steered: list[tuple[Any, Learned]], finish: Handler, op: Op) -> Lineage | None:
    """The choices belong to this fit, and are no settings that a refit would keep."""
    lineage = finish(op)
    for wrapper, learned in steered:
        for model in (op.receiver, wrapper):
            if models.fitted_of(lookup(model)) and (entry := entry_for(model)):
                entry.taint(learned)
    return lineage


@before(*(f"sklearn.{cls}.*transform" for cls in ("BaseEstimator", "TransformerMixin")))
def _before_transform(op: Op) -> None:
    steps = structure.leaves(op.receiver)
    found = [vars(step) for step in steps if is_instance(step, "sklearn.FunctionTransformer")]
    functions = [s["func"] for s in found if (s["kw_args"] or {}).get("axis") not in (1, -1)]
    if functions:
        op.finish = functools.partial(_through, functions, op.finish)


def _through(functions: list[Any], finish: Handler, op: Op) -> Lineage | None:
    """A step that keeps nothing may still learn from whatever rows it is applied to."""
    lineage, data = finish(op), op.data(op.argument(0))
    return decided(lineage, merge_all(applied(op, function, data) for function in functions))


@handler("sklearn.BaseEstimator.set_params")
def _set_params(op: Op) -> None:
    models.configure(
        op.receiver, merge_all([models.settings_in(op, [*op.kwargs.values()]), op.control])
    )


@handler("sklearn.make_pipeline", "sklearn.make_union", "sklearn.make_column_transformer")
@handler("imblearn.make_pipeline")
def _composed(op: Op) -> None:
    models.configure(op.result, models.settings_in(op, op.args))


@handler("sklearn.BaseEstimator.get_params")
def _get_params(op: Op) -> Lineage | None:
    return Lineage().plus(models.settings_in(op, [op.receiver]))


@handler("sklearn.metrics.auc")
def _area(op: Op) -> Lineage | None:
    lineage = arrays.elementwise(op)
    if lineage is None or is_empty(lineage):
        return None
    scores = (
        s.but(candidates=None, metric="auc", value=float(op.result))
        for s in lineage.ancestry.scores
    )
    return Lineage(lineage.ancestry._replace(scores=tuple(scores)))


register(
    nothing,
    ("sklearn.BaseCrossValidator", "sklearn.BaseShuffleSplit", "sklearn._RepeatedSplits"),
    "split get_n_splits",
)
register(nothing, ("sklearn",), "unique_labels type_of_target check_is_fitted make_scorer")
