"""Hugging Face `datasets`. A data set is followed by row, with one record for all its columns."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, copies, files, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import (
    Kind,
    is_a,
    is_data,
    is_number,
    register_kind,
    row_at,
    source_lineage,
    state_of,
)
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared import indexing
from caulk.libraries.shared.handlers import nothing
from caulk.lineage.influences import Column, Learned, merge_all, spread
from caulk.lineage.values import DATA, Ancestry, Lineage, blend, new_column

Step = Callable[[Op, Any, Lineage, Any], Lineage | None]
"""From a data set and its lineage, the lineage of what a method made of it."""


class _Rows(Kind):
    """A data set, or one of its columns."""

    def shape(self, value: Any) -> tuple[int, ...]:
        return (len(value),)

    def names(self, value: Any) -> Any:
        return value.column_names if is_instance(value, "datasets.Dataset") else None

    def take(self, value: Any, positions: Any) -> Any:
        positions = [int(at) for at in positions]
        if is_instance(value, "datasets.Dataset"):
            return value.select(positions, keep_in_memory=True)
        return value[positions]

    def content(self, value: Any) -> Any:
        return value.to_pandas() if is_instance(value, "datasets.Dataset") else list(value)

    def column(self, value: Any, name: str) -> Any:
        if name not in (self.names(value) or ()):
            return None
        return value.with_format("arrow")[name].to_numpy()

    def is_discrete(self, value: Any) -> bool:
        return "float" not in str(getattr(state_of(value).get("features"), "dtype", ""))

    def getattr(self, op: Op) -> None:
        return None

    def getitem(self, op: Op) -> Lineage | None:
        value, key = op.args
        own = op.rows(value)
        if own is None or own.rows is None:
            return None
        if is_a(key, str):
            return _as_column(own, key)
        if is_number(key):
            found = row_at(own, int(key))
        else:
            found = own.bare(rows=own.rows.take(indexing.as_index(key), op.site))
        return _as_record(op.result, found)


register_kind(_Rows(), "datasets.Dataset", "datasets.Column")


def _as_column(own: Lineage, name: str | None = None) -> Lineage:
    """A column that is asked for by its name is the same in every part of the data."""
    column = RUN.saved.setdefault(("datasets", name), Column(name)) if name else None
    return own.bare(ancestry=new_column(Ancestry(own.learned), column, same_row=False))


def _as_record(result: Any, own: Lineage) -> Lineage:
    """Rows come back as a dictionary of their columns."""
    for name, value in result.items() if type(result) is dict else ():
        if own.many_rows or is_data(value):
            put(value, _as_column(own))
        else:
            containers.set_slot(result, name, value, _as_column(own))
    return own


def _flat(lineage: Lineage) -> Lineage:
    """Which column is the label is not known, so the whole descends from none of them."""
    return lineage.bare(ancestry=Ancestry(lineage.learned))


def _splits(value: Any) -> dict[Any, Any]:
    return dict(value) if is_a(value, dict) else {None: value}


def _physical(dataset: Any) -> Any:
    """Where each row lies in the Arrow table underneath."""
    mapping = dataset._indices
    return np.arange(len(dataset)) if mapping is None else mapping.column(0).to_numpy()


def _positions(op: Op, old: Any, new: Any, start: int) -> Any:
    """`start` is where the rows begin if they are one stretch, for which no mapping is kept."""
    if new._indices is not None and len(new._data) == len(old._data):
        place = np.full(len(old._data), -1)
        place[_physical(old)] = np.arange(len(old))
        return place[_physical(new)]
    if op.name == "select" and len(new):
        given = op.argument("indices")
        if not hasattr(given, "__getitem__"):
            return None
        start = int(np.asarray(given[:1])[0])
    elif op.name == "skip":
        start = len(old) - len(new)
    elif op.name == "shard":
        size, extra = divmod(len(old), op.argument("num_shards"))
        start = size * op.argument("index") + min(op.argument("index"), extra)
    elif op.name in ("shuffle", "sort", "filter") and 0 < len(new) < len(old):
        return None
    return slice(start, start + len(new))


def _picked(op: Op, old: Any, own: Lineage, new: Any, start: int = 0) -> Lineage | None:
    positions = _positions(op, old, new, start)
    if positions is None or own.rows is None:
        return None
    rows = own.rows.take(positions, op.site)
    return own.bare(rows=assembly.with_copies(rows, op.site) if op.name == "select" else rows)


def _given(op: Op) -> Learned:
    """What the user's function, or a new column, brings in."""
    pairs = [*(op.returns or ()), *op.arguments()]
    found = (containers.gather(value, each, op.site) for value, each in pairs)
    return merge_all(spread(each.learned, each.rows) for each in found if each)


@before("datasets.Dataset.map")
def _offer_batches(op: Op) -> None:
    """A function that is given many rows at once can compute a statistic of them."""
    own, size = op.rows(op.receiver), op.argument("batch_size", 1000)
    if own is None or own.rows is None or not op.argument("batched"):
        return
    rows, size, batches = own.rows, size if size and size > 0 else len(own.rows), itertools.count()

    def batch(value: Any) -> Lineage | None:
        if not hasattr(type(value), "keys"):
            return None
        start = next(batches) * size % len(rows)
        return own.bare(rows=rows.take(slice(start, start + size)))

    op.callback = batch


def _kept(op: Op, old: Any, own: Lineage, new: Any) -> Lineage | None:
    return own.bare().plus(_given(op)) if len(new) == len(old) else None


def _each_split(step: Step) -> Callable[[Op], None]:
    def handle(op: Op) -> None:
        before = _splits(op.receiver)
        for name, new in _splits(op.result).items():
            if name in before and is_data(new) and (own := op.rows(before[name])):
                lineage = step(op, before[name], own, new)
                put(new, lineage or sources.lost(new, [own], op.site, f"{op.name}()"))

    return handle


def _methods(names: str) -> list[str]:
    return [
        f"datasets.{cls}.{name}" for cls in ("Dataset", "DatasetDict") for name in names.split()
    ]


handler(*_methods("select shuffle filter sort take skip shard"))(_each_split(_picked))
handler(
    *_methods("map add_column cast* flatten* with_* class_encode_column align_labels_with_mapping"),
    *_methods("remove_columns rename_column* select_columns"),
)(_each_split(_kept))


# Formats, vocabulary, and a dictionary whose members keep their own rows.
handler(*_methods("set_* reset_format formatted_as unique cleanup_cache_files push_to_hub"))(
    nothing
)
handler("datasets.DatasetDict")(nothing)


@handler("datasets.Dataset.train_test_split")
def _split(op: Op) -> None:
    own, start = op.rows(op.receiver), 0
    for new in op.result.values() if own else ():
        assert own is not None
        lineage = _picked(op, op.receiver, own, new, start)
        put(new, lineage or sources.lost(new, [own], op.site, "train_test_split()"))
        start += len(new)


@handler("datasets.concatenate_datasets")
def _concatenated(op: Op) -> Lineage | None:
    parts = [each for value in op.argument(0) if (each := op.rows(value))]
    if not parts or not is_data(op.result):
        return None
    if op.argument("axis") == 1:
        return _flat(parts[0].bare(ancestry=blend(each.ancestry for each in parts)))
    return _flat(assembly.end_to_end(parts, op.site))


@handler(*(f"datasets.Dataset.from_{name}" for name in ("pandas", "polars", "dict", "list")))
def _converted(op: Op) -> Lineage | None:
    given, count = op.argument(0), len(op.result)
    if is_a(given, dict) or is_instance(given, "transformers.BatchEncoding"):
        found = [op.data(column) for column in given.values()]
    else:
        found = [op.rows(given) if is_data(given) else op.data(given)]
    known = [each for each in found if each is not None]
    lead = next((e for e in known if e.many_rows and e.rows and len(e.rows) == count), None)
    if lead is None and any(each.rows is not None for each in known):
        return sources.lost(op.result, known, op.site, f"{op.name}()")
    if lead is None and is_a(given, dict) and given:
        # Later splits of the same lists must find the same rows.
        lead = op.rows(next(iter(given.values())))
    lead = lead or op.rows(op.result)
    if lead is not None:
        put(op.result, _flat(lead).plus(merge_all(each.learned for each in known)))
    return None


@handler("datasets.Dataset.to_pandas", "datasets.Dataset.to_polars", "datasets.Dataset.to_dict")
@handler("datasets.Dataset.to_list")
def _exported(op: Op) -> None:
    own = op.rows(op.receiver)
    if own is None or own.rows is None or op.kwargs.get("batched"):
        return
    if is_data(op.result):
        base = Ancestry(own.learned, DATA)
        put(op.result, source_lineage(op.result, own.rows, base=base))
    else:
        put(op.result, _as_record(op.result, own))


@handler(*_methods("save_to_disk"))
def _save(op: Op) -> None:
    copies.save(op, op.argument(0), op.receiver)


@handler("datasets.load_from_disk", *_methods("load_from_disk"))
def _load_from_disk(op: Op) -> None:
    saved, learned = copies.saved_for(op, op.argument(0))
    if saved is None:
        _load(op)
    elif lineage := copies.restore(saved.snapshot, op.result, learned):
        put(op.result, lineage)


@handler("datasets.load_dataset")
@handler(*_methods("from_csv from_json from_parquet from_text from_generator"))
def _load(op: Op) -> None:
    """Slices such as `train[:80%]` are cut from one split, so that their rows can overlap."""
    name = files.name_of(op.argument(0))
    splits = op.result if type(op.result) is list else _splits(op.result).values()
    for dataset in splits:
        if not is_data(dataset):
            continue
        blocks = _blocks(dataset)
        if blocks is None:
            sources.load([dataset], name, op.site, dataset._fingerprint)
        else:
            parts = [_stretch(op, dataset, name, *block) for block in blocks]
            put(dataset, assembly.end_to_end(parts, op.site))
        if lineage := lookup(dataset):
            put(dataset, _flat(lineage))


def _blocks(dataset: Any) -> list[tuple[Any, int, slice]] | None:
    """Each cached file that the rows come from, its length and the stretch that was read."""
    table = dataset._data
    tables = [each for row in table.blocks for each in row] if hasattr(table, "blocks") else [table]
    found = []
    for each in tables:
        path, replays = getattr(each, "path", None), getattr(each, "replays", ())
        cuts = [(*args, *kwargs.values()) for name, args, kwargs in replays if name == "slice"]
        if path is None or dataset._indices is not None:
            return None
        start = sum(cut[0] for cut in cuts)
        count = len(type(each).from_file(path)) if cuts else len(each)
        found.append((files.stamp(path), count, slice(start, start + len(each))))
    return found or None


def _stretch(op: Op, dataset: Any, name: str, stamp: Any, count: int, cut: slice) -> Lineage:
    whole = dataset if count == len(dataset) == cut.stop - cut.start else np.empty((count, 0))
    # Decoding images or sound, only to look for copies, could take longer than the training.
    plain = all(
        type(each).__name__ in ("Value", "ClassLabel") for each in dataset.features.values()
    )
    sources.load([whole], name, op.site, stamp, describe=whole is dataset and plain)
    lineage = lookup(whole)
    assert lineage is not None
    assert lineage.rows is not None
    return Lineage(rows=lineage.rows.take(cut, op.site))
