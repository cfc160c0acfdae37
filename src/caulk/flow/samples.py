"""What the scan of the data needs: each source's columns, and a sample of each training set."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow.kinds import SEQUENCES, kind_of, shape_of
from caulk.flow.session import RUN
from caulk.lineage import cells
from caulk.lineage.blocks import DataSource
from caulk.lineage.clock import clock
from caulk.lineage.rows import Rows
from caulk.lineage.scans import Sample
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage

_CELLS_IN_ALL = 3 * cells.MOST_CELLS
_FEWEST_ROWS = 60
_MOST_FEATURES = 20_000
_MOST_SPARSE_FEATURES = 200
_MOST_PER_LINE = 8
_MOST_SAMPLES = 32
_MOST_PIXELS = 256
_MOST_IN_BATCH = 4000
_CELLS_IN_BATCHES = 8000 * _MOST_PIXELS


def keep_columns(source: DataSource, tables: Sequence[Any], *, loaded: bool) -> None:
    kinds = [kind_of(table) for table in tables]
    is_table = any(kind and kind.is_table for kind in kinds)
    if (loaded or (is_table and len(source.rows) >= _FEWEST_ROWS)) and not any(
        hasattr(table, "nnz") for table in tables
    ):
        used = RUN.saved.get("cells", 0)
        flat = [pair for pair in zip(tables, kinds, strict=True) if len(shape_of(pair[0])) <= 2]
        # Without a copy the scan has less to go by, and nothing else is lost.
        with contextlib.suppress(Exception):
            data = [kind.content(table) if kind else table for table, kind in flat]
            source.cells = cells.Cells(data, min(cells.MOST_CELLS, _CELLS_IN_ALL - used))
            RUN.saved["cells"] = used + source.cells.size


def _taken(value: Any, positions: Any) -> Any:
    kind = kind_of(value)
    return kind.content(kind.take(value, positions)) if kind else [value[at] for at in positions]


def _matrix(table: Any) -> Any:
    from caulk.data.chance import columns_in
    from caulk.scan.columns import as_numbers, typed

    if hasattr(table, "nnz"):
        commonest = np.argsort(-np.bincount(table.indices), kind="stable")[:_MOST_SPARSE_FEATURES]
        table = table[:, commonest].toarray()
    if (array := np.asarray(table)).dtype.kind in "biuf":
        array = array.reshape(len(array), -1)
        return array[:, :: array.shape[1] // _MOST_FEATURES + 1].astype(float)
    columns = columns_in(table) if hasattr(table, "columns") else array.reshape(len(array), -1).T
    return np.column_stack([as_numbers(typed(np.asarray(column))) for column in columns])


def _loaded_names(data: Lineage, value: Any, width: int) -> list[str | None]:
    """For each feature that is a loaded column or a recoding of one, that column's title."""
    if data.columns is not None and len(data.columns) == width:
        columns = [ancestry.column for ancestry in data.columns]
        return [
            cells.title_of(each.home[1], each.name) if each and each.home else None
            for each in columns
        ]
    whole, kind = data.ancestry.column, kind_of(value)
    if whole is None or whole.name is not None or not whole.loaded or width < 2:
        return []
    # The table is too wide for its columns to be followed one by one.
    names = kind.names(value) if kind else None
    names = range(width) if names is None or len(names) != width else names
    return [cells.title_of(0, name) for name in names]


def _sample(event: Any, data: Lineage, rows: Rows, picks: Any) -> Sample | None:
    from caulk.scan.columns import in_runs, typed
    from caulk.scan.split import sample_size

    value, shape, kind = event.on, shape_of(event.on), kind_of(event.on)
    width = _MOST_SPARSE_FEATURES if hasattr(value, "nnz") else math.prod(shape[1:])
    ids = rows.ids
    chosen = in_runs(ids, sample_size(width))
    chosen = chosen[(np.diff(ids[chosen], prepend=-1) > 0) & (ids[chosen] >= 0)]
    positions = chosen if picks is None else np.arange(shape[0])[picks][chosen]
    labels = np.asarray(_taken(event.labels, positions))
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (labels.sum(axis=1) == 1).all():
            return None
        labels = labels.argmax(axis=1).astype(str)
    features = _matrix(_taken(value, positions))
    if (used := event.columns) is not None:
        names = kind.names(value) if kind else None
        place = {} if names is None else {name: at for at, name in enumerate(names)}
        is_mask = all(str(each) in ("True", "False") for each in used)
        features = features[:, list(used) if is_mask else [place.get(each, each) for each in used]]
    names = _loaded_names(data, value, features.shape[1])
    return Sample(Rows(ids[chosen]), features, typed(labels.reshape(len(positions))), names)


def of_training(
    event: Any, data: Lineage, labels: Lineage | None, site: Site, picks: Any = None
) -> int:
    """The number of a sample of the data in a `Fit` or a `CrossValidation`, or 0 if there is none.

    `picks` are the rows of the event's arguments that `data` has been cut down to.
    """
    rows, ledger = data.rows, RUN.ledger
    if rows is None or labels is None or data.axis or len(rows) < _FEWEST_ROWS:
        return 0
    shape = shape_of(event.on)
    if not shape or shape[:1] != shape_of(event.labels)[:1] or rows.windows:
        return 0
    if not (kind_of(event.on) or type(event.on) in SEQUENCES):
        return 0
    # Rival models and further folds learn from the same data, and one sample serves them all.
    cells_used = frozenset(column for column in data.ancestry.origin if column.loaded)
    key = ("sample", cells_used or data.ancestry.origin, labels.ancestry.column, shape[1:])
    number, seen = RUN.saved.get(key, (0, None))
    if number in ledger.samples and 2 * (rows.set & seen).size >= rows.set.size:
        return int(number)
    line = ("samples", RUN.place(site))
    RUN.saved[line] = RUN.saved.get(line, 0) + 1
    sample = None
    if RUN.saved[line] <= _MOST_PER_LINE:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            sample = _sample(event, data, rows, picks)
    if sample is None or not sample.features.size:
        return 0
    ledger.samples[number := clock()] = sample
    RUN.saved[key] = number, rows.set
    if len(ledger.samples) > _MOST_SAMPLES:
        del ledger.samples[next(iter(ledger.samples))]
    return number


def of_batch(value: Any, lineage: Lineage | None, *, is_label: bool = False) -> None:
    """A network meets its rows a few at a time, and their features and labels in separate calls."""
    rows, batches = lineage.rows if lineage else None, RUN.ledger.batches
    if rows is None or lineage is None or lineage.axis or rows.windows or lineage.ancestry.role:
        return
    room = RUN.saved.get(("batches", is_label), _CELLS_IN_BATCHES)
    if room <= 0 or (shape := shape_of(value))[:1] != (len(rows),):
        return
    kept, width = batches.setdefault((is_label, shape[1:]), {}), math.prod(shape[1:])
    if rows.first in kept or (is_label and width != 1):
        return
    with contextlib.suppress(Exception):
        step = width // _MOST_PIXELS + 1
        table = value[:_MOST_IN_BATCH].reshape(-1, width)[:, ::step]
        kind = kind_of(table)
        table = np.array(kind.content(table) if kind else table, float)
        kept.update(zip(rows.ids.tolist(), table, strict=False))
        room -= len(table) * _MOST_PIXELS
    RUN.saved["batches", is_label] = room - _MOST_PIXELS
