"""PyTorch: calls of modules and of losses."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from caulk.core.lazy import np
from caulk.flow import (
    graphs,
    models,
    operators,
    parallel,
    reach,
    reducing,
    replays,
    samples,
    twins,
    unread,
)
from caulk.flow.calls import is_instance
from caulk.flow.kinds import CONTAINERS, is_a, is_data, is_scalar, shape_of
from caulk.flow.operation import OVERRIDDEN, Held, Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared.handlers import run_plain
from caulk.libraries.torch.weights import (
    as_weights,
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
    learning,
)
from caulk.record.rows import RowSet
from caulk.record.schema import Reason

_latest: dict[str, Any] = {}


def is_unseen(influence: Influence) -> bool:
    return isinstance(influence, Unknown) and influence.reason is Reason.UNSEEN_MODEL


def _held(op: Op) -> Iterator[Held]:
    """The tensors that a module is given, and the lists or objects that stand for rows."""
    for value, lineage in op.arguments():
        if is_data(value):
            yield value, lineage
        elif type(value) is list and value and not is_data(value[0]):
            yield value, op.data(value)
        elif lineage is not None and lineage.rows is not None:
            yield value, lineage
        elif type(value) is list and (whole := op.data(value)) and whole.axis == 0 and whole.rows:
            yield value, whole
        elif not (is_scalar(value) or is_instance(value, "torch.Module")):
            inside = tensors_in(value) if is_a(value, CONTAINERS) else reach.parts(value, 3)
            yield from ((each, lookup(each)) for each in inside if is_data(each))


def _own_features(op: Op) -> list[Held]:
    """A network that is given nothing may keep a table with a line for each of its outputs."""
    size = shape_of(next(tensors_in(op.result), None))[:1]
    held = [
        (value, lineage)
        for value, lineage in parts_of(op.receiver).read_by_forward()
        if is_instance(value, "torch.Tensor") and not value.requires_grad
        if value.ndim == 2 and value.shape[:1] == size
    ]
    return held if any(value.shape[1:] != size for value, _ in held) else []


def _inputs(op: Op) -> tuple[list[Lineage], list[Any]]:
    """Their lineage, led by that with the rows of the output; and the graphs among them."""
    held = list(_held(op)) or _own_features(op)
    found = [value for value, _ in held if graphs.is_graph(value, held)] if held[1:] else []
    tables = [pair for pair in held if all(pair[0] is not each for each in found)] or held
    if len(tables) > 1:
        size = shape_of(next(tensors_in(op.result), None))[:1]
        tables.sort(key=lambda pair: shape_of(pair[0])[:1] != size)
    # Rows that were only moved are still known as a set, and so are their predictions.
    inputs = [e.bare(rows=e.over) if e.over and e.ancestry.origin else e for _, e in tables if e]
    new = (v for v, each in tables if not (each and reducing.are_weights(each.ancestry)))
    if all(each.rows is None for each in inputs) and (first := next(new, None)) is not None:
        inputs.insert(0, op.rows(first) or Lineage())
    structure = (each for value, each in held if each and any(value is graph for graph in found))
    return [*inputs, *(learning(graphs.structure(each)) for each in structure)], found


OVERRIDDEN.register("torch.Module.forward")(True)


def _trains_itself(cls: type) -> bool:
    """Its `forward` is a whole step of training, as in meta-learning, and is traced as any code."""
    code = getattr(getattr(cls, "forward", None), "__code__", None)
    return code is not None and code.co_filename in RUN.files and "backward" in code.co_names


@before("torch.Module.__call__", "torch.Module.forward")
def _before_forward(op: Op) -> None:
    if parts_of(op.receiver).weights and not _trains_itself(type(op.receiver)):
        run_plain(op)


@handler("torch.Module.__call__", "torch.Module.forward", "torch.Module.generate")
def forward(op: Op) -> Lineage | None:
    parts = parts_of(op.receiver)
    if not parts.weights or _trains_itself(type(op.receiver)):
        is_users, lineage = operators.returned(op)
        return lineage if is_users else _passed(op)
    RUN.events += 1
    inputs, structures = _inputs(op)
    lead = next((each for each in inputs if each.rows is not None), None)
    if lead is None or lead.rows is None:
        for member in tensors_in(op.result):
            put(member, as_weights(parts.weights, inputs).plus(op.own.learned if op.own else {}))
        return None
    if op.args and inputs[0] is lead:
        samples.of_batch(op.args[0], lookup(op.args[0]))
    if parts.norms and any(getattr(norm(), "training", False) for norm in parts.norms):
        what = "batch normalisation, left in training mode,"
        parts.weights[0].grow(op.site, "preprocessing", op.place, what, lead.rows)
    inputs = [parallel.beside(each, lead.rows) for each in inputs]
    given = merge_all([*(each.learned for each in inputs), op.own.learned if op.own else NOTHING])
    given = merged(given, unread.brought_in(op, parts.read_by_forward(), lead))
    if any(influence.kind == "fit" and not isinstance(influence, Growing) for influence in given):
        given = upstream(given)
    learned = merge_all([given, *(weights.learned for weights in parts.weights)])
    if not any("fit" in weights.stages for weights in parts.weights):
        learned = merged(learned, merge_all(each.untrained(op.site) for each in parts.weights))
    elif any(is_unseen(influence) for influence in given):
        # A head that was trained on top of a downloaded backbone.
        learned = {i: rows for i, rows in learned.items() if not is_unseen(i)}
    earlier = lead.ancestry.predictor if lead.ancestry.role else None
    run = ForwardPass(parts.weights, spread(given, lead.rows))
    source = RUN.ledger.source_of(lead.rows.first) if structures else None
    if source is not None and len(source.rows) == len(lead.rows) and lead.rows.parent is None:
        run.graphs = [weakref.ref(each) for each in structures]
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
        put(member, _loss_of(op, lineage, None, "loss") if is_loss else pooled(lineage, member))
    RUN.predicted(lineage)
    return None


def pooled(lineage: Lineage, output: Any) -> Lineage:
    """`lineage` for an output that may have one line for each sample, where it had several."""
    rows = lineage.rows
    if rows is None or not lineage.many_rows or len(rows) in output.shape or not output.shape:
        return lineage
    if rows.set.size != output.shape[0]:
        return lineage
    ids, first = np.unique(rows.ids, return_index=True)
    return lineage.but(rows=rows.take(np.sort(first[ids >= 0])))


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
    if truth is not None and len(op.args) > 1:
        samples.of_batch(op.args[1], truth, is_label=True)
    score = Score(op.place, name, [reducing.part_of(predicted, truth)])
    score.loose = True
    return reducing.scored(score)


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


@replays.WITHOUT_ROWS.register("torch.Module.__call__", "torch.Module.forward")
def _in_evaluation_mode(op: Op, withheld: RowSet) -> None:
    """Batch normalisation is the only way in which a mere call of a network learns."""
    inputs, _ = _inputs(op)
    if not any(each.rows and each.rows.set & withheld for each in inputs):
        return
    layers = [each for each in op.receiver.modules() if each.training]

    def run() -> Held:
        op.receiver.eval()
        try:
            return replays.call(op, replays.Arguments(op.receiver, op.args, op.kwargs))
        finally:
            for each in layers:
                each.training = True

    replays.instead(op, run)
