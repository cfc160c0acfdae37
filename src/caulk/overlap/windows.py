"""Every stretch of a few characters in some texts, by its hash."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Index files hold these hashes, so they must never change.
_MIX = np.uint64(0x9E3779B97F4A7C15)


def windows_of(texts: Sequence[str], width: int) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """The hashes of all windows in order, and how many each text has. The high bits are best.

    A text that is too short is padded to one window.
    """
    padded = [text.ljust(width, "\0") for text in texts]
    lengths = np.fromiter(map(len, padded), np.intp, len(padded))
    joined = "".join(padded) + "\0" * (width - 1)
    chars = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
    hashes = np.zeros(len(joined) - width + 1, np.uint64)
    for at in range(width):
        hashes += chars[at : at + len(hashes)]
        hashes *= _MIX
    is_within = np.ones(len(hashes), np.bool_)
    is_within[np.cumsum(lengths)[:, None] - np.arange(1, width)] = False
    return hashes[is_within], lengths - width + 1
