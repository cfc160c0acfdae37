"""A batch of rows in the form in which it is compared."""

from __future__ import annotations

from typing import Any, NamedTuple

from caulk.data.pictures.decoding import Pictures
from caulk.overlap.normalise import Normalised
from caulk.overlap.settings import Settings
from caulk.overlap.sources import Rows

Content = Normalised | Pictures


class Batch(NamedTuple):
    rows: Rows
    content: Any = None
    """A `Content`, or `None` until it is needed."""
    is_counted: bool = True
    """An index has the counts of all its rows, and gives only some of them."""


def content_of(rows: Rows, settings: Settings) -> Content:
    return Pictures(rows.images or ()) if settings.is_images else Normalised(rows.cells, settings)
