"""Near-copies among images. A rough description names a few candidates, which are then aligned."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from caulk.data.pictures.aligning import Floats, both_ways, detail, evidence, warp, zoomed

SIDE = 32
SMALLEST = 16
"""Images with a shorter side have too few pixels to tell a copy from a look-alike."""

Thumbnails = NDArray[np.uint8]
Positions = NDArray[np.intp]

_FREQUENCIES = 9
_SCALES = np.array([1, 0.86, 1 / 0.86], np.float32)
_VIEWS = 2 * len(_SCALES)
_ROUGHLY_ALIKE = 0.68
_AT_ONCE = 256
_SCORES_AT_ONCE = 1 << 23
_PER_EVIDENCE = math.atanh(0.8) / 0.32
"""Puts at 0.8 the evidence at which about 3% of CIFAR-100's matches cross classes."""
_OTHERS = (8, 400)
_LEAD = 3
_SURE = 0.9


@functools.cache
def _cosines() -> tuple[Floats, NDArray[np.bool_], Floats]:
    """The transform, which of its terms are kept, and their signs in a mirror."""
    angles = np.pi * (np.arange(SIDE) + 0.5) / SIDE
    basis = np.cos(angles * np.arange(_FREQUENCIES)[:, None]) * np.sqrt(np.sin(angles))
    down, across = np.mgrid[:_FREQUENCIES, :_FREQUENCIES]
    kept = (np.hypot(down, across) < _FREQUENCIES) & (down + across > 0)
    return basis.astype(np.float32), kept, ((-1.0) ** across[kept]).astype(np.float32)


def _describe(thumbnails: Thumbnails, scale: float = 1) -> Floats:
    """Unit vectors of the lowest frequencies, with little weight on the edges."""
    basis, kept, _ = _cosines()
    parts = [np.zeros((0, kept.sum()), np.float32)]
    for start in range(0, len(thumbnails), _AT_ONCE):
        images = thumbnails[start : start + _AT_ONCE].astype(np.float32)
        if scale != 1:
            images = warp(images, zoomed(np.full(len(images), scale)))[0]
        parts.append(both_ways(basis, detail(images, 1.2, 5, 4, 0.1))[:, kept])
    vectors = np.concatenate(parts)
    # The 1 keeps the rounding errors of a plain image from passing for a pattern.
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)


def _best(scores: Floats, count: int) -> tuple[Positions, Positions]:
    """Rows, and their best views of `count` images, which are then struck from `scores`."""
    rows, found = np.arange(len(scores)), []
    for _ in range(count):
        views = scores.argmax(axis=1)
        is_alike = scores[rows, views] >= _ROUGHLY_ALIKE
        found.append((rows[is_alike], views[is_alike]))
        scores.reshape(len(scores), -1, _VIEWS)[rows, views // _VIEWS] = -1
    return np.concatenate([it[0] for it in found]), np.concatenate([it[1] for it in found])


class PictureIndex:
    """Some images, each of them also mirrored and at other scales. Threads may share it."""

    def __init__(self, thumbnails: Thumbnails, threshold: float) -> None:
        self.thumbnails, self.threshold = thumbnails, threshold
        plain = np.stack([_describe(thumbnails, scale) for scale in _SCALES], axis=1)
        self.views = np.concatenate([plain, plain * _cosines()[2]], axis=1)
        self.bars = np.full(len(thumbnails), np.nan, np.float32)
        """The evidence that a match of each image needs, once one has been a candidate."""

    def search(self, thumbnails: Thumbnails) -> Iterator[tuple[Positions, Positions, Floats]]:
        """Positions among these, those of their near-copies in the index, and the similarities."""
        views = self.views.reshape(-1, self.views.shape[2]).T
        step = max(_SCORES_AT_ONCE // views.shape[1], 32)
        vectors = _describe(thumbnails)
        for start in range(0, len(thumbnails), step):
            scores = vectors[start : start + step] @ views
            open_rows, count = np.arange(start, start + len(scores)), 2
            # An image's candidates are tried from the likeliest down, for as long as some match.
            while len(open_rows):
                at, view = _best(scores, count)
                keys, found = view // _VIEWS, self._evidence(thumbnails[open_rows[at]], view)
                similarities = np.tanh(found.astype(np.float64) * _PER_EVIDENCE).round(3)
                is_match = similarities >= self.threshold
                is_match[is_match] = found[is_match] >= self._bars(keys[is_match])
                yield (
                    open_rows[at[is_match]],
                    keys[is_match],
                    similarities[is_match].clip(max=0.999),
                )
                again = np.unique(at[is_match])
                scores, open_rows, count = scores[again], open_rows[again], min(2 * count, 64)

    def _evidence(self, thumbnails: Thumbnails, views: Positions) -> Floats:
        found = np.zeros(len(views), np.float32)
        for start in range(0, len(views), _AT_ONCE):
            some = np.s_[start : start + _AT_ONCE]
            keys, kinds = np.divmod(views[some], _VIEWS)
            is_mirrored = (kinds >= len(_SCALES))[:, None, None]
            fixed = np.where(is_mirrored, thumbnails[some, :, ::-1], thumbnails[some])
            moving, scales = self.thumbnails[keys], _SCALES[kinds % len(_SCALES)]
            found[some] = evidence(fixed.astype("f4"), moving.astype("f4"), zoomed(scales))
        return found

    def _bars(self, keys: Positions) -> Floats:
        """Handwritten digits, say, all look alike, so a copy must be well ahead of the others."""
        new = np.unique(keys[np.isnan(self.bars[keys])])
        if len(new):
            self.bars[new] = self._own_bars(new).clip(self.usual_bar)
        return self.bars[keys]

    @functools.cached_property
    def usual_bar(self) -> float:
        return float(np.percentile(self._own_bars(self._spread(100)), 75))

    @property
    def is_strict(self) -> bool:
        """Whether the images look so alike that the threshold alone would not do."""
        return math.tanh(self.usual_bar * _PER_EVIDENCE) > self.threshold

    def _spread(self, most: int) -> Positions:
        return np.linspace(0, len(self.bars) - 1, min(most, len(self.bars))).astype(np.intp)

    def _own_bars(self, keys: Positions) -> Floats:
        """From a sample of the other images, less the closest, which may be a copy itself."""
        fewest, most = _OTHERS
        others = self._spread(most)
        found = np.zeros((len(keys), len(others) + 1), np.float32)
        if len(others) >= fewest:
            scores = self.views[keys, 0] @ self.views[others].reshape(-1, self.views.shape[2]).T
            scores.reshape(len(keys), -1, _VIEWS)[others == keys[:, None]] = -1
            at, view = _best(scores, 4)
            views = others[view // _VIEWS] * _VIEWS + view % _VIEWS
            found[at, view // _VIEWS] = self._evidence(self.thumbnails[keys[at]], views)
        return np.minimum(_LEAD * np.sort(found, axis=1)[:, -2], _SURE)
