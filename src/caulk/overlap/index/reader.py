"""An index in the place of the first split."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.data.pictures.decoding import Pictures
from caulk.overlap.content import Batch, content_of
from caulk.overlap.index import postings
from caulk.overlap.index.file import Arrays, IndexFile, unpacked
from caulk.overlap.index.origin import has_changed
from caulk.overlap.plan import Split
from caulk.overlap.settings import Settings, Wanted
from caulk.overlap.sources import ROW_BITS, Note, Rows, SplitReader
from caulk.overlap.summary import Summary
from caulk.overlap.target import Target
from caulk.overlap.template import Template
from caulk.overlap.texts import TextTarget
from caulk.tables import TableOptions, TableStream

_ROWS_AT_ONCE = 4096


class IndexReader(SplitReader):
    """Its rows bear the names and numbers that they have in the corpus."""

    def __init__(self, path: str | os.PathLike[str], options: TableOptions, note: Note) -> None:
        self.index = IndexFile(os.fspath(path))
        super().__init__(path, "train", options, (), note)
        self.header = header = self.index.header
        self.name, self.parts, self.columns = header["name"], header["parts"], header["columns"]
        self.segments = list(map(self.index.arrays, header["segments"]))
        self.is_stale = has_changed(header["origin"], bool(self.columns["image"]))
        held = ", ".join(map(repr, self.columns["text"])) or "the images"
        for text in [f"{self.index.path} stands in for {held} of {self.name}", *header["notes"]]:
            note(text)

    def open(self, resources: contextlib.ExitStack) -> None:
        self.first = TableStream(self.index.path, self.options)
        self.first.columns = self._stored().names()
        self.image_column = self.columns["image"]
        self.class_column = self.columns["label"] if self.image_column else None

    def _stored(self) -> Wanted:
        return Wanted(**self.columns)

    def texts_for(
        self, wanted: Wanted, named: Sequence[str], later: SplitReader
    ) -> tuple[str, ...]:
        """Its text columns, which are compared with `wanted.text` of the later splits."""
        stored = tuple(self.columns["text"])
        asked = [self.first.get(it) for it in named or wanted.text]
        is_same = asked == list(stored)
        # Where the test split has the index's column too, another name may well be a slip.
        is_renamed = not named and len(asked) == len(stored) and not any(asked)
        if not (is_same or (is_renamed and not all(map(later.first.get, stored)))):
            raise InputError(
                f"{self.index.path} holds {list(stored) or 'images'}, not "
                f"{list(named or wanted.text) or 'images'}",
                hint="index those columns, or name the ones that it holds with --train-text",
            )
        return stored

    def check(self, wanted: Wanted, settings: Settings) -> None:
        """Refuse what it was not built for."""
        missing = [
            f"--{role} {name}"
            for role, named in (
                ("id", [wanted.id]),
                ("group", wanted.groups),
                ("label", [wanted.label]),
            )
            for name in filter(None, named)
            if self.first.get(name) not in self._stored_as(role)
        ]
        if settings.is_images and settings.model not in (None, self.header["model"]):
            missing.append(f"--semantic {settings.model}")
        if not settings.is_images and settings.normalize != self.header["normalize"]:
            missing.append(f"--normalize {settings.normalize}")
        if missing:
            raise InputError(
                f"{self.index.path} was not built with {missing[0]}",
                hint="give caulk index and caulk overlap the same options",
            )

    def _stored_as(self, role: str) -> list[str]:
        return [*filter(None, self.columns["groups"] if role == "group" else [self.columns[role]])]

    @property
    def template(self) -> Template | None:
        stored = self.header["template"]
        return Template(frozenset(stored["windows"]), stored["wording"]) if stored else None

    def summary(self, wanted: Wanted) -> Summary:
        counts = Counter(self.header["counts"])
        counts["labelled"] *= wanted.label is not None
        summary = Summary(counts, [], list(map(tuple, self.header["unreadable"])))
        with self._reading():
            for name in wanted.groups:
                at = self.columns["groups"].index(self.first.find(name))
                arrays = self.index.arrays(self.header["groups"][at])
                pairs = zip(unpacked(arrays, "values"), arrays["rows"].tolist(), strict=True)
                summary.groups.append(Counter(dict(pairs)))
        return summary

    def batches(self, split: Split, targets: Sequence[Target], cores: int) -> Iterator[Batch]:
        """The rows that may match. An image or a meaning could be close to any of them."""
        settings = targets[0].settings
        with self._reading(), ThreadPoolExecutor(cores, "caulk-index") as threads:
            found: Any = (np.arange(len(it["places"])) for it in self.segments)
            if not (settings.is_images or settings.model):
                texts = [it for it in targets if isinstance(it, TextTarget)]
                queries = [it for text in texts for it in postings.queries_for(text, self.segments)]
                found = threads.map(lambda it: postings.candidates(it, queries), self.segments)
            for done, (segment, rows) in enumerate(zip(self.segments, found, strict=True), 1):
                self.progress = done / len(self.segments)
                for some in _by_part(segment, rows):
                    yield self._batch(segment, some, split.wanted, settings)

    def rows(self, wanted: Wanted, only: str | None) -> Iterator[Rows]:
        for segment in self.segments:
            for some in _by_part(segment, np.arange(len(segment["places"]))):
                yield self._rows(segment, some, wanted)

    def _rows(self, segment: Arrays, rows: Any, wanted: Wanted) -> Rows:
        parts, numbers = np.divmod(segment["places"][rows], 1 << ROW_BITS)
        width = len(self.columns["text"]) or 1
        return Rows(
            range(len(self.parts))[parts[0]],
            numbers.tolist(),
            [unpacked(segment, f"text {at}", rows) for at in range(width)],
            [],
            unpacked(segment, "ids", rows) if wanted.id else None,
            unpacked(segment, "labels", rows) if wanted.label else None,
        )

    def _batch(self, segment: Arrays, some: Any, wanted: Wanted, settings: Settings) -> Batch:
        rows = self._rows(segment, some, wanted)
        done = content_of(rows, settings)
        if isinstance(done, Pictures):
            done.keys, done.thumbnails = (
                unpacked(segment, "keys", some),
                segment["thumbnails"][some],
            )
            rows = dataclasses.replace(rows, images=list(done.thumbnails))
        if settings.model and settings.model == self.header["model"]:
            done.vectors = segment["vectors"][some]
        return Batch(rows, done, is_counted=False)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, IndexError) as error:
            raise self.index.damaged() from error


def _by_part(segment: Arrays, rows: Any) -> Iterator[Any]:
    for part in np.split(rows, np.flatnonzero(np.diff(segment["places"][rows] >> ROW_BITS)) + 1):
        yield from (part[at : at + _ROWS_AT_ONCE] for at in range(0, len(part), _ROWS_AT_ONCE))
