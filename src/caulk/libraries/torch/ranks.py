"""PyTorch: how the ranks of a process group leave lineage for each other.

A rank posts before it enters a collective call. Whoever has come out of that call can therefore
read the post without waiting, and one that is missing will not come.
"""

from __future__ import annotations

import sys
import time
import weakref
from typing import Any

from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.lineage.clock import clock
from caulk.lineage.influences import NOTHING, Learned, Unknown
from caulk.lineage.sites import Place, Site
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Reason
from caulk.record.store import digest

_LONGEST_WAIT = 30.0
"""Seconds. Ranks leave a trainer together, so only one that is not traced takes longer."""


def _meeting_point(store: Any) -> str:
    """The port or file at which the ranks met, which no other job can have at the same time."""
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return str(getattr(store, "port", None) or getattr(store, "path", ""))


class Ranks:
    """The other members of one group, each by its rank in that group."""

    def __init__(self, library: Any, group: Any) -> None:
        self._group = weakref.ref(group)
        self._calls = 0
        self.own: int = group.rank()
        self.members: list[int] = library.get_process_group_ranks(group)
        """The rank of each in the whole job."""
        self.others = [rank for rank in range(len(self.members)) if rank != self.own]
        self.networks = 0
        self.trainings: dict[int, int] = {}
        """The number of each call of a trainer, by when it began."""
        job = _meeting_point(library.distributed_c10d._get_default_store())
        self._shelf = f"ranks/{digest(repr((job, group.group_name, self.members)).encode())}"
        # A later job may meet at the same port, and must not find our posts.
        self._folders = {self.own: f"ranks/{clock():x}"}
        if RUN.exchange:
            RUN.exchange.post(f"{self._shelf}/{self.own}", self._folders[self.own])

    @property
    def calls(self) -> int:
        """How many collective calls the group has begun, including those that we did not see."""
        if (group := self._group()) is not None:
            self._calls = group._get_sequence_number_for_group()
        return self._calls

    def post(self, name: str, value: Any) -> None:
        if RUN.exchange:
            RUN.exchange.post(f"{self._folders[self.own]}/{name}", value)

    def withdraw(self, name: str) -> None:
        if RUN.exchange:
            RUN.exchange.shared.remove(f"{self._folders[self.own]}/{name}")

    def read(self, rank: int, name: str) -> Any:
        """`None` if it is not there. Ask only after a collective call."""
        folder = self._folders.get(rank) or _posted(f"{self._shelf}/{rank}")
        if folder is None:
            return None
        self._folders[rank] = folder
        return _posted(f"{folder}/{name}")

    def swap(self, name: str, value: Any, *, wait: bool) -> list[Any]:
        """What each other rank posts under the same name. They `wait` where all must get there."""
        self.post(name, value)
        deadline = time.monotonic() + _LONGEST_WAIT * wait
        found = dict.fromkeys(self.others)
        while True:
            found = {rank: post or self.read(rank, name) for rank, post in found.items()}
            if all(found.values()) or time.monotonic() >= deadline:
                return list(found.values())
            time.sleep(0.02)


def _posted(name: str) -> Any:
    data = RUN.exchange.shared.read(name) if RUN.exchange else None
    return RUN.exchange.unpack(data) if RUN.exchange and data else None


_groups: weakref.WeakKeyDictionary[Any, Ranks] = weakref.WeakKeyDictionary()


def of_group(group: Any = None) -> Ranks | None:
    """`None` where this process is alone, or is no member."""
    library: Any = sys.modules.get("torch.distributed")
    if library is None or not (library.is_available() and library.is_initialized()):
        return None
    group = library.group.WORLD if group is None else group
    if type(group) is int or group.size() < 2:
        return None
    if group not in _groups:
        _groups[group] = Ranks(library, group)
    return _groups[group]


def in_our_data(rows: RowSet, place: Place) -> Learned:
    """Another rank learned from `rows`, which may be ours where no fingerprint can tell."""
    found = NO_ROWS
    for theirs in RUN.ledger.sources_of(rows):
        for ours in RUN.ledger.sources if theirs.block.is_foreign else ():
            is_named = ours.key is not None or getattr(ours.content, "keys", None) is not None
            is_alike = (ours.site.key, len(ours.rows)) == (theirs.site.key, len(theirs.rows))
            if is_alike and not (is_named or ours.block.is_foreign):
                used = rows & theirs.rows.set
                found |= RowSet(used.start - theirs.start + ours.start, used.bits)
    what = "what another rank learned from data that may be the same as this rank's"
    return {Unknown(place, what, found, Reason.OTHER_PROCESS): None} if found else NOTHING


def unheard(site: Site, what: str) -> Learned:
    what = f"{what} from a rank that is on another machine, or was not traced"
    return unknown_step(site, what, reason=Reason.OTHER_PROCESS)
