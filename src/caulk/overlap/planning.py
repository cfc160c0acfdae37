"""From what the user gave to splits that are open, and to the columns and settings for each."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from caulk.core.errors import InputError
from caulk.core.report import Skipped
from caulk.overlap.images import find_image_columns, with_images
from caulk.overlap.index.file import is_index
from caulk.overlap.index.reader import IndexReader
from caulk.overlap.plan import Split, splits_within, without_absent
from caulk.overlap.sample import Chance
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.sources import SplitReader
from caulk.overlap.whole_rows import settle, whole_row
from caulk.tables import TableOptions


def is_spark_frame(given: Any) -> bool:
    return type(given).__module__.startswith("pyspark.sql.")


@dataclass(kw_only=True)
class Planner:
    """Its steps are taken in the order in which they stand, and refine `wanted` and `settings`."""

    wanted: Wanted
    settings: Settings
    first_text: tuple[str, ...]
    predictions: str | None
    score: str | None
    notes: dict[str, None] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    sources: list[SplitReader] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    index: IndexReader | None = None

    def find(self, given: Sequence[Any], options: TableOptions) -> None:
        if any(map(is_index, given[1:] if self.wanted.split is None else given)):
            raise InputError("an index can only be the first of several splits", "put it first")
        if is_index(given[0]):
            self.index = IndexReader(given[0], options, self.notes.setdefault)
            self.sources.append(self.index)
            if not self.wanted.text and self.wanted.image is None:
                text = tuple(self.index.columns["text"])
                self.wanted = dataclasses.replace(self.wanted, text=text)
        expect = [*self.wanted.names(), *self.first_text]
        for it, role in list(zip(given, _roles(len(given)), strict=True))[len(self.sources) :]:
            reader, may_be_images = SplitReader, not self.wanted.text
            if is_spark_frame(it):
                from caulk.overlap.spark_frames import SparkReader

                reader, may_be_images = SparkReader, False
            self.sources.append(
                reader(it, role, options, expect, self.notes.setdefault, may_be_images)
            )

    def open(self, order: Sequence[str] | None, resources: contextlib.ExitStack) -> None:
        sources, note, results = self.sources, self.notes.setdefault, (self.predictions, self.score)
        for source in sources:
            source.open(resources)
        if self.index:
            self.first_text = self.index.texts_for(self.wanted, self.first_text, sources[-1])
        if len(self.first_text) not in (0, len(self.wanted.text)):
            raise InputError("--train-text must name as many columns as --text does")
        images = None
        if not self.wanted.text:
            if images := find_image_columns(sources, self.wanted, results, note):
                self.settings = dataclasses.replace(self.settings, is_images=True, contained=False)
            else:
                self.settings = dataclasses.replace(self.settings, whole_rows=True)
                self.wanted = whole_row(sources, self.wanted, results, note, self.skipped)
        if self.wanted.split is None:
            splits = [Split(source.name, source, self.wanted) for source in sources]
        else:
            splits = splits_within(sources[0], self.wanted, order, self.skipped)
        if self.first_text:
            splits[0] = splits[0].reading(text=self.first_text)
        if images:
            splits = [with_images(it, images[sources.index(it.source)]) for it in splits]
            if self.wanted.label is None and all(it.wanted.label for it in splits):
                self.wanted = dataclasses.replace(self.wanted, label="label")
        splits = without_absent(splits, "id", splits)
        if self.predictions is not None:
            splits = without_absent(splits, "label", splits[-1:])
        self.splits = splits

    def check_columns(self) -> None:
        if self.index:
            self.index.check(self.splits[0].wanted, self.settings)
        for it in self.splits:
            for name, role in it.wanted.with_roles():
                it.source.first.find(name, role=role)

    def settle(self, *, read_all: bool) -> list[Chance]:
        """Decide how whole rows are compared. Gives what chance does against each earlier split."""
        if not self.settings.whole_rows:
            return []
        compared, self.settings, chances = settle(
            self.splits, self.settings, self.notes.setdefault, self.skipped, read_all
        )
        self.wanted = dataclasses.replace(self.wanted, text=compared.text)
        self.splits = [it.comparing(compared) for it in self.splits]
        return chances


def _roles(count: int) -> list[str]:
    if count <= 3:
        return [["data"], ["train", "test"], ["train", "val", "test"]][count - 1]
    return ["train", *(f"split {at}" for at in range(2, count)), "test"]
