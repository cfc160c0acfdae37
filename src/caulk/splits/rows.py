"""What is known of each row, and the indices that choose rows."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.report import Finding
from caulk.data.fingerprints import row_fingerprints
from caulk.data.intervals import Array, Spans
from caulk.splits.arguments import check_paradigm, needed_ids, whole_number
from caulk.splits.columns import as_array, group_levels
from caulk.splits.ids import Ids
from caulk.splits.windows import Where, Windows

_TO_POSITIONS = (
    "turn labels into positions with frame.index.get_indexer(labels), or call "
    "reset_index(drop=True) before splitting"
)


class Rows:
    """The per-row arguments of one call, checked and converted once."""

    def __init__(
        self,
        *,
        subject: Any = None,
        session: Any = None,
        sample_range: Any = None,
        recording: Any = None,
        groups: Any = None,
        labels: Any = None,
        time: Any = None,
        n_rows: int | None = None,
        data: Any = None,
        where: Where | None = None,
    ) -> None:
        groups = group_levels(groups, "group")
        self.subject = None if subject is None else Ids.read(subject, "subject")
        self.session = None if session is None else Ids.read(session, "session")
        self.recording = None if recording is None else Ids.read(recording, "recording")
        flat = row_fingerprints(labels) if getattr(labels, "ndim", 1) > 1 else labels
        self.labels = None if labels is None else Ids.read(flat, "labels")
        self.groups = [Ids.read(values, name) for name, values in groups.items()]
        self.windows = None if sample_range is None else Windows.read(sample_range, where)
        self.time = None if time is None else Windows.points(time, where)

        lengths = [
            (ids.name, len(ids.codes)) for ids in (*self.levels, self.labels) if ids is not None
        ]
        clocks = {"sample_range": self.windows, "time": self.time}
        lengths += [(name, len(clock.start)) for name, clock in clocks.items() if clock]
        if n_rows is not None:
            lengths.append(("n_rows" if data is None else "X", whole_number(n_rows, "n_rows", 0)))
        self.length = lengths[0][1] if lengths else None
        for name, length in lengths:
            if length != self.length:
                raise InputError(
                    f"{lengths[0][0]} has length {self.length:,} and {name} has length {length:,}",
                    hint="give one value for every row of the whole data set, on either side",
                )
        given = (subject, session, sample_range, recording, labels, time, data, *groups.values())
        self._indexes = _pandas_indexes(given)

    @property
    def levels(self) -> list[Ids]:
        every = (self.subject, self.session, self.recording, *self.groups)
        return [ids for ids in every if ids is not None]

    @functools.cached_property
    def sessions(self) -> Ids | None:
        """The (subject, session) pairs, or the sessions alone if there are no subjects."""
        if self.subject is None or self.session is None:
            return self.session
        return self.session.within(self.subject, "session")

    @property
    def scope(self) -> Ids | None:
        """What has a clock of its own."""
        return next(
            (i for i in (self.recording, self.sessions, self.subject) if i is not None), None
        )

    @property
    def scope_name(self) -> str | None:
        if self.recording is None and self.subject is not None and self.session is not None:
            return "subject and session"
        return None if self.scope is None else self.scope.name

    def require(self, paradigm: str | None) -> None:
        check_paradigm(paradigm)
        for name in needed_ids(paradigm):
            if getattr(self, name) is None:
                raise InputError(
                    f"the {paradigm} paradigm needs {name}s",
                    hint=f"pass {name}, with an id for each row",
                )

    def spans(self, rows: Array) -> Spans:
        """The windows of `rows`, without those whose clock is unknown."""
        assert self.windows
        start, end = self.windows.start, self.windows.end
        if self.scope is None:
            return Spans.of(start, end, None, rows)
        return Spans.of(start, end, self.scope.codes, self.scope.known(rows))

    def sides(self, **indices: Any) -> tuple[list[Array], list[Finding]]:
        """Each argument as positions, and a warning if they could be index labels instead."""
        arrays = {name: _index_array(index, name) for name, index in indices.items()}
        if self.length is None:
            self.length = next((len(a) for a in arrays.values() if a.dtype == bool), None)
        doubts = self._labels_or_positions(indices, arrays)
        return [self._positions(array, name) for name, array in arrays.items()], doubts

    def forget_indexes(self) -> None:
        """For indices that are known to be positions."""
        self._indexes = []

    def _positions(self, array: Array, name: str) -> Array:
        length = self.length
        if array.dtype == bool:
            if len(array) != length:
                raise InputError(f"{name} is a mask of length {len(array):,}, for {length:,} rows")
            array = np.flatnonzero(array)
        least, most = int(array.min(initial=0)), int(array.max(initial=0))
        if length is None and least < 0:
            raise InputError(
                f"{name} holds the negative index {least}, and the number of rows is not known",
                hint="pass n_rows",
            )
        limit = 2**63 if length is None else length
        if len(array) and (most >= limit or least < -limit):
            raise InputError(
                f"{name} holds {most if most >= limit else least}, which is out of range for "
                f"{limit:,} rows",
                hint="indices are positions from 0, not index labels or ids",
            )
        positions: Array = array.astype(np.int32 if (length or most) < 2**31 else np.int64)
        if least < 0:
            positions[positions < 0] += limit
        return positions

    def _labels_or_positions(
        self, given: Mapping[str, Any], arrays: Mapping[str, Array]
    ) -> list[Finding]:
        for index in self._indexes:
            differing = []
            for name, array in arrays.items():
                if array.dtype == bool:
                    own = _pandas_indexes([given[name]])
                    if own and not own[0].equals(index) and own[0].isin(index).all():
                        differing.append(name)
                    continue
                if not _could_be_labels(array, index):
                    differing = []
                    break
                as_labels = np.flatnonzero(np.isin(index.to_numpy(), array))
                if np.array_equal(as_labels, distinct(array)):
                    continue
                if isinstance(given[name], sys.modules["pandas"].Index) or array.max() >= len(
                    index
                ):
                    raise InputError(
                        f"{name} holds index labels of a frame whose labels and positions differ, "
                        "and rows are read by position",
                        hint=_TO_POSITIONS,
                    )
                differing.append(name)
            if differing:
                message = (
                    f"the frame's index labels and positions differ: {' and '.join(differing)} "
                    "were read by position, and by label they would choose other rows"
                )
                advice = f"{_TO_POSITIONS}; if they are positions, pass the columns as arrays"
                return [Finding("labels-or-positions", "warning", message, help=advice)]
        return []


def distinct(rows: Array) -> Array:
    """Ascending, each once."""
    if (rows[1:] > rows[:-1]).all():
        return rows
    ordered = np.sort(rows)
    return np.compress(np.r_[True, ordered[1:] != ordered[:-1]], ordered)


def among(rows: Array, others: Array) -> Array:
    """`np.isin` for positions, which are nearly always dense enough for a table."""
    size = int(max(rows.max(initial=0), others.max(initial=0))) + 1
    if size > 64 * (len(rows) + len(others)) + 2**16:
        return np.isin(rows, others)
    table = np.zeros(size, bool)
    table[others] = True
    return table[rows]


def _pandas_indexes(arguments: Any) -> list[Any]:
    pandas = sys.modules.get("pandas")
    found: list[Any] = []
    for argument in arguments if pandas else ():
        if pandas and isinstance(argument, pandas.Series | pandas.DataFrame):
            found += [] if any(argument.index.equals(it) for it in found) else [argument.index]
    return found


def _index_array(index: Any, name: str) -> Array:
    if isinstance(index, tuple) and len(index) == 1 and isinstance(index[0], np.ndarray):
        index = index[0]
    if isinstance(index, Set):
        index = sorted(index)
    array = as_array(index, name)
    if array.dtype == object:
        array = as_array(array.tolist(), name)
    if not array.size:
        return np.zeros(0, np.int64)
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind not in "biu":
        kinds = sorted({type(item).__name__ for item in array[:1000].tolist()})
        raise InputError(
            f"{name} must hold integer positions or a boolean mask, not {' and '.join(kinds)}",
            hint="cast whole floats with .astype(int); if these are index labels, which differ "
            "from positions, use frame.index.get_indexer(labels)",
        )
    return array


def _could_be_labels(array: Array, index: Any) -> bool:
    if index.dtype.kind not in "iu" or np.array_equal(index, np.arange(len(index))):
        return False
    return bool(np.isin(array, index.to_numpy()).all())
