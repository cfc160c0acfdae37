"""Subject, session, recording and group ids as small integer codes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Finding
from caulk.core.strict_json import capped
from caulk.data.ids import plainest
from caulk.data.intervals import Array
from caulk.splits.columns import as_array, is_missing, objects
from caulk.splits.wording import listing, row_evidence, share
from caulk.tables.cells import MISSING_WORDS

_CHUNK = 1 << 18
# Nat is a name, and a dash may be a group of its own.
_PLACEHOLDERS = MISSING_WORDS - {"", "nat", "-", "–", "—"}


@dataclass(frozen=True, eq=False)
class Ids:
    """`labels[codes[row]]` is a row's id. Codes follow first appearance; -1 is a missing id."""

    name: str
    codes: Array
    labels: Array

    @classmethod
    def read(cls, values: Any, name: str) -> Ids:
        array = as_array(values, name)
        if array.ndim > 1:
            flat = array.reshape(len(array), -1) if array.size else array.reshape(0, 1)
            array = flat[:, 0] if flat.shape[1] == 1 else objects(map(tuple, flat.tolist()))
        if array.dtype.kind in "biufMm" or not len(array):
            return cls(name, *_code_numbers(array))
        return cls(name, *_code_objects(array, name))

    def __len__(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def has_missing(self) -> bool:
        return bool(self.codes.min(initial=0) < 0)

    @functools.cached_property
    def merged(self) -> Array:
        """For each code, a number that is the same for ids that differ only in spelling."""
        if self.labels.dtype != object:
            return np.arange(len(self))
        numbers: dict[object, int] = {}
        return np.array([numbers.setdefault(plainest(it), len(numbers)) for it in self.labels], int)

    def is_misspelt_across(self, one: Array, other: Array) -> bool:
        """Whether two sets of rows share an id only in two spellings of it."""
        if self.labels.dtype != object:
            return False
        ours, theirs = (self.present(rows)[:-1] for rows in (one, other))
        both = np.intersect1d(self.merged[ours], self.merged[theirs])
        return bool(len(np.setdiff1d(both, self.merged[ours & theirs])))

    def known(self, rows: Array) -> Array:
        """Those of `rows` that have an id."""
        return rows[self.codes[rows] >= 0] if self.has_missing else rows

    def present(self, rows: Array) -> Array:
        """For each code, whether `rows` have it. An extra last entry, false, answers for -1."""
        found = np.zeros(len(self) + 1, bool)
        found[self.codes[rows]] = True
        found[-1] = False
        return found

    def named(self, chosen: Array) -> list[Any]:
        """The ids of some codes, or of a mask from `present`."""
        labels = self.labels[chosen[: len(self)] if chosen.dtype == bool else chosen]
        return list(labels) if labels.dtype.kind in "Mm" else labels.tolist()

    def within(self, outer: Ids, name: str) -> Ids:
        """The pairs (outer id, this id): session 1 of one subject is not that of another."""
        keys = outer.codes.astype(np.int64)
        keys *= len(self)
        keys += self.codes
        known = (outer.codes >= 0) & (self.codes >= 0)
        codes, pairs = _code_numbers(keys if known.all() else keys[known])
        if len(codes) < len(keys):
            found, codes = codes, np.full(len(keys), -1, codes.dtype)
            codes[known] = found
        first, second = np.divmod(pairs, max(len(self), 1))
        return Ids(name, codes, objects(zip(outer.named(first), self.named(second), strict=True)))

    def doubts(self, used: Array) -> Iterator[Finding]:
        """Warnings about the ids of the rows in the mask `used`."""
        total = int(np.count_nonzero(used))
        if self.has_missing and len(rows := np.flatnonzero(used & (self.codes < 0))):
            yield Finding(
                "missing-id",
                "warning",
                f"{share(len(rows), total, 'rows')} have a missing {self.name} id, and were not "
                f"compared by {self.name}",
                help="fill the ids in, or leave those rows out of the split",
                count=len(rows),
                evidence={"level": self.name, "of": total, **row_evidence(rows)},
            )
        if self.labels.dtype != object:
            return
        present = self.present(used)
        labels = self.named(present)
        spellings: dict[int, list[Any]] = {}
        for code, label in zip(self.merged[present[:-1]].tolist(), labels, strict=True):
            spellings.setdefault(code, []).append(label)
        texts = (label for label in labels if isinstance(label, str))
        if words := [text for text in texts if text.strip().casefold() in _PLACEHOLDERS]:
            codes = self.codes[used & (self.codes >= 0)]
            count = int(np.isin(self.labels, objects(words))[codes].sum())
            yield Finding(
                "missing-id",
                "warning",
                f"{share(count, total, 'rows')} have the {self.name} id "
                f"{listing(words, len(words))}, which looks missing but is text, so it was read "
                f"as a {self.name} like any other",
                help="fill the ids in; leave a missing id empty",
                count=count,
                evidence={"level": self.name, "of": total, **capped("ids", words)},
            )
        if alike := [tuple(same) for same in spellings.values() if len(same) > 1]:
            yield Finding(
                "look-alike-ids",
                "warning",
                f"{plural(sum(map(len, alike)), self.name + ' id')} differ only in spelling or "
                f"type, and were treated as different: {listing(alike, len(alike))}",
                help=f"if they name the same {self.name}, spell them in one way and audit again",
                count=len(alike),
                evidence={"level": self.name, **capped("ids", alike)},
            )


def _code_type(count: int) -> type:
    return np.int16 if count < 2**15 else np.int32


def _runs(array: Array) -> tuple[Array, Array | None]:
    """One value for each run of equal values and the runs' lengths, if that is much shorter."""
    changes = array[1:] != array[:-1]
    if np.count_nonzero(changes) >= len(array) // 4:
        return array, None
    heads = np.r_[0, np.flatnonzero(changes) + 1]
    return array[heads], np.diff(heads, append=len(array))


def _code_numbers(array: Array) -> tuple[Array, Array]:
    if not len(array):
        return np.zeros(0, np.int32), array.copy()
    values, lengths = _runs(array)
    if values.dtype.kind in "iu" and int(values.max()) - int(values.min()) < 2 * len(values):
        wide = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64, copy=False)
        slots = (wide - wide.min()).astype(np.intp, copy=False)
    else:
        slots = np.searchsorted(np.unique(values), values)
    first = np.full(int(slots.max()) + 1, len(values))
    for offset in range(0, len(slots), _CHUNK):
        part = slots[offset : offset + _CHUNK]
        np.minimum.at(first, part, np.arange(offset, offset + len(part)))
    firsts = np.sort(first[first < len(values)])
    firsts = firsts[values[firsts] == values[firsts]]
    table: Array = np.full(len(first), -1, _code_type(len(firsts)))
    table[slots[firsts]] = np.arange(len(firsts))
    codes = table[slots]
    return codes if lengths is None else np.repeat(codes, lengths), values[firsts]


def _code_objects(array: Array, name: str) -> tuple[Array, Array]:
    try:
        values, lengths = _runs(array)
    except (TypeError, ValueError):
        # pandas' NA and arrays have no truth value.
        values, lengths = array, None
    items = values.tolist()
    try:
        table: dict[Any, int] = dict.fromkeys(items, -1)
    except TypeError:
        items = [tuple(item) if isinstance(item, list | np.ndarray) else item for item in items]
        try:
            table = dict.fromkeys(items, -1)
        except TypeError as error:
            raise InputError(f"{name} ids must be numbers or text ({error})") from None
    labels = [item for item in table if not is_missing(item)]
    table.update(zip(labels, range(len(labels)), strict=True))
    codes: Array = np.fromiter(map(table.__getitem__, items), _code_type(len(labels)), len(items))
    plain = objects(it.item() if isinstance(it, np.str_ | np.number) else it for it in labels)
    return codes if lengths is None else np.repeat(codes, lengths), plain
