"""Read the user's code: scripts in their own encoding, and the cells of notebooks."""

from __future__ import annotations

import os
import tokenize
from dataclasses import dataclass
from pathlib import Path

from caulk.core.errors import InputError, require


@dataclass(frozen=True)
class Cell:
    """A code cell. `number` counts all of the notebook's cells, from 1."""

    number: int
    source: str
    tags: frozenset[str] = frozenset()


def display_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """`path` as reports show it: relative to `start` where it lies below it."""
    for resolve in (os.path.abspath, os.path.realpath):
        full, base = Path(resolve(path)), Path(resolve(start))
        if full.is_relative_to(base):
            return full.relative_to(base).as_posix()
    return os.path.abspath(path)


def read_notebook(path: str | os.PathLike[str]) -> list[Cell]:
    """The code cells of a Python notebook, in any format that nbformat reads."""
    name = os.fspath(path)
    nbformat = require("nbformat", "reading a notebook")
    try:
        # `nbformat.read` would also log each departure from the schema, which Jupyter puts up with.
        book = nbformat.convert(nbformat.reader.reads(Path(path).read_bytes()), 4)
        language = (book.metadata.get("kernelspec") or {}).get("language") or "python"
        code = [
            Cell(number, cell.source, frozenset(cell.metadata.get("tags") or ()))
            for number, cell in enumerate(book.cells, 1)
            if cell.cell_type == "code"
        ]
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except Exception as error:
        # nbformat meets a malformed notebook with errors of many types.
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(
            f"{name} is not a valid notebook: {cause}",
            hint="look for a merge conflict or a cut-off file, or save it again from Jupyter",
        ) from error
    if not str(language).lower().startswith(("python", "ipython")):
        raise InputError(f"{name} is a notebook in {language}", hint="only Python can be traced")
    return code


def read_source(file: str, cell: int | None = None) -> str | None:
    """The text of a script or of one notebook cell, or `None` where it cannot be read."""
    try:
        if cell is not None:
            return next((c.source for c in read_notebook(file) if c.number == cell), None)
        with tokenize.open(file) as handle:
            return handle.read()
    except (OSError, SyntaxError, ValueError):
        return None
