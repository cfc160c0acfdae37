"""Let a worker run functions that came to it by value, with their hooks.

Such code names its sites by their positions in the parent's list. So the worker keeps the start of
its own list free, and fills it with copies of the parent's sites.
"""

from __future__ import annotations

import copyreg
import io
import os
import pickle
from typing import Any

from caulk.lineage.clock import clock
from caulk.lineage.frames import Frames, ModuleFrame
from caulk.lineage.sites import HOOKED, NOWHERE, SITES, Site
from caulk.record.store import Store

_ROOM = 1 << 18


class _Process:
    name = f"{clock():x}"
    pid = os.getpid()
    free: range = range(0)
    adopted = ""


def hooks_name(name: str = "") -> str:
    """Where a worker keeps its hooks for code from the process that shared `name`."""
    if _Process.pid != os.getpid():
        _Process.name, _Process.pid = f"{clock():x}", os.getpid()
    return f"__caulk_{name.partition('-')[0] or _Process.name}__"


def make_room() -> None:
    _Process.free = range(len(SITES), _ROOM)
    SITES.extend([NOWHERE] * len(_Process.free))
    HOOKED.extend([True] * len(_Process.free))


def _site(site: Site) -> tuple[Any, ...]:
    fields = {name: getattr(site, name) for name in Site.__slots__}
    return object.__new__, (Site,), (None, fields | {"route": None})


def share(folder: Store) -> str:
    """Returns the name by which to adopt them."""
    hooks_name()
    name = f"{_Process.name}-{len(SITES)}"
    if not folder.touch(f"sites/{name}"):
        pickler = pickle.Pickler(buffer := io.BytesIO())
        pickler.dispatch_table = {
            **copyreg.dispatch_table,
            Site: _site,
            Frames: lambda _: (Frames.new, ()),
            ModuleFrame: lambda _: (ModuleFrame, ()),
        }
        pickler.dump(SITES)
        folder.write(f"sites/{name}", buffer.getvalue())
    return name


def adopt(folder: Store, name: str) -> bool:
    """`folder` is the run's own, which only its processes can write to."""
    if name != _Process.adopted:
        theirs, free = pickle.loads(folder.read(f"sites/{name}") or b""), _Process.free
        if len(theirs) > free.stop:
            return False
        SITES[free.start : len(theirs)], _Process.adopted = theirs[free.start :], name
    return True
