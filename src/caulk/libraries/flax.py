"""Flax: the modules of `linen` and of `nnx`, training states, metrics and checkpoints."""

from __future__ import annotations

import os
from typing import Any

from caulk.flow import branches
from caulk.flow.kinds import is_users_class
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.jax import arrays, transforms, trees
from caulk.libraries.shared import closures, gradients, training
from caulk.libraries.shared.handlers import run_plain
from caulk.lineage.influences import merge_all, merged
from caulk.lineage.scores import pooled
from caulk.lineage.values import Ancestry, Lineage, learning

before("flax.*", "flax.JitWrapped.__call__")(transforms.prepare)
handler("flax.*", "flax.JitWrapped.__call__")(transforms.finish)
handler("flax.PyTreeNode.*", "flax.FrozenDict.*", "flax.State.*")(trees.whole)
handler("flax.replicate", "flax.unreplicate", "flax.shard")(trees.leaf_by_leaf)
before("flax.linen.Module.init*", "flax.linen.Module.apply", "flax.linen.Module.tabulate")(
    run_plain
)
handler("flax.linen.Module.init")(arrays.initialised)


def _tag(tree: Any, lineage: Lineage) -> None:
    for each in trees.leaves(tree):
        put(each, lineage)


def _moved(op: Op, state: Any, outputs: Any) -> None:
    """The moving averages in `state` have learned from the rows of `outputs`."""
    for lineage in trees.lineages(trees.leaves(outputs))[:1]:
        learned, what = lineage.learned, gradients.MOVING_AVERAGE
        if lineage.rows is not None:
            learned = gradients.grown(op, learned, lineage.rows, "preprocessing", what)
        _tag(state, gradients.parameters(learned))


@handler("flax.linen.Module.apply")
def _apply(op: Op) -> Lineage | None:
    variables, module = op.argument("variables"), op.receiver
    inputs = [value for value, _ in op.arguments() if value is not variables]
    read = closures.named_by([module]) if is_users_class(type(module)) else []
    learned = merge_all(each.learned for _, each in read if each and each.rows is None)
    lineage = arrays.network(op, variables, inputs, learning(learned))
    if op.kwargs.get("mutable") and type(op.result) is tuple:
        _moved(op, op.result[1], op.result[0])
    return lineage


@before("flax.nnx.Module.__call__")
def _before_layer(op: Op) -> None:
    run_plain(op)
    op.before = trees.leaves(op.receiver)


@handler("flax.nnx.Module.__call__")
def _layer(op: Op) -> Lineage | None:
    weights = [each for each in op.before if "float" in str(each.dtype)]
    if not weights:
        own = op.data(op.argument(0))
        return own and own.bare()
    lineage = arrays.network(op, weights, (tuple(op.args), dict(op.kwargs)))
    old = set(map(id, op.before))
    now = trees.leaves(op.receiver)
    _moved(op, [e for e in now if id(e) not in old and "float" in str(e.dtype)], op.result)
    return lineage


@before("flax.nnx.Optimizer.update")
def _before_update(op: Op) -> None:
    op.before = [*trees.lineages(trees.leaves(trees.given(op))), trees.choices(op)]


@handler("flax.nnx.Optimizer.update")
def _update(op: Op) -> None:
    lineage = gradients.combined([*op.before, learning(op.control)])
    _tag((op.receiver, tuple(op.args[:-1]), op.kwargs.get("model"), op.result), lineage)


@handler("flax.nnx.Optimizer", "flax.nnx.ModelAndOptimizer")
def _optimiser(op: Op) -> Lineage:
    return trees.choices(op)


@handler("flax.nnx.update")
def _restore(op: Op) -> None:
    """The model now holds the arrays of the state, and has to keep what picked that state."""
    chosen = merged(trees.choices(op).learned, op.control)
    for each in trees.leaves(op.args[0]) if chosen else ():
        put(each, (lookup(each) or Lineage()).plus(chosen))


@handler("flax.nnx.Metric.update")
def _measure(op: Op) -> None:
    found = [each for value, _ in op.arguments() if (each := op.data(value))]
    scores = [score for each in found for score in each.ancestry.scores]
    if predicted := next((each for each in found if each.ancestry.role and each.rows), None):
        truth = next((each for each in found if each.rows and not each.ancestry.role), None)
        scores.append(training.measured(op, type(op.receiver).__name__, predicted, truth, None))
        scores[-1].loose = True
    _tag(op.receiver, Lineage(Ancestry(scores=pooled([*op.before, *scores]))))


@before("flax.nnx.Metric.update")
def _before_measure(op: Op) -> None:
    found = trees.lineages(trees.leaves(op.receiver))
    op.before = list(dict.fromkeys(score for each in found for score in each.ancestry.scores))


@handler("flax.nnx.Metric.compute")
def _compute(op: Op) -> Lineage | None:
    _before_measure(op)
    # Its parts were given the same batches, so the latest score of each line stands for them all.
    scores = list({score.place: score for score in op.before}.values())
    for each in trees.leaves(op.result):
        put(each, Lineage(Ancestry(scores=tuple(RUN.ledger.compute(s.but()) for s in scores))))
    return None


handler("flax.nnx.Metric.reset", "flax.nnx.Module.*", "flax.Rngs.*")(lambda op: None)


def learned_in(op: Op, tree: Any) -> Lineage:
    return gradients.combined([*trees.lineages(trees.leaves(tree)), trees.choices(op)])


def _step_in(folder: Any, step: Any) -> str:
    return os.path.join(folder, f"step {'latest' if step is None else step}")


@handler("flax.save_checkpoint", "flax.save_checkpoint_multiprocess")
def _save(op: Op) -> None:
    learned = learned_in(op, op.argument("target")).learned
    for step in (op.argument("step"), None):
        gradients.save(op, _step_in(op.argument(0), step), learned)


@handler("flax.restore_checkpoint")
def _load(op: Op) -> None:
    # With no checkpoint in the folder, it hands back the state that it was given.
    if op.result is not op.argument("target"):
        lineage = gradients.load(op, _step_in(op.argument(0), op.argument("step")))
        _tag(op.result, lineage.plus(trees.choices(op).learned))


@handler("flax.to_bytes", "flax.msgpack_serialize")
def _to_bytes(op: Op) -> None:
    branches.keep(op.control)
    RUN.saved["flax", hash(op.result)] = learned_in(op, op.argument(0)).plus(op.control)


@handler("flax.from_bytes", "flax.msgpack_restore")
def _from_bytes(op: Op) -> None:
    op.read = None
    encoded = op.argument(int(op.name == "from_bytes"))
    known = RUN.saved.get(("flax", hash(encoded))) if type(encoded) is bytes else None
    _tag(op.result, known or gradients.load(op, None))
