"""Give an unseeded script the same random draws in each run. Its own seeds still hold."""

from __future__ import annotations

import random
import sys
import zlib
from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np
from caulk.flow.session import RUN


def _seed() -> int:
    # Two stages must not draw alike, or their unseeded splits would agree as they never do.
    return zlib.crc32(ascii(sys.argv).encode()) if RUN.is_child else 0


SEEDERS: dict[str, Callable[[Any], None]] = {
    "torch": lambda module: module.manual_seed(_seed()),
    "tensorflow": lambda module: module.random.set_seed(_seed()),
    "polars": lambda module: module.set_random_seed(_seed()),
}
"""What to do with each module, once it has been imported."""


def fix_all() -> None:
    random.seed(_seed())
    # numpy's `default_rng()` gets its entropy here.
    vars(random)["_urandom"] = random.Random(_seed()).randbytes
    np.random.seed(_seed())
    for name, seed in SEEDERS.items():
        if name in sys.modules:
            seed(sys.modules[name])
