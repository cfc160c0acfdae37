"""A split's rows, parsed and normalised or decoded on all cores, in order."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from operator import itemgetter

from caulk.data.pictures.decoding import Pictures
from caulk.overlap.content import Batch
from caulk.overlap.ids import IdCheck
from caulk.overlap.normalise import Normalised
from caulk.overlap.plan import Split
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.sources import Rows, rows_of
from caulk.overlap.template import HEAD_ROWS, Template, template_of_first
from caulk.overlap.workers import Workers
from caulk.tables import Table

_IMAGES_AT_ONCE = 256
_HEAD_CHARS = 2_000_000


def read_batches(split: Split, settings: Settings, workers: Workers) -> Iterator[Batch]:
    if settings.is_images:
        return _images(split, workers)
    if not split.source.files or split.dropped:
        # A frame may hold objects that cannot be sent to another process.
        return map(Batch, split.rows())
    batches = workers.run(
        functools.partial(_texts, part, piece, split.wanted, split.only, settings)
        for part, piece in split.source.pieces(split.wanted)
    )
    batches = (batch for batch in batches if batch.rows)
    return _with_ids_checked(batches, split) if split.wanted.id and not split.only else batches


def _texts(
    part: int, piece: Callable[[], Table], wanted: Wanted, only: str | None, settings: Settings
) -> Batch:
    rows = rows_of(piece(), part, wanted, only)
    if settings.only_copies_of_texts:
        return Batch(rows)
    done = Normalised(rows.cells, settings)
    done.bodies  # noqa: B018
    return Batch(rows, done)


def _with_ids_checked(batches: Iterator[Batch], split: Split) -> Iterator[Batch]:
    source, column = split.source, str(split.wanted.id)
    for part, some in itertools.groupby(batches, lambda batch: batch.rows.part):
        with contextlib.ExitStack() as resources:
            check = IdCheck(source.parts[part], source.first.find(column), resources)
            for batch in some:
                check.add(batch.rows.ids or [], batch.rows.numbers)
                yield batch
            again = source.part_tables(part, Wanted(id=column), check_ids=False)
            check.finish((table.text(column, strip=True), table.rows) for table in again)


def _images(split: Split, workers: Workers) -> Iterator[Batch]:
    sent: deque[Rows] = deque()

    def tasks() -> Iterator[Callable[[], Pictures]]:
        for rows in split.rows():
            for start in range(0, len(rows), _IMAGES_AT_ONCE):
                sent.append(rows.take(itemgetter(slice(start, start + _IMAGES_AT_ONCE))))
                yield functools.partial(Pictures, sent[-1].images or ())

    return (Batch(sent.popleft(), pictures) for pictures in workers.run(tasks()))


def first_template(split: Split, settings: Settings) -> Template | None:
    head: list[str] = []
    size = 0
    first = split.source.first_rows(split.wanted, split.only, HEAD_ROWS)
    for rows in split.rows() if split.dropped else first:
        cells = [column[: HEAD_ROWS - len(head)] for column in rows.cells]
        for text in Normalised(cells, settings).texts:
            head.append(text)
            size += len(text)
            if len(head) == HEAD_ROWS or (size > _HEAD_CHARS and len(head) >= 30):
                return template_of_first(head)
    return template_of_first(head)
