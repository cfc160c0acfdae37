"""How alike pairs of small grey images are, once one is shifted and scaled onto the other."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

Floats = Any
"""An array of 32-bit floats. Images are square, and stacked along the first axis."""

_ROUGHLY_ALIKE = 0.74
_MARGIN = 3


@functools.cache
def _gaussian(width: float, side: int) -> Floats:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(side), np.arange(side)) / width) ** 2)
    # Far tails would be subnormal numbers, with which a processor is many times slower.
    weights[weights < 1e-4] = 0
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def both_ways(matrix: Floats, images: Floats) -> Floats:
    """Apply a matrix to the rows and to the columns."""
    count, side, _ = images.shape
    return matrix @ (images.reshape(-1, side) @ matrix.T).reshape(count, side, len(matrix))


def _blur(images: Floats, width: float) -> Floats:
    return both_ways(_gaussian(width, images.shape[1]), images)


def _means(images: Floats) -> Floats:
    return images.mean(axis=(1, 2), keepdims=True)


def detail(images: Floats, finest: float, coarsest: float, around: float, floor: float) -> Floats:
    """What lies between two blurs, at an even contrast, so that light and colour do not count."""
    band = _blur(images, finest) - _blur(images, coarsest)
    power = band * band
    return band / np.sqrt(_blur(power, around) + (floor * _means(power) + 0.05))


def _centres(side: int) -> Floats:
    return (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5


def zoomed(scales: Floats) -> Floats:
    """Placements, which hold a scale and a shift for the height, and the same for the width."""
    return np.stack([scales, 0 * scales] * 2, axis=1).astype(np.float32)


def warp(images: Floats, placements: Floats) -> tuple[Floats, Floats]:
    """The images as they are placed, and 1 wherever that is within them."""
    side = images.shape[1]
    at = (placements[:, ::2, None] * _centres(side) + placements[:, 1::2, None] + 0.5) * side - 0.5
    is_within = ((at > -0.5) & (at < side - 0.5)).astype(np.float32)
    at = at.clip(0, side - 1.001)
    before = at.astype(np.intp)
    weights = np.zeros((*at.shape, side), np.float32)
    cells = np.arange(0, weights.size, side).reshape(at.shape) + before
    weights.ravel()[cells + 1] = after = at - before
    weights.ravel()[cells] = 1 - after
    moved = weights[:, 0] @ images @ weights[:, 1].transpose(0, 2, 1)
    return moved, is_within[:, 0, :, None] * is_within[:, 1, None, :]


def _correlation(one: Floats, other: Floats, weights: Floats) -> Floats:
    dot = functools.partial(np.einsum, "nij,nij->n")
    weighed = one * weights
    return dot(weighed, other) / np.sqrt(dot(weighed, one) * dot(other * weights, other) + 1e-6)


def _fit(fixed: Floats, moving: Floats, placements: Floats, steps: int) -> Floats:
    """Improve the placements of `moving`, as Lucas and Kanade did."""
    count, side, _ = fixed.shape
    down, across = np.gradient(fixed * side, axis=(1, 2))
    centres = _centres(side)
    slopes = np.stack([down * centres[:, None], down, across * centres, across], axis=1)
    slopes = slopes.reshape(count, 4, side * side)
    inverse = np.linalg.inv(slopes @ slopes.transpose(0, 2, 1) + 10 * np.eye(4, dtype=np.float32))
    lowest, highest = np.array([[0.7, -0.2] * 2, [1.43, 0.2] * 2], np.float32)
    for _ in range(steps):
        moved, within = warp(moving, placements)
        error = ((fixed - moved) * within).reshape(count, side * side, 1)
        placements = (placements + (inverse @ (slopes @ error))[..., 0]).clip(lowest, highest)
    return placements


def _corners(images: Floats) -> Floats:
    """Near 1 where there are edges in every direction; 0 on a plain area or a single edge."""
    down, across = np.gradient(images, axis=(1, 2))
    yy, xx, xy = (_blur(it, 1.5) for it in (down * down, across * across, down * across))
    strength = xx + yy
    return 4 * (xx * yy - xy * xy).clip(0) / (strength + (0.02 * _means(strength) + 0.01)) ** 2


def _coarse(images: Floats) -> Floats:
    halving = np.repeat(np.eye(images.shape[1] // 2, dtype=np.float32), 2, axis=1) / 2
    return detail(both_ways(halving, images), 0.5, 2.5, 2, 0.1)


def evidence(fixed: Floats, moving: Floats, placements: Floats) -> Floats:
    """From 0 up: how well the fine detail of each pair agrees, and how much of it there is.

    Frames, horizons and outlines agree in many unrelated images, so it goes by corners and
    textures, away from the edge.
    """
    found = np.zeros(len(fixed), np.float32)
    one, other = _coarse(fixed), _coarse(moving)
    placements = _fit(one, other, placements, 4)
    alike = np.flatnonzero(_correlation(one, *warp(other, placements)) > _ROUGHLY_ALIKE)
    if not len(alike):
        return found
    fixed, moving = fixed[alike], moving[alike]
    one, other = (detail(it, 0.7, 3, 3, 0.1) for it in (fixed, moving))
    moved, within = warp(moving, _fit(one, other, placements[alike], 2))
    inner = np.s_[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    weights = (np.sqrt(_corners(fixed) * _corners(moved)) * within)[inner]
    one, other = (detail(it, 0.6, 1, 2, 0.02)[inner] for it in (fixed, moved))
    agreement = np.arctanh(_correlation(one, other, weights).clip(0, 0.9999))
    found[alike] = agreement * np.sqrt(_means(weights).ravel())
    return found
