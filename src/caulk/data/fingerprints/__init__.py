"""The row fingerprint: one 64-bit number a row, from its values alone.

It is the same in every process and for every container (array, frame, sparse matrix, tensor,
list). `1`, `1.0` and `True` are one value, as are `0.0` and `-0.0`, and every kind of missing
value. `float32(0.1)` and `float64(0.1)` are different numbers. Column order counts; column names
and the index do not. Equal fingerprints are strong evidence, and `same_rows` is the proof.
"""

from __future__ import annotations

import hashlib
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caulk.core.errors import InputError
from caulk.data.fingerprints.reading import (
    EXACT,
    columns_of,
    flattened,
    in_seconds,
    is_array,
    plain_value,
)

VERSION = 1
"""Changes whenever any row's fingerprint does. Stored fingerprints carry it (see `as_text`)."""

Words = NDArray[np.uint64]

_PREFIX = f"v{VERSION}-"
_TEXT = re.compile(_PREFIX + "[0-9a-fA-F]{16}")
_MISSING = 0x7FF8_0000_0000_0000
_CACHE_CELLS = 1 << 15


def row_fingerprints(data: Any) -> Words:
    """One `uint64` for each row. Raises `InputError` if the content cannot be read."""
    return _Rows(data).fingerprints()


def same_rows(a: Any, rows_a: ArrayLike, b: Any, rows_b: ArrayLike) -> NDArray[np.bool_]:
    """For each i, whether row `rows_a[i]` of `a` has the content of row `rows_b[i]` of `b`."""
    left = _Rows(a)
    right = left if b is a else _Rows(b)
    return np.asarray(left.same(np.asarray(rows_a, np.intp), right, np.asarray(rows_b, np.intp)))


def first_copies(data: Any) -> tuple[NDArray[np.intp], Words]:
    """For each row, the first row with the same content (often itself); and the fingerprints."""
    table = _Rows(data)
    prints = table.fingerprints()
    first = np.arange(table.length)
    ordered = np.sort(prints)
    pending = np.argsort(prints) if (ordered[1:] == ordered[:-1]).any() else first[:0]
    # Rows that merely collide with the first of their fingerprint go round again.
    while len(pending):
        keys = prints[pending]
        heads = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        leaders = np.repeat(np.minimum.reduceat(pending, heads), np.diff(heads, append=len(keys)))
        pending, leaders = pending[pending != leaders], leaders[pending != leaders]
        confirmed = table.same(pending, table, leaders)
        first[pending[confirmed]] = leaders[confirmed]
        pending = pending[~confirmed]
    return first, prints


def as_text(fingerprints: Words) -> list[str]:
    """Fingerprints in the form to store or show, which names their version."""
    return [f"{_PREFIX}{value:016x}" for value in fingerprints.tolist()]


def from_text(texts: Iterable[object]) -> Words:
    """The reverse of `as_text`. Other fingerprints would never match, so they are refused."""
    values = []
    for text in texts:
        if not (isinstance(text, str) and _TEXT.fullmatch(text)):
            raise InputError(
                f"{text!r:.80} is not a version {VERSION} row fingerprint",
                hint="compute the fingerprints again with caulk.splits.fingerprint_rows(X)",
            )
        values.append(int(text[-16:], 16))
    return np.array(values, dtype=np.uint64)


class _Rows:
    """Any container as one of: 2-D `blocks` side by side, a `sparse` CSR matrix, `ragged` rows."""

    def __init__(self, data: Any) -> None:
        self.blocks: list[NDArray[Any]] = []
        self.sparse: Any = None
        self.ragged: list[NDArray[Any]] | None = None
        sparse = sys.modules.get("scipy.sparse")
        if sparse and sparse.issparse(data):
            self.sparse = sparse.csr_matrix(data.reshape(-1, 1) if data.ndim == 1 else data).copy()
            self.sparse.sum_duplicates()
            self.sparse.eliminate_zeros()
            self.length, self.width = self.sparse.shape
            return
        for column in columns_of(data):
            width = int(np.prod(column.shape[1:]))
            self.blocks.append(column.reshape(len(column), width))
        self.length = len(self.blocks[0]) if self.blocks else len(data)
        self.width = sum(block.shape[1] for block in self.blocks)
        if self.width == 1 and self.length and (cells := self.blocks[-1]).dtype == object:
            kinds = set(map(type, cells.flat))
            if any(issubclass(kind, list | tuple) or is_array(kind) for kind in kinds):
                self.ragged = [flattened(row) for row in cells.flat]

    def fingerprints(self) -> Words:
        # A zero cell adds nothing to its row's sum, so sparse and dense rows agree.
        totals = np.zeros(self.length, np.uint64)
        widths = np.array([self.width], np.uint64)
        if self.sparse is not None:
            terms = _terms(_words(self.sparse.data), self.sparse.indices)
            sums = np.r_[np.uint64(0), np.cumsum(terms)]
            totals = np.diff(sums[self.sparse.indptr])
        elif self.ragged is not None:
            widths = np.array([len(row) for row in self.ragged], np.uint64)
            inner, outer = _keys(np.arange(int(widths.max())))
            for i, row in enumerate(self.ragged):
                totals[i] = _stir(_words(row), inner[: len(row)]) @ outer[: len(row)]
        offset = 0
        for block in self.blocks if self.ragged is None else ():
            inner, outer = _keys(np.arange(offset, offset + block.shape[1]))
            offset += block.shape[1]
            for part in _chunks(self.length, block.shape[1]):
                totals[part] += np.einsum("ij,j->i", _stir(_words(block[part]), inner), outer)
        return _mix(totals + _mix(widths + np.uint64(1)))

    def same(self, mine: NDArray[np.intp], other: _Rows, theirs: NDArray[np.intp]) -> Any:
        if self.ragged is not None or other.ragged is not None:
            pairs = zip(mine, theirs, strict=True)
            return np.array([self._values(i) == other._values(j) for i, j in pairs], dtype=bool)
        same = np.full(len(mine), self.width == other.width)
        if not same.any():
            return same
        if self.sparse is not None and other.sparse is not None:
            same = np.diff(self.sparse.indptr)[mine] == np.diff(other.sparse.indptr)[theirs]
            a, b = self.sparse[mine[same]], other.sparse[theirs[same]]
            differing = np.flatnonzero((a.indices != b.indices) | ~_equal(a.data, b.data))
            same[np.flatnonzero(same)[np.searchsorted(a.indptr, differing, "right") - 1]] = False
            return same
        for part in _chunks(len(mine), self.width // 32):
            left, right = self._take(mine[part]), other._take(theirs[part])
            if [x.shape for x in left] != [y.shape for y in right]:
                left, right = ([c[:, None] for x in xs for c in x.T] for xs in (left, right))
            for x, y in zip(left, right, strict=True):
                same[part] &= _equal(x, y).all(axis=1)
        return same

    def _take(self, rows: NDArray[np.intp]) -> list[NDArray[Any]]:
        if self.sparse is not None:
            return [self.sparse[rows].toarray()]
        return [block[rows] for block in self.blocks]

    def _values(self, row: int) -> list[object]:
        parts = self._take(np.array([row])) if self.ragged is None else [self.ragged[row]]
        return [plain_value(cell) for part in parts for cell in part.flat]


def _chunks(length: int, width: int) -> Iterator[slice]:
    step = max(1, _CACHE_CELLS // max(width, 1))
    return (slice(start, start + step) for start in range(0, length, step))


def _word(cell: Any) -> int:
    value = cell if type(cell) in (str, float) else plain_value(cell)
    if value is None or value != value:
        return _MISSING
    if isinstance(value, str):
        content = b"s" + value.encode("utf-8", "surrogatepass")
    elif isinstance(value, float) or (
        isinstance(value, int) and value.bit_length() < 1024 and float(value) == value
    ):
        return int.from_bytes(struct.pack("<d", value + 0.0), "little")
    elif isinstance(value, tuple) and value[0] in ("M", "m"):
        return int(_time_words(value[0], np.array(value[1:2]), np.array(value[2:]))[0])
    else:
        content = b"r" + ascii(value).encode()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def _time_words(kind: str, seconds: NDArray[Any], nanoseconds: NDArray[Any]) -> Words:
    return _mix(_mix(seconds.astype(np.uint64) + np.uint64(ord(kind))) + nanoseconds.astype("u8"))


def _words(cells: NDArray[Any]) -> Words:
    """A new array with a word for each cell: for most numbers, their bits as a float64."""
    kind = cells.dtype.kind
    if kind in "biuf" and cells.itemsize <= 8:
        with np.errstate(invalid="ignore"):
            floats = np.add(cells, 0.0, dtype=np.float64, order="C")
        words: Words = floats.view(np.uint64)
        if kind == "f":
            if (missing := np.isnan(floats)).any():
                words[missing] = _MISSING
        elif cells.itemsize == 8 and (large := np.abs(floats) >= EXACT).any():
            words[large] = _words(cells[large].astype(object))
        return words
    if kind in "Mm":
        return np.where(np.isnat(cells), np.uint64(_MISSING), _time_words(kind, *in_seconds(cells)))
    items = cells.ravel().tolist()
    if set(map(type, items)) <= {str, int, float, bool, type(None)}:
        known = {item: _word(item) for item in set(items)}
        return np.array([known[item] for item in items], np.uint64).reshape(cells.shape)
    return np.array([_word(item) for item in items], np.uint64).reshape(cells.shape)


def _equal(a: NDArray[Any], b: NDArray[Any]) -> Any:
    if a.dtype == b.dtype and a.dtype.kind in "biufMmSU":
        return (a == b) | ((a != a) & (b != b))
    kinds = {a.dtype.kind, b.dtype.kind}
    if kinds <= set("biuf") and not (np.abs(a, dtype=float) >= EXACT).any():
        return _words(a) == _words(b)
    pairs = zip(a.flat, b.flat, strict=True)
    equal = [
        x == y if type(x) is type(y) is str else plain_value(x) == plain_value(y) for x, y in pairs
    ]
    return np.array(equal, dtype=bool).reshape(a.shape)


def _mix(words: Words) -> Words:
    """The finaliser of SplitMix64."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _keys(columns: NDArray[Any]) -> tuple[Words, Words]:
    inner = _mix((columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))
    return inner | np.uint64(1), _mix(inner) | np.uint64(1)


def _stir(words: Words, inner: Words) -> Words:
    # Multiplying carries bits upwards only, and a round float has nothing but high bits.
    words ^= words >> np.uint64(32)
    words *= inner
    words ^= words >> np.uint64(29)
    return words


def _terms(words: Words, columns: NDArray[Any]) -> Words:
    inner, outer = _keys(columns)
    return _stir(words, inner) * outer
