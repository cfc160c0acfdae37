"""Put each score's split into the terms of `caulk.scan`, and keep what the probes find."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.lineage import cells
from caulk.lineage.blocks import DataSource
from caulk.lineage.influences import SELECTION, Column
from caulk.lineage.ledger import Ledger
from caulk.lineage.rows import Rows
from caulk.lineage.values import Evaluation
from caulk.record import schema
from caulk.record.rows import RowSet

Reader = Callable[[Any], Any]

_ROWS_IN_ALL = 20_000
"""The stand-in's rows over all the scans of one report. A limit in seconds would not repeat."""
_LEAST_COST = 500
_CELLS_FOR_A_ROW = 100
_MOST_SOURCES = 500
_FILE = "source file"


class Sample(NamedTuple):
    """Some training rows, as a model was given them."""

    rows: Rows
    features: Any
    labels: Any
    names: Sequence[str | None]
    """For each feature, the loaded column that it is."""

    def to_share(self) -> tuple[Any, ...]:
        return self.rows, self.features.tobytes(), cells.packed(self.labels), list(self.names)

    @classmethod
    def shared(cls, rows: Rows, features: bytes, labels: Any, names: Any) -> Sample:
        table = np.frombuffer(features).reshape(len(rows), -1)
        return cls(rows, table, cells.unpacked(*labels), names)


class _Table:
    """Some sources, end to end, with the columns that all of them have."""

    def __init__(self, sources: Sequence[DataSource]) -> None:
        self.sources = sources
        self._starts = np.array([source.start for source in sources])
        self._offsets = np.cumsum([0, *(len(source.rows) for source in sources)])
        self.size = int(self._offsets[-1])
        self.is_loaded = all(getattr(source.content, "loaded", True) for source in sources)
        is_few = len(sources) <= _MOST_SOURCES
        own = [source.cells.readers() if source.cells and is_few else {} for source in sources]
        for readers, source in zip(own, sources, strict=True):
            if source.paths:
                readers["path"] = np.array(source.paths, object).__getitem__
        self.columns: dict[str, Reader] = {
            name: functools.partial(self._read, [each[name] for each in own])
            for name in own[0]
            if all(name in each for each in own)
        }
        if len(sources) > 2:
            self.columns.setdefault(_FILE, lambda rows: self._which(rows).astype(str))

    def _which(self, rows: Any) -> Any:
        return np.searchsorted(self._offsets, rows, "right") - 1

    def _read(self, readers: Sequence[Reader], rows: Any) -> Any:
        if len(readers) == 1:
            return readers[0](rows)
        which = self._which(rows)
        parts = [read(rows[which == at] - self._offsets[at]) for at, read in enumerate(readers)]
        if len({part.dtype.kind in "biuf" or part.dtype.kind for part in parts}) > 1:
            parts = [part.astype(str) for part in parts]
        return np.concatenate(parts)[np.argsort(np.argsort(which, kind="stable"))]

    def positions(self, ids: Any) -> Any:
        """-1 for a row that is in none of the sources."""
        which = (np.searchsorted(self._starts, ids, "right") - 1).clip(0)
        within = ids - self._starts[which]
        is_ours = (within >= 0) & (within < np.diff(self._offsets)[which])
        return np.where(is_ours, within + self._offsets[which], -1)

    def ids(self, positions: Any) -> Any:
        which = self._which(positions)
        return positions - self._offsets[which] + self._starts[which]

    def titles(self, columns: Any) -> list[str]:
        homes = ((each.home[1], each.name) for each in columns if each.home)
        found = {cells.title_of(*home) for home in homes}
        if not self.is_loaded:
            found |= {each.name for each in columns if isinstance(each.name, str)}
        return [name for name in self.columns if name in found]


def _from_sources(table: _Table, train: Any, inputs: Sequence[str], label: str) -> Sample | None:
    """For a model that took a table in batches, or was trained in an earlier run."""
    from caulk.scan.columns import as_instants, in_runs, typed
    from caulk.scan.split import as_features, is_name, sample_size

    rows = train[in_runs(train, sample_size(len(inputs)))]
    columns = (typed(table.columns[name](rows)) for name in inputs)
    plain = [each for each in columns if not is_name(each) and as_instants(each) is None]
    labels = typed(table.columns[label](rows))
    return Sample(Rows(table.ids(rows)), as_features(plain), labels, ()) if plain else None


def _from_batches(ledger: Ledger, trained: RowSet) -> Sample | None:
    """For a network whose input is no table, such as images."""
    found = []
    for is_label in (False, True):
        kinds = [kept for key, kept in ledger.batches.items() if key[0] == is_label and kept]
        known = [RowSet.of(np.array(list(kept))) & trained for kept in kinds]
        if not any(known):
            return None
        found.append(max(zip(known, kinds, strict=True), key=lambda pair: pair[0].size))
    (with_features, features), (with_labels, labels) = found
    if not len(ids := (with_features & with_labels).ids()):
        return None
    table, truth = (np.stack([kept[row] for row in ids.tolist()]) for kept in (features, labels))
    return Sample(Rows(ids), table, truth[:, 0], ())


def _split(ledger: Ledger, evaluation: Evaluation, trained: RowSet, sample: Sample | None) -> Any:
    from caulk.scan.split import Split

    part, sources = evaluation.part, ledger.sources_of(trained | evaluation.rows)
    if not sources or part.truth is None or part.predictor is None:
        return None
    table = _Table(sources)
    train, test = (table.positions(rows.ids()) for rows in (trained, evaluation.rows))
    train, test = train[train >= 0], test[test >= 0]
    label: Column | None = part.truth.ancestry.column
    own = table.titles([label] if label else ())
    inputs = [name for name in table.titles(part.predictor.features) if name not in own]
    if sample is None and own and inputs and len(train) and not (part.rows and part.rows.windows):
        sample = _from_sources(table, train, inputs, own[0])
    if (sample := sample or _from_batches(ledger, trained)) is None:
        return None
    rows = table.positions(sample.rows.ids)
    is_kept = np.isin(rows, train)
    features, known = sample.features[is_kept], {*inputs, *own}
    others = {n: features[:, at] for at, n in enumerate(sample.names) if n and n not in known}
    return Split(
        columns={name: read for name, read in table.columns.items() if name not in own},
        size=table.size,
        train=train,
        test=test,
        sample=rows[is_kept],
        features=features,
        labels=sample.labels[is_kept],
        inputs=inputs,
        other_inputs=others,
        label_column=table.columns[own[0]] if own else None,
        is_generated=not table.is_loaded or sources[0].name.startswith("make_"),
    )


class Scanner:
    """Scans for one report, until its share of work is spent."""

    def __init__(self, ledger: Ledger, fetch: Callable[[int, RowSet], None] | None = None) -> None:
        """`fetch` asks the other processes for a sample, and for the cells of some rows."""
        self._ledger, self._fetch = ledger, fetch
        self._left = _ROWS_IN_ALL

    def scan(self, evaluation: Evaluation, train: RowSet) -> list[schema.Audit]:
        if not train and (fold := evaluation.fits[-1].rows):
            # Out-of-fold predictions were put together, so each row was also trained on.
            train, evaluation = fold, evaluation._replace(rows=evaluation.rows - fold)
        part = evaluation.part
        number = next((fit.sample for fit in reversed(evaluation.fits) if fit.sample), 0)
        label = part.truth.ancestry.column if part.truth else None
        data = number or (frozenset(part.predictor.features if part.predictor else ()), label)
        # The folds that one line deals are of one kind, and the first stands for them all.
        keys: list[object] = [(data, train, evaluation.rows)]
        if (line := part.rows and (part.rows.split or part.rows.picked)) is not None:
            keys += [(data, line, train.size // 8)]
        scans = self._ledger.scans
        found = next((scans[key] for key in keys if key in scans), None)
        if found is None:
            if self._left <= 0:
                why = "only the latest of the run's many data sets and splits were scanned"
                return [schema.NotRun("scan", why)]
            try:
                found = self._probe(evaluation, train, number)
            except Exception as error:
                found = [schema.NotRun("tracer fault", f"scan: {type(error).__name__}: {error}")]
            scans.update(dict.fromkeys(keys, found))
        return found

    def _probe(self, evaluation: Evaluation, train: RowSet, number: int) -> list[schema.Audit]:
        from caulk.scan.probes import scan
        from caulk.scan.split import FEWEST_ROWS

        if train.size < FEWEST_ROWS:
            return []
        ledger, rows = self._ledger, train | evaluation.rows
        if self._fetch:
            self._fetch(number, rows)
        split = _split(ledger, evaluation, train, ledger.samples.get(number))
        if split is None or isinstance(found := scan(split), str):
            return []
        self._left -= _LEAST_COST + sum(split.work) + split.features.size // _CELLS_FOR_A_ROW
        site = (
            predictor.features.get(SELECTION) if (predictor := evaluation.part.predictor) else None
        )
        signs = (
            schema.Sign(each.rule, each.severity, each.message, each.help, dict(each.evidence))
            for each in found
        )
        gaps = (
            schema.NotRun("scan", f"{each.name} is too large to keep {count} more of its columns")
            for each in ledger.sources_of(rows)
            if each.cells and (count := each.cells.left_out)
        )
        return [schema.Scanned(tuple(signs), site.recorded() if site else None), *gaps]
