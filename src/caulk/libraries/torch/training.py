"""PyTorch: gradients, optimisers and schedulers."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

from caulk.flow import evaluation_loops, graphs, meetings, reducing, sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared import gradients
from caulk.libraries.torch import ranks, replicas
from caulk.libraries.torch.modules import is_unseen
from caulk.libraries.torch.weights import (
    Weights,
    Wrapped,
    is_readable,
    owner_of,
    parameters_of,
    parts_of,
    weights_of,
)
from caulk.lineage.decisions import CALIBRATION, LEARNING_RATE, Decision
from caulk.lineage.influences import (
    NOTHING,
    Learned,
    merge_all,
    merged,
    spread,
    upstream,
)
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place
from caulk.lineage.values import (
    Ancestry,
    ForwardPass,
    Lineage,
    Part,
    learning,
)
from caulk.record.rows import RowSet
from caulk.record.schema import Reason

_MOST_PENDING = 4096
_MOST_CALIBRATING = 32
"""Bare tensors with no more numbers than this adjust a model's output, and are no model."""


class _Latest:
    """What the last call of `backward` has left for an optimiser's step."""

    def __init__(self) -> None:
        self.is_hooked = False
        self.gradient: Lineage | None = None
        """That of parameters that are bare tensors."""
        self.parts: list[Part] = []
        self.place: Place | None = None
        self.handled: dict[Weights, None] = {}
        """Those whose gradients or parameters the script has taken hold of since."""


_latest = _Latest()


def _parts_of(loss: Lineage) -> list[Part]:
    parts = [part for score in loss.ancestry.scores for part in score.pending]
    return parts or [reducing.part_of(loss)]


def _labels_of(part: Part) -> Lineage | None:
    return part.truth if part.truth is not None and not part.truth.ancestry.role else None


def _passes_of(part: Part, control: Learned) -> Iterator[tuple[ForwardPass, Learned]]:
    """Each run that the gradient goes back through, and the influences that it brings."""
    runs, labels = part.predictor.passes if part.predictor else (), _labels_of(part)
    own = {weights.stages.get("fit") for run in runs for weights in run.weights}
    from_labels = spread(labels.learned, labels.rows) if labels else NOTHING
    for run in runs:
        given = merge_all([run.learned, from_labels, control])
        if any(i in own or i.kind == "fit" or is_unseen(i) for i in given):
            given = upstream({i: None for i in given if i not in own and not is_unseen(i)})
        yield run, given


def _is_transductive(part: Part, run: ForwardPass) -> bool:
    """A loss on all the nodes of a graph, with none of their labels, is accepted practice."""
    if not run.graphs or part.rows is None or part.predictor is None:
        return False
    source, labels = RUN.ledger.source_of(part.rows.first), _labels_of(part)
    if (
        source is None
        or part.rows.set != source.rows.set
        or any(i.what == graphs.EDGES for i in part.learned)
    ):
        return False
    return (
        labels is None
        or labels.rows is None
        or labels.ancestry.origin <= {*part.predictor.features}
    )


def _begin_step() -> None:
    RUN.fits += 1
    RUN.predictions.clear()
    _watch_steps()


def _loss_in(op: Op) -> Any:
    return op.receiver if is_data(op.receiver) else op.argument(0)


@before("torch.Tensor.backward", "torch.autograd.backward")
def before_backward(op: Op) -> None:
    """The gradients may be about to go to other ranks."""
    lineage = op.lineage(_loss_in(op)) if ranks.of_group() else None
    for part in _parts_of(lineage) if lineage else ():
        for run, given in _passes_of(part, op.control):
            wrapper = run.weights.wrapper() if type(run.weights) is Wrapped else None
            group = ranks.of_group(getattr(wrapper, "process_group", None))
            for weights in run.weights:
                if wrapper is not None and group and not weights.replica:
                    weights.replica = replicas.Replica(group, op.place)
                replica = weights.replica
                if replica and part.rows and (wrapper is not None or replica.is_by_hand):
                    replica.tell(part.rows, given, op.place)


@handler("torch.Tensor.backward", "torch.autograd.backward")
def backward(op: Op) -> None:
    value = _loss_in(op)
    lineage = op.lineage(value)
    if lineage is None:
        return
    RUN.events += 1
    _begin_step()
    place, control = op.place, op.control
    if is_data(value) and not is_readable(value):
        control = merged(
            control, sources.unknown_step(op.site, "a CUDA graph, whose replays are unseen")
        )
    _latest.parts, _latest.place = _parts_of(lineage), place
    _latest.handled.clear()
    for part in _latest.parts:
        if part.rows is None:
            continue
        meetings.note_labels(_labels_of(part))
        for run, given in _passes_of(part, control):
            run.trained = True
            run.rows.append(part.rows)
            rows = Rows(range(0)) if _is_transductive(part, run) else part.rows
            for weights in run.weights:
                weights.pending.append((rows, given, place))
                del weights.pending[:-_MOST_PENDING]
        if not (part.predictor and part.predictor.passes):
            _latest.gradient = _by_hand(op, part, lineage)


@handler("torch.autograd.grad")
def _grad(op: Op) -> Lineage | None:
    """The gradients of parameters hold a step of training, for whatever they are written into."""
    loss = op.data(op.argument(0))
    parts = _parts_of(loss) if loss else []
    sizes = {(len(part.rows),) for part in parts if part.rows}
    found = [each for each in op.result if each is not None]
    # One with a line for each row is that of the input, as for an attack or a saliency map.
    if not sizes or all(each.shape[:1] in sizes for each in found):
        return unknown.call(op)
    _begin_step()
    lineage = gradients.gradient(op, loss, NOTHING)
    gradients.use(lineage)
    for each in found:
        put(each, gradients.parameters(lineage.learned))
    return None


unknown.FALLBACKS.add(_grad)


def _by_hand(op: Op, part: Part, lineage: Lineage) -> Lineage:
    """The gradient of parameters that are bare tensors."""
    label = part.truth.ancestry.origin if part.truth else frozenset()
    uses = label.union(*(influence.uses for influence in lineage.learned))
    rows = Lineage(Ancestry(part.learned, origin=uses), rows=part.rows)
    return reducing.statistic(rows, op.site, "the gradient", joint=True)


def handle(tensor: Any) -> None:
    if weights := owner_of(tensor):
        _latest.handled[weights] = None


def handled_by_hand() -> list[Weights]:
    """Those that the script may be averaging over its ranks, since no wrapper does."""
    return [each for each in _latest.handled if not each.replica or each.replica.is_by_hand]


def gradient_of(tensor: Any) -> Lineage | None:
    """Reading `grad` is how a hand-written optimiser steps."""
    handle(tensor)
    if weights := owner_of(tensor):
        weights.step(NOTHING)
        return None
    return _latest.gradient if tensor.is_leaf else None


def _step_bare(tensors: list[Any]) -> None:
    """The optimiser's parameters belong to no module that has been called."""
    lineage, place = _latest.gradient, _latest.place
    parts = [part for part in _latest.parts if part.trained_on and part.rows is not None]
    if parts and place and sum(each.numel() for each in tensors) <= _MOST_CALIBRATING:
        # The gradient reached a model too, but this step leaves that as it is.
        for run in (run for part in parts if part.predictor for run in part.predictor.passes):
            run.trained = False
            for weights in run.weights:
                weights.pending.clear()
        known = next((each.learned for each in map(lookup, tensors) if each), NOTHING)
        same = (each for each in known if isinstance(each, Decision) and each.place == place)
        decision = next(same, None) or Decision(place, CALIBRATION)
        decision.certain = True
        decision.widen(RowSet.union(part.rows.set for part in parts if part.rows))
        lineage = learning({decision: None})
    for tensor in tensors if lineage else ():
        put(tensor, lineage or Lineage())


def _after_step(optimiser: Any, *_: Any) -> None:
    if not RUN.active:
        return
    try:
        if (loop := RUN.thread.plain_loop) and evaluation_loops.is_under_one(sys._getframe()):
            RUN.lose(loop[0], "training in a loop that began by only predicting", Reason.LIMIT)
        own = lookup(optimiser)
        stepped = weights_of(optimiser)
        for weights in stepped:
            weights.step(own.learned if own else NOTHING)
        if not stepped:
            _step_bare(list(parameters_of(optimiser)))
    except Exception as error:
        RUN.fault(error, None)


def _watch_steps() -> None:
    """Steps come through schedulers' wrappers and gradient scalers too, so ask PyTorch."""
    if not _latest.is_hooked:
        module = sys.modules["torch.optim.optimizer"]
        handle = module.register_optimizer_step_post_hook(_after_step)
        _latest.is_hooked = True
        RUN.undo += [handle.remove, functools.partial(_Latest.__init__, _latest)]


@handler("torch.Optimizer.zero_grad", "torch.Module.zero_grad")
def _zero_grad(op: Op) -> None:
    is_module = is_instance(op.receiver, "torch.Module")
    for weights in parts_of(op.receiver).weights if is_module else weights_of(op.receiver):
        weights.pending.clear()


@handler("torch.ReduceLROnPlateau.step")
def _plateau(op: Op) -> None:
    watched = op.lineage(op.argument(0))
    if watched is None or not watched.ancestry.scores:
        return
    earlier = op.own.learned if op.own else NOTHING
    decision = next((i for i in earlier if isinstance(i, Decision) and i.place == op.place), None)
    if decision is None:
        decision = Decision(op.place, LEARNING_RATE)
        put(op.receiver, learning(merged(earlier, {decision: None})))
    decision.ranked = True
    decision.consider(watched.ancestry.scores)
    for weights in weights_of(op.receiver.optimizer):
        weights.taint({decision: None})
