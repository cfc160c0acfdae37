"""Recognise held-out rows by their content."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from caulk.data.chance import Mask, Rates, columns_in, copies, match_rates
from caulk.data.fingerprints import Words, row_fingerprints
from caulk.flow.calls import is_instance

_ROWS_PROFILED = 300
_COLUMNS_PROFILED = 64


def is_frame(data: object) -> bool:
    return is_instance(data, "pandas.DataFrame")


def length_of(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    if isinstance(shape, tuple):
        return int(shape[0]) if shape else None
    return len(data) if isinstance(data, list | tuple) else None


def width_of(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    return math.prod(shape[1:]) if isinstance(shape, tuple) else None


def _is_single(data: Any) -> bool:
    kinds = set(data.dtypes) if is_frame(data) else [getattr(data, "dtype", None)]
    return all(str(kind).endswith("float32") for kind in kinds)


class Sample(NamedTuple):
    """The fingerprints of some rows, and what is needed to line other rows up with them."""

    prints: Words
    width: int | None = None
    columns: tuple[Any, ...] | None = None
    single: bool = False
    """The values are in single precision, so others must be rounded to match them."""

    @classmethod
    def of(cls, data: Any) -> Sample:
        columns = tuple(data.columns) if is_frame(data) else None
        return cls(row_fingerprints(data), width_of(data), columns, _is_single(data))

    def take(self, rows: Any) -> Sample:
        return self._replace(prints=self.prints[rows])


def _rates(data: Any) -> Rates:
    head = data.iloc[:_ROWS_PROFILED] if hasattr(data, "iloc") else data[:_ROWS_PROFILED]
    return match_rates(columns_in(head))


class Content:
    """The rows of one marked object, for as long as that object lives."""

    def __init__(self, holder: Any, read: Callable[[Any], Any], *, original: bool) -> None:
        self.holder = weakref.ref(holder)
        self.original = original
        self._read = read
        self._selections: dict[Any, Any] = {}
        self._prints: dict[Any, tuple[Words, Callable[[], Rates]]] = {}
        self._last: tuple[Sample | None, Mask | None] = None, None

    def changed(self) -> None:
        self._prints.clear()
        self._last = None, None

    def selected(self, columns: Any) -> None:
        """Remember that these columns were picked, since the pick may be copied and dropped."""
        if len(self._selections) < _COLUMNS_PROFILED:
            self._selections[tuple(columns)] = None
            self._last = None, None

    def _selections_for(self, data: Any, sample: Sample) -> Sequence[tuple[Any, ...] | None]:
        if sample.columns and is_frame(data) and set(sample.columns) <= set(data.columns):
            return [sample.columns if data.columns.is_unique else None]
        width = width_of(data)
        whole = [None] if width is None or sample.width in (None, width) else []
        return [*whole, *(picked for picked in self._selections if len(picked) == sample.width)]

    def _view(self, picked: tuple[Any, ...] | None, single: bool) -> Any:
        data = self._read(self.holder())
        if picked is not None:
            data = data[list(picked)] if is_frame(data) else data[:, list(picked)]
        if single and not _is_single(data):
            with np.errstate(all="ignore"):
                sparse = hasattr(data, "toarray")
                return data.astype(np.float32) if sparse else np.asarray(data, np.float32)
        return data

    def prints(self, picked: tuple[Any, ...] | None = None, single: bool = False) -> Any:
        if (picked, single) not in self._prints:
            rates = functools.cache(lambda: _rates(self._view(picked, False)))
            self._prints[picked, single] = row_fingerprints(self._view(picked, single)), rates
        return self._prints[picked, single]

    def find(self, sample: Sample) -> Mask | None:
        holder = self.holder()
        if holder is None:
            return None
        last = self._last
        if last[0] is not sample:
            last = self._last = sample, self._search(holder, sample)
        return last[1]

    def _search(self, holder: Any, sample: Sample) -> Mask | None:
        for picked in self._selections_for(self._read(holder), sample):
            try:
                held, rates = self.prints(picked, sample.single)
            except (ValueError, TypeError, LookupError):
                # These rows cannot take the sample's form, so they are not in it.
                continue
            # What was computed from coarse rows looks precise, and still recurs by chance.
            found = copies(held, sample.prints, rates if self.original else None)
            if found is not None:
                return found
        return None
