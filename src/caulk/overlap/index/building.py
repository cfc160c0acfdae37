"""`build_index`: read a corpus once, a segment at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.files import INDEX, OutputFile
from caulk.core.plaintext import plural
from caulk.core.report import Report, Section
from caulk.overlap import semantic as models
from caulk.overlap.arguments import Columns, Progress, cores, names, with_model
from caulk.overlap.content import Batch, content_of
from caulk.overlap.images import find_image_columns, with_images
from caulk.overlap.index import postings
from caulk.overlap.index.file import Arrays, Writer, is_index, packed
from caulk.overlap.index.origin import origin_of
from caulk.overlap.plan import Split
from caulk.overlap.reading import first_template, read_batches
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.sources import SplitReader
from caulk.overlap.summary import Summary
from caulk.overlap.workers import Workers
from caulk.tables import TableOptions

_MOST_IMAGES = 1 << 14


@dataclass(frozen=True, kw_only=True)
class IndexReport(Report):
    check: str = "index"
    file: str = ""
    rows: int = 0
    size: int = 0
    """Of the file, in bytes."""
    notes: Sequence[str] = ()

    def figures(self) -> dict[str, Any]:
        return {"file": self.file, "rows": self.rows, "size": self.size, "notes": self.notes}

    def sections(self) -> list[Section]:
        wrote = f"wrote {self.file}: {plural(self.rows, 'row')}, {self.size / 1e6:,.1f} MB"
        return [Section("", lines=[*(f"note: {note}" for note in self.notes), wrote])]


def build_index(
    corpus: Any,
    path: str | os.PathLike[str],
    *,
    text: Columns = (),
    image: str | None = None,
    id: str | None = None,
    group: Columns = (),
    label: str | None = None,
    normalize: str = "unicode",
    semantic: bool | str | os.PathLike[str] = False,
    table_options: TableOptions | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> IndexReport:
    """Write an index of `corpus`, which `check_overlap` then takes as its first split.

    The arguments are those of `check_overlap`. The file appears only once it is complete.
    """
    wanted = Wanted(text=names(text), image=image, id=id, groups=names(group), label=label)
    settings, notes = Settings(normalize=normalize), dict[str, None]()
    if is_index(corpus):
        raise InputError(f"{corpus} is an index already", hint="give the corpus itself")
    options = table_options or TableOptions()
    source = SplitReader(corpus, "train", options, wanted.names(), notes.setdefault, not text)
    output = OutputFile(path, INDEX, source.files)
    with contextlib.ExitStack() as resources:
        source.open(resources)
        split = Split(source.name, source, wanted)
        if not wanted.text:
            if not (columns := find_image_columns([source], wanted, (), notes.setdefault)):
                raise InputError(
                    "whole rows cannot be indexed, since how they are compared depends on both "
                    "splits",
                    hint="name the column with --text or --image",
                )
            split = with_images(split, columns[0])
            settings = dataclasses.replace(settings, is_images=True)
        if semantic:
            settings = with_model(settings, semantic, None, len)
        for name, role in split.wanted.with_roles():
            source.first.find(name, role=role)
        header = _header(split, settings)
        summary = Summary()
        workers = resources.enter_context(Workers(cores(jobs)))
        batches = _counted(read_batches(split, settings, workers), settings, summary)
        with output.replacing() as scratch, open(scratch, "wb") as file:
            writer = Writer(file)
            header["segments"] = []
            for segment in _segments(batches, settings, workers):
                header["segments"].append(writer.add(segment))
                if progress:
                    progress(source.name, source.progress)
            if not summary.counts["rows"]:
                raise source.no_rows()
            header["groups"] = [
                writer.add({**packed("values", list(it)), "rows": np.array([*it.values()], "i8")})
                for it in summary.groups
            ]
            facts = {"counts": summary.counts, "unreadable": summary.unreadable, "notes": [*notes]}
            writer.finish(header | facts)
    faults = [f"row {row} {name!r}: {reason}" for _, row, name, reason in summary.unreadable[:10]]
    unread = f"{plural(summary.counts['empty'], 'image')} of {source.name} could not be read"
    return IndexReport(
        checked=["index"],
        incomplete=unread if faults else None,
        file=output.name,
        rows=summary.counts["rows"],
        size=output.path.stat().st_size,
        notes=[*notes, *faults],
    )


def _header(split: Split, settings: Settings) -> dict[str, Any]:
    """What is known before the corpus is read, so that a change meanwhile counts as one."""
    wanted = split.wanted
    template = None if settings.is_images else first_template(split, settings)
    return {
        "name": split.name,
        "parts": split.source.parts,
        "origin": origin_of(split.source),
        "columns": {it: getattr(wanted, it) for it in ("text", "image", "id", "groups", "label")},
        "normalize": settings.normalize,
        "model": settings.model,
        "template": template and {"windows": sorted(template.windows), "wording": template.wording},
    }


def _counted(batches: Iterable[Batch], settings: Settings, summary: Summary) -> Iterator[Batch]:
    for rows, done, _ in batches:
        done = done or content_of(rows, settings)
        if settings.model:
            done.vectors = models.embed_rows(settings, rows, done.keys)
        summary.add(Summary.of(rows, done))
        # The encoded images of a whole segment could take gigabytes.
        yield Batch(dataclasses.replace(rows, images=None), done)


def _grouped(batches: Iterable[Batch], settings: Settings) -> Iterator[list[Batch]]:
    most = _MOST_IMAGES if settings.is_images else postings.MOST_ROWS
    held: list[Batch] = []
    rows = chars = 0
    for batch in batches:
        if held and (rows + len(batch.rows) > most or chars > postings.MOST_CHARS):
            yield held
            held, rows, chars = [], 0, 0
        held.append(batch)
        rows += len(batch.rows)
        chars += sum(map(len, batch.content.keys))
    if held:
        yield held


def _segments(batches: Iterable[Batch], settings: Settings, workers: Workers) -> Iterator[Arrays]:
    groups = _grouped(batches, settings)
    if settings.is_images:
        for group in groups:
            thumbnails = np.concatenate([it.content.thumbnails for it in group])
            keys = packed("keys", [key for it in group for key in it.content.keys])
            yield {**_rows(group), **keys, "thumbnails": thumbnails}
        return
    waiting: deque[Arrays] = deque()

    def tasks() -> Iterator[Callable[[], Arrays]]:
        for group in groups:
            waiting.append(_rows(group))
            texts = [text for it in group for text in it.content.texts]
            yield functools.partial(postings.postings_of, texts)

    for lists in workers.run(tasks()):
        yield {**waiting.popleft(), **lists}


def _rows(group: Sequence[Batch]) -> Arrays:
    batches = [it.rows for it in group]
    columns: dict[str, Iterable[Any]] = {
        **{
            f"text {at}": it
            for at, it in enumerate(zip(*(it.cells for it in batches), strict=True))
        },
        "ids": [it.ids or () for it in batches],
        "labels": [it.labels or () for it in batches],
    }
    arrays: dict[str, Any] = {"places": np.concatenate([it.places() for it in batches])}
    for name, parts in columns.items():
        arrays |= packed(name, list(itertools.chain.from_iterable(parts)))
    if vectors := [it.content.vectors for it in group if it.content.vectors is not None]:
        # A batch of nothing but empty rows has vectors of no length.
        width = max(it.shape[1] for it in vectors)
        padded = [np.pad(it, ((0, 0), (0, width - it.shape[1]))) for it in vectors]
        arrays["vectors"] = np.concatenate(padded)
    return arrays
