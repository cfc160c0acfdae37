"""A file as a row. A folder is a source, and each file in it one of its rows."""

from __future__ import annotations

import contextlib
import filecmp
import functools
import hashlib
import os
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow.kinds import is_a
from caulk.flow.session import RUN
from caulk.lineage.blocks import DataSource
from caulk.lineage.contents import Content
from caulk.lineage.influences import Column, Learned
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Ancestry, Lineage, new_column

_SAMPLES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"),
    *(".dcm", ".nii", ".nii.gz", ".mha", ".wav", ".flac", ".mp3", ".ogg", ".mp4", ".avi"),
)
"""Such a file holds one sample. Any other may hold a table."""
FEWEST_FILES = 10
"""Fewer images are no data set: the rows may be their pixels."""
_MOST_COMPARED = 100_000
_HEAD = 4096
_CHANCE = 1e-12


class _Folders:
    def __init__(self) -> None:
        self.rows: dict[str, dict[str, int]] = {}
        """For each folder, the row of each file."""
        self.count = self.compared = 0
        self.first_with: dict[bytes, str] = {}
        """By the size and the first bytes of a file."""
        self.name = Column()
        """The column of the paths."""


def _folders() -> _Folders:
    if _Folders not in RUN.saved:
        RUN.saved[_Folders] = _Folders()
    return RUN.saved[_Folders]  # type: ignore[no-any-return]


def _key(path: str) -> bytes:
    """Equal for equal bytes. Few files have to be read to their end."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        digest = hashlib.blake2b(b"%d" % os.path.getsize(path) + file.read(_HEAD), digest_size=8)
        first = _folders().first_with.setdefault(digest.digest(), path)
        if first != path and not filecmp.cmp(first, path, shallow=False):
            digest = hashlib.file_digest(file, digest.copy)
        return digest.digest()
    return hashlib.blake2b(os.fsencode(path), digest_size=8).digest()


def _compare(source: DataSource, paths: Sequence[str]) -> None:
    if source.content is None:
        _folders().compared += len(paths)
        source.content = f"the run has more than {_MOST_COMPARED:,} files"
        if _folders().compared <= _MOST_COMPARED:
            keys, rates = b"".join(map(_key, paths)), np.array([_CHANCE], "<f8").tobytes()
            source.content = Content.stored(len(paths), keys, None, rates, loaded=True)


def _add(folder: str, known: dict[str, int], site: Site) -> None:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        names = sorted(each.name for each in entries if each.name not in known and each.is_file())
        paths = [os.path.join(folder, name) for name in names]
        name = os.path.basename(folder) + "/"
        source = RUN.ledger.new_source(name, len(names), site, (folder, tuple(names)))
        source.examine = functools.partial(_compare, source, paths)
        source = RUN.ledger.same_as(source)
        source.paths = paths
        known.update(zip(names, source.rows.ids.tolist(), strict=True))
        _folders().count += len(names)


def rows_of(paths: Sequence[Any], site: Site) -> Rows:
    ids, real = [], functools.cache(os.path.realpath)
    for folder, name in (os.path.split(os.fspath(path)) for path in paths):
        known, path = _folders().rows.setdefault(real(folder), {}), os.path.join(real(folder), name)
        if (saved := RUN.rows_in_files.get(path)) and saved.size == 1:
            # The run made it out of another.
            known[name] = saved.start
        elif name not in known and os.path.isfile(path):
            _add(real(folder), known, site)
        ids.append(known.get(name, UNFILLED))
    return Rows(np.array(ids, np.int64), site)


def listing(paths: Sequence[Any], site: Site) -> Lineage:
    """The lineage of a list with an item for each of these files."""
    return Lineage(new_column(Ancestry(), _folders().name), rows=rows_of(paths, site))


def is_name(value: Any, lineage: Lineage) -> bool:
    """It is the path of a file, or a part of one."""
    is_text = is_a(value, (str, os.PathLike)) and lineage.axis == ONE_ROW
    return is_text and _Folders in RUN.saved and lineage.ancestry.origin == {_folders().name}


def is_sample(path: str) -> bool:
    return path.lower().endswith(_SAMPLES)


def compare(rows: Rows) -> None:
    """These are in use, so their files are worth searching for copies."""
    for source in RUN.ledger.sources_of(rows.set):
        if source.paths:
            source.examine()


def read(path: str, named: Lineage | None, learned: Learned, site: Site) -> Lineage | None:
    """The lineage of the sample in a file. `named` is that of its path, which a table may list."""
    rows = named.rows if named and named.axis == ONE_ROW else rows_of([path], site)
    if rows is None or (_folders().count < FEWEST_FILES and not named):
        return None
    compare(rows)
    column = RUN.saved.setdefault(("read", site), Column())
    return Lineage(new_column(Ancestry(learned), column), rows=rows, axis=ONE_ROW)
