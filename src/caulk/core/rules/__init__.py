"""The catalogue of rules. Each module here lists those of one check, as `RULES`."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    """A kind of mistake. Its name never changes."""

    name: str
    mistake: str
    """One sentence that stands alone."""
    repair: str
    """What to do instead."""
    blind_spots: str
    """What the rule cannot see."""


@functools.cache
def all_rules() -> dict[str, Rule]:
    return {
        rule.name: rule
        for module in pkgutil.iter_modules(__path__)
        for rule in getattr(importlib.import_module(f"{__name__}.{module.name}"), "RULES", ())
    }
