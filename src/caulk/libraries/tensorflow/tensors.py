"""TensorFlow: tensors, variables, and the functions on them."""

from __future__ import annotations

import re
import sys
from collections.abc import Hashable
from typing import Any

from caulk.flow import unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data, register_kind
from caulk.flow.operation import Op, handler
from caulk.flow.table import lookup
from caulk.libraries import builtins
from caulk.libraries.shared import array_api, gradients, variables
from caulk.libraries.shared.handlers import nothing, register
from caulk.lineage.values import Lineage


class _Tensor(array_api.Immutable):
    views = transposes = ()

    def shape(self, value: Any) -> tuple[int, ...]:
        return tuple(value.shape.as_list()) if value.shape.rank else ()

    def content(self, value: Any) -> Any:
        return super().content(value.numpy())


class _Variable(_Tensor):
    def fingerprint(self, value: Any) -> Hashable:
        return hash(self.content(value).tobytes())


register_kind(_Tensor(), "tensorflow.EagerTensor")
register_kind(_Variable(), "tensorflow.BaseResourceVariable")

_AFFIXES = re.compile(r"^reduce_(?!logsumexp)|_v\d.*$")
_NUMPY_NAMES = {
    **dict.fromkeys(["constant", "convert_to_tensor", "cast", "identity", "numpy"], "asarray"),
    **dict.fromkeys(["stop_gradient", "value", "read_value", "ensure_shape"], "asarray"),
    "gather": "take",
    "boolean_mask": "take",
    "variance": "var",
    "range": "arange",
    "is_nan": "isnan",
    "rank": "ndim",
    "matvec": "matmul",
    "clip_by_value": "clip",
    # Their arguments are not numpy's.
    **{
        name: f"tf.{name}"
        for name in ["tile", "roll", "repeat", "pad", "unique", "bincount", "where"]
    },
}
_ROW_WISE = re.compile(r".*[._](nn|math|image|string|clip|check|linalg)_(ops|impl).*")
_ROW_BY_ROW = ("one_hot", "tf.pad", "tf.tile")


def leaves(value: Any) -> list[Any]:
    if is_data(value):
        return [value]
    found = sys.modules["tensorflow"].nest.flatten(value)
    return [
        each for each in found if is_data(each) or is_instance(each, "tensorflow.IndexedSlices")
    ]


@handler("tensorflow.python.ops.*", "tensorflow.python.framework.*")
@handler("tensorflow.EagerTensor.*", "tensorflow.BaseResourceVariable.*")
def _function(op: Op) -> Lineage | None:
    if not leaves(op.result) and not is_data(op.receiver):
        # Perhaps a piece of a graph that is being built.
        return unknown.call(op)
    name = _AFFIXES.sub("", op.name)
    op.name = "where" if name == "where" and len(op.args) > 1 else _NUMPY_NAMES.get(name, name)
    op.inputs = [e or lookup(variables.holder(v)) for v, e in zip(op.args, op.inputs, strict=True)]
    if op.name == "matmul" and (op.kwargs.get("transpose_a") or op.kwargs.get("transpose_b")):
        other = op.data(op.argument(1))
        if op.kwargs.get("transpose_a") or (other is not None and other.rows is not None):
            return unknown.call(op)
    if op.name == "random_shuffle":
        return array_api.shuffled(op, op.subject)
    module = str(getattr(op.function, "__module__", ""))
    row_wise = op.name in _ROW_BY_ROW or bool(_ROW_WISE.fullmatch(module))
    return array_api.call(op, leaves, row_wise=row_wise and "segment" not in op.name)


@handler("tensorflow.Variable")
def _variable(op: Op) -> Lineage | None:
    given = op.argument(0, op.kwargs.get("initial_value"))
    own = op.data(given)
    is_drawn = is_instance(given, "tensorflow.EagerTensor") and op.result.trainable
    if is_drawn and (own is None or not (own.rows or own.ancestry.scores or own.learned)):
        return gradients.untrained(op)
    return own


handler("tensorflow.BaseResourceVariable.assign*", "tensorflow.BaseResourceVariable.scatter_*")(
    variables.assigned
)
handler("tensorflow.print_v2", "tensorflow.python.summary.scalar")(builtins.show)
register(nothing, ("tensorflow.python.ops",), "assert_* function")
