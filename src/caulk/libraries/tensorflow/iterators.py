"""TensorFlow: the rows in each element that a Python loop takes from a data set."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import sources
from caulk.flow.kinds import is_data, is_number, shape_of
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.libraries.tensorflow import streams
from caulk.lineage.clock import clock
from caulk.lineage.sites import NOWHERE, Site
from caulk.lineage.values import ONE_ROW, Ancestry, Lineage, new_column

_passes: weakref.WeakKeyDictionary[Any, _Pass] = weakref.WeakKeyDictionary()


class _Pass:
    """How far one iterator has got. Of a new shuffle we know the rows, and make up an order."""

    def __init__(self) -> None:
        self._offset = 0
        self._order: Any = None
        self.latest: list[Lineage] = []

    def _positions(self, stream: streams.Stream, count: int) -> Any:
        total = len(stream.rows)
        at = np.arange(self._offset, self._offset + count) % total
        self._offset += count
        if stream.reshuffle is None or stream.reshuffle.reach < total:
            return at
        if self._order is None or len(self._order) != total:
            self._order = np.random.default_rng(clock()).permutation(total)
        return self._order[at]

    def advance(self, iterator: Any, values: list[Any], site: Site) -> None:
        stream = streams.stream_of(iterator)
        count = next((shape[0] for each in values if (shape := shape_of(each))), 1)
        if stream is None or not len(stream.rows):
            lost = sources.unknown_step(site, "a data set whose rows could not be followed")
            rows = RUN.ledger.new_rows(count)
            self.latest = [Lineage(new_column(Ancestry(lost)), rows=rows) for _ in values]
            return
        stream = stream.mixed(len(values))
        at = self._positions(stream, count if stream.is_batched else 1)
        self.latest = [*stream.with_rows(lambda rows: rows.take(at)).fields]
        for each in self.latest:
            assert each.rows is not None
            each.rows.belong_to(each.rows.parent or each.rows, stream.rows.picked or site)
        if not stream.is_batched:
            self.latest = [each.but(axis=ONE_ROW) for each in self.latest]


def _site() -> Site:
    latest: Site = RUN.saved.get("data set", NOWHERE)
    return next((op.site for op in RUN.thread.stack[-1:]), latest)


def _starting(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def __iter__(self: Any) -> Any:
        iterator = original(self)
        if RUN.active and not RUN.thread.busy:
            with RUN.looking():
                streams.share(self, iterator)
                _passes[iterator] = _Pass()
        return iterator

    return __iter__


def _tagging(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def __next__(self: Any) -> Any:
        element, inner = original(self), getattr(self, "_iterator", self)
        if RUN.active and not RUN.thread.busy and (progress := _passes.get(inner)):
            with RUN.looking(site := _site()):
                tf = sys.modules["tensorflow"]
                values = tf.nest.flatten(element)
                if inner is self and tf.executing_eagerly():
                    RUN.events += 1
                    RUN.touch()
                    progress.advance(self, values, site)
                for value, lineage in zip(values, progress.latest, strict=False):
                    if is_data(value) or is_number(value):
                        put(value, lineage)
        return element

    return __next__


def watch(site: Site) -> None:
    """The one change to `tf.data`: each element gets its lineage as it comes out."""
    RUN.saved["data set"] = site
    module = sys.modules["tensorflow.python.data.ops.dataset_ops"]
    iterator = sys.modules["tensorflow.python.data.ops.iterator_ops"].OwnedIterator
    if hasattr(module.DatasetV2.__iter__, "__wrapped__"):
        return
    for owner, name, wrap in (
        (module.DatasetV2, "__iter__", _starting),
        (iterator, "__next__", _tagging),
        (iterator, "get_next", _tagging),
        (module.NumpyIterator, "__next__", _tagging),
    ):
        RUN.undo.append(functools.partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, wrap(getattr(owner, name)))
