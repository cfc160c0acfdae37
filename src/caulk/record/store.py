"""A folder of notes on files, each found by the content of the file that it is about.

Every note is a file of its own, and appears by a rename. So there is nothing to lock, and a process
that is killed leaves either a whole note or none.
"""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import threading
from collections.abc import Iterator
from typing import NamedTuple

import xxhash

NAME = ".caulk"
MOST_BYTES = 256 << 20
_BLOCK = 4096
"""What the smallest file takes on a disk."""
_TELLING = 64
"""A shorter file may equal another by chance, and is known only under its own name."""


class Stamp(NamedTuple):
    """Equal for as long as a file or folder is the same."""

    path: str
    changed: int
    size: int


def _files_in(folder: str) -> Iterator[str]:
    return (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names)


def stamp(path: str | None) -> Stamp | None:
    try:
        status = os.stat(path or "")
    except (OSError, ValueError):
        return None
    return Stamp(str(path), status.st_mtime_ns, status.st_size)


def digest(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


@functools.lru_cache(maxsize=4096)
def content_of(file: Stamp) -> str | None:
    """A hash of the file's bytes. `None` if it has changed since, or is a pipe or the like."""
    hashed = xxhash.xxh3_128()
    try:
        mode = os.stat(file.path).st_mode
        if stamp(file.path) != file or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return None
        for path in sorted(_files_in(file.path)) if stat.S_ISDIR(mode) else [file.path]:
            with open(path, "rb", buffering=0) as handle:
                while chunk := handle.read(1 << 20):
                    hashed.update(chunk)
    except OSError:
        return None
    return hashed.hexdigest()


def project_of(folder: str) -> str:
    """The nearest folder with a store, or else the top of the repository, or else `folder`."""
    at, home = folder, os.path.expanduser("~")
    while at != home and at != os.path.dirname(at):
        if any(os.path.exists(os.path.join(at, name)) for name in (NAME, ".git")):
            return at
        at = os.path.dirname(at)
    return folder


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def names(self, shelf: str) -> list[str]:
        try:
            names = os.listdir(self._path(shelf))
        except OSError:
            return []
        return [f"{shelf}/{name}" for name in sorted(names) if not name.startswith(".")]

    def read(self, name: str) -> bytes | None:
        try:
            with open(self._path(name), "rb") as handle:
                data = handle.read()
        except OSError:
            return None
        self.touch(name)
        return data

    def touch(self, name: str) -> bool:
        """Keep it from being pruned. Says whether it is there."""
        with contextlib.suppress(OSError):
            os.utime(self._path(name))
        return os.path.exists(self._path(name))

    def write(self, name: str, data: bytes) -> None:
        folder = os.path.dirname(self._path(name))
        os.makedirs(folder, exist_ok=True)
        scratch = os.path.join(folder, f".{os.getpid()}-{threading.get_ident()}")
        with open(scratch, "wb") as handle:
            handle.write(data)
        os.replace(scratch, self._path(name))

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._path(name))

    def hide_from_git(self) -> None:
        if not self.touch(".gitignore"):
            self.write(".gitignore", b"*\n")

    @staticmethod
    def _shelf(file: Stamp) -> str:
        """Notes are sorted by size first, so that most files need not be read to be ruled out."""
        return f"files/{'folders' if os.path.isdir(file.path) else file.size}"

    def add_note(self, file: Stamp, shown: str, note: bytes) -> None:
        if content := content_of(file):
            self.write(f"{self._shelf(file)}/{content}-{digest(os.fsencode(shown))[:8]}", note)

    def note_on(self, file: Stamp, shown: str) -> bytes | None:
        """That for this content under this name, or else the latest under any other."""
        if not (names := self.names(shelf := self._shelf(file))):
            return None
        end = digest(os.fsencode(shown))[:8]
        if os.path.isdir(file.path) and not any(name.endswith(end) for name in names):
            # Any folder may be named in a call, and may be very large.
            return None
        start = f"{shelf}/{content_of(file)}-"
        own = start + end
        if own in names or file.size < _TELLING:
            return self.read(own)
        alike = [stamp(self._path(name)) for name in names if name.startswith(start)]
        latest = max(filter(None, alike), key=lambda each: each.changed, default=None)
        return self.read(latest.path) if latest else None

    def prune(self, most: int = MOST_BYTES) -> None:
        """Remove what was used least lately, until the rest fits."""
        paths = (path for shelf in ("files", "sources") for path in _files_in(self._path(shelf)))
        total = 0
        for each in sorted(filter(None, map(stamp, paths)), key=lambda each: -each.changed):
            total += each.size + 2 * _BLOCK
            if total > most:
                self.remove(each.path)
                with contextlib.suppress(OSError):
                    os.rmdir(os.path.dirname(each.path))
