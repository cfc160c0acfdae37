"""Splits of images: which column has them, and the search for their copies."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from caulk.core.errors import InputError
from caulk.data.pictures.decoding import Pictures
from caulk.data.pictures.matching import PictureIndex
from caulk.overlap.content import Batch
from caulk.overlap.plan import Split
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.sources import Note, SplitReader
from caulk.overlap.target import Hits, Target
from caulk.tables.pictures import image_columns

_MOST_OTHER_COLUMNS = 2


def find_image_columns(
    sources: Sequence[SplitReader], wanted: Wanted, results: Sequence[str | None], note: Note
) -> list[str] | None:
    """Each source's column of images, or `None` if whole rows are to be compared."""
    chosen, are_images = [], wanted.image is not None
    for source in sources:
        stream = source.first
        if source.image_column:
            chosen.append([source.image_column])
            are_images = True
        elif wanted.image is not None:
            chosen.append([stream.find(wanted.image, role="image")])
        else:
            found = image_columns(source.head(Wanted())) if source.may_be_images else {}
            chosen.append(list(found))
            known = {stream.get(it, read_on=False) for it in (*wanted.names(), *results) if it}
            # In a wide table, the path of a photograph is one feature among many.
            is_narrow = len(set(stream.columns) - known - set(found)) <= _MOST_OTHER_COLUMNS
            are_images |= len(found) == 1 and (is_narrow or any(found.values()))
    for source, columns in zip(sources, chosen, strict=True):
        if are_images and len(columns) != 1:
            raise InputError(
                f"another split is of images, but {source.name} has "
                + (f"several columns of them: {columns}" if columns else "none that can be found"),
                hint="name the column with --image, or compare texts with --text",
            )
        if columns and not are_images:
            note(f"{source.name}: to compare the images of {columns[0]!r}, give --image")
    return [columns[0] for columns in chosen] if are_images else None


def with_images(split: Split, column: str) -> Split:
    """A folder's classes are its labels, whatever the tables beside it call theirs."""
    if split.source.image_files or split.source.class_column:
        return split.reading(image=column, label=split.source.class_column)
    return split.reading(image=column)


class ImageTarget(Target):
    def __init__(self, loaded: Sequence[Batch], settings: Settings) -> None:
        self.pictures = done = [it.content for it in loaded]
        super().__init__(loaded, settings, [key for it in done for key in it.keys])
        self.thumbnails = np.concatenate([it.thumbnails for it in done])[self.firsts]

    @functools.cached_property
    def index(self) -> PictureIndex:
        return PictureIndex(self.thumbnails, self.settings.near or 1)

    def prepare(self) -> None:
        super().prepare()
        if self.settings.near and self.keys:
            self.index  # noqa: B018

    def copies(self, done: Pictures) -> Iterator[Hits]:
        exact = self.look_up(done.keys)
        rows = np.flatnonzero(exact >= 0)
        yield Hits("exact", rows, exact[rows], np.ones(len(rows)))
        if self.settings.near:
            for found in self.index.search(done.thumbnails):
                hits = Hits("near", *found)
                yield hits.where(hits.keys != exact[hits.rows])
