"""Array operations, by what they do to rows. numpy, scipy.sparse and PyTorch share them."""

from caulk.tracer.adapters._handlers import nothing, register
from caulk.tracer.adapters.arrays.cells import converted, elementwise, missing, product, where
from caulk.tracer.adapters.arrays.joining import concatenated, concatenation, stacking
from caulk.tracer.adapters.arrays.kind import ArrayKind
from caulk.tracer.adapters.arrays.layout import pieces, rearranged, reshaped, transposed
from caulk.tracer.adapters.arrays.reductions import along, estimate, position, reduction, sorting

__all__ = [
    "ArrayKind",
    "along",
    "concatenated",
    "concatenation",
    "converted",
    "elementwise",
    "estimate",
    "missing",
    "nothing",
    "pieces",
    "position",
    "product",
    "rearranged",
    "reduction",
    "register",
    "reshaped",
    "sorting",
    "stacking",
    "transposed",
    "where",
]
