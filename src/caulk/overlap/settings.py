"""What to read from each row, and how to compare it."""

from __future__ import annotations

import numbers
from dataclasses import dataclass

from caulk.core.errors import InputError, did_you_mean
from caulk.overlap.rounding import Rounding
from caulk.overlap.template import Template

NORMALIZATIONS = ("unicode", "ascii", "none")
DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SEMANTIC_THRESHOLD = 0.92
"""It has the best F1 for the default model on the validation pairs of JSTS."""
IMAGE_MODEL = "facebook/dinov2-small"
IMAGE_THRESHOLD = 0.85
"""Measured for that model by benchmarks/overlap_images.py."""


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The columns to read, as the user spelled them."""

    text: tuple[str, ...] = ()
    image: str | None = None
    id: str | None = None
    groups: tuple[str, ...] = ()
    label: str | None = None
    split: str | None = None
    by_value: bool = False
    """Whether numbers and dates in the text columns are brought to one spelling."""
    roundings: tuple[tuple[str, Rounding], ...] = ()
    """Text columns that one split holds with fewer digits than another."""

    def __post_init__(self) -> None:
        if self.text and self.image is not None:
            raise InputError(
                "texts and images are compared in runs of their own", "give --text or --image"
            )

    def with_roles(self) -> list[tuple[str, str]]:
        named = [
            *((name, "text") for name in self.text),
            (self.image, "image"),
            (self.id, "id"),
            *((name, "group") for name in self.groups),
            (self.label, "label"),
            (self.split, "split"),
        ]
        return [(name, role) for name, role in named if name is not None]

    def names(self) -> list[str]:
        return [name for name, _ in self.with_roles()]


@dataclass(frozen=True, kw_only=True)
class Settings:
    normalize: str
    whole_rows: bool = False
    near: float | None = 0.8
    discount_template: bool = True
    contained: bool = True
    min_contained: int = 20
    model: str | None = None
    semantic_threshold: float = 1
    is_images: bool = False
    is_table: bool = False
    """Whole rows that are mostly numbers and categories, and are compared cell by cell."""
    spare_columns: tuple[int, ...] = ()
    """In a table, the columns in which a near-copy may differ."""
    template: Template | None = None

    def __post_init__(self) -> None:
        if self.normalize not in NORMALIZATIONS:
            hint = did_you_mean(self.normalize, NORMALIZATIONS)
            raise InputError(f"{self.normalize!r} is not a way to normalise", hint)
        for name in ("near", "semantic_threshold"):
            value = getattr(self, name)
            if value is None and name == "near":
                continue
            if (
                isinstance(value, bool)
                or not isinstance(value, numbers.Real)
                or not 0 < float(value) <= 1
            ):
                raise InputError(
                    f"{name.replace('_', ' ')} must be a similarity above 0 and at most 1, "
                    f"not {value!r}",
                    hint="for 80%, give 0.8",
                )
            object.__setattr__(self, name, float(value))
        if not isinstance(self.min_contained, numbers.Integral) or self.min_contained < 5:
            raise InputError(
                f"a contained text must have at least 5 characters, not {self.min_contained!r}"
            )

    @property
    def only_copies_of_texts(self) -> bool:
        return not (self.near or self.contained or self.model or self.whole_rows or self.is_images)

    @property
    def discounted(self) -> Template | None:
        return self.template if self.discount_template else None
