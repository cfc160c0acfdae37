"""PyTorch: copies of one network in several ranks, each of which learns from the rows of all."""

from __future__ import annotations

import weakref

from caulk.core.lazy import np
from caulk.libraries.torch import ranks
from caulk.libraries.torch.weights import Weights
from caulk.lineage.influences import NOTHING, Influence, Learned
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place
from caulk.record.rows import RowSet

SERVED_WHOLE: weakref.WeakSet[Rows] = weakref.WeakSet()
"""The pools of loaders that go through all their rows. One post stands for every batch."""


class Replica:
    """Tells the other ranks what is new to these weights, and takes in what they have told."""

    def __init__(self, group: ranks.Ranks, place: Place, *, is_by_hand: bool = False) -> None:
        self._group = group
        self._name = f"network-{group.networks}"
        group.networks += 1
        self.is_by_hand = is_by_hand
        """The script itself averages the gradients, whichever call they come from."""
        self._posts = 0
        self._heard = dict.fromkeys(group.others, 0)
        self._doubt = ranks.unheard(place.site, "gradients")
        self._began = group.calls
        self.start_afresh()

    def start_afresh(self) -> None:
        self._rows = np.zeros(0, bool)
        self._pools: weakref.WeakSet[Rows] = weakref.WeakSet()
        self._influences: set[Influence] = set()

    def _has_new(self, rows: Rows) -> bool:
        ids = rows.ids[rows.ids >= 0]
        if len(ids) and (last := int(ids.max())) >= len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros(last + 1, bool)])
        is_new = not self._rows[ids].all()
        self._rows[ids] = True
        return is_new

    def tell(self, rows: Rows, learned: Learned, place: Place) -> None:
        """Their gradient is about to be shared."""
        if (pool := rows.parent) is not None and pool in SERVED_WHOLE:
            is_new, rows = pool not in self._pools, pool
            self._pools.add(pool)
        else:
            is_new = self._has_new(rows)
        new = {each: reached for each, reached in learned.items() if each not in self._influences}
        if is_new or new:
            self._influences.update(new)
            self._group.post(f"{self._name}-{self._posts}", (self._group.calls, rows, new, place))
            self._posts += 1

    def catch_up(self, weights: Weights) -> None:
        calls = self._group.calls
        if "fit" not in weights.stages or calls == self._began:
            return
        for rank in self._heard:
            while post := self._group.read(rank, f"{self._name}-{self._heard[rank]}"):
                before_call, rows, learned, place = post
                if before_call >= calls:
                    # That rank is a step ahead of ours.
                    break
                self._heard[rank] += 1
                self._has_new(rows)
                weights.trained_on(rows, place)
                used = RowSet.union([rows.set, *(each.rows for each in learned)])
                weights.learned.update({**learned, **ranks.in_our_data(used, place)})
        if self._doubt and all(self._heard.values()):
            weights.learned = {i: r for i, r in weights.learned.items() if i not in self._doubt}
            self._doubt = NOTHING
        elif self._doubt:
            weights.taint(self._doubt)


def share_by_hand(weights: Weights, group: ranks.Ranks) -> None:
    """The script is about to average these weights, or their gradients."""
    if weights.replica is None and (fit := weights.stages.get("fit")):
        weights.replica = Replica(group, fit.place, is_by_hand=True)
        rest = {each: reached for each, reached in weights.learned.items() if each is not fit}
        weights.replica.tell(Rows(fit.rows.ids()), rest, fit.place)
