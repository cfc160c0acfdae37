"""scikit-learn: the functions that split and shuffle. Its models are in `caulk.libraries`."""

from __future__ import annotations

import functools

from caulk.trace.adapters import arrays
from caulk.trace.adapters._handlers import (
    nothing,
    register,
    run_plain,
)
from caulk.trace.flow import assembly, models, sources
from caulk.trace.flow.kinds import shape_of
from caulk.trace.flow.operation import Op, before, handler
from caulk.trace.flow.table import is_empty, put
from caulk.trace.model.decisions import decisions_in
from caulk.trace.model.influences import merge_all
from caulk.trace.model.lazy import np
from caulk.trace.model.lineage import Lineage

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
        if like is None:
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


before("sklearn.cross_val*", "sklearn.BaseSearchCV.fit", "sklearn.*_curve")(run_plain)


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
        s.but(candidates=None, metric="auc", value=float(op.result)) for s in lineage.trait.scores
    )
    return Lineage(lineage.trait._replace(scores=tuple(scores)))


register(
    nothing,
    ("sklearn.BaseCrossValidator", "sklearn.BaseShuffleSplit", "sklearn._RepeatedSplits"),
    "split get_n_splits",
)
register(nothing, ("sklearn",), "unique_labels type_of_target check_is_fitted make_scorer")
