"""Numbers that tell which came first, and that no other process gives out."""

from __future__ import annotations

import itertools
import os
import time

_COUNT_BITS, _PROCESS_BITS = 36, 22
_count = itertools.count(1).__next__
_base = 0


def clock() -> int:
    return _base + _count()


def moment_of(reading: int) -> int:
    """About when the clock gave `reading`, in nanoseconds as `time.time_ns` counts them."""
    return reading >> _COUNT_BITS + _PROCESS_BITS


def catch_up(seen: int = 0) -> None:
    """From here on, come after all that other processes have done so far, and after `seen`."""
    global _base
    now = max(time.time_ns(), moment_of(max(seen, _base)) + 1)
    _base = (now << _PROCESS_BITS | os.getpid() % (1 << _PROCESS_BITS)) << _COUNT_BITS


catch_up()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=catch_up)
