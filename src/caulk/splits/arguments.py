"""Checks of the arguments that are one value: a paradigm, a count, a rate, a seed."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from caulk.core.errors import InputError

PARADIGMS = ("within-session", "cross-session", "cross-subject")
_NEEDED_IDS = {"cross-subject": ("subject",), "cross-session": ("subject", "session")}


def needed_ids(paradigm: str | None) -> tuple[str, ...]:
    """The ids without which a paradigm cannot be judged."""
    return _NEEDED_IDS.get(paradigm or "", ())


def check_paradigm(paradigm: object, *, optional: bool = True) -> None:
    known = isinstance(paradigm, str) and paradigm in PARADIGMS
    if not (known or (paradigm is None and optional)):
        choices = ", ".join(map(repr, PARADIGMS)) + (" or None" if optional else "")
        raise InputError(f"unknown paradigm {paradigm!r}", hint=f"choose from {choices}")


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive_number(value: Any, name: str) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < np.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be None or a whole number from 0, not {seed!r}") from None
