"""A column of numbers that one split holds with fewer digits than another."""

from __future__ import annotations

import decimal
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from caulk.core.plaintext import plural
from caulk.tables import Table, as_text

_PROFILED = 200
_MANY_DIGITS = 6
_ARROW_FLOATS = {"halffloat": "float16", "float": "float32"}


@dataclass(frozen=True)
class Rounding:
    """To a type such as float32, or to some digits, or to one and then the other."""

    float_type: str | None = None
    decimals: int | None = None
    digits: int = 17

    def __str__(self) -> str:
        parts = [f"as {self.float_type}"] if self.float_type else []
        if self.decimals is not None:
            parts.append(f"at up to {plural(self.decimals, 'decimal')} and {self.digits} digits")
        return " ".join(parts)

    def of_cells(self, cells: list[str]) -> list[str]:
        """Cells that are not numbers stay as they are."""
        numbers = numbers_in(cells)
        rounded = zip(numbers, self.of_numbers(list(numbers.values())), strict=True)
        changed = {cell: as_text(number) for cell, number in rounded if math.isfinite(number)}
        return list(map(changed.get, cells, cells))

    def of_numbers(self, numbers: list[float]) -> list[float]:
        if self.decimals is None:
            # The shortest text for a float32 is 0.1, where its value is 0.10000000149.
            return list(map(float, _cast(numbers, self.float_type).astype(str)))
        return [
            round(it, max(min(self.decimals, self.digits - 1 - math.floor(math.log10(abs(it)))), 0))
            if it and math.isfinite(it)
            else it
            for it in _cast(numbers, self.float_type).tolist()
        ]


def _cast(numbers: list[float], float_type: str | None) -> np.typing.NDArray[np.floating]:
    with np.errstate(over="ignore"):
        return np.array(numbers, np.float64).astype(float_type or np.float64)


def numbers_in(cells: Iterable[str]) -> dict[str, float]:
    numbers = {}
    for cell in dict.fromkeys(cells):
        try:
            numbers[cell] = float(cell)
        except ValueError:
            continue
    return {cell: number for cell, number in numbers.items() if math.isfinite(number)}


def find_rounding(one: Sequence[str], other: Sequence[str]) -> Rounding | None:
    """What one of two columns went through, if it is plainly shorter than the other."""
    if not any("." in cell for cell in itertools.islice(one, 10 * _PROFILED)):
        return None
    sides = [list(numbers_in(cells).values()) for cells in (one, other)]
    found = [
        rounding
        for short, long in (sides, sides[::-1])
        for rounding in _explanations(short, long[:_PROFILED])
    ]

    def shared(rounding: Rounding) -> int:
        return len(set(rounding.of_numbers(sides[0])).intersection(rounding.of_numbers(sides[1])))

    return max(dict.fromkeys(found), key=shared, default=None)


def _explanations(short: list[float], long: list[float]) -> Iterator[Rounding]:
    """The roundings that every number of `short` has been through, and those of `long` have not."""
    short = short[: 5 * _PROFILED]
    shapes = [decimal.Decimal(repr(it)).as_tuple() for it in short if not it.is_integer()]
    if not shapes:
        return
    decimals, digits = max(-int(it.exponent) for it in shapes), max(len(it.digits) for it in shapes)
    types = [Rounding("float32"), Rounding("float16")]
    by_digits = [Rounding("float32", decimals, digits), Rounding(None, decimals, digits)]
    # float32 holds any six digits, so only longer numbers can show that they were one.
    options = [*types, *by_digits] if digits > _MANY_DIGITS + 1 else [*by_digits[::-1], *types]
    tests = [(it, it.of_numbers) for it in options]
    tests[:0] = [(it, lambda ours, it=it: _cast(ours, it.float_type).tolist()) for it in types]
    for rounding, apply in tests:
        if apply(short[:20]) == short[:20] and apply(short) == short:
            longer = sum(a != b for a, b in zip(apply(long), long, strict=True)) / (len(long) + 1)
            if (1 - longer) ** len(short) < 1e-3 or (digits >= _MANY_DIGITS and longer >= 0.5):
                yield rounding


def narrow_float_type(table: Table, column: str) -> str | None:
    """`float16` or `float32`, if the column is stored as one."""
    cells = table.stored(column)
    if isinstance(cells, list):
        stored = {type(cell).__name__ for cell in cells[:_PROFILED]}
    else:
        # narwhals may have no name for 16 bits, and each library has its own.
        native = cells.to_native()
        name = str(native.dtype if hasattr(native, "dtype") else native.type).lower()
        name = name.removesuffix("[pyarrow]")
        stored = {_ARROW_FLOATS.get(name, name)}
    return min(stored & {"float16", "float32"}, default=None)
