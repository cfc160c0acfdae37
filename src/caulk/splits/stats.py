"""The figures of an audit: shared groups and overlapping windows."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.strict_json import to_json
from caulk.data.intervals import Array, Spans
from caulk.splits.arguments import whole_number
from caulk.splits.rows import among

WindowPair = tuple[int, int, float]


def _ordered(items: Iterable[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


@dataclass(frozen=True)
class GroupOverlapStats:
    """The subjects of each side, those of both, and the (subject, session) pairs of both."""

    train_subjects: frozenset[Any] = field(repr=False)
    test_subjects: frozenset[Any] = field(repr=False)
    shared_subjects: frozenset[Any]
    session_pairs: frozenset[Any]

    @property
    def subject_overlap_count(self) -> int:
        return len(self.shared_subjects)

    def to_dict(self, *, max_ids: int | None = None) -> dict[str, Any]:
        """Strict JSON data. Lists stop at `max_ids`, and `NAME_total` keeps each true length."""
        data: dict[str, Any] = {"subject_overlap_count": self.subject_overlap_count}
        names = ("train_subjects", "test_subjects", "shared_subjects", "session_pairs")
        for name in names:
            data[name] = to_json(_ordered(getattr(self, name))[:max_ids])
            data[f"{name}_total"] = len(getattr(self, name))
        data["ids_truncated"] = any(len(data[name]) < data[f"{name}_total"] for name in names)
        return data


@dataclass(frozen=True)
class TemporalOverlapStats:
    """How the test windows overlap the train windows. Pairs and coverage are built on demand."""

    n_train: int
    n_test: int
    n_overlapping: int
    """Test windows that share samples with a train window."""
    n_pairs: int
    max_overlap: float
    """The overlap of the worst pair, over its shorter window."""
    _train: Spans = field(repr=False, compare=False)
    _test: Spans = field(repr=False, compare=False)
    _test_idx: Array = field(repr=False, compare=False)
    _rounding: float = field(repr=False, compare=False)

    @classmethod
    def _measure(
        cls, train: Spans, test: Spans, test_idx: Array, rounding: float
    ) -> tuple[TemporalOverlapStats, Array]:
        counts = test.counts(train, -rounding)
        touching = test.select(counts > 0)
        worst = _snapped(touching.worst_overlap(train), rounding) if len(touching) else 0.0
        figures = (len(train), len(test), len(touching), int(counts.sum()), float(worst))
        return cls(*figures, train, test, test_idx, rounding), touching.rows

    @property
    def overlap_rate(self) -> float:
        """The share of test windows that share samples with a train window."""
        return self.n_overlapping / self.n_test

    @functools.cached_property
    def pairs(self) -> tuple[WindowPair, ...]:
        """Every `(train row, test row, overlap over the shorter window)`, in order of rows."""
        return self._pairs(None)

    @functools.cached_property
    def coverage(self) -> Array:
        """For each entry of `test_idx`, the share of its window that train windows cover.

        NaN where the row's recording is missing.
        """
        return self._coverage(self._test_idx)

    def to_dict(self, max_pairs: int | None = 1000) -> dict[str, Any]:
        """Strict JSON data, with at most `max_pairs` pairs and coverages; `None` gives all."""
        limit = None if max_pairs is None else whole_number(max_pairs, "max_pairs", 0)
        pairs = self._pairs(limit)
        return {
            "n_train": self.n_train,
            "n_test": self.n_test,
            "n_overlapping": self.n_overlapping,
            "overlap_rate": self.overlap_rate,
            "max_overlap": self.max_overlap,
            "n_pairs": self.n_pairs,
            "pairs": [list(pair) for pair in pairs],
            "pairs_truncated": len(pairs) < self.n_pairs,
            "coverage": to_json(self._coverage(self._test_idx[:limit]).tolist()),
            "coverage_truncated": limit is not None and limit < len(self._test_idx),
        }

    def _coverage(self, rows: Array) -> Array:
        spans = self._test.select(among(self._test.rows, rows))
        if not len(spans):
            return np.full(len(rows), np.nan)
        order = np.argsort(spans.rows)
        at = order[np.minimum(np.searchsorted(spans.rows[order], rows), len(order) - 1)]
        return np.where(spans.rows[at] == rows, self._shares(spans)[at], np.nan)

    def _shares(self, spans: Spans) -> Array:
        shares = _snapped(spans.coverage(self._train), self._rounding)
        return np.where(spans.meets(self._train, -self._rounding), shares, 0.0)

    def _pairs(self, limit: int | None) -> tuple[WindowPair, ...]:
        if not self.n_pairs or limit == 0:
            return ()
        i, j = self._train.pairs(self._test, -self._rounding, limit=limit)
        a0, a1, b0, b1 = (
            self._train.start[i],
            self._train.end[i],
            self._test.start[j],
            self._test.end[j],
        )
        shares = (np.minimum(a1, b1) - np.maximum(a0, b0)) / np.minimum(a1 - a0, b1 - b0)
        columns = (self._train.rows[i], self._test.rows[j], _snapped(shares, self._rounding))
        return tuple(zip(*(column.tolist() for column in columns), strict=True))


def _snapped(shares: Any, rounding: float) -> Any:
    """Shares of float windows without their rounding noise: 0.5, not 0.4999999999999998."""
    return np.round(shares, 12) if rounding else shares
