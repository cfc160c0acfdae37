"""PyTorch: modules, losses, gradients and optimisers."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from caulk.libraries.calls import is_instance
from caulk.trace.flow import algebra, branches, copies, models, operators, sources, twins
from caulk.trace.flow.kinds import is_a, is_data
from caulk.trace.flow.operation import Op, before, handler
from caulk.trace.flow.session import S
from caulk.trace.flow.table import lookup, put
from caulk.trace.model.decisions import Decision
from caulk.trace.model.influences import (
    NOTHING,
    Growing,
    Influence,
    Learned,
    clock,
    merge_all,
    merged,
    spread,
    upstream,
)
from caulk.trace.model.lineage import (
    ERROR,
    ONE_ROW,
    PREDICTION,
    Guess,
    Lineage,
    Pass,
    Trait,
    learning,
)
from caulk.trace.model.rows import Rows
from caulk.trace.model.scores import Score
from caulk.trace.model.sites import Place
from caulk.trace.routines import PACE

_UNSEEN = "a model whose training was not seen"
_MOST_PENDING = 4096


class Weights:
    """What the parameters that were first met together have learned."""

    def __init__(self, name: str, learned: Learned = NOTHING) -> None:
        self.name = name
        self.load(learned)

    def load(self, learned: Learned) -> None:
        self.version = clock()
        self.pending: list[tuple[Rows, Learned, Place]] = []
        """The batches whose gradients wait for an optimiser's step."""
        self.learned = dict(learned)
        self.stages: dict[object, Influence] = {}
        for influence in sorted(learned, key=lambda each: each.time):
            if isinstance(influence, Growing) and influence.kind == "fit":
                self.stages["fit"] = influence

    def taint(self, learned: Learned) -> None:
        self.learned = {**self.learned, **learned}

    def grow(self, key: object, kind: Any, place: Place, what: str, rows: Rows) -> None:
        previous = self.stages.get(key)
        stage = self.stages[key] = Growing(kind, place, what, rows, previous)
        stage.supervised = kind == "fit"
        # Earlier predictions share the old record, and must not see the later training.
        self.learned = {i: None for i in (*self.learned, stage) if i is not previous}

    def trained_on(self, rows: Rows, place: Place) -> None:
        self.grow("fit", "fit", place, self.name, rows)
        self.version = clock()

    def step(self, settings: Learned) -> None:
        pending, self.pending = self.pending, []
        for rows, learned, place in pending:
            self.trained_on(rows, place)
            self.learned.update(learned)
            self.learned.update(settings)
            PACE.stepped(self, rows, place)


class _Parts:
    """What a module is made of. Walking it at every call would cost more than a small step."""

    def __init__(self, module: Any) -> None:
        parameters = list(module.parameters())
        new = Weights(type(module).__name__)
        found = [_weights.setdefault(_key(each), new) for each in parameters]
        self.weights = tuple(dict.fromkeys(found))
        norms = [each for each in module.modules() if is_instance(each, "torch._BatchNorm")]
        self.norms = [weakref.ref(each) for each in norms if each.track_running_stats]


_weights: dict[int, Weights] = {}
_parts: dict[int, _Parts] = {}
_state: dict[str, Any] = {"gradient": None, "hooked": False}


def _key(value: Any) -> int:
    key = id(value)
    if key not in _weights and key not in _parts:
        weakref.finalize(value, _drop, key).atexit = False
    return key


def _drop(key: int) -> None:
    _weights.pop(key, None)
    _parts.pop(key, None)


def parts_of(module: Any, *, fresh: bool = False) -> _Parts:
    if fresh or id(module) not in _parts:
        key = _key(module)
        _parts[key] = _Parts(module)
    return _parts[id(module)]


def learned_by(module: Any) -> Learned:
    return merge_all(weights.learned for weights in parts_of(module).weights)


def is_readable(tensor: Any) -> bool:
    """To read a tensor while a CUDA graph is being captured would break the capture."""
    if tensor.is_cuda:
        return not sys.modules["torch"].cuda.is_current_stream_capturing()
    return not tensor.is_meta


def tensors_in(value: Any, depth: int = 3) -> Iterator[Any]:
    if is_data(value):
        yield value
    elif depth and is_a(value, (tuple, list, dict)) and len(value) <= 64:
        for member in dict.values(value) if is_a(value, dict) else value:
            yield from tensors_in(member, depth - 1)


def _inputs(op: Op) -> list[Lineage]:
    values = [each for value, _ in op.arguments() for each in tensors_in(value)]
    found = [lineage for value in values if (lineage := op.data(value))]
    if not any(each.rows is not None for each in found) and values:
        found.insert(0, op.rows(values[0]) or Lineage())
    return found


@before("torch.Module.__call__")
def _before_forward(op: Op) -> None:
    if parts_of(op.receiver).weights:
        op.quiet = _always


def _always(name: str) -> bool:
    return True


@handler("torch.Module.__call__", "torch.Module.forward", "torch.Module.generate")
def forward(op: Op) -> Lineage | None:
    parts = parts_of(op.receiver)
    if not parts.weights:
        is_users, lineage = operators.returned(op)
        return lineage if is_users else _passed(op)
    S.events += 1
    inputs = _inputs(op)
    lead = next((each for each in inputs if each.rows is not None), None)
    if lead is None or lead.rows is None:
        return None
    if parts.norms and any(getattr(norm(), "training", False) for norm in parts.norms):
        what = "batch normalisation, left in training mode,"
        parts.weights[0].grow(op.site, "preprocessing", op.place, what, lead.rows)
    given = merge_all([*(each.learned for each in inputs), op.own.learned if op.own else NOTHING])
    if any(influence.kind == "fit" and not isinstance(influence, Growing) for influence in given):
        given = upstream(given)
    learned = merge_all([given, *(weights.learned for weights in parts.weights)])
    if not any("fit" in weights.stages for weights in parts.weights):
        learned = merged(learned, {Influence("opaque", op.place, _UNSEEN, None): None})
    elif any(influence.what is _UNSEEN for influence in given):
        # A head that was trained on top of a downloaded backbone.
        learned = {i: rows for i, rows in learned.items() if i.what is not _UNSEEN}
    earlier = lead.trait.guess if lead.trait.role else None
    run = Pass(parts.weights, spread(given, lead.rows))
    guess = Guess(
        hash((earlier and earlier.version, *(weights.version for weights in parts.weights))),
        earlier.features if earlier else _features(lead),
        (*(earlier.models if earlier else ()), *parts.weights),
        (*(run for e in inputs if e.trait.guess for run in e.trait.guess.passes), run)[-64:],
    )
    axis = ONE_ROW if lead.axis == ONE_ROW else 0
    lineage = Lineage(Trait(learned, PREDICTION, guess=guess), rows=lead.rows, axis=axis)
    for member in tensors_in(op.result):
        is_loss = not member.shape and axis != ONE_ROW and len(lead.rows) > 1
        put(member, _loss_of(op, lineage, None, "loss") if is_loss else lineage)
    return None


def _features(data: Lineage) -> Any:
    """The same columns come back with every batch."""
    key = data.columns or data.trait
    if _state.get("columns") is not key:
        _state["columns"], _state["features"] = key, models.features_of(data)
    return _state["features"]


def _passed(op: Op) -> Lineage | None:
    """An activation, or another module without parameters."""
    lineage = op.data(op.args[0]) if op.args else None
    return lineage and lineage.bare()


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
    found = [op.data(value) for value in (op.argument(0), op.argument(1))]
    found = (
        found[::-1]
        if found[1] and found[1].trait.role and not (found[0] and found[0].trait.role)
        else found
    )
    predicted, truth = found
    if predicted is None:
        predicted = op.rows(op.argument(0), truth) or Lineage()
    if op.result.shape:
        guess = (predicted.trait.guess or Guess(clock()))._replace(truth=truth)
        return predicted.bare(trait=predicted.trait._replace(role=ERROR, guess=guess))
    return _loss_of(
        op, predicted, truth, op.name if op.receiver is None else type(op.receiver).__name__
    )


@handler("torch.Tensor.backward", "torch.autograd.backward")
def backward(op: Op) -> None:
    value = op.receiver if is_data(op.receiver) else op.argument(0)
    lineage = op.lineage(value)
    if lineage is None:
        return
    S.events += 1
    _watch_steps()
    parts = [part for score in lineage.trait.scores for part in score.pending]
    place, control = op.place, op.control
    if is_data(value) and not is_readable(value):
        control = merged(control, sources.opaque(op.site, "a CUDA graph, whose replays are unseen"))
    for part in parts or [algebra.part_of(lineage)]:
        if part.rows is None:
            continue
        runs = part.guess.passes if part.guess else ()
        own = {weights.stages.get("fit") for run in runs for weights in run.weights}
        labels = part.truth if part.truth is not None and not part.truth.trait.role else None
        from_labels = spread(labels.learned, labels.rows) if labels else NOTHING
        for run in runs:
            run.trained = True
            given = merge_all([run.learned, from_labels, control])
            if any(i in own or i.kind == "fit" or i.what is _UNSEEN for i in given):
                given = upstream({i: None for i in given if i not in own and i.what is not _UNSEEN})
            for weights in run.weights:
                weights.pending.append((part.rows, given, place))
                del weights.pending[:-_MOST_PENDING]
        if not runs:
            _state["gradient"] = _by_hand(op, part, lineage)


def _by_hand(op: Op, part: Any, lineage: Lineage) -> Lineage:
    """The gradient of parameters that are bare tensors."""
    label = part.truth.trait.origin if part.truth else frozenset()
    uses = label.union(*(influence.uses for influence in lineage.learned))
    rows = Lineage(Trait(part.learned, origin=uses), rows=part.rows)
    return algebra.statistic(rows, op.site, "the gradient", joint=True)


def gradient_of(tensor: Any) -> Lineage | None:
    """Reading `grad` is how a hand-written optimiser steps."""
    if weights := _weights.get(id(tensor)):
        weights.step(NOTHING)
        return None
    return _state["gradient"] if tensor.is_leaf else None


def _parameters(optimiser: Any) -> Iterable[Any]:
    return (each for group in optimiser.param_groups for each in group["params"])


def weights_of(optimiser: Any) -> Iterable[Weights]:
    return {_weights[id(p)]: None for p in _parameters(optimiser) if id(p) in _weights}


def _after_step(optimiser: Any, *_: Any) -> None:
    if not S.active or PACE.is_idle():
        return
    try:
        own = lookup(optimiser)
        stepped = weights_of(optimiser)
        for weights in stepped:
            weights.step(own.learned if own else NOTHING)
        if not stepped and (gradient := _state["gradient"]):
            for tensor in _parameters(optimiser):
                put(tensor, gradient)
    except Exception as error:
        S.fault(error, "an optimiser's step")


def _watch_steps() -> None:
    """Steps come through schedulers' wrappers and gradient scalers too, so ask PyTorch."""
    if not _state["hooked"]:
        module = sys.modules["torch.optim.optimizer"]
        handle = module.register_optimizer_step_post_hook(_after_step)
        _state["hooked"] = True
        S.undo += [handle.remove, PACE.reset, lambda: _state.update(hooked=False, gradient=None)]


@handler("torch.Optimizer.zero_grad", "torch.Module.zero_grad")
def _zero_grad(op: Op) -> None:
    is_module = is_instance(op.receiver, "torch.Module")
    for weights in parts_of(op.receiver).weights if is_module else weights_of(op.receiver):
        weights.pending.clear()


@handler("torch.ReduceLROnPlateau.step")
def _plateau(op: Op) -> None:
    watched = op.lineage(op.argument(0))
    if watched is None or not watched.trait.scores:
        return
    decision = op.site.decision
    if decision is None or op.site.cursor() is not op.receiver:
        decision = op.site.decision = Decision(op.place, "learning rate")
        op.site.cursor = weakref.ref(op.receiver)
    decision.ranked = True
    decision.consider(watched.trait.scores)
    for weights in weights_of(op.receiver.optimizer):
        weights.taint({decision: None})


@handler("torch.Module.state_dict")
def _state_dict(op: Op) -> Lineage:
    branches.keep(op.control)
    return learning(merged(learned_by(op.receiver), op.own.learned if op.own else NOTHING))


@handler("torch.Module.load_state_dict")
def _load_state_dict(op: Op) -> None:
    given = op.argument(0)
    found = (op.lineage(given), op.data(given))
    learned = merge_all([*(each.learned for each in found if each), op.control])
    for weights in parts_of(op.receiver, fresh=True).weights:
        weights.load(learned)


def _copied(module: Any) -> Callable[[Any, Learned], None] | None:
    if not is_instance(module, "torch.Module"):
        return None
    learned = learned_by(module)

    def restore(copy: Any, more: Learned) -> None:
        if is_instance(copy, "torch.Module"):
            for weights in parts_of(copy, fresh=True).weights:
                weights.load(merged(learned, more))

    return restore


copies.SPECIAL.append(_copied)


@before("torch.Module.apply")
def _before_apply(op: Op) -> None:
    op.quiet = _always
    if any("fit" in weights.stages for weights in parts_of(op.receiver).weights):
        op.before = [
            (each, each.detach().flatten()[:8].clone()) for each in op.receiver.parameters()
        ]


@handler("torch.Module.apply", "torch.Module.reset_parameters", "torch.nn.init.*_")
def _initialised(op: Op) -> None:
    if op.name == "apply":
        changed = [p for p, old in op.before or () if not p.detach().flatten()[:8].equal(old)]
    else:
        changed = list(op.receiver.parameters()) if op.receiver is not None else [*op.args[:1]]
    for each in changed:
        if weights := _weights.get(id(each)):
            weights.load(NOTHING)


@handler("torch.Module.train", "torch.Module.eval", "torch.Module.to")
def _revisited(op: Op) -> Lineage | None:
    """Layers may have been added or replaced since the module was last walked."""
    if id(op.receiver) in _parts and op.name != "train":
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
