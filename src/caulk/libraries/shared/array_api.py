"""Arrays that follow numpy's names and never change in place: those of JAX and TensorFlow."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import algebra, assembly, matching, reducing, sources, unknown
from caulk.flow.calls import Callee, is_instance
from caulk.flow.kinds import SEQUENCES, is_data, is_number, kind_of, row_at, shape_of
from caulk.flow.operation import HANDLERS, Handler, Held, Op
from caulk.flow.table import is_empty, lookup, put
from caulk.libraries.shared import arrays, gradients, indexing
from caulk.libraries.shared.arrays.cells import operands
from caulk.lineage.influences import NOTHING
from caulk.lineage.rows import UNFILLED, Batches, Rows
from caulk.lineage.values import (
    DATA,
    ERROR,
    PREDICTION,
    ForwardPass,
    Lineage,
    Predictor,
)

_LOSS = re.compile(r".*(cross_entropy.*|_loss|_error|divergence.*)|log_cosh|cosine_.*|in_top_k")
_SHIFTS = ("add", "iadd", "sub", "isub", "subtract")
_MASKINGS = ("mul", "imul", "multiply", "where")


def is_concrete(value: Any) -> bool:
    """It has content, unlike a stand-in that JAX runs a function on, or a donated array."""
    if is_instance(value, "jaxlib.ArrayImpl"):
        return not value.is_deleted()
    return not is_instance(value, "jax.Tracer")


def is_random_key(value: Any) -> bool:
    return shape_of(value)[-1:] == (2,) and str(getattr(value, "dtype", "")) == "uint32"


def unbatched(lineage: Lineage) -> Lineage:
    """With all its rows, where it has only the last of each batch."""
    batches = lineage.detail
    if type(batches) is not Batches or lineage.rows is None or lineage.axis > 0:
        return lineage
    if lineage.rows is batches.last:
        return lineage.bare(rows=batches.rows)
    is_kept = np.isin(batches.last.ids, lineage.rows.ids)
    size = len(batches.rows) // len(batches.last)
    return lineage.bare(rows=batches.rows.take(np.repeat(is_kept, size)), axis=0)


class Immutable(arrays.ArrayKind):
    def fingerprint(self, value: Any) -> Hashable:
        return 0

    def is_discrete(self, value: Any) -> bool:
        return "float" not in str(value.dtype)

    def content(self, value: Any) -> Any:
        array = np.asarray(value)
        return array.astype(np.float32) if "bfloat" in str(array.dtype) else array

    def take(self, value: Any, positions: Any) -> Any:
        return self.content(value)[positions]

    def number(self, value: Any) -> float | None:
        if math.prod(value.shape) != 1 or not is_concrete(value):
            return None
        array = self.content(value)
        return float(array.item()) if array.dtype.kind in "biuf" else None

    def getitem(self, op: Op) -> Lineage | None:
        (value, key), own = op.args, op.inputs[0]
        keys = key if type(key) is tuple else (key,)
        if is_random_key(value):
            return None
        if not all(map(is_concrete, keys)):
            return _picked_unseen(op)
        lineage = super().getitem(op)
        if lineage and own and own.rows and not own.axis and len(shape_of(keys[0])) == 2:
            if lineage.rows and lineage.rows.windows:
                batches = own.rows.take(indexing.as_index(keys[0]).ravel(), op.site)
                lineage = lineage.but(detail=Batches(batches, lineage.rows))
        if lineage and type(key) is int:
            lineage = unbatched(lineage)
        return lineage and _through_model(op, lineage)

    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        return unbatched(row_at(lineage, position))

    def aligned(self, op: Op, lineage: Lineage) -> Lineage:
        return _through_model(op, lineage)


def _picked_unseen(op: Op) -> Lineage | None:
    """The positions are not known yet, as those of each row under `vmap`."""
    held = op.gathered()
    own = op.data(op.subject)
    if own is None or not own.many_rows or own.ancestry.role:
        lineage = algebra.combine("gather", held, op.result, op.site)
        return lineage and _through_model(op, lineage)
    return sources.lost(op.result, [e for _, e in held], op.site, "positions that are not known")


def _masked(op: Op, errors: Lineage) -> Lineage:
    """Errors that are multiplied by zero count for nothing."""
    assert errors.rows is not None
    values = op.args[:1] if op.name == "where" else op.args
    for value in values if op.name != "where" or is_number(op.args[-1]) else ():
        kind, own, shape = kind_of(value), op.lineage(value), shape_of(value)
        if kind and shape[:1] == (math.prod(shape),) == (len(errors.rows),) and is_concrete(value):
            weights = np.asarray(kind.content(value)).ravel()
            if not (own and own.ancestry.role) and weights.any() and not weights.all():
                ids = np.where(weights != 0, errors.rows.ids, UNFILLED)
                return errors.but(rows=Rows(ids, None, errors.rows.windows))
    return errors


def _through_model(op: Op, lineage: Lineage) -> Lineage:
    """What a result is, where some of the operands are parameters or gradients."""
    ancestry = lineage.ancestry
    if ancestry.scores:
        return lineage
    if lineage.rows is None:
        is_update = not ancestry.role and gradients.has_fit(lineage.learned)
        return gradients.combined([lineage]) if is_update else lineage
    if ancestry.role == ERROR:
        is_masking = op.name in _MASKINGS and lineage.many_rows and not lineage.axis
        return _masked(op, lineage) if is_masking else lineage
    if ancestry.role == DATA:
        if op.name in _SHIFTS or not any(each and reducing.has_fit(each) for each in op.inputs):
            return lineage
    elif gradients.passes_of(ancestry.predictor):
        return lineage
    predictor = (ancestry.predictor or Predictor(0))._replace(passes=(ForwardPass((), NOTHING),))
    return lineage.but(ancestry=ancestry._replace(role=PREDICTION, predictor=predictor))


def _taken(op: Op) -> Lineage | None:
    subject, key = op.subject, op.parameter(0, "indices", "mask")
    axis, rank = op.argument("axis") or 0, len(shape_of(subject))
    if not is_concrete(key) or op.kwargs.get("batch_dims"):
        return _picked_unseen(op)
    keys = [indexing.Key(indexing.EVERYTHING, None)] * rank
    keys[int(axis) % rank] = indexing.Key(indexing.as_index(key), op.data(key))
    return indexing.select(op, subject, op.lineage(subject), keys)


def _taken_along(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    if own is not None and own.ancestry.role:
        return algebra.combine("gather", operands(op), op.result, op.site)
    return unknown.call(op)


def shuffled(op: Op, source: Any) -> Lineage | None:
    """The result has rows of `source`, which are found by their content."""
    own = op.data(source)
    if own is None or own.rows is None or not own.many_rows:
        return None
    is_readable = is_concrete(op.result) and shape_of(op.result) and not own.axis
    found = matching.positions_by_content(source, op.result) if is_readable else None
    if found is None:
        return sources.lost(op.result, [own], op.site, f"{op.name}()")
    return own.but(rows=assembly.with_copies(own.rows.take(found, op.site), op.site))


_OWN: dict[str, Handler] = {"take": _taken, "take_along_axis": _taken_along}


def _errors(held: Sequence[Held]) -> Lineage | None:
    """A loss function's result for each row."""
    sides = [each for _, each in held if each is not None and each.rows is not None]
    predicted = next((each for each in sides if each.ancestry.role), None)
    if predicted is None:
        return None
    truth = next((each for each in sides if not each.ancestry.role), None)
    predictor = predicted.ancestry.predictor or Predictor(0)
    predictor = predictor._replace(truth=truth or predictor.truth)
    return predicted.bare(ancestry=predicted.ancestry._replace(role=ERROR, predictor=predictor))


def _is_across_rows(op: Op, own: Lineage) -> bool:
    axes = op.argument("axis", op.argument("axes", None if op.name == "l2_normalize" else ()))
    rank = max(len(shape_of(op.subject)), 1)
    axes = axes if type(axes) in SEQUENCES else [axes]
    return any(each is None or (is_number(each) and each % rank == own.axis) for each in axes)


def _row_by_row(op: Op, held: Sequence[Held], result: Any) -> Lineage | None:
    lineage = _errors(held) if _LOSS.fullmatch(op.name) else None
    lineage = lineage or algebra.combine(op.name, held, result, op.site)
    if lineage is None or not lineage.many_rows:
        return lineage
    if len(lineage.rows or ()) not in shape_of(result):
        return reducing.reduced(lineage, op.site, op.name, result)
    if not lineage.ancestry.role and _is_across_rows(op, lineage):
        lineage = lineage.plus(reducing.statistic(lineage, op.site, f"{op.name}()").learned)
    return lineage if shape_of(result) == shape_of(op.subject) else lineage.bare()


def _numpy_handler(name: str) -> Handler | None:
    if type(getattr(np, name, None)) is np.ufunc and name != "matmul":
        return arrays.elementwise
    found = HANDLERS.find(Callee(None, "numpy", name))
    return None if found in unknown.FALLBACKS else found


def call(op: Op, leaves: Callable[[Any], list[Any]], *, row_wise: bool) -> Lineage | None:
    """Any function or method, by numpy's name for it. `leaves` lists the arrays in a nest.

    `row_wise` says that one which numpy lacks treats each row by itself, as an activation does.
    """
    described = _OWN.get(op.name) or _numpy_handler(op.name)
    held = operands(op)
    has_rows = any(each and each.rows is not None for _, each in held)
    with_model = any(each and (each.ancestry.role or reducing.has_fit(each)) for _, each in held)
    if described and not (op.name in ("einsum", "tensordot") and has_rows and with_model):
        lineage = described(op)
        return lineage and _through_model(op, lineage)
    if not has_rows:
        return of_summaries(op, [each for _, each in held if each], leaves)
    if not (row_wise or with_model) or not (results := leaves(op.result)):
        return unknown.call(op)
    for result in results:
        if lineage := _row_by_row(op, held, result):
            put(result, _through_model(op, lineage))
    return None


def of_summaries(
    op: Op, found: Sequence[Lineage], leaves: Callable[[Any], list[Any]]
) -> Lineage | None:
    """A call that was given parameters, statistics or scores, and no rows."""
    if not found or op.result is None:
        return None
    lineage, results = gradients.combined(found), leaves(op.result)
    for each in results:
        if is_empty(lookup(each)):
            put(each, lineage)
    return None if results and not is_data(op.result) else lineage
