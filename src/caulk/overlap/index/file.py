"""The file: a first line, arrays, and a JSON header that says where they are.

    caulk-index VERSION\\n | arrays, each from a multiple of 8 | header | its length | its hash

The last two are 64-bit integers. All numbers are little-endian.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import mmap
import os
import re
import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.core.files import INDEX

VERSION = 1
"""Changes with the layout, and with anything that changes normalised texts or their hashes."""

Arrays = Mapping[str, NDArray[Any]]
Places = dict[str, tuple[str, Sequence[int], int]]
"""Each array's type, shape and first byte."""

_END = struct.Struct("<QQ")


def is_index(given: Any) -> bool:
    if isinstance(given, str | os.PathLike) and os.path.isfile(given):
        with contextlib.suppress(OSError), open(given, "rb") as file:
            return bool(re.match(INDEX.pattern, file.read(32)))
    return False


def packed(name: str, texts: Sequence[str]) -> Arrays:
    """Texts as two arrays: their UTF-8, and where each starts and the last ends."""
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    starts = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), "<i8")
    return {name: np.frombuffer(b"".join(encoded), np.uint8), f"{name} starts": starts}


def unpacked(arrays: Arrays, name: str, rows: Any = slice(None)) -> list[str]:
    data, starts = arrays[name].data, arrays[f"{name} starts"]
    spans = zip(starts[:-1][rows].tolist(), starts[1:][rows].tolist(), strict=True)
    return [str(data[start:end], "utf-8", "surrogatepass") for start, end in spans]


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        file.write(b"caulk-index %d\n" % VERSION)

    def add(self, arrays: Arrays) -> Places:
        places: Places = {}
        for name, array in arrays.items():
            self.file.write(bytes(-self.file.tell() % 8))
            array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            places[name] = array.dtype.str, array.shape, self.file.tell()
            self.file.write(array.ravel().data)
        return places

    def finish(self, header: Mapping[str, Any]) -> None:
        text = json.dumps({**header, "size": self.file.tell()}).encode()
        self.file.write(text + _END.pack(len(text), xxhash.xxh3_64_intdigest(text)))
        # Otherwise a crash could leave the new name with only part of its content.
        self.file.flush()
        os.fsync(self.file.fileno())


class IndexFile:
    """It is mapped, so only the pages that are looked at are read."""

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self._map = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if (version := int(data[:32].split()[1])) != VERSION:
            raise InputError(
                f"{path} is an index of version {version}, and this caulk reads version {VERSION}",
                hint="upgrade caulk, or build the index again with caulk index",
            )
        length, digest = _END.unpack(data[-_END.size :].rjust(_END.size))
        text = data[-_END.size - length : -_END.size] if length < len(data) else b""
        if xxhash.xxh3_64_intdigest(text) != digest:
            raise self.damaged()
        self.header: dict[str, Any] = json.loads(text)
        if self.header["size"] != len(data) - _END.size - length:
            raise self.damaged()

    def arrays(self, places: Places) -> Arrays:
        return {
            name: np.ndarray(shape, kind, self._map, start)
            for name, (kind, shape, start) in places.items()
        }

    def damaged(self) -> InputError:
        return InputError(
            f"the index {self.path} is truncated or damaged",
            hint="copy it again, or build it again with caulk index",
        )
