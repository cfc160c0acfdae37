"""Keras: the helpers that make or split a `tf.data.Dataset`."""

from __future__ import annotations

import random
from typing import Any

from caulk.core.lazy import np
from caulk.flow import unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data
from caulk.flow.operation import Op, handler
from caulk.libraries.keras.feeding import members
from caulk.libraries.shared import indexing
from caulk.libraries.tensorflow import streams
from caulk.libraries.tensorflow.datasets import file_rows, made
from caulk.libraries.tensorflow.streams import Reshuffle, Stream
from caulk.lineage.clock import clock
from caulk.lineage.values import Lineage

_BUFFER = 8
"""Keras shuffles with a buffer of so many batches."""


def _batched(op: Op, stream: Stream, size: int | None, *, shuffles: bool) -> Stream:
    if shuffles:
        stream = stream._replace(reshuffle=Reshuffle(op.place, _BUFFER * (size or 128)))
    return stream.batched(size) if size else stream


@handler("keras.image_dataset_from_directory", "keras.text_dataset_from_directory")
@handler("keras.audio_dataset_from_directory")
def _from_directory(op: Op) -> None:
    size, shuffles = op.argument("batch_size", 32), op.argument("shuffle", True)
    is_pair = type(op.result) in (list, tuple)
    for at, dataset in enumerate(op.result if is_pair else [op.result]):
        if is_instance(dataset, "tensorflow.DatasetV2"):
            paths = vars(dataset).get("file_paths") or _paths_in(dataset)
            stream = streams.of_rows([file_rows(op, paths)]) if paths else None
            found = stream and _batched(op, stream, size, shuffles=shuffles and not at)
            made(op, dataset, lambda found=found: found)


def _chain(dataset: Any) -> list[Any]:
    """It, its first input, and so on to a source."""
    return [dataset, *(_chain(dataset._inputs()[0]) if dataset._inputs() else ())]


def _paths_in(dataset: Any) -> list[str]:
    """The names that the first of its sources holds."""
    [names, *_] = vars(_chain(dataset)[-1]).get("_tensors") or [None]
    is_text = names is not None and names.dtype.name == "string"
    return [each.decode() for each in names.numpy()] if is_text else []


@handler("keras.timeseries_dataset_from_array")
def _windows(op: Op) -> None:
    data, given = op.rows(op.argument("data")), op.argument("targets")
    targets = op.rows(given, data) if given is not None else None
    if data is None or data.rows is None or not is_instance(op.result, "tensorflow.DatasetV2"):
        return
    width = (op.argument("sequence_length") - 1) * op.argument("sampling_rate", 1) + 1
    first, last = op.argument("start_index") or 0, op.argument("end_index") or len(data.rows)
    count = last - first - width + 1
    count = min(count, len(targets.rows)) if targets and targets.rows else count
    starts = np.arange(0, count, op.argument("sequence_stride", 1)) + first
    fields = [indexing.windows(data, starts + width - 1, width, op)]
    if targets is not None and targets.rows is not None:
        fields.append(targets.bare(rows=targets.rows.take(starts)))
    stream = streams.of_rows(fields)
    shuffles = bool(op.argument("shuffle"))
    if shuffles:
        stream = stream.elements(np.random.default_rng(clock()).permutation(len(starts)), None)
    made(
        op,
        op.result,
        lambda: _batched(op, stream, op.argument("batch_size", 128), shuffles=shuffles),
    )


@handler("keras.split_dataset")
def _split(op: Op) -> Lineage | None:
    """It reads the data set once, and keeps the first and the last of what it has read."""
    given = op.argument(0)
    stream = streams.stream_of(given)
    if arrays := [given] if is_data(given) else members(given):
        lead = op.rows(arrays[0])
        stream = streams.of_rows([op.rows(each, lead) or Lineage() for each in arrays])
    if stream is None or not is_instance(op.result[0], "tensorflow.DatasetV2"):
        return unknown.call(op)
    if stream.ends is None or stream.repeats:
        some = stream.some(op.place, "split_dataset()")
        for side in op.result:
            made(op, side, lambda: some)
        return None
    stream = stream.frozen()
    if stream.is_batched:
        stream = streams.of_rows(stream.fields)
    order = list(range(len(stream.ends)))
    if op.argument("shuffle"):
        seed = op.argument("seed")
        random.Random(clock() if seed is None else seed).shuffle(order)
    for side, dataset in enumerate(op.result):
        chain = _chain(dataset)
        size = next((vars(e)["_batch_size"] for e in chain if "_batch_size" in vars(e)), None)
        count = int(chain[-1].cardinality())
        part = stream.elements(order[-count:] if side else order[:count], op.site)
        made(op, dataset, lambda part=part, size=size: part.batched(int(size)) if size else part)
    return None
