"""In a live notebook, the leaks that a later cell may yet turn into plain validation."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.judge.findings import Occurrence
from caulk.lineage.blocks import DataSource
from caulk.record import schema
from caulk.record.rows import RowSet


def _columns(source: DataSource) -> set[object]:
    return {column.name for column in source.columns.values() if type(column.name) is str}


def _spare(namespace: Mapping[str, Any], score: schema.Score, seen: RowSet) -> str | None:
    """A variable with rows like the scored ones, of which none has been seen."""
    sources = RUN.ledger.sources_of(score.rows)
    names = set().union(*map(_columns, sources))
    # Another file can test the model only if it has all the columns, the label among them.
    alike = [s for s in RUN.ledger.sources if names and names <= _columns(s)]
    candidates = RowSet.union(source.rows.set for source in (*sources, *alike))
    for name, value in list(namespace.items()):
        lineage = None if name.startswith("_") else lookup(value)
        if lineage is not None and lineage.many_rows and lineage.rows is not None:
            rows = lineage.rows.set
            if rows & candidates and not rows & seen:
                return name
    return None


def softened(leak: Occurrence, namespace: Mapping[str, Any]) -> Occurrence:
    """`leak` as a note, if a test on other rows can still make a validation score of its score.

    Any choice may be tested later. A step is excused only by rows that it has not learned from, and
    training on the scored rows or on their copies never is.
    """
    cause, finding = leak.cause, leak.finding
    if leak.judged is None or cause is None or isinstance(cause, schema.Fit):
        return leak
    score = leak.judged.score
    seen = RowSet.union([score.rows, cause.rows, *(hit.influence.rows for hit in score.fits)])
    spare = _spare(namespace, score, seen)
    if not (spare or isinstance(cause, schema.Choice)):
        return leak
    rows = f"untouched rows, such as those of {spare}" if spare else "untouched rows"
    advice = f"that is fine for a validation score, if you go on to score {rows}, and quote that. "
    advice += "As a final score it is leaked."
    return leak._replace(finding=dataclasses.replace(finding, severity="note", help=advice))
