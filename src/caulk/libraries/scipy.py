"""scipy: sparse matrices, and the functions that scripts apply to whole columns."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from caulk.flow import choices, copies, reducing, unknown
from caulk.flow.kinds import register_kind, shape_of
from caulk.flow.operation import Op, handler
from caulk.flow.table import put
from caulk.libraries.shared import arrays
from caulk.libraries.shared.arrays import ArrayKind
from caulk.libraries.shared.handlers import (
    loaded,
    nothing,
    register,
)
from caulk.lineage.decisions import decided
from caulk.lineage.influences import merge_all
from caulk.lineage.values import Ancestry, Lineage, blend


class _Sparse(ArrayKind):
    views = ("A",)

    def fingerprint(self, value: Any) -> Hashable:
        return arrays.checksum((value if value.format in ("csr", "csc") else value.tocoo()).data)

    def is_sparse(self, value: Any) -> bool:
        return True

    def take(self, value: Any, positions: Any) -> Any:
        return value.tocsr()[positions]


_METHODS = ("scipy.:_spbase", "scipy.:spmatrix")
register_kind(_Sparse(), *_METHODS)

register(arrays.converted, _METHODS, "to* astype copy asformat asfptype")
register(arrays.elementwise, _METHODS, "multiply power maximum minimum log1p sqrt sign expm1")
register(arrays.reduction, _METHODS, "sum mean max min getnnz count_nonzero")
register(arrays.position, _METHODS, "argmax argmin")
register(arrays.transposed, _METHODS, "transpose")
register(arrays.reshaped, _METHODS, "reshape")
register(arrays.product, _METHODS, "dot")
register(arrays.where, _METHODS, "nonzero")
register(nothing, _METHODS, "sort_indices eliminate_zeros sum_duplicates get_shape")
register(arrays.concatenation, ("scipy.sparse",), "hstack vstack")
register(arrays.converted, ("scipy.sparse",), "*_matrix *_array")
register(arrays.diagonal, ("scipy.sparse",), "diags diags_array")
register(nothing, ("scipy.sparse",), "issparse isspmatrix*")
register(arrays.elementwise, ("scipy.special",), "*")
register(arrays.along, ("scipy.special",), "softmax log_softmax")
register(arrays.along, ("scipy.signal", "scipy.ndimage", "scipy.fft"), "*")
register(arrays.reduction, ("scipy.stats",), "skew kurtosis iqr sem gmean hmean trim_mean entropy")
register(arrays.reduction, ("scipy.special", "scipy.linalg"), "logsumexp norm")
register(arrays.estimate, ("scipy.stats",), "pearsonr spearmanr kendalltau linregress mode *test*")
register(arrays.estimate, ("scipy.stats",), "f_oneway chi2_contingency boxcox_normmax shapiro")
register(arrays.estimate, ("scipy.linalg", "scipy.optimize"), "lstsq nnls curve_fit")


@handler(
    *(f"scipy.stats.{name}" for name in ("zscore", "boxcox", "yeojohnson", "rankdata", "winsorize"))
)
def _standardised(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    own = own if own and own.over and reducing.is_from_a_model(own) else op.rows(op.subject)
    if own is None:
        return None
    fixed = op.name in ("boxcox", "yeojohnson") and op.parameter(0, "lmbda") is not None
    axis = op.argument("axis", 0 if op.name == "zscore" else None)
    across = axis is None or axis % len(shape_of(op.subject)) == own.axis
    across = across and not fixed and not (own.ancestry.role or reducing.is_from_a_model(own))
    learned = reducing.statistic(own, op.site, f"{op.name}()").learned if across else {}
    lineage = own.plus(
        merge_all([learned, *(e.learned for _, e in op.gathered() if e.rows is None)])
    )
    if type(op.result) is tuple:
        put(op.result[0], lineage)
        return Lineage(parts=[lineage, Lineage(Ancestry(learned))])
    return lineage


def _of_distribution(op: Op) -> Lineage | None:
    """A frozen distribution holds its parameters, which may be statistics."""
    return decided(arrays.elementwise(op), op.own.learned if op.own else {})


register(_of_distribution, ("scipy.:rv_generic", "scipy.:rv_frozen"), "*pdf *pmf *cdf ppf *sf")


@handler("scipy.spatial.distance.cdist")
def _distances(op: Op) -> Lineage | None:
    rows, others = op.rows(op.argument(0)), op.rows(op.argument(1))
    if rows is None or others is None:
        return None
    return rows.bare().plus(reducing.statistic(others, op.site, "cdist()").learned)


@handler(
    "scipy.optimize.minimize*", "scipy.optimize.fmin*", "scipy.optimize.differential_evolution"
)
def _minimised(op: Op) -> Lineage | None:
    """The parameters have learned from whatever the user's objective was computed on."""
    found = [each for _, each in op.returns or () if each]
    if not found:
        return unknown.call(op)
    ancestry = blend(each.ancestry for each in found)
    if ancestry.scores:
        return Lineage(Ancestry(choices.winner(Lineage(ancestry), op.site)))
    return Lineage(ancestry)


@handler("scipy.sparse.save_npz")
def _save(op: Op) -> None:
    copies.save(op, op.argument(0), op.argument(1))


handler("scipy.sparse.load_npz", "scipy.io.loadmat")(loaded)
