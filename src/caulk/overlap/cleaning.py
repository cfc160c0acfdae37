"""`--write-clean`: the splits without the rows that match."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from caulk.core.errors import InputError, did_you_mean
from caulk.core.files import CLEANED, OutputFile
from caulk.overlap.comparing import Run, load_targets
from caulk.overlap.findings import Comparison
from caulk.overlap.index.reader import IndexReader
from caulk.overlap.plan import Split
from caulk.overlap.report import CleanedFile
from caulk.overlap.sources import ROW_BITS, SplitReader
from caulk.tables import NoRows
from caulk.tables.copying import copy_without, name_of_copy

SIDES = ("train", "test")


class Cleaning:
    """Make it before the work, so that a folder that will not do costs none."""

    def __init__(self, folder: str | os.PathLike[str], side: str, splits: Sequence[Split]) -> None:
        if side not in SIDES:
            raise InputError(f"rows cannot be dropped from {side!r}", did_you_mean(side, SIDES))
        self.folder, self.from_train, self.splits = os.fspath(folder), side == "train", splits
        self.dropped: list[set[int]] = [set() for _ in splits]
        """For each split, the places of the rows that must go."""
        losing = splits[:-1] if self.from_train else splits[1:]
        self.paths = _paths(self.folder, list(dict.fromkeys(it.source for it in losing)))
        for source in {split.source for split in splits}:
            _refuse_if_inside(self.folder, source)
        paths = [path for paths in self.paths.values() for path in paths]
        if len(set(paths)) < len(paths):
            raise InputError("two cleaned files would have the same name", "rename one input")
        for path in filter(os.path.lexists, paths):
            raise InputError(
                f"{path} exists already, and will not be overwritten",
                hint="give --write-clean a new folder, or remove that file",
            )
        above = os.path.abspath(self.folder)
        while not os.path.lexists(above):
            above = os.path.dirname(above)
        if not (os.path.isdir(above) and os.access(above, os.W_OK)):
            raise InputError(f"cannot write to {self.folder}: {above} is not a writable folder")

    def clean(
        self, splits: Sequence[Split], comparisons: Sequence[Comparison], run: Run
    ) -> list[CleanedFile]:
        """Write the files. None appears before all are complete."""
        # How whole rows are compared has been settled since.
        self.splits = splits
        run = dataclasses.replace(run, on_spark=False, format=None, write=len)
        while self._mark(comparisons):
            # Without those rows, a second check could see another template, or other
            # images as the closest to the remaining ones.
            settings = comparisons[0].target.settings
            if (
                not settings.near
                or settings.is_table
                or (settings.is_images and self.from_train and len(self.splits) == 2)
            ):
                break
            rest = [
                dataclasses.replace(split, dropped=frozenset(dropped))
                for split, dropped in zip(self.splits, self.dropped, strict=True)
            ]
            if not all(any(split.rows()) for split in rest):
                break
            targets = load_targets(rest, dataclasses.replace(settings, template=None), run.workers)
            if targets[0].settings.discounted == settings.discounted and not settings.is_images:
                break
            comparisons = run.compare(rest, targets)
        with contextlib.ExitStack() as pending:
            return [file for source in self.paths for file in self._write(source, pending)]

    def _mark(self, comparisons: Sequence[Comparison]) -> bool:
        """Of each pair of splits, one loses the rows that match or share a group, if any do."""
        before = sum(map(len, self.dropped))
        for it in comparisons:
            earlier, later = it.positions
            if not self.from_train:
                places = np.concatenate([rows.places() for rows in it.target.batches])
                self.dropped[later].update(places[it.affected].tolist())
                continue
            self.dropped[earlier] |= it.tally.matched or set()
            if any(it.shared.values()) or it.look_alikes:
                for rows in self.splits[earlier].rows():
                    self.dropped[earlier].update(rows.places()[it.in_shared_group(rows)].tolist())
        return sum(map(len, self.dropped)) > before

    def _write(self, source: SplitReader, pending: contextlib.ExitStack) -> Iterator[CleanedFile]:
        rows: defaultdict[int, set[int]] = defaultdict(set)
        for split, places in zip(self.splits, self.dropped, strict=True):
            for place in places if split.source is source else ():
                rows[place >> ROW_BITS].add(place % (1 << ROW_BITS))
        for part, path in enumerate(self.paths[source]):
            with contextlib.suppress(NoRows), source.stream(part) as stream:
                # A failure to make the folder is explained when the file cannot be made in it.
                with contextlib.suppress(OSError):
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                scratch = pending.enter_context(OutputFile(path, CLEANED).replacing())
                copy_without(stream, rows[part], scratch)
                yield CleanedFile(source=source.files[part], file=path, dropped=len(rows[part]))


def _folders(source: SplitReader) -> list[str]:
    patterns = source.patterns if source.files else []
    return [os.path.abspath(it) for it in patterns if os.path.isdir(it)]


def _paths(folder: str, sources: Sequence[SplitReader]) -> dict[SplitReader, list[str]]:
    """The files keep their names, and as much of their folders as tells them apart."""
    for source in sources:
        if not source.files or isinstance(source, IndexReader):
            raise InputError(
                f"{source.name} is a frame or an index, so there is no format to write it in",
                hint="give its files, or pick the rows with the help of --matches FILE",
            )
    names = {source: _names(source) for source in sources}
    given = [it for source in sources for it in (*_folders(source), *names[source])]
    top = os.path.commonpath([os.path.dirname(os.path.abspath(it)) for it in given])
    return {
        source: [os.path.join(folder, os.path.relpath(it, top)) for it in names[source]]
        for source in sources
    }


def _names(source: SplitReader) -> list[str]:
    """Images get a list, which is named after the folder that has them all."""
    if not source.image_files:
        return list(map(name_of_copy, source.files))
    folders = _folders(source)
    return [(folders[0] if len(folders) == 1 else source.image_files.top) + ".csv"]


def _refuse_if_inside(folder: str, source: SplitReader) -> None:
    inner = os.path.join(os.path.realpath(folder), "")
    for outer in _folders(source):
        if inner.startswith(os.path.join(os.path.realpath(outer), "")):
            raise InputError(
                f"{folder} is within {source.name}, so the cleaned files would join that split",
                hint="give --write-clean a folder outside it",
            )
