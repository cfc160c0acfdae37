"""Without `--text`: which columns make up a row, and whether the splits store them alike."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Skipped
from caulk.overlap.settings import Wanted
from caulk.overlap.sources import Note, SplitReader
from caulk.tables import Table
from caulk.tables.plain import Content, content_of, narrow_float_type

_INDEX_COLUMNS = ("Unnamed: 0", "__index_level_0__")


def whole_row(
    sources: Sequence[SplitReader], wanted: Wanted, note: Note, skipped: list[Skipped]
) -> Wanted:
    """`wanted` with, as its text, each column that all sources have, less id, label and split."""
    columns = []
    for source in sources:
        table = source.first
        table.learn_columns()
        aside = {table.get(it) for it in (wanted.id, wanted.label, wanted.split) if it is not None}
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
            reason = f"{', '.join(map(repr, rest[:10]))} of {source.name}: not in every split"
            skipped.append(Skipped("columns", reason))
    if wanted.id is None and (likely := [name for name in shared if name.casefold() == "id"]):
        reason = (
            f"rows that differ only in {likely[0]!r} are not exact copies, since it is compared "
            f"as part of the row; give --id {likely[0]} to leave it out, or name the column to "
            "compare with --text"
        )
        skipped.append(Skipped("copies under another id", reason))
    float_types: dict[str, str] = {}
    if len(sources) > 1:
        heads = [source.head(Wanted(text=tuple(shared))) for source in sources]
        for name in shared:
            _compare_contents(name, heads, note, skipped)
        float_types = _float_types(shared, heads, note)
    return dataclasses.replace(
        wanted, text=tuple(shared), by_value=True, float_types=tuple(float_types.items())
    )


def _check_numbered_columns(sources: Sequence[SplitReader]) -> None:
    """Without a header, only its position says which column is which."""
    for ours, theirs in itertools.permutations((source.first for source in sources), 2):
        if not ours.has_header and ours.columns != theirs.columns:
            raise InputError(
                f"{ours.name} has no header, so its {plural(len(ours.columns), 'column')} cannot "
                f"be paired with those of {theirs.name}: {theirs.columns[:8]}",
                hint="give the files the same columns, or set --header-row to 1 or, for none, 0",
            )


def _float_types(names: Sequence[str], heads: Sequence[Table], note: Note) -> dict[str, str]:
    """A float32 0.1 is 0.10000000149, and equals the 0.1 of a CSV file only if both are rounded."""
    narrowest = {}
    for name in names:
        stored = {narrow_float_type(table, name) for table in heads}
        if len(stored) > 1:
            narrowest[name] = min(filter(None, stored))
    for float_type in sorted(set(narrowest.values())):
        columns = [name for name in narrowest if narrowest[name] == float_type]
        note(
            f"{plural(len(columns), 'column')} compared as {float_type}, the type in one of the "
            f"splits: {', '.join(map(repr, columns[:10]))}"
        )
    return narrowest


def _compare_contents(
    name: str, heads: Sequence[Table], note: Note, skipped: list[Skipped]
) -> None:
    """A column that is stored in two ways keeps every row from matching, which looks clean."""
    found = [(table, content) for table in heads if (content := content_of(table, name))]
    for (table, ours), (other, theirs) in itertools.combinations(found, 2):
        if ours.usual in theirs.kinds or theirs.usual in ours.kinds:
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
