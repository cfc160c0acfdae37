"""Whether a corpus is still what it was when it was indexed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import xxhash

from caulk.core.errors import InputError
from caulk.overlap.sources import SplitReader
from caulk.tables import TableOptions


def origin_of(source: SplitReader) -> dict[str, Any] | None:
    """`None` for a frame or a pipe."""
    files = _files(source)
    if not files or not all(map(os.path.isfile, files)):
        return None
    patterns = [os.path.abspath(it) for it in source.patterns]
    return {"patterns": patterns, **_listing(files), "content": _content(files)}


def has_changed(origin: Mapping[str, Any] | None, is_images: bool) -> bool:
    """A corpus that is gone has not: doing without it is what an index is for."""
    if origin is None:
        return False
    try:
        files = _files(SplitReader(origin["patterns"], "", TableOptions(), (), len, is_images))
        listing = _listing(files)
        if listing["times"] == origin["times"]:
            return False
        # A fresh checkout has the same files with other times.
        return bool(listing["sizes"] != origin["sizes"] or _content(files) != origin["content"])
    except (InputError, OSError):
        return False


def _files(source: SplitReader) -> list[str]:
    return source.image_files.files if source.image_files else source.files


def _listing(files: list[str]) -> dict[str, str]:
    sizes, times = xxhash.xxh3_64(), xxhash.xxh3_64()
    for file in files:
        status = os.stat(file)
        entry = os.fsencode(os.path.abspath(file)) + b"\0%d\0" % status.st_size
        sizes.update(entry)
        times.update(entry + b"%d\0" % status.st_mtime_ns)
    return {"sizes": sizes.hexdigest(), "times": times.hexdigest()}


def _content(files: list[str]) -> str:
    digest = xxhash.xxh3_64()
    for path in files:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
