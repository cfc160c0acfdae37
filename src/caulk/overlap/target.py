"""A later split, held in memory, and the matching of earlier rows against it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.data.ids import plainest, trimmed
from caulk.overlap import semantic
from caulk.overlap.content import Batch
from caulk.overlap.normalise import TRUTH_VALUES
from caulk.overlap.settings import Settings
from caulk.overlap.sources import Rows
from caulk.overlap.summary import Summary

KINDS = ("exact", "near", "contained", "semantic")
NO_LABEL = -1

_SCORES_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Hits:
    """Matches of one kind between positions in a batch and the target's keys."""

    kind: str
    rows: NDArray[Any]
    keys: NDArray[Any]
    similarities: NDArray[Any]
    is_edited: bool = False
    """Contained texts that do not stand there word for word."""

    def where(self, keep: Any) -> Hits:
        kept = self.rows[keep], self.keys[keep], self.similarities[keep]
        return Hits(self.kind, *kept, self.is_edited)


class Target:
    """Rows with the same content share one key, and are searched for only once."""

    def __init__(self, loaded: Sequence[Batch], settings: Settings, keys: list[str]) -> None:
        self.settings = settings
        self.batches = batches = [it.rows for it in loaded]
        self.summary = Summary()
        for rows, content, _ in loaded:
            self.summary.add(Summary.of(rows, content))
        self.starts = np.cumsum([0, *map(len, batches)])
        self.keys = dict(zip(filter(None, dict.fromkeys(keys)), itertools.count()))
        self.row_keys = self.look_up(keys)
        """Each row's key, or -1 if it is empty."""
        self.weights = np.bincount(self.row_keys[self.row_keys >= 0], minlength=len(self.keys))
        self._by_key = np.argsort(self.row_keys, kind="stable")
        self._key_starts = self.row_keys[self._by_key].searchsorted(np.arange(len(self.keys) + 1))
        self.firsts = self._by_key[self._key_starts[:-1]]
        """The first row with each key."""
        self.groups = self.summary.groups
        self.spellings = [{plainest(it): it for it in values if it} for values in self.groups]
        labels = [label for batch in batches for label in batch.labels or ()]
        distinct = {plain_label(label) for label in set(labels)} - {""}
        self.label_codes = {label: code for code, label in enumerate(sorted(distinct))}
        self.row_labels = self.code_labels(labels)

    def __len__(self) -> int:
        return len(self.row_keys)

    def locate(self, row: int) -> tuple[Rows, int]:
        """The batch that holds a row, and the row's position in it."""
        at = int(self.starts.searchsorted(row, side="right")) - 1
        return self.batches[at], int(row - self.starts[at])

    def rows_of(self, key: int) -> list[int]:
        rows: list[int] = self._by_key[self._key_starts[key] : self._key_starts[key + 1]].tolist()
        return rows

    def rows_with(self, keys: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A mask over keys as a mask over rows."""
        return np.append(keys, False)[self.row_keys]

    def code_labels(self, labels: list[str]) -> NDArray[np.int64]:
        """Labels that this split does not have all get one code of their own."""
        known = {"": NO_LABEL, **self.label_codes}
        codes = {it: known.get(plain_label(it), len(known)) for it in set(labels)}
        return np.array([codes[label] for label in labels], dtype=np.int64)

    def look_up(self, keys: list[str]) -> NDArray[np.int64]:
        return np.fromiter(map(self.keys.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    @functools.cached_property
    def vectors(self) -> NDArray[np.float32]:
        return semantic.embed(self.settings, [self.shown(key) for key in range(len(self.keys))])

    def shown(self, key: int) -> Any:
        """What a model is shown of the first row with this key."""
        batch, at = self.locate(self.firsts[key])
        return batch.shown(at)

    def prepare(self) -> None:
        """Build every index, so that threads can share them."""
        if self.settings.model and self.keys:
            self.vectors  # noqa: B018

    def copies(self, done: Any) -> Iterator[Hits]:
        """The matches that need no model."""
        raise NotImplementedError

    def match(self, rows: Rows, done: Any) -> Iterator[Hits]:
        """Every match of these rows, in chunks of bounded size. Some chunks may be empty."""
        if not self.keys:
            return
        copies = []
        for hits in self.copies(done):
            if self.settings.model:
                copies.append(hits.rows.astype(np.int64) * len(self.keys) + hits.keys)
            yield hits
        if self.settings.model:
            yield from self._by_model(rows, done, np.concatenate(copies))

    def _by_model(self, rows: Rows, done: Any, copies: NDArray[np.int64]) -> Iterator[Hits]:
        if done.vectors is None:
            done.vectors = semantic.embed_rows(self.settings, rows, done.keys)
        step = _SCORES_AT_ONCE // len(self.keys) + 1
        for start in range(0, len(rows) if done.vectors.any() else 0, step):
            scores = done.vectors[start : start + step] @ self.vectors.T
            at, keys = np.nonzero(scores >= self.settings.semantic_threshold)
            # The last digits depend on how rows were batched, and would make reports differ.
            cosines = scores[at, keys].astype(np.float64).clip(max=1).round(4)
            hits = Hits("semantic", at + start, keys, cosines)
            yield hits.where(~np.isin(hits.rows * len(self.keys) + hits.keys, copies))


def plain_label(value: str) -> str:
    label = trimmed(value).casefold()
    return TRUTH_VALUES.get(label, label)
