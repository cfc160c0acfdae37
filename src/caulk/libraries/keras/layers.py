"""Keras: building models, calling them, and moving their weights about."""

from __future__ import annotations

from typing import Any

from caulk.flow import branches, copies, events, models, reach, summaries, unknown, unread
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import lookup, put
from caulk.libraries.keras import feeding
from caulk.libraries.shared import arrays, gradients, variables
from caulk.libraries.shared.handlers import nothing, register, run_plain, stand_in
from caulk.libraries.torch import modules
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import NOTHING, Learned, merge_all, merged
from caulk.lineage.values import Ancestry, Lineage, learning


def _layers(model: Any) -> list[Any]:
    return list(model._flatten_layers(include_self=False))


def learned_parts(model: Any) -> list[Any]:
    """The layers that have been adapted, or trained as part of any model."""
    return [layer for layer in _layers(model) if models.fitted_of(lookup(layer))]


def _variables(layer: Any, *, frozen_too: bool = True) -> list[Any]:
    """None on the PyTorch back end, where the module's parameters are followed instead."""
    if is_instance(layer, "torch.Module"):
        return []
    return list(layer.weights if frozen_too else layer.trainable_weights)


def take_in(op: Op, model: Any) -> None:
    """What has reached its variables in a loop of the user's, or from a checkpoint."""
    held, own = variables.lineages(_variables(model)), op.lineage(model) or Lineage()
    learned = merge_all(each.learned for each in held if not each.ancestry.scores)
    if all(each in own.learned for each in learned):
        return
    settings, is_kept = models.settings_of(own, model), any(map(models.fitted_of, held))
    before = own.learned if is_kept else merged(settings, decisions_in(own.learned))
    learned = gradients.latest(merged(before, learned))
    version = gradients.version_of(learned)
    lineage = Lineage(
        Ancestry(learned), detail=models.Fitted(settings, version) if version else None
    )
    put(model, lineage)
    op.own = lineage if model is op.receiver else op.own
    op.inputs = [lineage if v is model else e for v, e in zip(op.args, op.inputs, strict=True)]


def assemble(op: Op) -> bool:
    """A model that shares layers with a trained one, as an encoder does, is trained too."""
    parts = [] if models.fitted_of(op.own) else learned_parts(op.receiver)
    if any(layer.trainable_weights or not layer.trainable for layer in parts):
        found = [each for layer in parts if (each := lookup(layer))]
        settings = op.own.learned if op.own else NOTHING
        learned = merge_all([settings, *(each.learned for each in found)])
        version = max(each.detail.version for each in found)
        op.own = Lineage(Ancestry(learned), detail=models.Fitted(settings, version))
    take_in(op, op.receiver)
    return models.fitted_of(op.own) is not None


def share(model: Any, *, frozen_too: bool = False) -> None:
    """Give the layers what their model now knows, since other models may hold them."""
    lineage = lookup(model) or Lineage()
    for layer in _layers(model):
        if layer.trainable_weights or (frozen_too and layer.weights):
            put(layer, lineage)
    variables.write(_variables(model, frozen_too=frozen_too), lineage)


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
    if not is_instance(layer, "torch.Module"):
        return _forward(op)
    if assemble(op):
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


def _forward(op: Op) -> Lineage | None:
    """A call that a gradient tape, or `jax.grad`, may be recording."""
    layer = op.receiver
    arrays = [e for v, _ in op.arguments() for e in ([v] if is_data(v) else feeding.members(v))]
    inputs = sorted(filter(None, map(op.data, arrays)), key=lambda each: each.rows is None)
    if arrays and not (inputs and inputs[0].rows is not None):
        inputs.insert(0, op.rows(arrays[0]) or Lineage())
    if not inputs or inputs[0].rows is None:
        return unknown.call(op)
    assemble(op)
    parts = [layer, *_layers(layer)]
    norms = [each for each in parts if is_instance(each, "keras.BatchNormalization")]
    moving = [each.moving_mean for each in norms if each.trainable]
    if moving and op.argument("training") is True:
        learned, what = variables.learned_by(moving), gradients.MOVING_AVERAGE
        learned = gradients.grown(op, learned, inputs[0].rows, "preprocessing", what)
        variables.write(moving, learning(learned))
    adapted = (lookup(each) for each in learned_parts(layer) if not each.trainable_weights)
    read = unread.brought_in(op, reach.named_by(layer, "call"), inputs[0])
    own = [op.own, *adapted, learning(read), learning(variables.learned_by(moving))]
    learned = merge_all(each.learned for each in own if each)
    holders = [layer, *map(variables.holder, layer.weights[:1])]
    lineage = gradients.predicted(op, inputs, learned, holders)
    for each in feeding.members(op.result):
        put(each, lineage)
    return lineage if is_data(op.result) else None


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
    take_in(op, op.subject)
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
