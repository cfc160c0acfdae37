"""statsmodels: fits, and the predictions, forecasts and residuals of their results."""

from __future__ import annotations

import warnings
import weakref
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, copies, models, reducing, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data, number_of, register_kind, shape_of, state_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared.handlers import (
    Helper,
    register,
)
from caulk.libraries.statsmodels.specification import (
    Specification,
    columns_of,
    specification_of,
)
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import Influence, merge_all, merged, spread, upstream
from caulk.lineage.rows import Rows
from caulk.lineage.values import ERROR, PREDICTION, Ancestry, Lineage, Predictor, Score, learning
from caulk.record.rows import NO_ROWS

_NAMES = """ResultsWrapper Results VARProcess PredictionResults PredictionResultsBase
PredictionResultsMean"""
_RESULTS = tuple(f"statsmodels.{name}" for name in _NAMES.split())
_TRAINING_SCORES = (
    "rsquared",
    "rsquared_adj",
    "prsquared",
    "mse_resid",
    "ssr",
    "mse",
    "mae",
    "sse",
    "aic",
    "aicc",
    "bic",
    "hqic",
)

_wrappers: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()


def _wrapped(outer: Any, lineage: Lineage) -> Lineage:
    """The user holds a wrapper, but most of its methods are bound to the object inside it."""
    if (inner := state_of(outer).get("_results")) is not None:
        put(inner, lineage)
        _wrappers[inner] = weakref.ref(outer)
    return lineage


@before(*(f"{owner}.*" for owner in _RESULTS))
def _as_the_user_holds_it(op: Op) -> None:
    reference = _wrappers.get(op.receiver) if op.receiver is not None else None
    if reference and (outer := reference()) is not None:
        op.receiver, op.own = outer, lookup(outer, op.site.receiver)


def _model_of(results: Any) -> Any:
    state = state_of(state_of(results).get("_results", results))
    return state.get("model", state.get("_model"))


def _trained(op: Op, model: Any, found: Specification | None, settings: Any) -> Lineage:
    RUN.events += 1
    what = type(model).__name__
    lead = found and (found.features if found.features and found.features.rows else found.labels)
    if found is None or lead is None or lead.rows is None:
        learned = sources.unknown_step(op.site, f"the data that {what} was fitted on")
    else:
        fit = Influence("fit", op.place, what, lead.rows)
        fit.supervised = True
        inherited = upstream(spread(lead.learned, lead.rows))
        learned = merge_all([inherited, found.from_labels, {fit: None}])
    detail = models.Fitted(settings, clock())
    return _wrapped(op.result, Lineage(Ancestry(merged(settings, learned)), detail=detail))


@handler("statsmodels.Model.fit*")
def _fit(op: Op) -> Lineage:
    given = models.shaped_by(op, [op.receiver, *op.args, *op.kwargs.values()], None)
    lineage = _trained(op, op.receiver, specification_of(op.receiver), merged(given, op.control))
    if (inner := _model_of(op.result)) is not op.receiver and inner is not None and op.own:
        put(inner, op.own)
    return lineage


def _continued(op: Op) -> Lineage | None:
    """The same parameters on more rows of the series, or on others, unless it is refitted."""
    earlier = specification_of(_model_of(op.receiver))
    labels, fitted = op.rows(op.argument("endog")), models.fitted_of(op.own)
    exog = op.argument("exog")
    features = None if exog is None else op.rows(exog, labels)
    if op.own is None or fitted is None or labels is None or labels.rows is None:
        return learning(sources.unknown_step(op.site, f"{op.name}()"))
    if op.name == "append" and earlier and earlier.labels and earlier.labels.rows is not None:
        labels = assembly.end_to_end([earlier.labels, labels], op.site)
        both = [each for each in (earlier.features, features) if each and each.rows is not None]
        features = assembly.end_to_end(both, op.site) if len(both) == 2 else None
    found = Specification(features, labels, upstream(spread(labels.learned, labels.rows)))
    model = _model_of(op.result)
    put(model, Lineage(detail=found))
    if op.argument("refit"):
        return _trained(op, model, found, fitted.settings)
    return _wrapped(op.result, op.own.plus(found.from_labels))


def _inputs(found: Specification | None) -> Lineage | None:
    """The model's own rows, with what it reads of each. A series reads only earlier ones."""
    if found is None or found.labels is None:
        return None
    if found.features is not None and found.features.rows is not None:
        return found.features
    return Lineage(rows=found.labels.rows)


def _size(result: Any) -> int:
    mean = result if is_data(result) else getattr(result, "predicted_mean", None)
    mean = result[0] if type(result) is tuple else mean
    return (*shape_of(mean), 1)[0]


def _following(rows: Rows, count: int) -> Rows | None:
    """The `count` rows that come after these in their series, where that is plain."""
    parent = rows.parent
    if parent is not None and rows.start is not None:
        end = rows.start + len(rows)
        if end + count <= len(parent):
            return parent.take(slice(end, end + count))
    source = RUN.ledger.source_of(rows.last)
    if source is None or len(rows) < 2 or (np.diff(rows.ids[-8:]) != 1).any():
        return None
    after = source.rows.take(slice(rows.last + 1 - source.start, None)).take(slice(count))
    return after if len(after) == count and not after.set & rows.set else None


def _span(op: Op, model: Any, known: int) -> range:
    """The positions in the series that are predicted. Those from `known` on are forecast."""
    count = _size(op.result)
    if "forecast" in op.name:
        return range(known, known + count)
    start, end = op.argument("start"), op.argument("end")
    if type(end) is int and end >= 0:
        return range(end + 1 - count, end + 1)
    if end is None:
        return range(known - count, known) if count <= known else range(count)
    # The library has just given the user any warning that it has.
    with warnings.catch_warnings(action="ignore"):
        _, last, beyond, *_ = model._get_prediction_index(start or 0, end)
    return range(last + beyond + 1 - count, last + beyond + 1)


def _in_time(op: Op, model: Any, found: Specification) -> Lineage:
    known, exog = _inputs(found), op.argument("exog")
    ahead = None if exog is None else op.rows(exog)
    if known is None or known.rows is None:
        return models.prediction(op, op.receiver, ahead)
    rows = known.rows
    span = _span(op, model, len(rows))
    within = rows.take(slice(max(span.start, 0), span.stop))
    if span.stop <= len(rows):
        lineage = models.prediction(op, op.receiver, known.but(rows=within, index=None))
        if (seen := op.argument("information_set")) in ("smoothed", "filtered") and found.labels:
            # These are estimates that have seen the very values that they stand for.
            lineage = lineage.plus(
                reducing.statistic(found.labels, op.site, f"the {seen} estimate").learned
            )
        return lineage
    count = span.stop - len(rows)
    after = ahead.rows if ahead and ahead.many_rows and len(ahead.rows or ()) == count else None
    after = after or _following(rows, count)
    if after is not None:
        after = after.take(slice(max(span.start - len(rows), 0), None))
        after = Rows.concatenate([within, after]) if len(within) else after
        return models.prediction(op, op.receiver, (ahead or Lineage()).but(rows=after, axis=0))
    # It takes the rows of whatever it is compared with.
    lineage = models.prediction(op, op.receiver, None).plus(ahead.learned if ahead else {})
    if len(within) or count > 1:
        return lineage
    # One step of a walk forward, whose later fits will have seen the row that this one is for.
    past = {i: NO_ROWS for i in lineage.learned if i.bounded and i.rows.within(rows.set)}
    return lineage.but(ancestry=lineage.ancestry._replace(learned={**lineage.learned, **past}))


def _predicted(op: Op) -> Lineage:
    model = _model_of(op.receiver)
    found = specification_of(model)
    exog = op.argument("exog", op.argument(0))
    if is_instance(op.receiver, "statsmodels.VARProcess", "statsmodels.VARResultsWrapper"):
        past = op.rows(op.argument(0))
        lineage = _in_time(op, model, Specification(None, past)).plus(past.learned if past else {})
    elif is_instance(model, "statsmodels.TimeSeriesModel"):
        lineage = _in_time(op, model, found or Specification(None, None))
    elif exog is None:
        lineage = models.prediction(op, op.receiver, _inputs(found))
    elif found is not None and found.terms is not None and op.argument("transform", True):
        lineage = models.prediction(op, op.receiver, columns_of(op, exog, found.terms), op.result)
    else:
        lineage = models.prediction(op, op.receiver, op.rows(exog), op.result)
    for member in op.result if type(op.result) is tuple else ():
        put(member, lineage)
    return _wrapped(op.result, lineage)


@handler("statsmodels.Model.predict")
def _predicted_with_parameters(op: Op) -> Lineage:
    parameters, exog = op.data(op.argument("params")), op.argument("exog")
    data = _inputs(specification_of(op.receiver)) if exog is None else op.rows(exog)
    learned = (
        parameters.learned if parameters else sources.unknown_step(op.site, "given parameters")
    )
    if data is None or data.rows is None or _size(op.result) != len(data.rows):
        return Lineage(Ancestry(learned, PREDICTION, predictor=Predictor(clock())))
    predictor = Predictor(clock(), models.features_of(data))
    ancestry = Ancestry(merged(upstream(data.learned), learned), PREDICTION, predictor=predictor)
    return Lineage(ancestry, rows=data.rows)


def _on_own_rows(op: Op, results: Any, own: Lineage, count: int | None) -> Lineage | None:
    """The errors on the rows that the model holds, or on the last `count` of them."""
    found = specification_of(_model_of(results))
    data = _inputs(found)
    if found is None or found.labels is None or data is None or data.rows is None:
        return None
    key = slice(max(len(data.rows) - count, 0) if count else 0, None)
    rows = data.rows.take(key)
    lineage = models.prediction(op, results, data.but(rows=rows, index=None))
    truth = found.labels.bare(rows=found.labels.rows and found.labels.rows.take(key))
    predictor = lineage.ancestry.predictor and lineage.ancestry.predictor._replace(truth=truth)
    return lineage.but(ancestry=lineage.ancestry._replace(role=ERROR, predictor=predictor)).plus(
        own.learned
    )


def _score(op: Op, name: str, errors: Lineage) -> Lineage:
    score = Score(op.place, name, [reducing.part_of(errors)])
    score.value = number_of(op.result)
    return reducing.scored(score)


def _derived(op: Op, own: Lineage | None) -> Lineage | None:
    """Anything else that results give: parameters, tests, intervals."""
    if own is None or op.result is None or callable(op.result):
        return None
    if own.ancestry.role == PREDICTION:
        return own.bare() if is_data(op.result) else None
    fitted = models.fitted_of(own)
    return Lineage(
        Ancestry(spread(own.learned, None), predictor=fitted and Predictor(fitted.version))
    )


class _Results(Helper):
    def getattr(self, op: Op) -> Lineage | None:
        (results, name), own = op.args, op.inputs[0]
        if name == "model" or own is None:
            return None
        if models.fitted_of(own) and name in _TRAINING_SCORES:
            errors = _on_own_rows(op, results, own, None)
            return errors and _score(op, name, errors)
        if models.fitted_of(own) and name.startswith(("fittedvalues", "resid")):
            if not is_data(op.result):
                return None
            errors = _on_own_rows(op, results, own, _size(op.result))
            if errors and name == "fittedvalues":
                return errors.but(ancestry=errors.ancestry._replace(role=PREDICTION))
            return errors
        return _derived(op, own)


def _any_method(op: Op) -> Lineage | None:
    if op.own is not None and op.name == "pred_table":
        errors = _on_own_rows(op, op.receiver, op.own, None)
        return errors and _score(op, op.name, errors)
    if op.name.startswith(("summary", "plot")) and not is_data(op.result):
        return learning(decisions_in(op.own.learned)) if op.own else None
    return _derived(op, op.own)


def _saved(op: Op) -> None:
    copies.save(op, op.argument(0), op.receiver)


@handler("statsmodels.load_pickle", *(f"{owner}.load" for owner in _RESULTS))
def _loaded(op: Op) -> Lineage | None:
    lineage = copies.load(op, op.argument(0), op.result)
    return lineage and _wrapped(op.result, lineage)


register_kind(_Results(), *_RESULTS)
register(_any_method, _RESULTS, "*")
register(_predicted, _RESULTS, "predict get_prediction forecast get_forecast forecast_interval")
register(_continued, _RESULTS, "append extend apply")
register(_saved, _RESULTS, "save")
