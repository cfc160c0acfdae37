"""TensorFlow: the methods that shuffle, cut, batch or map a `tf.data.Dataset`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.given import inherited, rows_in
from caulk.flow.operation import Op, handler
from caulk.libraries.shared import compiled
from caulk.libraries.shared.compiled.graphs import positions
from caulk.libraries.tensorflow.datasets import METHOD, Change, made
from caulk.libraries.tensorflow.functions import Known
from caulk.libraries.tensorflow.streams import Reshuffle, Stream
from caulk.lineage.influences import Influence, Learned, merged, upstream
from caulk.lineage.sites import Place
from caulk.lineage.values import Lineage


def _changes(*names: str) -> Callable[[Callable[[Op], Change]], None]:
    """Registers a method, as the change that it makes to its receiver's stream."""

    def register(describe: Callable[[Op], Change]) -> None:
        @handler(*(METHOD + name for name in names))
        def change(op: Op) -> None:
            # While a graph is being built, nothing can be read and nothing may be added to it.
            if sys.modules["tensorflow"].executing_eagerly():
                made(op, op.result, describe(op), op.receiver)

    return register


@_changes("prefetch", "with_options", "assert_cardinality", "snapshot")
def _same(op: Op) -> Change:
    return lambda stream: stream


@_changes("cache")
def _cache(op: Op) -> Change:
    """Each later pass repeats the first."""
    return lambda stream: stream.frozen()._replace(is_cheap=False)


@_changes("repeat")
def _repeat(op: Op) -> Change:
    repeats = op.argument("count") is None or int(op.argument("count")) != 1
    return lambda stream: stream._replace(repeats=stream.repeats or repeats)


@_changes("batch", "padded_batch", "ragged_batch")
def _batch(op: Op) -> Change:
    size, drops, site = int(op.argument("batch_size")), op.argument("drop_remainder"), op.site

    def batched(stream: Stream) -> Stream:
        if drops and stream.ends is not None and not (stream.repeats or stream.reshuffle):
            stream = stream.elements(
                slice(len(stream.ends) // size * size), stream.rows.picked or site
            )
        return stream.batched(size)

    return batched


@_changes("unbatch")
def _unbatch(op: Op) -> Change:
    def unbatched(stream: Stream) -> Stream:
        is_known = stream.is_batched and stream.ends is not None
        ends = np.arange(1, len(stream.rows) + 1) if is_known else None
        return stream._replace(ends=ends, is_batched=False)

    return unbatched


@_changes("enumerate")
def _enumerate(op: Op) -> Change:
    return lambda stream: stream._replace(fields=[stream.field_from([]), *stream.fields])


def _order(shuffled: Any, count: int) -> Any:
    """What the same shuffle makes of positions. With no seed, that is only a likely order."""
    tf = sys.modules["tensorflow"]
    numbers = tf.data.Dataset.range(count)
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(numbers),
        buffer_size=shuffled._buffer_size,
        seed=shuffled._seed,
        seed2=shuffled._seed2,
        output_types=[tf.int64],
        output_shapes=[[]],
        reshuffle_each_iteration=False,
    )
    whole = tf.data.experimental.from_variant(variant, numbers.element_spec).batch(count)
    return whole.get_single_element().numpy()


@_changes("shuffle")
def _shuffle(op: Op) -> Change:
    dataset, place, size = op.result, op.place, int(op.argument("buffer_size"))

    def shuffled(stream: Stream) -> Stream:
        if stream.ends is None or size == 1 or not len(stream.ends):
            return stream
        if dataset._reshuffle_each_iteration is False:
            return stream.elements(_order(dataset, len(stream.ends)), None)
        reach = int(stream.ends[:size][-1]) if size > 0 else len(stream.rows)
        reach += stream.reshuffle.reach if stream.reshuffle else 0
        return stream._replace(reshuffle=Reshuffle(place, reach), is_cheap=False)

    return shuffled


def _cut(stream: Stream, at: slice, place: Place, what: str) -> Stream:
    if stream.ends is None or (stream.repeats and at.start):
        return stream.some(place, what)
    if stream.repeats and (at.stop is None or stream.reshuffle or at.stop >= len(stream.ends)):
        return stream
    if stream.reshuffle is None:
        return stream.elements(at, place.site)._replace(repeats=False)
    # The rows that can fall on either side of the cut, from one pass to the next.
    cut = 0 if at.step else at.start or at.stop or 0
    end = int(stream.ends[:cut][-1]) + stream.reshuffle.reach if cut else None
    what = "shuffle(), which deals a new order on every pass,"
    dealt = Influence("resample", stream.reshuffle.place, what, stream.rows.take(slice(end)).set)
    part = stream.frozen().elements(at, place.site)
    return part if len(part.rows) == len(stream.rows) else part.plus({dealt: None})


@_changes("take", "skip", "shard")
def _part(op: Op) -> Change:
    count = int(op.argument(0))
    if op.name == "shard":
        at = slice(int(op.argument(1)), None, count)
    elif count < 0:
        at = slice(None) if op.name == "take" else slice(0)
    else:
        at = slice(count) if op.name == "take" else slice(count, None)
    return functools.partial(_cut, at=at, place=op.place, what=f"{op.name}() of a data set")


def _brought_in(op: Op, function: Any, given: Sequence[Any]) -> tuple[Known, Learned]:
    """What the user's function draws on, beside the element that it is given."""
    known = Known(op, function, given, None)
    held = [each for _, each in known.captured() if each is not None]
    learned = merged(known.constants.learned, upstream(inherited(held)))
    if rows := rows_in(held):
        what = f"{op.name}() with a function that reads rows of its own"
        learned = merged(learned, sources.unknown_step(op.site, what, rows))
    return known, learned


def _with_own_rows(learned: Learned, stream: Stream) -> Learned:
    """The rows that a function looks up stand in the place of those that it was given."""
    return {
        each.also_of(stream.rows.set) if each.kind == "unknown" and each.bounded else each: rows
        for each, rows in learned.items()
    }


@_changes("map")
def _map(op: Op) -> Change:
    function = op.result._map_func.function
    count = len(function.inputs) - len(function.captured_inputs)
    width = len(sys.modules["tensorflow"].nest.flatten(op.result.element_spec))
    known, learned = _brought_in(op, function, [None] * count)
    graph = known.reader.graph
    flows = graph.wiring((0,) * (count + len(known.captured()))).outputs

    def mapped(stream: Stream) -> Stream:
        if count == len(stream.fields) and width == len(function.outputs):
            reads = ([at for at in positions(flow.reads) if at < count] for flow in flows[:width])
            fields = [stream.field_from([stream.fields[at] for at in each]) for each in reads]
            stream = stream._replace(fields=fields)
        return stream._replace(is_cheap=False).plus(_with_own_rows(learned, stream))

    return mapped


@_changes("filter")
def _filter(op: Op) -> Change:
    source, place, test = op.receiver, op.place, op.result._predicate.function
    is_pure = not any(step._is_stateful for step in test.graph.get_operations())

    def filtered(stream: Stream) -> Stream:
        if not (stream.is_cheap and is_pure and stream.ends is not None) or stream.repeats:
            return stream.some(place, "filter() of a data set")
        tf = sys.modules["tensorflow"]
        ask = tf.autograph.experimental.do_not_convert(lambda *e: test(*tf.nest.flatten(e)))
        [kept] = tf.nest.flatten(source.map(ask).batch(len(stream.ends)).get_single_element())
        return stream.elements(np.flatnonzero(kept), place.site)

    return filtered


@handler(METHOD + "*")
def _any(op: Op) -> Lineage | None:
    """Windows and the like, whose elements are made of the rows in ways that we do not follow."""
    if not is_instance(op.result, "tensorflow.DatasetV2"):
        return unknown.call(op)
    named = compiled.Constants(op, compiled.Constants.named_by(op), ())
    place, what, is_batched = op.place, f"{op.name}() of a data set", op.name.startswith("bucket")

    def changed(stream: Stream) -> Stream:
        stream = stream.mixed(len(stream.fields) + 1).plus(_with_own_rows(named.learned, stream))
        stream = stream._replace(ends=None, is_cheap=False, is_batched=is_batched)
        return stream if keeps_all else stream.some(place, what)

    keeps_all = op.name in ("window", "flat_map", "interleave", "bucket_by_sequence_length")
    made(op, op.result, changed, op.receiver)
    return None
