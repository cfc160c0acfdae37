"""JAX: arrays, and the functions of `jax.numpy`, `jax.nn` and `jax.random`."""

from __future__ import annotations

from typing import Any

from caulk.flow import unknown
from caulk.flow.kinds import is_data, register_kind, shape_of
from caulk.flow.operation import Op, handler
from caulk.flow.table import lookup, put
from caulk.libraries.jax import trees
from caulk.libraries.shared import array_api, assigning, gradients, indexing
from caulk.lineage.values import Lineage

register_kind(array_api.Immutable(), "jaxlib.ArrayImpl", "jax.Tracer")

_ROW_WISE = ("nn", "lax", "image", "special", "scipy", "losses")
_NUMPY_NAMES = {"stop_gradient": "asarray", "bfloat16": "asarray", "block_until_ready": "asarray"}
_ON_TREES = ("map", "tree_map", "device_get", "device_put", "block_until_ready", "stop_gradient")


def function(op: Op, module: str) -> Lineage | None:
    """A function of JAX's, or of a library that is written in it."""
    parts = module.split(".")
    if op.name in _ON_TREES and "lax" not in parts[-1:] and not is_data(op.subject):
        return trees.leaf_by_leaf(op)
    if "random" in parts:
        is_drawn = op.name in ("permutation", "choice") and is_data(op.argument(1))
        return array_api.shuffled(op, op.argument(1)) if is_drawn else None
    if "stax" in parts and op.name in ("init_fun", "apply_fun"):
        return initialised(op) if op.name == "init_fun" else network(op, op.args[:1], op.args[1:])
    row_wise = any(part in _ROW_WISE for part in parts)
    if not (row_wise or "numpy" in parts or (op.name in _ON_TREES and is_data(op.result))):
        return trees.whole(op)
    op.name = "asarray" if op.name in _ON_TREES else _NUMPY_NAMES.get(op.name, op.name)
    return array_api.call(op, trees.leaves, row_wise=row_wise)


def initialised(op: Op) -> Lineage | None:
    """The example batch gives the parameters only their shapes."""
    lineage = gradients.untrained(op, trees.choices(op).learned)
    for each in trees.leaves(op.result):
        put(each, lineage)
    return None


def network(op: Op, parameters: Any, inputs: Any, learned: Lineage | None = None) -> Lineage | None:
    """A model's outputs for a batch, which each have a result for every row."""
    held, arrays = trees.leaves(parameters), trees.leaves(inputs)
    arrays = [each for each in arrays if shape_of(each) and not array_api.is_random_key(each)]
    found = [each for value in arrays if (each := op.lineage(value))]
    if arrays and not any(each.rows is not None for each in found):
        found.insert(0, op.rows(arrays[0]) or Lineage())
    found.sort(key=lambda each: each.rows is None)
    own = gradients.combined([*trees.lineages(held), trees.choices(op), learned or Lineage()])
    if not found or found[0].rows is None:
        return array_api.of_summaries(op, [own, *found], trees.leaves)
    lineage = gradients.predicted(op, found, own.learned, held[:1])
    if lineage.axis >= 0 and len(found[0].rows) != (*shape_of(arrays[0]), 0)[0]:
        lineage = lineage.but(axis=found[0].axis)
    for each in trees.leaves(op.result):
        put(each, lineage)
    return lineage if is_data(op.result) else None


@handler("jaxlib.ArrayImpl.*", "jax.Tracer.*")
def _method(op: Op) -> Lineage | None:
    name = op.site.name or op.name.lstrip("_")
    op.name = _NUMPY_NAMES.get(name, name)
    return array_api.call(op, trees.leaves, row_wise=False)


@handler("jax._IndexUpdateRef.*")
def _updated(op: Op) -> Lineage | None:
    """`array.at[key].set(value)` is a store into a copy."""
    array, key, value = op.receiver.array, op.receiver.index, op.argument(0)
    own, new = lookup(array), op.lineage(value)
    if op.name == "get" or not all(map(array_api.is_concrete, trees.leaves(key))):
        op.receiver, op.args, op.inputs = None, [array, key, value], [own, lookup(key), new]
        return unknown.call(op)
    op.receiver, op.args, op.inputs = None, [op.result, key, value], [own, lookup(key), new]
    op.kwargs, op.read = {}, None
    put(op.result, own or Lineage())
    keys = indexing.keys_by_axis(op, key, lookup(key), len(shape_of(array)))
    assigning.assign(op, op.result, own, keys, value, new)
    return None
