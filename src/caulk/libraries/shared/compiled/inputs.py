"""What goes into a compiled function: its data, its constants, and the masks that select rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import containers, reducing, sources
from caulk.flow.kinds import CONTAINERS, is_a, is_data, is_scalar, kind_of, shape_of, source_lineage
from caulk.flow.operation import Held, Op
from caulk.flow.table import is_empty, lookup
from caulk.libraries.shared import closures
from caulk.libraries.shared.array_api import is_concrete, is_random_key
from caulk.libraries.shared.compiled.graphs import NO_INPUT, Flow, Wiring, bit, positions
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import NOTHING, Learned, merge_all, merged
from caulk.lineage.rows import Rows
from caulk.lineage.values import PLAIN, Lineage
from caulk.record.rows import NO_ROWS

_MOST_ITEMS = 16


def _content(value: Any) -> Any:
    kind = kind_of(value)
    return np.asarray(kind.content(value) if kind else value)


def identified(value: Any, candidates: Sequence[Any]) -> Any:
    """The array that the library has converted to `value`, or else `value` itself."""
    if any(each is value for each in candidates):
        return value
    shape = tuple(value.shape)
    for each in candidates:
        if is_data(each) and is_concrete(each) and shape_of(each) == shape:
            ours, theirs = _content(each).ravel(), _content(value).ravel()
            step = max(len(ours) // 1000, 1)
            if np.array_equal(ours[::step].astype(theirs.dtype), theirs[::step]):
                return each
    return value


def choices_in(pairs: Iterable[Held], depth: int = 2) -> Learned:
    """What a call's arguments bring beside the lineage of the arrays in them."""
    found = []
    for value, lineage in pairs:
        if lineage is not None and lineage.rows is None:
            is_setting = is_scalar(value) and not lineage.ancestry.scores
            found.append(lineage.learned if is_setting else decisions_in(lineage.learned))
        if depth and is_a(value, CONTAINERS) and len(value) <= _MOST_ITEMS:
            inner = containers.items_of(value, None)
            found.append(choices_in((p for p in inner if not _is_own(*p)), depth - 1))
    return merge_all(found)


def _is_own(value: Any, lineage: Lineage | None) -> bool:
    return is_data(value) and lineage is lookup(value)


class Constants:
    """What a function read from its closure and its globals when it was compiled."""

    def __init__(self, op: Op, named: Sequence[Held], values: Sequence[Any]) -> None:
        arrays = [value for value, _ in named]
        own = [identified(each, arrays) for each in values]
        named_arrays = set(map(id, arrays))
        self._known = [(each if id(each) in named_arrays else None, lookup(each)) for each in own]
        self.learned = NOTHING
        """From those that Python worked on first, and that may have gone into any output."""
        used, rows = set(map(id, own)), NO_ROWS
        for value, lineage in named:
            if lineage is None or id(value) in used:
                continue
            if lineage.rows is not None:
                rows |= lineage.rows.set
            elif lineage.ancestry.scores or hasattr(type(value), "assign"):
                continue
            # What a layer has been trained on arrives with its variables, at each call.
            kept = {i: None for i in lineage.learned if is_data(value) or i.kind != "fit"}
            self.learned = merged(self.learned, kept)
        if rows:
            what = f"{op.name}(), which is compiled and reads rows that it is not given,"
            self.learned = merged(self.learned, sources.unknown_step(op.site, what, rows))

    def held(self) -> list[Held]:
        return [(value, lineage or lookup(value)) for value, lineage in self._known]

    @staticmethod
    def named_by(op: Op, *functions: Any) -> list[Held]:
        objects = (value for value, _ in op.arguments() if callable(value) or _is_object(value))
        return closures.named_by([*functions, *objects])


def _is_object(value: Any) -> bool:
    return not (is_data(value) or is_a(value, CONTAINERS) or hasattr(type(value), "replace"))


class Inputs:
    """The inputs of one call, by their positions."""

    def __init__(self, op: Op, held: Sequence[Held], unchanged: set[tuple[int, ...]]) -> None:
        """An array that is new to us is data, unless its shape is among the `unchanged`."""
        self.values = [value for value, _ in held]
        self.lineages: list[Lineage | None] = []
        counts, new = [], []
        if any(is_empty(each) for _, each in held):
            # Such as an optimiser's first state, beside a gradient.
            fitted = (value for value, each in held if each and reducing.has_fit(each))
            unchanged = unchanged | set(map(shape_of, fitted))
        for at, (value, lineage) in enumerate(held):
            count = 0
            if is_empty(lineage) or (lineage and lineage.rows and is_random_key(value)):
                lineage = None
                if (shape := shape_of(value)) and shape not in unchanged:
                    new += [] if is_random_key(value) else [at]
            elif lineage and lineage.rows is not None and not lineage.ancestry.scores:
                count = len(lineage.rows) if lineage.many_rows else -1
            self.lineages.append(lineage)
            counts.append(count)
        self._adopted = 0
        if new and not any(counts):
            matrices = [at for at in new if len(shape_of(self.values[at])) > 1]
            at = (matrices or new)[-1]
            self.lineages[at] = sources.adopted(self.values[at], None, op.site)
            counts[at] = shape_of(self.values[at])[0]
        for at in new:
            count = shape_of(self.values[at])[0]
            if not counts[at] and count > 1 and count in counts:
                like = self[counts.index(count)].rows
                assert like is not None
                self.lineages[at] = source_lineage(self.values[at], like, base=PLAIN)
                counts[at], self._adopted = count, self._adopted | bit(at)
        self.counts = tuple(counts)

    def __getitem__(self, at: int) -> Lineage:
        return self.lineages[at] or Lineage()

    def _array(self, at: int) -> Any:
        value = self.values[at]
        return _content(value) if is_data(value) and is_concrete(value) else None

    def _masks(self, others: Sequence[int]) -> list[int] | None:
        """Those among the labels and weights that switch rows off. `None` if we cannot tell."""
        vectors = [at for at in others if len(shape_of(self.values[at])) == 1]
        arrays = {at: self._array(at) for at in vectors} if len(others) > 1 else {}
        switches = [
            at
            for at, array in arrays.items()
            if array is not None and not array.all() and len(np.unique(array)) <= 2
        ]
        for is_mask in (lambda at: arrays[at].dtype == bool, lambda at: self._adopted & bit(at)):
            if 0 < len(masks := [at for at in switches if is_mask(at)]) < len(others):
                return masks
        return None if switches else []

    def selection(self, flow: Flow, wiring: Wiring, used: int) -> tuple[int, Any]:
        """The inputs among `used` that only select rows, and the positions that they select.

        Those are a slice if all the rows count, and `None` if we cannot tell which do.
        """
        indices = positions(flow.picked_by)
        others = positions(used & ~wiring.features & ~flow.picked_by) if wiring.features else []
        masks = self._masks([at for at in others if not self[at].ancestry.role])
        if masks is not None:
            masks += filter(self._is_boolean, indices)
        if masks == [] and not flow.picked_by:
            return 0, slice(None)
        selectors = flow.picked_by | sum({bit(at) for at in masks or ()})
        labels = used & ~wiring.features & ~selectors
        arrays = {at: self._array(at) for at in positions(selectors)}
        counts = {self.counts[at] for at in positions(used & ~selectors)}
        if masks is None or selectors & (NO_INPUT | wiring.negated) or len(counts) != 1:
            return 0, None
        # The labels must be summed over nowhere without a selection.
        is_open = not labels or any(
            reads & labels and not reads & self._selectors_like(selectors, arrays)
            for reads in wiring.reductions
        )
        if is_open or any(array is None or not array.ndim for array in arrays.values()):
            return 0, None
        chosen = [np.flatnonzero(a) if at in masks else a.ravel() for at, a in arrays.items()]
        found = np.unique(np.concatenate(chosen))
        is_valid = found.dtype.kind in "iu" and len(found) and found[-1] < min(counts)
        return (selectors, found) if is_valid else (0, None)

    def _is_boolean(self, at: int) -> bool:
        return "bool" in str(getattr(self.values[at], "dtype", ""))

    def _selectors_like(self, selectors: int, arrays: dict[int, Any]) -> int:
        """One call may score under several masks, each with an output of its own."""
        are_masks = all(map(self._is_boolean, arrays))
        return selectors | sum(
            bit(at) for at in range(len(self.values)) if are_masks and self._is_boolean(at)
        )


def narrowed(op: Op, rows: Rows, at: Any) -> Rows:
    return rows if at is None or type(at) is slice else rows.take(at, op.site)
