"""PyTorch: calls of modules and of losses."""

from __future__ import annotations

from typing import Any

from caulk.flow import algebra, models, operators, sources, twins, unread
from caulk.flow.calls import is_instance
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.libraries.shared.handlers import run_plain
from caulk.libraries.torch.weights import (
    parts_of,
    tensors_in,
    was_walked,
)
from caulk.lineage.clock import clock
from caulk.lineage.influences import (
    NOTHING,
    Growing,
    Influence,
    Unknown,
    merge_all,
    merged,
    spread,
    upstream,
)
from caulk.lineage.values import (
    ERROR,
    ONE_ROW,
    PREDICTION,
    Ancestry,
    ForwardPass,
    Lineage,
    Predictor,
    Score,
)
from caulk.record.schema import Reason

_latest: dict[str, Any] = {}


def is_unseen(influence: Influence) -> bool:
    return isinstance(influence, Unknown) and influence.reason is Reason.UNSEEN_MODEL


def _inputs(op: Op) -> list[Lineage]:
    values = [each for value, _ in op.arguments() for each in tensors_in(value)]
    found = [lineage for value in values if (lineage := op.data(value))]
    if not any(each.rows is not None for each in found) and values:
        found.insert(0, op.rows(values[0]) or Lineage())
    return found


@before("torch.Module.__call__")
def _before_forward(op: Op) -> None:
    if parts_of(op.receiver).weights:
        run_plain(op)


@handler("torch.Module.__call__", "torch.Module.forward", "torch.Module.generate")
def forward(op: Op) -> Lineage | None:
    parts = parts_of(op.receiver)
    if not parts.weights:
        is_users, lineage = operators.returned(op)
        return lineage if is_users else _passed(op)
    RUN.events += 1
    inputs = _inputs(op)
    lead = next((each for each in inputs if each.rows is not None), None)
    if lead is None or lead.rows is None:
        return None
    if parts.norms and any(getattr(norm(), "training", False) for norm in parts.norms):
        what = "batch normalisation, left in training mode,"
        parts.weights[0].grow(op.site, "preprocessing", op.place, what, lead.rows)
    given = merge_all([*(each.learned for each in inputs), op.own.learned if op.own else NOTHING])
    given = merged(given, unread.brought_in(op, parts.read_by_forward(), lead))
    if any(influence.kind == "fit" and not isinstance(influence, Growing) for influence in given):
        given = upstream(given)
    learned = merge_all([given, *(weights.learned for weights in parts.weights)])
    if not any("fit" in weights.stages for weights in parts.weights):
        learned = merged(learned, sources.unseen_model(op.site))
    elif any(is_unseen(influence) for influence in given):
        # A head that was trained on top of a downloaded backbone.
        learned = {i: rows for i, rows in learned.items() if not is_unseen(i)}
    earlier = lead.ancestry.predictor if lead.ancestry.role else None
    run = ForwardPass(parts.weights, spread(given, lead.rows))
    predictor = Predictor(
        hash((earlier and earlier.version, *(weights.version for weights in parts.weights))),
        earlier.features if earlier else _features(lead),
        (*(earlier.models if earlier else ()), *parts.weights),
        (
            *(run for e in inputs if e.ancestry.predictor for run in e.ancestry.predictor.passes),
            run,
        )[-64:],
    )
    axis = ONE_ROW if lead.axis == ONE_ROW else 0
    lineage = Lineage(Ancestry(learned, PREDICTION, predictor=predictor), rows=lead.rows, axis=axis)
    for member in tensors_in(op.result):
        is_loss = not member.shape and axis != ONE_ROW and len(lead.rows) > 1
        put(member, _loss_of(op, lineage, None, "loss") if is_loss else lineage)
    return None


def _features(data: Lineage) -> Any:
    """The same columns come back with every batch."""
    key = data.columns or data.ancestry
    if _latest.get("columns") is not key:
        _latest["columns"], _latest["features"] = key, models.features_of(data)
    return _latest["features"]


def _passed(op: Op) -> Lineage | None:
    """An activation, or another module without parameters."""
    lineage = op.data(op.args[0]) if op.args else None
    held = [(op.receiver, op.own), *parts_of(op.receiver).read_by_forward()]
    return lineage and lineage.bare().plus(unread.brought_in(op, held, lineage))


def _loss_of(op: Op, predicted: Lineage, truth: Lineage | None, name: str) -> Lineage:
    score = Score(op.place, name, [algebra.part_of(predicted, truth)])
    score.loose = True
    return algebra.scored(score)


@handler("torch._Loss.__call__", "torch._Loss.forward")
@handler("torch.*_loss", "torch.*cross_entropy*", "torch.kl_div")
def loss(op: Op) -> Lineage | None:
    is_users, lineage = operators.returned(op)
    if is_users:
        return lineage
    predicted, truth = op.data(op.argument(0)), op.data(op.argument(1))
    if truth and truth.ancestry.role and not (predicted and predicted.ancestry.role):
        predicted, truth = truth, predicted
    if predicted is None:
        predicted = op.rows(op.argument(0), truth) or Lineage()
    if truth is not None and (op.own or len(op.args) + len(op.kwargs) > 2):
        # Weights for classes or rows shape the training as the labels do.
        rest = [(op.receiver, op.own), *op.arguments()[2:]]
        truth = truth.plus(unread.brought_in(op, rest, truth))
    if op.result.shape:
        predictor = (predicted.ancestry.predictor or Predictor(clock()))._replace(truth=truth)
        return predicted.bare(ancestry=predicted.ancestry._replace(role=ERROR, predictor=predictor))
    return _loss_of(
        op, predicted, truth, op.name if op.receiver is None else type(op.receiver).__name__
    )


@handler("torch.Module.train", "torch.Module.eval", "torch.Module.to")
def _revisited(op: Op) -> Lineage | None:
    """Layers may have been added or replaced since the module was last walked."""
    if was_walked(op.receiver) and op.name != "train":
        parts_of(op.receiver, fresh=True)
    op.fresh = False
    return op.own if op.result is op.receiver else None


@handler("torch.Module.*", "torch.Optimizer.*", "torch.LRScheduler.*", "torch.optim.step")
def _untouched(op: Op) -> Lineage | None:
    op.fresh = False
    return op.own if op.result is op.receiver else None


@before("torch.compile", "torch.jit.*", "torch.Module.compile", "torch.onnx.*", "torch.fx.*")
def compile_plain(op: Op) -> None:
    """A compiler that reads bytecode gets the plain code of the user's functions."""
    for value in (op.receiver, *op.args):
        twins.make_plain(value)
        for module in value.modules() if is_instance(value, "torch.Module") else ():
            for member in vars(type(module)).values():
                twins.make_plain(member)
