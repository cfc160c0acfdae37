"""Near-copies among the texts and images of a run, by the test of `caulk overlap`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

from caulk.core.errors import InputError
from caulk.core.lazy import np
from caulk.lineage import media
from caulk.lineage.contents import Content
from caulk.lineage.ledger import Ledger
from caulk.record import schema
from caulk.record.rows import RowSet

_MOST_SPLITS = 3
_MOST_ROWS = {"text": (300_000, 2000), "image": (50_000, 500)}
"""Of the training rows and of the scored ones."""
_MOST_BYTES = 50_000_000
_FILE_BYTES = 3000
"""What opening a file costs, in bytes decoded."""


def with_near_copies(record: schema.Record, ledger: Ledger) -> schema.Record:
    """Those of the latest splits are sought, and of a cross-validation those of one fold."""
    found: dict[tuple[RowSet, RowSet], list[schema.Audit]] = {}
    scores = list(record.scores)
    for at, score in sorted(enumerate(scores), key=lambda pair: -pair[1].time):
        if not (score.untouched and score.fits):
            continue
        train = max((fit.influence.rows for fit in score.fits), key=lambda rows: rows.size)
        split = train, score.rows - train
        if split not in found and sum(map(bool, found.values())) < _MOST_SPLITS:
            found[split] = list(_measure(ledger, *split))
        if audits := found.get(split):
            scores[at] = dataclasses.replace(score, audits=(*score.audits, *audits))
    return dataclasses.replace(record, scores=tuple(scores))


def _measure(ledger: Ledger, train: RowSet, test: RowSet) -> Iterator[schema.Audit]:
    sides = [_media(ledger, rows) for rows in (train, test)]
    for kind in sorted(sides[0].keys() & sides[1].keys()):
        trained, scored = (side[kind] for side in sides)
        ours, theirs = map(_affordable, (trained, scored), _MOST_ROWS[kind], (kind, kind))
        # Equal rows have a check of their own.
        keys = {key for _, key in trained} - {None}
        asked = [item for item, key in theirs if key not in keys]
        try:
            searched = [item for item, _ in ours]
            count = _count(searched, asked, kind) if asked else 0
            # Rows that also match a few training rows picked at will only look like their class.
            if count and 2 * _count(_some(searched, len(searched) // 20 + 1), asked, kind) > count:
                count = 0
        except InputError as error:
            yield schema.NotRun("near-copy", str(error))
            continue
        yield schema.EqualRows(count, len(theirs), 0, loaded=True, near=kind)
        if len(ours) < len(trained):
            reason = f"{len(ours):,} of the {len(trained):,} training {kind}s were searched"
            yield schema.NotRun("near-copy", f"{reason}; caulk overlap searches them all")


def _media(ledger: Ledger, rows: RowSet) -> dict[str, list[tuple[Any, int | None]]]:
    """By kind, each row's text or image, and its key in the search for equal rows."""
    found: dict[str, list[tuple[Any, int | None]]] = {}
    for source in ledger.sources_of(rows):
        if held := source.media or (source.paths and media.of_files(source.paths)):
            keys = source.content.keys if isinstance(source.content, Content) else None
            positions = ((rows & source.rows.set).ids() - source.start).tolist()
            found.setdefault(held.kind, []).extend(
                (held.items[at], None if keys is None else int(keys[at])) for at in positions
            )
    return found


def _affordable(rows: Sequence[Any], most: int, kind: str) -> Sequence[Any]:
    sizes = [_size(item, kind) for item, _ in rows[:: len(rows) // 100 + 1]]
    most = max(min(most, _MOST_BYTES * len(sizes) // (sum(sizes) + 1)), 100)
    return rows if len(rows) <= most else _some(rows, most)


def _some(rows: Sequence[Any], most: int) -> list[Any]:
    return [rows[at] for at in np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]


def _size(item: Any, kind: str) -> int:
    if kind == "text" or not isinstance(item, str):
        return len(item)
    return _FILE_BYTES + os.path.getsize(item) if os.path.isfile(item) else 0


def _count(train: list[Any], test: list[Any], kind: str) -> int:
    from caulk.overlap import check_overlap

    column: dict[str, Any] = {kind: kind}
    report = check_overlap({kind: train}, {kind: test}, **column, contained=False, jobs=1)
    return report.pairs[0].near or 0
