"""Every id in a file must be there, and be its own, so that a match can be traced."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError

_RUN = 1 << 18
_EDGES = np.arange(-128, 128, dtype=np.int64) << 56
_SHOWN = 5


def listed(rows: Sequence[int], total: int | None = None) -> str:
    """`row 4`, `rows 4 and 9`, `rows 1, 2, 3, 4, 5 and 12 more`."""
    shown = [str(row) for row in rows[:_SHOWN]]
    if (more := (total or len(rows)) - len(shown)) > 0:
        shown.append(f"{more:,} more")
    return f"rows {', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else f"row {shown[0]}"


def empty_ids(name: str, column: str, rows: Sequence[int], total: int | None = None) -> InputError:
    return InputError(
        f"{name}, {listed(rows, total)}: the id in column {column!r} is empty",
        hint="give every row an id, or leave out --id to go by row numbers",
    )


def repeated_id(name: str, value: str, rows: Sequence[int], total: int | None = None) -> InputError:
    return InputError(
        f"{name}, {listed(rows, total)}: the id {value[:60]!r} is repeated",
        hint="make the ids distinct, or leave out --id to go by row numbers",
    )


class IdCheck:
    """Keeps a hash of each id, on disk once there are many, so that memory stays flat."""

    def __init__(self, name: str, column: str, resources: contextlib.ExitStack) -> None:
        self.name = name
        self.column = column
        self.resources = resources
        self.pending: list[NDArray[np.int64]] = []
        self.held = 0
        self.file: IO[bytes] | None = None
        self.runs: list[NDArray[np.int64]] = []
        """For each sorted run in the file, the byte at which each range of hashes starts."""

    def add(self, ids: list[str], rows: Sequence[int]) -> None:
        if not all(ids):
            empty = [row for row, value in zip(rows, ids, strict=True) if not value]
            raise empty_ids(self.name, self.column, empty)
        self.pending.append(np.fromiter(map(hash, ids), np.int64, len(ids)))
        self.held += len(ids)
        if self.held >= _RUN:
            self._spill()

    def finish(self, again: Iterable[tuple[list[str], Sequence[int]]]) -> None:
        """`again` reads the ids once more, and is used only if two of them share a hash."""
        repeats = (hashes[1:][hashes[1:] == hashes[:-1]] for hashes in self._sorted_ranges())
        suspects = set(itertools.islice(itertools.chain.from_iterable(repeats), 10_000))
        if not suspects:
            return
        found: dict[str, list[int]] = defaultdict(list)
        counts: dict[str, int] = defaultdict(int)
        for ids, rows in again:
            for value, row in zip(ids, rows, strict=True):
                if hash(value) in suspects:
                    counts[value] += 1
                    if counts[value] <= _SHOWN:
                        found[value].append(row)
        for value, count in counts.items():
            if count > 1:
                raise repeated_id(self.name, value, found[value], count)

    def _take(self) -> NDArray[np.int64]:
        hashes = np.sort(np.concatenate([*self.pending, _EDGES[:0]]))
        self.pending, self.held = [], 0
        return hashes

    def _spill(self) -> None:
        if self.file is None:
            import tempfile

            self.file = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        hashes = self._take()
        starts = np.append(np.searchsorted(hashes, _EDGES), len(hashes))
        self.runs.append(self.file.tell() + 8 * starts)
        self.file.write(hashes.data)

    def _sorted_ranges(self) -> Iterator[NDArray[np.int64]]:
        if self.file is None:
            yield self._take()
            return
        self._spill()
        for at in range(len(_EDGES)):
            parts = []
            for starts in self.runs:
                self.file.seek(starts[at])
                parts.append(self.file.read(starts[at + 1] - starts[at]))
            yield np.sort(np.frombuffer(b"".join(parts), np.int64))
