"""JAX: the graph of a call that has just run, read from JAX's own cache."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from caulk.flow.session import RUN
from caulk.libraries.shared.compiled import Graph

_INNER = ("jaxpr", "call_jaxpr", "fun_jaxpr")


class _NotCached(BaseException):
    """JAX would have to run the user's function again."""


def _refuse(frame: types.FrameType, event: str, _: object) -> None:
    code = frame.f_code
    if event == "call" and code.co_filename in RUN.files:
        # Pytrees are taken apart, compared and put together by methods of the user's.
        is_special = code.co_name.endswith("__") and code.co_name != "__call__"
        if not (is_special or "flatten" in code.co_name):
            raise _NotCached


class _Reader:
    def __init__(self) -> None:
        self.graph = Graph()
        self.constants: list[Any] = []
        self._numbers: dict[int, int] = {}

    def _constant(self, value: Any) -> int:
        if not (shape := tuple(getattr(value, "shape", ()))):
            return self.graph.add("", (), ())
        if id(value) not in self._numbers:
            self._numbers[id(value)] = self.graph.input(shape)
            self.constants.append(value)
        return self._numbers[id(value)]

    def read(self, closed: Any, operands: Sequence[int], is_gradient: bool = False) -> list[int]:
        jaxpr = getattr(closed, "jaxpr", closed)
        known = dict(zip(jaxpr.invars, operands, strict=True))
        constants = map(self._constant, getattr(closed, "consts", ()))
        known.update(zip(jaxpr.constvars, constants, strict=True))

        def number(variable: Any) -> int:
            return self._constant(variable.val) if hasattr(variable, "val") else known[variable]

        for step in jaxpr.eqns:
            gradient = is_gradient or "transpose(" in str(step.source_info.name_stack)
            results = self._step(step, [*map(number, step.invars)], gradient)
            known.update(zip(step.outvars, results, strict=True))
        return [*map(number, jaxpr.outvars)]

    def _step(self, step: Any, operands: list[int], gradient: bool) -> list[int]:
        name, options = step.primitive.name, step.params
        shapes = [tuple(getattr(each.aval, "shape", ())) for each in step.outvars]
        if name == "scan":
            first, count = options["num_consts"], options["num_carry"]
            return self._loop(options["jaxpr"], operands, first, count, gradient)
        if name == "while":
            test, first = options["cond_nconsts"], options["body_nconsts"]
            found = self._loop(options["body_jaxpr"], operands[test:], first, len(shapes), gradient)
            [going] = self.read(options["cond_jaxpr"], operands[:test] + found)
            return [self.graph.either(going, each) for each in found]
        if name == "cond":
            arms = [self.read(each, operands[1:], gradient) for each in options["branches"]]
            return [
                self.graph.add(name, (operands[0], *each), shape)
                for shape, *each in zip(shapes, *arms, strict=True)
            ]
        inner = next((options[key] for key in _INNER if key in options), None)
        if inner is not None and len(inner.invars) == len(operands):
            return self.read(inner, operands, gradient)
        return [self.graph.add(name, operands, shape, gradient) for shape in shapes]

    def _loop(
        self, body: Any, operands: list[int], first: int, count: int, gradient: bool
    ) -> list[int]:
        """The second pass shows what one pass takes over from the last."""
        carried = slice(first, first + count)
        operands[carried] = map(
            self.graph.either, operands[carried], self.read(body, operands, gradient)
        )
        return self.read(body, operands, gradient)


def graph_of(run: Callable[..., Any], arrays: Sequence[Any]) -> tuple[Graph | None, list[Any]]:
    """The graph of `run(*arrays)` and its constants, unless the user's code would run again."""
    jax, reader = sys.modules["jax"], _Reader()
    if sys.getprofile() is not None:
        return None, []
    try:
        sys.setprofile(_refuse)
        try:
            closed = jax.make_jaxpr(run)(*arrays)
        finally:
            sys.setprofile(None)
        inputs = [reader.graph.input(tuple(each.shape)) for each in arrays]
        reader.graph.outputs = reader.read(closed, inputs)
    except (_NotCached, Exception):
        return None, []
    return reader.graph, reader.constants
