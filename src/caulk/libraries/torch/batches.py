"""PyTorch: which samples go into each batch of a loader, in this process or in a worker."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import reach
from caulk.flow.calls import is_instance
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, entry_for
from caulk.libraries.shared import tasks
from caulk.libraries.torch import replicas
from caulk.libraries.torch.loading import (
    Fields,
    Plan,
    dataset_lineage,
    made_at,
    stacked,
    taken,
    whole_of,
)
from caulk.libraries.torch.weights import tensors_in
from caulk.lineage.clock import clock
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage

_THOROUGH = ("SequentialSampler", "RandomSampler", "DistributedSampler", "SubsetRandomSampler")


class _Order(NamedTuple):
    """Goes to a worker in place of the indices of a batch, while the plan has yet to learn."""

    indices: Any
    post: str = ""
    """Where to leave the lineage of the samples. Without it, they need no trace."""
    site: bytes = b""
    only_rows: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, tuple(self)


def _arrived(*fields: Any) -> _Order:
    """A worker that was not forked has none of our changes yet."""
    _patch()
    if not RUN.only_tasks:
        RUN.only_tasks = True
        RUN.go_inert()
    return _Order(*fields)


def _fetching(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(original)
    def fetch(self: Any, order: Any) -> Any:
        if type(order) is not _Order:
            return original(self, order)
        if not (order.post and RUN.exchange):
            return original(self, order.indices)
        site, pending = RUN.exchange.unpack(order.site), [self]
        try:
            with tasks.working():
                op = _begin(site, pending)
                RUN.events += 1
                batch = original(self, order.indices)
                with RUN.looking(site):
                    is_stream = hasattr(self, "dataset_iter")
                    found = (
                        _streamed(op, batch, order.indices)
                        if is_stream
                        else _found(op, order.indices)
                    )
                    if found and order.only_rows:
                        found = {name: _only_rows(each) for name, each in found.items()}
                    RUN.exchange.post(order.post, found)
            return batch
        finally:
            pending.clear()
            RUN.go_inert()

    return fetch


def _only_rows(lineage: Lineage) -> Lineage:
    return Lineage(rows=lineage.rows and Rows(lineage.rows.ids))


def _begin(site: Site, pending: list[Any]) -> Op:
    op = Op(site, None, (), (), {}, "__next__")
    op.pending = lambda: pending or None
    RUN.stack().append(op)
    return op


def _found(op: Op, indices: Any) -> Fields:
    """What the trace of the user's `__getitem__` has shown of a batch."""
    count, samples = len(_as_array(indices)), op.returns or []
    return stacked(samples[:count], op.site) if len(samples) >= count else {}


def _size_of(batch: Any, indices: Any) -> int:
    """The last batch of a stream may have fewer samples than were asked for."""
    first = next(tensors_in(batch), None)
    return len(first) if first is not None and first.shape else len(indices)


def _streamed(op: Op, batch: Any, indices: Any) -> Fields | None:
    """Likewise for `__iter__`. Empty if the samples are new to us, and `None` if they are lost."""
    samples = op.returns or []
    found = stacked(samples, op.site) if len(samples) == _size_of(batch, indices) else {}
    is_new = samples and not found and not any(reach.tracked(samples, op.site, 2))
    return found if found or is_new else None


def _is_posted(post: str) -> bool:
    return bool(RUN.exchange and RUN.exchange.shared.read(post))


def _collected(post: str) -> Fields:
    data = RUN.exchange.shared.read(post) if RUN.exchange else None
    if not (data and RUN.exchange):
        return {}
    RUN.exchange.shared.remove(post)
    found: Fields = RUN.exchange.unpack(data)
    return found


class _Feed:
    """The indices that one iterator has drawn and not yet delivered."""

    def __init__(self) -> None:
        self.sampler: object = None
        self.drawn: collections.deque[tuple[Any, str]] = collections.deque()
        """Each with the name of the post that a worker will leave for it, if any."""


def _feed(iterator: Any) -> _Feed:
    entry = entry_for(iterator)
    assert entry is not None
    if entry.slots is None:
        entry.slots = _Feed()
    return entry.slots  # type: ignore[no-any-return]


def _recording(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def _next_index(self: Any) -> Any:
        indices = original(self)
        if not RUN.active:
            return indices
        feed, plan, order = _feed(self), _plan_for(self._index_sampler), None
        if feed.sampler is not self._sampler_iter:
            feed.sampler = self._sampler_iter
            feed.drawn.clear()
        if plan and plan.is_streamed and not self._num_workers:
            RUN.thread.busy = not plan.watches
        elif plan and plan.is_streamed:
            if plan.watches and indices is not None and RUN.exchange:
                order = _Order(indices, f"batches/{clock():x}", RUN.exchange.pack(plan.site))
        elif plan and plan.watches and indices is not None:
            is_new = plan.needs_tracing(_as_array(indices))
            if not self._num_workers:
                RUN.thread.busy = not is_new
            elif RUN.exchange:
                order = _Order(indices)
                if is_new:
                    site = RUN.exchange.pack(plan.site)
                    order = _Order(indices, f"batches/{clock():x}", site, plan.seen is not None)
        feed.drawn.append((indices, order.post if order else ""))
        return order or indices

    return _next_index


def _as_array(indices: Any) -> Any:
    return np.atleast_1d(np.asarray(indices, np.int64))


def _plan_for(sampler: Any) -> Plan | None:
    entry = TABLE.get(id(sampler))
    return entry.slots if entry and type(entry.slots) is Plan else None


def _tagging(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def __next__(self: Any) -> Any:
        plan = _plan_for(self._index_sampler) if RUN.active and not RUN.thread.busy else None
        if plan is None:
            return original(self)
        pending = [self]
        op = _begin(plan.site, pending)
        # The user's `__getitem__` runs plain, unless the plan has yet to learn from it.
        RUN.thread.busy = True
        try:
            batch = original(self)
            RUN.thread.busy = True
            try:
                _deliver(self, plan, batch, op)
            except Exception as error:
                RUN.fault(error, plan.site)
            return batch
        finally:
            pending.clear()
            RUN.thread.busy = False

    return __next__


def _deliver(iterator: Any, plan: Plan, batch: Any, op: Op) -> None:
    drawn = _feed(iterator).drawn
    while plan.is_streamed and len(drawn) > 1 and drawn[0][1] and not _is_posted(drawn[0][1]):
        # That order went to a worker whose part of the stream had ended.
        drawn.popleft()
    indices, post = drawn.popleft() if drawn else (None, "")
    if indices is None or not getattr(iterator, "_in_order", True):
        return
    RUN.events += 1
    RUN.touch()
    if plan.is_streamed:
        found = _collected(post) if post and _is_posted(post) else _streamed(op, batch, indices)
        indices = range(_size_of(batch, indices))
        plan.streamed(found, len(indices))
    elif plan.watches and (post or op.returns):
        plan.learn(_as_array(indices), _collected(post) if post else _found(op, indices))
    plan.tag(batch, _as_array(indices))


def _starting(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def _get_iterator(self: Any) -> Any:
        """A worker that is not forked gets its data set in a pickle, which lineage must follow."""
        if RUN.active and not RUN.thread.busy and not _plan_for(self._index_sampler):
            with RUN.looking():
                _meet(self)
        plan = _plan_for(self._index_sampler) if RUN.active and self.num_workers else None
        if plan is None or not plan.needs_tracing(slice(None)):
            return original(self)
        reduction: Any = sys.modules["multiprocessing.reduction"]
        dump, reduction.dump = reduction.dump, tasks.with_lineage(reduction.dump, always=True)
        try:
            return original(self)
        finally:
            reduction.dump = dump

    return _get_iterator


def _patch() -> None:
    """The one change to what PyTorch does: note the indices that each batch is made of."""
    module = sys.modules["torch.utils.data.dataloader"]
    if hasattr(module._BaseDataLoaderIter.__next__, "__wrapped__"):
        return
    for owner, name, wrap in (
        (module._BaseDataLoaderIter, "_next_index", _recording),
        (module._BaseDataLoaderIter, "__next__", _tagging),
        (module.DataLoader, "_get_iterator", _starting),
        (module._utils.fetch._MapDatasetFetcher, "fetch", _fetching),
        (module._utils.fetch._IterableDatasetFetcher, "fetch", _fetching),
    ):
        RUN.undo.append(functools.partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, wrap(getattr(owner, name)))


def _meet(made: Any) -> None:
    """A loader that a library made, and that the script now runs over."""
    frame: Any = sys._getframe(2)
    while (
        frame.f_code.co_name in ("__iter__", "__next__")
        and frame.f_code.co_filename not in RUN.units
    ):
        frame = frame.f_back
    if unit := RUN.units.get(frame.f_code.co_filename):
        _planned(made, Site(unit, frame.f_lineno))


@before("torch.Module.parameters", "torch.Module.train", "torch.Module.eval", "torch.Module.to")
def _watch_loaders(op: Op) -> None:
    _patch()


@handler("torch.DataLoader", "torch.DataLoader.__init__")
def loader(op: Op) -> Lineage | None:
    _patch()
    return _planned(op.result if op.receiver is None else op.receiver, op.site)


def _planned(made: Any, site: Site) -> Lineage | None:
    plan, entry = Plan(made, site), entry_for(made._index_sampler)
    if entry is not None:
        entry.slots = plan
    fields = plan.fields
    indices = made.sampler if type(made.sampler) is list else getattr(made.sampler, "indices", None)
    if fields and indices is not None:
        fields = taken(fields, _as_array(indices), made_at(made.sampler, site))
        plan.pool = whole_of(fields).rows
    sampler = getattr(made.batch_sampler, "sampler", None)
    is_thorough = sampler is made.sampler and type(sampler).__name__ in _THOROUGH
    if fields and is_thorough and is_instance(sampler, "torch.Sampler"):
        replicas.SERVED_WHOLE.update(each.rows for each in fields.values() if each.rows)
    return fields and dataset_lineage(made.dataset, site, fields)  # type: ignore[return-value]
