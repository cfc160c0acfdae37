"""The rows of a split, a batch at a time, from files or a frame."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.overlap.ids import IdCheck, listed
from caulk.overlap.settings import Wanted
from caulk.tables import NoRows, Table, TableOptions, TableStream, find_files, open_table
from caulk.tables.pictures import (
    ARRAY_FILES,
    ImageArrays,
    ImageFiles,
    ImageStream,
    find_images,
    holds_images,
    images_in,
)

Note = Callable[[str], object]
ROW_BITS = 40


@dataclass(frozen=True)
class Rows:
    """Some rows of one file. `part` is that file's position in its split."""

    part: int
    numbers: Sequence[int]
    cells: list[list[str]]
    """The text columns."""
    groups: list[list[str]]
    ids: list[str] | None
    labels: list[str] | None
    images: list[Any] | None = None
    """Where images are compared, the one text column holds their names."""

    def __len__(self) -> int:
        return len(self.numbers)

    def text(self, at: int) -> str:
        return " | ".join([column[at] for column in self.cells])

    def shown(self, at: int) -> Any:
        """The text or the image."""
        return self.text(at) if self.images is None else self.images[at]

    def places(self) -> NDArray[np.int64]:
        """For each row, one number that orders it within its split."""
        rows = self.numbers
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        return np.asarray(numbers, np.int64) + (self.part << ROW_BITS)

    def where(self, keep: ArrayLike) -> Rows:
        kept = np.flatnonzero(keep).tolist()
        return self.take(lambda column: [column[at] for at in kept])

    def take(self, pick: Callable[[Any], Any]) -> Rows:
        """Some of these rows: `pick` is applied to every column."""
        return Rows(
            self.part,
            pick(self.numbers),
            list(map(pick, self.cells)),
            list(map(pick, self.groups)),
            self.ids and pick(self.ids),
            self.labels and pick(self.labels),
            self.images and pick(self.images),
        )


def split_names(table: Table, column: str) -> list[str]:
    names = list(map(str.casefold, table.text(column, strip=True)))
    if not all(names):
        empty = [row for row, name in zip(table.rows, names, strict=True) if not name]
        raise InputError(
            f"{table.name}, {listed(empty)}: the split in column {column!r} is empty",
            hint="give every row a split, or remove those rows",
        )
    return names


def rows_of(table: Table, part: int, wanted: Wanted, only: str | None) -> Rows:
    """The wanted columns of the rows whose split is `only`, or of all."""
    cells = list(map(table.plain_text if wanted.by_value else table.text, wanted.text))
    for name, rounding in wanted.roundings:
        at = wanted.text.index(name)
        cells[at] = rounding.of_cells(cells[at])
    images = None
    if wanted.image is not None:
        names, images = images_in(table, wanted.image)
        cells = [names]
    rows = Rows(
        part,
        table.rows,
        cells,
        [table.text(name) for name in wanted.groups],
        None if wanted.id is None else table.text(wanted.id, strip=True),
        None if wanted.label is None else table.text(wanted.label),
        images,
    )
    if wanted.split is None:
        return rows
    keep = [name == only for name in split_names(table, wanted.split)]
    return rows.take(lambda column: list(itertools.compress(column, keep)))


def _found(stream: TableStream, wanted: Wanted) -> list[str]:
    return [stream.find(name, role=role) for name, role in wanted.with_roles()]


def read_tables(stream: TableStream, wanted: Wanted, check_ids: bool) -> Iterator[Table]:
    names = _found(stream, wanted)
    if wanted.id is None or not check_ids:
        yield from stream.batches(names)
        return
    column = stream.find(wanted.id)
    with contextlib.ExitStack() as resources:
        check = IdCheck(stream.name, column, resources)
        for table in stream.batches(names):
            check.add(table.text(column, strip=True), table.rows)
            yield table
        check.finish((it.text(column, strip=True), it.rows) for it in stream.batches([column]))


class SplitReader:
    """What the user gave for one split, or for all of them: files, or one frame."""

    first: TableStream
    """The first part that has rows. It stays open, since a pipe can be opened only once."""
    first_part = -1
    image_column: str | None = None
    """That of a source which is nothing but images."""
    class_column: str | None = None
    """Their labels, where folders give them."""

    def __init__(
        self,
        given: Any,
        role: str,
        options: TableOptions,
        expect: Sequence[str],
        note: Note,
        may_be_images: bool = False,
    ) -> None:
        self.may_be_images = may_be_images
        self.options = options
        self.expect = expect
        self.note = note
        self.progress = 0.0
        self.patterns = given if isinstance(given, list | tuple) else [given]
        self.name = os.fspath(given) if isinstance(given, str | os.PathLike) else role
        self.image_files: ImageFiles | None = None
        self.files = self._files()
        self.frame: Any = None if self.files else given
        self.parts = self.files or [role]
        """What messages call each part. All the images of a folder are one."""

    def _files(self) -> list[str]:
        if not all(isinstance(pattern, str | os.PathLike) for pattern in self.patterns):
            return []
        if self.may_be_images and (
            found_images := find_images(self.name, self.patterns, self.options)
        ):
            self.image_files = found_images
            return [self.name]
        files: list[str] = []
        for pattern in self.patterns:
            found, others = find_files(pattern)
            files += found
            if others:
                self.note(
                    f"{pattern}: passed over {plural(len(others), 'file')} (hidden, or "
                    f"without a table's extension), such as {others[0]}"
                )
        return list(dict.fromkeys(files))

    def open(self, resources: contextlib.ExitStack) -> None:
        for part in range(len(self.parts)):
            with self._passing_over_empty(part):
                self.first, self.first_part = resources.enter_context(self._open(part)), part
                if isinstance(self.first, ImageStream):
                    self.image_column = self.first.image_column
                    self.class_column = self.first.get("label") if self.image_files else None
                return
        raise self.no_rows()

    def no_rows(self) -> InputError:
        return InputError(f"{self.name} is empty: none of its files has any rows")

    def _open(self, part: int) -> TableStream:
        given = self.files[part] if self.files else self.frame
        if self.image_files:
            return self.image_files
        if given.lower().endswith(ARRAY_FILES) if self.files else holds_images(given):
            return ImageArrays(given, self.parts[part], self.options)
        return open_table(given, self.options, expect=self.expect, name=self.parts[part])

    @contextlib.contextmanager
    def _passing_over_empty(self, part: int) -> Iterator[None]:
        """Cluster jobs leave empty shards behind, which is no fault while others have rows."""
        try:
            yield
        except NoRows:
            if len(self.parts) == 1:
                raise
            self.note(f"{self.parts[part]} has no rows")

    def stream(self, part: int) -> contextlib.AbstractContextManager[TableStream]:
        return contextlib.nullcontext(self.first) if part == self.first_part else self._open(part)

    def part_tables(self, part: int, wanted: Wanted, check_ids: bool) -> Iterator[Table]:
        with self._passing_over_empty(part), self.stream(part) as stream:
            for table in read_tables(stream, wanted, check_ids):
                self.progress = (part + stream.progress) / len(self.parts)
                yield table
            for text in stream.notes:
                self.note(text)

    def pieces(self, wanted: Wanted) -> Iterator[tuple[int, Callable[[], Table]]]:
        """Each part's position, with each of its batches, which any process can finish reading."""
        for part in range(len(self.parts)):
            with self._passing_over_empty(part), self.stream(part) as stream:
                for piece in stream.pieces(_found(stream, wanted)):
                    self.progress = (part + stream.progress) / len(self.parts)
                    yield part, piece
                for text in stream.notes:
                    self.note(text)

    def part_rows(self, part: int, wanted: Wanted, only: str | None) -> Iterator[Rows]:
        # Where one source holds every split, its ids were checked along with the splits' names.
        for table in self.part_tables(part, wanted, check_ids=only is None):
            if rows := rows_of(table, part, wanted, only):
                yield rows

    def rows(self, wanted: Wanted, only: str | None) -> Iterator[Rows]:
        for part in range(len(self.parts)):
            yield from self.part_rows(part, wanted, only)

    def first_rows(self, wanted: Wanted, only: str | None, count: int) -> Iterator[Rows]:
        """For a caller that will stop after `count` rows."""
        return self.rows(wanted, only)

    def head(self, wanted: Wanted) -> Table:
        """The first rows, with every column if none is wanted."""
        for part in range(len(self.parts)):
            for table in self.part_tables(part, wanted, check_ids=False):
                return table
        raise self.no_rows()

    def splits(self, wanted: Wanted) -> list[str]:
        """The values of the split column, in the order in which they first appear."""
        narrow = Wanted(id=wanted.id, split=wanted.split)
        names: dict[str, None] = {}
        for part in range(len(self.parts)):
            for table in self.part_tables(part, narrow, check_ids=True):
                names.update(dict.fromkeys(split_names(table, str(wanted.split))))
                if len(names) > 1000:
                    return list(names)
        return list(names)
