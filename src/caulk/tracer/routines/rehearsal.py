"""What one traced pass of a loop did, and whether more passes like it have anything to show."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from caulk.tracer.adapters.indexing import as_index
from caulk.tracer.flow import containers, models
from caulk.tracer.flow.kinds import CONTAINERS, SEQUENCES, is_a, is_data, kind_of
from caulk.tracer.flow.operation import Op
from caulk.tracer.flow.session import S
from caulk.tracer.flow.table import Entry, entry_for, is_empty, lookup
from caulk.tracer.model.influences import clock
from caulk.tracer.model.ledger import Shown
from caulk.tracer.model.lineage import Lineage
from caulk.tracer.model.rows import Rows, RowSet
from caulk.tracer.model.scores import Score
from caulk.tracer.model.sites import FLIGHT, Place, Site

_MOST_OPERATIONS = 400


class Draw(NamedTuple):
    """A batch: the rows of `whole` at `key`."""

    source: Hashable
    """A loader's plan, or the index of a subscript's site and the id of what it subscripts."""
    whole: Rows
    key: Any
    taken: Rows


def positions(key: Any) -> Any:
    """What a subscript picks along the first axis."""
    return as_index(key[0] if type(key) is tuple and key else key)


class Rehearsal:
    """`is_plain` stays true for as long as the pass may be a mere training step."""

    def __init__(self, loop: Site) -> None:
        self.loop = loop
        self.is_plain = True
        self.sites: set[int] = set()
        self.arms: set[tuple[int, int]] = set()
        """Each conditional expression's site, and the arm that it took."""
        self.functions: set[int] = set()
        """The functions of the user's that ran with hooks."""
        self.callers: dict[int, tuple[bool, Any]] = {}
        """The operations that entered any function, each with its `is_user` and `quiet`."""
        self.held: dict[tuple[int, Any], tuple[dict[Any, Any], Any, Lineage]] = {}
        """The slots of the names, fields and expressions that were given lineage."""
        self.results: dict[int, Lineage] = {}
        """The lineage of each operation's result, where that was an array."""
        self.shown: dict[int, list[Shown]] = {}
        """The scores that each call showed."""
        self.lists: dict[int, tuple[list[Any], Lineage]] = {}
        """The lists that scores were appended to."""
        self.draws: list[Draw] = []
        self.steps: list[tuple[Any, Rows, Place]] = []
        """The weights that an optimiser changed, with the batch and the line of the gradient."""
        self._began, self._first_new_row = clock(), S.ledger.new_rows(1).first
        self._operations = 0
        self._made: dict[int, Rows] = {}
        self._computed: dict[int, Rows] = {}
        self._scores: dict[Score, None] = {}

    def holds(self, slots: dict[Any, Any], key: Any, value: Any, lineage: Lineage | None) -> None:
        if is_a(value, SEQUENCES):
            lineage = containers.structured(value, lineage)
        elif is_a(value, CONTAINERS):
            lineage = containers.gather(value, lineage, self.loop)
        if lineage is None or is_empty(lineage) or lineage.stream:
            self.held.pop((id(slots), key), None)
        else:
            self.held[id(slots), key] = slots, key, lineage

    def assigned(self, pattern: Any, value: Any) -> None:
        """A name, or a tuple of targets, has been given `value`."""
        if type(pattern) is tuple:
            self.holds(pattern[0], pattern[1], value, lookup(value, pattern))
        elif type(pattern) is list and type(value) is tuple:
            for target, each in zip(pattern, value, strict=False):
                self.assigned(target, each)

    def entered(self, function: Site, values: Iterable[Any], is_traced: bool) -> None:
        caller = next(reversed(S.stack()), None)
        if caller is not None and caller.began > self._began:
            self.callers[caller.site.index] = caller.is_user, caller.quiet
        if is_traced:
            self.functions.add(function.index)
            for name, value in zip(function.pattern, values, strict=True):
                self.assigned((function.slots, name), value)

    def stored(self, op: Op) -> None:
        """`op` stores into an attribute or an item."""
        (container, key, value), lineage = op.args, op.inputs[2]
        if lineage is None or is_empty(lineage):
            return
        is_field = op.site.pattern is not None or (is_a(container, dict) and type(key) is str)
        entry: Entry | None = entry_for(container) if is_field and not kind_of(container) else None
        if entry is None or not (entry.slots is None or type(entry.slots) is dict):
            self.is_plain = False
        else:
            entry.slots = entry.slots or {}
            self.holds(entry.slots, key, value, lineage)

    def finished(self, op: Op, result: Any) -> None:
        self._operations += 1
        self.is_plain &= self._operations <= _MOST_OPERATIONS
        lineage = lookup(result, (FLIGHT, op.site.index))
        self.holds(FLIGHT, op.site.index, result, lineage)
        given = [each for each in (*op.inputs, *op.named.values()) if each and not is_empty(each)]
        for each in filter(None, (op.own, *given, lineage)):
            self._met(each)
        if lineage is not None and is_data(result):
            self.results[op.site.index] = lineage
        if shown := S.ledger.lately_shown(op.site, self._began):
            self.shown[op.site.index] = shown
        over = lineage.over if lineage is not None and lineage.rows is None else None
        # A new statistic, and of rows that we knew: the norm of a gradient is of none.
        if over is not None and over.first < self._first_new_row:
            if not any(each.over is over for each in (op.own, *given) if each):
                self._computed[id(over)] = over
        if op.name == "getitem" and lineage is not None:
            self._subscripted(op, lineage)
        if models.fitted_of(op.own) and "fit" in op.name:
            self.is_plain = False
        if given and not op.is_user:
            self._collected(op, given)

    def _met(self, lineage: Lineage) -> None:
        self._scores.update(dict.fromkeys(lineage.trait.scores[-8:]))
        if lineage.rows is not None and lineage.trait.role:
            self._computed[id(lineage.rows)] = lineage.rows

    def _subscripted(self, op: Op, result: Lineage) -> None:
        (container, key), own = op.args, op.inputs[0]
        whole, taken = own.rows if own and not own.axis else None, result.rows
        if whole is None or taken is None or taken is whole or not is_data(container):
            return
        is_batch = id(whole) in self._made or any(whole is each.taken for each in self.draws)
        self._made[id(taken)] = taken
        if not is_batch and taken.parent is whole and whole.take(positions(key)).same(taken):
            self.draws.append(Draw((op.site.index, id(container)), whole, key, taken))

    def _collected(self, op: Op, given: list[Lineage]) -> None:
        """Only scores may pile up unseen: the order of rows in a list would be lost."""
        target = op.args[0] if op.name in ("iadd", "add") else op.receiver
        if type(target) is list and op.name == "append" and given[0].trait.scores:
            self.lists[id(target)] = target, given[0]
        elif is_a(target, (list, set)) or (is_a(target, dict) and op.result is None):
            self.is_plain = False

    def trained(self) -> RowSet | None:
        """The rows of this pass, if all that it computed was of rows that it trained on."""
        batches: dict[Any, list[RowSet]] = {}
        for weights, rows, _ in self.steps:
            batches.setdefault(weights, []).append(rows.set)
        sets = {RowSet.union(each) for each in batches.values()}
        if not self.is_plain or len(sets) != 1 or any(weights.pending for weights in batches):
            return None
        (trained,) = sets
        if not all(rows.set.within(trained) for rows in self._computed.values()):
            return None
        return None if any(score.peek().untouched for score in self._scores) else trained
