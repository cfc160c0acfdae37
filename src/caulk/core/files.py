"""Read a JSON file, and write output files: atomically, and only over our own."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from caulk.core.errors import InputError

_ENDS = 1 << 14
"""How many bytes at each end of a file are enough to tell what it is."""


class Kind(NamedTuple):
    """A kind of file that caulk writes. `pattern` finds what every version has put in it."""

    name: str
    pattern: bytes


PLOT_STAMP = "written by caulk split --plot"
REPORT = Kind(
    "report",
    rb'\A\{\n  "schema": \d+,\n  "check": "[\w-]*",\n  "status": .*\n\}\n\Z'
    rb'|\A\{\n  "\$schema": "[^"]*sarif.{0,200}"driver": \{\s*"name": "caulk"'
    rb"|\A## caulk [\w-]+: (pass|fail|incomplete)\n"
    rb'|\A<!DOCTYPE html>.{0,2000}<body class="caulk-file">',
)
MATCHES = Kind(
    "file of matches",
    rb"\Akind,similarity,train_split,[\w,]+,schema\n"
    rb'|\A\{"kind": "[\w-]+", "similarity": [^,]+, "train_split": [^\n]*"schema": \d+\}\n',
)
INDEX = Kind("corpus index", rb"\Acaulk-index \d+\n")
# Data files can bear no stamp, so none is known to be ours.
CLEANED = Kind("cleaned file", rb"(?!)")
PLOT = Kind("plot", PLOT_STAMP.encode())
BASELINE = Kind("baseline", rb'"format"\s*:\s*"caulk-baseline"')


def read_json(path: str | os.PathLike[str], name: str, *, otherwise: str, hint: str) -> Any:
    """The file's content. If it is not JSON, the error says `name`, `otherwise` and the cause."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} {otherwise}: {error}", hint) from error


@contextlib.contextmanager
def _explaining_failure(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _ends_of(path: Path) -> bytes:
    with open(path, "rb") as file:
        head = file.read(_ENDS)
        file.seek(max(file.seek(0, os.SEEK_END) - _ENDS, len(head)))
        # git and Windows editors may have changed the line ends, or saved it as UTF-16.
        return (head + file.read()).translate(None, b"\r\0")


class OutputFile:
    """A file that caulk is asked to write. Make it before the work, so that a slip costs none.

    What is there already is replaced only if caulk wrote it, as the same kind of file, or if it
    has been empty from the start, as one from `mktemp` is. A missing folder is made on writing.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        kind: Kind,
        inputs: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        self.name, self.kind = os.fspath(path), kind
        self.path = Path(os.path.realpath(path))
        folder = next(filter(os.path.exists, self.path.parents), self.path.parent)
        if not os.path.isdir(folder):
            raise InputError(f"cannot write {path}: {folder} is not a folder")
        if not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}: its folder is read-only")
        self.protect(inputs)
        with _explaining_failure(path):
            self._at_first = self._status()
            self._refuse_if_foreign("")

    def protect(self, inputs: Iterable[str | os.PathLike[str]]) -> None:
        """Refuse to go on if this file is one of `inputs`."""
        if os.path.exists(self.path):
            if any(os.path.exists(each) and self.path.samefile(each) for each in inputs):
                message = f"{self.name} is an input and will not be overwritten"
                raise InputError(message, hint="use another name")

    def _status(self) -> os.stat_result | None:
        try:
            return self.path.stat()
        except FileNotFoundError:
            return None

    def _refuse_if_foreign(self, how: str) -> None:
        if (now := self._status()) is None:
            return
        if not stat.S_ISREG(now.st_mode):
            what = "a folder" if stat.S_ISDIR(now.st_mode) else "not a plain file"
            raise InputError(f"cannot write {self.name}: it is {what}", hint="name a file")
        # A script's own file is empty too, for as long as what it wrote waits in a buffer.
        if not now.st_size and self._at_first and now.st_mtime_ns == self._at_first.st_mtime_ns:
            return
        if not re.search(self.kind.pattern, _ends_of(self.path), re.DOTALL):
            raise InputError(
                f"{self.name} {how}is not a {self.kind.name} that caulk wrote, so it will not be "
                "overwritten",
                hint=f"give the {self.kind.name} another name",
            )

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a scratch path beside the file, which replaces it only if the block succeeds.

        An `OSError`, in the block or after it, becomes an `InputError` that names the file.
        """
        scratch = self.path.with_name(f".{os.urandom(6).hex()}{self.path.suffix}")
        try:
            with _explaining_failure(self.name):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                yield scratch
                self._refuse_if_foreign("was written while the check ran and ")
                with contextlib.suppress(OSError):
                    # A file that its owner has made private stays so.
                    scratch.chmod(self.path.stat().st_mode & 0o777)
                os.replace(scratch, self.path)
        finally:
            with contextlib.suppress(OSError):
                scratch.unlink()

    def write_text(self, text: str) -> None:
        with self.replacing() as scratch:
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
