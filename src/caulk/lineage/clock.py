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


def catch_up(seen: int = 0) -> None:
    """From here on, come after all that other processes have done so far, and after `seen`."""
    global _base
    now = max(time.time_ns(), (max(seen, _base) >> _COUNT_BITS + _PROCESS_BITS) + 1)
    _base = (now << _PROCESS_BITS | os.getpid() % (1 << _PROCESS_BITS)) << _COUNT_BITS


catch_up()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=catch_up)
