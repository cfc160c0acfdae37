"""numpy."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import (
    algebra,
    assembly,
    copies,
    files,
    matching,
    output,
    reducing,
    sources,
    unknown,
)
from caulk.flow.kinds import is_data, register_kind, shape_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.operators import changed_in_place
from caulk.flow.table import put
from caulk.libraries.shared import arrays, indexing, standard
from caulk.libraries.shared.arrays import ArrayKind
from caulk.libraries.shared.handlers import (
    Helper,
    loaded,
    nothing,
    register,
)
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import merge_all
from caulk.lineage.values import Lineage, learning, new_column


class _Array(ArrayKind):
    def buffer(self, value: Any) -> Any:
        return value.base if type(value.base) is np.ndarray else None

    def is_discrete(self, value: Any) -> bool:
        return bool(value.dtype.kind != "f")

    def number(self, value: Any) -> float | None:
        return float(value.item()) if value.size == 1 and value.dtype.kind in "biuf" else None

    def fingerprint(self, value: Any) -> Hashable:
        is_fixed = type(value) is np.memmap and value.mode == "r"
        return 0 if is_fixed else arrays.checksum(np.asarray(value))

    def content(self, value: Any) -> Any:
        return np.asarray(value)


class _Concatenator(Helper):
    """`np.c_` and `np.r_`."""

    def getitem(self, op: Op) -> Lineage | None:
        joiner, key = op.args
        values = key if type(key) is tuple else (key,)
        return arrays.concatenated(op, values, joiner.axis if len(shape_of(op.result)) > 1 else 0)


class _Archive(Helper):
    """What `np.load` returns for an `.npz` file."""

    def getitem(self, op: Op) -> Lineage | None:
        archive, name = op.args
        if (sample := op.inputs[0]) and sample.rows:
            return sample.bare(ancestry=new_column(sample.ancestry, same_row=False))
        file = archive.zip.filename if archive.zip else None
        saved, learned = copies.saved_for(op, file)
        if saved is not None and name in saved.snapshot.children:
            return copies.restore(saved.snapshot.children[name], op.result, learned)
        return copies.load(op, file, op.result, name) if saved is None else None


register_kind(_Array(), "numpy.:ndarray")
register_kind(_Concatenator(), "numpy.AxisConcatenator")
register_kind(Helper(), "numpy.RandomState", "numpy.Generator")
register_kind(_Archive(), "numpy.NpzFile")

_ALL = ("numpy", "numpy.:ndarray", "numpy.:generic")
_FUNCTIONS = ("numpy",)

register(
    arrays.elementwise,
    _ALL,
    """clip round around round_ nan_to_num isclose digitize interp select real imag fix sinc isin
    in1d searchsorted choose conj piecewise polyval angle unwrap heaviside""",
)
register(arrays.elementwise, ("numpy.char", "numpy.strings", "numpy._core.defchararray"), "*")
register(
    arrays.converted,
    _ALL,
    """array asarray asanyarray ascontiguousarray asfortranarray asmatrix matrix copy astype view
    item tolist fromiter require getA filled float16 float32 float64 int8 int16 int32 int64 uint8
    bool bool_ masked_invalid masked_array""",
)
register(
    nothing,
    _ALL,
    """*_like zeros ones empty eye identity shape ndim size iterable isscalar allclose array_equal
    array_equiv result_type issubdtype set_printoptions errstate shares_memory may_share_memory
    setdiff1d intersect1d union1d meshgrid setflags""",
)
register(arrays.missing, _FUNCTIONS, "isnan isinf isfinite isnat")
register(arrays.reshaped, _ALL, "reshape ravel flatten squeeze expand_dims atleast_*d getA1")
register(arrays.transposed, _ALL, "transpose swapaxes moveaxis rollaxis")
register(
    arrays.reduction,
    _ALL,
    """sum mean std var min max amin amax median percentile quantile average prod ptp
    count_nonzero norm any all nansum nanmean nanstd nanvar nanmin nanmax nanmedian nanpercentile
    nanquantile trace trapz trapezoid""",
)
register(arrays.position, _ALL, "argmax argmin nanargmax nanargmin")
register(arrays.sorting, _ALL, "sort argsort partition argpartition")
register(arrays.along, _ALL, "cumsum cumprod nancumsum diff gradient pad convolve fft rfft ifft")
register(arrays.rearranged, _ALL, "flip flipud fliplr roll repeat tile delete take")
register(
    arrays.concatenation,
    _FUNCTIONS,
    "concatenate concat vstack hstack dstack column_stack row_stack append",
)
register(arrays.stacking, _FUNCTIONS, "stack")
register(arrays.pieces, _FUNCTIONS, "split array_split vsplit hsplit")
register(arrays.product, _ALL, "dot matmul inner vdot")
register(arrays.diagonal, _FUNCTIONS, "diag diagflat")
register(arrays.estimate, _FUNCTIONS, "cov corrcoef histogram* bincount polyfit lstsq")
register(arrays.where, _ALL, "where nonzero flatnonzero argwhere")


@handler("numpy.*")
def _any_function(op: Op) -> Lineage | None:
    if type(op.function) is np.ufunc and op.function.signature is None:
        return arrays.elementwise(op)
    return unknown.call(op)


unknown.FALLBACKS.add(_any_function)


@handler("numpy.:vectorize.__call__", "numpy.:poly1d.__call__", "numpy.apply_along_axis")
def _mapped(op: Op) -> Lineage | None:
    found = [each for _, each in (*op.gathered(), *(op.returns or ())) if each]
    lead = next((each for each in found if each.many_rows), None)
    learned = merge_all(each.learned for each in found if each.rows is None)
    if lead is None or lead.rows is None:
        return unknown.call(op)
    if (
        op.name == "apply_along_axis"
        and op.argument(1) % len(shape_of(op.argument(2))) == lead.axis
    ):
        if any(influence.time > op.began for influence in learned):
            learned = reducing.statistic(lead, op.site, "apply_along_axis()").learned
    predictor = next((each.ancestry.predictor for each in found if each.ancestry.predictor), None)
    ancestry = lead.ancestry.plus(learned)._replace(predictor=predictor)
    return lead.bare(
        ancestry=ancestry if ancestry.column and op.name != "__call__" else new_column(ancestry)
    )


@handler("numpy.vander", "numpy.outer", "numpy.tensordot", "numpy.einsum", "numpy.:ufunc.reduce")
def _row_by_row(op: Op) -> Lineage | None:
    """These keep the rows of their first array only in their usual forms."""
    held, shape = op.gathered(receiver=False), shape_of(op.result)
    with_rows = [(value, each) for value, each in held if each.rows is not None]
    first = op.argument(1 if op.name == "einsum" else 0)
    if len(with_rows) != 1 or with_rows[0][0] is not first or with_rows[0][1].axis:
        return unknown.call(op)
    keeps: dict[str, Callable[[], bool]] = {
        "einsum": lambda: op.args[0].strip()[0] == op.args[0].partition("->")[2].strip()[:1],
        "tensordot": lambda: op.argument("axes", 2) in range(len(shape_of(first))),
        "reduce": lambda: op.kwargs.get("axis") in (1, -1) and len(shape_of(first)) > 1,
    }
    if shape[:1] != shape_of(first)[:1] or not keeps.get(op.name, lambda: True)():
        return unknown.call(op)
    own = with_rows[0][1]
    return own.bare(ancestry=new_column(own.ancestry)).plus(merge_all(e.learned for _, e in held))


@handler("numpy.take_along_axis")
def _taken_along(op: Op) -> Lineage | None:
    own, axis = op.data(op.subject), op.parameter(1, "axis", default=-1)
    if own is None or not own.many_rows or own.ancestry.scores:
        return arrays.elementwise(op)
    is_within_rows = axis is not None and axis % len(shape_of(op.subject)) != own.axis
    return arrays.elementwise(op) if is_within_rows else unknown.call(op)


@handler("numpy.insert")
def _insert(op: Op) -> Lineage | None:
    own, axis = op.data(op.subject), op.parameter(2, "axis")
    if (
        own is None
        or not own.many_rows
        or axis is None
        or axis % len(shape_of(op.result)) == own.axis
    ):
        return unknown.call(op)
    return assembly.side_by_side([own, op.data(op.parameter(1, "values"))])


@handler("numpy.unique")
def _unique(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    if own is None or type(op.result) is not tuple:
        if own is not None and own.rows is not None and op.kwargs.get("axis") == own.axis == 0:
            positions = matching.positions_by_content(op.subject, op.result)
            return None if positions is None else own.but(rows=own.rows.take(positions))
        return own.bare() if own and own.rows is None else None
    asked = [name for name in ("index", "inverse", "counts") if op.argument(f"return_{name}")]
    for name, member in zip(asked, op.result[1:], strict=False):
        if name != "index":
            put(
                member,
                own if name == "inverse" else reducing.reduced(own, op.site, "unique", member),
            )
    return None


@handler("numpy.linalg.inv", "numpy.linalg.pinv", "numpy.linalg.solve", "numpy.linalg.svd")
@handler("numpy.linalg.eig*", "numpy.linalg.det", "numpy.linalg.cholesky", "numpy.linalg.qr")
def _decomposition(op: Op) -> Lineage | None:
    lineage = arrays.estimate(op)
    own = op.data(op.subject)
    if op.name == "pinv" and own is not None and own.many_rows and lineage is not None:
        return own.bare(axis=1 - own.axis).plus(lineage.learned)
    for member in op.result if isinstance(op.result, tuple) and lineage else ():
        put(member, lineage or Lineage())
    if op.name in ("svd", "qr") and isinstance(op.result, tuple) and lineage and own:
        if own.many_rows and not own.axis:
            # The left factor has a row for each of the matrix's.
            put(op.result[0], own.bare(ancestry=new_column(own.ancestry)).plus(lineage.learned))
    return lineage


@handler("numpy.sliding_window_view")
def _sliding(op: Op) -> Lineage | None:
    own, shape = op.rows(op.subject), shape_of(op.result)
    if own is None or own.rows is None or own.axis or shape[0] == len(own.rows):
        return own and own.bare()
    width = len(own.rows) - shape[0] + 1
    return indexing.windows(own, np.arange(width - 1, len(own.rows)), width, op)


@handler("numpy.arange", "numpy.linspace", "numpy.logspace", "numpy.full")
def _made(op: Op) -> Lineage | None:
    found = [each for _, each in op.gathered() if each.rows is None]
    if op.name == "full" and found:
        return found[0]
    return learning(merge_all(decisions_in(each.learned) for each in found))


@handler("numpy.full_like")
def _filled_like(op: Op) -> Lineage | None:
    fill = op.data(op.parameter(0, "fill_value"))
    return fill if fill is not None and fill.rows is None else None


@handler("numpy.copyto", "numpy.putmask", "numpy.put", "numpy.place", "numpy.:ndarray.fill")
def _overwrite(op: Op) -> None:
    old = op.lineage(op.subject)
    pairs = [(op.subject, old), *((v, each) for v, each in op.gathered() if v is not op.subject)]
    if lineage := algebra.combine(op.name, pairs, op.subject, op.site):
        changed_in_place(op.subject, old, lineage)


_GENERATORS = ("numpy.random", "numpy.RandomState", "numpy.Generator")
register(nothing, _GENERATORS, "*")
register(standard.shuffle, _GENERATORS, "shuffle")
before(*(f"{prefix}.shuffle" for prefix in _GENERATORS))(standard.before_shuffle)


@handler(*(f"{prefix}.{name}" for prefix in _GENERATORS for name in ("permutation", "choice")))
def _drawn(op: Op) -> Lineage | None:
    source = op.argument(0)
    own = op.data(source)
    if own is None or own.rows is None or own.axis or not shape_of(op.result):
        return None
    keys = matching.fingerprints(source), matching.fingerprints(op.result)
    positions = matching.matched(*keys, in_order=len(shape_of(source)) == 1)
    if positions is None:
        return sources.lost(op.result, [own], op.site, f"{op.name}()")
    return own.but(
        rows=assembly.with_copies(own.rows.take(positions, op.site), op.site), index=None
    )


@handler(*(f"{prefix}.{name}" for prefix in _GENERATORS for name in ("normal", "uniform")))
def _drawn_like(op: Op) -> Lineage | None:
    """Noise whose scale is a statistic carries that statistic."""
    found = [each for _, each in op.gathered(receiver=False)]
    return algebra.combine(op.name, [(None, each) for each in found], op.result, op.site)


def _drawn_from_distribution(op: Op) -> Lineage | None:
    """Likewise. Parameters for each row are left out: that is how labels are generated."""
    found = (each for _, each in op.gathered(receiver=False))
    return learning(merge_all(e.learned for e in found if e.rows is None and not e.ancestry.scores))


register(
    _drawn_from_distribution,
    _GENERATORS,
    """laplace logistic lognormal gumbel exponential gamma beta triangular poisson binomial
    multivariate_normal""",
)
register(unknown.call, _GENERATORS, "permuted")


@handler("numpy.load", "numpy.loadtxt", "numpy.genfromtxt", "numpy.fromfile", "numpy.memmap")
def _load(op: Op) -> Lineage | None:
    return loaded(op) if is_data(op.result) else copies.as_one_sample(op, op.argument(0))


@handler("numpy.save", "numpy.savetxt", "numpy.savez", "numpy.savez_compressed")
def _save(op: Op) -> None:
    file, value = op.argument(0), op.argument(1)
    if op.name.startswith("savez"):
        value = {**{f"arr_{at}": each for at, each in enumerate(op.args[1:])}, **op.kwargs}
    output.show([(value, op.lineage(value))], op.site)
    path = files.key_of(file)
    suffix = {"save": ".npy", "savetxt": ""}.get(op.name, ".npz")
    if path is not None:
        named = type(file).__module__ != "_io" and not path.endswith(suffix)
        copies.save(op, path + suffix if named else file, value)


@handler("numpy.array2string", "numpy.array_str", "numpy.format_float_*")
def _text(op: Op) -> Lineage | None:
    return output.formatted(op.arguments(), op.site)
