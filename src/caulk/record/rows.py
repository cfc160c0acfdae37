"""Sets of rows. Every row has one number, and each source a block of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from caulk.core.lazy import np


class RowSet(NamedTuple):
    """A set of row ids: bit i of `bits` stands for `start + i`, and bit 0 is set."""

    start: int
    bits: int

    @staticmethod
    def of(ids: Any) -> RowSet:
        if isinstance(ids, range):
            if ids.step == 1:
                return RowSet(ids.start, (1 << len(ids)) - 1) if ids else NO_ROWS
            ids = np.arange(ids.start, ids.stop, ids.step)
        if len(ids) and ids.min() < 0:
            ids = ids[ids >= 0]
        if not len(ids):
            return NO_ROWS
        start = int(ids.min())
        mask = np.zeros(int(ids.max()) - start + 1, bool)
        mask[ids - start] = True
        return RowSet(start, int.from_bytes(np.packbits(mask, bitorder="little"), "little"))

    @staticmethod
    def union(sets: Iterable[RowSet]) -> RowSet:
        total = NO_ROWS
        for rows in sets:
            total |= rows
        return total

    def __bool__(self) -> bool:
        return self.bits != 0

    def __or__(self, other: RowSet) -> RowSet:
        if not other.bits or self == other:
            return self
        if not self.bits:
            return other
        start = min(self.start, other.start)
        bits = self.bits << (self.start - start) | other.bits << (other.start - start)
        # Returning an operand where possible keeps equal sets from piling up in memory.
        return self if (start, bits) == self else RowSet(start, bits)

    def __and__(self, other: RowSet) -> RowSet:
        start = max(self.start, other.start)
        bits = self.bits >> (start - self.start) & other.bits >> (start - other.start)
        return self if (start, bits) == self else _trimmed(start, bits)

    def __sub__(self, other: RowSet) -> RowSet:
        common = self & other
        if not common:
            return self
        return _trimmed(self.start, self.bits ^ common.bits << (common.start - self.start))

    def __repr__(self) -> str:
        return f"<{self.size} rows from {self.start}>"

    def within(self, other: RowSet) -> bool:
        return self & other == self

    @property
    def size(self) -> int:
        return self.bits.bit_count()

    def ids(self) -> Any:
        packed = self.bits.to_bytes((self.bits.bit_length() + 7) // 8, "little")
        mask = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
        return np.flatnonzero(mask) + self.start


NO_ROWS = RowSet(0, 0)


def _trimmed(start: int, bits: int) -> RowSet:
    if not bits:
        return NO_ROWS
    shift = (bits & -bits).bit_length() - 1
    return RowSet(start + shift, bits >> shift)
