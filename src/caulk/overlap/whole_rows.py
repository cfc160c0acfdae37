"""Without `--text`: which columns make up a row, and how they are compared."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Skipped
from caulk.overlap.differences import find_changes
from caulk.overlap.normalise import TRUTH_VALUES
from caulk.overlap.plan import Split
from caulk.overlap.rounding import Rounding, narrow_float_type
from caulk.overlap.sample import Chance, Sample
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.sources import Note, SplitReader
from caulk.tables import Table
from caulk.tables.plain import Content, content_of

_INDEX_COLUMNS = ("Unnamed: 0", "__index_level_0__")


def whole_row(
    sources: Sequence[SplitReader],
    wanted: Wanted,
    results: Sequence[str | None],
    note: Note,
    skipped: list[Skipped],
) -> Wanted:
    """`wanted` with, as its text, each column that all sources have and that has no other job."""
    columns = []
    for source in sources:
        table = source.first
        table.learn_columns()
        named = (wanted.id, wanted.label, wanted.split, *results)
        aside = {table.get(it) for it in named if it is not None}
        if index := next((name for name in _INDEX_COLUMNS if name in table.columns), None):
            note(f"{source.name}: the unnamed index column is not compared")
        columns.append([name for name in table.columns if name not in aside and name != index])
        if not columns[-1]:
            raise InputError(
                f"{source.name} has no column to compare besides the id, label or split"
            )
    _check_numbered_columns(sources)
    shared = [name for name in columns[0] if all(it.first.get(name) for it in sources)]
    if not shared:
        raise InputError(
            "the splits have no column in common to compare: "
            + "; ".join(f"{s.name} has {c[:8]}" for s, c in zip(sources, columns, strict=True)),
            hint="name the columns with --text, and with --train-text if the first split's differ"
            "; for files without a header, give --header-row 0",
        )
    for source, own in zip(sources, columns, strict=True):
        compared = {source.first.get(name) for name in shared}
        if rest := [name for name in own if name not in compared]:
            reason = f"{_listed(rest)} of {source.name}: not in every split"
            skipped.append(Skipped("columns", reason))
    return dataclasses.replace(wanted, text=tuple(shared), by_value=True)


def settle(
    splits: Sequence[Split], settings: Settings, note: Note, skipped: list[Skipped], read_all: bool
) -> tuple[Wanted, Settings, list[Chance]]:
    """Look at the rows: what to compare, how, and what chance gives against each earlier split."""
    wanted, sources = splits[0].wanted, list(dict.fromkeys(split.source for split in splits))
    heads = [it.head(Wanted(text=wanted.text)) for it in sources] if len(sources) > 1 else []
    wanted = dataclasses.replace(wanted, roundings=tuple(_stored_types(wanted.text, heads)))
    samples = [Sample(it.comparing(wanted), settings) for it in splits]
    changes = find_changes(samples, skipped, read_all)
    wanted = changes.of_wanted(wanted)
    for reason, names in _by_value(changes.left_out.items()):
        skipped.append(Skipped("columns", f"{_listed(names)} left out of the row: {reason}"))
    for rounding, names in _by_value(wanted.roundings):
        note(
            f"{plural(len(names), 'column')} compared {rounding}, like one of the splits: "
            f"{_listed(names)}"
        )
    for name in wanted.text:
        _compare_contents(name, heads, note, skipped)
    if len(wanted.text) == 1 or any(it.is_mostly_text(changes) for it in samples[1:]):
        return wanted, settings, []
    rows = [sample.changed(changes) for sample in samples]
    chances = [Chance(early, [it.keys for it in rows]) for early in rows[:-1]]
    settings = dataclasses.replace(
        settings, is_table=True, contained=False, discount_template=False
    )
    if settings.near and 1 - 1 / len(wanted.text) >= settings.near:
        spare = chances[0].spare_columns(sum(it.rows for it in samples[1:]), samples[0].rows)
        if not spare:
            reason = "chance would make some of these rows equal in all cells but one"
            skipped.append(Skipped("near-copy", reason))
        near = settings.near if spare else None
        settings = dataclasses.replace(settings, near=near, spare_columns=spare)
    return wanted, settings, chances


def _by_value(items: Iterable[tuple[str, object]]) -> Iterable[tuple[str, list[str]]]:
    names: dict[str, list[str]] = {}
    for name, value in items:
        names.setdefault(str(value), []).append(name)
    return names.items()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:10])) + f" and {len(names) - 10:,} more" * (len(names) > 10)


def _check_numbered_columns(sources: Sequence[SplitReader]) -> None:
    """Without a header, only its position says which column is which."""
    for ours, theirs in itertools.permutations((source.first for source in sources), 2):
        if not ours.has_header and ours.columns != theirs.columns:
            raise InputError(
                f"{ours.name} has no header, so its {plural(len(ours.columns), 'column')} cannot "
                f"be paired with those of {theirs.name}: {theirs.columns[:8]}",
                hint="give the files the same columns, or set --header-row to 1 or, for none, 0",
            )


def _stored_types(names: Sequence[str], heads: Sequence[Table]) -> Iterator[tuple[str, Rounding]]:
    """A float32 0.1 is 0.10000000149, and equals the 0.1 of a CSV file only if both are rounded."""
    for name in names:
        stored = {narrow_float_type(table, name) for table in heads}
        if len(stored) > 1:
            yield name, Rounding(min(filter(None, stored)))


def _compare_contents(
    name: str, heads: Sequence[Table], note: Note, skipped: list[Skipped]
) -> None:
    """A column that is stored in two ways keeps every row from matching, which looks clean."""
    found = [(table, content) for table in heads if (content := content_of(table, name))]
    for (table, ours), (other, theirs) in itertools.combinations(found, 2):
        examples = {table.text(name)[ours.example], other.text(name)[theirs.example]}
        is_truth = any(it.strip().lower() in TRUTH_VALUES for it in examples)
        if is_truth or ours.usual in theirs.kinds or theirs.usual in ours.kinds:
            continue
        problem = (
            f"column {name!r} holds {_describe(table, name, ours)} "
            f"but {_describe(other, name, theirs)}"
        )
        kinds = {ours.usual, theirs.usual}
        if kinds == {"dates", "numbers"}:
            # Days since 1900 or 1904, seconds or milliseconds since 1970: the file does not say.
            raise InputError(
                f"{problem}, so no rows could be equal",
                hint="save the numbers as dates (in Excel, format the cells as dates; in pandas' "
                'to_json, give date_format="iso"), or name the columns to compare with --text',
            )
        if kinds == {"percentages", "numbers"}:
            note(f"{problem}; 50% equals 0.5, not 50")
        else:
            reason = f"{problem}, and such rows are never equal; write the column in one way"
            skipped.append(Skipped("mismatched column", reason))


def _describe(table: Table, name: str, content: Content) -> str:
    at = content.example
    return f"{content.usual} ({table.where(at)}: {table.text(name)[at][:40]!r})"
