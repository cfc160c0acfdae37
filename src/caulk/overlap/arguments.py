"""The arguments that `check_overlap` and `build_index` share."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caulk.core.errors import InputError
from caulk.overlap.settings import (
    DEFAULT_MODEL,
    IMAGE_MODEL,
    IMAGE_THRESHOLD,
    SEMANTIC_THRESHOLD,
    Settings,
)
from caulk.overlap.sources import Note
from caulk.overlap.workers import usable_cores

Columns = str | Sequence[str]
Progress = Callable[[str, float], object]


def names(columns: Columns | None) -> tuple[str, ...]:
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    listed = [] if columns is None else columns if several else [columns]
    return tuple(dict.fromkeys(map(str, listed)))


def with_model(settings: Settings, given: Any, threshold: float | None, note: Note) -> Settings:
    usual, cosine = (
        (IMAGE_MODEL, IMAGE_THRESHOLD)
        if settings.is_images
        else (DEFAULT_MODEL, SEMANTIC_THRESHOLD)
    )
    model = usual if given is True else os.fspath(given)
    if model != usual and threshold is None:
        note("the cosine threshold was measured for another model; see --semantic-threshold")
    return dataclasses.replace(settings, model=model, semantic_threshold=threshold or cosine)


def cores(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    return jobs or usable_cores()
