"""Generators, and other code of the user's that hands a library one batch at a time."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from caulk.flow import containers, models, sources
from caulk.flow.kinds import is_a, is_data, is_users_class
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.lineage.influences import merge_all, spread
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage, blend, new_column
from caulk.record.rows import NO_ROWS

_MOST_MEMBERS = 16
_feeds: dict[int, dict[int, Feed]] = {}
"""By when each call began, and by the id of its argument."""


def _members(value: Any, lineage: Lineage | None) -> Iterator[Held]:
    """The arrays of a batch, in the order of TensorFlow's nests."""
    if is_a(value, (tuple, dict)) or (type(value) is list and _is_nest(value)):
        pairs = containers.items_of(value, lineage)
        if is_a(value, dict):
            pairs = [pairs[at] for _, at in sorted((str(key), at) for at, key in enumerate(value))]
        for pair in pairs:
            yield from _members(*pair)
    else:
        yield value, lineage


def _is_nest(items: list[Any]) -> bool:
    first = lookup(items[0]) if 0 < len(items) <= _MOST_MEMBERS else None
    return first is not None and first.many_rows and is_data(items[0])


def as_data_set(fields: list[Lineage], features: int | None = None) -> Lineage:
    """Several fields as a model sees them: the first `features`, and the next for its labels."""
    count = features or max(len(fields) - 1, 1)
    whole = fields[0]
    if count > 1:
        whole = whole.bare(ancestry=blend(each.ancestry for each in fields[:count]))
    rest = merge_all(spread(each.learned, each.rows) for each in fields[count + 1 :])
    return whole.plus(rest).but(detail=models.Dataset(next(iter(fields[count:]), None)))


class Feed:
    """The rows in all that has been handed over so far, each batch once."""

    def __init__(self, site: Site, most: int | None = None) -> None:
        """Libraries fetch ahead, so batches after the first `most` do not count."""
        self.site = site
        self.features: int | None = None
        """How many of the fields are features."""
        self.is_batched = False
        self._left = most
        self._parts: list[list[Rows]] = []
        self._ancestries: list[Ancestry] = []
        self._seen = NO_ROWS
        self._is_lost = False
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def fetching(self) -> Iterator[Op]:
        """The user's code is traced in here, whichever thread the library runs it in."""
        op, pending = Op(self.site, None, (), (), {}, "__next__"), [self]
        op.pending = lambda: pending or None
        RUN.stack().append(op)
        RUN.events += 1
        try:
            yield op
        finally:
            pending.clear()
            RUN.stack()

    def watching(self, batches: Iterator[Any]) -> Iterator[Any]:
        while True:
            with self.fetching():
                batch = next(batches, self)
            if batch is self:
                return
            self.add(batch)
            yield batch

    def add(self, batch: Any) -> None:
        if not RUN.active or self._left == 0:
            return
        self._left = self._left and self._left - 1
        with self._lock, RUN.looking(self.site):
            identity, handed = RUN.thread.handed
            own = (handed if identity == id(batch) else None) or lookup(batch)
            if type(batch) in (tuple, list) and len(batch) > 1:
                self.features = len([*_members(batch[0], None)])
            found = [containers.gather(*pair, self.site) for pair in _members(batch, own)]
            self._add([each or Lineage() for each in found])

    def _add(self, found: list[Lineage]) -> None:
        rows = next((each.rows for each in found if each.rows is not None), None)
        if rows is None or (self._parts and len(found) != len(self._parts)):
            self._is_lost = True
            return
        if not self._parts:
            self._parts = [[] for _ in found]
            self._ancestries = [each.ancestry for each in found]
        self.is_batched = any(each.many_rows for each in found)
        is_new = not rows.set.within(self._seen)
        self._seen |= rows.set
        for at, each in enumerate(found):
            self._ancestries[at] = self._ancestries[at].plus(each.learned)
            if is_new:
                is_aligned = each.rows is not None and len(each.rows) == len(rows)
                self._parts[at].append(each.rows if is_aligned and each.rows else rows)

    @property
    def was_used(self) -> bool:
        return self._is_lost or bool(self._parts)

    def fields(self) -> list[Lineage] | None:
        with self._lock:
            if not self._parts:
                return None
            lost = (
                sources.unknown_step(self.site, "a batch of unknown rows") if self._is_lost else {}
            )
            found = []
            for parts, ancestry in zip(self._parts, self._ancestries, strict=True):
                parts[:] = [Rows.concatenate(parts)]
                source = RUN.ledger.source_of(parts[0].first)
                if source and parts[0].picked is source.site and parts[0] is not source.rows:
                    # They were taken one by one, at no line that set them apart.
                    parts[0].picked = None
                ancestry = ancestry if ancestry.origin else new_column(ancestry)
                found.append(Lineage(ancestry.plus(lost), rows=parts[0]))
            return found

    def data_set(self) -> Lineage | None:
        fields = self.fields()
        return as_data_set(fields, self.features) if fields else None


def of(op: Op, value: Any) -> Feed | None:
    """What `value` has handed over during the call."""
    return _feeds.get(op.began, {}).get(id(value))


def _attach(op: Op, value: Any, feed: Feed) -> None:
    _feeds.setdefault(op.began, {})[id(value)] = feed
    for began in _feeds.keys() - {op.began, *(each.began for each in RUN.stack())}:
        del _feeds[began]


def watch_generator(op: Op, generator: Any, most: int | None = None) -> None:
    """The library gets one of ours in its place, which yields the same."""
    feed = of(op, generator) or Feed(op.site, most)
    watching = feed.watching(generator)
    _attach(op, generator, feed)
    _attach(op, watching, feed)
    call: Any = op.run or functools.partial(op.function, *op.args, **op.kwargs)
    args = [watching if each is generator else each for each in call.args]
    kwargs = {key: watching if e is generator else e for key, e in call.keywords.items()}
    op.run = functools.partial(call.func, *args, **kwargs)


def watch_items(op: Op, batches: Any) -> None:
    """For an object of the user's that the library asks for each batch by its number."""
    cls: Any = next(each for each in type(batches).__mro__ if "__getitem__" in vars(each))
    if not is_users_class(cls):
        return
    feed, original, earlier = Feed(op.site), vars(cls)["__getitem__"], op.cleanup
    _attach(op, batches, feed)

    @functools.wraps(original)
    def __getitem__(self: Any, index: Any) -> Any:
        if self is not batches or not RUN.active:
            return original(self, index)
        with feed.fetching():
            batch = original(self, index)
        feed.add(batch)
        return batch

    def cleanup() -> None:
        cls.__getitem__ = original
        if earlier:
            earlier()

    cls.__getitem__, op.cleanup = __getitem__, cleanup
