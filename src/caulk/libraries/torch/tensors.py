"""PyTorch: tensors."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, copies, output, reducing, sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, register_kind, shape_of
from caulk.flow.operation import Handler, Op, handler
from caulk.flow.table import entry_for, is_empty, put
from caulk.libraries.shared import arrays, indexing
from caulk.libraries.shared.arrays import ArrayKind, register
from caulk.libraries.torch import training, weights
from caulk.libraries.torch.weights import is_readable
from caulk.lineage.values import Lineage


class _Tensor(ArrayKind):
    views = ("data", "real")

    def buffer(self, value: Any) -> Any:
        return value._base

    def fingerprint(self, value: Any) -> Hashable:
        # `tensor.data` and `tensor.numpy()` write without raising the count of changes.
        if (
            value.is_cpu
            and value.layout == sys.modules["torch"].strided
            and not value.requires_grad
        ):
            return arrays.checksum(self.content(value))
        return 0 if value.is_inference() else int(value._version)

    def is_discrete(self, value: Any) -> bool:
        return not value.is_floating_point()

    def is_sparse(self, value: Any) -> bool:
        return bool(value.layout != sys.modules["torch"].strided)

    def nonzero(self, value: Any) -> Any:
        return self.content(value.detach().to_sparse_coo().coalesce().indices())

    def held_by(self, owner: Any, value: Any) -> Lineage | None:
        return weights.looked_at(owner, value) if is_instance(value, "torch.Parameter") else None

    def number(self, value: Any) -> float | None:
        # To read a GPU's tensor is to wait for all its work, which only printing does anyway.
        return self.shown_number(value) if value.is_cpu else None

    def shown_number(self, value: Any) -> float | None:
        if value.numel() != 1 or value.is_complex() or not is_readable(value):
            return None
        return float(value.item())

    def positions(self, value: Any) -> Any:
        if value.is_cpu or value.is_inference() or (entry := entry_for(value)) is None:
            return self.content(value)
        if entry.slots is None or entry.slots[0] != value._version:
            entry.slots = value._version, self.content(value)
        return entry.slots[1]

    def getitem(self, op: Op) -> Lineage | None:
        key = op.args[1]
        keys = key if type(key) is tuple else (key,)
        if all(is_readable(each) for each in keys if is_a(each, type(op.args[0]))):
            return super().getitem(op)
        inputs = [lineage for _, lineage in op.gathered()]
        return sources.lost(op.result, inputs, op.site, "positions that could not be read")

    def content(self, value: Any) -> Any:
        value = value.detach().cpu().to_dense()
        return (value.float() if "bfloat" in str(value.dtype) else value).numpy()

    def getattr(self, op: Op) -> Lineage | None:
        tensor, name = op.args
        if is_empty(op.inputs[0]):
            op.inputs = [self.held_by(None, tensor) or op.inputs[0], None]
        is_weight = tensor.requires_grad or is_instance(tensor, "torch.Parameter")
        if name == "data" and is_weight and (entry := entry_for(op.result)):
            # To write into it is to change the parameter.
            entry.buffer = entry_for(tensor)
            training.handle(tensor)
        return training.gradient_of(tensor) if name == "grad" else super().getattr(op)

    def setattr(self, op: Op) -> None:
        if op.args[1] in ("data", "grad") and (lineage := op.inputs[2]):
            put(op.args[0], lineage)


register_kind(_Tensor(), "torch.Tensor")
_ALL = ("torch", "torch.Tensor")


def _each(function: Handler) -> Handler:
    """For calls that may return (values, indices)."""

    def handle(op: Op) -> Lineage | None:
        lineage = function(op)
        if lineage is None or not is_a(op.result, tuple):
            return lineage
        for member in op.result:
            put(member, lineage)
        return None

    return handle


def _reduction(op: Op) -> Lineage | None:
    """A penalty on the weights is no statistic, and its operand no new source of rows."""
    subject = op.subject
    if is_instance(subject, "torch.Tensor") and subject.requires_grad and not op.data(subject):
        return None
    return arrays.reduction(op)


def _extreme(op: Op) -> Lineage | None:
    return arrays.elementwise(op) if is_data(op.parameter(0, "other")) else arrays.reduction(op)


def _is_across_rows(op: Op, own: Lineage) -> bool:
    """As `normalize` and `softmax` are along the axis of the rows."""
    if op.name == "batch_norm":
        return bool(op.argument("training"))
    dim = op.argument("dim", op.parameter(0, "axis") if op.name.endswith("softmax") else None)
    rank = len(shape_of(op.subject))
    is_running = op.name.startswith("cum") or shape_of(op.result) != shape_of(op.subject)
    return type(dim) is int and rank > 0 and dim % rank == own.axis and not is_running


def _any_function(op: Op) -> Lineage | None:
    """Nearly all of PyTorch treats each row of a batch by itself."""
    if not is_data(op.result):
        return None if is_a(op.function, type) and not op.tracked else unknown.call(op)
    lineage = arrays.elementwise(op)
    if (
        lineage is not None
        and lineage.many_rows
        and not lineage.ancestry.role
        and _is_across_rows(op, lineage)
    ):
        lineage = lineage.plus(reducing.statistic(lineage, op.site, f"{op.name}()").learned)
    if lineage is not None and lineage.many_rows and shape_of(op.result) != shape_of(op.subject):
        return lineage.bare()
    return lineage


def _indexed(op: Op) -> Lineage | None:
    subject = op.subject
    rank = len(shape_of(subject))
    axis, key = op.parameter(0, "dim") % rank, op.parameter(1, "index")
    keys = [indexing.Key(indexing.EVERYTHING, None)] * rank
    keys[axis] = indexing.Key(indexing.as_index(key), op.data(key))
    return indexing.select(op, subject, op.lineage(subject), keys)


def _reordered(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    shape = shape_of(op.result)
    if own is None or own.rows is None or not own.many_rows:
        return own and own.bare()
    dims = op.parameter(op.name == "roll", "dims", default=0)
    moves = op.name in ("flip", "flipud", "roll") and own.axis in np.atleast_1d(dims) % len(shape)
    if not moves and len(rows := own.rows) in shape:
        return own.bare(axis=shape.index(len(rows)))
    count = len(own.rows)
    if op.name in ("repeat", "tile") and shape[0] % count == 0:
        positions = np.arange(shape[0]) % count
    elif (
        op.name == "repeat_interleave" and not own.axis and type(op.parameter(0, "repeats")) is int
    ):
        positions = np.arange(count).repeat(shape[0] // count)
    elif op.name.startswith("flip"):
        positions = np.arange(count)[::-1]
    else:
        return unknown.call(op)
    return own.but(rows=assembly.with_copies(own.rows.take(positions), op.site))


def _unfolded(op: Op) -> Lineage | None:
    own, (axis, width, step) = op.rows(op.receiver), op.args
    if own is None or own.rows is None or axis != own.axis:
        return own and own.bare()
    return indexing.windows(own, np.arange(width - 1, len(own.rows), step), width, op)


register(_any_function, _ALL, "*")
register(
    arrays.converted,
    _ALL,
    """tensor as_tensor asarray from_numpy Tensor *Tensor Variable to cpu cuda float double half
    long int bool byte bfloat16 type type_as detach clone contiguous numpy tolist item
    requires_grad_ pin_memory to_dense""",
)
register(
    arrays.nothing,
    _ALL,
    """*_like new_* zeros ones empty eye rand randn randint randperm arange linspace numel
    nelement dim ndimension is_* *seed* device no_grad set_* inference_mode allclose equal unique
    data_ptr clip_grad_* register_hook retain_grad""",
)
register(arrays.overwritten, ("torch.Tensor",), "copy_")
register(arrays.missing, _ALL, "isnan isinf isfinite")
register(arrays.reshaped, _ALL, "view view_as reshape reshape_as flatten ravel squeeze* unsqueeze*")
register(arrays.transposed, _ALL, "t transpose permute swapaxes swapdims moveaxis movedim")
register(
    _each(_reduction),
    _ALL,
    """sum mean std var median quantile nanmean nansum prod norm any all amax amin count_nonzero
    logsumexp mode std_mean""",
)
register(_each(_extreme), _ALL, "max min")
register(arrays.position, _ALL, "argmax argmin")
register(_each(arrays.sorting), _ALL, "sort argsort topk")
register(arrays.concatenation, ("torch",), "cat concat concatenate vstack hstack column_stack")
register(arrays.stacking, ("torch",), "stack")
register(arrays.pieces, _ALL, "split chunk tensor_split")
register(arrays.product, _ALL, "matmul mm mv dot spmm _sparse_mm")
register(arrays.diagonal, _ALL, "diag diagflat")
register(arrays.estimate, ("torch",), "cov corrcoef histc bincount lstsq")
register(arrays.where, _ALL, "where nonzero")
register(_indexed, _ALL, "index_select")
register(_reordered, _ALL, "flip flipud roll repeat tile repeat_interleave expand expand_as")
register(_unfolded, ("torch.Tensor",), "unfold")


@handler("torch.Tensor.size")
def _size(op: Op) -> Lineage | None:
    own = op.own
    return reducing.hand_written(own.counted, op.site) if own and own.counted else None


@handler("torch.pad_sequence")
def _padded(op: Op) -> Lineage | None:
    return op.data(op.argument(0))


@handler("torch.serialization.save")
def _save(op: Op) -> None:
    value = op.argument(0)
    output.show([(value, op.lineage(value))], op.site, plotted=True)
    copies.save(op, op.argument(1), value)


@handler("torch.serialization.load")
def _load(op: Op) -> Lineage | None:
    return copies.load(op, op.argument(0), op.result)
