"""Array operations, by what they do to rows. numpy, scipy.sparse and PyTorch share them."""

from caulk.libraries.shared.arrays.cells import (
    converted,
    diagonal,
    elementwise,
    missing,
    overwritten,
    product,
    where,
)
from caulk.libraries.shared.arrays.joining import concatenated, concatenation, stacking
from caulk.libraries.shared.arrays.kind import ArrayKind, checksum
from caulk.libraries.shared.arrays.layout import pieces, rearranged, reshaped, transposed
from caulk.libraries.shared.arrays.reductions import along, estimate, position, reduction, sorting
from caulk.libraries.shared.handlers import nothing, register

__all__ = [
    "ArrayKind",
    "along",
    "checksum",
    "concatenated",
    "concatenation",
    "converted",
    "diagonal",
    "elementwise",
    "estimate",
    "missing",
    "nothing",
    "overwritten",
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
