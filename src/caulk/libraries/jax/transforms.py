"""JAX: `jit`, `grad`, `vmap`, `scan` and the other ways to run a function of the user's.

`grad` and `vmap` run it at every call, so it is traced like any code. The rest are read from
their graphs.
"""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.flow import reach, reducing
from caulk.flow.calls import Callee, is_instance
from caulk.flow.kinds import is_data, is_number, is_users_class, shape_of
from caulk.flow.operation import WRAPPERS, Op, before, handler
from caulk.flow.table import entry_for, is_empty, lookup, put
from caulk.libraries.jax import arrays, trees
from caulk.libraries.jax.graphs import graph_of
from caulk.libraries.shared import array_api, compiled, gradients
from caulk.lineage.decisions import decided
from caulk.lineage.influences import merged
from caulk.lineage.values import ONE_ROW, Lineage

_OURS = ("jax", "flax", "optax")
_LOOPS = ("scan", "fori_loop", "while_loop", "cond", "switch", "map")
_WRAPPED_BY = {"grad_f": "grad", "value_and_grad_f": "value_and_grad", "vmap_f": "vmap"}
_WRAPPED_BY |= {"grad_wrapper": "grad", "vmap_wrapper": "vmap", "fun_remat": "remat"}
_MOST_GRAPHS = 64


def _cells(function: Any) -> dict[str, Any]:
    names, cells = function.__code__.co_freevars, function.__closure__ or ()
    return {name: cell.cell_contents for name, cell in zip(names, cells, strict=True)}


def _unwrapped(function: Any) -> tuple[list[str], Any]:
    """The transformations that were applied, outermost first, and what they were applied to."""
    found = []
    while type(function) is types.FunctionType and "__wrapped__" in vars(function):
        if str(function.__globals__.get("__name__")).partition(".")[0] not in _OURS:
            break
        inner = [each for each in _cells(function).values() if type(each) is types.FunctionType]
        made = next((each for each in inner if each.__code__.co_name in _WRAPPED_BY), None)
        if made is None:
            break
        cells = _cells(made)
        name = _WRAPPED_BY[made.__code__.co_name]
        found.append("value_and_grad" if cells.get("return_value") else name)
        wrapped = vars(function)["__wrapped__"]
        function = cells.get("f") if made is wrapped else wrapped
    return found, function


def _is_users(function: Any) -> bool:
    while type(function) in (functools.partial, types.MethodType):
        function = function.func if type(function) is functools.partial else function.__func__
    return reach.is_users_function(function) or is_users_class(type(function))


def _module_of(function: Any) -> str:
    return str(getattr(function, "__module__", ""))


WRAPPERS.register("jax.*", "flax.*", "jaxlib.PjitFunction.__call__")(Callee(None, "jax", "wrapper"))
_CALLS = (
    "jax.*",
    "jaxlib.PjitFunction.__call__",
    "jax.:custom_jvp.__call__",
    "jax.:custom_vjp.__call__",
)


@before(*_CALLS)
def prepare(op: Op) -> None:
    function = op.function.__func__ if type(op.function) is types.MethodType else op.function
    if op.receiver is op.function:
        op.receiver = op.own = None
    op.name = str(getattr(function, "__name__", op.name))
    applied, inner = _unwrapped(function)
    module = _module_of(function)
    if applied and _is_users(inner):
        op.finish = _Traced(op, applied).finish
    elif (
        applied
        or module.partition(".")[0] not in _OURS
        or ("control_flow" in module and op.name in _LOOPS)
        or (is_instance(function, "jaxlib.PjitFunction") and not module.startswith("jax."))
    ):
        op.finish = _Compiled(op).finish


@handler(*_CALLS)
def finish(op: Op) -> Lineage | None:
    if callable(op.result) and not trees.lineages(trees.leaves(trees.given(op))):
        return trees.choices(op)
    return arrays.function(op, _module_of(op.function))


def _is_array(value: Any) -> bool:
    return is_data(value) or is_instance(value, "jax.PRNGKeyArray")


class _Known(NamedTuple):
    graph: compiled.Graph | None
    constants: compiled.Constants


class _Graphs:
    """Those of one function, by the form of its arguments and then by their plain values."""

    def __init__(self) -> None:
        self.by_form: dict[object, dict[object, _Known]] = {}


class _Compiled:
    def __init__(self, op: Op) -> None:
        self._tree_util = sys.modules["jax"].tree_util
        self._flat, self._tree = self._tree_util.tree_flatten(trees.given(op))
        self._is_new = False
        # The models of `flax.nnx` are changed in place.
        self._changes = any(map(_is_mutable, (op.receiver, *op.args, *op.kwargs.values())))
        op.quiet = self._compiling

    def _compiling(self, name: str) -> bool:
        self._is_new = self._is_new or "flatten" not in name
        return True

    def _outputs(self, given: Any, result: Any) -> list[Any]:
        found = self._tree_util.tree_leaves((result, given if self._changes else None))
        return [each for each in found if _is_array(each)]

    def _read(self, op: Op) -> _Known:
        def run(*stand_ins: Any) -> list[Any]:
            waiting = iter(stand_ins)
            flat = [next(waiting) if _is_array(each) else each for each in self._flat]
            given = receiver, args, kwargs = self._tree.unflatten(flat)
            function = op.function if receiver is None else op.function.__func__
            first = () if receiver is None else (receiver,)
            return self._outputs(given, function(*first, *args, **kwargs))

        graph, constants = graph_of(run, [each for each in self._flat if _is_array(each)])
        others = [each for each in self._flat if callable(each) or is_users_class(type(each))]
        named = compiled.Constants.named_by(op, op.function, *others)
        given = set(map(id, self._flat))
        named = [pair for pair in named if not (is_data(pair[0]) and id(pair[0]) in given)]
        if graph is None:
            constants = [value for value, _ in named if is_data(value)]
        return _Known(graph, compiled.Constants(op, named, constants))

    def _known(self, op: Op) -> _Known:
        function = op.function.__func__ if op.receiver is not None else op.function
        entry = entry_for(function, always=True)
        assert entry is not None
        entry.slots = entry.slots if type(entry.slots) is _Graphs else _Graphs()
        form = tuple(
            each.shape if _is_array(each) else each if type(each) in (bool, str) else type(each)
            for each in self._flat
        )
        plain = tuple(e if is_number(e) else id(e) for e in self._flat if not _is_array(e))
        graphs = entry.slots.by_form.setdefault((self._tree, form), {})
        if self._is_new or not graphs:
            graphs[plain] = self._read(op)
            if len(graphs) > _MOST_GRAPHS:
                del graphs[next(iter(graphs))]
        known: _Known = graphs.get(plain) or next(reversed(graphs.values()))
        return known

    def finish(self, op: Op) -> Lineage | None:
        graph, constants = self._known(op)
        held = [(each, lookup(each)) for each in self._flat if _is_array(each)]
        held += constants.held()
        outputs = self._outputs(trees.given(op), op.result)
        if graph is not None and len(graph.outputs) != len(outputs):
            graph = None
        settings = merged(trees.choices(op).learned, constants.learned)
        found = compiled.follow(op, graph, held, outputs, settings)
        given = set(map(id, self._flat))
        for output, lineage in zip(outputs, found, strict=True):
            if lineage is not None and id(output) not in given:
                put(output, lineage)
        return None


def _is_mutable(value: Any) -> bool:
    return is_instance(value, "flax.Pytree", "flax.Object", "flax.Variable")


def _behind(stand_in: Any) -> tuple[Any, bool]:
    """The array that JAX runs the function for, and whether one row of it at a time."""
    is_mapped = False
    while not array_api.is_concrete(stand_in):
        is_batch = is_instance(stand_in, "jax.BatchTracer")
        if not (is_batch or hasattr(type(stand_in), "primal")):
            break
        stand_in, is_mapped = stand_in.val if is_batch else stand_in.primal, is_mapped or is_batch
    return stand_in, is_mapped


class _Traced:
    """A call through `grad` or `vmap`. Under `vmap`, all the rows pass for one."""

    def __init__(self, op: Op, applied: Sequence[str]) -> None:
        self._op, self._applied = op, applied
        self._given = trees.leaves(trees.given(op))
        self._has_gradient = any(name.endswith("grad") for name in applied)
        self._choices = trees.choices(op).learned
        self._own = gradients.combined(
            each for each in trees.lineages(self._given) if each.rows is None
        )
        self._data: list[tuple[Any, Lineage]] = []
        op.callback = self._enter

    def _enter(self, argument: Any) -> None:
        for stand_in in trees.leaves(argument):
            if array_api.is_concrete(stand_in) or not is_empty(lookup(stand_in)):
                continue
            array, is_mapped = _behind(stand_in)
            if is_empty(lookup(array)) and array_api.is_concrete(array):
                array = compiled.identified(array, self._given)
            lineage = lookup(array)
            if is_mapped and is_empty(lineage) and not array_api.is_random_key(array):
                lineage = self._op.rows(array, self._data[0][1] if self._data else None)
            if lineage is not None and lineage.rows is not None:
                self._data.append((array, lineage))
                if is_mapped and not lineage.axis and shape_of(array)[1:] == shape_of(stand_in):
                    lineage = lineage.but(axis=ONE_ROW)
            elif self._has_gradient and not (lineage and gradients.has_fit(lineage.learned)):
                lineage = gradients.untrained(self._op, lineage.learned if lineage else {})
            if lineage := decided(lineage, self._choices):
                put(stand_in, lineage)

    def finish(self, op: Op) -> Lineage | None:
        op.read = None
        value, lineage = op.returns[-1] if op.returns else (None, None)
        returned = [lineage if each is value else lookup(each) for each in trees.leaves(value)]
        results = trees.leaves(op.result)
        if self._has_gradient:
            loss = returned[0] if returned else None
            own = merged(self._own.learned, self._choices)
            gradient = gradients.gradient(op, loss, own)
            if "value_and_grad" in self._applied:
                returned += [gradient] * (len(results) - len(returned))
            else:
                returned[:1] = [gradient] * (len(results) - len(returned[1:]))
            for at, result in enumerate(results):
                for array, data in self._data if returned[at] is gradient else ():
                    if shape_of(array) == shape_of(result) and "vmap" not in self._applied:
                        # With respect to the rows themselves, as for an adversarial example.
                        returned[at] = data.bare().plus(own)
        elif len(returned) != len(results):
            raise ValueError("the function's result was not seen")
        for result, each in zip(results, returned, strict=False):
            if each is not None:
                put(result, self._mapped(result, each))
        self._keep_changed(op)
        return None

    def _mapped(self, result: Any, lineage: Lineage) -> Lineage:
        if lineage.rows is None or "vmap" not in self._applied:
            return lineage
        shape, count = shape_of(result), len(lineage.rows)
        if count in shape:
            return lineage.but(axis=shape.index(count))
        return (
            lineage
            if count == 1
            else reducing.reduced(lineage.but(axis=0), self._op.site, "vmap", result)
        )

    def _keep_changed(self, op: Op) -> None:
        """`flax.nnx` writes its copy of a model back."""
        if any(map(_is_mutable, op.args)):
            for old, new in zip(self._given, trees.leaves(trees.given(op)), strict=False):
                if new is not old and (lineage := lookup(old)):
                    put(new, lineage)
