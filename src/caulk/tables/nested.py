"""Cells that hold lists and objects, such as chat messages: their texts, and their fields."""

from __future__ import annotations

import ast
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from caulk.tables.cells import as_text, fold

_WRITTEN_LISTS = ("[{", '["')
_SPEAKER = frozenset(["role", "from", "speaker", "author", "name", "type"])
_SAID = frozenset(["content", "value", "text", "parts"])


def flat_text(cell: Any) -> str:
    """A cell as text. Each text within a list or an object gets a line."""
    cell = _unpacked(cell)
    return cell if type(cell) is str else "\n".join(filter(None, _texts(cell)))


def field(cell: Any, path: str) -> Any:
    """What a cell has under a folded path such as `meta.site`; in a list, what each item has."""
    cell = _unpacked(cell)
    if isinstance(cell, list):
        return [found for item in cell if (found := field(item, path)) is not None] or None
    for key, inner in cell.items() if isinstance(cell, dict) else ():
        if (key := fold(str(key))) == path:
            return inner
        if path.startswith(key + "."):
            return field(inner, path[len(key) + 1 :])
    return None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        # Parquet sorts the keys and fills in absent ones, which must not change the text.
        for key in sorted(value.keys() - _SPEAKER if value.keys() & _SAID else value, key=str):
            if isinstance(value[key], int | float):
                yield f"{key}: {as_text(value[key])}"
            else:
                yield from _texts(value[key])
    elif isinstance(value, list | tuple) or getattr(value, "ndim", False):
        for item in value:
            yield from _texts(item)
    else:
        yield as_text(value)


def _unpacked(cell: Any) -> Any:
    """CSV holds a list as JSON or, if pandas wrote it, as Python."""
    if isinstance(cell, str) and cell.startswith(_WRITTEN_LISTS):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell) if cell.startswith("[{'") else json.loads(cell)
    return list(cell) if getattr(cell, "ndim", 0) else cell
