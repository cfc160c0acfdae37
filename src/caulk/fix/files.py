"""The user's files before and after a patch: the diff, the lines that moved, and applying it."""

from __future__ import annotations

import contextlib
import difflib
import functools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from caulk.core.errors import InputError
from caulk.core.files import Kind

PATCH = Kind("patch", rb"\A# A patch by caulk fix")
_HEADER = b"# A patch by caulk fix. Use it with git apply, in the folder where caulk ran.\n"


def _lines(content: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


@functools.lru_cache(maxsize=64)
def _cells(name: str, content: bytes) -> dict[int, list[str]]:
    """The lines of each cell. A script is cell 0."""
    if not name.lower().endswith(".ipynb"):
        return {0: [line.decode(errors="replace") for line in content.splitlines()]}
    cells = enumerate(json.loads(content)["cells"], 1)
    return {number: "".join(cell["source"]).split("\n") for number, cell in cells}


@dataclass(frozen=True)
class Change:
    name: str
    before: bytes
    after: bytes

    def lines_now(self, cell: int, line: int) -> range:
        """Where a line has got to. One that was changed is among those that replace it."""
        old, new = (_cells(self.name, each).get(cell, []) for each in (self.before, self.after))
        for tag, start, stop, first, last in difflib.SequenceMatcher(
            None, old, new, False
        ).get_opcodes():
            if start < line <= stop:
                at = first + line - start
                return range(at, at + 1) if tag == "equal" else range(first + 1, last + 1)
        return range(0)

    def shown(self) -> Iterator[str]:
        """The diff for people, who see a notebook as its cells."""
        old, new = _cells(self.name, self.before), _cells(self.name, self.after)
        for cell in old:
            name = f"{self.name}:cell {cell}" if cell else self.name
            yield from difflib.unified_diff(old[cell], new[cell], name, name, n=2, lineterm="")

    def diff(self) -> Iterator[bytes]:
        # A tab ends the name, which may then hold spaces.
        name = os.fsencode(self.name + "\t" * (" " in self.name))
        old, new = _lines(self.before), _lines(self.after)
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"

    def replacements(self) -> Iterator[dict[str, object]]:
        """From the first byte of `line`, so many whole lines give way to `text`."""
        old, new = _lines(self.before), _lines(self.after)
        for tag, start, stop, first, last in difflib.SequenceMatcher(
            None, old, new, False
        ).get_opcodes():
            if tag != "equal":
                text = b"".join(new[first:last]).decode(errors="replace")
                yield {"file": self.name, "line": start + 1, "lines": stop - start, "text": text}


def as_patch(changes: Mapping[str, Change]) -> bytes:
    return b"".join([_HEADER, *(line for each in changes.values() for line in each.diff())])


def apply(changes: Mapping[str, Change], began: int) -> None:
    """Change all the files or none. `began` is when their first run did."""
    staged: dict[Path, Path] = {}
    done: list[tuple[Path, bytes]] = []
    try:
        for name, change in changes.items():
            path = Path(os.path.realpath(name))
            staged[path] = path.with_name(f".{os.urandom(6).hex()}{path.suffix}")
            staged[path].write_bytes(change.after)
            shutil.copymode(path, staged[path])
        for path, change in zip(staged, changes.values(), strict=True):
            if path.read_bytes() != change.before or is_newer(change.name, began):
                raise InputError(
                    f"{change.name} has changed since caulk fix began, so no file was patched",
                    hint="run caulk fix again",
                )
        for (path, new), change in zip(staged.items(), changes.values(), strict=True):
            os.replace(new, path)
            done.append((path, change.before))
    except OSError as error:
        for path, content in done:
            path.write_bytes(content)
        raise InputError(f"cannot apply the patch: {error}", "no file was changed") from error
    finally:
        for new in staged.values():
            with contextlib.suppress(OSError):
                new.unlink()


def is_newer(name: str, moment: int) -> bool:
    return os.stat(name).st_ctime_ns > moment
