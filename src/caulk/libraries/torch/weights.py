"""PyTorch: what each module's parameters have learned, and how that is copied and reset."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from caulk.flow import branches, copies, models, reach, sources
from caulk.flow.calls import is_instance
from caulk.flow.given import inherited
from caulk.flow.kinds import is_a, is_data, is_users_class
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.table import TABLE, TRACKED, lookup, put
from caulk.libraries.shared.handlers import run_plain
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import (
    NOTHING,
    Growing,
    Influence,
    Learned,
    Unknown,
    merge_all,
    merged,
    upstream,
)
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import (
    Ancestry,
    ForwardPass,
    Lineage,
    Predictor,
    blend,
    learning,
)

_WRAPPERS = ("torch.DistributedDataParallel", "torch.FullyShardedDataParallel", "torch.FSDPModule")


class Weights:
    """What the parameters that were first met together have learned."""

    def __init__(self, name: str, learned: Learned = NOTHING) -> None:
        self.name = name
        self.written: dict[int, Lineage] = {}
        """The lineage that each parameter had when it was last taken in."""
        self.replica: Any = None
        """Its link with the same weights in other ranks. That class is built on this module."""
        self.load(learned)

    def load(self, learned: Learned) -> None:
        self.version = clock()
        self.pending: list[tuple[Rows, Learned, Place]] = []
        """The batches whose gradients wait for an optimiser's step."""
        self.learned = dict(learned)
        self.stages: dict[object, Influence] = {}
        self.start: Learned = NOTHING
        for influence in sorted(learned, key=lambda each: each.time):
            if isinstance(influence, Growing) and influence.kind == "fit":
                self.stages["fit"] = influence
        if self.replica:
            self.replica.start_afresh()

    def untrained(self, site: Site) -> Learned:
        """They may be random or downloaded. If the run trains them next, that is where it began."""
        self.start = self.start or sources.unseen_model(site)
        return self.start

    def take_in(self, learned: Learned) -> None:
        """Other weights were copied or averaged into these."""
        own = self.stages.get("fit")
        fits = [each for each in learned if each.kind == "fit"]
        latest = {i.root: i for i in sorted({*fits, *self.learned}, key=lambda i: i.time)}
        rest = (i for i in learned if i.kind != "fit")
        self.learned, self.version = dict.fromkeys([*latest.values(), *rest]), clock()
        if fits := [each for each in self.learned if each.kind == "fit"]:
            self.stages["fit"] = latest.get(own.root, own) if own else fits[-1]

    def taint(self, learned: Learned) -> None:
        self.learned = {**self.learned, **learned}

    def grow(self, key: object, kind: Any, place: Place, what: str, rows: Rows) -> None:
        previous = self.stages.get(key)
        for step in self.start if kind == "fit" else ():
            assert isinstance(step, Unknown)
            step.is_start = True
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
        self.catch_up()

    def catch_up(self) -> None:
        if self.replica:
            self.replica.catch_up(self)


class Wrapped(tuple[Weights, ...]):
    """The weights of a module that shares its gradients with other ranks."""

    wrapper: Callable[[], Any]


class _Parts:
    """What a module is made of. Walking it at every call would cost more than a small step."""

    def __init__(self, module: Any) -> None:
        parameters = list(module.parameters())
        new = Weights(type(module).__name__)
        found = [_weights.setdefault(_key(each), new) for each in parameters]
        self.weights = tuple(dict.fromkeys(found))
        self.keys = frozenset(map(id, parameters))
        layers = list(module.modules())
        if wrappers := [each for each in layers if is_instance(each, *_WRAPPERS)]:
            self.weights = wrapped = Wrapped(self.weights)
            wrapped.wrapper = weakref.ref(wrappers[0])
        norms = [each for each in layers if is_instance(each, "torch._BatchNorm")]
        self.norms = [weakref.ref(each) for each in norms if each.track_running_stats]
        self.users = [weakref.ref(each) for each in layers if is_users_class(type(each))]
        self.settings = [
            weakref.ref(each) for each in (*layers[1:], *module.buffers()) if id(each) in TABLE
        ]

    def take_in_writes(self) -> None:
        """What the script has put in a parameter, or has fitted it on as a bare tensor."""
        for key in self.keys & TABLE.keys():
            weights, lineage = _weights.get(key), lookup(TABLE[key].holder())
            if (
                weights
                and lineage
                and any(
                    isinstance(each, Growing) and each.kind == "fit" for each in lineage.learned
                )
            ):
                weights.take_in(lineage.learned)
                entry = TABLE[key]
                entry.lineage, entry.written, entry.read = None, NOTHING, NOTHING
            elif (
                weights
                and lineage
                and lineage is not TRACKED
                and weights.written.get(key) is not lineage
            ):
                weights.written[key] = lineage
                weights.taint(upstream(inherited([lineage])))

    def read_by_forward(self) -> list[Held]:
        """What the module holds or names beside its parameters. Its `forward` runs untraced."""
        found: list[Held] = [
            (each, lookup(each)) for ref in self.settings if (each := ref()) is not None
        ]
        for layer in (ref() for ref in self.users):
            found += reach.named_by(layer, "forward", getattr(layer, "_buffers", {}))
        return found


_weights: dict[int, Weights] = {}
_parts: dict[int, _Parts] = {}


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
    parts = _parts[id(module)]
    parts.take_in_writes()
    for weights in parts.weights:
        weights.catch_up()
    return parts


def catch_up() -> None:
    for weights in set(_weights.values()):
        weights.catch_up()


def was_walked(module: Any) -> bool:
    return id(module) in _parts


def owner_of(parameter: Any) -> Weights | None:
    return _weights.get(id(parameter))


def looked_at(module: Any, parameter: Any) -> Lineage | None:
    """The lineage of a parameter that the script takes out of a module."""
    if is_instance(module, "torch.Module"):
        parts_of(module, fresh=id(parameter) not in _weights)
    weights = _weights.get(id(parameter))
    return as_weights([weights]) if weights else None


def as_weights(weights: Sequence[Weights], beside: Sequence[Lineage] = ()) -> Lineage:
    """The lineage of what is made of these alone, such as the embeddings of all users."""
    run = ForwardPass(weights, NOTHING)
    run.is_bare = True
    predictor = Predictor(hash(tuple(each.version for each in weights)), {}, (*weights,), (run,))
    own = Ancestry(merge_all(each.learned for each in weights), predictor=predictor)
    return Lineage(blend([own, *(each.ancestry for each in beside)]))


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


def parameters_of(optimiser: Any) -> Iterable[Any]:
    return (each for group in optimiser.param_groups for each in group["params"])


def weights_of(optimiser: Any) -> Iterable[Weights]:
    return {_weights[id(p)]: None for p in parameters_of(optimiser) if id(p) in _weights}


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


class _Modules:
    def learned_by(self, value: Any) -> Learned:
        return learned_by(value)

    def load(self, value: Any, learned: Learned) -> None:
        for weights in parts_of(value, fresh=True).weights:
            weights.load(learned)


copies.NETWORKS.register("torch.Module.weights")(_Modules())


@before("torch.Module.apply")
def _before_apply(op: Op) -> None:
    run_plain(op)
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
        if is_data(each):
            put(each, learning(models.settings_in(op, [*op.args[1:], *op.kwargs.values()])))


@handler("torch.AveragedModel.update_parameters")
def _averaged(op: Op) -> None:
    learned = merged(learned_by(op.argument(0)), op.control)
    for weights in parts_of(op.receiver).weights:
        weights.load(merged(decisions_in(weights.learned), learned))
