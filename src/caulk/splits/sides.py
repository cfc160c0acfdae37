"""A manifest's split column: which side each row is on."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from caulk.core.errors import InputError, closest, did_you_mean
from caulk.data.intervals import Array
from caulk.data.sides import SIDE_NAMES
from caulk.splits.ids import Ids
from caulk.splits.windows import Where

SIDES = ("train", "validation", "test")

_CODES = {name: code for code, side in enumerate(SIDES) for name in SIDE_NAMES[side]}
_IGNORED, _UNKNOWN = -1, -2


def side_codes(names: Sequence[Any], where: Where, ignored: Sequence[str] = ()) -> Array:
    """Each row's position in `SIDES`, or -1 for a name in `ignored`."""
    ids = Ids.read(names, "split")
    known = {**_CODES, **dict.fromkeys(map(_folded, ignored), _IGNORED)}
    labels = [*ids.labels.tolist(), ""]
    codes = np.array([known.get(_folded(label), _UNKNOWN) for label in labels], np.int8)[ids.codes]
    if (unknown := codes == _UNKNOWN).any():
        row = int(unknown.argmax())
        label = labels[ids.codes[row]]
        problem = f"{label!r:.60} is not a side" if label != "" else "the split is missing"
        hint = did_you_mean(label, SIDES)
        if closest(label, SIDES):
            hint += " (the sides are train, validation and test)"
        raise InputError(f"{where(row)}: {problem}", hint)
    return codes


def _folded(name: Any) -> str:
    text = unicodedata.normalize("NFKC", str(getattr(name, "value", name)))
    return re.sub(r"[\s_-]+|set$", "", text.strip().casefold())
