"""PyTorch: data sets and loaders."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, models, reach, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, shape_of, state_of
from caulk.flow.operation import Op, handler
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, entry_for, is_empty, lookup, put
from caulk.libraries.torch.weights import tensors_in
from caulk.lineage.influences import NOTHING, merge_all
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage, blend, new_column

Fields = dict[Any, Lineage]
"""The lineage of each member of a sample, over the whole data set. `None` stands for the rest."""


def _whole(fields: Fields) -> Lineage:
    return fields.get(None) or next(iter(fields.values()))


def _taken(fields: Fields, key: Any, site: Site | None) -> Fields:
    taken: dict[int, Rows] = {}
    for each in fields.values():
        if id(each.rows) not in taken and each.rows is not None:
            taken[id(each.rows)] = each.rows.take(key, site)
    return {name: each.but(rows=taken[id(each.rows)]) for name, each in fields.items()}


def fields_of(dataset: Any, site: Site) -> Fields | None:
    """What the structure of a data set says of its rows, without fetching any sample."""
    state = state_of(dataset)
    if is_instance(dataset, "torch.IterableDataset"):
        return None
    if is_instance(dataset, "torch.TensorDataset"):
        known = next(
            (each for t in dataset.tensors if (each := lookup(t)) and each.many_rows), None
        )
        fields = {}
        for position, tensor in enumerate(dataset.tensors):
            fields[position] = sources.adopted(tensor, lookup(tensor), site, known) or Lineage()
            known = known or fields[position]
        sources.examine(dataset.tensors[0], fields[0])
        return fields
    if is_instance(dataset, "torch.Subset"):
        inner = fields_of(dataset.dataset, site)
        return inner and _taken(
            inner, np.asarray(dataset.indices, np.int64), _made_at(dataset, site)
        )
    if is_instance(dataset, "torch.ConcatDataset"):
        parts = [fields_of(each, site) for each in dataset.datasets]
        if not all(parts):
            return None
        return {None: _anonymous(assembly.end_to_end([_merged(p) for p in parts if p], site))}
    if is_data(dataset) or type(dataset) is list:
        lineage = sources.adopted(dataset, containers.gather(dataset, lookup(dataset), site), site)
        return {None: _anonymous(lineage)} if lineage and lineage.many_rows else None
    return _scanned(dataset, state, site)


def _made_at(dataset: Any, default: Site) -> Site:
    lineage = lookup(dataset)
    return (lineage.site if lineage else None) or default


def _merged(fields: Fields) -> Lineage:
    return _whole(fields).bare(ancestry=blend(each.ancestry for each in fields.values()))


def _anonymous(lineage: Lineage) -> Lineage:
    """Which member is the label is not known, so none descends from any column."""
    return lineage.bare(ancestry=Ancestry(lineage.learned))


def _scanned(dataset: Any, state: dict[str, Any], site: Site) -> Fields | None:
    """The user's own class: its rows are those of whatever it holds that is as long as it is."""
    count = len(dataset)
    found, others = [], []
    for name, value in state.items():
        if is_instance(value, "torch.Dataset") and (inner := fields_of(value, site)):
            lineage: Lineage | None = _merged(inner)
        else:
            held = containers.item(dataset, None, name, value)
            lineage = containers.gather(value, held, site)
        if lineage is not None and lineage.many_rows and lineage.rows is not None:
            found.append(lineage)
        elif lineage is not None and not is_empty(lineage):
            others.append(lineage)
    fitting = [each for each in found if each.rows is not None and len(each.rows) == count]
    if found and not fitting:
        return None
    if not fitting:
        if any(is_data(v) and shape_of(v)[:1] > (count,) for v in state.values()):
            return None
        entry = entry_for(dataset)
        assert entry is not None
        if entry.lineage is None or entry.lineage.rows is None:
            source = RUN.ledger.new_source(type(dataset).__name__, count, site)
            entry.lineage = Lineage(rows=source.rows)
        fitting = [entry.lineage]
    ancestry = Ancestry(blend(each.ancestry for each in (*fitting, *others)).learned)
    return {None: Lineage(ancestry, rows=fitting[0].rows)}


def dataset_lineage(dataset: Any, site: Site, fields: Fields | None = None) -> Lineage | None:
    """A data set as a model that is fitted on it in one call sees it."""
    fields = fields or fields_of(dataset, site)
    if not fields:
        return None
    last = list(fields.values())[-1] if len(fields) > 1 else None
    return _whole(fields).but(detail=models.Dataset(last), index=None)


class Plan:
    """How to tag the batches of one loader."""

    def __init__(self, loader: Any, site: Site) -> None:
        self.site = site
        self.fields = fields_of(loader.dataset, site)
        self.is_streamed = is_instance(loader.dataset, "torch.IterableDataset")
        """Its samples have no indices."""
        inner = loader.dataset
        while is_instance(inner, "torch.Subset"):
            inner = inner.dataset
        is_indexed = is_instance(inner, "torch.Dataset") and not self.is_streamed
        code = getattr(type(inner).__getitem__, "__code__", None) if is_indexed else None
        self.watches = not loader.num_workers and code is not None and code.co_filename in RUN.files
        """Whether the samples must be traced: to confirm `fields`, or else to find them."""
        self.pool: Rows | None = None
        """The rows that a sampler draws from, where they are not the whole data set."""
        self.seen: Any = None
        self.learned = NOTHING
        """The statistics that the code which makes the batches may apply."""
        self.count = len(loader.dataset) if self.watches else 0

    def needs_tracing(self, indices: Any) -> bool:
        return self.watches and (self.seen is None or not self.seen[indices].all())

    def learn(self, indices: Any, samples: list[tuple[Any, Lineage | None]]) -> None:
        """Take the rows and the columns of these samples from their trace."""
        found = _stacked(samples[: len(indices)], self.site) if len(samples) >= len(indices) else {}
        if not found:
            self.watches = False
            return
        if self.seen is None and self.fields is not None:
            whole = _whole(self.fields)
            if whole.rows is not None and whole.rows.take(indices).same(_whole(found).rows):  # type: ignore[arg-type]
                self.fields |= {name: each.but(rows=whole.rows) for name, each in found.items()}
                self.watches = False
                return
        if self.seen is None:
            self.seen = np.zeros(self.count, bool)
            self.fields = {
                name: each.but(
                    rows=Rows(np.full(len(self.seen), UNFILLED), self.site, each.rows.windows)
                )
                for name, each in found.items()
                if each.rows is not None
            }
        self.seen[indices] = True
        for name, each in found.items():
            if self.fields and name in self.fields and each.rows is not None:
                self.fields[name].rows.fill(indices, each.rows.ids)  # type: ignore[union-attr]

    def tag(self, batch: Any, indices: Any) -> None:
        if self.fields is None:
            unknown = sources.unknown_step(self.site, "a data set whose rows could not be followed")
            fields: Fields = {
                None: Lineage(Ancestry(unknown), rows=RUN.ledger.new_rows(len(indices)))
            }
        else:
            fields = _taken(self.fields, indices, self.site)
        for each in fields.values():
            if each.rows is not None:
                each.rows.belong_to(self.pool or each.rows.parent or each.rows, self.site)
        members = (
            batch.items()
            if hasattr(batch, "keys")
            else enumerate(batch)
            if is_a(batch, (list, tuple))
            else [(None, batch)]
        )
        for name, member in members:
            lineage = fields.get(name) if name is not None else _whole(fields)
            if lineage is None:
                rest = fields.get(None) or _anonymous(_merged(fields))
                lineage = rest.but(ancestry=new_column(rest.ancestry))
            _tag_member(member, lineage.plus(self.learned), len(indices))


def _tag_member(member: Any, lineage: Lineage, count: int, depth: int = 2) -> None:
    if is_data(member):
        if member.shape:
            put(member, lineage)
    elif is_a(member, (list, tuple)) and len(member) == count and not any(map(is_data, member[:1])):
        put(member, lineage)
    elif depth and (is_a(member, (list, tuple)) or hasattr(member, "keys")):
        for each in member.values() if hasattr(member, "keys") else member:
            _tag_member(each, lineage, count, depth - 1)


def _stacked(samples: list[tuple[Any, Lineage | None]], site: Site) -> Fields:
    columns: dict[Any, list[Lineage | None]] = {}
    for sample, lineage in samples:
        if is_a(sample, (tuple, dict)):
            names = list(sample) if is_a(sample, dict) else range(len(sample))
            pairs = zip(names, containers.items_of(sample, lineage), strict=True)
        else:
            pairs = zip([0], [(sample, lineage)], strict=True)
        for name, (value, each) in pairs:
            columns.setdefault(name, []).append(containers.gather(value, each, site))
    found = {
        name: assembly.stacked(parts, site, fewest_windows=1) for name, parts in columns.items()
    }
    return {
        name: each.but(axis=0)
        for name, each in found.items()
        if each is not None
        and each.rows is not None
        and len(each.rows) == len(samples)
        and each.axis <= 0
    }


class _Feed:
    """The indices that one iterator has drawn and not yet delivered."""

    def __init__(self) -> None:
        self.sampler: object = None
        self.drawn: collections.deque[Any] = collections.deque()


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
        if RUN.active:
            feed = _feed(self)
            if feed.sampler is not self._sampler_iter:
                feed.sampler = self._sampler_iter
                feed.drawn.clear()
            feed.drawn.append(indices)
            if (plan := _plan_of(self)) and plan.watches and indices is not None:
                RUN.thread.busy = not plan.needs_tracing(_as_array(indices))
        return indices

    return _next_index


def _as_array(indices: Any) -> Any:
    return np.atleast_1d(np.asarray(indices, np.int64))


def _plan_of(iterator: Any) -> Plan | None:
    entry = TABLE.get(id(iterator._index_sampler))
    return entry.slots if entry and type(entry.slots) is Plan else None


def _tagging(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def __next__(self: Any) -> Any:
        plan = _plan_of(self) if RUN.active and not RUN.thread.busy else None
        if plan is None:
            return original(self)
        op, pending = Op(plan.site, None, (), (), {}, "__next__"), [self]
        op.pending = lambda: pending or None
        RUN.stack().append(op)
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
    indices = drawn.popleft() if drawn else None
    if indices is None or not getattr(iterator, "_in_order", True):
        return
    RUN.events += 1
    if plan.is_streamed:
        first = next(tensors_in(batch), None)
        indices = range(len(first) if first is not None and first.shape else len(indices))
    RUN.touch()
    if op.returns:
        plan.learn(_as_array(indices), op.returns)
    plan.tag(batch, _as_array(indices))


def _patch() -> None:
    """The one change to what PyTorch does: note the indices that each batch is made of."""
    base = sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter
    if not hasattr(base.__next__, "__wrapped__"):
        for name, wrap in (("_next_index", _recording), ("__next__", _tagging)):
            RUN.undo.append(functools.partial(setattr, base, name, getattr(base, name)))
            setattr(base, name, wrap(getattr(base, name)))


@handler("torch.DataLoader")
def loader(op: Op) -> Lineage | None:
    made = op.result
    _patch()
    plan, entry = Plan(made, op.site), entry_for(made._index_sampler)
    if entry is not None:
        entry.slots = plan
    code = [(made.collate_fn, lookup(made.collate_fn))]
    if not plan.watches:
        code += [pair for pair in reach.named_by(made.dataset, "__getitem__") if callable(pair[0])]
    held = reach.tracked(code, op.site, 2)
    plan.learned = merge_all(models.settings_of(e, value) for value, e in held if e.rows is None)
    fields = plan.fields
    indices = made.sampler if type(made.sampler) is list else getattr(made.sampler, "indices", None)
    if fields and indices is not None:
        fields = _taken(fields, _as_array(indices), op.site)
        plan.pool = _whole(fields).rows
    return fields and dataset_lineage(made.dataset, op.site, fields)  # type: ignore[return-value]


@handler("torch.random_split", "torch.Subset", "torch.TensorDataset", "torch.ConcatDataset")
def _datasets(op: Op) -> None:
    for made in op.result if type(op.result) is list else [op.result]:
        put(made, Lineage(site=op.site))
        if lineage := dataset_lineage(made, op.site):
            put(made, lineage.but(site=op.site))
