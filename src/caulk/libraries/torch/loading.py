"""PyTorch: data sets and loaders."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, folders, models, reach, records, sources
from caulk.flow.calls import Callee, CallTable, is_instance
from caulk.flow.kinds import CONTAINERS, is_a, is_data, is_scalar, row_at, shape_of, state_of
from caulk.flow.operation import Held, Op, handler
from caulk.flow.session import RUN
from caulk.flow.table import entry_for, is_empty, lookup, put
from caulk.lineage.influences import Learned, merge_all, merged
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage, blend, new_column

_MOST_FIELDS = 8
"""A longer list of tensors that is as long as its batch has one for each sample."""

Fields = dict[Any, Lineage]
"""The lineage of each member of a sample, over the whole data set. `None` stands for the rest."""

DATASETS: CallTable[Callable[[Any, Site], Fields | None]] = CallTable("caulk.libraries")
"""The rows of the data sets of libraries that build on PyTorch."""


def whole_of(fields: Fields) -> Lineage:
    return fields.get(None) or next(iter(fields.values()))


def taken(fields: Fields, key: Any, site: Site | None) -> Fields:
    found: dict[int, Rows] = {}
    for each in fields.values():
        if id(each.rows) not in found and each.rows is not None and each.axis <= 0:
            found[id(each.rows)] = each.rows.take(key, site)
    # Where the rows lie along a later axis, as the steps of a series may, each sample has them all.
    return {
        name: each if each.axis > 0 else each.but(rows=found[id(each.rows)])
        for name, each in fields.items()
    }


def fields_of(dataset: Any, site: Site) -> Fields | None:
    """What the structure of a data set says of its rows, without fetching any sample."""
    state = state_of(dataset)
    if is_instance(dataset, "torch.IterableDataset") or type(dataset) is range:
        return None
    if describe := DATASETS.find(Callee(type(dataset), "", "rows")):
        return describe(dataset, site)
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
        return inner and taken(inner, np.asarray(dataset.indices, np.int64), made_at(dataset, site))
    if is_instance(dataset, "torch.ConcatDataset"):
        parts = [fields_of(each, site) for each in dataset.datasets]
        if not all(parts):
            return None
        return {None: _anonymous(assembly.end_to_end([_merged(p) for p in parts if p], site))}
    if is_data(dataset) or type(dataset) is list:
        lineage = sources.adopted(dataset, containers.gather(dataset, lookup(dataset), site), site)
        return {None: _anonymous(lineage)} if lineage and lineage.many_rows else None
    return _scanned(dataset, state, site)


def made_at(dataset: Any, default: Site) -> Site:
    lineage = lookup(dataset)
    return (lineage.site if lineage else None) or default


def _merged(fields: Fields) -> Lineage:
    return whole_of(fields).bare(ancestry=blend(each.ancestry for each in fields.values()))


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
        # Two data sets that hold the same files or arrays must have the same rows.
        own = (value for value in state.values() if shape_of(value)[:1] == (count,))
        for value in sorted(own, key=lambda value: -len(shape_of(value)) * is_data(value)):
            is_table = is_data(value) and len(shape_of(value)) > 1
            if lineage := (sources.adopted if is_table else records.adopted)(value, None, site):
                fitting = [lineage]
                break
    if not fitting:
        entry = entry_for(dataset)
        assert entry is not None
        if entry.lineage is None or entry.lineage.rows is None:
            source = RUN.ledger.new_source(type(dataset).__name__, count, site)
            entry.lineage = Lineage(rows=source.rows)
        fitting = [entry.lineage]
    folders.compare(fitting[0].rows or Rows(range(0)))
    ancestry = Ancestry(blend(each.ancestry for each in (*fitting, *others)).learned)
    return {None: Lineage(ancestry, rows=fitting[0].rows)}


def dataset_lineage(dataset: Any, site: Site, fields: Fields | None = None) -> Lineage | None:
    """A data set as a model that is fitted on it in one call sees it."""
    fields = fields or fields_of(dataset, site)
    if not fields:
        return None
    last = list(fields.values())[-1] if len(fields) > 1 else None
    return whole_of(fields).but(detail=models.Dataset(last), index=None)


def _applied_by(code: Iterable[Held], site: Site) -> Learned:
    held = reach.tracked([pair for pair in code if callable(pair[0])], site, 2)
    return merge_all(models.settings_of(each, value) for value, each in held if each.rows is None)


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
        fetch = getattr(type(inner), "__iter__" if self.is_streamed else "__getitem__", None)
        code = getattr(fetch, "__code__", None)
        self.watches = code is not None and code.co_filename in RUN.files
        """Whether the samples must be traced: to confirm `fields`, or else to find them."""
        self.pool: Rows | None = None
        """The rows that a sampler draws from, where they are not the whole data set."""
        self.seen: Any = None
        self._unseen = _applied_by(reach.named_by(loader.dataset, "__getitem__"), site)
        self.learned = _applied_by([(loader.collate_fn, lookup(loader.collate_fn))], site)
        """The statistics that the code which makes the batches may apply."""
        self.count = len(loader.dataset) if self.watches and not self.is_streamed else 0
        if not self.watches:
            self._give_up()

    def _give_up(self) -> None:
        self.watches, self.learned = False, merged(self.learned, self._unseen)

    def needs_tracing(self, indices: Any) -> bool:
        return self.watches and (self.seen is None or not self.seen[indices].all())

    def streamed(self, found: Fields | None, count: int) -> None:
        """A stream has no indices, so each batch has the rows that its own trace shows."""
        if found == {}:
            # They are made of data that is new to us, and which of them recur is not known.
            source = RUN.ledger.new_source(f"the stream at {self.site}", count, self.site)
            found = {None: Lineage(Ancestry(self._unseen), rows=source.rows)}
        self.fields = found

    def learn(self, indices: Any, found: Fields) -> None:
        """Take the rows and the columns of these samples from their trace."""
        if not found:
            self._give_up()
            return
        if self.seen is None and self.fields is not None:
            whole = whole_of(self.fields)
            if whole.rows is not None and whole.rows.take(indices).same(whole_of(found).rows):  # type: ignore[arg-type]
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
            fields = taken(self.fields, indices, self.site)
        for each in fields.values():
            if each.rows is not None and each.axis <= 0:
                each.rows.belong_to(self.pool or each.rows.parent or each.rows, self.site)
        members: Iterable[tuple[Any, Any]] = [(None, batch)]
        if is_a(batch, Mapping):
            members = batch.items()
        elif is_a(batch, (list, tuple)) and not len(batch) == len(indices) > _MOST_FIELDS:
            members = enumerate(batch)
        for name, member in members:
            lineage = fields.get(name) if name is not None else whole_of(fields)
            if lineage is None:
                rest = fields.get(None) or _anonymous(_merged(fields))
                lineage = rest.but(ancestry=new_column(rest.ancestry))
            tag_member(member, lineage.plus(self.learned), len(indices))


def _spread(lineage: Lineage, shape: Sequence[int]) -> Lineage:
    """For samples of different sizes that are packed end to end, where each ends is a guess."""
    rows = lineage.rows
    if rows is None or len(rows) in shape[:2] or max(shape) < len(rows):
        return lineage
    axis = 0 if shape[0] > len(rows) and shape[:-1] != (2,) else shape.index(max(shape))
    return lineage.bare(
        rows=rows.take(np.arange(shape[axis]) * len(rows) // shape[axis]), axis=axis
    )


def tag_member(member: Any, lineage: Lineage, count: int, depth: int = 3) -> None:
    if is_data(member):
        if member.shape:
            put(member, _spread(lineage, tuple(member.shape)))
    elif is_a(member, (list, tuple)) and len(member) == count and not any(map(is_data, member[:1])):
        put(member, lineage)
    elif is_a(member, (list, tuple)) and len(member) == count > _MOST_FIELDS:
        for position, each in enumerate(member):
            put(each, row_at(lineage, position))
    elif depth and not is_scalar(member):
        if not is_a(member, CONTAINERS):
            put(member, lineage)
        for each in reach.inside(member):
            if is_data(each) or is_a(each, CONTAINERS) or hasattr(type(each), "keys"):
                own = lineage.but(ancestry=new_column(lineage.ancestry, same_row=False))
                tag_member(each, own, count, depth - 1)


def stacked(samples: list[tuple[Any, Lineage | None]], site: Site) -> Fields:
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


@handler("torch.SubsetRandomSampler")
def _sampler(op: Op) -> None:
    put(op.result, Lineage(site=op.site))


@handler("torch.random_split", "torch.Subset", "torch.TensorDataset", "torch.ConcatDataset")
def _datasets(op: Op) -> None:
    for made in op.result if type(op.result) is list else [op.result]:
        put(made, Lineage(site=op.site))
        if lineage := dataset_lineage(made, op.site):
            put(made, lineage.but(site=op.site))
