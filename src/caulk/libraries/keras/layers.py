"""Keras: building models, calling them, and moving their weights about."""

from __future__ import annotations

from typing import Any

from caulk.flow import algebra, branches, copies, events, models, summaries, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data, number_of, shape_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import lookup, put
from caulk.libraries.keras import feeding
from caulk.libraries.shared import arrays, totals, training
from caulk.libraries.shared.handlers import nothing, register, run_plain, stand_in
from caulk.libraries.torch import modules
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided
from caulk.lineage.influences import NOTHING, Learned, merge_all, merged
from caulk.lineage.values import Ancestry, Lineage, learning


def _layers(model: Any) -> list[Any]:
    return list(model._flatten_layers(include_self=False))


def learned_parts(model: Any) -> list[Any]:
    """The layers that have been adapted, or trained as part of any model."""
    return [layer for layer in _layers(model) if models.fitted_of(lookup(layer))]


def assemble(op: Op) -> bool:
    """A model that shares layers with a trained one, as an encoder does, is trained too."""
    parts = [] if models.fitted_of(op.own) else learned_parts(op.receiver)
    if any(layer.trainable_weights or not layer.trainable for layer in parts):
        found = [each for layer in parts if (each := lookup(layer))]
        settings = op.own.learned if op.own else NOTHING
        learned = merge_all([settings, *(each.learned for each in found)])
        version = max(each.detail.version for each in found)
        op.own = Lineage(Ancestry(learned), detail=models.Fitted(settings, version))
    return models.fitted_of(op.own) is not None


def share(model: Any, *, frozen_too: bool = False) -> None:
    """Give the layers what their model now knows, since other models may hold them."""
    lineage = lookup(model) or Lineage()
    for layer in _layers(model):
        if layer.trainable_weights or (frozen_too and layer.weights):
            put(layer, lineage)


def outputs(op: Op, given: Any) -> Lineage | None:
    assemble(op)
    return summaries.apply(op, [events.Predict(op.receiver, feeding.fed(op, given), op.result)])


before("keras.Layer.__call__", "keras.Layer.build", "keras.Loss.__call__")(run_plain)


@handler("keras.Layer.__call__", "keras.Layer.call")
def _called(op: Op) -> Lineage | None:
    layer = op.receiver
    given = op.args[0] if op.args else op.kwargs.get("inputs")
    if not (is_data(op.result) or feeding.members(op.result)):
        # A symbolic call, which passes the layer's settings on to the model being built.
        return learning(models.settings_in(op, [layer, given]))
    if not any(each.trainable_weights or not each.trainable for each in (layer, *_layers(layer))):
        for part in (layer, *learned_parts(layer)):
            lineage = models.transform(op, events.Transform(part, given, op.result))
            given = stand_in(lineage)
        return lineage
    if assemble(op) or not is_instance(layer, "torch.Module"):
        norms = (is_instance(each, "keras.BatchNormalization") for each in (layer, *_layers(layer)))
        if op.kwargs.get("training") is True and any(norms):
            what = "batch normalisation, called with training=True,"
            moving = events.Fit(
                stand_in(None), feeding.fed(op, given), kind="transformer", what=what
            )
            models.fit(op, moving)
            op.own = decided(op.own, (lookup(moving.model) or Lineage()).learned)
            put(layer, op.own or Lineage())
        return outputs(op, given)
    # A loop of the user's own trains it, as it would any PyTorch module.
    return modules.forward(op)


def _settings(op: Op) -> Learned:
    """Training passes on through shared layers only, not through another model's loss or shape."""
    given = models.settings_in(op, [value for value, _ in op.arguments()])
    return merged({each: None for each in given if each.kind != "fit"}, op.control)


@handler("keras.Model.add", "keras.Model.compile")
def _configured(op: Op) -> None:
    models.configure(op.receiver, _settings(op))


@handler("keras.Sequential", "keras.Model", "keras.Functional", "keras.src.models.clone_model")
def _built(op: Op) -> None:
    models.configure(op.result, _settings(op))


@handler("keras.Layer.get_weights")
def _get_weights(op: Op) -> None:
    branches.keep(op.control)
    assemble(op)
    parts = [each.learned for layer in learned_parts(op.receiver) if (each := lookup(layer))]
    lineage = (op.own or Lineage()).plus(merge_all([*parts, op.control]))
    for each in (op.result, *op.result):
        put(each, lineage)


def _replace(op: Op, model: Any, lineage: Lineage | None) -> None:
    settings = models.settings_in(op, [model])
    learned = merge_all([settings, lineage.learned if lineage else NOTHING, op.control])
    is_trained = any(influence.kind in ("fit", "preprocessing") for influence in learned)
    fitted = models.fitted_of(lineage)
    detail = models.Fitted(settings, fitted.version if fitted else clock()) if is_trained else None
    put(model, Lineage(Ancestry(learned), detail=detail))
    share(model, frozen_too=True)


@handler("keras.Layer.set_weights")
def _set_weights(op: Op) -> None:
    given = op.argument(0)
    whole, parts = op.lineage(given), op.data(given)
    lineage = whole.plus(parts.learned) if whole and parts else whole or parts
    _replace(op, op.receiver, lineage)


@handler("keras.Model.save", "keras.Model.save_weights", "keras.save_model", "keras.save_weights")
def _save(op: Op) -> None:
    copies.save(op, op.parameter(0, "filepath"), op.subject)


def _saved(op: Op, path: Any) -> Lineage | None:
    saved, learned = copies.saved_for(op, path)
    lineage = saved.snapshot.lineage if saved else None
    return lineage.plus(learned) if lineage else learning(learned)


@handler("keras.Model.load_weights", "keras.load_weights")
def _load_weights(op: Op) -> None:
    _replace(op, op.subject, _saved(op, op.parameter(0, "filepath")))


@handler("keras.load_model")
def _load_model(op: Op) -> None:
    _replace(op, op.result, _saved(op, op.argument(0)))


@handler("keras.Layer.*", "keras.plot_model")
def _untouched(op: Op) -> None:
    op.fresh = False


handler("keras.TimeseriesGenerator")(feeding.windowed)


@handler("keras.Loss.__call__", "keras.src.losses.[!g]*", "keras.src.metrics.[a-z]*")
def _loss(op: Op) -> Lineage | None:
    if not is_data(op.result):
        return unknown.constructed(op) if isinstance(op.function, type) else None
    truth, predicted = op.data(op.argument(0)), op.data(op.argument(1))
    if shape_of(op.result):
        return algebra.combine("sub", [(None, predicted), (None, truth)], op.result, op.site)
    name = op.name if op.receiver is None else type(op.receiver).__name__
    event = events.Score(op.result, name, op.argument(0), op.argument(1), loose=True)
    return summaries.apply(op, [event])


@handler("keras.Metric.update_state", "keras.Metric.__call__", "keras.Metric.result")
def _metric(op: Op) -> Lineage | None:
    found = [op.data(op.argument(at)) for at in (0, 1)] if op.name != "result" else [None, None]
    score = next(iter(found[0].ancestry.scores), None) if found[0] else None
    if score is None and found[1] is not None:
        score = training.measured(op, type(op.receiver).__name__, found[1], found[0], None)
    if score is not None:
        totals.add(op, score)
    total = totals.total(op)
    if total is None or op.name == "update_state":
        return None
    return algebra.scored(total.but(value=number_of(op.result)))


handler("keras.Metric.reset_state")(totals.reset)


def _ops(function: Any, names: str) -> None:
    register(function, ("keras.src.ops",), names)


_ops(arrays.converted, "convert_to_numpy convert_to_tensor array cast copy stop_gradient")
_ops(nothing, "shape ndim size dtype is_tensor *_like zeros ones arange eye linspace")
_ops(arrays.reshaped, "reshape ravel squeeze expand_dims")
_ops(arrays.transposed, "transpose swapaxes moveaxis")
_ops(arrays.reduction, "sum mean average std var median quantile max min amax amin count_nonzero")
_ops(arrays.position, "argmax argmin")
_ops(arrays.concatenation, "concatenate vstack hstack")
_ops(arrays.product, "matmul dot")
_ops(arrays.along, "softmax log_softmax one_hot")
_ops(
    arrays.elementwise,
    """add subtract multiply divide true_divide power square sqrt abs absolute exp log log1p round
    clip sign maximum minimum equal not_equal greater greater_equal less less_equal logical_*
    where sigmoid relu tanh""",
)
