"""The probes on files alone, for someone who has the data and no code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.report import Report, Section, Skipped
from caulk.data import dates, numbers
from caulk.scan.columns import Array, in_runs, typed, unmarked
from caulk.scan.probes import scan
from caulk.scan.split import Split, as_features, is_name, sample_size
from caulk.tables import Table
from caulk.tables.cells import is_missing_word

_WITH_TEST_LABELS = ("fit-on-test", "test-in-train")
_RULES = ("shared-group", "train-on-future", "label-in-features", "near-copies", *_WITH_TEST_LABELS)


@dataclass(frozen=True, kw_only=True)
class ScanReport(Report):
    check: str = "scan"
    label: str = ""
    train_rows: int = 0
    test_rows: int = 0
    features: Sequence[str] = ()
    notes: Sequence[str] = ()

    def figures(self) -> dict[str, Any]:
        names = ("label", "train_rows", "test_rows", "features", "notes")
        return {name: getattr(self, name) for name in names}

    def sections(self) -> list[Section]:
        sizes = (self.train_rows, self.test_rows, len(self.features))
        header = ("label", "training rows", "test rows", "features")
        row = (self.label, *(f"{size:,}" for size in sizes))
        return [Section("Data", header, [row], [f"note: {note}" for note in self.notes])]


def _values(tables: Sequence[Table], name: str) -> Array:
    """One column of all the tables, as numbers or dates if all of it reads so."""
    texts = [text for table in tables for text in table.text(name, strip=True)]
    present = [text for text in set(texts) if not is_missing_word(text)]
    if all(numbers.is_number(numbers.undressed(text)[0]) for text in present):
        return typed(np.concatenate([table.numbers(name, allow_missing=True) for table in tables]))
    if all(map(dates.is_date, present)):
        return np.concatenate([table.instants(name, allow_missing=True) for table in tables])
    return unmarked(np.array(["" if is_missing_word(text) else text for text in texts], object))


def _labels(tables: Sequence[Table], label: str) -> Array:
    """A test file may keep its labels to itself."""
    values = _values([table for table in tables if table.get(label)], label)
    blank = np.array({"O": "", "M": "NaT"}.get(values.dtype.kind, "nan"), values.dtype)
    return np.concatenate([values, np.full(sum(map(len, tables)) - len(values), blank)])


def scan_tables(
    train: Table, test: Table | None, label: str, *, dropped: Sequence[str] = ()
) -> ScanReport:
    """Every column but the label and those `dropped` is taken for a feature."""
    tables = [train] if test is None else [train, test]
    label = train.find(label, role="label")
    unused = {train.find(name, role="dropped") for name in dropped}
    if label in unused:
        raise InputError(f"{label!r} is the label, so it is no feature", "leave it out of --drop")
    names = [name for name in train.columns if name != label]
    absent = [name for name in names if test is not None and not test.get(name)]
    columns = {name: _values(tables, name) for name in names if name not in absent}
    labels, size = _labels(tables, label), sum(map(len, tables))
    notes = [f"{name} is not in the test file, and was left out" for name in absent]
    is_test = np.arange(size) >= len(train)
    if test is None:
        is_test = np.random.default_rng(0).permutation(size) < size // 4
        notes.append("there is no test file, so a quarter of the rows were held out at random")
    trained = np.flatnonzero(~is_test)
    sample = trained[in_runs(trained, sample_size(len(columns)))]
    inputs = [name for name in columns if name not in unused and not is_name(columns[name][sample])]
    found: Any = "no column holds numbers, dates or categories"
    if inputs:
        found = scan(
            Split(
                columns={name: values.__getitem__ for name, values in columns.items()},
                size=size,
                train=trained,
                test=np.flatnonzero(is_test),
                sample=sample,
                features=as_features([columns[name][sample] for name in inputs]),
                labels=labels[sample],
                inputs=inputs,
                label_column=labels.__getitem__,
            )
        )
    unchecked = dict.fromkeys(_RULES, found) if isinstance(found, str) else {}
    if test is not None and not test.get(label) and not unchecked:
        unchecked = dict.fromkeys(_WITH_TEST_LABELS, f"{test.name} has no column {label!r}")
    return ScanReport(
        findings=[]
        if isinstance(found, str)
        else sorted(found, key=lambda f: f.severity == "note"),
        checked=[rule for rule in _RULES if rule not in unchecked],
        skipped=[Skipped(*each) for each in unchecked.items()],
        incomplete=f"nothing could be scanned: {found}" if isinstance(found, str) else None,
        label=label,
        train_rows=len(trained),
        test_rows=int(is_test.sum()),
        features=inputs,
        notes=[*(note for table in tables for note in table.notes), *notes],
    )
