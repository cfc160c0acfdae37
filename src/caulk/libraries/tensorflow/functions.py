"""TensorFlow: `tf.function`."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from caulk.flow import operators, sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data, shape_of, state_of
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared import compiled, variables
from caulk.libraries.shared.handlers import nothing, run_plain
from caulk.libraries.tensorflow.graphs import Reader
from caulk.libraries.tensorflow.streams import lineage_of
from caulk.lineage.influences import merged
from caulk.lineage.values import Lineage

_CALLS = (
    "tensorflow.Function.__call__",
    "tensorflow.ConcreteFunction.__call__",
    "tensorflow.Module.__call__",
)
_known: weakref.WeakKeyDictionary[Any, Known] = weakref.WeakKeyDictionary()


def _handle(value: Any) -> Any:
    """The tensor that stands for a variable, a data set or an iterator in a graph."""
    state = state_of(value)
    names = ("_handle", "_variant_tensor_attr", "_iterator_resource")
    return next((state[name] for name in names if name in state), None)


def _owner(tensor: Any, candidates: Sequence[Any]) -> Any:
    if is_instance(tensor, "tensorflow.Variable"):
        return tensor
    if tensor.dtype.name not in ("resource", "variant"):
        return compiled.identified(tensor, candidates)
    return next((each for each in candidates if _handle(each) is tensor), None)


def _held(value: Any) -> Held:
    is_stream = is_instance(value, "tensorflow.DatasetV2", "tensorflow.OwnedIterator")
    return value, lineage_of(value) if is_stream else lookup(value)


class Known:
    """A concrete function's graph, and what it has captured."""

    def __init__(self, op: Op, function: Any, given: Sequence[Any], code: Any) -> None:
        named = compiled.Constants.named_by(op, code)
        arguments = set(map(id, given))
        named = [pair for pair in named if id(pair[0]) not in arguments]
        candidates = [*function.graph.variables, *(value for value, _ in named)]
        captured = [_owner(each, candidates) for each in function.captured_inputs]
        shapes = [shape_of(each) if is_data(each) else None for each in (*given, *captured)]
        if any(None in each.shape for each in function.graph.inputs if each.shape.rank):
            shapes[: len(given)] = [None] * len(given)
        self.reader = Reader(function, shapes)
        self._captured = [each if each is None else weakref.ref(each) for each in captured]
        used = set(map(id, captured))
        named = [pair for pair in named if id(pair[0]) not in used and pair[0] is not op.receiver]
        self.constants = compiled.Constants(op, named, self.reader.constants)
        self.reader.constants.clear()
        tensors = zip(captured, function.captured_inputs, strict=True)
        if any(each is None and tensor.dtype.name == "variant" for each, tensor in tensors):
            lost = sources.unknown_step(op.site, "a data set whose rows could not be followed")
            self.constants.learned = merged(self.constants.learned, lost)

    def captured(self) -> list[Held]:
        return [*(_held(each and each()) for each in self._captured), *self.constants.held()]


def _noting(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def _call_flat(self: Any, tensor_inputs: Any, *args: Any, **kwargs: Any) -> Any:
        stack = RUN.thread.stack
        if stack and stack[-1].finish is _called and sys.modules["tensorflow"].executing_eagerly():
            stack[-1].before = self, tensor_inputs
        return original(self, tensor_inputs, *args, **kwargs)

    return _call_flat


@before(*_CALLS)
def _before(op: Op) -> None:
    """Only TensorFlow knows which of a function's graphs it picks, so that is noted."""
    module = sys.modules["tensorflow.python.eager.polymorphic_function.concrete_function"]
    owner = module.ConcreteFunction
    if not hasattr(owner._call_flat, "__wrapped__"):
        RUN.undo.append(functools.partial(setattr, owner, "_call_flat", owner._call_flat))
        owner._call_flat = _noting(owner._call_flat)
    if not sys.modules["tensorflow"].config.functions_run_eagerly():
        run_plain(op)


@handler(*_CALLS)
def _called(op: Op) -> Lineage | None:
    tf = sys.modules["tensorflow"]
    op.name = str(state_of(op.receiver).get("_name", "tf.function"))
    if op.before is None:
        is_users, lineage = operators.returned(op)
        return lineage if is_users or op.entered else unknown.call(op)
    (function, tensors), settings = op.before, compiled.choices_in(op.arguments())
    arguments = tf.nest.flatten((tuple(op.args), dict(op.kwargs)))
    given = [_owner(each, [*map(variables.holder, arguments)]) for each in tensors]
    if function not in _known:
        _known[function] = Known(op, function, given, op.receiver)
    known = _known[function]
    held = [*map(_held, given), *known.captured()]
    results = [*filter(is_data, tf.nest.flatten(op.result, expand_composites=True))]
    results = [each for each in results if not is_instance(each, "tensorflow.Variable")]
    outputs = results + [held[at][0] for at in known.reader.written]
    graph = known.reader.graph if len(outputs) == len(known.reader.graph.outputs) else None
    settings = merged(settings, known.constants.learned)
    for output, lineage in zip(
        outputs, compiled.follow(op, graph, held, outputs, settings), strict=True
    ):
        if output is not None and (lineage or is_instance(output, "tensorflow.Variable")):
            put(output, lineage or Lineage())
    return None


handler("tensorflow.python.eager.polymorphic_function.function")(nothing)
before("tensorflow.Function.get_concrete_function", "tensorflow.python.saved_model.save")(run_plain)
