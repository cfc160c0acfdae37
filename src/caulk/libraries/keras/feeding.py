"""Keras: the rows in what `fit`, `evaluate` and `predict` are given."""

from __future__ import annotations

import types
from typing import Any

from caulk.core.lazy import np
from caulk.flow import containers, models, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data, kind_of, shape_of, state_of
from caulk.flow.operation import Op
from caulk.libraries.shared import feeds, indexing, training
from caulk.libraries.shared.handlers import stand_in
from caulk.libraries.tensorflow import streams
from caulk.lineage.values import Ancestry, Lineage, blend


def members(value: Any) -> list[Any]:
    """The arrays of a model with several inputs or outputs, or else nothing."""
    if type(value) not in (list, tuple, dict) or len(value) > 64:
        return []
    found = list(value.values() if type(value) is dict else value)
    return found if all(is_data(each) and shape_of(each) for each in found) else []


def fed(op: Op, value: Any, like: Any = None) -> Any:
    """`value` itself if it is an array, or else something with the lineage of all its rows."""
    if value is None or is_data(value):
        return value
    if arrays := members(value):
        traced = (op.data(each) for each in (*arrays, like))
        lead = next((each for each in traced if each and each.many_rows), None)
        lead = lead or op.rows(arrays[0])
        found = [each for array in arrays if (each := op.rows(array, lead))]
        if len(found) == 1:
            return stand_in(found[0])
        return stand_in(lead and lead.bare(ancestry=blend(each.ancestry for each in found)))
    if type(value) in (list, tuple):
        return value
    if is_instance(value, "torch.DataLoader"):
        return stand_in(training.rows_of(op, value))
    if is_instance(value, "tensorflow.DatasetV2", "tensorflow.OwnedIterator"):
        return stand_in(streams.lineage_of(value))
    if (feed := feeds.of(op, value)) and feed.was_used:
        return stand_in(_offered(op, value, feed.data_set()))
    known = op.lineage(value)
    if known is not None and type(known.detail) is models.Dataset:
        return value
    return stand_in(_held_by(op, value) if is_instance(value, "keras.PyDataset") else None)


def watch(op: Op) -> None:
    """Before the call: note each batch that the user's generator or class will hand over."""
    steps = op.argument("steps") or op.argument("steps_per_epoch")
    passes = op.argument("epochs", 1) if op.name == "fit" else 1
    given = op.argument("x"), op.argument("validation_data")
    for value, most in zip(given, (steps, op.argument("validation_steps")), strict=True):
        is_count = type(most) is int and type(passes) is int and most > 0
        if type(value) is types.GeneratorType:
            feeds.watch_generator(op, value, most * passes if is_count else None)
        elif is_instance(value, "keras.PyDataset"):
            feeds.watch_items(op, value)


def _offered(op: Op, batches: Any, seen: Lineage | None) -> Lineage | None:
    """A class that drops its last batch may leave out other rows on each pass."""
    held = _held_by(op, batches) if seen and is_instance(batches, "keras.PyDataset") else None
    if seen and seen.rows and held and held.rows and seen.rows.set.within(held.rows.set):
        seen.rows.offered = held.rows.set
    return seen


def _held_by(op: Op, batches: Any) -> Lineage | None:
    """The rows of the arrays that the user's class holds, if its length bears that out."""
    state = state_of(batches)
    arrays = {
        name: value
        for name, value in state.items()
        if (is_data(value) or type(value) is list) and shape_of(value) > (1,)
    }
    lengths = sorted({shape_of(value)[0] for value in arrays.values()})
    if not 0 < len(lengths) <= 2:
        return None
    sizes = [value for value in state.values() if type(value) is int and value > 0]
    if not any(len(batches) in (lengths[0] // size, -(-lengths[0] // size)) for size in sizes):
        return None
    long = {name: value for name, value in arrays.items() if shape_of(value)[0] == lengths[-1]}
    held = [
        containers.gather(value, containers.item(batches, None, name, value), op.site)
        for name, value in long.items()
    ]
    found = [each for each in held if each is not None and each.many_rows]
    lead = found[0] if found else sources.adopted(next(iter(long.values())), None, op.site)
    if lead is None or lead.rows is None:
        return None
    rows = lead.rows
    if len(lengths) == 2:
        short = [np.asarray(value) for name, value in arrays.items() if name not in long]
        if not all(_is_index(each, len(rows)) for each in short):
            return None
        rows = rows.take(short[0], op.site)
    return Lineage(Ancestry(blend(each.ancestry for each in found).learned), rows=rows)


def _is_index(values: Any, count: int) -> bool:
    if values.ndim != 1 or values.dtype.kind not in "iu":
        return False
    return bool(0 <= values.min() <= values.max() < count) and len(set(values)) == len(values)


def windowed(op: Op) -> Lineage | None:
    """`TimeseriesGenerator`: each target, after the `length` rows before it."""
    made = op.result
    data = op.rows(op.argument(0))
    targets = op.rows(op.argument(1), data)
    if data is None or targets is None or targets.rows is None or not data.many_rows:
        return None
    at = np.arange(made.start_index, made.end_index + 1, made.stride)
    labels = targets.bare(rows=targets.rows.take(at))
    windows = indexing.windows(data, at - 1, made.length, op)
    return windows.but(detail=models.Dataset(labels))


def count_of(value: Any) -> int:
    first = (members(value) or [value])[0]
    return shape_of(first)[0] if kind_of(first) or type(first) is list else 0
