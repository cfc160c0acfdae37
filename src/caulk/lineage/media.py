"""The texts or images of a source, kept for the search for near-copies at the end of the run."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np

_FEWEST_ROWS = 20
_MOST_TEXTS = 300_000
_MOST_VALUES = 200_000_000
_VALUES_AT_ONCE = 1 << 21
_SAMPLE = 100
_PROSE = 20


class Media(NamedTuple):
    kind: str
    """`text` or `image`."""
    items: Sequence[Any]
    """For each row a text, the path of an image, or a small grey copy of one."""


def of_files(paths: Sequence[str]) -> Media | None:
    from caulk.data.pictures.decoding import EXTENSIONS

    images = sum(path.lower().endswith(EXTENSIONS) for path in paths)
    return Media("image", paths) if 2 * images > len(paths) else None


def of_table(table: Any) -> Media | None:
    shape = tuple(getattr(table, "shape", ())) or (len(table),)
    if shape[0] < _FEWEST_ROWS or hasattr(table, "nnz"):
        return None
    if len(shape) > 2:
        return _of_pixels(table, shape)
    is_numeric = getattr(getattr(table, "dtype", None), "kind", "O") not in "OUT"
    if is_numeric or shape[0] > _MOST_TEXTS or shape[1:] > (_SAMPLE,):
        return None
    from caulk.data.chance import columns_in

    step = max(shape[0] // _SAMPLE, 1)
    samples = [list(column) for column in columns_in(table, slice(None, None, step))]
    sizes = [sum(len(cell) for cell in cells if isinstance(cell, str)) for cells in samples]
    prose = [at for at, cells in enumerate(samples) if _is_prose(cells)]
    # Beside many other columns, a description that recurs is no copy of the row.
    others = sum(sizes[at] or 4 * len(it) for at, it in enumerate(samples) if at not in prose)
    if prose and sum(sizes[at] for at in prose) >= others:
        columns = columns_in(table)
        rows = zip(*(columns[at] for at in prose), strict=True)
        return Media("text", [" ".join([it for it in row if isinstance(it, str)]) for row in rows])
    for at, cells in enumerate(samples):
        if (
            all(isinstance(it, str) for it in cells)
            and of_files(cells)
            and os.path.isfile(cells[0])
        ):
            return of_files([os.path.abspath(str(it)) for it in columns_in(table)[at]])
    return None


def _is_prose(cells: list[Any]) -> bool:
    texts = [cell for cell in cells if isinstance(cell, str)]
    # Chinese, Japanese and Thai put no spaces between words.
    wordy = [it for it in texts if len(it) >= _PROSE and (it.count(" ") > 2 or not it.isascii())]
    return 2 * len(set(wordy)) > len(cells)


def _of_pixels(table: Any, shape: tuple[int, ...]) -> Media | None:
    from caulk.data.fingerprints.reading import columns_of
    from caulk.data.pictures.decoding import is_image_array, thumbnails_of
    from caulk.data.pictures.matching import SMALLEST

    # Windows of a signal have three axes too, but are rarely square.
    is_images = is_image_array(shape[1:]) and (len(shape) == 4 or shape[1] == shape[2])
    if not is_images or sorted(shape[1:])[-2] < SMALLEST or np.prod(shape) > _MOST_VALUES:
        return None
    step = _VALUES_AT_ONCE // int(np.prod(shape[1:])) + 1
    edges = itertools.pairwise(range(0, shape[0] + step, step))
    parts = [thumbnails_of(columns_of(table[start:end])[0]) for start, end in edges]
    return Media("image", np.concatenate(parts))
