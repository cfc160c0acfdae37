"""A compiled function as a list of steps, and how its inputs flow through them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

Shape = tuple[int | None, ...]

# The names of JAX's primitives and of TensorFlow's operations, in lower case.
_FORM = re.compile(r"shapen?|size|rank|(zeros|ones)like|tensorlist(length|elementshape)")
_PRODUCT = re.compile(r"dot_general|conv_general.*|.*(matmul|conv\dd|einsum|cudnnrnn).*")
_SUM = re.compile(r"add|addv2|sub")
_PICK = re.compile(r".*gather.*|(dynamic_|strided)?slice|splitv?|(take|skip|filter|shard)dataset")
_REDUCTION = re.compile(r"reduce_.*|arg(max|min)|sum|mean|max|min|prod|any|all")
_NEGATION = re.compile(r"not|logicalnot|sub|eq|equal|neg|le|lessequal")

NO_INPUT = 1
"""Among the bits of inputs, the one that stands for something else."""


def bit(position: int) -> int:
    return 2 << position


def positions(bits: int) -> list[int]:
    found = []
    while bits := bits & ~NO_INPUT:
        found.append((lowest := bits & -bits).bit_length() - 2)
        bits ^= lowest
    return found


class _Step(NamedTuple):
    name: str
    operands: Sequence[int]
    shape: Shape
    is_gradient: bool


class Flow(NamedTuple):
    """Where a value comes from. Each whole number is a set of inputs, with a bit for each."""

    reads: int = 0
    rows: int = 0
    """Those whose rows it is computed from, other than through updated parameters."""
    trained: int = 0
    """Those whose rows have updated the parameters that it is, or is computed with."""
    picked_by: int = 0
    """The positions with which only some of the rows were taken."""
    across_rows: bool = False
    after_gradient: bool = False
    is_gradient: bool = False
    is_state: bool = False
    """It is an input without rows, or the next value of one."""


class Wiring(NamedTuple):
    outputs: Sequence[Flow]
    features: int = 0
    """The inputs whose rows go through a layer. The others are labels, weights or masks."""
    reductions: frozenset[int] = frozenset()
    """What each sum or mean over rows reads."""
    negated: int = 0
    """The inputs that may be turned into their opposites, as in `~mask`."""
    is_known: bool = True


class Graph:
    """Values are numbered in the order in which they are added."""

    def __init__(self) -> None:
        self.outputs: list[int] = []
        self.has_gradient = False
        self._steps: list[_Step] = []
        self._inputs: list[int] = []
        self._wirings: dict[tuple[int, ...], Wiring] = {}

    def input(self, shape: Shape) -> int:
        self._inputs.append(self.add("", (), shape))
        return self._inputs[-1]

    def add(self, name: str, operands: Sequence[int], shape: Shape, gradient: bool = False) -> int:
        self._steps.append(_Step(name.lower(), operands, shape, gradient))
        self.has_gradient |= gradient
        return len(self._steps) - 1

    def shape(self, value: int) -> Shape:
        return self._steps[value].shape

    def either(self, one: int, other: int) -> int:
        """The value after a branch, or after any number of passes of a loop."""
        return one if one == other else self.add("either", (one, other), self.shape(other))

    def wiring(self, counts: tuple[int, ...]) -> Wiring:
        """`counts` has the number of rows of each input, or 0."""
        if counts not in self._wirings:
            self._wirings[counts] = self._wired(counts)
        return self._wirings[counts]

    def _wired(self, counts: tuple[int, ...]) -> Wiring:
        sizes = {None, *filter(None, counts)}
        given = {
            value: Flow(bit(at), bit(at) if count else 0, is_state=not count)
            for at, (value, count) in enumerate(zip(self._inputs, counts, strict=True))
        }
        flows: list[Flow] = []
        features, negated, reductions = 0, 0, set()
        for value, step in enumerate(self._steps):
            if not step.operands or _FORM.fullmatch(step.name):
                flows.append(given.get(value) or Flow(after_gradient=step.is_gradient))
                continue
            operands = [(flows[each], self.shape(each)) for each in step.operands]
            flow = _joined(step, operands)
            if flow.rows and not flow.after_gradient:
                is_product, is_pick = _PRODUCT.fullmatch(step.name), _PICK.fullmatch(step.name)
                others = operands if is_product else operands[:1] if is_pick else ()
                if any(each.reads and not each.rows for each, _ in others):
                    features |= flow.rows
                if is_pick and _drops_rows(step, operands[:1], sizes):
                    by = operands[1][0].reads if "gather" in step.name else 0
                    flow = flow._replace(picked_by=flow.picked_by | (by or NO_INPUT))
                elif is_product or _REDUCTION.fullmatch(step.name):
                    if _drops_rows(step, operands, sizes) or not step.shape:
                        flow = flow._replace(across_rows=True)
                        reductions.add(flow.reads)
            if flow.reads.bit_count() == 1 and _NEGATION.fullmatch(step.name):
                negated |= 0 if flow.after_gradient else flow.reads
            flows.append(flow)
        outputs = [flows[each] for each in self.outputs]
        return Wiring(outputs, features, frozenset(reductions), negated)


def _drops_rows(
    step: _Step, operands: Sequence[tuple[Flow, Shape]], sizes: set[int | None]
) -> bool:
    before = {size for flow, shape in operands if flow.rows for size in shape} & sizes
    if step.name.endswith("dataset") or ("gather" in step.name and before and None in step.shape):
        # Of a size that is not known yet, as after `tf.boolean_mask`.
        return None not in before
    return bool(before) and before.isdisjoint(step.shape)


def _joined(step: _Step, operands: Sequence[tuple[Flow, Shape]]) -> Flow:
    reads = rows = trained = picked_by = 0
    across, gradient, is_like_state = False, step.is_gradient, False
    for flow, shape in operands:
        reads, rows, trained = reads | flow.reads, rows | flow.rows, trained | flow.trained
        picked_by, across = picked_by | flow.picked_by, across or flow.across_rows
        gradient = gradient or flow.after_gradient
        is_like_state = is_like_state or (flow.is_state and shape == step.shape)
    is_update = is_like_state and bool(_SUM.fullmatch(step.name))
    if is_update and gradient and not step.is_gradient:
        return Flow(reads, 0, trained | rows, picked_by, is_state=True)
    is_state = is_update or (is_like_state and all(f.is_state or not f.rows for f, _ in operands))
    return Flow(reads, rows, trained, picked_by, across, gradient, step.is_gradient, is_state)
