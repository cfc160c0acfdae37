"""TensorFlow: the graph of a concrete function, with its variables as inputs and outputs."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

from caulk.libraries.shared.compiled import Graph
from caulk.libraries.shared.compiled.graphs import Shape

_UPDATE = re.compile(r"Assign(Add|Sub)VariableOp|Resource(Sparse)?Apply.*|ResourceScatter.*")
_GRADIENT = re.compile(r"(^|/)(gradient_tape|gradients(_\d+)?)/")


def _shape(tensor: Any) -> Shape:
    return (None,) if tensor.shape.rank is None else tuple(tensor.shape.as_list())


class Reader:
    """The graph's inputs are those of `function`, then its constants that are arrays.

    Its outputs are those of `function`, then the new value of each input in `written`.
    """

    def __init__(self, function: Any, shapes: Sequence[Shape | None]) -> None:
        self.graph = Graph()
        self.constants: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._current: dict[int, int] = {}
        """For each variable that has been written, its value at this point."""
        inputs = [
            self.graph.input(_shape(tensor) if shape is None else shape)
            for tensor, shape in zip(function.graph.inputs, shapes, strict=True)
        ]
        outputs = [*map(self._value, self._read(function.graph, inputs, False))]
        self.written = [at for at, each in enumerate(inputs) if each in self._current]
        self.graph.outputs = outputs + [self._current[inputs[at]] for at in self.written]

    def _value(self, number: int) -> int:
        return self._current.get(number, number)

    def _read(self, graph: Any, operands: Sequence[int], is_gradient: bool) -> list[int]:
        known = dict(zip(map(id, graph.inputs), operands, strict=True))
        for step in graph.get_operations():
            if not (step.outputs and id(step.outputs[0]) in known):
                gradient = is_gradient or bool(_GRADIENT.search(step.name))
                results = self._step(step, [known[id(each)] for each in step.inputs], gradient)
                known.update(zip(map(id, step.outputs), results, strict=False))
        return [known[id(each)] for each in graph.outputs]

    def _call(self, step: Any, name: Any, operands: Sequence[int], gradient: bool) -> list[int]:
        function = step.get_attr(name) if type(name) is str else name
        return self._read(step.graph._get_function(function.name).graph, operands, gradient)

    def _constant(self, tensor: Any) -> int:
        if not (shape := _shape(tensor)) or (shape[0] or 0) < 2 or tensor.dtype.name == "string":
            return self.graph.add("", (), shape)
        if id(tensor) not in self._numbers:
            self._numbers[id(tensor)] = self.graph.input(shape)
            self.constants.append(sys.modules["tensorflow"].get_static_value(tensor))
        return self._numbers[id(tensor)]

    def _step(self, step: Any, operands: list[int], gradient: bool) -> list[int]:
        kind, graph = step.type.removeprefix("Stateless").removeprefix("Stateful"), self.graph
        if kind == "Const":
            return [self._constant(step.outputs[0])]
        if kind in ("Identity", "IdentityN"):
            return operands
        if kind == "PartitionedCall":
            return self._call(step, "f", operands, gradient)
        if kind == "While":
            # The second pass shows what one pass takes over from the last.
            first = self._call(step, "body", operands, gradient)
            return self._call(step, "body", [*map(graph.either, operands, first)], gradient)
        if kind in ("If", "Case"):
            arms = ["then_branch", "else_branch"] if kind == "If" else step.get_attr("branches")
            return self._branches(step, arms, operands, gradient)
        if kind in ("ScanDataset", "ReduceDataset"):
            return self._over_data_set(step, operands, gradient)
        values = [*map(self._value, operands)]
        if kind == "ReadVariableOp":
            return values
        if kind == "AssignVariableOp":
            self._current[operands[0]] = values[1]
        elif kind == "MakeIterator":
            self._current[operands[1]] = values[0]
        elif _UPDATE.fullmatch(kind):
            for tensor, each in zip(step.inputs, operands, strict=True):
                if tensor.dtype.name == "resource":
                    self._current[each] = graph.add("add", values, graph.shape(each))
        return [graph.add(kind, values, _shape(each), gradient) for each in step.outputs]

    def _branches(
        self, step: Any, arms: Sequence[Any], operands: list[int], gradient: bool
    ) -> list[int]:
        before, after = self._current, dict(self._current)
        results: list[int] = []
        for arm in arms:
            self._current = dict(before)
            found = self._call(step, arm, operands[1:], gradient)
            results = [*map(self.graph.either, results or found, found)]
            for variable, value in self._current.items():
                after[variable] = self.graph.either(after.get(variable, variable), value)
        self._current = after
        return [self.graph.either(operands[0], each) for each in results]

    def _over_data_set(self, step: Any, operands: list[int], gradient: bool) -> list[int]:
        """A `for` loop over a data set. Its body takes the state, an element, and the rest."""
        count = len(step.get_attr("Tstate"))
        source, state, rest = operands[0], operands[1 : count + 1], operands[count + 1 :]
        body = step.graph._get_function(step.get_attr("f").name).graph
        shapes = map(_shape, body.inputs[count : len(body.inputs) - len(rest)])
        element = [self.graph.add("next", [source], shape) for shape in shapes]
        found: list[int] = []
        for _ in range(2):
            found = self._read(body, [*state, *element, *rest], gradient)
            state = [*map(self.graph.either, state, found)]
        return state if step.type == "ReduceDataset" else [self.graph.add("all", found, ())]
