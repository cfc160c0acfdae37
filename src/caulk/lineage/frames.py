"""Where a running function keeps the lineage that its values cannot carry themselves.

Each call has a dict of its own. Its keys are names, the index of each expression for the value that
it gave last, and negative numbers for what a statement must remember while it runs.
"""

from __future__ import annotations

import threading
from typing import Any


class ModuleFrame:
    """A module runs once, and its names are the same for all threads."""

    __slots__ = ("current",)

    def __init__(self) -> None:
        self.current: dict[Any, Any] = {}


class _Latest:
    def __get__(self, frames: Frames, _: type) -> dict[Any, Any]:
        return frames.latest


class Frames(threading.local):
    """For each thread, the latest call of one function."""

    # Slots are shared among the threads.
    __slots__ = ("latest",)
    latest: dict[Any, Any]
    current: Any = _Latest()
    """A thread that only runs a closure of the function reads the names of whichever called it."""

    @classmethod
    def new(cls) -> Frames:
        frames = cls()
        frames.latest = {}
        return frames

    def enter(self) -> dict[Any, Any]:
        fresh: dict[Any, Any] = {}
        self.latest = self.current = fresh
        return fresh


Frame = ModuleFrame | Frames
Operand = tuple[Frame, Any]
"""Where to look for the lineage of a value that cannot carry its own: a frame and a key."""
