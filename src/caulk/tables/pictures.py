"""Folders and arrays of images as tables, and the images that a column holds or names."""

from __future__ import annotations

import csv
import glob
import os
import re
import zipfile
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.data.pictures.decoding import EXTENSIONS, is_image_array
from caulk.tables.opening import is_aside, named_format
from caulk.tables.options import TableOptions
from caulk.tables.stream import TableStream
from caulk.tables.table import Table

ARRAY_FILES = (".npy", ".npz")
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP|....ftypavi", re.S
)


class ImageStream(TableStream):
    """A source that is nothing but images, and perhaps their labels."""

    image_column = "image"
    batch_rows = 256

    def copy_without(self, dropped: Container[int], path: Path) -> None:
        raise NotImplementedError


class ImageFiles(ImageStream):
    """A row for each file. Where they lie in several folders, those are their labels."""

    image_column = "path"

    def __init__(self, name: str, files: list[str], others: int, options: TableOptions) -> None:
        super().__init__(name, options)
        self.files = files
        self.top = top = os.path.commonpath(
            [os.path.abspath(it) for it in {*map(os.path.dirname, files)}]
        )
        classes = {
            it: os.path.relpath(it or ".", top).partition(os.sep)[0]
            for it in {*map(os.path.dirname, files)}
        }
        cells: dict[str, list[Any]] = {"path": list(map(_Found, files))}
        if len(set(classes.values()) - {"."}) > 1:
            cells["label"] = [classes[os.path.dirname(it)].removeprefix(".") for it in files]
        self.hold(cells, range(1, len(files) + 1))
        if others:
            self.notes.append(f"{name}: {others:,} of its files are hidden or are no images")

    def copy_without(self, dropped: Container[int], path: Path) -> None:
        """A list of the paths."""
        cells, rows = self._held
        columns = [map(os.path.abspath, self.files), *list(cells.values())[1:]]
        with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(cells)
            records = zip(rows, *columns, strict=True)
            writer.writerows(record for row, *record in records if row not in dropped)


class _Found(str):
    """A path that needs no looking for."""


class ImageArrays(ImageStream):
    """An array or a list of images in memory, or NumPy's files. Rows count from 0."""

    def __init__(self, source: Any, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        if isinstance(source, str):
            source = _load(source, name)
        elif hasattr(source, "detach"):
            source = source.detach().cpu().numpy()
        self.source = source
        arrays = source if isinstance(source, Mapping) else {"image": source}
        images = [key for key, it in arrays.items() if holds_images(it)]
        if len(images) != 1:
            shapes = ", ".join(f"{key} {it.shape}" for key, it in arrays.items())
            raise InputError(
                f"{name} holds {'several arrays' if images else 'no array'} of images: {shapes}",
                hint="save each split in a file of its own"
                if images
                else "images have the shape (rows, height, width), with or without channels",
            )
        self.image_column, count = images[0], len(arrays[images[0]])
        cells = {
            k: _Rows(it) for k, it in arrays.items() if getattr(it, "ndim", 1) and len(it) == count
        }
        self.hold(cells, range(count))

    def copy_without(self, dropped: Container[int], path: Path) -> None:
        cells, rows = self._held
        kept = [row for row in rows if row not in dropped]
        with open(path, "wb") as file:
            if isinstance(self.source, Mapping):
                np.savez(file, **{k: v[kept] if k in cells else v for k, v in self.source.items()})
                return
            header = np.lib.format.header_data_from_array_1_0(self.source)
            header |= {"shape": (len(kept), *self.source.shape[1:]), "fortran_order": False}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(self.source[row].tobytes() for row in kept)


class _Rows:
    """An array of which a slice is a list, as a table's cells are. It is not copied."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, part: slice) -> list[Any]:
        return list(self.array[part])


def _load(path: str, name: str) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or holds Python objects"
        raise InputError(f"cannot read {name} as an array: {reason}") from error


def holds_images(given: Any) -> bool:
    """Whether it is an array or a list of images that are in memory."""
    if isinstance(given, list | tuple):
        return bool(given) and _is_embedded(given[0]) and not isinstance(given[0], Mapping)
    return hasattr(given, "__array__") and is_image_array(getattr(given, "shape", ())[1:])


def find_images(name: str, patterns: Sequence[Any], options: TableOptions) -> ImageFiles | None:
    """The images that these files, folders and globs name, if they are more than the tables."""
    images, tables, others = [], 0, 0
    for pattern in map(os.fspath, patterns):
        for match in [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True):
            walk = os.walk(match, followlinks=True)
            files = [os.path.join(folder, it) for folder, _, names in walk for it in names]
            for file in files if os.path.isdir(match) else [match]:
                if is_aside(os.sep + file[len(match) :]):
                    others += 1
                elif file.lower().endswith(EXTENSIONS):
                    images.append(file)
                else:
                    others, tables = others + 1, tables + bool(named_format(file))
    return ImageFiles(name, sorted(set(images)), others, options) if len(images) > tables else None


def _is_embedded(cell: Any) -> bool:
    if isinstance(cell, Mapping):
        return cell.keys() == {"bytes", "path"}
    if isinstance(cell, bytes):
        return bool(_SIGNATURES.match(cell))
    shape = getattr(cell, "shape", ())
    return hasattr(cell, "getbands") or (is_image_array(shape) and sorted(shape)[-2] >= 8)


def image_columns(table: Table) -> dict[str, bool]:
    """The columns whose first cells are images or name them, each with whether they hold them."""
    found = {}
    for column in table.columns:
        first = Table(table.name, {column: table.stored(column)[:20]}, table.rows[:20])
        cells = first.values(column)
        if any(map(_is_embedded, cells)):
            found[column] = True
        elif any(isinstance(it, str) and it.strip().lower().endswith(EXTENSIONS) for it in cells):
            if any(
                isinstance(it, str) and os.path.isfile(it) for it in images_in(first, column)[1]
            ):
                found[column] = False
    return found


def images_in(table: Table, column: str) -> tuple[list[str], list[Any]]:
    """A name for each image of a column, and the image: a path, bytes, an array or Pillow's.

    A relative path starts at the table's folder or, if no file is there, at the working folder.
    """
    names, images, folder = [], [], os.path.dirname(table.name)
    for cell in table.values(column):
        name = ""
        if isinstance(cell, Mapping):
            name, cell = cell.get("path") or "", cell.get("bytes") or cell.get("path")
        if isinstance(cell, _Found):
            name = cell = str(cell)
        elif isinstance(cell, str | os.PathLike):
            name = os.fspath(cell).strip()
            ways = (name, name.replace("\\", "/"))
            paths = (os.path.join(start, it) for it in ways for start in (folder, ""))
            cell = next(filter(os.path.isfile, paths), name) or None
        names.append(name)
        images.append(cell)
    return names, images
