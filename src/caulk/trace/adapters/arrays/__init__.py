"""Array operations, by what they do to rows. numpy, scipy.sparse and PyTorch share them."""

from caulk.trace.adapters._handlers import nothing, register
from caulk.trace.adapters.arrays.cells import converted, elementwise, missing, product, where
from caulk.trace.adapters.arrays.joining import concatenated, concatenation, stacking
from caulk.trace.adapters.arrays.kind import ArrayKind
from caulk.trace.adapters.arrays.layout import pieces, rearranged, reshaped, transposed
from caulk.trace.adapters.arrays.reductions import along, estimate, position, reduction, sorting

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
